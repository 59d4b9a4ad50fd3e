"""Brings Helm's repositories and releases to what is wanted. With `test`, finds the same changes only."""

from __future__ import annotations

import re
import time
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple

from _k8s_formula.control.helm_cli import Helm, HelmError, Installed, Repository
from _k8s_formula.core import results
from _k8s_formula.host import downloads

RACE_SECONDS = 120

_EXACT = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.\w]+)?")
_NAMED = re.compile(r"(?:oci://.+|\w[-\w.]*)/([-\w.]+)")  # in a repository, so the last word is its name
_RACE = re.compile("another operation .* is in progress|release: already exists|cannot re-?use a name")

Changes = Any  # a dict, by release or repository


class HelmRelease(NamedTuple):
    name: str
    chart: str
    namespace: str
    version: str | None
    values: dict[str, Any]


class HelmRun:
    """`bare` is for a dry run in which Helm or the cluster is yet to come: nothing is installed then."""

    def __init__(self, helm: Helm, test: bool, *, bare: bool = False) -> None:
        self.helm, self.test, self.bare = helm, test, bare
        self.changes: Changes = {}
        self.errors: list[str] = []
        self._indexes_are_fresh = False

    def result(self) -> dict[str, Any]:
        return results.state_result(self.changes, self.test, self.errors)

    def repositories(
        self, present: Mapping[str, str], absent: Iterable[str], exclusive: bool = False
    ) -> None:
        known = self._attempt("repositories", lambda: self._seen(self.helm.repositories) or {})
        if known is None:
            return
        for name in sorted(set(known) & set(known if exclusive else absent) - set(present)):
            self._change(f"repository {name}", "removed", self.helm.remove_repository, name)
        for name, address in present.items():
            wanted = Repository.at(address)
            if known.get(name) != wanted:
                change = f"{'set to' if name in known else 'added at'} {downloads.shown(address)}"
                self._change(f"repository {name}", change, self.helm.add_repository, name, wanted)

    def update(self) -> None:
        """Helm does not say whether an index changed, so this is never a change."""
        if not self.test:
            self._attempt("repositories", self.helm.update_repositories)

    def present(self, release: HelmRelease) -> None:
        self._attempt(f"release {release.name}", lambda: self._despite_other_masters(release))

    def absent(self, name: str, namespace: str | None = None) -> None:
        found = self._attempt(f"release {name}", lambda: self._seen(self.helm.installed, name, namespace))
        if found:
            self._change(
                f"release {found.namespace}/{name}", "uninstalled", self.helm.uninstall, name, found.namespace
            )

    def _despite_other_masters(self, release: HelmRelease) -> None:
        """One that loses a race looks again, and then finds the work done."""
        deadline = time.monotonic() + RACE_SECONDS
        while True:
            try:
                return self._converge(release)
            except HelmError as error:
                if not _RACE.search(str(error)) or time.monotonic() > deadline:
                    raise
            time.sleep(2)

    def _converge(self, release: HelmRelease) -> None:
        found = self._seen(self.helm.installed, release.name, release.namespace)
        change, version = self._difference(release, found) if found else ("installed", release.version)
        if change and not self.test:
            if _NAMED.fullmatch(release.chart) and "://" not in release.chart:
                self._refresh_indexes()
            self.helm.upgrade(release.name, release.chart, release.namespace, version, release.values)
        if change:
            self.changes[f"release {release.namespace}/{release.name}"] = change

    def _difference(self, release: HelmRelease, found: Installed) -> tuple[Changes, str | None]:
        """What differs, and the chart version to go to."""
        if found.namespace != release.namespace:
            raise HelmError(
                f"it is in the namespace {found.namespace}, and Helm cannot move it; remove it first"
            )
        name, version = self._chart(release)
        current = found.chart[len(name) + 1 :] if found.chart.startswith(f"{name}-") else ""
        if not version and _EXACT.fullmatch(current):
            version = current  # a change of values must not bring a new chart with it
        change: Changes = {}
        if not version or version.lstrip("v") != current.lstrip("v"):
            change["chart"] = {"old": found.chart, "new": f"{name}-{version}" if version else name}
        if keys := sorted(_differing(self.helm.values(release.name, release.namespace), release.values)):
            change["values"] = keys  # their names only
        if found.status != "deployed":
            change["status"] = {"old": found.status, "new": "deployed"}
        return change, version

    def _chart(self, release: HelmRelease) -> tuple[str, str | None]:
        named = _NAMED.fullmatch(release.chart)
        if named and (not release.version or _EXACT.fullmatch(release.version)):
            return named[1], release.version
        return self.helm.describe(release.chart, release.version)

    def _refresh_indexes(self) -> None:
        if not self._indexes_are_fresh:
            self._indexes_are_fresh = True
            try:
                self.helm.update_repositories()
            except HelmError:
                return  # it may be another repository's; if not, the upgrade says so

    def _seen(self, look: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return look(*arguments)
        except HelmError:
            if not self.bare:
                raise
            return None

    def _change(self, what: str, change: str, action: Callable[..., None], *arguments: Any) -> None:
        def make() -> None:
            if not self.test:
                action(*arguments)
            self.changes[what] = change

        self._attempt(what, make)

    def _attempt(self, what: str, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (HelmError, OSError) as error:
            self.errors.append(f"{what}: {error}")
            return None


def _differing(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {*old, *new}:
            below = f"{key}.{name}" if key else name
            yield from _differing(old[name], new[name], below) if name in old and name in new else [below]
    elif isinstance(old, int) and isinstance(new, int):  # Helm keeps numbers as floats
        if float(old) != float(new) or isinstance(old, bool) != isinstance(new, bool):
            yield key
    elif old != new:
        yield key

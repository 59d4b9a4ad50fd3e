"""Compares Helm's repositories and releases with those that are wanted, and makes the changes."""

from __future__ import annotations

import contextlib
import re
import time
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple, TypeVar

from _k8s_formula.control.helm_cli import TIMEOUT, Helm, HelmError, InstalledRelease, Repository
from _k8s_formula.control.retired.helm2 import Helm2
from _k8s_formula.core import waiting
from _k8s_formula.core.errors import EXPECTED
from _k8s_formula.core.results import StateResult, state_result
from _k8s_formula.downloads import installer

_Answer = TypeVar("_Answer")

_EXACT_VERSION = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.\w]+)?")
# The group is the chart's name. That of a chart at a path or an https:// URL is only in its Chart.yaml.
_CHART_IN_REPOSITORY = re.compile(r"(?:oci://.+|\w[-\w.]*)/([-\w.]+)")
# What Helm says while another master works on the same release.
_CONFLICT = re.compile("another operation .* is in progress|release: already exists|cannot re-?use a name")
_CONFLICT_SECONDS = 120
_CONFLICT_PAUSE = 2.0
# Helm upgrades no release with such a status, and a killed helm command leaves the status for ever.
_UNFINISHED = ("pending-install", "pending-upgrade", "pending-rollback", "uninstalling")


class _Busy(HelmError):
    """An operation on a release began so recently that it may still end."""


class WantedRelease(NamedTuple):
    """A release as it should be. Without a version, an installed release keeps the one that it has."""

    name: str
    chart: str
    namespace: str
    version: str | None
    values: dict[str, Any]


def installed_helm(
    kubeconfig: str | None = None,
    home: str | None = None,
    tiller_namespace: str | None = None,
    tiller_host: str | None = None,
    *,
    proxy: Mapping[str, str] | None = None,
) -> Helm:
    """Return the commands for the minion's helm program. Only Helm 2 has a home and a Tiller."""
    helm2 = Helm2(kubeconfig, home, tiller_namespace, tiller_host, proxy)
    return helm2 if helm2.is_installed() else Helm(kubeconfig, proxy)


class HelmRun:
    """Collects the changes and errors of one state. An error does not stop the steps after it.

    With `test`, it reports the same changes and makes none. `awaits_setup` is for a test run in which
    earlier states would install Helm or start the API server: a query that fails then counts as empty.
    """

    def __init__(self, helm: Helm, test: bool, *, awaits_setup: bool = False) -> None:
        self.helm = helm
        self.test = test
        self.changes: dict[str, Any] = {}
        self.errors: list[str] = []
        self._awaits_setup = awaits_setup
        self._indexes_are_fresh = False

    def result(self) -> StateResult:
        """Return the state's result."""
        return state_result(self.changes, self.test, self.errors)

    def manage_repositories(
        self, present: Mapping[str, str], absent: Iterable[str], exclusive: bool = False
    ) -> None:
        """Add the repositories of `present`, and remove those of `absent` or, if `exclusive`, all others."""
        with self._reporting_errors("repositories"):
            known = self._query(self.helm.repositories) or {}
            for name in sorted(set(known) & set(known if exclusive else absent) - set(present)):
                self._change(f"repository {name}", "removed", self.helm.remove_repository, name)
            for name, url in present.items():
                wanted = Repository.from_url(url)
                if known.get(name) != wanted:
                    change = f"{'set to' if name in known else 'added at'} {installer.shown(url)}"
                    self._change(f"repository {name}", change, self.helm.add_repository, name, wanted)

    def update_repositories(self) -> None:
        """Fetch the indexes. Helm does not say whether one changed, so this never reports a change."""
        if not self.test:
            with self._reporting_errors("repositories"):
                self.helm.update_repositories()

    def install(self, release: WantedRelease) -> None:
        """Install a release, or upgrade it if it differs from what is wanted."""
        with self._reporting_errors(f"release {release.name}"):
            # Several masters may do this at once. Those that lose look again, and find the work done.
            waiting.retry(
                lambda: self._install(release),
                HelmError,
                _CONFLICT_SECONDS,
                _CONFLICT_PAUSE,
                only_if=lambda error: isinstance(error, _Busy) or _CONFLICT.search(str(error)),
            )

    def uninstall(self, name: str, namespace: str | None = None) -> None:
        """Uninstall a release if it exists. Without a namespace, look for it in all of them."""
        with self._reporting_errors(f"release {name}"):
            found = self._query(lambda: self.helm.find_release(name, namespace))
            if found:
                subject = f"release {found.namespace}/{name}"
                self._change(subject, "uninstalled", self._uninstall, name, found.namespace)

    def _uninstall(self, name: str, namespace: str) -> None:
        try:
            self.helm.uninstall(name, namespace)
        except HelmError:
            if self.helm.find_release(name, namespace):  # Otherwise another master has been quicker.
                raise

    def _install(self, release: WantedRelease) -> None:
        found = self._query(lambda: self.helm.find_release(release.name, release.namespace))
        if found and found.status in _UNFINISHED:
            self._require_finished(release)
        change, version = self._difference(release, found) if found else ("installed", release.version)
        if not change:
            return
        if not self.test:
            if _CHART_IN_REPOSITORY.fullmatch(release.chart) and "://" not in release.chart:
                self._refresh_indexes()
            self.helm.upgrade(release.name, release.chart, release.namespace, version, release.values)
        self.changes[f"release {release.namespace}/{release.name}"] = change

    def _require_finished(self, release: WantedRelease) -> None:
        """Name the command that frees a release. Running it is not safe: hooks may have migrated data."""
        *earlier, last = self.helm.history(release.name, release.namespace)
        if last.status not in _UNFINISHED:
            raise _Busy("another Helm operation on it has just ended; apply again")
        finished = [each for each in earlier if each.status not in (*_UNFINISHED, "uninstalled")]
        deployed = [each for each in finished if each.status == "deployed"]
        if finished and last.status.endswith(("upgrade", "rollback")):
            cure = f"`helm rollback {release.name} {(deployed or finished)[-1].number}"
            cure += f" --namespace {release.namespace}`"
        else:
            cure = f"`helm uninstall {release.name} --namespace {release.namespace}`"
            cure += ", which deletes the release's objects"
        may_end = time.time() - last.updated < TIMEOUT and not self.test
        raise (_Busy if may_end else HelmError)(
            f"its revision {last.number} is still {last.status}. If no helm command is still running, "
            f"the operation was interrupted; run {cure}, and apply again"
        )

    def _difference(
        self, release: WantedRelease, found: InstalledRelease
    ) -> tuple[dict[str, Any], str | None]:
        """Return what differs, and the chart version to upgrade to."""
        if found.namespace != release.namespace:
            raise HelmError(
                f"it is in the namespace {found.namespace}, and Helm cannot move it; uninstall it first"
            )
        name, version = self._chart_name_and_version(release)
        current = found.chart[len(name) + 1 :] if found.chart.startswith(f"{name}-") else ""
        if not version and _EXACT_VERSION.fullmatch(current):
            version = current  # a change of values must not bring a new chart with it
        change: dict[str, Any] = {}
        if not version or version.lstrip("v") != current.lstrip("v"):
            change["chart"] = {"old": found.chart, "new": f"{name}-{version}" if version else name}
        if keys := sorted(_differing_keys(self.helm.values(release.name, release.namespace), release.values)):
            change["values"] = keys  # the values themselves may be secrets
        if found.status != "deployed":
            change["status"] = {"old": found.status, "new": "deployed"}
        return change, version

    def _chart_name_and_version(self, release: WantedRelease) -> tuple[str, str | None]:
        in_repository = _CHART_IN_REPOSITORY.fullmatch(release.chart)
        if in_repository and (not release.version or _EXACT_VERSION.fullmatch(release.version)):
            return in_repository[1], release.version
        return self.helm.describe(release.chart, release.version)

    def _refresh_indexes(self) -> None:
        if not self._indexes_are_fresh:
            self._indexes_are_fresh = True
            # The repository that fails may be another chart's. If it is this chart's, the upgrade says so.
            with contextlib.suppress(HelmError):
                self.helm.update_repositories()

    def _query(self, query: Callable[[], _Answer]) -> _Answer | None:
        try:
            return query()
        except HelmError:
            if not self._awaits_setup:
                raise
            return None

    def _change(self, subject: str, change: str, action: Callable[..., None], *arguments: object) -> None:
        """Call `action` unless this is a dry run. Record the change, or the error if it fails."""
        with self._reporting_errors(subject):
            if not self.test:
                action(*arguments)
            self.changes[subject] = change

    @contextlib.contextmanager
    def _reporting_errors(self, subject: str) -> Iterator[None]:
        try:
            yield
        except EXPECTED as error:
            self.errors.append(f"{subject}: {error}")


def _differing_keys(old: object, new: object, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {*old, *new}:
            below = f"{key}.{name}" if key else name
            if name in old and name in new:
                yield from _differing_keys(old[name], new[name], below)
            else:
                yield below
    elif isinstance(old, int) and isinstance(new, int):  # Helm stores numbers as floats
        if float(old) != float(new) or isinstance(old, bool) != isinstance(new, bool):
            yield key
    elif old != new:
        yield key

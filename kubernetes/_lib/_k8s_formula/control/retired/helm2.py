"""Runs Helm 2, which keeps its releases through a server in the cluster called Tiller."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Mapping

from _k8s_formula.control.helm_cli import Helm, HelmError, InstalledRelease, Repository
from _k8s_formula.core.errors import EXPECTED


class Helm2(Helm):
    """The commands that differ in Helm 2. There, a release's name is unique in the whole cluster."""

    _SHOW = "inspect"
    _UNINSTALLING = "--deleting"
    _UNINSTALL = ("delete", "--purge")
    _UPGRADE_FLAGS = ()
    _ADD_REPOSITORY_FLAGS = ()

    def __init__(
        self,
        kubeconfig: str | None = None,
        home: str | None = None,
        tiller_namespace: str | None = None,
        tiller_host: str | None = None,
        proxy: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(kubeconfig, proxy)
        given = {"HELM_HOME": home, "TILLER_NAMESPACE": tiller_namespace, "HELM_HOST": tiller_host}
        self._environment.update({name: value for name, value in given.items() if value})

    def is_installed(self) -> bool:
        """Return whether the minion's helm program is Helm 2."""
        try:
            return self._start("version", "--client", "--short").stdout.startswith("Client: v2.")
        except EXPECTED:
            return False  # the first real command fails in the same way, and reports it

    def upgrade(
        self, name: str, chart: str, namespace: str, version: str | None, values: dict[str, Any]
    ) -> None:
        """Install or upgrade a release, after creating Helm's home directory if it is missing."""
        self._prepare_home()
        super().upgrade(name, chart, namespace, version, values)

    def add_repository(self, name: str, repository: Repository) -> None:
        """Add a repository, unless it needs a password, which would show in the process list."""
        if repository.user:
            raise HelmError(
                f"Helm 2 takes a password only on its command line; add {name} yourself with helm repo add"
            )
        self._prepare_home()
        super().add_repository(name, repository)

    def _list(self, query: list[str], pattern: str, namespace: str | None) -> list[InstalledRelease]:
        rows = json.loads(self._run(*query, pattern).strip() or "{}").get("Releases") or []
        # Several rows are revisions of the one release.
        return [InstalledRelease(row["Namespace"], row["Chart"], row["Status"].lower()) for row in rows[-1:]]

    def _namespace_flags(self, namespace: str) -> list[str]:
        return []

    def _repositories_file(self) -> Path:
        home = self._environment.get("HELM_HOME") or f"{self._environment['HOME']}/.helm"
        return Path(home, "repository/repositories.yaml")

    def _prepare_home(self) -> None:
        if not self._repositories_file().exists():
            self._run("init", "--client-only", "--skip-refresh")
            for name in self.repositories():  # helm init adds two repositories that do not answer
                self.remove_repository(name)

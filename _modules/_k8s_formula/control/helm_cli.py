"""The helm program, with the differences between Helm 2 and its successors. Secrets go in through stdin."""

from __future__ import annotations

import functools
import json
import os
import re
import shutil
import subprocess
import urllib.parse
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from _k8s_formula.core import formats
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.host import downloads

TIMEOUT = 900


class HelmError(FormulaError):
    pass


class Installed(NamedTuple):
    namespace: str
    chart: str  # name-version
    status: str


def program() -> str | None:
    return shutil.which("helm", path=os.pathsep.join((*os.get_exec_path(), "/usr/local/bin")))


class Helm:
    """`home` and the two Tiller arguments matter to Helm 2 only."""

    def __init__(
        self,
        kubeconfig: str | None = None,
        home: str | None = None,
        tiller_namespace: str | None = None,
        tiller_host: str | None = None,
    ) -> None:
        given = {
            "KUBECONFIG": kubeconfig,
            "HELM_HOME": home,
            "TILLER_NAMESPACE": tiller_namespace,
            "HELM_HOST": tiller_host,
        }
        # A minion under systemd has no HOME, and Helm would then write into its working directory.
        self._environment = {
            **os.environ,
            "HOME": os.path.expanduser("~"),
            **{name: value for name, value in given.items() if value},
        }

    @functools.cached_property
    def is_v2(self) -> bool:
        return self._start("version", "--client", "--short").stdout.startswith("Client: v2.")

    def run(self, *arguments: str, stdin: str = "", secrets: Any = None) -> str:
        """What Helm prints. An error's text has the strings of `secrets` taken out."""
        done = self._start(*arguments, stdin=stdin)
        if not done.returncode:
            return done.stdout
        message = downloads.without_passwords(done.stderr.strip())
        for text in sorted(set(_texts(secrets)), key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", "<value>", message)
        raise HelmError(f"helm {arguments[0]}: {message}")

    def _start(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        path = program()
        if not path:
            raise HelmError("helm is not installed; kubernetes.client installs it")
        try:
            return subprocess.run(
                [path, *arguments],
                input=stdin,
                env=self._environment,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise HelmError(f"helm {arguments[0]} did not finish in {TIMEOUT} seconds") from None

    def installed(self, name: str, namespace: str | None = None) -> Installed | None:
        """The release of this name. Helm 2 has one in the whole cluster, its successors one a namespace."""
        query = ["list", "--deployed", "--failed", "--pending", "--output=json"]
        exactly = f"^{re.escape(name)}$"
        if self.is_v2:
            rows = json.loads(self.run(*query, exactly).strip() or "{}").get("Releases") or []
        else:
            scope = f"--namespace={namespace}" if namespace else "--all-namespaces"
            rows = json.loads(self.run(*query, f"--filter={exactly}", scope)) or []
        if len(rows) > 1 and not self.is_v2:
            raise HelmError(f"{name} is a release in several namespaces; name one")
        if not rows:
            return None
        row = {key.lower(): value for key, value in rows[-1].items()}
        return Installed(row["namespace"], row["chart"], row["status"].lower())

    def values(self, name: str, namespace: str) -> dict[str, Any]:
        return json.loads(self.run("get", "values", "--output=json", *self._in(namespace), "--", name)) or {}

    def describe(self, chart: str, version: str | None) -> tuple[str, str]:
        """The name and version that a chart has in its Chart.yaml."""
        text = self.run("inspect" if self.is_v2 else "show", "chart", *_version(version), "--", chart)
        described = formats.documents(text)[-1]
        return described["name"], str(described["version"])

    def upgrade(
        self, name: str, chart: str, namespace: str, version: str | None, values: dict[str, Any]
    ) -> None:
        """Installs too. The values replace the release's earlier ones."""
        self._prepare_home()
        flags = ["--install", "--reset-values", "--values=-", f"--namespace={namespace}", *_version(version)]
        flags += [] if self.is_v2 else ["--create-namespace"]
        self.run("upgrade", *flags, "--", name, chart, stdin=formats.inline(values), secrets=values)

    def uninstall(self, name: str, namespace: str) -> None:
        self.run(*(("delete", "--purge") if self.is_v2 else ("uninstall",)), *self._in(namespace), "--", name)

    def repositories(self) -> dict[str, Repository]:
        """Read from Helm's file, because `helm repo list` leaves the credentials out."""
        file = self._repositories_file()
        listed = formats.documents(file.read_text(encoding="utf-8")) if file.exists() else []
        return {
            item["name"]: Repository(
                item["url"].rstrip("/"), item.get("username") or "", item.get("password") or ""
            )
            for document in listed
            for item in document.get("repositories") or ()
        }

    def add_repository(self, name: str, repository: Repository) -> None:
        url, user, password = repository
        if user and self.is_v2:
            raise HelmError(f"{name}: Helm 2 takes a password only on its command line; add this one by hand")
        self._prepare_home()
        flags = [] if self.is_v2 else ["--force-update"]
        flags += [f"--username={user}", "--password-stdin"] if user else []
        self.run("repo", "add", *flags, "--", name, url, stdin=password, secrets=password)

    def remove_repository(self, name: str) -> None:
        self.run("repo", "remove", "--", name)

    def update_repositories(self) -> None:
        if self.repositories():
            # Before Helm 4, a repository that fails is only a line of the output.
            failed = re.findall('Unable to get an update from the "([^"]+)"', self.run("repo", "update"))
            if failed:
                raise HelmError(f"helm repo: no index from {', '.join(failed)}")

    def _repositories_file(self) -> Path:
        if not self.is_v2:
            return Path(self.run("env", "HELM_REPOSITORY_CONFIG").strip())
        home = self._environment.get("HELM_HOME") or f"{self._environment['HOME']}/.helm"
        return Path(home, "repository/repositories.yaml")

    def _prepare_home(self) -> None:
        if self.is_v2 and not self._repositories_file().exists():
            self.run("init", "--client-only", "--skip-refresh")
            for name in self.repositories():  # Helm's two defaults, which no longer answer
                self.remove_repository(name)

    def _in(self, namespace: str) -> list[str]:
        return [] if self.is_v2 else [f"--namespace={namespace}"]


class Repository(NamedTuple):
    url: str
    user: str = ""
    password: str = ""

    @classmethod
    def at(cls, address: str) -> Repository:
        parts = urllib.parse.urlsplit(address)
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        return cls(
            url, urllib.parse.unquote(parts.username or ""), urllib.parse.unquote(parts.password or "")
        )


def _version(version: str | None) -> list[str]:
    return [f"--version={version}"] if version else []


def _texts(value: Any) -> Iterator[str]:
    """Each string, also as Go quotes it."""
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str) and value.strip():
        yield from (value, json.dumps(value, ensure_ascii=False)[1:-1])

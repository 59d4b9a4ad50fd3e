"""Manage Helm repositories and releases, with Helm 2 or any later version.

:depends: The ``helm`` program, which the state ``kubernetes.client`` installs.

Every function also takes these keyword arguments:

kube_config
    The path of a kubeconfig file. On a master, the default is the formula's own.

helm_home, tiller_namespace, tiller_host
    Helm's home directory, Tiller's namespace and Tiller's address. Only Helm 2 uses them.

The functions that change something return a dictionary with ``result``, ``changes`` and ``comment``, as a
state does. With ``test=True``, they report the changes and make none. No function returns the values of a
release or the password of a repository.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping, Sequence

import yaml

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.base import proxy
from _k8s_formula.control import helm_cli
from _k8s_formula.control.helm_cli import Helm
from _k8s_formula.control.helm_releases import HelmRun, WantedRelease, installed_helm
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.results import StateResult
from _k8s_formula.host import downloads
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid

__load__ = (
    "list_repos",
    "manage_repos",
    "add_repo",
    "remove_repo",
    "update_repos",
    "get_release",
    "release_exists",
    "release_create",
    "release_upgrade",
    "release_delete",
)


@minion.command
def list_repos(**options: Any) -> dict[str, str]:
    """Return the URL of each chart repository, by name.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.list_repos
    """
    return {name: downloads.shown(item.url) for name, item in _helm(options).repositories().items()}


@minion.command
def manage_repos(
    present: Mapping[str, str] | None = None,
    absent: Sequence[str] = (),
    exclusive: bool = False,
    **options: Any,
) -> StateResult:
    """Add and remove several chart repositories.

    present
        A dictionary of names to URLs. Each repository is added, or is updated if its URL or credentials
        differ.

    absent
        A name, or a list of names, of repositories to remove.

    exclusive
        If ``True``, remove every repository that is not in ``present``.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.manage_repos present='{site: "https://charts.example.org"}' absent='[old]'
    """
    run = _start_run(options)
    run.manage_repositories(present or {}, [absent] if isinstance(absent, str) else absent or (), exclusive)
    return _result(run)


@minion.command
def add_repo(name: str, url: str, **options: Any) -> StateResult:
    """Add a chart repository, or update it if its URL or credentials differ.

    name
        The name of the repository.

    url
        The URL of the repository. With Helm 3 or later, it may have the form
        ``https://user:password@host``.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.add_repo site https://charts.example.org
    """
    return manage_repos({name: url}, **options)


@minion.command
def remove_repo(name: str, **options: Any) -> StateResult:
    """Remove a chart repository, if Helm has it.

    name
        The name of the repository.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.remove_repo site
    """
    return manage_repos(absent=[name], **options)


@minion.command
def update_repos(**options: Any) -> StateResult:
    """Fetch the index of every chart repository. This never reports a change.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.update_repos
    """
    run = _start_run(options)
    run.update_repositories()
    return _result(run)


@minion.command
def get_release(name: str, namespace: str | None = None, **options: Any) -> dict[str, str] | None:
    """Return the ``namespace``, ``chart`` and ``status`` of a release, or ``None`` if it does not exist.

    name
        The name of the release.

    namespace
        The namespace of the release. By default, all namespaces are searched.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.get_release wiki namespace=wiki
    """
    found = _helm(options).find_release(name, namespace)
    return dict(found._asdict()) if found else None


@minion.command
def release_exists(name: str, namespace: str | None = None, **options: Any) -> bool:
    """Return whether a release exists, even if it has failed or is pending.

    name
        The name of the release.

    namespace
        The namespace of the release. By default, all namespaces are searched.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.release_exists wiki
    """
    return get_release(name, namespace, **options) is not None


@minion.command
def release_upgrade(
    name: str,
    chart_name: str,
    namespace: str = "default",
    version: str | None = None,
    values_file: str | None = None,
    **options: Any,
) -> StateResult:
    """Install a release, or upgrade it if its chart or values differ or its last upgrade failed.

    ``release_create`` is another name for this function.

    name
        The name of the release.

    chart_name
        The chart, as ``repository/name``, an ``oci://`` or ``https://`` URL, or a path on the minion.

    namespace
        The namespace of the release, which is created if it is missing. The default is ``default``.

    version
        The version of the chart, or a range such as ``^2.4``. Without it, a new release gets the newest
        version in its repository, and an installed release keeps the version that it has.

    values_file
        The path of a YAML file on the minion. Its values replace all that the release had before.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.release_upgrade wiki site/wiki namespace=wiki version=2.4.1
        salt ctl01 k8s_helm.release_create wiki site/wiki values_file=/srv/wiki.yaml
    """
    run = _start_run(options)
    if isinstance(version, float):
        run.errors.append(f"version: {version} was read as a number, which may have changed it; quote it")
        return _result(run)
    if values_file and run.test and not os.path.exists(values_file):
        run.changes[f"release {namespace}/{name}"] = f"installed or upgraded, once {values_file} is there"
        return _result(run)
    try:
        text = Path(values_file).read_text(encoding="utf-8-sig") if values_file else ""
        values = t.mapping(yaml.safe_load(text) or {})
    except (OSError, ValueError, yaml.YAMLError) as cause:  # YAML's own message would quote the file
        reason = cause if isinstance(cause, (OSError, Invalid)) else "is not valid YAML"
        run.errors.append(f"values_file {values_file}: {reason}")
    else:
        run.install(WantedRelease(name, chart_name, namespace, str(version) if version else None, values))
    return _result(run)


release_create = release_upgrade


@minion.command
def release_delete(name: str, namespace: str | None = None, **options: Any) -> StateResult:
    """Uninstall a release, if it exists, and delete its history.

    name
        The name of the release.

    namespace
        The namespace of the release. By default, all namespaces are searched.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_helm.release_delete wiki
    """
    run = _start_run(options)
    run.uninstall(name, namespace)
    return _result(run)


def _helm(options: Mapping[str, Any]) -> Helm:
    own = ADMIN_KUBECONFIG if os.path.exists(ADMIN_KUBECONFIG) else None
    names = ("helm_home", "tiller_namespace", "tiller_host")
    kubeconfig = options.get("kube_config") or own
    variables = proxy.environment(minion.node(), kubeconfig or os.path.expanduser("~/.kube/config"))
    return installed_helm(kubeconfig, *map(options.get, names), proxy=variables)


def _start_run(options: Mapping[str, Any]) -> HelmRun:
    test = bool(options.get("test"))
    return HelmRun(_helm(options), test, awaits_setup=test and not helm_cli.program())


def _result(run: HelmRun) -> StateResult:
    if run.errors:
        minion.fail_job()
    return run.result()

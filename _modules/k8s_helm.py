"""Helm repositories and releases, with Helm 2 or any later one.

Every function also takes ``kube_config`` (on a master, the formula's own by default) and, for Helm 2,
``helm_home``, ``tiller_namespace`` and ``tiller_host``. Those that change something take ``test`` and
return a state's result. None returns a release's values.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping, Sequence

import yaml

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.control import helm_cli
from _k8s_formula.control.helm_cli import Helm, HelmError
from _k8s_formula.control.helm_releases import HelmRelease, HelmRun
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.host import downloads
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid

__context__: dict[str, Any]


@minion.command
def list_repos(**options: Any) -> dict[str, str]:
    """Addresses by name. CLI example: ``salt ctl01 k8s_helm.list_repos``"""
    return {name: downloads.shown(item.url) for name, item in _ask(_helm(options).repositories).items()}


@minion.command
def manage_repos(
    present: Mapping[str, str] | None = None,
    absent: Sequence[str] = (),
    exclusive: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Add the repositories of ``present``; remove those of ``absent`` or, if ``exclusive``, all others."""
    work = _work(options)
    work.repositories(present or {}, [absent] if isinstance(absent, str) else absent or (), exclusive)
    return _result(work)


@minion.command
def add_repo(name: str, url: str, **options: Any) -> dict[str, Any]:
    """CLI example: ``salt ctl01 k8s_helm.add_repo site https://charts.example.org``"""
    return manage_repos({name: url}, **options)


@minion.command
def remove_repo(name: str, **options: Any) -> dict[str, Any]:
    """CLI example: ``salt ctl01 k8s_helm.remove_repo site``"""
    return manage_repos(absent=[name], **options)


@minion.command
def update_repos(**options: Any) -> dict[str, Any]:
    """Fetch every repository's index."""
    work = _work(options)
    work.update()
    return _result(work)


@minion.command
def get_release(name: str, namespace: str | None = None, **options: Any) -> dict[str, str] | None:
    """A release's namespace, chart and status, or None."""
    found = _ask(_helm(options).installed, name, namespace)
    return dict(found._asdict()) if found else None


@minion.command
def release_exists(name: str, namespace: str | None = None, **options: Any) -> bool:
    """CLI example: ``salt ctl01 k8s_helm.release_exists web``"""
    return get_release(name, namespace, **options) is not None


@minion.command
def release_upgrade(
    name: str,
    chart_name: str,
    namespace: str = "default",
    version: str | None = None,
    values_file: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Install or upgrade a release, if it differs. ``values_file`` is a YAML file on the minion."""
    work = _work(options)
    if isinstance(version, float):
        work.errors.append(f"version: {version} was read as a number, which may have changed it; quote it")
        return _result(work)
    if values_file and work.test and not os.path.exists(values_file):
        work.changes[f"release {namespace}/{name}"] = f"installed or upgraded, once {values_file} is there"
        return _result(work)
    try:
        text = Path(values_file).read_text(encoding="utf-8-sig") if values_file else ""
        values = t.mapping(yaml.safe_load(text) or {})
    except (OSError, ValueError, yaml.YAMLError) as cause:  # a parser's message would quote the file
        reason = cause if isinstance(cause, (OSError, Invalid)) else "is not valid YAML"
        work.errors.append(f"values_file {values_file}: {reason}")
    else:
        work.present(HelmRelease(name, chart_name, namespace, str(version) if version else None, values))
    return _result(work)


release_create = release_upgrade


@minion.command
def release_delete(name: str, namespace: str | None = None, **options: Any) -> dict[str, Any]:
    """Uninstall a release, with its history."""
    work = _work(options)
    work.absent(name, namespace)
    return _result(work)


def _helm(options: Mapping[str, Any]) -> Helm:
    own = ADMIN_KUBECONFIG if os.path.exists(ADMIN_KUBECONFIG) else None
    names = ("helm_home", "tiller_namespace", "tiller_host")
    return Helm(options.get("kube_config") or own, *map(options.get, names))


def _work(options: Mapping[str, Any]) -> HelmRun:
    test = bool(options.get("test"))
    return HelmRun(_helm(options), test, bare=test and not helm_cli.program())


def _result(work: HelmRun) -> dict[str, Any]:
    if work.errors:
        minion.fail_job()
    return work.result()


def _ask(question: Any, *arguments: Any) -> Any:
    try:
        return question(*arguments)
    except HelmError as error:
        raise Refused(str(error)) from None

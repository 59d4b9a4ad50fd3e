"""The functions of the execution module k8s_helm, which has their documentation."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping, Sequence

import yaml

from _k8s_formula import minion
from _k8s_formula.control import helm_cli
from _k8s_formula.control.helm_cli import Helm
from _k8s_formula.control.helm_releases import HelmRun, WantedRelease, installed_helm
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.results import StateResult
from _k8s_formula.downloads import installer, proxy
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid


def list_repos(**options: Any) -> dict[str, str]:
    return {name: installer.shown(item.url) for name, item in _helm(options).repositories().items()}


def manage_repos(
    present: Mapping[str, str] | None = None,
    absent: Sequence[str] = (),
    exclusive: bool = False,
    **options: Any,
) -> StateResult:
    run = _start_run(options)
    run.manage_repositories(present or {}, [absent] if isinstance(absent, str) else absent or (), exclusive)
    return _result(run)


def update_repos(**options: Any) -> StateResult:
    run = _start_run(options)
    run.update_repositories()
    return _result(run)


def get_release(name: str, namespace: str | None = None, **options: Any) -> dict[str, str] | None:
    found = _helm(options).find_release(name, namespace)
    return dict(found._asdict()) if found else None


def release_upgrade(
    name: str,
    chart_name: str,
    namespace: str = "default",
    version: str | None = None,
    values_file: str | None = None,
    **options: Any,
) -> StateResult:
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


def release_delete(name: str, namespace: str | None = None, **options: Any) -> StateResult:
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

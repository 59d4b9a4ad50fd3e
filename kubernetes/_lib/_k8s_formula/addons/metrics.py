"""Defines the addon metrics: the Services through which Prometheus finds the programs, and its account."""

from __future__ import annotations

from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.pillar.node import Node

_KEY = "common:metrics"


def _values(node: Node) -> dict[str, object]:
    # A run without metrics does not load their code.
    from _k8s_formula.api import scrape_endpoints
    from _k8s_formula.pillar import scraping

    return {
        "targets": scraping.targets(node),
        "label": scrape_endpoints.LABEL,
        "release": node.common.metrics.release,
    }


def _check(node: Node) -> None:
    master, proxy = node.master, node.pool.proxy
    listeners = {"bind-address", "secure-port", "address", "port"}
    for branch, given, names in (
        ("master:etcd:daemon_opts", master.etcd.daemon_opts, {"listen-metrics-urls"}),
        ("master:scheduler:daemon_opts", master.scheduler.daemon_opts, listeners),
        ("master:controller_manager:daemon_opts", master.controller_manager.daemon_opts, listeners),
        ("pool:proxy:daemon_opts", proxy.daemon_opts, {"metrics-bind-address", "metrics-port"}),
        ("pool:proxy:configuration", proxy.configuration, {"metricsBindAddress"}),
    ):
        for name in sorted(names & given.keys()):
            cause = f"overrides kubernetes:{_KEY}, so Prometheus may not find the program; remove it"
            node.findings.warn(f"{branch}:{name}", cause)


ADDON = Addon(
    "metrics",
    enabled=lambda node: node.common.metrics.enabled,
    templates=lambda node: ["metrics.yaml"],
    values=_values,
    check=_check,
)

"""Lists the programs of a node that Prometheus scrapes, and their ports."""

from __future__ import annotations

from typing import NamedTuple

from _k8s_formula.pillar.node import ETCD_METRICS_PORT, PROXY_METRICS_PORT, Node

EXPORTER = "kube-status-exporter"


class Target(NamedTuple):
    """One program. `job` is the name under which kube-prometheus-stack's rules and dashboards know it."""

    job: str
    port: int
    on_masters_only: bool
    scheme: str = "http"


def targets(node: Node) -> list[Target]:
    """Return the node's programs that serve metrics when common:metrics:enabled is true."""
    found = [Target(EXPORTER, node.common.metrics.port, False)]
    if node.pool.kube_proxy.enabled:
        found.append(Target("kube-proxy", PROXY_METRICS_PORT, False))
    if node.runs_etcd:
        found.append(Target("kube-etcd", ETCD_METRICS_PORT, True))
    for name in ("kube-controller-manager", "kube-scheduler") if node.is_master else ():
        scheme = "https" if node.release.has(f"{name} --bind-address") else "http"
        found.append(Target(name, int(node.release[f"{name} port"]), True, scheme))
    return found

"""Look at a running cluster from one of its masters."""

from __future__ import annotations

from typing import Any

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.base import encryption, etcd_unit
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.operations import cluster_status, smoke_test
from _k8s_formula.pillar.node import Node

__context__: dict[str, Any]


@minion.command
def status(detail: bool = False) -> dict[str, Any]:
    """Nodes, API servers, etcd, this master's certificates and last proven snapshot, and the addons.

    With `detail`, each has fields instead of a line. The exit status is non-zero if there are problems.

    CLI example: ``salt ctl01 k8s_cluster.status``
    """
    found = cluster_status.gather(_master("status"))
    if not found["ok"]:
        minion.fail_job()
    return found if detail else cluster_status.at_a_glance(found)


@minion.command
def rewrite_secrets(test: bool = False) -> dict[str, Any]:
    """Store every Secret under the key that all masters now encrypt with, so that older keys can go.

    CLI example: ``salt ctl01 k8s_cluster.rewrite_secrets``
    """
    node = _master("rewrite_secrets")
    try:
        key, count = encryption.rewrite(Client(ADMIN_KUBECONFIG), node.masters, test)
        report: dict[str, Any] = {"key": key, "would rewrite" if test else "rewritten": count}
        if node.runs_etcd:
            report["stored under"] = encryption.census(etcd_unit.cluster(node), encryption.etcd_prefix(node))
    except (Refused, ApiError, EtcdError) as cause:
        raise Refused(str(cause)) from None
    if not test and set(report.get("stored under", ())) - {key}:
        minion.fail_job()
    return report


@minion.command
def verify(timeout: float = 180, nodes: int = 0) -> dict[str, Any]:
    """A live smoke test: traffic between pods on different nodes, a Service, DNS, logs and exec.

    It first waits until `nodes` nodes are Ready.
    It works in a temporary namespace. The exit status is non-zero if a check fails.

    CLI example: ``salt ctl01 k8s_cluster.verify nodes=5``
    """
    node = _master("verify")
    image = node.image(node.common.verify_image)
    report = smoke_test.run(ADMIN_KUBECONFIG, image, node.dns_domain, float(timeout), int(nodes))
    if not report["ok"]:
        minion.fail_job()
    verified = "--kubelet-certificate-authority=" in (node.facts.read("/etc/default/kube-apiserver") or "")
    return {**report, "kubelet certificates": "verified" if verified else "not verified"}


def _master(function: str) -> Node:
    """A pillar with errors is no reason not to look: the cluster runs on what was applied before."""
    node = minion.node()
    if not node.is_master:
        raise Refused(f"Run k8s_cluster.{function} on a master.")
    return node

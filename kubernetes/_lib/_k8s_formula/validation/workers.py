"""Warns that Virtlet is enabled in a cluster that has no worker for it to run on."""

from __future__ import annotations

import contextlib

from _k8s_formula.api import node_labels
from _k8s_formula.api.client import ApiError
from _k8s_formula.credentials import api_servers
from _k8s_formula.pillar.node import Node

NO_WORKER = (
    "kubernetes:common:addons:virtlet:enabled: starts no virtual machine while the cluster has no worker, "
    "because Virtlet does not run on masters"
)


def needs_worker(node: Node) -> bool:
    """Return whether this is a master that deploys Virtlet."""
    return node.is_master and node.addons.virtlet.enabled


def check(node: Node) -> None:
    """Warn on a master that is alone or takes workloads. A pillar shows no more than that about workers."""
    is_alone = max(len(node.masters), len(node.master.etcd.members), node.master.apiserver.count or 1) == 1
    if needs_worker(node) and (is_alone or node.master.unschedulable is False):
        node.findings.warnings.append(NO_WORKER)


def check_live(node: Node) -> None:
    """Replace what the pillar suggests with the cluster's answer, if it gives one."""
    if not needs_worker(node):
        return
    with contextlib.suppress(ApiError):
        for client in api_servers.listening(node)[:1]:
            selector = ",".join(f"!{label}" for label in node_labels.MASTER_ROLES)
            # This master may not have its label yet, so the answer needs room for one more node.
            found = client.list(node_labels.NODES, labelSelector=selector, limit=2)
            has_worker = any(item["metadata"]["name"] != node.name for item in found)
            others = [warning for warning in node.findings.warnings if warning != NO_WORKER]
            node.findings.warnings[:] = others if has_worker else [*others, NO_WORKER]

"""The functions of the execution module k8s_cluster, which has their documentation."""

from __future__ import annotations

from typing import Any, Mapping

from _k8s_formula import minion
from _k8s_formula.api import held_objects, pruned_copies
from _k8s_formula.api.client import Client, Outcome
from _k8s_formula.components import addon_manager
from _k8s_formula.core import durations
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.credentials import encryption
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.operations.options import read_options
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key, Section
from _k8s_formula.pillar.node import Node
from _k8s_formula.status import bug_report, cluster_status, smoke_test
from _k8s_formula.units import running


def status(detail: bool = False) -> Mapping[str, object]:
    found = _status(minion.node(), detail)
    if not found["ok"]:
        minion.fail_job()
    return found


def report() -> str:
    node = minion.node()
    return bug_report.write(node, minion.__grains__, lambda: _status(node, detail=True))


def rewrite_secrets(test: bool = False) -> dict[str, Any]:
    node = _master("rewrite_secrets")
    key, count = encryption.rewrite(Client(ADMIN_KUBECONFIG), node.masters, test)
    result: dict[str, Any] = {"key": key, "would rewrite" if test else "rewritten": count}
    if node.runs_etcd:
        result["stored under"] = encryption.census(etcd_unit.cluster(node), encryption.etcd_prefix(node))
    if not test and set(result.get("stored under", ())) - {key}:
        minion.fail_job()
    return result


class _VerifyOptions(Section):
    timeout = Key(t.duration, "How long to wait for the checks to pass.", "3m")
    nodes = Key(t.integer, "How many nodes must be Ready first.", 0)


def verify(timeout: object = None, nodes: object = None) -> dict[str, Any]:
    options = read_options(_VerifyOptions, {"timeout": timeout, "nodes": nodes})
    node = _master("verify")
    image = node.image(node.common.verify_image)
    seconds = durations.seconds(options.timeout)
    result = smoke_test.run(ADMIN_KUBECONFIG, image, node.dns_domain, seconds, options.nodes)
    if not result["ok"]:
        minion.fail_job()
    verified = "kubelet-certificate-authority" in running.flags(node.facts, "kube-apiserver")
    return {**result, "kubelet certificates": "verified" if verified else "not verified"}


def prune(name: str, test: bool = False) -> dict[str, Any]:
    copies = addon_manager.brake(_master("prune")).copies()
    outcome = held_objects.prune(Client(ADMIN_KUBECONFIG), str(name), copies, test)
    return _listed("would delete" if test else "deleted", outcome)


def undelete(name: str | None = None, test: bool = False) -> dict[str, Any]:
    copies, problems = addon_manager.brake(_master("undelete")).copies().read()
    chosen = pruned_copies.selected(copies, None if name is None else str(name))
    changes, errors = pruned_copies.restore(Client(ADMIN_KUBECONFIG), chosen, test)
    return _listed("would restore" if test else "restored", Outcome(changes, [*problems, *errors]))


def _listed(action: str, outcome: Outcome) -> dict[str, Any]:
    if outcome.errors:
        minion.fail_job()
    return {action: list(outcome.changes), **({"errors": outcome.errors} if outcome.errors else {})}


def _status(node: Node, detail: bool) -> Mapping[str, object]:
    if not node.is_master:
        return cluster_status.of_worker(node)
    found = cluster_status.gather(node)
    return found if detail else cluster_status.summary(found)


def _master(function: str) -> Node:
    """Return this master's settings, and refuse on any other minion.

    Errors in the pillar are ignored, because the cluster still runs on what was applied before.
    """
    node = minion.node()
    if not node.is_master:
        raise Refused(
            f"Run k8s_cluster.{function} on a master. If this minion has just become one, it still holds its "
            "former pillar; run saltutil.refresh_pillar first."
        )
    return node

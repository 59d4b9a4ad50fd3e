"""The steps of kubernetes.orchestrate.adopt. Each runs as a state on a minion, and returns its changes."""

from __future__ import annotations

import json
import os
from typing import Any, Callable, Sequence

from _k8s_formula import minion
from _k8s_formula.api import node_labels
from _k8s_formula.base import api_servers, pki_paths
from _k8s_formula.components import maintenance
from _k8s_formula.core import disk, durations, waiting
from _k8s_formula.core.errors import EXPECTED, Refused, refuse_if_any
from _k8s_formula.core.paths import ADOPTION
from _k8s_formula.etcd import snapshots
from _k8s_formula.host import systemd
from _k8s_formula.operations import health, proofs
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.kubeadm import comparison, installed, moving
from _k8s_formula.operations.options import read_options
from _k8s_formula.operations.steps import StepContext
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key, Section


class AdoptOptions(Section):
    """The options of the orchestration adopt."""

    waive = Key(t.words, "The names of what the adoption may leave behind.", [])
    timeout = Key(t.duration, "How long to wait for the cluster to become healthy.", "5m")


def describe(context: StepContext) -> dict[str, Any] | None:
    """Describe this node after a dry run, or return None if kubeadm has never set it up."""
    node, stage = context.node, moving.stage()
    if stage is None:
        return None
    errors, differences = list(node.findings.errors), []
    if installed.is_present() and not errors:
        try:
            cluster = (
                installed.cluster() if node.is_master and os.path.exists(installed.ADMIN_KUBECONFIG) else None
            )
            differences = comparison.of_node(node, minion.files(), installed.node_programs(), cluster)
        except EXPECTED as error:
            errors.append(str(error))
    return {
        "name": node.name,
        "address": node.address,
        "master": node.is_master,
        "masters": list(node.masters),
        "stage": stage,
        "untouched": installed.is_present(),
        "errors": errors,
        "differences": [list(item) for item in differences],
        "changes": list(dict.fromkeys(state["name"] for state in context.before if not state["failed"])),
    }


def _check(context: StepContext, nodes: Sequence[Any], options: object) -> Changes:
    """Refuse with all that cannot be carried over, or return the plan."""
    waived = read_options(AdoptOptions, options).waive
    refuse_if_any([f"{node['minion']}: {error}" for node in nodes for error in node["errors"]])
    found: dict[comparison.Difference, list[str]] = {}
    for node in nodes:
        for item in node["differences"]:
            found.setdefault(comparison.Difference(*item), []).append(node["name"])
    # A master that was interrupted may have no API server, and the last step asks for the nodes again.
    if all(node["stage"] == moving.KUBEADM for node in nodes):
        addresses = {node["name"]: node["address"] for node in nodes}
        found.update(
            {item: ["the cluster"] for item in comparison.of_registered(addresses, installed.cluster())}
        )
    masters = sorted(node["name"] for node in nodes if node["master"])
    refusals = [
        f"{node['name']}: kubernetes:common:masters must list exactly {', '.join(masters)}"
        for node in nodes
        if node["master"] and sorted(node["masters"]) != masters and node["stage"] != moving.ADOPTED
    ]
    lines = {item: f"{item.name} on {', '.join(names)}: {item.text}" for item, names in found.items()}
    refusals += [f"{line}. This cannot be waived." for item, line in lines.items() if item.vital]
    if open_items := [item for item in lines if not item.vital and item.name not in waived]:
        names = ", ".join(sorted({*waived, *(item.name for item in open_items)}))
        refusals += [lines[item] for item in open_items]
        refusals.append(
            f"Put these in the pillar, or go without them: pillar='{{adopt: {{waive: [{names}]}}}}'"
        )
    refuse_if_any(refusals)
    plan = {
        "changes": {node["name"]: node["changes"] for node in nodes if node["changes"]},
        "stops the static pods of": [
            node["name"]
            for node in nodes
            if node["master"] and node["stage"] in (moving.KUBEADM, moving.MOVING)
        ],
        "waived": list(lines.values()),
    }
    return {key: value for key, value in plan.items() if value}


def _save(context: StepContext) -> Changes:
    planned = comparison.planned_files(minion.valid_node(), minion.files())
    return {"copies": moving.ORIGINALS} if moving.save(planned) else {}


def _snapshot(context: StepContext, options: object) -> Changes:
    context.require_success()
    _await_control_plane(context, options)
    if not context.node.runs_etcd:
        return {}
    return {"snapshot": snapshots.take(maintenance.backups(context.node), "adoption")["path"]}


def _release(context: StepContext, options: object) -> Changes:
    if context.node.is_master and installed.is_present():
        _await_control_plane(context, options)
    return {"stopped": moving.release(context.node)}


def _confirm(context: StepContext, options: object) -> Changes:
    """Wait until the node works with the formula's units. From then on it does not go back."""
    context.require_success()
    if context.node.is_master:
        _await_control_plane(context, options)
    elif not waiting.until(lambda: os.path.exists(pki_paths.KUBELET_SERVING), _timeout(options), pause=0.5):
        raise Refused("The kubelet has got no serving certificate; see `kubectl get csr` on a master.")
    # A state run does not watch a unit's first start for this long, but here the node can still go back.
    units, seconds = systemd.started_units(), durations.seconds(context.node.common.min_ready_time)
    proofs.watch(context.node, units, {unit.name: () for unit in units}, seconds)
    disk.write(ADOPTION, moving.MOVED)
    return {"adopted": context.node.name}


def _go_back(context: StepContext) -> Changes:
    """Give the node back to kubeadm, and fail so that the orchestration stops."""
    outcome = "runs with kubeadm's files again" if moving.go_back(context.node) else "was left as it is"
    raise Refused(f"{context.node.name} {outcome}. Fix the failure, and run the orchestration again.")


def _finish(context: StepContext, adopted: Sequence[str] = ()) -> Changes:
    """End the allowances for kubeadm's API servers and kubelets, and delete its kube-proxy."""
    context.require_success()  # A later run passes over a worker that is finished.
    if moving.stage() != moving.MOVED:
        return {}
    changes: Changes = {"finished": context.node.name}
    if context.node.is_master:
        client = api_servers.admin(context.node)
        # A node that the formula has set up meanwhile has a node agent, which annotates it.
        left = [
            item["metadata"]["name"]
            for item in client.list(node_labels.NODES)
            if item["metadata"]["name"] not in adopted
            and node_labels.WANTED not in item["metadata"].get("annotations", ())
        ]
        if left:
            raise Refused(
                f"kubeadm's kube-proxy stays, because these nodes are not adopted: {', '.join(left)}."
            )
        if context.node.pool.kube_proxy.enabled and (daemon_set := client.find(installed.KUBE_PROXY)):
            disk.write(f"{moving.ORIGINALS}/kube-proxy.json", json.dumps(daemon_set))
            client.delete(installed.KUBE_PROXY)
            changes["DaemonSet/kube-system/kube-proxy"] = "deleted"
    os.unlink(ADOPTION)
    return changes


def _await_control_plane(context: StepContext, options: object) -> None:
    health.await_control_plane(context.node, timeout=_timeout(options))


def _timeout(options: object) -> float:
    return durations.seconds(read_options(AdoptOptions, options).timeout)


# Validation lets a node of kubeadm pass only in a step whose name starts with kubeadm_.
STEPS: dict[str, Callable[..., Changes]] = {
    "kubeadm_cleared": _check,
    "kubeadm_saved": _save,
    "kubeadm_prepared": lambda context: {},
    "kubeadm_snapshot": _snapshot,
    "kubeadm_released": _release,
    "kubeadm_moved": _confirm,
    "kubeadm_returned": _go_back,
    "kubeadm_finished": _finish,
}

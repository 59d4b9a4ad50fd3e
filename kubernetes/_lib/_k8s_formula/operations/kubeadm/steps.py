"""The steps of k8s.adopt that run on a node."""

from __future__ import annotations

import json
import os
from typing import Any, Mapping, Sequence

from _k8s_formula import minion
from _k8s_formula.addons import coredns
from _k8s_formula.api import join_tokens, node_labels, object_data
from _k8s_formula.api.client import Client
from _k8s_formula.core import disk, durations, waiting
from _k8s_formula.core.errors import EXPECTED, Refused
from _k8s_formula.core.paths import ADOPTION
from _k8s_formula.credentials import api_servers, encryption, pki_paths, trust
from _k8s_formula.operations import health, steps, survey
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.kubeadm import comparison, installed, moving
from _k8s_formula.operations.steps import StepContext
from _k8s_formula.units import probes, systemd

_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_SECURED = f"{moving.ORIGINALS}/secured"


class KubeadmNode(survey.Membership):
    """A node's description for an adoption."""

    address: str
    stage: str  # one of the stages in moving.py
    untouched: bool  # whether kubeadm's files still run it
    runs_etcd: bool
    secured: bool  # whether `secure` has run here
    errors: list[str]
    differences: list[list[Any]]  # the fields of each comparison.Difference
    changes: list[str]  # the names of the states that would change something


def describe(context: StepContext) -> Mapping[str, Any]:
    """Describe this node after a dry run. The description is empty if kubeadm has never set it up."""
    node, stage, member = context.node, moving.stage(), survey.membership(context.node)
    if stage is None or member is None:
        return {}
    errors, differences = list(node.findings.errors), []
    if installed.is_present() and not errors:
        try:
            theirs = installed.node_programs()
            asks = node.is_master and os.path.exists(installed.ADMIN_KUBECONFIG)
            cluster = installed.cluster(theirs["kubelet"]) if asks else None
            differences = comparison.of_node(node, minion.files(), theirs, cluster)
        except EXPECTED as error:
            errors.append(str(error))
    description: KubeadmNode = {
        **member,
        "address": node.address,
        "stage": stage,
        "untouched": installed.is_present(),
        "runs_etcd": node.runs_etcd,
        "secured": os.path.exists(_SECURED),
        "errors": errors,
        "differences": [list(item) for item in differences],
        "changes": list(dict.fromkeys(state["name"] for state in context.before if not state["failed"])),
    }
    return description


def check_registered(context: StepContext, addresses: Mapping[str, str]) -> Changes:
    """Refuse unless the nodes that Salt has reached, with these addresses, are those of the cluster."""
    differences = comparison.of_registered(addresses, installed.cluster())
    comparison.require_waived({item: ["the cluster"] for item in differences}, waived=[])
    return {}


def save(context: StepContext) -> Changes:
    """Copy the files of kubeadm that the adoption will replace or remove."""
    node = minion.valid_node()
    # kubespray has its keys in the formula's folder, and some of them under the formula's names.
    issued = trust.part(node, minion.files()).certificates
    keys = [f"{item.base}.{kind}" for item in issued for kind in ("crt", "key")]
    is_saved = moving.save(node, [*comparison.planned_files(node, minion.files()), *keys])
    return {"copies": moving.ORIGINALS} if is_saved else {}


def snapshot(context: StepContext, timeout: float) -> Changes:
    """Take a snapshot of kubeadm's etcd, with the programs and certificates that the node has just got."""
    health.await_control_plane(context.node, timeout=timeout, say=context.say)
    return steps.snapshot(context, "adoption")


def release(context: StepContext, timeout: float) -> Changes:
    """Stop the static pods, and take the kubelet's unit from kubeadm."""
    if context.node.is_master and installed.is_present():
        health.await_control_plane(context.node, timeout=timeout, say=context.say)
    return {"stopped": moving.release(context.node)}


def confirm(context: StepContext, timeout: float) -> Changes:
    """Wait until the node works with the formula's units. From then on it does not go back."""
    context.require_success()
    if context.node.is_master:
        health.await_control_plane(context.node, timeout=timeout, say=context.say)
    elif not waiting.until(lambda: os.path.exists(pki_paths.KUBELET_SERVING), timeout, pause=0.5):
        raise Refused("The kubelet has got no serving certificate; see `kubectl get csr` on a master.")
    # A state run does not watch a unit's first start for this long, but here the node can still go back.
    units, seconds = systemd.started_units(), durations.seconds(context.node.common.min_ready_time)
    probes.watch(context.node, units, {unit.name: () for unit in units}, seconds)
    disk.write(ADOPTION, moving.MOVED)
    return {"adopted": context.node.name}


def go_back(context: StepContext) -> Changes:
    """Give the node back to kubeadm."""
    outcome = "runs with kubeadm's files again" if moving.go_back(context.node) else "was left as it is"
    return {"Now": f"{context.node.name} {outcome}"}


def finish(context: StepContext, adopted: Sequence[str] = ()) -> Changes:
    """End this node's compatibility with kubeadm's API servers and kubelets, and delete its kube-proxy."""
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
        if coredns.ADDON.enabled(context.node) and _delete_dns_autoscaler(client):
            changes["Deployment/kube-system/dns-autoscaler"] = "deleted"
    os.unlink(ADOPTION)
    return changes


def _delete_dns_autoscaler(client: Client) -> bool:
    """kubespray's autoscaler would fight the formula over CoreDNS. The formula's own gets its parameters."""
    if not (deployment := client.find(installed.DNS_AUTOSCALER)):
        return False
    disk.write(f"{moving.ORIGINALS}/dns-autoscaler.json", json.dumps(deployment))
    maps = "/api/v1/namespaces/kube-system/configmaps"
    if (theirs := client.find(f"{maps}/dns-autoscaler")) and not client.find(f"{maps}/kube-dns-autoscaler"):
        named = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kube-dns-autoscaler"}}
        client.create(maps, {**named, "data": theirs.get("data", {})})
    return bool(client.delete(installed.DNS_AUTOSCALER))


def secure(context: StepContext) -> Changes:
    """Delete the bootstrap tokens that are not the formula's, and encrypt the Secrets that kubeadm stored."""
    node, client = context.node, api_servers.admin(context.node)
    changes: Changes = {}
    foreign = f"!{object_data.SET_LABEL},!{join_tokens.LABEL}"
    for token in client.list(
        _SECRETS, fieldSelector="type=bootstrap.kubernetes.io/token", labelSelector=foreign
    ):
        name = token["metadata"]["name"]
        # Kubernetes deletes the Secret kubeadm-certs, which holds the CAs' keys, along with its token.
        if client.delete(f"{_SECRETS}/{name}"):
            changes[f"Secret/kube-system/{name}"] = "deleted"
    if encryption.wanted(node):  # Otherwise the site's own configuration is in force.
        context.say("encrypting the Secrets")
        changes["Secrets"] = f"{encryption.rewrite(client, node.masters)[1]} encrypted"
    disk.write(_SECURED, "")
    return changes

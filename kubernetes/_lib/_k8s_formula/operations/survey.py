"""Describes a node to the operation that is about to act on it. The description holds no secret."""

from __future__ import annotations

import contextlib
import hashlib
from typing import Any, Mapping, TypedDict

from _k8s_formula.api import draining, identity, skew
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.components import maintenance
from _k8s_formula.core.errors import EXPECTED
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.credentials import api_servers, secrets_bundle
from _k8s_formula.etcd import copies, etcd_unit, snapshots
from _k8s_formula.operations.steps import StepContext
from _k8s_formula.operations.walk import outlook
from _k8s_formula.pillar.node import Node
from _k8s_formula.status import cluster_status

# The states of other formulas that MCP applies before this one, by the pillar key that configures them.
_PREREQUISITES = {"salt:minion:cert": "salt.minion.cert", "docker:host": "docker.host"}
_UNITS_THAT_RUN_PODS = ("kubelet", "containerd")
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Membership(TypedDict):
    """What shows the cluster that a minion belongs to. runner/clusters.py groups the minions by it."""

    minion: str
    name: str
    master: bool
    cluster: str  # common:cluster_name
    identity: str | None  # that of the cluster which it has joined, if any
    history: str | None  # the ID of its etcd cluster, on a master whose etcd the formula runs
    trust: str | None  # differs between clusters that share no CA; None if the pillar does not show it
    control_plane: list[str]  # the addresses of its masters, of their load balancer and of their etcd
    masters: list[str]  # the names of the masters in its pillar


class NodeDescription(Membership):
    """What a node reports about itself after a dry run of its states."""

    errors: list[str]  # the errors in its pillar
    release: str  # the Kubernetes release that its pillar asks for
    installed: bool  # whether it has any release installed
    changes: int  # how many states would change something or fail
    restarts: list[str]  # the units that those states would restart
    disruption: str | None  # why they would restart its kubelet or container runtime, if they would
    foundations: list[str]  # the sls names of other formulas to apply first
    url: str | None  # the address of its own API server
    serving: bool  # whether its own API server is ready
    kubelets: dict[str, str]  # the release of each node that its API server lists
    settled: list[str]  # those of them that are Ready, and not cordoned by the formula
    far: bool  # whether it must pass other releases on the way to those in its pillar
    outlook: outlook.Outlook  # what an upgrade needs to know


def membership(node: Node) -> Membership | None:
    """Return what a pillar says of the node's cluster, or None if it is not the pillar of a node."""
    if not node.is_node and not node.findings.errors:
        return None
    hosts = {*node.masters.values(), node.pool.apiserver.host, node.master.apiserver.vip_address}
    hosts.update(member.host for member in node.master.etcd.members)
    # The clusters of MCP models may share the salt master's CA, and their masters may not name each other.
    domain = f"domain {node.common.cluster_domain}" if node.trust == "mcp" else None
    if hosts <= {None, node.api_address, *_LOOPBACK}:
        hosts.add(domain)
    return {
        "minion": node.facts.minion_id,
        "name": node.name,
        "master": node.is_master,
        "cluster": node.common.cluster_name,
        "identity": identity.recorded() if node.facts.on_disk else None,
        "history": etcd_unit.history(node) if node.facts.on_disk else None,
        "trust": domain or _own_trust(node),
        "control_plane": sorted(each for each in hosts if each and each not in _LOOPBACK),
        "masters": list(node.masters),
    }


def ca_digest(certificate: str) -> str:
    """Return a short text by which two copies of a CA's certificate can be compared."""
    return "CA " + hashlib.sha256("".join(certificate.split()).encode()).hexdigest()[:16]


def locate(context: StepContext) -> Mapping[str, Any]:
    """Return this node's membership, and the nodes that its API server lists. Of other minions, nothing."""
    member = membership(context.node)
    if not member:
        return {}
    registered: list[str] = []
    with contextlib.suppress(*EXPECTED):
        registered = list(skew.kubelets(Client(ADMIN_KUBECONFIG))) if member["master"] else []
    return {**member, "registered": registered, "metrics": context.node.common.metrics.enabled}


def describe(context: StepContext) -> Mapping[str, Any]:
    """Return this node's description after a dry run, which is empty if the minion is not a node."""
    node, member = context.node, membership(context.node)
    if not member:
        return {}
    client = Client(ADMIN_KUBECONFIG)
    serving = api_servers.serves(node)
    served = skew.served([client]) if serving else []
    registered = client.list(NODES) if serving else []
    description: NodeDescription = {
        **member,
        "errors": node.findings.errors,
        "release": _release(node.of_kubelet),
        "installed": bool(node.facts.installed_version),
        "changes": len(context.before),
        "restarts": [state["name"] for state in context.before if state["restart"]],
        "disruption": _disruption(context) if node.facts.installed_version else None,
        "foundations": [sls for key, sls in _PREREQUISITES.items() if node.foreign(key)],
        "url": node.local_api_url if node.is_master else None,
        "serving": serving,
        "kubelets": skew.kubelets_of(registered),
        "settled": [
            each["metadata"]["name"]
            for each in registered
            if draining.is_ready(each) and not draining.is_cordoned_by_us(each)
        ],
        "far": outlook.is_far(node),
        "outlook": outlook.of(node, served[0] if served else None),
    }
    return description


def status(context: StepContext) -> Mapping[str, Any]:
    """Return this node's membership, with its health under the key "status"."""
    node, member = context.node, membership(context.node)
    if not member:
        return {}
    if node.facts.installed_version:
        found: dict[str, Any] = dict(cluster_status.of(node))
    else:
        found = {"problems": ["Kubernetes is not installed"]}
    rotation = node.secrets.cluster.rotation if node.secrets.cluster else None
    found["problems"] = [*node.findings.errors, *found["problems"]]
    return {
        **member,
        "registered": list(found.get("nodes", ())),
        "status": {**found, "rotation": rotation.phase if rotation else None, "held": node.held},
    }


def backups(context: StepContext) -> Mapping[str, Any]:
    """Return this node's membership, with its `snapshots`, the `copies`, and any `problems`."""
    node, member = context.node, locate(context)
    if not member or not node.runs_etcd:
        return member
    found = {**member, "snapshots": snapshots.described(node.master.backup.directory)}
    place = maintenance.copy_place(node)
    if place and not node.facts.has_command("rclone"):
        found["problems"] = [
            "the copies are not listed, because rclone is missing; kubernetes._base installs it"
        ]
    elif place:
        try:
            found["copies"] = copies.described(place)
        except EXPECTED as error:
            found["problems"] = [f"the copies are not listed: {error}"]
    return found


def _disruption(context: StepContext) -> str | None:
    for state in context.before:
        if "kubernetes.runtime:packages" in state["tag"]:
            return "the package of the container runtime changes"
        if state["name"] in _UNITS_THAT_RUN_PODS and state["restart"]:
            return f"{state['name']} restarts {state['restart']}"
    return None


def _release(node: Node) -> str:
    """Return the wanted release. If the pillar gives the programs' source, only the minor is known."""
    foreign = any(program.source for program in node.common.binaries.values())
    exact = node.version_key == "common:version" and not foreign and not node.release.has("hyperkube")
    return node.release.version if exact else f"1.{node.release.minor}"


def _own_trust(node: Node) -> str | None:
    if node.findings.has_error("secrets"):
        return None
    if secrets_bundle.is_kept(node):
        return f"keys of {node.facts.minion_id}"
    cluster = node.secrets.cluster
    return ca_digest(cluster.ca_crt) if cluster and cluster.ca_crt else None

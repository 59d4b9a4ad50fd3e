"""Describes a node to the orchestration that is about to act on it. The description holds no secret."""

from __future__ import annotations

import hashlib
from typing import Sequence, TypedDict

from _k8s_formula.api import draining, skew
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.base import api_servers
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.operations.changes import StateSummary
from _k8s_formula.operations.walk import outlook
from _k8s_formula.pillar.node import Node

# The states of other formulas that MCP applies before this one, by the pillar key that configures them.
_PREREQUISITES = {"salt:minion:cert": "salt.minion.cert", "docker:host": "docker.host"}
_UNITS_THAT_RUN_PODS = ("kubelet", "containerd")


class NodeDescription(TypedDict):
    """What a node reports about itself. The templates in kubernetes/orchestrate read these fields too."""

    name: str
    cluster: str  # the same text on all nodes of one cluster
    errors: list[str]  # the errors in its pillar
    release: str  # the Kubernetes release that its pillar asks for
    installed: bool  # whether it has any release installed
    changes: int  # how many states would change something or fail
    disrupted: bool  # whether those states would restart its kubelet or container runtime
    foundations: list[str]  # the sls names of other formulas to apply first
    master: bool
    masters: list[str]  # the names of the masters in its pillar
    url: str | None  # the address of its own API server
    serving: bool  # whether its own API server is ready
    behind: bool  # whether it is an installed master whose API server does not serve `release`
    etcd_moves: bool  # whether its etcd member would change release
    settled: list[str]  # the nodes that its API server shows as Ready and not cordoned by the formula
    far: bool  # whether only a walk can take it to the releases in its pillar
    outlook: outlook.Outlook  # what a walk needs to know


class SurveyedNode(NodeDescription):
    """A description, with the ID of the minion that sent it. The orchestration adds that ID."""

    minion: str


def describe(node: Node, pending: Sequence[StateSummary]) -> NodeDescription | None:
    """Return the description of this node, or None if the minion is not a Kubernetes node.

    `pending` are the states of a dry run that would change something or that failed.
    """
    if not node.is_node and not node.findings.errors:
        return None
    release, installed = _release(node), bool(node.facts.installed_version)
    client = Client(ADMIN_KUBECONFIG)
    serving = api_servers.serves(node)
    served = skew.served([client]) if serving else []
    registered = client.list(NODES) if serving else []
    return {
        "name": node.name,
        "cluster": _cluster(node),
        "errors": node.findings.errors,
        "release": release,
        "installed": installed,
        "changes": len(pending),
        "disrupted": installed and any(map(_disrupts, pending)),
        "foundations": [sls for key, sls in _PREREQUISITES.items() if node.foreign(key)],
        "master": node.is_master,
        "masters": list(node.masters),
        "url": node.local_api_url if node.is_master else None,
        "serving": serving,
        "behind": node.is_master and installed and not (served and skew.is_release(served[0], release)),
        "etcd_moves": node.runs_etcd and node.etcd_running not in (None, node.etcd_version),
        "settled": [
            each["metadata"]["name"]
            for each in registered
            if draining.is_ready(each) and not draining.is_cordoned_by_us(each)
        ],
        "far": outlook.is_far(node, skew.kubelets_of(registered).values()),
        "outlook": outlook.of(node, served[0] if served else None),
    }


def _disrupts(state: StateSummary) -> bool:
    return state["name"] in _UNITS_THAT_RUN_PODS or "kubernetes.runtime:packages" in state["tag"]


def _release(node: Node) -> str:
    """Return the wanted release. If the pillar gives the programs' source, only the minor is known."""
    foreign = any(program.source for program in node.common.binaries.values())
    exact = node.version_key == "common:version" and not foreign and not node.release.has("hyperkube")
    return node.release.version if exact else f"1.{node.release.minor}"


def _cluster(node: Node) -> str:
    """Return a name that all nodes of one cluster share.

    The clusters of MCP models can share the salt master's CA, so their domain tells them apart.
    """
    if node.trust == "own" and node.secrets.cluster and node.secrets.cluster.ca_crt:
        return "CA " + hashlib.sha256(node.secrets.cluster.ca_crt.strip().encode()).hexdigest()[:8]
    return f"domain {node.common.cluster_domain}"

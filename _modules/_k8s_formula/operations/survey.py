"""What a node tells an orchestration about itself. Nothing in it is secret."""

from __future__ import annotations

import hashlib
from typing import Sequence

from _k8s_formula.api import draining, skew
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.base import api_servers
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.pillar.node import Node

# States of other formulas that MCP runs before this one, by the pillar key that asks for them.
_FOUNDATIONS = {"salt:minion:cert": "salt.minion.cert", "docker:host": "docker.host"}
_CARRY_PODS = ("kubelet", "containerd")


def describe(node: Node, pending: Sequence[Object]) -> Object | None:
    """`pending` are the states of a dry run that would change something, or failed."""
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
        "foundations": [sls for key, sls in _FOUNDATIONS.items() if node.foreign(key)],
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
    }


def _disrupts(state: Object) -> bool:
    return state["name"] in _CARRY_PODS or "kubernetes.runtime:packages" in state["tag"]


def _release(node: Node) -> str:
    """Of programs from an address of the pillar's own, only the minor release is known."""
    foreign = any(program.source for program in node.common.binaries.values())
    exact = node.version_key == "common:version" and not foreign and not node.release.has("hyperkube")
    return node.release.version if exact else f"1.{node.release.minor}"


def _cluster(node: Node) -> str:
    """MCP's clusters can share the salt master's CA, so there the domain tells them apart."""
    if node.trust == "own" and node.secrets.cluster and node.secrets.cluster.ca_crt:
        return "CA " + hashlib.sha256(node.secrets.cluster.ca_crt.strip().encode()).hexdigest()[:8]
    return f"domain {node.common.cluster_domain}"

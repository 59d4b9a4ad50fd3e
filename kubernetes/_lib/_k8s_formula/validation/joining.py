"""Refuses to set up a node that its cluster has no room for, or that was removed from it."""

from __future__ import annotations

import contextlib

from _k8s_formula.api import roster
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.core import limits
from _k8s_formula.credentials import api_servers
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running


def check_room(node: Node) -> None:
    """Ask the cluster for its size, if this is a worker that has yet to join. A master is never refused."""
    if node.is_master or running.has_joined(node.facts, node.is_master):
        return
    clients = api_servers.listening(node)
    with contextlib.suppress(ApiError):
        if clients and not has_room(clients[0], node.name):
            node.findings.error("pool:enabled", f"would add a node, but {limits.FULL_CLUSTER}")


def has_room(client: Client, name: str) -> bool:
    """Return whether a node is registered or may register. Servers before 1.16 give no count, so it may."""
    page = client.get(NODES, limit=1)
    count = len(page.get("items") or ()) + page["metadata"].get("remainingItemCount", 0)
    return count < limits.MAX_NODES or bool(client.list(NODES, fieldSelector=f"metadata.name={name}"))


def check_not_removed(node: Node) -> None:
    """Ask the cluster before the node joins. The masters delete a removed Node, but no etcd member."""
    if running.has_joined(node.facts, node.is_master) and not etcd_unit.lacks_data(node):
        return
    with contextlib.suppress(ApiError):
        client = next(filter(Client.ready, api_servers.listening(node)), None)
        if client and roster.read(client).bars(node.name, node.facts.minion_id):
            cause = f"is true, but {roster.was_removed(node.name)}; otherwise remove its pillar"
            node.findings.error(f"{node.role}:enabled", cause)

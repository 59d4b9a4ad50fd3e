"""Refuses to set up a node that was removed from its cluster."""

from __future__ import annotations

import contextlib

from _k8s_formula.api import roster
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.credentials import api_servers
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running


def check_live(node: Node) -> None:
    """Ask the cluster before the node joins. The masters delete a removed Node, but no etcd member."""
    if running.has_joined(node.facts, node.is_master) and not etcd_unit.lacks_data(node):
        return
    with api_servers.listening(node) as clients, contextlib.suppress(ApiError):
        client = next(filter(Client.ready, clients), None)
        if client and roster.read(client).bars(node.name, node.facts.minion_id):
            cause = f"is true, but {roster.was_removed(node.name)}; otherwise remove its pillar"
            node.findings.error(f"{node.role}:enabled", cause)

"""Connects a node to the cluster's API servers, even if nothing is installed on the node yet."""

from __future__ import annotations

import os
import socket
import tempfile
import urllib.parse
from typing import Any, Sequence

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import kubeconfigs, waiting
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.credentials import trust
from _k8s_formula.pillar.node import Node

_CONNECT_SECONDS = 2
_BUSY_SECONDS = 15


def urls(node: Node) -> list[str]:
    """Return the address of every API server that the pillar names. A master's own comes first."""
    own = [node.local_api_url] if node.is_master else []
    masters = [f"https://{endpoint(address, node.api_port)}" for address in node.masters.values()]
    return list(dict.fromkeys([*own, *masters, *([node.api_url] if node.pool.apiserver.host else [])]))


def admin(node: Node) -> Client:
    """Return an administrator's client for this master's API server or, while that is down, for another."""
    client = first_ready([Client(ADMIN_KUBECONFIG, url) for url in filter(listens, urls(node))])
    if not client:
        raise ApiError(0, f"no API server is ready at {', '.join(urls(node))}")
    return client


def serves(node: Node) -> bool:
    """Return whether this is a master whose own API server is ready."""
    return node.is_master and listens(node.local_api_url) and bool(first_ready([Client(ADMIN_KUBECONFIG)]))


def first_ready(clients: Sequence[Client]) -> Client | None:
    """Return the first client whose server is ready, or None. Wait a while, since a server may be busy."""
    if not clients:
        return None
    return waiting.until(lambda: next((item for item in clients if item.ready()), None), _BUSY_SECONDS, 0.5)


def listening(node: Node) -> list[Client]:
    """Return a client for each API server that accepts connections."""
    found = list(filter(listens, urls(node))) if node.facts.may_connect and not node.facts.noservices else []
    kubeconfig = login(node) if found else ""
    return [Client(kubeconfig, url) for url in found]


def login(node: Node) -> str | dict[str, Any]:
    """Return the kubeconfig of an administrator on a master, and that of kube-proxy on a worker."""
    return ADMIN_KUBECONFIG if node.is_master and os.path.exists(ADMIN_KUBECONFIG) else temporary_login(node)


def temporary_login(node: Node) -> dict[str, Any]:
    """Return such a kubeconfig that needs none of the formula's files."""
    server = node.local_api_url if node.is_master else node.api_url
    with tempfile.TemporaryDirectory() as folder:
        ca_file, user = trust.source(node).temporary_login(folder)
        return kubeconfigs.portable(node.common.cluster_name, server, ca_file, "check", user)


def listens(url: str) -> bool:
    """Return whether the port of an API server's URL accepts connections."""
    address = urllib.parse.urlsplit(url)
    try:
        socket.create_connection((address.hostname, address.port or 443), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True

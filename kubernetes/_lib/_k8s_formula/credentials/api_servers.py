"""Connects a node to the cluster's API servers, even if nothing is installed on the node yet."""

from __future__ import annotations

import contextlib
import os
import socket
import tempfile
import urllib.parse
from typing import Iterator, Sequence

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import disk, formats, kubeconfigs, waiting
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


@contextlib.contextmanager
def listening(node: Node) -> Iterator[list[Client]]:
    """Yield a client for each API server that accepts connections.

    A master logs in as an administrator, and a worker with kube-proxy's credential.
    """
    found = list(filter(listens, urls(node))) if node.facts.may_connect and not node.facts.noservices else []
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = _kubeconfig(node, folder) if found else ""
        yield [Client(kubeconfig, url) for url in found]


@contextlib.contextmanager
def logged_in(node: Node) -> Iterator[Client]:
    """Yield a client with the same login, for the address at which the kubelet reaches the API."""
    with tempfile.TemporaryDirectory() as folder:
        yield Client(_kubeconfig(node, folder))


def _kubeconfig(node: Node, folder: str) -> str:
    is_installed = node.is_master and os.path.exists(ADMIN_KUBECONFIG)
    login = None if is_installed else trust.source(node).temporary_login(folder)
    if login is None:
        return ADMIN_KUBECONFIG
    ca_file, user = login
    config = kubeconfigs.build(node.common.cluster_name, node.api_url, ca_file, "check", user)
    disk.write(f"{folder}/kubeconfig", formats.as_yaml(config))
    return f"{folder}/kubeconfig"


def listens(url: str) -> bool:
    """Return whether the port of an API server's URL accepts connections."""
    address = urllib.parse.urlsplit(url)
    try:
        socket.create_connection((address.hostname, address.port or 443), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True

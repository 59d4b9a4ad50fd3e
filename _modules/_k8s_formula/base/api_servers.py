"""Reaching a cluster's API servers from a node, even one on which nothing is installed yet."""

from __future__ import annotations

import contextlib
import os
import socket
import tempfile
import time
import urllib.parse
from typing import Iterator, Sequence

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.base import trust
from _k8s_formula.core import disk, formats, kubeconfigs
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import Certificate
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.host import pki
from _k8s_formula.pillar.node import Node

_CONNECT_SECONDS = 2
_BUSY_SECONDS = 15


def urls(node: Node) -> list[str]:
    """Every API server that the pillar names, a master's own first."""
    own = [node.local_api_url] if node.is_master else []
    masters = [f"https://{endpoint(address, node.api_port)}" for address in node.masters.values()]
    return list(dict.fromkeys([*own, *masters, *([node.api_url] if node.pool.apiserver.host else [])]))


def admin(node: Node) -> Client:
    """On a master: its own API server or, while that is down, another."""
    client = first_ready([Client(ADMIN_KUBECONFIG, url) for url in filter(_listens, urls(node))])
    if not client:
        raise ApiError(0, f"no API server is ready at {', '.join(urls(node))}")
    return client


def serves(node: Node) -> bool:
    """Whether this is a master whose own API server is ready."""
    return node.is_master and _listens(node.local_api_url) and bool(first_ready([Client(ADMIN_KUBECONFIG)]))


def first_ready(clients: Sequence[Client]) -> Client | None:
    """A busy server is not taken for one that is down."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while clients and time.monotonic() < deadline:
        for client in clients:
            if client.ready():
                return client
        time.sleep(0.5)
    return None


@contextlib.contextmanager
def listening(node: Node) -> Iterator[list[Client]]:
    """A client for each API server that listens: a master's as an administrator, a worker's as anyone."""
    found = list(filter(_listens, urls(node))) if node.facts.may_connect and not node.facts.noservices else []
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = _kubeconfig(node, folder) if found else ""
        yield [Client(kubeconfig, url) for url in found]


def _kubeconfig(node: Node, folder: str) -> str:
    if node.is_master and (node.trust == "mcp" or os.path.exists(ADMIN_KUBECONFIG)):
        return ADMIN_KUBECONFIG
    ca_file = node.ca_file
    if node.trust == "own":
        ca_file = f"{folder}/ca.crt"
        disk.write(ca_file, node.secrets.cluster.ca_crt)
    if node.is_master:
        disk.write(f"{folder}/ca.key", node.secrets.masters.ca_key)
        pki.issue(Certificate(f"{folder}/admin", f"{folder}/ca", "admin", ["system:masters"], lifetime="1h"))
        user = kubeconfigs.certificate(f"{folder}/admin")
    else:
        user = trust.credential(node, "kube-proxy")
    config = kubeconfigs.build(node.common.cluster_name, node.api_url, ca_file, "check", user)
    disk.write(f"{folder}/kubeconfig", formats.as_yaml(config))
    return f"{folder}/kubeconfig"


def _listens(url: str) -> bool:
    address = urllib.parse.urlsplit(url)
    try:
        socket.create_connection((address.hostname, address.port or 443), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True

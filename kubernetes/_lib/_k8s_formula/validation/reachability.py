"""Refuses an address that the machine lacks, and an address of the API at which nothing answers.

Both are tried only if they differ from what the node runs with.
"""

from __future__ import annotations

import urllib.parse

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.credentials import api_servers
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running
from _k8s_formula.validation import same_cluster
from _k8s_formula.validation.founding import RUNBOOK


def check(node: Node) -> None:
    """Add to the findings the addresses with which the node would not become Ready, or not stay so."""
    _check_own_addresses(node)
    # An operation's dry run comes before the masters have changed. Its real run checks the address.
    if running.has_joined(node.facts, node.is_master) and not node.foreign("kubernetes_step:dry_run"):
        _check_api_address(node)


def _check_own_addresses(node: Node) -> None:
    raw = node.own.kubelet.daemon_opts.get("node-ip")
    wanted = raw.split(",") if raw else node.addresses
    # With a cloud provider, a node may report an address that the cloud translates.
    is_in_cloud = node.common.cloudprovider.enabled or "cloud-provider" in node.own.kubelet.daemon_opts
    new = [] if is_in_cloud else [item for item in wanted if item not in running.addresses(node.facts)]
    advertised = running.flags(node.facts, "kube-apiserver").get("advertise-address")
    if node.runs_etcd and node.api_address != advertised:
        new.append(node.api_address)
    keys: dict[str | None, str] = {
        node.common.masters.get(node.name): f"common:masters:{node.name}",
        node.master.apiserver.address: "master:apiserver:address",
        node.pool.ipv6_address: "pool:ipv6_address",
        node.pool.address: "pool:address",
        node.own.kubelet.address: f"{node.role}:kubelet:address",
        **{item: f"{node.role}:kubelet:daemon_opts:node-ip" for item in wanted if raw},
    }
    # Another state of the same run may still give a new node its address.
    report = node.findings.error if running.has_joined(node.facts, node.is_master) else node.findings.warn
    for address in new:
        if address in keys and node.facts.lacks_address(address):
            report(
                keys[address],
                f"{address} is not an address of this machine; name one that it has, "
                f"or give it to an interface first (see {RUNBOOK})",
            )


def _check_api_address(node: Node) -> None:
    host, old = node.pool.apiserver.host, same_cluster.api_servers_in_use(node)
    masters = [f"https://{endpoint(address, node.api_port)}" for address in node.masters.values()]
    new = masters if node.balanced else [node.api_url]
    if not old or old.intersection(new):
        return
    if node.is_master and (not host or not _is_elsewhere(node, host, old)):
        return
    try:
        if not Client(running.KUBELET_KUBECONFIG).ready():
            return  # The node has nothing to lose, and its masters may be on their way to the new address.
        clients = [Client(running.KUBELET_KUBECONFIG, url) for url in new if api_servers.listens(url)]
    except ApiError:
        return
    # A master's own certificate gets the new name only in this run, so an open port must do.
    if clients if node.is_master else api_servers.first_ready(clients):
        return
    same_hosts = bool({*map(_host, old)} & {*map(_host, new)})
    key = "pool:apiserver:secure_port" if same_hosts else "pool:apiserver:host" if host else "common:masters"
    node.findings.error(
        key,
        f"leads to {', '.join(new)}, where this cluster's API does not answer, while it does at "
        f"{', '.join(sorted(old))}; correct it, or first apply the masters and set up their load balancer",
    )


def _is_elsewhere(node: Node, host: str, old: set[str]) -> bool:
    """Return whether a master's API host is new, and is no master, on which this run might open the port."""
    held = node.master.apiserver.vip_address if node.master.apiserver.vip_managed else None
    own = {held, "127.0.0.1", "localhost", *node.masters, *node.masters.values()}
    return host not in {*own, *map(_host, old)}


def _host(url: str) -> str:
    return urllib.parse.urlsplit(url).hostname or ""

"""Decides what a node's firewall must allow."""

from __future__ import annotations

import contextlib
import ipaddress
from typing import Iterator

from _k8s_formula.addons import metallb, node_ports
from _k8s_formula.addons.networks import calico_common, cni
from _k8s_formula.api import node_addresses
from _k8s_formula.api.client import ApiError
from _k8s_formula.api.node_labels import NODES as NODES_PATH
from _k8s_formula.core.paths import FIREWALL_RECORD
from _k8s_formula.credentials import api_servers
from _k8s_formula.etcd.membership import Ports
from _k8s_formula.host.openings import EVERYONE, NODES, Needs, Opening, family
from _k8s_formula.pillar.node import Node

_BGP = [("tcp", "179"), ("4", "")]  # Protocol 4 is IP in IP.
_CALICO = {"bird": _BGP, "gobgp": _BGP, "vxlan": [("udp", "4789")]}
_FLANNEL = {"vxlan": [("udp", "8472")], "wireguard": [("udp", "51820-51821")]}


def is_managed(node: Node) -> bool:
    """Return whether the formula manages a firewall of this node."""
    return bool(node.facts.firewalls and node.common.firewall.enabled)


def has_work(node: Node) -> bool:
    """Return whether the formula manages a firewall of this node, or has rules to take back."""
    return not node.facts.noservices and (is_managed(node) or node.facts.exists(FIREWALL_RECORD))


def needs(node: Node) -> Needs:
    """Return the node's ports and ranges, or none if common:firewall:enabled is false."""
    if not node.common.firewall.enabled:
        return Needs()
    pods = list(dict.fromkeys(str(ipaddress.ip_network(addresses)) for addresses in _pod_ranges(node)))
    masters = [
        str(ipaddress.ip_address(address)) for name, address in node.masters.items() if name != node.name
    ]
    peers = node.common.firewall.peers
    return Needs(
        openings=list(dict.fromkeys(_openings(node, pods, masters))),
        pod_ranges=pods,
        service_ranges=node.service_ranges if node.pool.proxy.mode == "ipvs" else [],
        masters=masters,
        peers=peers,
        families=sorted(set(map(family, [*pods, *node.addresses, *masters, *peers, *_scrapers(node)]))),
        guards_pods=bool({"bridge", "calico", "flannel"} & set(cni.networks(node))),
    )


def registered(node: Node) -> list[str] | None:
    """Ask the cluster for the addresses of its nodes. Return None if no API server tells them."""
    for client in api_servers.listening(node):
        with contextlib.suppress(ApiError):
            return sorted({each for item in client.list(NODES_PATH) for each in node_addresses.of(item)})
    return None


def _openings(node: Node, pods: list[str], masters: list[str]) -> Iterator[Opening]:
    kubelet, settings = node.own.kubelet, node.common.firewall
    # Pods reach the kubelet for its metrics.
    shared = [("tcp", str(kubelet.daemon_opts.get("port") or kubelet.configuration.get("port") or 10250))]
    shared += [(each.partition("/")[2], each.partition("/")[0]) for each in settings.ports]
    scraped = _scraped(node)
    shared += scraped
    if node.is_master:
        scraped.append(("tcp", str(node.api_port)))  # Prometheus asks the API where the programs are.
        yield Opening("tcp", str(node.api_port), EVERYONE)
        shared.append(("tcp", str(node.api_port)))  # The site may keep everyone else out.
    if node.pool.kube_proxy.enabled:
        ports = settings.node_ports or node_ports.as_text(node)
        yield from (Opening(protocol, ports, EVERYONE) for protocol in ("tcp", "udp"))
    for source in (NODES, *settings.peers):
        yield from (Opening(*each, source) for each in (*shared, *_of_networks(node)))
    yield from (Opening(*each, source) for source in pods for each in shared)
    yield from (Opening(*each, source) for source in _scrapers(node) for each in scraped)
    etcd = Ports()
    for address in masters if node.runs_etcd else ():
        yield from (Opening("tcp", str(port), address) for port in (etcd.client, etcd.peer, etcd.claim))
    for address in masters if node.master.apiserver.vip_managed else ():
        yield Opening("vrrp", "", address)


def _scraped(node: Node) -> list[tuple[str, str]]:
    if not node.common.metrics.enabled:
        return []
    from _k8s_formula.pillar import scraping  # A run without metrics does not load their code.

    return [("tcp", str(target.port)) for target in scraping.targets(node)]


def _scrapers(node: Node) -> list[str]:
    return node.common.metrics.scrapers if node.common.metrics.enabled else []


def _of_networks(node: Node) -> Iterator[tuple[str, str]]:
    networks = cni.networks(node)
    if "calico" in networks:
        yield from _CALICO.get(node.network.calico.network_backend, ())
    if "flannel" in networks:
        yield from _FLANNEL.get(node.network.flannel.backend, ())
    if metallb.Settings.of(node).enabled:  # Its speakers elect the node that announces an address.
        yield from ((protocol, "7946") for protocol in ("tcp", "udp"))


def _pod_ranges(node: Node) -> Iterator[str]:
    networks = cni.networks(node)
    if "bridge" in networks or node.network.pod_addresses:
        yield from node.pod_ranges
    if "calico" in networks:
        yield from calico_common.pools(node)
    if "flannel" in networks:
        yield from node.pod_ranges

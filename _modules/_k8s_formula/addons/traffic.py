"""Rows that bring traffic into the cluster: MetalLB and ingress-nginx."""

from __future__ import annotations

import ipaddress
import re
from typing import Any

from _k8s_formula.addons.framework import images
from _k8s_formula.addons.framework.addon import Addon, Pin, pinned
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar.node import Node

_METALLB = "https://raw.githubusercontent.com/metallb/metallb/v{}/config/manifests/metallb-native.yaml"
_WEB_PORTS = {80: "http", 443: "https"}


def _metallb_pin(node: Node) -> Pin | None:
    """None for a MetalLB before 0.13, which reads a ConfigMap and has a manifest of ours."""
    metallb, row = node.addons.metallb, images.value(node, "manifest metallb")
    named = images.version_in(metallb.image or metallb.controller_image)
    if not metallb.manifest.source and (not row or (named and named < (0, 13))):
        return None
    version, _, digest = row.partition(" ")
    default = Pin(_METALLB.format(version), f"sha256={digest}" if digest else None, "metallb-system")
    return pinned(metallb.manifest, default)


def _metallb(node: Node) -> dict[str, Any]:
    metallb = node.addons.metallb
    peers = metallb.peers if metallb.protocol == "bgp" else []
    pool = {"name": "default", "protocol": metallb.protocol, "addresses": metallb.addresses}
    return {
        "controller_image": images.image(node, "metallb-controller"),
        "speaker_image": images.image(node, "metallb-speaker"),
        # By address, so that removing one peer leaves the others' sessions alone.
        "peers": {"peer-" + re.sub("[.:]", "-", peer["peer-address"]).strip("-"): peer for peer in peers},
        "config": {"peers": peers, "address-pools": [pool] if metallb.addresses else []},
    }


def _without_ca_bundles(node: Node, objects: list[Object]) -> list[Object]:
    """The controller writes its own over the placeholder, and we would write it back."""
    for item in objects:
        if item["kind"] == "CustomResourceDefinition":
            webhook = item["spec"].get("conversion", {}).get("webhook", {})
            webhook.get("clientConfig", {}).pop("caBundle", None)
    return objects


def _overlap(*ranges: str) -> bool:
    """Each is an address, a CIDR or first-last."""
    ends = [[ipaddress.ip_network(end) for end in each.split("-")] for each in ranges]
    one_family = len({each[0].version for each in ends}) == 1
    return one_family and max(int(each[0][0]) for each in ends) <= min(int(each[-1][-1]) for each in ends)


def _check_metallb(node: Node) -> None:
    metallb, key, warn = node.addons.metallb, "common:addons:metallb", node.findings.warn
    if not node.is_master:
        return
    if not metallb.addresses:
        warn(f"{key}:addresses", "is empty, so no Service gets an address until you add a pool")
    if (metallb.protocol == "bgp") != bool(metallb.peers):
        warn(f"{key}:peers", "and protocol: bgp need each other; with only one, no BGP session starts")
    taken = dict.fromkeys(
        (*pod_networks.known_pod_ranges(node), *node.service_ranges), "a range for pods or Services"
    )
    taken.update({address: f"the master {name}" for name, address in node.masters.items()})
    for pool in metallb.addresses:
        for other in (other for other in taken if _overlap(pool, other)):
            node.report_conflict(f"{key}:addresses", f"{pool} overlaps {other}, {taken[other]}")
        taken[pool] = "another of them"
    pin = _metallb_pin(node)
    named = images.version_in(metallb.image or metallb.controller_image)
    if not pin and named and named >= (0, 13):
        warn(
            f"{key}:manifest:source",
            "is unset, and the formula has no manifest of this MetalLB for this release",
        )


def _ingress_settings(node: Node) -> dict[str, Any]:
    ingress = node.addons["ingress-nginx"]
    replicas = ingress.controller_replicas if ingress.replicas is None else ingress.replicas
    return {**ingress, "image": ingress.image or ingress.controller_image, "replicas": replicas}


def _ingress(node: Node) -> dict[str, Any]:
    ingress = node.addons["ingress-nginx"]
    version = images.version(node, "ingress-nginx", _ingress_settings(node)["image"])
    tcp = [
        _port(number, "TCP")
        for number in dict.fromkeys([*_WEB_PORTS, *(ingress.tcp_ports or ingress.tcp_data)])
    ]
    udp = [_port(number, "UDP") for number in dict.fromkeys(ingress.udp_ports or ingress.udp_data)]
    apart = udp and not images.value(node, "mixed protocols")
    return {
        "image": images.image(node, "ingress-nginx"),
        "user": 101 if version >= (0, 27) else 33,
        "escalates": version < (1, 10),  # to bind port 80, through a file capability
        "has_class": version >= (1, 0) and node.release["api Ingress"] == "networking.k8s.io/v1",
        "streams": {"tcp": ingress.tcp_data, "udp": ingress.udp_data},
        "services": {"ingress-nginx": tcp, "ingress-nginx-udp": udp}
        if apart
        else {"ingress-nginx": tcp + udp},
    }


def _port(number: int, protocol: str) -> dict[str, Any]:
    name = _WEB_PORTS.get(number) if protocol == "TCP" else None
    return {"name": name or f"{protocol.lower()}-{number}", "port": number, "protocol": protocol}


def _check_ingress(node: Node) -> None:
    ingress = node.addons["ingress-nginx"]
    if not node.is_master:
        return
    cause = "ingress-nginx is retired and gets no security fixes; a Gateway API controller succeeds it"
    node.findings.warn("common:addons:ingress-nginx:enabled", cause)
    key = "image" if ingress.image else "controller_image"
    images.warn_if_outdated(node, "ingress-nginx", f"ingress-nginx:{key}", ingress[key])


ROWS = (
    Addon(
        "metallb",
        enabled=lambda node: node.addons.metallb.enabled,
        settings=lambda node: node.addons.metallb,
        pin=_metallb_pin,
        adapt=_without_ca_bundles,
        templates=lambda node: ["pools.yaml" if _metallb_pin(node) else "before-0.13.yaml"],
        values=_metallb,
        images=lambda node: {
            "controller": node.addons.metallb.image or node.addons.metallb.controller_image,
            "speaker": node.addons.metallb.speaker_image,
        },
        main="controller",
        check=_check_metallb,
    ),
    Addon(
        "ingress-nginx",
        enabled=lambda node: node.addons["ingress-nginx"].enabled,
        settings=_ingress_settings,
        templates=lambda node: ["ingress-nginx.yaml"],
        values=_ingress,
        check=_check_ingress,
    ),
)

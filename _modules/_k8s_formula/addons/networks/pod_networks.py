"""Pod networks: which are on, and what each puts on a node. Their API objects are in k8s_networks_addons."""

from __future__ import annotations

import ipaddress
import itertools
from typing import Any

from _k8s_formula.addons.networks import calico, cni, flannel, multus, sriov
from _k8s_formula.addons.networks.retired import genie, opencontrail, opencontrail_services
from _k8s_formula.core.parts import Part, join
from _k8s_formula.core.paths import CONFIG, STATE
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar import pod_ranges
from _k8s_formula.pillar.node import Node

# Each has `part` and `check`. The bridge network has neither: the node agent runs it.
_NETWORKS = {
    "calico": calico,
    "opencontrail": opencontrail,
    "flannel": flannel,
    "sriov": sriov,
    "genie": genie,
    "multus": multus,
}
_IPV6_MTU = 1280  # Linux takes IPv6 off an interface with less


def enabled(node: Node) -> list[str]:
    return [*cni.carriers(node), *_multiplexers(node)]


def known_pod_ranges(node: Node) -> list[str]:
    """The ranges of all pods, or none where some get addresses that this node's pillar does not state."""
    network, attached = node.network, cni.attached(node)
    carriers = [name for name in cni.carriers(node) if name not in attached]
    if len(carriers) > 1:
        return []
    known = (
        network.pod_addresses
        or carriers == ["bridge"]
        or (carriers == ["flannel"] and network.flannel.private_ip_range)
    )
    if carriers == ["calico"] and (known or not calico.on_etcd(node)):
        return calico.pools(node)
    return node.pod_ranges if known else []


def allocates_node_ranges(node: Node) -> bool:
    """Whether the controller manager gives each node a part of the pod range."""
    carriers = cni.carriers(node)
    return bool({"bridge", "flannel"} & set(carriers) or (not carriers and node.network.pod_addresses))


def bridge_settings(node: Node) -> dict[str, Any] | None:
    """What the node agent needs to run the bridge network."""
    if "bridge" not in cni.carriers(node):
        return None
    return {
        "kubeconfig": f"{CONFIG}/proxy.kubeconfig",
        "pod_ranges": node.pod_ranges,
        "mtu": node.network.bridge.mtu,
        "conflist": cni.conf_path(node, "bridge", "10-bridge.conflist"),
        "cni_version": cni.OLD_CNI_VERSION if node.network.genie.enabled else node.release["cni version"],
        "state": f"{STATE}/bridge.json",
    }


def parts(node: Node, files: Files) -> dict[str, Part]:
    """Return what each enabled network puts on the node, by the network's name."""
    return {name: _NETWORKS[name].part(node, files) for name in enabled(node) if name in _NETWORKS}


def part(node: Node, files: Files) -> Part:
    """Return what all enabled networks together put on the node."""
    return join(Part(), *parts(node, files).values())


def check(node: Node) -> None:
    key, carriers, multiplexers = f"{node.role}:network", cni.carriers(node), _multiplexers(node)
    if node.network.none.enabled and enabled(node):
        node.findings.error(f"{key}:none:enabled", f"cannot be true while {enabled(node)[0]} is enabled")
    elif len(multiplexers) > 1:
        node.findings.error(key, "enables genie and multus; keep one")
    elif len(carriers) > 1 and not multiplexers:
        cure = "keep one, or enable multus to give pods the choice"
        node.findings.error(key, f"enables {' and '.join(carriers)}; {cure}")
    elif multiplexers and not carriers:
        node.findings.error(f"{key}:{multiplexers[0]}:enabled", "needs a network to hand pods to")
    elif node.is_master:  # only masters know all ranges
        _check_ranges(node)
    for name in enabled(node):
        if name in _NETWORKS:
            _NETWORKS[name].check(node)
    _check_mtu(node)
    if node.is_master and node.addons.contrail_network_controller.enabled and "opencontrail" not in carriers:
        cause = f"is not deployed: kubernetes:{key}:opencontrail:enabled is not true"
        node.findings.warn("common:addons:contrail_network_controller:enabled", cause)


def _multiplexers(node: Node) -> list[str]:
    return [
        name for name, on in (("genie", node.network.genie.enabled), ("multus", cni.wants_multus(node))) if on
    ]


def _check_mtu(node: Node) -> None:
    has_ipv6 = any(":" in item for item in known_pod_ranges(node))
    for name in ("bridge", "calico") if has_ipv6 else ():
        mtu = node.network[name].mtu
        if name in enabled(node) and mtu and mtu < _IPV6_MTU:
            node.findings.error(f"{node.role}:network:{name}:mtu", f"{mtu} is below IPv6's {_IPV6_MTU}")


def _check_ranges(node: Node) -> None:
    network = node.network
    of = {
        "calico": calico.pools(node),
        "bridge": node.pod_ranges,
        "opencontrail": pod_ranges.of_opencontrail(network),
        "flannel": flannel.ranges(node),
        "sriov": [network.sriov.subnet] if network.sriov.subnet else [],
    }
    owners = [(name, ipaddress.ip_network(item)) for name in cni.carriers(node) for item in of[name]]
    if not known_pod_ranges(node):  # k8s_checks compares the known ones
        owners += [
            ("kubernetes:master:service_addresses", ipaddress.ip_network(item))
            for item in node.service_ranges
        ]
    for (one, first), (other, second) in itertools.combinations(owners, 2):
        if first.version == second.version and first.overlaps(second):
            node.findings.error(f"master:network:{one}", f"its range {first} overlaps {second} of {other}")


ADDONS = (
    calico.ROW,
    flannel.ROW,
    multus.ROW,
    opencontrail.ROW,
    opencontrail_services.ROW,
)

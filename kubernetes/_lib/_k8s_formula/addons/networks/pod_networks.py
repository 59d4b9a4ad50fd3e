"""Chooses the pod networks, checks that they fit together, and collects what each puts on a node."""

from __future__ import annotations

import ipaddress
import itertools

from _k8s_formula.addons.networks import calico, calico_common, cni, flannel, multus, sriov
from _k8s_formula.addons.networks.retired import genie, opencontrail, opencontrail_services
from _k8s_formula.core.parts import Part, join
from _k8s_formula.core.paths import STATE
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import trust
from _k8s_formula.pillar import pod_ranges
from _k8s_formula.pillar.node import Node

# Each module has the functions `part` and `check`. The bridge network has none, since the node agent runs it.
_NETWORKS = {
    "calico": calico,
    "opencontrail": opencontrail,
    "flannel": flannel,
    "sriov": sriov,
    "genie": genie,
    "multus": multus,
}
_IPV6_MTU = 1280  # Linux disables IPv6 on an interface with a smaller MTU.


def enabled(node: Node) -> list[str]:
    """Return the names of the enabled networks, followed by genie or multus if it is enabled."""
    return [*cni.networks(node), *_meta_plugins(node)]


def known_pod_ranges(node: Node) -> list[str]:
    """Return the ranges of all pod addresses, or an empty list if this node's pillar lacks some of them."""
    network, secondary = node.network, cni.secondary_networks(node)
    names = [name for name in cni.networks(node) if name not in secondary]
    if len(names) > 1:
        return []
    known = (
        network.pod_addresses
        or names == ["bridge"]
        or (names == ["flannel"] and network.flannel.private_ip_range)
    )
    if names == ["calico"] and (known or not calico_common.uses_etcd(node)):
        return calico_common.pools(node)
    return node.pod_ranges if known else []


def allocates_node_ranges(node: Node) -> bool:
    """Return whether the controller manager gives each node a part of the pod range."""
    names = cni.networks(node)
    return bool({"bridge", "flannel"} & set(names) or (not names and node.network.pod_addresses))


def bridge_settings(node: Node) -> dict[str, object] | None:
    """Return the node agent's settings for the bridge network, or None if that is not enabled."""
    if "bridge" not in cni.networks(node):
        return None
    return {
        "kubeconfig": trust.kubeconfig_path("kube-proxy"),
        "pod_ranges": node.pod_ranges,
        "mtu": node.network.bridge.mtu,
        "conflist": cni.conf_path(node, "bridge", "10-bridge.conflist"),
        "cni_version": cni.OLD_CNI_VERSION if node.network.genie.enabled else node.release["cni version"],
        "state": f"{STATE}/bridge.json",
        **({"secondary": True} if "bridge" in cni.secondary_networks(node) else {}),
    }


def with_an_sls(node: Node) -> list[str]:
    """Return the names of the enabled networks that have an sls, which is all but the bridge network."""
    return [name for name in enabled(node) if name in _NETWORKS]


def parts(node: Node, files: Files) -> dict[str, Part]:
    """Return what each enabled network puts on the node, by the network's name."""
    return {name: _NETWORKS[name].part(node, files) for name in with_an_sls(node)}


def part(node: Node, files: Files) -> Part:
    """Return what all enabled networks together put on the node."""
    return join(Part(), *parts(node, files).values())


def check(node: Node) -> None:
    """Add what is wrong with the choice of networks, and with each enabled one, to the node's findings."""
    key, names, meta_plugins = f"{node.role}:network", cni.networks(node), _meta_plugins(node)
    if node.network.none.enabled and enabled(node):
        node.findings.error(f"{key}:none:enabled", f"cannot be true while {enabled(node)[0]} is enabled")
    elif len(meta_plugins) > 1:
        node.findings.error(key, "enables genie and multus; keep one")
    elif len(names) > 1 and not meta_plugins:
        advice = "keep one, or enable multus so that pods can choose"
        node.findings.error(key, f"enables {' and '.join(names)}; {advice}")
    elif meta_plugins and not names:
        node.findings.error(
            f"{key}:{meta_plugins[0]}:enabled", "needs a network for the pods; enable one, such as bridge"
        )
    elif node.is_master:  # only a master's pillar has all the ranges
        _check_ranges(node)
    for name in with_an_sls(node):
        _NETWORKS[name].check(node)
    _check_mtu(node)
    if node.is_master and node.addons.contrail_network_controller.enabled and "opencontrail" not in names:
        cause = f"is not deployed, because kubernetes:{key}:opencontrail:enabled is not true"
        node.findings.warn("common:addons:contrail_network_controller:enabled", cause)
    elif node.is_master and node.addons.contrail_network_controller.enabled and opencontrail.runs(node, 4):
        cause = "is not deployed: it is for OpenContrail 3, and version 4 has its kube-manager instead"
        node.findings.warn("common:addons:contrail_network_controller:enabled", cause)


def _meta_plugins(node: Node) -> list[str]:
    """Return the enabled CNI plugins that call other networks' plugins, and have no network of their own."""
    return [
        name
        for name, on in (("genie", node.network.genie.enabled), ("multus", cni.multus_is_enabled(node)))
        if on
    ]


def _check_mtu(node: Node) -> None:
    has_ipv6 = any(":" in item for item in known_pod_ranges(node))
    for name, mtu in (("bridge", node.network.bridge.mtu), ("calico", node.network.calico.mtu)):
        if has_ipv6 and name in enabled(node) and mtu and mtu < _IPV6_MTU:
            node.findings.error(
                f"{node.role}:network:{name}:mtu", f"{mtu} is below {_IPV6_MTU}, the least that IPv6 needs"
            )


def _check_ranges(node: Node) -> None:
    network = node.network
    ranges = {
        "calico": calico_common.pools(node),
        "bridge": node.pod_ranges,
        "opencontrail": pod_ranges.of_opencontrail(network),
        "flannel": node.pod_ranges,
        "sriov": [network.sriov.subnet] if network.sriov.subnet else [],
    }
    owners = [(name, ipaddress.ip_network(item)) for name in cni.networks(node) for item in ranges[name]]
    if not known_pod_ranges(node):  # otherwise, validation/addresses.py compares them with the Services'
        owners += [
            ("kubernetes:master:service_addresses", ipaddress.ip_network(item))
            for item in node.service_ranges
        ]
    for (one, first), (other, second) in itertools.combinations(owners, 2):
        if first.version == second.version and first.overlaps(second):
            node.findings.error(f"master:network:{one}", f"its range {first} overlaps {second} of {other}")


ADDONS = (
    calico.ADDON,
    flannel.ADDON,
    multus.ADDON,
    opencontrail.ADDON,
    opencontrail_services.ADDON,
)

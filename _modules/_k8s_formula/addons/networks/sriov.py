"""SR-IOV: each pod gets a virtual function of one of the node's interfaces."""

from __future__ import annotations

import ipaddress

from _k8s_formula.addons.networks import cni
from _k8s_formula.core.parts import Part, join
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node


def part(node: Node, files: Files) -> Part:
    sriov = node.network.sriov
    plugin = cni.program(node, cni.plugin_path(node, "sriov"), source=sriov.source, digest=sriov.source_hash)
    if not sriov.subnet:
        return plugin  # for Multus' delegates
    ipam = {
        "type": "host-local",
        "subnet": sriov.subnet,
        **({"gateway": sriov.gateway} if sriov.gateway else {}),
    }
    if "sriov" not in cni.attached(node):
        ipam["routes"] = [{"dst": "::/0" if ":" in sriov.subnet else "0.0.0.0/0"}]
    # The name is that of host-local's directory of leases, so it stays as MCP has it.
    conf = {"name": "mynet", "type": "sriov", "master": sriov.interface, "ipam": ipam}
    return join(Part(files=[cni.conf(node, "sriov", "13-sriov.conf", conf)]), plugin)


def check(node: Node) -> None:
    sriov, key = node.network.sriov, f"{node.role}:network:sriov"
    if not sriov.source:
        node.findings.warn(f"{key}:source", "is unset, so installing the sriov plugin is left to you")
    if sriov.interface or sriov.subnet or not cni.wants_multus(node):
        for name in ("interface", "subnet"):
            if not sriov[name]:
                node.findings.error(f"{key}:{name}", "is required")
    if (
        sriov.gateway
        and sriov.subnet
        and ipaddress.ip_address(sriov.gateway) not in ipaddress.ip_network(sriov.subnet)
    ):
        node.findings.error(f"{key}:gateway", f"{sriov.gateway} lies outside {sriov.subnet}")
    if sriov.subnet and node.release.minor >= 16:
        cause = (
            "suits the sriov plugin up to 1.0; later ones need the SR-IOV device plugin and multus:delegates"
        )
        node.findings.warn(f"{key}:interface", cause)

"""Maintains the bridge network: its CNI configuration, routes to the other nodes, and masquerading.

The nodes must all be on one layer 2 segment.
"""

from __future__ import annotations

import ipaddress
import json
import logging
from pathlib import Path
from typing import Any, Mapping, TypedDict

from _k8s_formula.api import pod_cidrs
from _k8s_formula.core import disk, paths, programs, records
from _k8s_formula.core.parts import Object
from _k8s_formula.core.programs import ProgramError
from _k8s_formula.host.iptables import Chains

log = logging.getLogger(__name__)

STATE = f"{paths.STATE}/bridge.json"
DEVICE = "k8s-bridge"
PROTOCOL = "107"  # marks the formula's routes; no routing daemon uses this protocol number
CHAIN = "K8S-BRIDGE"

_MULTICAST = {4: "224.0.0.0/4", 6: "ff00::/8"}
_HOOKS = {"nat": "POSTROUTING", "filter": "FORWARD"}


class _RequiredConfig(TypedDict):
    kubeconfig: str
    pod_ranges: list[str]
    conflist: str  # the path of the CNI configuration
    cni_version: str


class BridgeConfig(_RequiredConfig, total=False):
    """The field `bridge` of the node agent's configuration."""

    mtu: int | None
    state: str  # the path of the state file
    secondary: bool  # whether another network has the pods' default route


class NodeNetwork(TypedDict):
    """A node's pod CIDRs and its internal addresses."""

    cidrs: list[str]
    addresses: list[str]


class _State(TypedDict):
    """The contents of the state file. It brings the network back after a reboot, even if the API is down."""

    cidrs: list[str]  # this node's pod CIDRs
    routes: dict[str, str]  # the gateway to each other node's pod CIDR
    conflist: str
    pod_ranges: list[str]


def view(node: Object) -> NodeNetwork:
    """Return the fields of a Node object that the network depends on."""
    addresses = node.get("status", {}).get("addresses") or ()
    return {
        "cidrs": list(pod_cidrs.claim(node).cidrs),
        "addresses": [each.get("address") for each in addresses if each.get("type") == "InternalIP"],
    }


def routes(own_name: str, nodes: Mapping[str, NodeNetwork], pod_ranges: list[str]) -> dict[str, str]:
    """Return the gateway to each other node's pod CIDR.

    A node can write these fields itself. So a CIDR is left out if it is malformed, lies outside the
    cluster's pod ranges, or overlaps this node's own.
    """
    ranges = [ipaddress.ip_network(each) for each in pod_ranges]
    own_cidrs = nodes[own_name]["cidrs"] if own_name in nodes else []
    own = [ipaddress.ip_network(cidr, strict=False) for cidr in own_cidrs]
    found: dict[str, str] = {}
    for name in sorted(nodes.keys() - {own_name}):
        try:
            networks = [ipaddress.ip_network(cidr, strict=False) for cidr in nodes[name]["cidrs"]]
            # Converting to bytes and back drops an IPv6 zone, which could hold any text.
            gateways = [
                ipaddress.ip_address(ipaddress.ip_address(a).packed) for a in nodes[name]["addresses"]
            ]
        except ValueError:
            continue
        for network in networks:
            inside = any(network[0] in each and network[-1] in each for each in ranges)
            gateway = next((each for each in gateways if each.version == network.version), None)
            if gateway and inside and not any(map(network.overlaps, own)):
                found.setdefault(str(network), str(gateway))
    return found


def conflist(config: BridgeConfig, cidrs: list[str]) -> dict[str, Any]:
    """Return the CNI configuration for a node with these pod CIDRs."""
    bridge: dict[str, Any] = {
        "type": "bridge",
        "bridge": DEVICE,
        "isDefaultGateway": True,
        "hairpinMode": True,
        "forceAddress": True,  # A node that joins again gets another pod CIDR.
        **({"mtu": config["mtu"]} if config.get("mtu") else {}),
        "ipam": {
            "type": "host-local",
            "ranges": [[{"subnet": cidr}] for cidr in cidrs],
            "dataDir": "/run/cni/networks",  # A reboot ends every pod, so it should free their addresses too.
        },
    }
    if config.get("secondary"):
        bridge.update(isDefaultGateway=False, isGateway=True)
        bridge["ipam"]["routes"] = [{"dst": each} for each in config["pod_ranges"]]
    portmap = {"type": "portmap", "capabilities": {"portMappings": True}}
    return {"cniVersion": config["cni_version"], "name": "bridge", "plugins": [bridge, portmap]}


def converge(config: BridgeConfig, own_name: str, nodes: Mapping[str, NodeNetwork] | None) -> None:
    """Set this node's CNI configuration, routes and firewall rules.

    `nodes` is None until the API server has answered. The state file is used in the meantime.
    """
    state_file = Path(config.get("state") or STATE)
    before = _load(state_file)
    ranges = [str(ipaddress.ip_network(each, strict=False)) for each in config["pod_ranges"]]
    state = _State(
        cidrs=before.get("cidrs", []),
        routes=before.get("routes", {}),
        conflist=config["conflist"],
        pod_ranges=ranges,
    )
    if nodes is not None:
        state["routes"] = routes(own_name, nodes, ranges)
        if own_name in nodes and nodes[own_name]["cidrs"]:
            state["cidrs"] = nodes[own_name]["cidrs"]

    if before.get("conflist", state["conflist"]) != state["conflist"]:
        Path(before["conflist"]).unlink(missing_ok=True)
    for family in _families(before.get("pod_ranges", [])) - _families(ranges):
        _remove_rules(family)
    _store(state_file, state)
    try:
        for family in _families(ranges):
            _set_rules(family, [each for each in ranges if _families([each]) == {family}])
        if state["cidrs"]:
            _store(Path(state["conflist"]), conflist(config, state["cidrs"]))
    finally:
        if nodes is not None or before:
            _set_routes(state["routes"])


def remove(state_file: str = STATE) -> None:
    """Remove all that `converge` has set up on this node, if anything."""
    state = _load(Path(state_file))
    if state:
        Path(state["conflist"]).unlink(missing_ok=True)
        _set_routes({})
        for family in _families(state["pod_ranges"]):
            _remove_rules(family)
        if programs.run("ip", "link", "show", DEVICE, check=False).status == 0:
            programs.run("ip", "link", "delete", DEVICE)
        Path(state_file).unlink()
        log.info("removed the bridge network")


def _families(cidrs: list[str]) -> set[int]:
    return {ipaddress.ip_network(cidr).version for cidr in cidrs}


def _load(path: Path) -> dict[str, Any]:
    return records.load(path) or {}


def _store(path: Path, content: Mapping[str, object]) -> None:
    if _load(path) != content:
        disk.write(str(path), json.dumps(content, indent=2) + "\n")
        log.info("wrote %s", path)


def _set_routes(wanted: dict[str, str]) -> None:
    present = {}
    for family in ("-4", "-6"):
        shown = programs.run("ip", family, "-oneline", "route", "show", "proto", PROTOCOL, check=False)
        for line in () if shown.status else shown.stdout.splitlines():
            destination, *words = line.split()
            if destination != "default" and "via" in words:
                present[str(ipaddress.ip_network(destination))] = words[words.index("via") + 1]
    commands = [f"route delete {cidr} proto {PROTOCOL}" for cidr in present if cidr not in wanted]
    for cidr, gateway in wanted.items():
        if present.get(cidr) != gateway:
            commands.append(f"route replace {cidr} via {gateway} proto {PROTOCOL}")
    if commands:
        try:
            programs.run("ip", "-force", "-batch", "-", stdin="\n".join(commands) + "\n")
        except ProgramError as error:
            raise ProgramError(
                f"{' '.join(str(error).split())}. The commands were: {'; '.join(commands)}. "
                "The bridge network needs all nodes to be on one segment."
            ) from None
        log.info("%s", "; ".join(commands))


def _set_rules(family: int, ranges: list[str]) -> None:
    rules = {
        "nat": [
            *(f"-d {each} -j RETURN" for each in (*ranges, _MULTICAST[family])),
            *(f"-s {each} -j MASQUERADE" for each in ranges),
        ],
        "filter": [f"{side} {each} -j ACCEPT" for each in ranges for side in ("-s", "-d")],
    }
    for table, hook in _HOOKS.items():
        Chains(family, table, {CHAIN: hook}).fill({CHAIN: rules[table]})


def _remove_rules(family: int) -> None:
    for table, hook in _HOOKS.items():
        Chains(family, table, {CHAIN: hook}).remove()

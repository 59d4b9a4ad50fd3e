"""The bridge network, for nodes on one L2 segment: a CNI configuration, routes, and masquerading."""

from __future__ import annotations

import ipaddress
import json
import logging
import subprocess
from pathlib import Path
from typing import Mapping

from _k8s_formula.core.parts import Object

log = logging.getLogger(__name__)

STATE = "/var/lib/kubernetes-formula/bridge.json"
DEVICE = "k8s-bridge"
PROTOCOL = "107"  # marks our routes; no routing daemon has this number
CHAIN = "K8S-BRIDGE"

_IPTABLES = {4: "iptables", 6: "ip6tables"}
_MULTICAST = {4: "224.0.0.0/4", 6: "ff00::/8"}
_HOOKS = {"nat": "POSTROUTING", "filter": "FORWARD"}


def view(node: Object) -> Object:
    """The parts of a Node that the network depends on."""
    spec, addresses = node.get("spec", {}), node.get("status", {}).get("addresses") or ()
    return {
        "cidrs": spec.get("podCIDRs") or ([spec["podCIDR"]] if spec.get("podCIDR") else []),
        "addresses": [each.get("address") for each in addresses if each.get("type") == "InternalIP"],
    }


def routes(me: str, nodes: Mapping[str, Object], pod_ranges: list[str]) -> dict[str, str]:
    """The gateway to each other node's pods. A node writes these fields itself, so they are checked."""
    ranges = [ipaddress.ip_network(each) for each in pod_ranges]
    own = [ipaddress.ip_network(cidr, strict=False) for cidr in nodes[me]["cidrs"]] if me in nodes else []
    found: dict[str, str] = {}
    for name in sorted(nodes.keys() - {me}):
        try:
            networks = [ipaddress.ip_network(cidr, strict=False) for cidr in nodes[name]["cidrs"]]
            # The round trip through bytes drops a zone, which could be any text.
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


def conflist(config: Object, cidrs: list[str]) -> Object:
    bridge = {
        "type": "bridge",
        "bridge": DEVICE,
        "isDefaultGateway": True,
        "hairpinMode": True,
        "forceAddress": True,  # a node that joins again gets another range
        **({"mtu": config["mtu"]} if config.get("mtu") else {}),
        "ipam": {
            "type": "host-local",
            "ranges": [[{"subnet": cidr}] for cidr in cidrs],
            "dataDir": "/run/cni/networks",  # no pod outlives a reboot, so no lease should
        },
    }
    portmap = {"type": "portmap", "capabilities": {"portMappings": True}}
    return {"cniVersion": config["cni_version"], "name": "bridge", "plugins": [bridge, portmap]}


def converge(config: Object, me: str, nodes: Mapping[str, Object] | None) -> None:
    """Bring this node in line with `nodes`, or, while those are unknown, with what it last knew."""
    state_file = Path(config.get("state") or STATE)
    before = _load(state_file)
    ranges = [str(ipaddress.ip_network(each, strict=False)) for each in config["pod_ranges"]]
    state = {"cidrs": [], "routes": {}, **before, "conflist": config["conflist"], "pod_ranges": ranges}
    if nodes is not None:
        state["routes"] = routes(me, nodes, ranges)
        state["cidrs"] = nodes.get(me, {}).get("cidrs") or state["cidrs"]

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
    """Undo `converge`, if it ever ran here."""
    state = _load(Path(state_file))
    if state:
        Path(state["conflist"]).unlink(missing_ok=True)
        _set_routes({})
        for family in _families(state["pod_ranges"]):
            _remove_rules(family)
        if _try("ip", "link", "show", DEVICE) is not None:
            _run("ip", "link", "delete", DEVICE)
        Path(state_file).unlink()
        log.info("removed the bridge network")


def _families(cidrs: list[str]) -> set[int]:
    return {ipaddress.ip_network(cidr).version for cidr in cidrs}


def _load(path: Path) -> Object:
    try:
        state: Object = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return state


def _store(path: Path, content: Object) -> None:
    if _load(path) != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".new")  # a suffix that the runtime does not read
        draft.touch(0o600)
        draft.write_text(json.dumps(content, indent=2) + "\n")
        draft.replace(path)
        log.info("wrote %s", path)


def _set_routes(wanted: dict[str, str]) -> None:
    present = {}
    for family in ("-4", "-6"):
        for line in (_try("ip", family, "-oneline", "route", "show", "proto", PROTOCOL) or "").splitlines():
            destination, *words = line.split()
            if destination != "default" and "via" in words:
                present[str(ipaddress.ip_network(destination))] = words[words.index("via") + 1]
    commands = [f"route delete {cidr} proto {PROTOCOL}" for cidr in present if cidr not in wanted]
    for cidr, gateway in wanted.items():
        if present.get(cidr) != gateway:
            commands.append(f"route replace {cidr} via {gateway} proto {PROTOCOL}")
    if commands:
        try:
            _run("ip", "-force", "-batch", "-", text="\n".join(commands) + "\n")
        except OSError as error:
            raise OSError(f"{error} (of: {'; '.join(commands)}). Are all nodes on one segment?") from None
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
        iptables = (_IPTABLES[family], "-w", "-t", table)
        lines = [f"-A {CHAIN} {rule}" for rule in rules[table]]
        if (_try(*iptables, "-S", CHAIN) or "").splitlines()[1:] != lines:
            script = "\n".join([f"*{table}", f":{CHAIN} - [0:0]", *lines, "COMMIT", ""])
            _run(f"{_IPTABLES[family]}-restore", "--noflush", text=script)
        if _try(*iptables, "-C", hook, "-j", CHAIN) is None:
            _run(*iptables, "-A", hook, "-j", CHAIN)  # last, so that kube-proxy's rules come first


def _remove_rules(family: int) -> None:
    for table, hook in _HOOKS.items():
        iptables = (_IPTABLES[family], "-w", "-t", table)
        if _try(*iptables, "-S", CHAIN) is not None:
            _try(*iptables, "-D", hook, "-j", CHAIN)
            _run(*iptables, "-F", CHAIN)
            _run(*iptables, "-X", CHAIN)


def _run(*argv: str, text: str = "") -> None:
    done = subprocess.run(argv, input=text, capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"{' '.join(argv)}: {' '.join(done.stderr.split())}")


def _try(*argv: str) -> str | None:
    """A command's output, or None if it says no."""
    done = subprocess.run(argv, capture_output=True, text=True)
    return None if done.returncode else done.stdout

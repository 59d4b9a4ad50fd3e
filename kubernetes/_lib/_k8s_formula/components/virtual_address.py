"""Decides the keepalived with which the masters hold one address for the API."""

from __future__ import annotations

import ipaddress

from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Part
from _k8s_formula.core.paths import CONFIG, LIBRARY
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import own_trust, trust
from _k8s_formula.host import system
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import unit_files

UNIT = "kube-apiserver-vip"
_PROGRAM = "/usr/sbin/keepalived"
_CONFIG = f"{CONFIG}/keepalived.conf"
_PROBE = f"{CONFIG}/keepalived-probe.curlrc"
_LAUNCHER = f"{LIBRARY}/vip/k8s_vip_candidacy.py"
_PID = f"/run/{UNIT}.pid"
_MARK = f"/run/{UNIT}.candidate"


def part(node: Node, files: Files) -> Part:
    """Return keepalived's package, configuration and unit, if the formula holds the address."""
    apiserver = node.master.apiserver
    if not (apiserver.vip_managed and apiserver.vip_address):
        return Part()
    address = ipaddress.ip_address(apiserver.vip_address)
    interface = apiserver.vip_interface or node.facts.interfaces.get(node.api_address, "eth0")
    held = f"{address}/{address.max_prefixlen} dev {interface}"
    router_id = apiserver.vip_router_id or address.packed[-1] or 255
    peers = [item for name, item in node.masters.items() if name != node.name]
    asked = f"{_LAUNCHER} {_MARK} {node.api_address} {address} {node.api_port} {router_id}"
    config = files.render(
        "keepalived/keepalived.conf.jinja",
        probe=_PROBE,
        interface=interface,
        # The answer holds for as long as this keepalived runs. The command must not depend on the peers:
        # a reload that changes it forgets its result, and the holder lets go of the address.
        candidacy=f"test {_MARK} -nt {_PID} || {node.facts.python} -B {asked}",
        router_id=router_id,
        source=node.api_address,
        # A single master names itself, so that it never falls back to multicast.
        peers=peers or [node.api_address],
        address=held,
    )
    # If systemd started keepalived directly, SELinux would deny it these files.
    keepalived = f"/usr/bin/env {_PROGRAM}" if node.facts.os_family == "RedHat" else _PROGRAM
    own_files = f"--use-file={_CONFIG} --pid={_PID} --vrrp_pid=/run/{UNIT}-vrrp.pid"
    daemon = unit_files.daemon(
        files,
        UNIT,
        "Virtual address of the Kubernetes API",
        f"{keepalived} --dont-fork --log-console --no-syslog --vrrp {own_files}",
        config=[File(_CONFIG, config), _probe(node)],
        reads=[_PROGRAM],
        reloads=[_CONFIG, _PROBE],
        after=["kube-apiserver.service"],
        service=[
            ("KillMode", "mixed"),
            ("ExecReload", "/bin/kill -HUP $MAINPID"),
            ("ExecStopPost", f"-/usr/bin/env ip address delete {held}"),  # A killed keepalived leaves it.
        ],
    )
    return daemon._replace(
        files=[*daemon.files, *unit_files.program_files("vip_candidacy", _LAUNCHER)],
        packages=system.packages_for(node, "keepalived", "curl"),
    )


def _probe(node: Node) -> File:
    """Return the options with which curl asks this master's API server. Any user may ask for its health."""
    login = trust.credential(node, "kube-scheduler")
    options = {
        "url": f"{node.local_api_url}/{node.release['readiness path']}",
        "noproxy": "*",
        "max-time": "3",
        "cacert": own_trust.server_cas(node),
        "cert": login.get("client-certificate"),
        "key": login.get("client-key"),
        "header": f"Authorization: Bearer {login['token']}" if "token" in login else None,
    }
    lines = "".join(f"{name} = {formats.inline(value)}\n" for name, value in options.items() if value)
    return File(_PROBE, f"{formats.HEADER}fail\nsilent\ngloboff\n{lines}", secret="token" in login)

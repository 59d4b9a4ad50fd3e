"""Decides the haproxy that each node runs in front of the API servers, in a cluster without a VIP."""

from __future__ import annotations

import hashlib

from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import File, Part
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import own_trust, trust
from _k8s_formula.host import system
from _k8s_formula.pillar.node import BALANCER_PORT, Node
from _k8s_formula.units import unit_files

_PROGRAM = "/usr/sbin/haproxy"
_CONFIG = f"{CONFIG}/haproxy.cfg"


def part(node: Node, files: Files) -> Part:
    """Return haproxy's package, configuration and unit, if the node needs a load balancer of its own."""
    if not node.balanced:
        return Part()
    # Any authenticated user may ask for health, so the checks use the node's least privileged credential.
    token = trust.credential(node, "kube-proxy").get("token")
    ca_file = own_trust.server_cas(node)
    servers = {name: endpoint(node.masters[name], node.api_port) for name in preference(node)}
    config = files.render(
        "haproxy/haproxy.cfg.jinja", port=BALANCER_PORT, servers=servers, ca_file=ca_file, token=token
    )
    # If systemd started haproxy directly, SELinux would deny it these files and ports.
    haproxy = f"/usr/bin/env {_PROGRAM}" if node.facts.os_family == "RedHat" else _PROGRAM
    daemon = unit_files.daemon(
        files,
        "kube-apiserver-proxy",
        "Local balancer for the Kubernetes API",
        f"{haproxy} -Ws -f {_CONFIG}",
        config=[File(_CONFIG, config, secret=bool(token), settings={"servers": list(servers.values())})],
        reads=[_PROGRAM, ca_file],
        reloads=[_CONFIG, ca_file],
        service=[
            ("Type", "notify"),
            ("KillMode", "mixed"),
            ("SuccessExitStatus", "143"),
            ("ExecReload", f"{haproxy} -c -q -f {_CONFIG}"),
            ("ExecReload", "/bin/kill -USR2 $MAINPID"),
        ],
    )
    return daemon._replace(packages=system.packages_for(node, "haproxy"))


def preference(node: Node) -> list[str]:
    """Return the masters in the order in which this node tries them.

    A master tries itself first. Beyond that each node has an order of its own, which spreads the load.
    """

    def rank(master: str) -> tuple[bool, bytes]:
        return master != node.name, hashlib.sha256(f"{node.name} {master}".encode()).digest()

    return sorted(node.masters, key=rank)

"""Refuses to start a program whose port another process holds."""

from __future__ import annotations

import contextlib
from typing import Iterator, NamedTuple

import psutil

from _k8s_formula.etcd.membership import Ports
from _k8s_formula.pillar.node import BALANCER_PORT, Node
from _k8s_formula.units import running

_EVERY_ADDRESS = ("0.0.0.0", "::")
_KUBELET_PORTS = (
    ("port", "port", "10250", None),
    ("healthz-port", "healthzPort", "10248", "127.0.0.1"),
)


class _Need(NamedTuple):
    """A port that a program is about to open, and the pillar key that asks for it."""

    key: str
    program: str
    address: str
    port: str


def check(node: Node) -> None:
    """Add to the findings each port that a program needs for the first time, and that is taken."""
    needs = list(_needs(node))
    for address, port, program, process in _listeners() if needs else ():
        for need in needs:
            addresses = {need.address, address}
            clashes = need.port == str(port) and (len(addresses) == 1 or addresses & {*_EVERY_ADDRESS})
            # The program itself runs already after a killed run, or if Mirantis' formula started it.
            if clashes and program not in (need.program, "hyperkube"):
                node.findings.error(
                    need.key,
                    f"needs port {need.port} for {need.program}, but {program} (process {process}) "
                    "listens on it; stop that program, or move it to another port",
                )


def _listeners() -> Iterator[tuple[str, int, str, int]]:
    """Yield the address and port of each listening socket, with the name and ID of its process."""
    for each in psutil.net_connections("tcp"):
        if each.status == psutil.CONN_LISTEN and each.pid:
            with contextlib.suppress(psutil.Error):  # A process may end at any time.
                address = each.laddr.ip.replace("::ffff:", "")
                yield address, each.laddr.port, psutil.Process(each.pid).name(), each.pid


def _needs(node: Node) -> Iterator[_Need]:
    """Yield the ports of the units that have not run yet, and those that the pillar may have changed."""
    facts, kubelet, apiserver = node.facts, node.own.kubelet, node.master.apiserver
    is_new = not running.has_joined(facts, node.is_master)
    address = kubelet.daemon_opts.get("address") or kubelet.configuration.get("address") or kubelet.address
    for flag, field, default, fixed_address in _KUBELET_PORTS:
        given = {
            f"kubelet:daemon_opts:{flag}": kubelet.daemon_opts.get(flag),
            f"kubelet:configuration:{field}": kubelet.configuration.get(field),
            "enabled": default,
        }
        key, port = next((key, str(port)) for key, port in given.items() if port is not None)
        if is_new or port != default:
            yield _Need(f"{node.role}:{key}", "kubelet", fixed_address or address or "::", port)
    if node.is_master and running.flags(facts, "kube-apiserver").get("secure-port") != str(node.api_port):
        address = apiserver.daemon_opts.get("bind-address") or apiserver.bind_address
        yield _Need("master:apiserver:secure_port", "kube-apiserver", address, str(node.api_port))
    if node.runs_etcd and not running.has_started(facts, "etcd"):
        yield _Need("master:etcd", "etcd", "127.0.0.1", str(Ports().client))
        for number in (Ports().client, Ports().peer):
            yield _Need("master:etcd", "etcd", node.api_address, str(number))
    if node.balanced and not running.has_started(facts, "kube-apiserver-proxy"):
        yield _Need("common:masters", "haproxy", "127.0.0.1", str(BALANCER_PORT))

"""Decides the packages, kernel modules and sysctl settings that a node needs."""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.core.formats import HEADER
from _k8s_formula.core.parts import File, Part
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node

# For each command, its package on Debian and Ubuntu, and its package on the RHEL family.
_PACKAGES = {
    "conntrack": ("conntrack", "conntrack-tools"),
    "containerd": ("containerd", "containerd.io"),
    "curl": ("curl", "curl"),
    "haproxy": ("haproxy", "haproxy"),
    "ip": ("iproute2", "iproute"),
    "ipset": ("ipset", "ipset"),
    "iptables": ("iptables", "iptables"),
    "keepalived": ("keepalived", "keepalived"),
    "nft": ("nftables", "nftables"),
    "rclone": ("rclone", "rclone"),
    "sysctl": ("procps", "procps-ng"),
}
# For each kernel module, a path that exists while it is active. lsmod would miss a module that is built in.
_MODULES = {"overlay": "/sys/module/overlay", "br_netfilter": "/proc/sys/net/bridge"}
# The kubelet sets these itself. With protectKernelDefaults it does not, and refuses to start without them.
_OF_KUBELET = {
    "vm.overcommit_memory": "1",
    "vm.panic_on_oom": "0",
    "kernel.panic": "10",
    "kernel.panic_on_oops": "1",
    "kernel.keys.root_maxkeys": "1000000",
    "kernel.keys.root_maxbytes": "25000000",
}
_MODULE_PACKAGE = "kernel-modules-extra"
_PROXY_TOOLS = {"iptables": (), "nftables": ("nft",), "ipvs": ("ipset",)}


def part(node: Node, files: Files) -> Part:
    """Return the node's packages, kernel modules and sysctl settings, and its logrotate file, if any."""
    sysctls = {"net.ipv4.ip_forward": "1", "net.bridge.bridge-nf-call-iptables": "1"}
    if any(":" in addresses for addresses in node.pod_ranges):
        uplink = node.facts.uplink_takes_adverts
        # Without this, a host that forwards ignores router advertisements and loses its default route.
        if uplink and "." not in uplink:
            sysctls[f"net.ipv6.conf.{uplink}.accept_ra"] = "2"
        sysctls.update({"net.ipv6.conf.all.forwarding": "1", "net.bridge.bridge-nf-call-ip6tables": "1"})
    if node.own.kubelet.switch("protect-kernel-defaults", "protectKernelDefaults"):
        sysctls.update(_OF_KUBELET)
    written = [File("/etc/modules-load.d/kubernetes.conf", HEADER + "\n".join(_MODULES) + "\n", mode="0644")]
    if node.common.logrotate:
        rotation = files.render("logrotate.jinja", path=node.common.logrotate)
        written.append(File("/etc/logrotate.d/kubernetes", rotation, mode="0644"))
    tools = ("conntrack", "ip", "iptables", "sysctl", *_PROXY_TOOLS[node.pool.proxy.mode])
    copy_to = node.master.backup.copy_to
    copier = ["rclone"] if node.runs_etcd and copy_to and copy_to.enabled else []
    return Part(
        packages=[*packages_for(node, *tools, *copier), *_module_packages(node), *node.common.pkgs],
        kernel_modules=[name for name, path in _MODULES.items() if not node.facts.exists(path)],
        sysctls=[(name, value) for name, value in sysctls.items() if node.facts.may_set(name)],
        files=written,
    )


def _module_packages(node: Node) -> list[str]:
    """From RHEL 10 on, br_netfilter and iptables' matches are in a package of their own for each kernel."""
    facts = node.facts
    module = f"/lib/modules/{facts.kernel}/kernel/net/bridge/br_netfilter.ko.xz"
    if facts.os_family != "RedHat" or ".el10" not in facts.kernel or facts.exists(module):
        return []
    return [f"{_MODULE_PACKAGE}={facts.kernel.rpartition('.')[0]}"]  # The last part is the architecture.


def has_kernel_modules(packages: Sequence[str]) -> bool:
    """Return whether one of the packages is for the running kernel only, so that it may no longer exist."""
    return any(name.startswith(f"{_MODULE_PACKAGE}=") for name in packages)


def with_advice(node: Node, failure: str) -> str:
    """Return the message of a failed installation, with what to do if it lacked the kernel's modules."""
    if not (_module_packages(node) and _MODULE_PACKAGE in failure):
        return failure
    return (
        f"Kubernetes needs {_MODULE_PACKAGE} for the running kernel, {node.facts.kernel}. If the "
        f"repositories no longer have it, run `dnf upgrade kernel`, reboot, and apply again.\n{failure}"
    )


def packages_for(node: Node, *commands: str) -> list[str]:
    """Return the packages of those commands that the node lacks. A command from any source is accepted."""
    family = 1 if node.facts.os_family == "RedHat" else 0
    names = [_PACKAGES[command][family] for command in commands if not node.facts.has_command(command)]
    # From RHEL 9 on, "iptables" is only a name that this package provides, and Salt does not resolve those.
    return [
        "iptables-nft" if name == "iptables" and family and node.facts.os_major >= 9 else name
        for name in names
    ]

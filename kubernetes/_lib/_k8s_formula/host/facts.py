"""Gathers the facts about a machine. The code that decides a node's parts sees the machine only here."""

from __future__ import annotations

import contextlib
import errno
import glob
import json
import os
import re
import shutil
import socket
import sys
from pathlib import Path
from typing import Any, Mapping, NamedTuple

from _k8s_formula.core import http, programs, records
from _k8s_formula.core.paths import RELEASES
from _k8s_formula.host import upgrades
from _k8s_formula.host.upgrades import Emulation, Upgrade

RESOLVED = "/run/systemd/resolve/resolv.conf"
_CAP_SYS_RESOURCE = 24
_RTF_ADDRCONF = 0x40000


class Facts(NamedTuple):
    """The facts about one machine.

    The defaults describe a machine with nothing installed. `make plan` and the model check use them.
    """

    minion_id: str = "node"
    noservices: bool = False
    os_family: str = "Debian"
    os_major: int = 0
    arch: str = "amd64"
    addresses: tuple[str, ...] = ()  # the addresses of the default route's interface, IPv4 first
    interfaces: Mapping[str, str] = {}  # the interface that has each address
    proxy: Mapping[str, str] = {}  # http_proxy, https_proxy and no_proxy, from the job's environment
    is_salt_call: bool = False
    python: str = "/usr/bin/python3"
    installed_version: str | None = None  # A control plane that emulates a release counts as that one.
    kubelet_version: str | None = None  # None unless the kubelet is a download of its own
    upgrade: Upgrade = Upgrade()
    emulation: Emulation | None = None
    kernel: str = ""
    containerd: str | None = None  # the installed version, or "unknown"
    offered_containerd: str | None = None  # the version of the distribution's package, if none is installed
    firewalls: tuple[str, ...] = ()  # those of firewalld and ufw that are active
    swap: bool = False
    resolv_conf: str = "/etc/resolv.conf"
    resolver_is_local: bool = False  # whether resolv_conf names a loopback address
    # The interface whose default IPv6 route comes from router advertisements, if there is one.
    uplink_takes_adverts: str | None = None
    cgroup_v1: bool = False
    may_lower_oom_score: bool = True
    may_tune_conntrack: bool = True
    on_disk: bool = False  # whether the methods below may read this machine
    may_connect: bool = False  # whether checks may send requests to the cluster
    unwritten: Mapping[str, str] = {}  # by path, the records that a migration has yet to create

    def read(self, path: str) -> str | None:
        """Return the text of a file on the node, or None if there is no such file."""
        if self.on_disk and os.path.isfile(path):
            return Path(path).read_text("utf-8", errors="replace")
        return self.unwritten.get(path)

    def exists(self, path: str) -> bool:
        """Return whether a path exists on the node."""
        return self.on_disk and os.path.exists(path)

    def glob(self, pattern: str) -> list[str]:
        """Return the paths on the node that match a pattern."""
        return sorted(glob.glob(pattern)) if self.on_disk else []

    def target(self, path: str) -> str:
        """Return what a symbolic link on the node points to, or "" if the path is not a link."""
        return os.readlink(path) if self.on_disk and os.path.islink(path) else ""

    def has_command(self, name: str) -> bool:
        """Return whether a program is installed in one of the system's usual directories."""
        return self.on_disk and _find(name) is not None

    def source_towards(self, host: str, ipv6: bool) -> str | None:
        """Return the address of one family from which the node reaches a host. The host gets no packet."""
        if not self.on_disk or self.noservices:
            return None
        try:
            with _probe(ipv6) as probe:
                probe.connect((host, 9))
                return str(probe.getsockname()[0])
        except (OSError, UnicodeError):
            return None

    def lacks_address(self, address: str) -> bool:
        """Return whether it is certain that no interface of the node has an address. No packet is sent."""
        if not self.on_disk or self.noservices:
            return False
        try:
            with _probe(":" in address) as probe:
                probe.bind((address, 0))
                probe.connect((address, 9))  # With ip_nonlocal_bind, only this fails.
        except OSError as error:
            return error.errno in (errno.EADDRNOTAVAIL, errno.ENETUNREACH, errno.EINVAL)
        return False

    def may_set(self, sysctl: str) -> bool:
        """Return whether a sysctl can be set. In a container, most of them belong to the host."""
        path = "/proc/sys/" + sysctl.replace(".", "/")
        return not self.exists(path) or os.access(path, os.W_OK)


def may_tune_conntrack(sysctls: Path) -> bool:
    """Return whether kube-proxy may set the size of the conntrack table, which a container may not.

    Until the module is loaded, another setting tells, which only the host's network namespace has.
    """
    size = sysctls / "netfilter/nf_conntrack_max"
    return os.access(size if size.exists() else sysctls / "core/netdev_max_backlog", os.W_OK)


def gather(grains: Mapping[str, Any], cachedir: str) -> Facts:
    """Return the facts about the machine on which this code runs. `cachedir` is Salt's."""
    capabilities = re.search(r"CapBnd:\s*(\w+)", _text("/proc/self/status"))
    resolv_conf = resolver(_text("/etc/resolv.conf"), os.path.exists(RESOLVED))
    noservices = str(grains.get("noservices")).lower() in ("true", "yes", "on", "1")
    containerd = _containerd_version(Path(cachedir, "kubernetes-containerd.json"))
    kubelet = re.fullmatch(rf"{RELEASES}/v([^/]+)/kubelet", os.path.realpath("/usr/bin/kubelet"))
    upgrade = upgrades.load()
    return Facts(
        minion_id=str(grains["id"]),
        noservices=noservices,
        os_family=grains.get("os_family", "Debian"),
        os_major=int(grains.get("osmajorrelease") or 0),
        arch="arm64" if grains.get("cpuarch") in ("aarch64", "arm64") else "amd64",
        addresses=_default_route_addresses(grains),
        interfaces={
            address: name.partition(":")[0]
            for name, addresses in grains.get("ip_interfaces", {}).items()
            for address in addresses
        },
        proxy={} if noservices else http.proxies_in_environment(),
        is_salt_call=any(os.path.basename(word) == "salt-call" for word in sys.argv[:1]),
        python=_python(),
        installed_version=installed_version(upgrade),
        kubelet_version=kubelet[1] if kubelet else None,
        upgrade=upgrade,
        emulation=upgrades.emulation(upgrade),
        kernel=os.uname().release,
        containerd=containerd,
        offered_containerd=None if containerd or noservices else _offered_version("containerd"),
        firewalls=active_firewalls(),
        swap=len(_text("/proc/swaps").splitlines()) > 1,
        resolv_conf=resolv_conf,
        resolver_is_local=is_local(_text(resolv_conf)),
        uplink_takes_adverts=_interface_with_advertised_route(),
        cgroup_v1=not os.path.exists("/sys/fs/cgroup/cgroup.controllers"),
        may_lower_oom_score=not capabilities or bool(int(capabilities[1], 16) >> _CAP_SYS_RESOURCE & 1),
        may_tune_conntrack=may_tune_conntrack(Path("/proc/sys/net")),
        on_disk=True,
        may_connect=True,
    )


def resolver(resolv_conf: str, has_resolved: bool) -> str:
    """Return the path of the resolv.conf that pods inherit, given the text of /etc/resolv.conf.

    With a file that names systemd-resolved's stub resolver, CoreDNS would forward queries to itself.
    """
    return RESOLVED if is_local(resolv_conf) and has_resolved else "/etc/resolv.conf"


def is_local(resolv_conf: str) -> bool:
    """Return whether the text of a resolv.conf names a name server on a loopback address."""
    return bool(re.search(r"(?m)^\s*nameserver\s+(127\.|::1\s*$)", resolv_conf))


def _find(command: str) -> str | None:
    return shutil.which(command, path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")


def _containerd_version(cache: Path) -> str | None:
    """`cache` keeps the answer until the program is replaced, because the program is slow to start."""
    if not (program := _find("containerd")):
        return None
    if os.path.realpath(program).startswith(f"{RELEASES}/"):  # It may be damaged, so it is not run.
        return "unknown"
    status = os.stat(program)
    identity = f"{program} {status.st_ino} {status.st_size} {status.st_ctime_ns}"
    if (cached := records.load(cache, program=str, version=str)) and cached["program"] == identity:
        return str(cached["version"])
    found = re.search(r" v?([0-9]+\.[0-9]+\.[0-9]+)", programs.run(program, "--version", check=False).stdout)
    if found:
        with contextlib.suppress(OSError):  # `status` must work on a full disk.
            cache.write_text(json.dumps({"program": identity, "version": found[1]}))
    return found[1] if found else "unknown"


def _offered_version(package: str) -> str | None:
    """Ask only apt, because the RHEL family's own repositories have no containerd."""
    if not (program := _find("apt-cache")):
        return None
    answer = programs.run(program, "show", "--no-all-versions", package, check=False).stdout
    found = re.search(r"(?m)^Version: (?:[0-9]+:)?([0-9]+\.[0-9]+\.[0-9]+)", answer)
    return found[1] if found else None


def active_firewalls() -> tuple[str, ...]:
    """Return those of firewalld and ufw that are active."""
    is_active = {
        "firewalld": os.path.lexists("/run/systemd/units/invocation:firewalld.service"),
        "ufw": re.search(r"(?mi)^ENABLED=\W?yes", _text("/etc/ufw/ufw.conf")) and _find("ufw"),
    }
    return tuple(name for name in is_active if is_active[name])


def _probe(ipv6: bool) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ipv6 else socket.AF_INET, socket.SOCK_DGRAM)


def _python() -> str:
    """Return the path of Salt's Python, if possible as python3, a name that survives upgrades of Salt."""
    unversioned = os.path.join(os.path.dirname(sys.executable), "python3")
    is_same = os.path.exists(unversioned) and os.path.samefile(unversioned, sys.executable)
    return unversioned if is_same else sys.executable


def _interface_with_advertised_route() -> str | None:
    advertised = (row[9] for row in _default_ipv6_routes() if int(row[8], 16) & _RTF_ADDRCONF)
    return next(
        (name for name in advertised if _text(f"/proc/sys/net/ipv6/conf/{name}/accept_ra").strip() != "0"),
        None,
    )


def _default_ipv6_routes() -> list[list[str]]:
    return [row for row in map(str.split, _text("/proc/net/ipv6_route").splitlines()) if row[1] == "00"]


def installed_version(upgrade: Upgrade) -> str | None:
    """Return the Kubernetes release that is installed on this machine, if any, given its upgrade record."""
    if emulation := upgrades.emulation(upgrade):
        return emulation["emulated"]
    # On a master the API server decides, because a kubelet whose upgrade was undone is older.
    for program in ("/usr/bin/kube-apiserver", "/usr/bin/kubelet", "/usr/bin/hyperkube"):
        release_directory = re.match(r"/opt/kubernetes/v([^/]+)/", os.path.realpath(program))
        if release_directory:
            return release_directory[1]
        if os.path.isfile(program) and not program.endswith("apiserver"):
            return reported_version(program)
    return None


def reported_version(program: str) -> str | None:
    """Run a Kubernetes program, and return the version that it reports, such as 1.34.3."""
    special = {"kubectl": ["version", "--client"], "hyperkube": ["kubelet", "--version"]}
    arguments = special.get(os.path.basename(program), ["--version"])
    answer = programs.run(program, *arguments, timeout=60, check=False)
    found = re.search(r"\bv([0-9]+\.[0-9]+\.[0-9]+)", answer.stdout)
    return found[1] if found else None


def _default_route_addresses(grains: Mapping[str, Any]) -> tuple[str, ...]:
    v4 = [row.split() for row in _text("/proc/net/route").splitlines()[1:]]
    devices = [row[0] for row in v4 if row[1] == row[7] == "00000000"]
    devices += [row[9] for row in _default_ipv6_routes() if row[9] != "lo"]
    if not devices:
        return ()
    found = [grains.get(family, {}).get(devices[0], []) for family in ("ip4_interfaces", "ip6_interfaces")]
    usable = [[item for item in family if not item.startswith("fe80:")] for family in found]
    return tuple(family[0] for family in usable if family)


def _text(path: str) -> str:
    return Path(path).read_text("utf-8", errors="replace") if os.path.exists(path) else ""

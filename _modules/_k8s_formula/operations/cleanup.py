"""Erases Kubernetes from a node, by what the formula recorded there: the pillar may be gone already."""

from __future__ import annotations

import glob
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Iterable, Sequence

from _k8s_formula.base.binaries import HOME, cni_bin_dir
from _k8s_formula.core import disk
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import CONFIG, KEPT_BUNDLE, LIBRARY, STATE
from _k8s_formula.daemons import bridge_network
from _k8s_formula.host import systemd
from _k8s_formula.pillar.node import Node

KUBELET = "/var/lib/kubelet"
ETCD_UNITS = ("etcd-claim.socket", "etcd")
_UNIT_FILES = "/etc/systemd/system"
_CTR = ("ctr", "--namespace", "k8s.io")


def clean(node: Node, test: bool) -> Object:
    """The runtime with its images, packages, logs and snapshots stay."""
    ours = [unit for unit in units() if unit not in ETCD_UNITS]
    ours += ETCD_UNITS if _etcd_data(node) else ()
    running, containers, paths = in_service(ours), containers_on(node), _paths(node)
    pods_mounts = mounts_below([KUBELET])
    if foreign := sorted(set(mounts_below(paths)) - set(pods_mounts)):
        raise Refused(
            f"Nothing was done. Unmount {', '.join(foreign)} first; nothing is deleted through a mount."
        )
    changes = {"stopped": running, "containers": len(containers), "unmounted": pods_mounts, "removed": paths}
    if not test and any(changes.values()):
        for unit in running:
            systemd.retire(unit)
        remove_containers(node, containers_on(node))
        unmount_below(KUBELET)
        _remove_network()
        if os.path.exists(KEPT_BUNDLE):  # the snapshots cannot be read without it
            kept = f"{node.master.backup.directory}/secrets-{time.strftime('%Y%m%dT%H%M%S')}.json"
            disk.write(kept, Path(KEPT_BUNDLE).read_text())
        erase(paths)
        _run("systemctl", "daemon-reload", check=False)
    return {key: value for key, value in changes.items() if value}


def units() -> list[str]:
    """The formula's units but the runtime. The kubelet is first, so that it starts nothing anew."""
    started = {stamp.stem for stamp in Path(STATE, "started").glob("*.json")}
    names = {*started, *(unit for record in _records() for unit in record["units"])} - {"containerd"}
    return sorted(names, key=lambda name: (name != "kubelet", name == "kube-apiserver-proxy", name))


def in_service(names: Sequence[str]) -> list[str]:
    """Those that run, or would after a boot."""
    return [
        name
        for name in names
        if _run("systemctl", "is-active", name, check=False).strip() in ("active", "activating")
        or _run("systemctl", "is-enabled", name, check=False).strip() == "enabled"
    ]


def mounts_below(roots: Iterable[str]) -> list[str]:
    """Deepest first. It reads the kernel's table, as a bind mount looks like any folder."""
    rows = Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines()
    points = [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), row.split(" ")[4]) for row in rows]
    prefixes = tuple(f"{os.path.realpath(root)}/" for root in roots)
    return sorted((point for point in points if point.startswith(prefixes)), reverse=True)


def unmount_below(root: str) -> None:
    """Never lazily: a busy mount means that something still uses the volume."""
    for point in mounts_below([root]):
        _run("umount", point, check=False)
    if busy := mounts_below([root]):
        raise Refused(
            f"Cannot unmount {', '.join(busy)}; end what uses it and run again. No file was deleted."
        )


def erase(paths: Sequence[str]) -> None:
    """A folder that has a disk of its own is emptied. A link is removed, and never followed."""
    if mounted := mounts_below(path for path in paths if not os.path.islink(path)):
        raise Refused(f"{', '.join(mounted)} is mounted. No file was deleted.")
    for path in map(Path, paths):
        for item in sorted(path.iterdir()) if _is_own_disk(path) else [path]:
            if item.is_dir() and not item.is_symlink():
                shutil.rmtree(item)
            else:
                item.unlink(missing_ok=True)


def _is_own_disk(path: Path) -> bool:
    return (
        path.is_dir() and not path.is_symlink() and os.path.realpath(path) in mounts_below([str(path.parent)])
    )


def _paths(node: Node) -> list[str]:
    """The formula's records come last, so that an interrupted run can be finished."""
    programs = [
        file
        for folder in ("/usr/bin", "/usr/local/bin", cni_bin_dir(node))
        for file in glob.glob(f"{folder}/*")
    ]
    links = [file for file in programs if os.path.islink(file) and os.readlink(file).startswith(f"{HOME}/")]
    folders = [os.path.realpath(KUBELET), "/var/lib/cni", CONFIG, LIBRARY, HOME]
    files = [path for record in _records() for path in record["paths"]]
    files += ["/run/kubelet.kubeconfig", "/etc/sysctl.d/90-kubernetes.conf"]
    if bridge := node.facts.read(bridge_network.STATE):
        files.append(json.loads(bridge)["conflist"])
    if os.path.realpath("/root/.kube/config").startswith(f"{CONFIG}/"):
        files.append("/root/.kube/config")
    if data := _etcd_data(node):
        files += [
            data,
            "/etc/default/etcd",
            f"{_UNIT_FILES}/etcd.service",
            *glob.glob(f"{_UNIT_FILES}/etcd-claim*"),
        ]
    loose = [path for path in sorted({*links, *files}) if not path.startswith((f"{CONFIG}/", f"{LIBRARY}/"))]
    return [
        path
        for path in (*loose, *folders, STATE)
        if os.path.lexists(path) and not (_is_own_disk(Path(path)) and not os.listdir(path))
    ]


def _records() -> list[Object]:
    files = [file for file in sorted(Path(STATE, "owned").glob("*.json")) if file.stem != "runtime"]
    return [json.loads(file.read_text()) for file in files]


def _etcd_data(node: Node) -> str | None:
    """Only of a member that the formula ran: the etcd formula uses the same unit name and folder."""
    record = Path(STATE, "etcd-member.json")
    if record.exists():
        return f"{json.loads(record.read_text())['data_dir']}/member"
    return f"{node.master.etcd.data_dir}/member" if node.runs_etcd else None


def containers_on(node: Node) -> list[str]:
    if node.uses_docker:
        return _run("docker", "ps", "--all", "--quiet", "--filter=name=^/k8s_").split()
    running = node.facts.has_command("ctr") and os.path.exists("/run/containerd/containerd.sock")
    return _run(*_CTR, "containers", "list", "--quiet").split() if running else []


def remove_containers(node: Node, containers: Sequence[str]) -> None:
    if containers and node.uses_docker:
        _run("docker", "rm", "--force", *containers)
    elif containers:
        # Its status is that of a killed task. A task that survives fails the next command.
        for task in _run(*_CTR, "tasks", "list", "--quiet").split():
            _run(*_CTR, "tasks", "delete", "--force", task, check=False)
        _run(*_CTR, "containers", "delete", *containers)
        _run("systemctl", "restart", "containerd")  # its CRI plugin remembers the pods until then


def _remove_network() -> None:
    """Each command fails where there is nothing to remove."""
    commands = [["ip", "netns", "delete", os.path.basename(file)] for file in glob.glob("/run/netns/cni-*")]
    if os.path.exists("/usr/bin/kube-proxy"):
        commands.append(["/usr/bin/kube-proxy", "--cleanup"])
    if os.path.exists(bridge_network.STATE):
        commands.append(["ip", "link", "delete", bridge_network.DEVICE])
        commands += [
            ["ip", family, "route", "flush", "proto", bridge_network.PROTOCOL] for family in ("-4", "-6")
        ]
        for program in ("iptables", "ip6tables"):
            for table, hook in (("nat", "POSTROUTING"), ("filter", "FORWARD")):
                for rule in (["-D", hook, "-j"], ["-F"], ["-X"]):
                    commands.append([program, "-w", "-t", table, *rule, bridge_network.CHAIN])
    for command in commands:
        _run(*command, check=False)


def _run(*command: str, check: bool = True) -> str:
    """Unchecked, a program that the node lacks has nothing to undo."""
    if not check and not shutil.which(command[0]):
        return ""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if check and done.returncode:
        raise Refused(f"{' '.join(command[:5])} failed: {done.stderr.strip()}")
    return done.stdout

"""Erases Kubernetes from a node. It goes by the records on the node, because the pillar may be gone."""

from __future__ import annotations

import base64
import contextlib
import glob
import os
import re
import shutil
from pathlib import Path
from typing import Any, Iterable, Sequence

from _k8s_formula.containers import runtime
from _k8s_formula.core import programs, records
from _k8s_formula.core.errors import EXPECTED, Refused, refuse_if_any
from _k8s_formula.core.paths import CONFIG, CONTAINERD_LINKS, KEPT_BUNDLE, LIBRARY, RELEASES, STATE
from _k8s_formula.daemons import bridge_network
from _k8s_formula.downloads.binaries import cni_bin_dir
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.host import firewall
from _k8s_formula.host.openings import Needs
from _k8s_formula.operations import restore, user_credentials
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.kubeadm import moving
from _k8s_formula.pillar.node import Node
from _k8s_formula.status import unit_status
from _k8s_formula.units import owned, systemd, unit_files

KUBELET = "/var/lib/kubelet"
ETCD_UNITS = ("etcd-claim.socket", "etcd")
_UNIT_FILES = "/etc/systemd/system"
_EXPORTED_BUNDLE = "/root/kubernetes-pillar"  # k8s_pki.export and k8s_pki.import_kubeadm write it.
_TASKS = "/run/containerd/io.containerd.runtime.v*/k8s.io/*"
_CTR = ("ctr", "--namespace", "k8s.io")


def clean(node: Node, test: bool, force: bool = False) -> Changes:
    """Stop and remove all that the formula installed on this node, and return the changes.

    Packages and images are kept. The changes also name what stays and may hold secrets. Only with `force`
    is a node erased that has pods.
    """
    refuse_if_any(records.newer_format(node.facts.read(records.FORMAT_RECORD)))
    ours = [unit for unit in units() if unit not in ETCD_UNITS]
    ours += ETCD_UNITS if _etcd_data(node) else ()
    running, containers, paths = in_service(ours), containers_on(node), _paths(node)
    if containers and not force:
        raise Refused(
            f"Nothing was done, because {node.name} still has {len(containers)} containers of pods. "
            "Run `salt-run k8s.remove_node` first, which drains it. To kill them, set the option force."
        )
    pods_mounts = mounts_below([KUBELET])
    if foreign := sorted(set(mounts_below(paths)) - set(pods_mounts)):
        raise Refused(
            f"Nothing was done. Unmount {', '.join(foreign)} first, "
            "because the formula never deletes files in a mounted volume."
        )
    changes = {"stopped": running, "containers": len(containers), "unmounted": pods_mounts, "removed": paths}
    if not any(changes.values()):
        return {}
    changes["kept"] = _kept(node)
    if not test:
        for unit in running:
            systemd.retire(unit)
        # systemd remembers a failed unit as missing once its file is gone, and a new timer cannot start it.
        for unit in unit_status.names():
            if unit.endswith(".service"):  # Only a timer's service is named with its suffix.
                systemd.stop(unit)
            _attempt("systemctl", "reset-failed", unit)
        remove_containers(node, containers_on(node))
        unmount_below(KUBELET)
        _remove_network()
        if _has_own_containerd():
            systemd.retire("containerd")
        firewall.allow(node.facts.firewalls, Needs(), test=False)
        restore.back_up_bundle(node)
        erase(paths)
        for folder in {os.path.dirname(path) for path in paths if ".service.d/" in path}:
            with contextlib.suppress(OSError):  # It may hold a site's own drop-in.
                os.rmdir(folder)
        _attempt("systemctl", "daemon-reload")
        if runtime.CONFIG in paths:  # A packaged containerd still has the logins in its memory.
            _attempt("systemctl", "try-restart", "containerd")
    return {key: value for key, value in changes.items() if value}


def _peoples_kubeconfigs(node: Node) -> list[str]:
    """Return those that k8s_pki.kubeconfig has written for this cluster. The folder may have others."""
    ca = base64.b64encode((node.facts.read(node.ca_file) or "").encode())
    files = sorted(Path(user_credentials.DIRECTORY).glob("*.kubeconfig"))
    return [str(file) for file in files if ca and ca in file.read_bytes()]


def _kept(node: Node) -> dict[str, str]:
    """Return the paths that stay and may hold secrets, each with the reason."""
    backups = node.master.backup.directory
    reasons = {
        backups: "its snapshots and keys may be all that is left of the cluster",
        "/var/log/kubernetes": "its audit log is the record of who did what",
        "/root/.config/helm": "its repositories and their logins may be your own",
    }
    others = set(glob.glob(f"{user_credentials.DIRECTORY}/*")) - set(_peoples_kubeconfigs(node))
    reasons.update(dict.fromkeys(sorted(others), "it is not for this cluster's present CA"))
    exists = {*filter(os.path.exists, reasons), *([backups] if os.path.exists(KEPT_BUNDLE) else [])}
    return {path: reason for path, reason in reasons.items() if path in exists}


def units() -> list[str]:
    """Return the formula's systemd units, except the container runtime, in the order in which to stop them.

    The kubelet comes first, so that it cannot start containers again.
    """
    started = {stamp.stem for stamp in Path(STATE, "started").glob("*.json")}
    names = {*started, *(unit for record in _records() for unit in record["units"])} - {"containerd"}
    return sorted(names, key=lambda name: (name != "kubelet", name == "kube-apiserver-proxy", name))


def in_service(names: Sequence[str]) -> list[str]:
    """Return those of the units that are running or enabled."""
    return [
        name
        for name in names
        if _attempt("systemctl", "is-active", name).strip() in ("active", "activating")
        or _attempt("systemctl", "is-enabled", name).strip() == "enabled"
    ]


def mounts_below(roots: Iterable[str]) -> list[str]:
    """Return the mount points below these directories, deepest first.

    They come from the kernel's mount table, because a bind mount looks like any other directory.
    """
    rows = Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines()
    points = [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), row.split(" ")[4]) for row in rows]
    prefixes = tuple(f"{os.path.realpath(root)}/" for root in roots)
    return sorted((point for point in points if point.startswith(prefixes)), reverse=True)


def unmount_below(root: str) -> None:
    """Unmount everything below a directory, and refuse if a mount remains.

    The unmount is never lazy, because a busy mount means that something still uses the volume.
    """
    for point in mounts_below([root]):
        _attempt("umount", point)
    if busy := mounts_below([root]):
        raise Refused(
            f"Cannot unmount {', '.join(busy)}. Stop the processes that use it, and apply the state again. "
            "No file was deleted."
        )


def erase(paths: Sequence[str]) -> None:
    """Delete files and directories, and refuse if anything is mounted below them.

    A directory that is itself a mount point is emptied. A symlink is removed and never followed.
    """
    if mounted := mounts_below(path for path in paths if not os.path.islink(path)):
        raise Refused(f"{', '.join(mounted)} is mounted; unmount it first. No file was deleted.")
    for path in map(Path, paths):
        for item in sorted(path.iterdir()) if _is_mount_point(path) else [path]:
            if item.is_dir() and not item.is_symlink():
                shutil.rmtree(item)
            else:
                item.unlink(missing_ok=True)


def _is_mount_point(path: Path) -> bool:
    return (
        path.is_dir() and not path.is_symlink() and os.path.realpath(path) in mounts_below([str(path.parent)])
    )


def _paths(node: Node) -> list[str]:
    """Return the paths to delete. The formula's records come last, so that a rerun can finish the job."""
    candidates = [
        file
        for folder in ("/usr/bin", "/usr/local/bin", cni_bin_dir(node))
        for file in glob.glob(f"{folder}/*")
    ]
    links = [
        file for file in candidates if os.path.islink(file) and os.readlink(file).startswith(f"{RELEASES}/")
    ]
    folders = [os.path.realpath(KUBELET), "/var/lib/cni", CONFIG, LIBRARY, RELEASES]
    files = [path for record in _records() for path in record["paths"]]
    files += ["/run/kubelet.kubeconfig", "/etc/sysctl.d/90-kubernetes.conf", _EXPORTED_BUNDLE]
    files += _peoples_kubeconfigs(node)
    data = _etcd_data(node)
    etcd_folder = os.path.dirname(data) if data else node.master.etcd.data_dir
    files += glob.glob(f"{glob.escape(etcd_folder)}/replaced-[0-9]*T[0-9]*Z*")
    files += [f"{_UNIT_FILES}/containerd.service"] if _has_own_containerd() else []
    if bridge := records.parse(node.facts.read(bridge_network.STATE), conflist=str):
        files.append(bridge["conflist"])
    if os.path.realpath("/root/.kube/config").startswith(f"{CONFIG}/"):
        files.append("/root/.kube/config")
    files += moving.masks_written()
    if data:
        files += [
            data,
            f"{etcd_folder}/restored",
            "/etc/default/etcd",
            f"{_UNIT_FILES}/etcd.service",
            *(file.path for file in unit_files.protected("etcd").files),
            etcd_unit.CORRUPTION_CHECKS,
            *glob.glob(f"{_UNIT_FILES}/etcd-claim*"),
        ]
    loose = [path for path in sorted({*links, *files}) if not path.startswith((f"{CONFIG}/", f"{LIBRARY}/"))]
    return [
        path
        for path in (*loose, *folders, STATE)
        if os.path.lexists(path) and not (_is_mount_point(Path(path)) and not os.listdir(path))
    ]


def _has_own_containerd() -> bool:
    return os.path.realpath(f"{CONTAINERD_LINKS}/containerd").startswith(f"{os.path.realpath(RELEASES)}/")


def _records() -> list[dict[str, Any]]:
    """Return the record of the units and paths that each part of the formula installed."""
    return [_intact(file, **owned.FIELDS) for file in sorted(Path(STATE, "owned").glob("*.json"))]


def _intact(file: Path, **fields: type) -> dict[str, Any]:
    record = records.load(file, **fields)
    if record is None:
        raise Refused(
            f"Nothing was done, because {file} is damaged. Apply the formula to rebuild it, or delete the "
            "file to leave what it listed on this node."
        )
    return record


def _etcd_data(node: Node) -> str | None:
    """Return the data directory of an etcd member that this formula ran, or None.

    The separate etcd formula uses the same unit name and directory, and its data must stay.
    """
    record = Path(STATE, "etcd-member.json")
    if record.exists() and not (node.runs_etcd and records.is_damaged(record, data_dir=str)):
        return f"{_intact(record, data_dir=str)['data_dir']}/member"
    return f"{node.master.etcd.data_dir}/member" if node.runs_etcd else None


def containers_on(node: Node) -> list[str]:
    """Return the IDs of the containers that Kubernetes created on this node."""
    if node.uses_docker:
        return programs.run("docker", "ps", "--all", "--quiet", "--filter=name=^/k8s_").stdout.split()
    running = node.facts.has_command("ctr") and os.path.exists("/run/containerd/containerd.sock")
    if not running and glob.glob(_TASKS):
        raise Refused(f"Pods may still run on {node.name}, but containerd does not. Start it, and try again.")
    return programs.run(*_CTR, "containers", "list", "--quiet").stdout.split() if running else []


def remove_containers(node: Node, containers: Sequence[str]) -> None:
    """Kill and delete these containers."""
    if containers and node.uses_docker:
        programs.run("docker", "rm", "--force", *containers)
    elif containers:
        # ctr exits with the status of the killed task. If a task survives, the next command fails.
        for task in programs.run(*_CTR, "tasks", "list", "--quiet").stdout.split():
            _attempt(*_CTR, "tasks", "delete", "--force", task)
        programs.run(*_CTR, "containers", "delete", *containers)
        programs.run("systemctl", "restart", "containerd")  # Its CRI plugin lists the pods until it restarts.


def _remove_network() -> None:
    """Remove the pods' network namespaces, and the devices, routes and rules of kube-proxy and the bridge."""
    for file in glob.glob("/run/netns/cni-*"):
        _attempt("ip", "netns", "delete", os.path.basename(file))
    _attempt("/usr/bin/kube-proxy", "--cleanup")
    with contextlib.suppress(*EXPECTED):  # What is left goes with the next reboot.
        bridge_network.remove()


def _attempt(*command: str) -> str:
    """Run a program that may fail or be missing, and return its output."""
    return programs.run(*command, check=False).stdout if shutil.which(command[0]) else ""

"""Puts kubeadm's files of one node aside, and brings them back. Each function can be repeated."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Sequence

from _k8s_formula.api.client import Client
from _k8s_formula.components import plan
from _k8s_formula.containers import runtime
from _k8s_formula.core import disk, programs, records, waiting
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Part
from _k8s_formula.core.paths import ADOPTION, STATE
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.etcd.membership import Ports, listens
from _k8s_formula.operations.kubeadm import installed
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import owned, systemd

ORIGINALS = f"{STATE}/kubeadm"
# The stages of a node. While ADOPTION exists, its API server works with those of kubeadm.
KUBEADM, MOVING, MOVED, ADOPTED = "kubeadm", "moving", "moved", "adopted"

_LIST = f"{ORIGINALS}/paths.json"
_UNIT = "/etc/systemd/system/kubelet.service"
_DROP_INS = f"{_UNIT}.d"
_OVERWRITTEN = (
    *(_UNIT, "/etc/default/kubelet", "/usr/bin/kubelet", "/usr/bin/kubectl"),
    *(runtime.CONFIG, "/etc/crictl.yaml", "/root/.kube/config"),
)
# kubespray's programs would come before the formula's in the PATH.
_SHADOWING = ("/usr/local/bin/kubelet", "/usr/local/bin/kubectl")
_ETCD_PROGRAMS = tuple(f"{etcd_unit.PROGRAMS}/{name}" for name in ("etcd", "etcdctl", "etcdutl"))
# kubespray's timer would write kubeadm's certificates over the formula's.
_RENEWAL = "k8s-certs-renew.timer"
_STOP_SECONDS = 90
_REQUEST_SECONDS = 2


def stage() -> str | None:
    """Return how far this node has come, or None if kubeadm has never set it up."""
    if os.path.exists(ADOPTION):
        return MOVED if Path(ADOPTION).read_text() == MOVED else MOVING
    return KUBEADM if installed.is_present() else ADOPTED if os.path.exists(_LIST) else None


def save(node: Node, planned: Sequence[str]) -> bool:
    """Copy the files that the adoption will replace or remove. Return whether that was still to do."""
    if stage() != KUBEADM:
        return False
    shutil.rmtree(ORIGINALS, ignore_errors=True)
    os.makedirs(ORIGINALS, 0o700)
    paths = [
        *_OVERWRITTEN,
        *_masks(),
        installed.KUBELET_KUBECONFIG,
        *map(installed.manifest, installed.STATIC_PODS),
    ]
    has_etcd_unit = node.runs_etcd and not os.path.exists(installed.manifest("etcd"))
    units = ["etcd"] if has_etcd_unit else []
    if programs.run("systemctl", "is-enabled", _RENEWAL, check=False).status == 0:
        units.append(_RENEWAL)
    if has_etcd_unit:
        paths += _ETCD_PROGRAMS
        paths += [path for path in planned if path.startswith("/etc/systemd/system/etcd.service")]
    paths += [path for path in (*planned, *_SHADOWING) if path not in paths and os.path.lexists(path)]
    for path in filter(os.path.lexists, paths):
        _copy(path, f"{ORIGINALS}{path}")
    os.sync()
    disk.write(_LIST, json.dumps({"paths": paths, "units": units}))
    disk.write(ADOPTION, MOVING)
    return True


def release(node: Node) -> list[str]:
    """Stop the static pods, and take the kubelet's unit from kubeadm. Return what was stopped."""
    stopped = [name for name in installed.STATIC_PODS if os.path.exists(installed.manifest(name))]
    Path(installed.KUBELET_KUBECONFIG).unlink(missing_ok=True)
    ports = {
        name: int(node.release[f"{name} port"]) for name in ("kube-controller-manager", "kube-scheduler")
    }
    # The API server goes before its etcd member, so that it answers the requests that it has begun.
    _stop_pods({"kube-apiserver": node.api_port, **ports} if node.is_master else {}, node.api_address)
    started = [unit.name for unit in systemd.started_units()]
    units = [name for name in _saved().get("units", ()) if name not in started]
    if "etcd" in (*stopped, *units):
        waiting.sleep(_REQUEST_SECONDS)
    for name in units:
        # While etcd stays enabled, systemd notices that the formula has replaced its unit file.
        (systemd.stop if name == "etcd" else systemd.retire)(name)
    _stop_pods({"etcd": Ports().peer} if node.runs_etcd else {}, node.api_address)
    for path in masks_written():
        disk.write(
            path, "# This hides a drop-in of kubeadm, which would replace the kubelet's flags.\n", 0o644
        )
    for path in _SHADOWING if node.is_master else _SHADOWING[:1]:  # The formula gives a worker no kubectl.
        Path(path).unlink(missing_ok=True)
    return [*stopped, *units]


def go_back(node: Node) -> bool:
    """Stop the formula's units, and let kubeadm's files run the node again. Return whether that was to do."""
    if stage() != MOVING:
        return False
    saved = _saved()
    # An etcd that still runs is left alone, because the cluster may be short of another member.
    start = "start" if installed.is_present() else "restart"
    ours = [unit.name for unit in systemd.started_units() if unit.name not in ("kubelet", "containerd")]
    for name in sorted(ours, key=lambda name: name == "etcd"):
        systemd.retire(name)
    for name in plan.PARTS.keys() - {"trust", "system"}:
        owned.prune(name, Part(), services=False)
    for folder in ("started", "settings", "owned", "working", "trials"):
        shutil.rmtree(f"{STATE}/{folder}", ignore_errors=True)
    Path(etcd_unit.local_member(node).record).unlink(missing_ok=True)
    for path in saved["paths"]:
        if os.path.lexists(f"{ORIGINALS}{path}"):
            _copy(f"{ORIGINALS}{path}", path)
        else:
            Path(path).unlink(missing_ok=True)
    systemd.reload()
    for name in saved.get("units", ()):
        programs.run("systemctl", "enable", name)
        programs.run("systemctl", start, "--no-block", name)
    programs.run("systemctl", "restart", "containerd", "kubelet")
    os.unlink(ADOPTION)
    if node.is_master:
        Client(installed.ADMIN_KUBECONFIG, node.local_api_url).wait_ready(2 * _STOP_SECONDS)
    return True


def masks_written() -> list[str]:
    """Return the files with which the adoption has hidden kubeadm's drop-ins."""
    paths = (records.load(_LIST, paths=list) or {}).get("paths", ())
    return [path for path in paths if path.startswith(f"{_DROP_INS}/")]


def _saved() -> dict[str, list[str]]:
    """Return the paths that `save` has copied or found absent, and the units that the adoption stops."""
    record = records.load(_LIST, paths=list)
    if record is None:
        raise Refused(f"{_LIST} is missing or damaged, so the copies of kubeadm's files are not known.")
    return dict(record)


def _masks() -> list[str]:
    """Return the files that hide, or are, the kubelet's drop-ins which set its command."""
    shown = programs.run("systemctl", "show", "--property=DropInPaths", "--value", "kubelet").stdout
    setting = [path for path in shown.split() if "ExecStart=" in Path(path).read_text(errors="replace")]
    return [f"{_DROP_INS}/{os.path.basename(path)}" for path in setting]


def _stop_pods(ports: dict[str, int], address: str) -> None:
    for name in ports:
        Path(installed.manifest(name)).unlink(missing_ok=True)
    started = [unit.name for unit in systemd.started_units()]
    for name, port in ports.items():

        def is_free(port: int = port) -> bool:
            return not (listens(address, port) or listens("127.0.0.1", port))

        if name not in started and not waiting.until(is_free, _STOP_SECONDS):
            raise Refused(
                f"The static pod {name} still listens on port {port} after its manifest was removed."
            )


def _copy(source: str, target: str) -> None:
    """Copy a file or a link by a rename. The kubelet ignores the draft, whose name starts with a dot."""
    draft = Path(target).with_name(f".{os.path.basename(target)}.new")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    shutil.copy2(source, draft, follow_symlinks=False)
    draft.replace(target)

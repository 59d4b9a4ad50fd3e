"""Checks what the kubelet's release needs of the machine's cgroups and container runtime.

A node that runs the release already has shown that it can, so only a move to it is refused.
"""

from __future__ import annotations

from typing import Callable

from _k8s_formula.containers import containerd, runtime
from _k8s_formula.core import releases
from _k8s_formula.pillar.node import Node


def check(node: Node) -> None:
    """Add to a node's findings what would keep its kubelet from starting."""
    if node.facts.cgroup_v1 and not node.facts.noservices:
        _check_cgroup_v1(node)
    if node.release.has("cgroup driver from the runtime"):
        _check_runtime(node)


def _is_moving(node: Node) -> bool:
    return releases.numbers(node.facts.installed_version or "")[1:2] != (node.release.minor,)


def _report(node: Node) -> Callable[[str, str], None]:
    return node.findings.error if _is_moving(node) else node.findings.warn


def _check_cgroup_v1(node: Node) -> None:
    key = f"{node.role}:kubelet:configuration:failCgroupV1"
    fails = node.own.kubelet.switch("fail-cgroupv1", "failCgroupV1")
    advice = "boot the machine with cgroup v2 (systemd.unified_cgroup_hierarchy=1)"
    if fails is True and node.release.has("cgroup v1 deprecated"):
        node.findings.error(key, f"is true, so the kubelet would not start on cgroup v1; {advice}")
    elif fails is None and node.release.has("cgroup v1 may be gone"):
        cause = f"is unset, and the machine has cgroup v1, which 1.{node.release.minor} may no longer run on"
        _report(node)(key, f"{cause}; {advice}, or set this to false if its release notes still allow that")
    elif fails is None and node.release.has("cgroup v1 deprecated"):
        cause = "is unset, and the machine has cgroup v1, which Kubernetes may drop from 1.38 on"
        node.findings.warn(key, f"{cause}; {advice}")


def _check_runtime(node: Node) -> None:
    settings, version = node.common.containerd, None
    key = f"{node.role}:container-runtime-endpoint"
    if runtime.endpoint(node.own.container_runtime_endpoint) == runtime.SOCKET:
        key = "common:containerd:" + ("package" if settings.package and not settings.version else "version")
        offered = node.facts.offered_containerd if settings.package in (None, "containerd") else None
        version = containerd.version(node) or releases.numbers(offered or "")
    need = f"the kubelet of 1.{node.release.minor} needs a runtime that reports its cgroup driver"
    if version and version < (2,):
        advice = f'set kubernetes:common:containerd:version to "{node.release["version containerd"]}"'
        shown = ".".join(map(str, version))
        _report(node)(key, f"{need}, which containerd {shown} cannot; {advice}")
    elif not version and _is_moving(node) and not node.facts.noservices:
        advice = "make sure that it is at least containerd 2.0 or CRI-O 1.28"
        node.findings.warn(key, f"{need}, and the version of this one is not known; {advice}")

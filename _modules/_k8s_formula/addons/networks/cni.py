"""What the networks share: which are on, where their configuration goes, and how their programs arrive."""

from __future__ import annotations

import hashlib
import os
from typing import Any

from _k8s_formula.base import binaries
from _k8s_formula.core import formats
from _k8s_formula.core.parts import Download, File, Object, Part
from _k8s_formula.host import registry
from _k8s_formula.pillar.node import Node

CONF = "/etc/cni/net.d"
MULTUS_CONF = "/etc/cni/multus/net.d"
SYSTEM = "kube-system"
# The first that is on serves every pod that asks for no other.
CARRIERS = ("calico", "bridge", "opencontrail", "flannel", "sriov")
# The newest that Genie and the plugins of MCP's time all speak.
OLD_CNI_VERSION = "0.3.0"
FIRST_FOR_PINNED = 21  # the oldest minor that the pinned manifests of Calico and Multus fit


def wants_multus(node: Node) -> bool:
    return bool(node.network.multus.enabled or node.addons.multus.enabled)


def runs_multus(node: Node) -> bool:
    fits = node.release.minor >= FIRST_FOR_PINNED or node.addons.multus.manifest.source
    return wants_multus(node) and bool(fits)


def carriers(node: Node) -> list[str]:
    """The networks that give pods an interface. Under Multus, SR-IOV is only ever a further one."""
    network = node.network
    chosen = [name for name in CARRIERS if network[name].enabled]
    lacks_default = not chosen or (chosen == ["sriov"] and wants_multus(node))
    if lacks_default and network.bridge.enabled is None and not network.none.enabled:
        return ["bridge", *chosen]
    return chosen


def attached(node: Node) -> list[str]:
    """The networks that a pod gets only by asking Multus."""
    return carriers(node)[1:] if runs_multus(node) else []


def conf_path(node: Node, network: str, name: str) -> str:
    return f"{MULTUS_CONF if network in attached(node) else CONF}/{name}"


def conf(node: Node, network: str, name: str, content: dict[str, Any]) -> File:
    """A CNI configuration. Multus finds an attached network's by the name inside it."""
    named = {**content, "name": network} if network in attached(node) else content
    return File(conf_path(node, network, name), formats.as_json(named))


def host_name(node: Node) -> str:
    return f"{node.name}.{node.own.host.domain}" if node.own.host.domain else node.name


def plugin_path(node: Node, name: str) -> str:
    return f"{binaries.cni_bin_dir(node)}/{name}"


def program(
    node: Node, path: str, *, source: str | None = None, digest: str | None = None, image: str | None = None
) -> Part:
    """A program at `path`: from its address if there is one, or else out of an image."""
    origin, name = source or image, os.path.basename(path)
    if not origin:
        return Part()
    directory = f"{binaries.HOME}/{name}-{hashlib.sha256(origin.encode()).hexdigest()[:12]}"
    if source:
        download = Download(node.url(source), directory, {path: name}, digest)
    else:
        download = Download(registry.address(node.image(origin), plain_http(node)), directory, {path: name})
    return Part(downloads=[download], adopted=[path])


def plain_http(node: Node) -> bool:
    return str(node.common.registry).startswith("http://")


def priority(node: Node, name: str) -> str:
    """A priorityClassName; it is empty where the release has no such classes."""
    return name if node.release.has("priority classes") else ""


def on_masters(node: Node) -> Object:
    """The part of a pod's spec that ties it to the masters, which need not be Ready."""
    role = {"key": node.release["master taint"], "operator": "Exists"}
    required = {"nodeSelectorTerms": [{"matchExpressions": [role]}]}
    return {
        "hostNetwork": True,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
    }


def env(values: dict[str, Any]) -> list[Object]:
    return [{"name": name, "value": str(value)} for name, value in values.items()]


def use_plugin_directory(node: Node, workload: Object) -> None:
    """Points a publisher's workload at this cluster's directory of CNI plugins."""
    for volume in workload["spec"]["template"]["spec"].get("volumes", ()):
        if volume.get("hostPath", {}).get("path") == "/opt/cni/bin":
            volume["hostPath"]["path"] = binaries.cni_bin_dir(node)

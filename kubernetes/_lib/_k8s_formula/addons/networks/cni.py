"""Provides what the pod networks share: which are enabled, their CNI configurations and their programs."""

from __future__ import annotations

import hashlib
import os
from typing import Mapping

from _k8s_formula.containers import registries
from _k8s_formula.core import formats
from _k8s_formula.core.parts import Download, File, Object, Part
from _k8s_formula.core.paths import RELEASES
from _k8s_formula.downloads import binaries, registry
from _k8s_formula.pillar.node import Node

CONF = "/etc/cni/net.d"
MULTUS_CONF = "/etc/cni/multus/net.d"
SYSTEM = "kube-system"
# This is the newest version of the CNI specification that CNI-Genie and MCP's plugins all support.
OLD_CNI_VERSION = "0.3.0"
_NETWORKS = ("calico", "bridge", "opencontrail", "flannel", "sriov")


def multus_is_enabled(node: Node) -> bool:
    """Return whether the pillar enables Multus, as a network or as an addon."""
    return bool(node.network.multus.enabled or node.addons.multus.enabled)


def runs_multus(node: Node) -> bool:
    """Return whether Multus is enabled and has a manifest that works on the Kubernetes release."""
    fits = node.release.has("published network manifests") or node.addons.multus.manifest.source
    return multus_is_enabled(node) and bool(fits)


def networks(node: Node) -> list[str]:
    """Return the enabled networks that give pods an interface. The first is the default network."""
    network = node.network
    chosen = [name for name in _NETWORKS if network[name].enabled]
    # With Multus, SR-IOV alone is not taken as the default network.
    lacks_default = not chosen or (chosen == ["sriov"] and multus_is_enabled(node))
    if lacks_default and network.bridge.enabled is None and not network.none.enabled:
        return ["bridge", *chosen]
    return chosen


def secondary_networks(node: Node) -> list[str]:
    """Return the networks that a pod gets only if it requests them from Multus."""
    return networks(node)[1:] if runs_multus(node) else []


def conf_path(node: Node, network: str, name: str) -> str:
    """Return the path of a network's CNI configuration. The runtime must not see a secondary network's."""
    return f"{MULTUS_CONF if network in secondary_networks(node) else CONF}/{name}"


def conf(node: Node, network: str, name: str, content: Mapping[str, object]) -> File:
    """Return a network's CNI configuration. Multus finds that of a secondary network by its name field."""
    named = {**content, "name": network} if network in secondary_networks(node) else content
    return File(conf_path(node, network, name), formats.as_json(named))


def host_name(node: Node) -> str:
    """Return the name by which Calico and CNI-Genie know the node."""
    return f"{node.name}.{node.own.host.domain}" if node.own.host.domain else node.name


def plugin_path(node: Node, name: str) -> str:
    """Return the path of a CNI plugin."""
    return f"{binaries.cni_bin_dir(node)}/{name}"


def program(
    node: Node, path: str, *, source: str | None = None, digest: str | None = None, image: str | None = None
) -> Part:
    """Return a part that installs a program at `path`, from the URL `source` or else out of an image."""
    origin, name = source or image, os.path.basename(path)
    if not origin:
        return Part()
    directory = f"{RELEASES}/{name}-{hashlib.sha256(origin.encode()).hexdigest()[:12]}"
    if source:
        download = Download(node.url(source), directory, {path: name}, digest)
    else:
        url = registry.address(node.image(origin), registries.lacks_tls(node))
        download = Download(url, directory, {path: name})
    return Part(downloads=[download], adopted=[path])


def on_masters(node: Node) -> Object:
    """Return the fields of a pod's spec that run it on the masters, even while they are not Ready."""
    role = {"key": node.release["master taint"], "operator": "Exists"}
    required = {"nodeSelectorTerms": [{"matchExpressions": [role]}]}
    return {
        "hostNetwork": True,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
    }


def env(values: Mapping[str, object]) -> list[Object]:
    """Return the env list of a container."""
    return [{"name": name, "value": str(value)} for name, value in values.items()]


def use_plugin_directory(node: Node, workload: Object) -> None:
    """Make a workload from a publisher's manifest mount this cluster's directory of CNI plugins."""
    for volume in workload["spec"]["template"]["spec"].get("volumes", ()):
        if volume.get("hostPath", {}).get("path") == "/opt/cni/bin":
            volume["hostPath"]["path"] = binaries.cni_bin_dir(node)

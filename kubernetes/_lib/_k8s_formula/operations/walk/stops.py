"""Decides where an upgrade stops, because a person must first change the network or the runtime.

docs/runbooks/upgrade.rst has the same advice at length.
"""

from __future__ import annotations

from typing import Iterator

from _k8s_formula.addons.networks import calico_common, cni
from _k8s_formula.addons.retired import helm
from _k8s_formula.containers import containerd
from _k8s_formula.core import releases
from _k8s_formula.downloads import binaries
from _k8s_formula.pillar.node import Node


def between(before: Node, after: Node) -> list[str]:
    """Return what must be done before a node goes from one minor release to the next."""
    return [*_calico(before, after), *_retired(before, after), *_runtime(before, after)]


def _loses(before: Node, after: Node, feature: str) -> bool:
    return before.release.has(feature) and not after.release.has(feature)


def _calico(before: Node, after: Node) -> Iterator[str]:
    if not after.network.calico.enabled:
        return
    old, new = (calico_common.version(node, "image") for node in (before, after))
    oldest = after.release.get("oldest calico")
    advice = "move Calico by its own upgrade steps, and name each version in network:calico"
    if old != new:
        yield f"Calico would jump from {_text(old)} to the release's default, {_text(new)}; {advice}"
    elif oldest != before.release.get("oldest calico") and new < releases.numbers(oldest):
        yield f"Calico {_text(new)} is too old for that release, which needs {oldest} or later; {advice}"


def _retired(before: Node, after: Node) -> Iterator[str]:
    has_tiller = before.is_master and helm.ADDON.enabled(before) and helm.ADDON.templates(before)
    if has_tiller and _loses(before, after, "beta workloads"):
        yield (
            "Helm 2 stores API versions that are removed in that release; update the charts, "
            "convert the releases with helm-2to3, and unset common:addons:helm:tiller_image"
        )
    if after.network.opencontrail.enabled and _loses(before, after, "insecure port"):
        yield (
            "OpenContrail's controller needs the insecure port, which that release removes; "
            "move the cluster to another network, and delete every pod so that it gets a new address"
        )
    if after.network.genie.enabled and _loses(before, after, "beta CRDs"):
        yield (
            "CNI-Genie is archived, and Multus can replace it from 1.21 on; "
            "enable network:multus in its place, and change the pods that have the annotation cni"
        )
    if after.addons.virtlet.enabled and _loses(before, after, "criproxy"):
        yield (
            "Virtlet cannot run on that release; "
            "move the virtual machines to the kubevirt addon, and disable Virtlet"
        )


def _runtime(before: Node, after: Node) -> Iterator[str]:
    if before.uses_docker and not (after.uses_docker or after.own.container_runtime_endpoint):
        yield (
            "that release's kubelet cannot use Docker; set common:containerd:enabled to true, "
            "and change the pods that mount Docker's socket"
        )
    if not _loses(before, after, "containerd before 1.6"):
        return
    found = containerd.version(after)
    if found and found < (1, 6) and not after.own.container_runtime_endpoint:
        yield (
            f"containerd {_text(found)} is too old for that release; "
            "name a package of 1.6 or later in common:containerd:package, or remove that key"
        )
    plugins = next(item.directory for item in binaries.downloads(after) if item.links_into)
    if "bridge" in cni.networks(after) and (releases.version_in(plugins) or "").startswith("0."):
        yield (
            "the bridge network needs CNI plugins 1.0 or later on that release; "
            "set common:cni:plugins:version, and remove the source and the hash there"
        )


def _text(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))

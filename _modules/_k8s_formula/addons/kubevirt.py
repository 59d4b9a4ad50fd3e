"""KubeVirt. Its manifest is built at each release and is in no source tree, so the pillar gives the hash."""

from __future__ import annotations

from _k8s_formula.addons.framework import build, images
from _k8s_formula.addons.framework.addon import Addon, Pin, pinned
from _k8s_formula.core.parts import Object
from _k8s_formula.host import downloads
from _k8s_formula.pillar.node import Node

_OPERATOR = "https://github.com/kubevirt/kubevirt/releases/download/v{}/kubevirt-operator.yaml"


def _pin(node: Node) -> Pin:
    version = images.value(node, "version kubevirt")
    return pinned(node.addons.kubevirt.manifest, Pin(version and _OPERATOR.format(version), None, "kubevirt"))


def _missing(node: Node) -> str | None:
    pin = _pin(node)
    return "source" if not pin.source else None if pin.is_trusted else "hash"


def _with_images(node: Node, objects: list[Object]) -> list[Object]:
    """The operator derives the other images from variables that name its own."""
    given = {"VIRT_OPERATOR_IMAGE": node.addons.kubevirt.image, "OPERATOR_IMAGE": node.addons.kubevirt.image}
    for workload in build.workloads(objects):
        for container in build.containers(workload):
            for variable in container.get("env", ()):
                if variable["name"].endswith("_IMAGE") and variable.get("value"):
                    variable["value"] = node.image(given.get(variable["name"]) or variable["value"])
    return objects


def check(node: Node) -> None:
    if node.addons.kubevirt.enabled and (missing := _missing(node)):
        wanted = _pin(node).source or "the kubevirt-operator.yaml of a KubeVirt that supports this release"
        cause = f"is unset, so KubeVirt is not deployed; give the {missing} of {wanted}"
        node.findings.warn(f"common:addons:kubevirt:manifest:{missing}", downloads.shown(cause))


ROW = Addon(
    "kubevirt",
    enabled=lambda node: node.addons.kubevirt.enabled and not _missing(node),
    settings=lambda node: node.addons.kubevirt,
    pin=_pin,
    adapt=_with_images,
    templates=lambda node: [] if node.addons.kubevirt.operator_only else ["kubevirt.yaml"],
)

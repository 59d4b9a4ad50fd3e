"""Lists the parts of a node and decides each. The sls files put them in order; `make plan` prints them."""

from __future__ import annotations

import functools
import operator
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import k8s_addons
from _k8s_formula import minion
from _k8s_formula.addons import catalog, directory
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.addons.retired import virtlet
from _k8s_formula.components import (
    access,
    addon_manager,
    apiserver,
    balancer,
    controllers,
    kube_proxy,
    kubelet,
    maintenance,
    node_agent,
    virtual_address,
)
from _k8s_formula.containers import runtime
from _k8s_formula.control import branches
from _k8s_formula.core.parts import Part
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import trust
from _k8s_formula.downloads import binaries
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.host import system
from _k8s_formula.pillar.node import Node


class PartDefinition(NamedTuple):
    """Which nodes have a part, and the function that decides what is in it."""

    applies: Callable[[Node], bool]
    decide: Callable[[Node, Files], Part]
    pruned: bool = True  # This is false for keys and etcd, whose files are never deleted automatically.
    # The subparts of the part that have an sls of their own, by the name of that sls.
    subparts: Callable[[Node, Files], Mapping[str, Part]] = lambda node, files: {}


def _addon_support_subparts(node: Node, files: Files) -> dict[str, Part]:
    return {"virtlet-apparmor": virtlet.apparmor_part(node, files)}


def _exporter_part(node: Node, files: Files) -> Part:
    if not node.common.metrics.enabled:
        return Part()
    from _k8s_formula.components import exporter  # A run without metrics does not load their code.

    return exporter.part(node, files)


_every_node = operator.attrgetter("is_node")
_masters = operator.attrgetter("is_master")

PARTS = {
    "system": PartDefinition(_every_node, system.part),
    "binaries": PartDefinition(_every_node, binaries.part),
    "trust": PartDefinition(_every_node, trust.part, pruned=False),
    "addon-support": PartDefinition(_every_node, catalog.node_part, subparts=_addon_support_subparts),
    "etcd": PartDefinition(_masters, etcd_unit.part, pruned=False),
    "apiserver": PartDefinition(_masters, apiserver.part),
    "vip": PartDefinition(_masters, virtual_address.part),
    "controller-manager": PartDefinition(_masters, controllers.controller_manager_part),
    "scheduler": PartDefinition(_masters, controllers.scheduler_part),
    "access": PartDefinition(_masters, access.part),
    "addons": PartDefinition(_masters, functools.partial(directory.part, place=k8s_addons.placement_of)),
    "reconciler": PartDefinition(_masters, addon_manager.part),
    "maintenance": PartDefinition(_masters, maintenance.part),
    "runtime": PartDefinition(_every_node, runtime.part),
    "network": PartDefinition(_every_node, pod_networks.part, subparts=pod_networks.parts),
    "balancer": PartDefinition(_every_node, balancer.part),
    "kubelet": PartDefinition(_every_node, kubelet.part),
    "kube-proxy": PartDefinition(_every_node, kube_proxy.part),
    "agent": PartDefinition(_every_node, node_agent.part),
    "exporter": PartDefinition(_every_node, _exporter_part),
    **{name: PartDefinition(*row) for name, row in branches.PARTS.items()},
}
# These move first in an upgrade. The others stay at the kubelet's release until the node is drained.
_WITH_THE_CONTROL_PLANE = (
    *("system", "binaries", "trust", "addon-support", "etcd"),
    *("apiserver", "vip", "access", "controller-manager", "scheduler", "exporter"),
)


def applies(node: Node, name: str) -> bool:
    """Return whether a node has a part. While its pillar has errors, it has none."""
    return not node.findings.errors and PARTS[name].applies(node)


def part(node: Node, files: Files, name: str) -> Part:
    """Decide one part. With the grain `noservices`, only its files, links and certificates are left."""
    decided = PARTS[name].decide(_at_its_release(node, name), files)
    if node.facts.noservices:
        return decided._replace(
            packages=(), kernel_modules=(), sysctls=(), downloads=(), units=(), objects=()
        )
    return decided


def _at_its_release(node: Node, name: str) -> Node:
    return node if name in _WITH_THE_CONTROL_PLANE else node.of_kubelet


def summary(node: Node, files: Files) -> dict[str, Part]:
    """Decide every part that a node has, and return them by name."""
    return {name: part(node, files, name) for name in PARTS if applies(node, name)}


def in_this_job(name: str) -> Part:
    """Return a part of this minion. It is decided once in a Salt job."""
    decided = _decided()
    if name not in decided:
        decided[name] = part(minion.valid_node(), minion.files(), name)
    return decided[name]


def decided_so_far() -> list[Part]:
    """Return the parts that this Salt job has asked for, each after those that its units rely on."""
    decided = _decided()
    return [decided[name] for name in PARTS if name in decided]


def _decided() -> dict[str, Part]:
    return minion.once("parts", dict)


def subpart(name: str, wanted: str) -> Part:
    """Return a part with only the files, links and units of one subpart. "shared" has the rest."""
    subparts = minion.once(
        f"subparts {name}",
        lambda: PARTS[name].subparts(_at_its_release(minion.valid_node(), name), minion.files()),
    )

    def chosen(items: Sequence[Any]) -> list[Any]:
        owned = [
            (key, item) for key, its in subparts.items() for item in (*its.files, *its.links, *its.units)
        ]
        return [one for one in items if next((key for key, item in owned if item == one), "shared") == wanted]

    whole = in_this_job(name)
    return whole._replace(files=chosen(whole.files), links=chosen(whole.links), units=chosen(whole.units))

"""All the parts of a node. The sls files order them; `make plan` prints them."""

from __future__ import annotations

import functools
import operator
from typing import Callable, NamedTuple

import k8s_addons
from _k8s_formula import minion
from _k8s_formula.addons import catalog, directory
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.base import binaries, etcd_unit, runtime, system, trust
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
)
from _k8s_formula.control import branches
from _k8s_formula.core.parts import Part
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node


class PartDefinition(NamedTuple):
    applies: Callable[[Node], bool]
    decide: Callable[[Node, Files], Part]
    pruned: bool = True  # false where a removal could not be undone


_every_node = operator.attrgetter("is_node")
_masters = operator.attrgetter("is_master")

PARTS = {
    "system": PartDefinition(_every_node, system.part),
    "binaries": PartDefinition(_every_node, binaries.part),
    "trust": PartDefinition(_every_node, trust.part, pruned=False),
    "addon-support": PartDefinition(_every_node, catalog.node_part),
    "etcd": PartDefinition(_masters, etcd_unit.part, pruned=False),
    "apiserver": PartDefinition(_masters, apiserver.part),
    "controller-manager": PartDefinition(_masters, controllers.controller_manager_part),
    "scheduler": PartDefinition(_masters, controllers.scheduler_part),
    "access": PartDefinition(_masters, access.part),
    "addons": PartDefinition(_masters, functools.partial(directory.part, place=k8s_addons.placement_of)),
    "reconciler": PartDefinition(_masters, addon_manager.part),
    "maintenance": PartDefinition(_masters, maintenance.part),
    "runtime": PartDefinition(_every_node, runtime.part),
    "network": PartDefinition(_every_node, pod_networks.part),
    "balancer": PartDefinition(_every_node, balancer.part),
    "kubelet": PartDefinition(_every_node, kubelet.part),
    "kube-proxy": PartDefinition(_every_node, kube_proxy.part),
    "agent": PartDefinition(_every_node, node_agent.part),
    **{name: PartDefinition(*row) for name, row in branches.PARTS.items()},
}


def applies(node: Node, name: str) -> bool:
    return not node.findings.errors and PARTS[name].applies(node)


def part(node: Node, files: Files, name: str) -> Part:
    """What a run does for one part. Under `noservices` that is its files alone."""
    decided = PARTS[name].decide(node, files)
    if node.facts.noservices:
        return decided._replace(
            packages=(), kernel_modules=(), sysctls=(), downloads=(), units=(), objects=()
        )
    return decided


def summary(node: Node, files: Files) -> dict[str, Part]:
    """Every part that this node has, by name."""
    return {name: part(node, files, name) for name in PARTS if applies(node, name)}


def in_this_job(name: str) -> Part:
    """Return a part of this minion. It is decided once in a Salt job."""
    node, parts = minion.valid_node(), minion.decided_parts()
    if name not in parts:
        parts[name] = part(node, minion.files(), name)
    return parts[name]

"""Placement: which addons there are, where their pods may run, and how nodes are labelled and tainted."""

from __future__ import annotations

from typing import Any

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.addons import catalog, directory
from _k8s_formula.addons.directory import Placement
from _k8s_formula.addons.framework import build
from _k8s_formula.api import object_data
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar.node import Node

__load__ = ("tolerations", "node_labels", "node_taints", "enabled", "manifests")

_ROLE = "node-role.kubernetes.io/"
_MASTER_TAINTS = (_ROLE + "master", _ROLE + "control-plane")
_VIRTLET = {"extraRuntime": "virtlet"}

# OpenContrail gives masters no pod network, so these would not work there.
_ON_MASTERS_UNLESS_CONTRAIL = (
    "coredns",
    "coredns-etcd",
    "externaldns",
    "dns",
    "dns-autoscaler",
    "netchecker",
)
_ON_MASTERS = ("cloudprovider",)
_ALSO_TOLERATED = {
    "coredns": "CriticalAddonsOnly",
    "dns": "CriticalAddonsOnly",
    "cloudprovider": "node.cloudprovider.kubernetes.io/uninitialized",  # which it alone takes off
}


@minion.command
def tolerations(addon: str) -> list[dict[str, Any]]:
    """The tolerations of an addon's pods.

    CLI example: ``salt ctl01 k8s_addons.tolerations coredns``
    """
    node = minion.valid_node()
    return tolerations_of(node, _known(node, addon))


@minion.command
def node_labels() -> dict[str, str]:
    """The labels that this node asks for.

    CLI example: ``salt '*' k8s_addons.node_labels``
    """
    return labels_of(minion.valid_node())


@minion.command
def node_taints() -> list[dict[str, str]]:
    """The taints that this node asks for.

    CLI example: ``salt '*' k8s_addons.node_taints``
    """
    return taints_of(minion.valid_node())


@minion.command
def enabled() -> list[str]:
    """The names of the addons that are deployed.

    CLI example: ``salt ctl01 k8s_addons.enabled``
    """
    return catalog.enabled_in(minion.valid_node())


@minion.command
def manifests(addon: str | None = None) -> list[Object]:
    """The API objects of one addon or of all, with Secret data masked.

    CLI example: ``salt ctl01 k8s_addons.manifests coredns``
    """
    node, files = minion.valid_node(), minion.files()
    return [
        object_data.masked(item)
        for item in directory.objects_of(node, files, placement_of, addon and _known(node, addon))
    ]


def _known(node: Node, addon: str) -> str:
    names, name = catalog.rows(node), str(addon).lower()
    if name not in names:
        raise Refused(f"There is no addon {addon!r}. There are: {', '.join(sorted(names))}.")
    return name


def placement_of(node: Node, addon: str) -> Placement:
    keeps_off_masters = catalog.rows(node)[addon].settings(node).get("tolerate_masters") is False
    removed = _MASTER_TAINTS if keeps_off_masters else ()
    return Placement(tolerations_of(node, addon), node_selector_of(node, addon), removed)


def tolerations_of(node: Node, addon: str) -> list[dict[str, Any]]:
    settings = catalog.rows(node)[addon].settings(node)
    on_masters = settings.get("tolerate_masters")
    if on_masters is None:
        on_masters = addon in _ON_MASTERS or (
            addon in _ON_MASTERS_UNLESS_CONTRAIL and not node.network.opencontrail.enabled
        )
    master = [{"key": node.release["master taint"], "effect": "NoSchedule"}] if on_masters else []
    also = [{"key": _ALSO_TOLERATED[addon], "operator": "Exists"}] if addon in _ALSO_TOLERATED else []
    further = [
        {field: value for field, value in toleration.items() if value is not None}
        for toleration in settings.get("tolerations", ())
    ]
    return build.without_repeats([*master, *also, *further])


def node_selector_of(node: Node, addon: str) -> dict[str, str]:
    own: dict[str, str] = {}
    if addon == "virtlet":
        own = _VIRTLET
    elif addon == "cloudprovider":
        own = dict([_master_roles(node).popitem()])
    return {**catalog.rows(node)[addon].settings(node).get("node_selector", {}), **own}


def labels_of(node: Node) -> dict[str, str]:
    if node.is_master:
        return {**_master_roles(node), **node.own.labels}
    if not node.is_pool:
        return {}
    virtlet = _VIRTLET if node.addons.virtlet.enabled else {}
    return {_ROLE + "node": "true", **virtlet, **node.own.labels}


def taints_of(node: Node) -> list[dict[str, str]]:
    unschedulable = node.master.unschedulable
    if unschedulable is None:
        unschedulable = node.conventions.taints_single_master or len(node.masters) > 1
    master = (
        [{"key": node.release["master taint"], "effect": "NoSchedule"}]
        if node.is_master and unschedulable
        else []
    )
    return list({(taint["key"], taint["effect"]): taint for taint in (*master, *node.own.taints)}.values())


def _master_roles(node: Node) -> dict[str, str]:
    return {_ROLE + role: "true" if role == "master" else "" for role in node.release["master roles"].split()}

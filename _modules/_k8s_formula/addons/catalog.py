"""The table of addons. An addon is a folder below kubernetes/files/kube-addons and a row here."""

from __future__ import annotations

from typing import Any

from _k8s_formula.addons import cloudprovider, custom, dns, insight, kubevirt, storage, traffic
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.addons.retired import others, virtlet
from _k8s_formula.core.parts import Part, join
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema import root

# The whole schema: the formula's own keys, and those that the addons declare.
PILLAR = root.PILLAR.extended("common:addons", {})

ROWS = (
    *pod_networks.ADDONS,
    *dns.ROWS,
    cloudprovider.ROW,
    *traffic.ROWS,
    *insight.ROWS,
    *storage.ROWS,
    kubevirt.ROW,
    virtlet.ROW,
    *others.ROWS,
)

# These also speak of what the pillar asks for and does not get.
_CHECKS = (
    dns.check,
    insight.check,
    kubevirt.check,
    others.check,
)


def rows(node: Node) -> dict[str, Addon]:
    return {row.name: row for row in (*ROWS, *custom.rows(node))}


def enabled(node: Node) -> list[Addon]:
    return [row for row in rows(node).values() if row.enabled(node)]


def check(node: Node) -> None:
    for each in _CHECKS if node.is_master else ():
        each(node)
    for row in enabled(node):
        row.check(node)
        _check_tolerations(node, row)


def _check_tolerations(node: Node, row: Addon) -> None:
    for toleration in row.settings(node).get("tolerations", ()):
        exists = toleration.get("operator") == "Exists"
        if toleration.get("value") if exists else not toleration.get("key"):
            cause = "a toleration needs a key, or operator Exists and no value"
        elif toleration.get("tolerationSeconds") is not None and toleration.get("effect") != "NoExecute":
            cause = "tolerationSeconds needs the effect NoExecute"
        else:
            continue
        node.findings.error("common:addons", f"in the tolerations of {row.name}, {cause}")


def enabled_in(node: Node) -> list[str]:
    return [row.name for row in enabled(node)]


def program_flags(node: Node, program: str) -> dict[str, Any]:
    """Flags that the enabled addons need from a Kubernetes program."""
    return {flag: value for row in enabled(node) for flag, value in row.flags(node, program).items()}


def node_part(node: Node, files: Files) -> Part:
    """What the enabled addons need on the node itself."""
    return join(Part(), *(row.node_part(node, files) for row in enabled(node)))

"""Lists the parts of kubernetes:control and kubernetes:client, and checks their keys."""

from __future__ import annotations

import functools
from typing import Callable

from _k8s_formula.control import client_settings
from _k8s_formula.core.parts import Part
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.declarations import MapOf
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.control import Control
from _k8s_formula.units import owned


def check(node: Node) -> None:
    """Add what is wrong with kubernetes:control and kubernetes:client to the node's findings."""
    if node.findings.errors:
        return  # a required value may be None, which these checks do not expect
    if control := _enabled_control(node):
        from _k8s_formula.control import validation

        validation.check(node, control)
    client_settings.check(node)


def _enabled_control(node: Node) -> Control | None:
    control = node.settings.control
    return control if control and control.enabled else None


def _applies(branch: str, node: Node) -> bool:
    control = _enabled_control(node)
    # A branch that was removed from the pillar still has files and objects to delete.
    return control is not None and (
        branch in control.given or node.facts.exists(owned.record_path(f"control-{branch}"))
    )


def _part(branch: str, node: Node, files: Files) -> Part:
    from _k8s_formula.control import branch_objects

    return branch_objects.part(branch, node, files)


# For each part: whether a node has it, and the function that builds it.
PARTS: dict[str, tuple[Callable[[Node], bool], Callable[[Node, Files], Part]]] = {
    **{
        f"control-{branch}": (functools.partial(_applies, branch), functools.partial(_part, branch))
        for branch, declaration in Control.declarations.items()
        if isinstance(declaration, MapOf)
    },
    **client_settings.PARTS,
}

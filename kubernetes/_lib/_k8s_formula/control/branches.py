"""Builds one part for each branch of kubernetes:control, such as role or service."""

from __future__ import annotations

import functools
from typing import Callable, Iterator

from _k8s_formula.control import client_settings, other_formulas
from _k8s_formula.control.manifests import BRANCHES, Manifest, config_map, is_enabled
from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Object, ObjectSet, Part
from _k8s_formula.core.paths import STATE
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.control import Control

ROOT = "/srv/kubernetes"
# The branches in which an entry with ``enabled: false`` gives fewer objects, or none.
_SWITCHABLE = ("configmap", "secret", "service", "ingress")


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
        branch in control.given or node.facts.exists(f"{STATE}/owned/control-{branch}.json")
    )


def _part(branch: str, node: Node, files: Files) -> Part:
    control = node.settings.control
    if control is None:
        return Part()
    manifests = list(_manifests(branch, control, node, files))
    as_directories = branch == "configmap" and control.config_type.lower() == "default"
    texts = {}
    for manifest in manifests:
        if as_directories:
            directory = manifest.path[: -len(".yml")]
            texts.update({f"{directory}/{key}": text for key, text in manifest.body.get("data", {}).items()})
        elif manifest.wanted:
            texts[manifest.path] = formats.as_yaml(manifest.body)
    objects = ObjectSet(
        f"control-{branch}",
        present=[manifest.body for manifest in manifests if manifest.applied and manifest.wanted],
        absent=[manifest.body for manifest in manifests if manifest.applied and not manifest.wanted],
        switched_off=[
            *(manifest.body for manifest in manifests if not manifest.applied),
            *_of_disabled_entries(branch, control, node),
        ],
    )
    return Part(
        # Passwords are common in variables and ConfigMaps, so every file is treated as a secret.
        files=[File(f"{ROOT}/{path}", text, secret=True, bulk=True) for path, text in texts.items()],
        objects=[objects] if node.is_master else [],
    )


def _of_disabled_entries(branch: str, control: Control, node: Node) -> Iterator[Object]:
    """Yield the objects that the disabled entries would give if they were enabled."""
    for key, entry in control[branch].items() if branch in _SWITCHABLE else ():
        if not is_enabled(node, entry.enabled):
            enabled = type(entry)({**entry, "enabled": True})
            yield from (manifest.body for manifest in BRANCHES[branch](node, key, enabled))


def _manifests(branch: str, control: Control, node: Node, files: Files) -> Iterator[Manifest]:
    if branch == "configmap":
        for key, entry in control.configmap.items():
            if entry.enabled:
                yield from config_map(node, key, entry, other_formulas.config_files(node, files, entry))
        return
    if branch == "service":  # these come first, so that an entry of the pillar overrides a file of theirs
        yield from other_formulas.published_workloads(node, files)
    for key, entry in control[branch].items():
        yield from BRANCHES[branch](node, key, entry)


# For each part: whether a node has it, and the function that builds it.
PARTS: dict[str, tuple[Callable[[Node], bool], Callable[[Node, Files], Part]]] = {
    **{
        f"control-{branch}": (functools.partial(_applies, branch), functools.partial(_part, branch))
        for branch in BRANCHES
    },
    **client_settings.PARTS,
}

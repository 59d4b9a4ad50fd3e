"""Builds the part of one branch of kubernetes:control, such as role or service."""

from __future__ import annotations

from typing import Iterator

from _k8s_formula.control import other_formulas
from _k8s_formula.control.manifests import BRANCHES, Manifest, config_map
from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Object, ObjectSet, Part
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.control import Control

ROOT = "/srv/kubernetes"
# The branches in which an entry with ``enabled: false`` gives fewer objects, or none.
_SWITCHABLE = ("configmap", "secret", "service", "ingress")


def part(branch: str, node: Node, files: Files) -> Part:
    """Return the manifests of a branch as files and, on a master, as a set of objects."""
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
        if not node.conventions.is_enabled(entry.enabled):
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

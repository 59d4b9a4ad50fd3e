"""The parts of kubernetes:control, one for each of its branches, and those of kubernetes:client."""

from __future__ import annotations

import functools
from typing import Callable, Iterator

from _k8s_formula.control import client_settings, other_formulas, validation
from _k8s_formula.control.manifests import BRANCHES, Manifest
from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, ObjectSet, Part
from _k8s_formula.core.paths import STATE
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node

ROOT = "/srv/kubernetes"


def check(node: Node) -> None:
    if node.findings.errors:
        return  # a value that could not be read stands at None
    if _is_enabled(node):
        validation.check(node)
    client_settings.check(node)


def _is_enabled(node: Node) -> bool:
    return bool(node.settings.control and node.settings.control.enabled)


def _applies(branch: str, node: Node) -> bool:
    """A branch that has gone from the pillar still has its last objects to prune."""
    return _is_enabled(node) and (
        branch in node.settings.control.given or node.facts.exists(f"{STATE}/owned/control-{branch}.json")
    )


def _part(branch: str, node: Node, files: Files) -> Part:
    manifests = list(_manifests(branch, node, files))
    as_folders = branch == "configmap" and node.settings.control.config_type.lower() == "default"
    texts = {}
    for path, body, _, wanted in manifests:
        if as_folders:
            texts.update(
                {f"{path[: -len('.yml')]}/{name}": text for name, text in body.get("data", {}).items()}
            )
        elif wanted:
            texts[path] = formats.as_yaml(body)
    applied = ObjectSet(
        f"control-{branch}",
        present=[each.body for each in manifests if each.applied and each.wanted],
        absent=[each.body for each in manifests if each.applied and not each.wanted],
    )
    return Part(
        # Passwords are common in variables and config maps, so every file is treated as a secret.
        files=[File(f"{ROOT}/{path}", text, secret=True, bulk=True) for path, text in texts.items()],
        objects=[applied] if node.is_master else [],
    )


def _manifests(branch: str, node: Node, files: Files) -> Iterator[Manifest]:
    if branch == "service":  # first, so that the pillar wins a file that both claim
        yield from other_formulas.published_workloads(node, files)
    for name, item in node.settings.control[branch].items():
        if branch == "configmap" and item.enabled:
            item = type(item)(item, data={**other_formulas.config_files(node, files, item), **item.data})
        yield from BRANCHES[branch](node, name, item)


PARTS: dict[str, tuple[Callable[[Node], bool], Callable[[Node, Files], Part]]] = {
    **{
        f"control-{branch}": (functools.partial(_applies, branch), functools.partial(_part, branch))
        for branch in BRANCHES
    },
    **client_settings.PARTS,
}

"""Keeps the files of an addon that has vanished from the pillar, so that its objects are not pruned."""

from __future__ import annotations

import functools
import operator
import os
from typing import Iterator, Mapping

from _k8s_formula.addons import catalog
from _k8s_formula.api import apply, brake, manifest_files
from _k8s_formula.core import records
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import ADDONS
from _k8s_formula.pillar.declarations import Section
from _k8s_formula.pillar.node import Node

_CUSTOM = "custom-"
_NETWORKS = ("calico", "flannel")


def kept(node: Node, wanted: Mapping[str, list[Object]]) -> tuple[dict[str, list[Object]], list[str]]:
    """Return the objects to keep by path, and a message for each vanished addon.

    `wanted` holds the objects of the enabled addons by path. An object that has moved there is not kept.
    """
    if node.facts.noservices or not node.master.pruning.brake:
        return {}, []
    folders = {_folder(path) for path in wanted if not path.endswith("/namespace.yaml")}
    left = [path for path in _recorded(node) if path not in wanted and _folder(path) not in folders]
    declared = apply.preview(item for objects in wanted.values() for item in objects) if left else {}
    files, problems = {}, []
    for name in sorted({_folder(path) for path in left}):
        if not (key := _missing_key(node, name)):
            continue
        found = {
            path: [item for item in _objects(node, path) if not apply.preview([item]).keys() & declared]
            for path in left
            if _folder(path) == name
        }
        if names := apply.preview(item for objects in found.values() for item in objects):
            files.update({path: objects for path, objects in found.items() if objects})
            problems.append(
                f"The addon {name} has vanished from the pillar, so pruning of its objects is held back: "
                f"{', '.join(names)}. To keep them, restore kubernetes:{key}. "
                f"To delete them, set kubernetes:{key}:enabled to false. "
                "Setting master:pruning:brake to false turns this check off."
            )
    return files, problems


def _missing_key(node: Node, name: str) -> str | None:
    """Return the pillar key of an addon that is off only because the pillar does not mention it."""
    addon = catalog.by_name(node).get(name)
    if name.startswith(_CUSTOM):
        is_switched_off = addon and not addon.enabled(node)
        return None if is_switched_off else f"common:addons:custom:{name[len(_CUSTOM) :]}"
    if name in _NETWORKS:
        return None if "enabled" in node.network[name].given else f"master:network:{name}"
    for key in addon.keys if addon else ():
        section = functools.reduce(operator.getitem, key.split(":"), node.settings)
        if (
            isinstance(section, Section)
            and section.get("enabled") is False
            and "enabled" not in section.given
        ):
            return key
    return None


def _recorded(node: Node) -> list[str]:
    record = records.parse(node.facts.read(brake.RECORD), paths=list)
    return list(record["paths"]) if record else []


def _folder(path: str) -> str:
    return os.path.dirname(os.path.relpath(path, ADDONS))


def _objects(node: Node, path: str) -> Iterator[Object]:
    try:
        yield from manifest_files.parse(node.facts.read(path) or "")
    except ValueError:
        return

"""Keeps the files of an addon that has vanished from the pillar, so that its objects are not pruned."""

from __future__ import annotations

import os
from typing import List, Mapping, NamedTuple

from _k8s_formula.addons import catalog, storageclass
from _k8s_formula.addons.framework import build
from _k8s_formula.api import apply, brake, manifest_files
from _k8s_formula.core import formats, records
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import ADDONS
from _k8s_formula.pillar.declarations import Section
from _k8s_formula.pillar.node import Node

_CUSTOM = "custom-"
_NETWORKS = {
    "calico": "calico",
    "flannel": "flannel",
    "multus": "multus",
    "contrail": "opencontrail",
    "contrail-network-controller": "opencontrail",
}
_STORAGE_CLASSES = f"{ADDONS}/storageclass/{build.OBJECTS}"
_BRAKE = "Setting master:pruning:brake to false turns this check off."

_ByPath = Mapping[str, List[Object]]


class _Switch(NamedTuple):
    """The key that turns an addon off, and the value that does so."""

    branch: str
    name: str = "enabled"
    off: str = "false"


_SWITCHES = {
    "helm": _Switch("common:addons:helm"),
    "glusterfs": _Switch("master:storage", "engine", "none"),
    "metrics": _Switch("common:metrics"),
    "monitoring": _Switch("common:monitoring", "backend", "none"),
}


def kept(node: Node, wanted: _ByPath) -> tuple[dict[str, list[Object]], list[str]]:
    """Return the objects to keep by path, and a message for each vanished addon.

    `wanted` holds the objects of the enabled addons by path. An object that has moved there is not kept.
    """
    if node.facts.noservices or not node.master.pruning.brake:
        return {}, []
    folders = {_folder(path) for path in wanted if not path.endswith("/namespace.yaml")}
    left = [path for path in _recorded(node) if path not in wanted and _folder(path) not in folders]
    files, problems = _storage_classes(node, wanted)
    for name in sorted({_folder(path) for path in left}):
        if not (switch := _missing_switch(node, name)):
            continue
        found = {path: _unwanted(_objects(node, path), wanted) for path in left if _folder(path) == name}
        if names := apply.preview(item for objects in found.values() for item in objects):
            files.update({path: objects for path, objects in found.items() if objects})
            problems.append(
                f"The addon {name} has vanished from the pillar, so pruning of its objects is held back: "
                f"{', '.join(names)}. To keep them, restore kubernetes:{switch.branch}. "
                f"To delete them, set kubernetes:{switch.branch}:{switch.name} to {switch.off}. {_BRAKE}"
            )
    return files, problems


def _missing_switch(node: Node, name: str) -> _Switch | None:
    """Return the key of an addon that is off only because the pillar does not mention it."""
    addon = catalog.by_name(node).get(name)
    if name.startswith(_CUSTOM):
        is_switched_off = addon and not addon.enabled(node)
        return None if is_switched_off else _Switch(f"common:addons:custom:{name[len(_CUSTOM) :]}")
    if network := _NETWORKS.get(name):
        sections = [node.network[network], *([node.addons.multus] if name == "multus" else [])]
        is_mentioned = any("enabled" in each.given for each in sections)
        return None if is_mentioned else _Switch(f"master:network:{network}")
    if switch := _SWITCHES.get(name):
        section = formats.below(node.settings, *switch.branch.split(":"))
        return None if switch.name in section.given else switch
    for key in addon.keys if addon else ():
        section = formats.below(node.settings, *key.split(":"))
        if (
            isinstance(section, Section)
            and section.get("enabled") is False
            and "enabled" not in section.given
        ):
            return _Switch(key)
    return None


def _storage_classes(node: Node, wanted: _ByPath) -> tuple[dict[str, list[Object]], list[str]]:
    """Do what `kept` does for each storage class. They share one file, and each has a switch of its own."""
    on_disk = _objects(node, _STORAGE_CLASSES) if _STORAGE_CLASSES in _recorded(node) else []
    mentioned = storageclass.names(node) if on_disk else ()
    missing = [item for item in on_disk if item["kind"] == "StorageClass" and _name(item) not in mentioned]
    classes = _unwanted(missing, wanted)
    needed = {item.get("parameters", {}).get("userSecretName") for item in classes}
    secrets = [item for item in on_disk if item["kind"] == "Secret" and _name(item) in needed]
    held = [*_unwanted(secrets, wanted), *classes]
    return {_STORAGE_CLASSES: [*wanted.get(_STORAGE_CLASSES, ()), *held]} if held else {}, [
        f"The class {name} of the addon storageclass has vanished from the pillar, so its pruning is held "
        f"back. To delete it, set kubernetes:common:addons:storageclass:{name}:enabled to false. {_BRAKE}"
        for name in map(_name, classes)
    ]


def _unwanted(found: list[Object], wanted: _ByPath) -> list[Object]:
    """Return the objects that no enabled addon declares."""
    declared = apply.preview(item for objects in wanted.values() for item in objects) if found else {}
    return [item for item in found if not apply.preview([item]).keys() & declared]


def _name(item: Object) -> str:
    return str(item["metadata"]["name"])


def _recorded(node: Node) -> list[str]:
    record = records.parse(node.facts.read(brake.RECORD), paths=list)
    return list(record["paths"]) if record else []


def _folder(path: str) -> str:
    return os.path.dirname(os.path.relpath(path, ADDONS))


def _objects(node: Node, path: str) -> list[Object]:
    try:
        return manifest_files.parse(node.facts.read(path) or "")
    except ValueError:
        return []

"""Decides the files below /etc/kubernetes/addons, which hold the addons' API objects."""

from __future__ import annotations

import json
from typing import Callable, Dict, List, NamedTuple

from _k8s_formula.addons import catalog, pod_security, vanished
from _k8s_formula.addons.framework import build
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.addons.framework.published import Unavailable
from _k8s_formula.api.pruning import SYSTEM_NAMESPACES
from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Object, Part
from _k8s_formula.core.paths import ADDONS
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node

_NAMESPACE = "namespace.yaml"

# These are the API objects of one addon, by file name.
_Folder = Dict[str, List[Object]]


class Placement(NamedTuple):
    """The nodes on which the pods of an addon may run. k8s_addons.py decides this."""

    tolerations: list[dict[str, object]]
    node_selector: dict[str, str]
    removed_tolerations: tuple[str, ...]  # Tolerations with these keys are taken out of the manifests.


Place = Callable[[Node, str], Placement]


def objects_of(node: Node, files: Files, place: Place, name: str | None = None) -> list[Object]:
    """Return the API objects of the enabled addon with this name, or of all enabled addons."""
    addons = [addon for addon in catalog.enabled(node) if name in (None, addon.name)]
    folders = _with_namespaces(
        node, {addon.name: _placed(node, files, addon, place(node, addon.name)) for addon in addons}
    )
    return _objects_in(*folders.values())


def part(node: Node, files: Files, place: Place) -> Part:
    """Return the files of the addon directory.

    An addon whose manifest cannot be downloaded keeps the files that it has, so its objects are not pruned.
    So does an addon that has vanished from the pillar.
    """
    folders, kept, problems = {}, [], []
    for addon in catalog.enabled(node):
        try:
            folders[addon.name] = _placed(node, files, addon, place(node, addon.name))
        except Unavailable as cause:
            problems.append(f"The addon {addon.name} is left as it is: {cause}")
            names = [build.PINNED, build.OBJECTS, *addon.templates(node), _NAMESPACE]
            kept += _existing_files(node, addon, names)
            continue
        if addon.pin(node) and node.facts.noservices and build.PINNED not in folders[addon.name]:
            kept += _existing_files(node, addon, [build.PINNED])
    wanted = {
        f"{ADDONS}/{addon_name}/{name}": objects
        for addon_name, folder in _with_namespaces(node, folders).items()
        for name, objects in folder.items()
    }
    held, reasons = vanished.kept(node, {**{file.path: [] for file in kept}, **wanted})
    written = [_file(path, objects) for path, objects in {**wanted, **held}.items()]
    return Part(files=[*written, *kept], problems=[*problems, *reasons])


def _objects_in(*folders: _Folder) -> list[Object]:
    return [item for folder in folders for objects in folder.values() for item in objects]


def _placed(node: Node, files: Files, addon: Addon, placement: Placement) -> _Folder:
    """Return an addon's objects by file name, with the placement set on every workload."""
    network = addon.pod_settings(node).cni
    tolerated, selector, removed = placement
    folder = build.manifests(node, files, addon, tolerations=tolerated, node_selector=selector)
    for workload in build.workloads(_objects_in(folder)):
        pod = build.pod_template(workload)
        spec = pod["spec"]
        own = [item for item in spec.pop("tolerations", None) or () if item.get("key") not in removed]
        if own or tolerated:
            spec["tolerations"] = build.without_repeats([*own, *tolerated])
        if selector:
            spec["nodeSelector"] = {**spec.get("nodeSelector", {}), **selector}
        if network and not spec.get("hostNetwork"):
            pod.setdefault("metadata", {}).setdefault("annotations", {})["cni"] = network
    return folder


def _with_namespaces(node: Node, folders: dict[str, _Folder]) -> dict[str, _Folder]:
    """Add each addon's Namespace to its folder, unless Kubernetes or another manifest creates it."""
    declared = (item for item in _objects_in(*folders.values()) if item["kind"] == "Namespace")
    existing = {*SYSTEM_NAMESPACES, *(item["metadata"]["name"] for item in declared)}
    addons = catalog.by_name(node)
    for addon_name, folder in folders.items():
        name = addons[addon_name].namespace(node)
        if folder and name and name not in existing:
            existing.add(name)
            folder[_NAMESPACE] = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}]
    for item in _objects_in(*folders.values()):
        metadata = item["metadata"]
        if item["kind"] == "Namespace" and (labels := pod_security.namespace_labels(node, metadata["name"])):
            metadata["labels"] = {**labels, **(metadata.get("labels") or {})}
    return folders


def _file(path: str, objects: list[Object]) -> File:
    """Return a manifest as a bulk file. Those never pass through an sls, as they may be large or secret."""
    if path.endswith(".json"):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        text = formats.as_yaml(*objects)
    return File(path, text, secret=any(item["kind"] == "Secret" for item in objects), bulk=True)


def _existing_files(node: Node, addon: Addon, names: list[str]) -> list[File]:
    texts = {path: node.facts.read(path) for path in (f"{ADDONS}/{addon.name}/{name}" for name in names)}
    return [File(path, text, secret=True, bulk=True) for path, text in texts.items() if text is not None]

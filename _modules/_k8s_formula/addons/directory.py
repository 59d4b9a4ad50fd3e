"""Decides the files below /etc/kubernetes/addons, which hold the addons' API objects."""

from __future__ import annotations

import json
from typing import Any, Callable, NamedTuple

from _k8s_formula.addons import catalog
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


class Placement(NamedTuple):
    """Where the pods of an addon may run."""

    tolerations: list[dict[str, Any]]
    node_selector: dict[str, str]
    removed_tolerations: tuple[str, ...]  # the keys of those to take out of the addon's manifests


Place = Callable[[Node, str], Placement]


def objects_of(node: Node, files: Files, place: Place, addon: str | None = None) -> list[Object]:
    """The API objects of one addon or of all."""
    rows = [row for row in catalog.enabled(node) if addon in (None, row.name)]
    folders = _with_namespaces(
        node, {row.name: _placed(node, files, row, place(node, row.name)) for row in rows}
    )
    return [item for folder in folders.values() for objects in folder.values() for item in objects]


def part(node: Node, files: Files, place: Place) -> Part:
    """The addon directory. What cannot be fetched stays as it is, so that its objects are not pruned."""
    folders, kept, problems = {}, [], []
    for row in catalog.enabled(node):
        try:
            folders[row.name] = _placed(node, files, row, place(node, row.name))
        except Unavailable as cause:
            problems.append(f"The addon {row.name} is left as it is: {cause}")
            names = [build.PINNED, build.OBJECTS, *row.templates(node), _NAMESPACE]
            kept += _as_they_are(node, row, names)
            continue
        if row.pin(node) and node.facts.noservices and build.PINNED not in folders[row.name]:
            kept += _as_they_are(node, row, [build.PINNED])
    written = [
        _file(f"{ADDONS}/{addon}/{name}", objects)
        for addon, folder in _with_namespaces(node, folders).items()
        for name, objects in folder.items()
    ]
    return Part(files=[*written, *kept], problems=problems)


def _placed(node: Node, files: Files, row: Addon, placement: Placement) -> dict[str, list[Object]]:
    settings = row.settings(node)
    tolerated, selector, barred = placement
    folder = build.manifests(node, files, row, tolerations=tolerated, node_selector=selector)
    for workload in build.workloads(item for objects in folder.values() for item in objects):
        pod = build.pod_template(workload)
        spec = pod["spec"]
        own = [item for item in spec.pop("tolerations", None) or () if item.get("key") not in barred]
        if own or tolerated:
            spec["tolerations"] = build.without_repeats([*own, *tolerated])
        if selector:
            spec["nodeSelector"] = {**spec.get("nodeSelector", {}), **selector}
        if settings.get("cni") and not spec.get("hostNetwork"):
            pod.setdefault("metadata", {}).setdefault("annotations", {})["cni"] = settings["cni"]
    return folder


def _with_namespaces(node: Node, folders: dict[str, Any]) -> dict[str, dict[str, list[Object]]]:
    """Each addon brings its namespace, unless Kubernetes or a manifest does."""
    every = [item for folder in folders.values() for objects in folder.values() for item in objects]
    there = {*SYSTEM_NAMESPACES, *(item["metadata"]["name"] for item in every if item["kind"] == "Namespace")}
    rows = catalog.rows(node)
    for addon, folder in folders.items():
        name = rows[addon].settings(node).get("namespace")
        if folder and name and name not in there:
            there.add(name)
            folder[_NAMESPACE] = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}]
    return folders


def _file(path: str, objects: list[Object]) -> File:
    """None passes through an sls: they may be large, or hold a Secret."""
    if path.endswith(".json"):
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        text = formats.as_yaml(*objects)
    return File(path, text, secret=any(item["kind"] == "Secret" for item in objects), bulk=True)


def _as_they_are(node: Node, row: Addon, names: list[str]) -> list[File]:
    texts = {path: node.facts.read(path) for path in (f"{ADDONS}/{row.name}/{name}" for name in names)}
    return [File(path, text, secret=True, bulk=True) for path, text in texts.items() if text is not None]

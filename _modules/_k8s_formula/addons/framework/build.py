"""Turns a row of the table into API objects: all but their placement, which k8s_addons adds."""

from __future__ import annotations

import copy
from typing import Any, Iterable, Mapping

from _k8s_formula.addons.framework import published
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.core.parts import Object
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node

OBJECTS = "objects.yaml"
# JSON, because YAML of this size would take seconds to write and to read.
PINNED = "pinned.json"

_WORKLOADS = ("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "Job", "CronJob")
_SCALED = _WORKLOADS[:3]


def manifests(node: Node, files: Files, row: Addon, **values: Any) -> dict[str, list[Object]]:
    """The objects by file name. A pinned manifest that may not be downloaded now is left out."""
    settings, found = row.settings(node), {}
    pin = row.pin(node)
    arrived = published.objects(node, files, pin) if pin else None
    if pin and arrived is not None:
        adapted = row.adapt(node, arrived)
        found[PINNED] = published.moved(adapted, pin.namespace, settings.get("namespace"))
    values = {"addon": settings, "namespace": settings.get("namespace"), **values, **row.values(node)}
    for template in row.templates(node):
        found[template] = files.objects(f"kube-addons/{row.name}/{template}", **values)
    found[OBJECTS] = copy.deepcopy(list(row.objects(node, files)))

    every = workloads(item for objects in found.values() for item in objects)
    main = next((item for item in every if row.main in (None, item["metadata"]["name"])), None)
    if main:
        _size(main, settings)
    images = row.images(node)
    for workload in every:
        for container in containers(workload):
            image = images.get(str(container.get("name"))) or container.get("image")
            if isinstance(image, str):
                container["image"] = node.image(image)
    return {name: objects for name, objects in found.items() if objects}


def workloads(objects: Iterable[Object]) -> list[Object]:
    """Those that make pods. One of a wrong shape is left for the API server to explain."""
    return [item for item in objects if item["kind"] in _WORKLOADS and _is_well_formed(item)]


def _is_well_formed(workload: Object) -> bool:
    pod = pod_template(workload)
    tolerations = _below(pod, "spec", "tolerations") or []
    if not containers(workload) or not isinstance(tolerations, list):
        return False
    maps = [
        _below(pod, "metadata"),
        _below(pod, "metadata", "annotations"),
        _below(pod, "spec", "nodeSelector"),
    ]
    return all(item is None or isinstance(item, dict) for item in maps) and all(
        isinstance(item, dict) for item in tolerations
    )


def pod_template(workload: Object) -> Any:
    outer = _below(workload, "spec", "jobTemplate") if workload["kind"] == "CronJob" else workload
    return _below(outer, "spec", "template")


def containers(workload: Object) -> list[Any]:
    """The main container comes first."""
    lists = [_below(pod_template(workload), "spec", name) for name in ("containers", "initContainers")]
    return [item for found in lists if isinstance(found, list) for item in found if isinstance(item, dict)]


def _below(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _size(workload: Object, settings: Mapping[str, Any]) -> None:
    container = containers(workload)[0]
    if settings.get("image"):
        container["image"] = settings["image"]
    if settings.get("replicas") is not None and workload["kind"] in _SCALED:
        workload["spec"]["replicas"] = settings["replicas"]
    # The pillar's replace ours as a whole: a limit below a request of ours would be refused.
    if wanted := resources(settings):
        container["resources"] = wanted


def resources(settings: Mapping[str, Any]) -> dict[str, Any]:
    given = {
        kind: {name: amount for name, amount in amounts.items() if amount}
        for kind, amounts in settings.get("resources", {}).items()
    }
    return {kind: amounts for kind, amounts in given.items() if amounts}


def without_repeats(items: list[Any]) -> list[Any]:
    return [item for index, item in enumerate(items) if item not in items[:index]]

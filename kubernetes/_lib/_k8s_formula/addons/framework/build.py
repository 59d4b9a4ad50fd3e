"""Turns the definition of an addon into API objects. directory.py then adds their placement."""

from __future__ import annotations

import copy
from typing import Any, Iterable, Mapping, TypeVar

from _k8s_formula.addons.framework import published
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.core.formats import below
from _k8s_formula.core.parts import Object
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import PodSettings, Resources

_Item = TypeVar("_Item")

OBJECTS = "objects.yaml"
# This file is JSON, because YAML of this size would take seconds to write and to read.
PINNED = "pinned.json"

_WITH_REPLICAS = ("Deployment", "StatefulSet", "ReplicaSet")
_WORKLOADS = (*_WITH_REPLICAS, "DaemonSet", "Job", "CronJob")


def manifests(node: Node, files: Files, addon: Addon, **values: object) -> dict[str, list[Object]]:
    """Return the objects by file name. A pinned manifest that may not be downloaded now is left out."""
    namespace, found = addon.namespace(node), {}
    pin = addon.pin(node)
    downloaded = published.objects(node, files, pin) if pin else None
    if pin and downloaded is not None:
        found[PINNED] = published.moved(addon.adapt(node, downloaded), pin.namespace, namespace)
    values = {"addon": addon.settings(node), "namespace": namespace, **values, **addon.values(node)}
    for template in addon.templates(node):
        found[template] = files.objects(f"kube-addons/{addon.name}/{template}", **values)
    found[OBJECTS] = copy.deepcopy(list(addon.objects(node, files)))

    every = workloads(item for objects in found.values() for item in objects)
    main = next((item for item in every if addon.main in (None, item["metadata"]["name"])), None)
    if main:
        _set_image_and_size(main, addon.pod_settings(node))
    images = addon.images(node)
    for workload in every:
        for container in containers(workload):
            image = images.get(str(container.get("name"))) or container.get("image")
            if isinstance(image, str):
                container["image"] = node.image(image)
    return {name: objects for name, objects in found.items() if objects}


def workloads(objects: Iterable[Object]) -> list[Object]:
    """Return the objects that create pods. A malformed one is skipped, so that the API server reports it."""
    return [item for item in objects if item["kind"] in _WORKLOADS and _is_well_formed(item)]


def _is_well_formed(workload: Object) -> bool:
    pod = pod_template(workload)
    tolerations = below(pod, "spec", "tolerations") or []
    if not containers(workload) or not isinstance(tolerations, list):
        return False
    maps = [
        below(pod, "metadata"),
        below(pod, "metadata", "annotations"),
        below(pod, "spec", "nodeSelector"),
    ]
    return all(item is None or isinstance(item, dict) for item in maps) and all(
        isinstance(item, dict) for item in tolerations
    )


def pod_template(workload: Object) -> Any:
    """Return the template from which a workload creates its pods."""
    outer = below(workload, "spec", "jobTemplate") if workload["kind"] == "CronJob" else workload
    return below(outer, "spec", "template")


def containers(workload: Object) -> list[Any]:
    """Return a workload's containers and then its init containers. The first is the main container."""
    lists = [below(pod_template(workload), "spec", name) for name in ("containers", "initContainers")]
    return [item for found in lists if isinstance(found, list) for item in found if isinstance(item, dict)]


def _set_image_and_size(workload: Object, settings: PodSettings) -> None:
    container = containers(workload)[0]
    if settings.image:
        container["image"] = settings.image
    if settings.replicas is not None and workload["kind"] in _WITH_REPLICAS:
        workload["spec"]["replicas"] = settings.replicas
    # Nothing is merged, because a limit from the pillar could be below a request from the manifest.
    if wanted := resources(settings.resources):
        container["resources"] = wanted


def resources(settings: Resources) -> dict[str, dict[str, str]]:
    """Return the field `resources` of a container, with only the amounts that the pillar sets."""
    given = {
        kind: {name: amount for name, amount in amounts.items() if amount}
        for kind, amounts in (("requests", settings.requests), ("limits", settings.limits))
    }
    return {kind: amounts for kind, amounts in given.items() if amounts}


def arguments(flags: Mapping[str, object]) -> list[str]:
    """Return the field `args` of a container. A flag whose value is None is passed without a value."""
    words = (f"--{name}" if value is None else f"--{name}={value}" for name, value in flags.items())
    return [word.replace("$", "$$") for word in words]  # Otherwise Kubernetes would expand $(NAME).


def priority_class(node: Node, namespace: str, name: str = "system-cluster-critical") -> str | None:
    """Return the priority class for a pod that the cluster needs, if the release allows it in `namespace`."""
    allowed = namespace == "kube-system" or node.release.has("critical pods anywhere")
    return name if allowed and node.release.has("priority classes") else None


def without_repeats(items: list[_Item]) -> list[_Item]:
    """Return the first of each set of equal items, which need not be hashable."""
    return [item for index, item in enumerate(items) if item not in items[:index]]

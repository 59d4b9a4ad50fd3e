"""Deletes the objects that a set has stopped declaring, unless that could destroy a user's data."""

from __future__ import annotations

import logging
from typing import Iterable, Iterator

from _k8s_formula.api import object_data
from _k8s_formula.api.client import ApiError, Client, Outcome, Resource
from _k8s_formula.api.object_data import CRD, MOVED, SET_LABEL, ObjectKey
from _k8s_formula.core.parts import Object

log = logging.getLogger(__name__)

SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
_VOLUMES = ("PersistentVolume", "PersistentVolumeClaim")
# Kubernetes and controllers create these on their own, so they are no reason to keep a namespace.
_GENERATED_KINDS = ("Event", "Lease")
_MADE_IN_EVERY_NAMESPACE = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


def prune(
    client: Client, set_name: str, keys: Iterable[ObjectKey], test: bool, outcome: Outcome
) -> set[ObjectKey]:
    """Delete the objects with these keys, and add the changes and errors to `outcome`.

    An object stays if it lacks the set's label or may hold a user's data. Return the keys that are dealt
    with, which are all but those that met an error.
    """
    finished = set()
    # A dry run deletes nothing, so it needs this to ignore what the real run would have deleted already.
    gone: dict[str, ObjectKey] = {}  # by uid
    for key in sorted(keys, key=lambda key: (-key.stage(), key)):
        try:
            resource = locate(client, key)
            live = client.find(resource.path(key.namespace, key.name)) if resource else None
            if (
                resource
                and live
                and object_data.label(live, SET_LABEL) == set_name
                and not is_terminating(live)
            ):
                uid = live["metadata"]["uid"]
                if reason := _reason_to_keep(client, key, live, gone):
                    log.info("%s is not declared any more, but is kept because %s", key, reason)
                else:
                    gone[uid] = key
                    if test or client.delete(resource.path(key.namespace, key.name), uid):
                        outcome.changes[str(key)] = "deleted"
            finished.add(key)
        except ApiError as error:
            outcome.errors.append(f"{key}: it could not be pruned: {error}")
    return finished


def locate(client: Client, key: ObjectKey) -> Resource | None:
    """Return the resource under which the server has an object's kind, or None if it lacks the kind."""
    resource = client.preferred(key.group, key.kind)
    if resource is None and MOVED.get(key.kind) == key.group:
        return client.preferred("extensions", key.kind)
    return resource


def is_terminating(item: Object) -> bool:
    """Return whether the deletion of an object has begun."""
    return "deletionTimestamp" in item["metadata"]


def _reason_to_keep(client: Client, key: ObjectKey, live: Object, gone: dict[str, ObjectKey]) -> str | None:
    if key.kind in _VOLUMES:
        return "it may hold data"
    if key.kind == CRD:
        # The path comes from the definition. With outdated discovery, a kind in use would look unused.
        spec = live["spec"]
        served = [each["name"] for each in spec.get("versions", ()) if each["served"]]
        version = served[0] if served else spec.get("version")
        if not version:
            return "it serves no version, so its instances cannot be counted"
        for item in client.list(f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"):
            if item["metadata"]["uid"] not in gone and not is_terminating(item):
                return f"it has the instance {item['metadata']['name']}"
    if key.kind == "Namespace":
        if key.name in SYSTEM_NAMESPACES:
            return "it belongs to Kubernetes"
        for kind, item in _contents(client, key.name):
            if _belongs_to_a_user(kind, item, gone):
                return f"it holds {kind}/{item['metadata']['name']}"
    return None


def _contents(client: Client, namespace: str) -> Iterator[tuple[str, Object]]:
    for group, versions in client.groups().items():
        if group.endswith("metrics.k8s.io"):  # These APIs store nothing, and are often down.
            continue
        kinds = {kind: each for version in versions[::-1] for kind, each in client.resources(version).items()}
        for kind, resource in kinds.items():
            if resource.namespaced and kind not in _GENERATED_KINDS:
                try:
                    yield from ((kind, item) for item in client.list(resource.path(namespace)))
                except ApiError as error:
                    if error.status != 404:  # This run may just have pruned the definition of the kind.
                        raise


def _belongs_to_a_user(kind: str, item: Object, gone: dict[str, ObjectKey]) -> bool:
    """Return whether an object is a reason to keep the namespace that it is in."""
    metadata = item["metadata"]
    if kind in _VOLUMES:
        return True
    if (
        kind == "Endpoints"
        and ObjectKey("", "Service", metadata["namespace"], metadata["name"]) in gone.values()
    ):
        return False
    return not (
        metadata["uid"] in gone
        or is_terminating(item)
        or metadata.get("ownerReferences")  # The object's owner is checked instead.
        or (kind, metadata["name"]) in _MADE_IN_EVERY_NAMESPACE
        or (kind == "Secret" and item.get("type") == "kubernetes.io/service-account-token")
    )

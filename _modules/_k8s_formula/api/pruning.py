"""Deletes the objects that a set dropped, unless that could cost a user's data."""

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
# Kubernetes and controllers leave these in a namespace by themselves.
_BOOKKEEPING_KINDS = ("Event", "Lease")
_MADE_IN_EVERY_NAMESPACE = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


def prune(
    client: Client, set_name: str, keys: Iterable[ObjectKey], test: bool, outcome: Outcome
) -> set[ObjectKey]:
    """Add to `outcome`, and give the keys that need no further attention."""
    settled = set()
    gone: dict[str, ObjectKey] = {}  # by uid; a test run must overlook what the real run has deleted by then
    for key in sorted(keys, key=lambda key: (-key.stage(), key)):
        try:
            resource = locate(client, key)
            live = client.find(resource.path(key.namespace, key.name)) if resource else None
            if resource and live and object_data.label(live, SET_LABEL) == set_name and not is_leaving(live):
                uid = live["metadata"]["uid"]
                if reason := _reason_to_keep(client, key, live, gone):
                    log.info("%s is no longer declared, but stays: %s", key, reason)
                else:
                    gone[uid] = key
                    if test or client.delete(resource.path(key.namespace, key.name), uid):
                        outcome.changes[str(key)] = "deleted"
            settled.add(key)
        except ApiError as error:
            outcome.errors.append(f"{key}: not pruned: {error}")
    return settled


def locate(client: Client, key: ObjectKey) -> Resource | None:
    resource = client.preferred(key.group, key.kind)
    if resource is None and MOVED.get(key.kind) == key.group:
        return client.preferred("extensions", key.kind)
    return resource


def is_leaving(item: Object) -> bool:
    return "deletionTimestamp" in item["metadata"]


def _reason_to_keep(client: Client, key: ObjectKey, live: Object, gone: dict[str, ObjectKey]) -> str | None:
    if key.kind in _VOLUMES:
        return "it may hold data"
    if key.kind == CRD:
        # Not by discovery: were that behind, a kind in use would look empty.
        spec = live["spec"]
        served = [each["name"] for each in spec.get("versions", ()) if each["served"]]
        version = served[0] if served else spec.get("version")
        if not version:
            return "it serves no version, so its instances cannot be counted"
        for item in client.list(f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"):
            if item["metadata"]["uid"] not in gone and not is_leaving(item):
                return f"it has the instance {item['metadata']['name']}"
    if key.kind == "Namespace":
        if key.name in SYSTEM_NAMESPACES:
            return "it belongs to Kubernetes"
        for kind, item in _contents(client, key.name):
            if _is_users(kind, item, gone):
                return f"it holds {kind}/{item['metadata']['name']}"
    return None


def _contents(client: Client, namespace: str) -> Iterator[tuple[str, Object]]:
    for group, versions in client.groups().items():
        if group.endswith("metrics.k8s.io"):  # they store nothing, and are often down
            continue
        kinds = {kind: each for version in versions[::-1] for kind, each in client.resources(version).items()}
        for kind, resource in kinds.items():
            if resource.namespaced and kind not in _BOOKKEEPING_KINDS:
                try:
                    yield from ((kind, item) for item in client.list(resource.path(namespace)))
                except ApiError as error:
                    if error.status != 404:  # its definition was pruned just now
                        raise


def _is_users(kind: str, item: Object, gone: dict[str, ObjectKey]) -> bool:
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
        or is_leaving(item)
        or metadata.get("ownerReferences")  # it is judged by its owner
        or (kind, metadata["name"]) in _MADE_IN_EVERY_NAMESPACE
        or (kind == "Secret" and item.get("type") == "kubernetes.io/service-account-token")
    )

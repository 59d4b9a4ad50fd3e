"""Creates or updates one object so that it matches its declaration.

From Kubernetes 1.18 on, this uses server-side apply. Older servers get a merge patch, and an annotation
records the declared fields so that a later run can remove those that were dropped.
"""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any, NamedTuple

from _k8s_formula.api import object_data
from _k8s_formula.api.client import ApiError, Client, Resource, ignoring
from _k8s_formula.api.object_data import DIGEST, FIELDS, LAST_APPLIED, Change, ObjectKey
from _k8s_formula.core import waiting
from _k8s_formula.core.parts import Object

MANAGER = "salt-formula-kubernetes"
DRY_RUN_SINCE = 13  # An older server may ignore the dryRun parameter and write the object.
APPLY_SINCE = 18

_REPLACEABLE = ("RoleBinding", "ClusterRoleBinding", "Job", "StorageClass", "PriorityClass")
_WORKLOADS = ("Deployment", "DaemonSet", "ReplicaSet", "StatefulSet")
_IMMUTABLE = re.compile("immutable|cannot change|may not be changed|updates to .* are forbidden")
_CREATION_SECONDS = 5


class Target(NamedTuple):
    """A declared object, with its key and the resource that stores it."""

    key: ObjectKey
    resource: Resource
    body: Object

    def path(self) -> str:
        """Return the object's URL path."""
        return self.resource.path(self.key.namespace, self.key.name)


def write(client: Client, target: Target, live: Object | None, test: bool) -> Change:
    """Create or update an object, and return "created" or the fields that changed, which may be none.

    `live` is the object as the server has it, or None if it does not exist. With `test`, nothing is written.
    """
    if live is None:
        try:
            _create(client, target, test)
        except ApiError as error:
            # Another master may have created it first. A Service with a fixed cluster IP then fails
            # because of that address, which the server checks before the name.
            if error.status == 409 or "already allocated" in error.message:
                # That address is allocated before the Service is stored.
                live = waiting.until(lambda: client.find(target.path()), _CREATION_SECONDS)
            if live is None:
                raise
        else:
            return "created"
    is_same = object_data.annotation(live, DIGEST) == object_data.annotation(target.body, DIGEST)
    # The server may just store the same value in another form. A dry run shows whether it does.
    if is_current(target, live) or (is_same and not test and not _update(client, target, live, test=True)):
        return {}
    return _update(client, target, live, test)


def is_current(target: Target, live: Object) -> bool:
    """Return whether an object certainly has every value of the target, including any digest."""
    fields = target.body.keys() - {"apiVersion", "kind"}  # The items of a list response lack these two.
    return all(object_data.holds(target.body[field], live.get(field), field) for field in fields)


def validate(client: Client, target: Target, namespace: str) -> None:
    """Raise ApiError if the server finds the object invalid as a new object in `namespace`."""
    if client.minor >= DRY_RUN_SINCE:
        body = {**target.body, "metadata": {**target.body["metadata"], "namespace": namespace}}
        with ignoring(403, 409):
            client.create(target.resource.path(namespace), body, **_options(client, test=True))


def explain(target: Target, error: ApiError) -> str:
    """Return the message for a failed write. The server's text could quote a Secret, so that is omitted."""
    if target.key.kind != "Secret" or error.status in (0, 401, 404):
        return f"{target.key}: {error}"
    fields = [cause["field"] for cause in error.details.get("causes", ()) if "field" in cause]
    where = f" at {', '.join(fields)}" if fields else ""
    return (
        f"{target.key}: refused with HTTP {error.status}{where} (the text is withheld: it may quote the data)"
    )


def _options(client: Client, test: bool) -> dict[str, str]:
    options = {"fieldManager": MANAGER, "fieldValidation": "Strict"} if client.minor >= APPLY_SINCE else {}
    return {**options, "dryRun": "All"} if test else options


def _apply(client: Client, target: Target, test: bool) -> Object:
    content_type = "application/apply-patch+yaml"
    return client.patch(target.path(), target.body, content_type, force="true", **_options(client, test))


def _create(client: Client, target: Target, test: bool) -> None:
    if client.minor >= APPLY_SINCE:
        _apply(client, target, test)
    elif not test or client.minor >= DRY_RUN_SINCE:
        path = target.resource.path(target.key.namespace)
        client.create(path, _with_fields(target.body), **_options(client, test))


def _update(client: Client, target: Target, live: Object, test: bool) -> Change:
    """Update an object. If an immutable field changed, recreate the object where that loses no data."""
    kind = target.key.kind
    try:
        return object_data.diff(kind, live, _updated(client, target, live, test))
    except ApiError as error:
        if error.status != 422 or not _IMMUTABLE.search(error.message):
            raise
        if kind not in _REPLACEABLE and not (kind in _WORKLOADS and _selector_changes(target.body, live)):
            raise
    # A working object must not be deleted if the server would refuse its replacement.
    validate(client, target, target.key.namespace)
    if not test:
        client.delete(target.path(), live["metadata"]["uid"])
        _create(client, target, test)
    change = object_data.diff(kind, live, _predicted(live, _merge_patch(target, live)))
    return {**change, "recreated": "a field changed that cannot be updated"}


def _selector_changes(body: Object, live: Object) -> bool:
    return bool(body.get("spec", {}).get("selector") != live["spec"].get("selector"))


def _updated(client: Client, target: Target, live: Object, test: bool) -> Object:
    applies = client.minor >= APPLY_SINCE
    is_ours = any(map(_is_our_apply, live["metadata"].get("managedFields", ())))
    if applies and is_ours and not _strategy_to_reset(target, live):
        return _apply(client, target, test)
    # Server-side apply removes only fields that it set, so a merge patch first removes any others.
    patch = _merge_patch(target if applies else target._replace(body=_with_fields(target.body)), live)
    if test and client.minor < DRY_RUN_SINCE:
        return _predicted(live, patch)
    patched = client.patch(target.path(), patch, **_options(client, test))
    if applies and not test:
        _take_over(client, target)
    return patched


def _strategy_to_reset(target: Target, live: Object) -> str | None:
    """Return the strategy field that changes from RollingUpdate to another type, or None.

    The server refuses the new type as long as the field has the defaults of a rolling update.
    """
    for field in ("strategy", "updateStrategy") if target.key.kind in _WORKLOADS else ():
        types = [{"spec": {field: {"type": name}}} for name in ("Recreate", "OnDelete")]
        stops = any(object_data.holds(each, target.body) for each in types)
        if stops and "rollingUpdate" in live["spec"].get(field, ()):
            return field
    return None


def _is_our_apply(owner: Object) -> bool:
    return (owner.get("manager"), owner.get("operation")) == (MANAGER, "Apply")


def _take_over(client: Client, target: Target) -> None:
    """Make the formula the only manager of the declared fields.

    Server-side apply does not remove a dropped field while another manager also owns it.
    """
    owners = _apply(client, target, test=False)["metadata"]["managedFields"]
    kept = [
        owner
        for owner in owners
        if _is_our_apply(owner)
        or not re.match(f"kubectl|kubeadm|hyperkube|before-first-apply|{MANAGER}", owner.get("manager", ""))
    ]
    if kept != owners:
        client.patch(target.path(), {"metadata": {"managedFields": kept}})


def _with_fields(body: Object) -> Object:
    """Return the object with an annotation that lists its fields, so that dropped ones can be found."""
    note = json.dumps(_outline(body), separators=(",", ":"), sort_keys=True)
    annotations = {**body["metadata"]["annotations"], FIELDS: note}
    return {**body, "metadata": {**body["metadata"], "annotations": annotations}}


def _outline(value: Any) -> dict[str, Any]:
    return {name: _outline(inner) for name, inner in value.items()} if isinstance(value, dict) else {}


def _merge_patch(target: Target, live: Object) -> Object:
    """Return the declaration as a merge patch.

    The patch has a null for each field that the formula or `kubectl apply` set and that is not declared.
    """
    patch: Object = json.loads(json.dumps(target.body))
    for note, read in ((FIELDS, dict), (LAST_APPLIED, object_data.declared)):
        if text := object_data.annotation(live, note):
            with contextlib.suppress(ValueError, TypeError):  # Anyone may have edited the annotation.
                _null_dropped(patch, read(json.loads(text)))
            patch["metadata"]["annotations"].setdefault(note, None)
    spec = patch.get("spec")
    if not isinstance(spec, dict):
        return patch
    if target.key.kind in _WORKLOADS and spec.get("selector"):
        _null_dropped(spec["selector"], live["spec"].get("selector"))
    if field := _strategy_to_reset(target, live):
        spec[field]["rollingUpdate"] = None
    if target.key.kind == "Service":
        _keep_allocations(spec, live["spec"])
    return patch


def _null_dropped(patch: Any, before: Any) -> None:
    if isinstance(patch, dict) and isinstance(before, dict):
        for name, inner in before.items():
            _null_dropped(patch.setdefault(name, None), inner)


def _keep_allocations(spec: Object, live: Object) -> None:
    """Change a Service's patch so that the Service keeps its cluster IP and its node ports."""
    for field in ("clusterIP", "clusterIPs"):
        if field in spec and spec[field] is None:
            del spec[field]
    if spec.get("type") in ("NodePort", "LoadBalancer"):
        allocated = {(port["port"], port["protocol"]): port.get("nodePort") for port in live.get("ports", ())}
        for port in spec.get("ports") or ():
            if isinstance(port, dict) and (
                number := allocated.get((port.get("port"), port.get("protocol", "TCP")))
            ):
                port.setdefault("nodePort", number)


def _predicted(live: Any, patch: Any, field: str = "") -> Any:
    """Return the result of a merge patch, assuming that the server fills in the same defaults again."""
    if patch is not None and object_data.holds(patch, live, field):
        return live
    if isinstance(patch, dict):
        before = live if isinstance(live, dict) else {}
        merged = {**before, **{name: _predicted(before.get(name), patch[name], name) for name in patch}}
        return {name: value for name, value in merged.items() if value is not None}
    if isinstance(patch, list) and isinstance(live, list) and len(patch) == len(live):
        return list(map(_predicted, live, patch))
    return patch

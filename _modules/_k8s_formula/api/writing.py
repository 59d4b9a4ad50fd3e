"""Makes one live object match its declaration, in the way that the server's release allows."""

from __future__ import annotations

import contextlib
import json
import re
import time
from typing import Any, NamedTuple

from _k8s_formula.api import object_data
from _k8s_formula.api.client import ApiError, Client, Resource
from _k8s_formula.api.object_data import DIGEST, FIELDS, LAST_APPLIED, ObjectKey
from _k8s_formula.core.parts import Object

MANAGER = "salt-formula-kubernetes"
DRY_RUN_SINCE = 13  # an older server may ignore the parameter, and write
APPLY_SINCE = 18

_REPLACEABLE = ("RoleBinding", "ClusterRoleBinding", "Job", "StorageClass", "PriorityClass")
_WORKLOADS = ("Deployment", "DaemonSet", "ReplicaSet", "StatefulSet")
_IMMUTABLE = re.compile("immutable|cannot change|may not be changed|updates to .* are forbidden")
_ARRIVAL_SECONDS = 5


class Target(NamedTuple):
    """A declared object, and where it belongs."""

    key: ObjectKey
    resource: Resource
    body: Object

    def path(self) -> str:
        return self.resource.path(self.key.namespace, self.key.name)


def write(client: Client, target: Target, live: Object | None, test: bool) -> str | Object:
    """Give "created", or the difference that was made: empty when there was none."""
    if live is None:
        try:
            _create(client, target, test)
        except ApiError as error:
            # Another master was faster. Of a Service with a fixed address, that collides before the name.
            live = (
                _arriving(client, target)
                if error.status == 409 or "already allocated" in error.message
                else None
            )
            if live is None:
                raise
        else:
            return "created"
    if object_data.annotation(live, DIGEST) == object_data.annotation(target.body, DIGEST):
        if all(object_data.holds(target.body[part], live.get(part), part) for part in _parts(target.body)):
            return {}
        # It may differ in spelling only.
        if not test and not _update(client, target, live, test=True):
            return {}
    return _update(client, target, live, test)


def _arriving(client: Client, target: Target) -> Object | None:
    """A Service's address is taken a moment before the object is stored."""
    deadline = time.monotonic() + _ARRIVAL_SECONDS
    while not (live := client.find(target.path())) and time.monotonic() < deadline:
        time.sleep(0.2)
    return live


def validate(client: Client, target: Target, namespace: str) -> None:
    """Raise if the server would refuse the object as a new one in `namespace`, for what it says."""
    if client.minor >= DRY_RUN_SINCE:
        body = {**target.body, "metadata": {**target.body["metadata"], "namespace": namespace}}
        try:
            client.create(target.resource.path(namespace), body, **_options(client, test=True))
        except ApiError as error:
            if error.status not in (403, 409):
                raise


def explain(target: Target, error: ApiError) -> str:
    """The error as a line for the user. The server's words about a Secret can quote its data."""
    if target.key.kind != "Secret" or error.status in (0, 401, 404):
        return f"{target.key}: {error}"
    fields = [cause["field"] for cause in error.details.get("causes", ()) if "field" in cause]
    where = f" at {', '.join(fields)}" if fields else ""
    return (
        f"{target.key}: refused with HTTP {error.status}{where} (the text is withheld: it may quote the data)"
    )


def _parts(body: Object) -> set[str]:
    return set(body) - {"apiVersion", "kind"}  # the items of a list do not carry these


def _options(client: Client, test: bool) -> Object:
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


def _update(client: Client, target: Target, live: Object, test: bool) -> Object:
    kind = target.key.kind
    try:
        return object_data.diff(kind, live, _updated(client, target, live, test))
    except ApiError as error:
        if error.status != 422 or not _IMMUTABLE.search(error.message):
            raise
        if kind not in _REPLACEABLE and not (kind in _WORKLOADS and _selects_others(target.body, live)):
            raise
    validate(client, target, target.key.namespace)  # never trade a working object for a refused one
    if not test:
        client.delete(target.path(), live["metadata"]["uid"])
        _create(client, target, test)
    change = object_data.diff(kind, live, _foreseen(live, _merge_patch(target, live)))
    return {**change, "recreated": "a field changed that cannot be updated"}


def _selects_others(body: Object, live: Object) -> bool:
    return bool(body.get("spec", {}).get("selector") != live["spec"].get("selector"))


def _updated(client: Client, target: Target, live: Object, test: bool) -> Object:
    applies = client.minor >= APPLY_SINCE
    is_ours = any(map(_is_our_apply, live["metadata"].get("managedFields", ())))
    if applies and is_ours and not _stops_rolling(target, live):
        return _apply(client, target, test)
    # Apply removes only what it set itself, so an object from elsewhere is first patched clean.
    patch = _merge_patch(target if applies else target._replace(body=_with_fields(target.body)), live)
    if test and client.minor < DRY_RUN_SINCE:
        foreseen: Object = _foreseen(live, patch)
        return foreseen
    patched = client.patch(target.path(), patch, **_options(client, test))
    if applies and not test:
        _take_over(client, target)
    return patched


def _stops_rolling(target: Target, live: Object) -> str | None:
    """The field whose new strategy the server refuses while the defaults of the old one are there."""
    for field in ("strategy", "updateStrategy") if target.key.kind in _WORKLOADS else ():
        types = [{"spec": {field: {"type": name}}} for name in ("Recreate", "OnDelete")]
        stops = any(object_data.holds(each, target.body) for each in types)
        if stops and "rollingUpdate" in live["spec"].get(field, ()):
            return field
    return None


def _is_our_apply(owner: Object) -> bool:
    return (owner.get("manager"), owner.get("operation")) == (MANAGER, "Apply")


def _take_over(client: Client, target: Target) -> None:
    """Become the only owner of the declared fields: one that is shared stays when we drop it."""
    owners = _apply(client, target, test=False)["metadata"]["managedFields"]
    kept = [
        owner
        for owner in owners
        if _is_our_apply(owner)
        or not re.match(f"kubectl|hyperkube|before-first-apply|{MANAGER}", owner.get("manager", ""))
    ]
    if kept != owners:
        client.patch(target.path(), {"metadata": {"managedFields": kept}})


def _with_fields(body: Object) -> Object:
    """The object with a note of its field names, from which a later run learns what was dropped."""
    note = json.dumps(_outline(body), separators=(",", ":"), sort_keys=True)
    annotations = {**body["metadata"]["annotations"], FIELDS: note}
    return {**body, "metadata": {**body["metadata"], "annotations": annotations}}


def _outline(value: Any) -> Object:
    return {name: _outline(inner) for name, inner in value.items()} if isinstance(value, dict) else {}


def _merge_patch(target: Target, live: Object) -> Object:
    """The declaration, with a null for each field that we or `kubectl apply` set and it no longer has."""
    patch: Object = json.loads(json.dumps(target.body))
    for note, read in ((FIELDS, dict), (LAST_APPLIED, object_data.declared)):
        if text := object_data.annotation(live, note):
            with contextlib.suppress(ValueError, TypeError):  # anyone can write an annotation
                _null_dropped(patch, read(json.loads(text)))
            patch["metadata"]["annotations"].setdefault(note, None)
    spec = patch.get("spec")
    if not isinstance(spec, dict):
        return patch
    if target.key.kind in _WORKLOADS and spec.get("selector"):
        _null_dropped(spec["selector"], live["spec"].get("selector"))
    if field := _stops_rolling(target, live):
        spec[field]["rollingUpdate"] = None
    if target.key.kind == "Service":
        _keep_allocations(spec, live["spec"])
    return patch


def _null_dropped(patch: Any, before: Any) -> None:
    if isinstance(patch, dict) and isinstance(before, dict):
        for name, inner in before.items():
            _null_dropped(patch.setdefault(name, None), inner)


def _keep_allocations(spec: Object, live: Object) -> None:
    """A Service keeps its address, and its node ports though a merge patch replaces their list."""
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


def _foreseen(live: Any, patch: Any, field: str = "") -> Any:
    """What a merge patch would give, supposing that the server fills in the same defaults again."""
    if patch is not None and object_data.holds(patch, live, field):
        return live
    if isinstance(patch, dict):
        before = live if isinstance(live, dict) else {}
        merged = {**before, **{name: _foreseen(before.get(name), patch[name], name) for name in patch}}
        return {name: value for name, value in merged.items() if value is not None}
    if isinstance(patch, list) and isinstance(live, list) and len(patch) == len(live):
        return list(map(_foreseen, live, patch))
    return patch

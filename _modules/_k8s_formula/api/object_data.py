"""API objects as plain data: their names, their order, and how two of them compare."""

from __future__ import annotations

import base64
import json
import re
from decimal import Decimal
from typing import Any, NamedTuple

from _k8s_formula.core.parts import Object

SET_LABEL = "salt-formula-kubernetes/set"
DIGEST = "salt-formula-kubernetes/digest"
FIELDS = "salt-formula-kubernetes/fields"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
MASK = "**********"
CRD = "CustomResourceDefinition"

# These left the "extensions" group, and are the same objects under both names.
MOVED = {
    "DaemonSet": "apps",
    "Deployment": "apps",
    "ReplicaSet": "apps",
    "Ingress": "networking.k8s.io",
    "NetworkPolicy": "networking.k8s.io",
    "PodSecurityPolicy": "policy",
}

# What others refer to comes first; what can stand in the way of other requests comes last.
_STAGES = (
    "Namespace",
    CRD,
    "ServiceAccount ClusterRole Role",
    "ClusterRoleBinding RoleBinding",
    "PriorityClass StorageClass RuntimeClass PodSecurityPolicy LimitRange ConfigMap Secret",
    "*",
    "APIService ValidatingAdmissionPolicyBinding MutatingWebhookConfiguration ValidatingWebhookConfiguration",
)
_STAGE = {kind: stage for stage, kinds in enumerate(_STAGES) for kind in kinds.split()}

_SERVER_METADATA = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid")
_BOOKKEEPING = (
    DIGEST,
    FIELDS,
    LAST_APPLIED,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
)

# The server does not store these when they are false or 0. Elsewhere, absent can mean true.
_OMITTED_WHEN_ZERO = re.compile(
    "host(Network|PID|IPC)|readOnly|stdin|tty|paused|globalDefault|publishNotReadyAddresses"
    "|initialDelaySeconds|minReadySeconds"
)
_TEXT_MAPS = ("labels", "annotations", "data", "nodeSelector", "parameters")
_QUANTITY_MAPS = ("limits", "requests", "hard", "capacity")
_UNITS = {
    "": Decimal(1),
    "m": Decimal("0.001"),
    **{unit: Decimal(1000) ** power for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}
# Fields of kubernetes:control's pods, in a field's path or inside a list of containers.
_MAY_HOLD_PASSWORDS = re.compile(r"\.(env|command|args)\b|'(env|command|args)':")


class ObjectKey(NamedTuple):
    """What identifies an object, whichever API version it is written in."""

    group: str
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self[1:]))

    def stage(self) -> int:
        return _STAGE.get(self.kind, _STAGE["*"])


def key_of(item: Object, namespaced: bool) -> ObjectKey:
    group, kind, metadata = item["apiVersion"].rpartition("/")[0], item["kind"], item["metadata"]
    namespace = (metadata.get("namespace") or "default") if namespaced else ""
    return ObjectKey(
        MOVED.get(kind, group) if group == "extensions" else group, kind, namespace, metadata["name"]
    )


def label(item: Object, name: str) -> str | None:
    value: str | None = (item["metadata"].get("labels") or {}).get(name)
    return value


def annotation(item: Object, name: str) -> str | None:
    value: str | None = (item["metadata"].get("annotations") or {}).get(name)
    return value


def declared(item: Any) -> Object:
    """A copy with only what an author may declare, as the server would store it; else ValueError."""
    if not isinstance(item, dict) or not isinstance(item.get("metadata"), dict):
        raise ValueError("an object needs apiVersion, kind and metadata")
    names = (item.get("apiVersion"), item.get("kind"), item["metadata"].get("name"))
    if not all(isinstance(name, str) and name for name in names):
        raise ValueError("an object needs apiVersion, kind and metadata.name, each as text")
    title = f"{names[1]}/{names[2]}"
    if "/" in str(names[2]) or names[2] in (".", ".."):
        raise ValueError(f"{title}: that is not a valid name")
    try:
        copy: Object = _without_nulls(
            json.loads(json.dumps(item, ensure_ascii=False, allow_nan=False).encode())
        )
    except (TypeError, ValueError, RecursionError):
        raise ValueError(f"{title}: it holds a value that JSON cannot express") from None
    metadata = copy["metadata"]
    for field, shape in (("labels", dict), ("annotations", dict), ("namespace", str)):
        if not isinstance(metadata.get(field, shape()), shape):
            raise ValueError(f"{title}: metadata.{field} must be {'a map' if shape is dict else 'text'}")
    copy.pop("status", None)
    for field in _SERVER_METADATA:
        metadata.pop(field, None)
    for name in _BOOKKEEPING:
        metadata.get("annotations", {}).pop(name, None)
    if "aggregationRule" in copy:
        copy.pop("rules", None)  # a controller fills them in
    if copy["kind"] == "Secret" and "stringData" in copy:
        try:
            texts = copy.pop("stringData").items()
            encoded = {name: base64.b64encode(text.encode()).decode() for name, text in texts}
            copy["data"] = {**copy.get("data", {}), **encoded}
        except (AttributeError, TypeError):
            raise ValueError(f"{title}: data and stringData must map names to text") from None
    return copy


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(inner) for name, inner in value.items() if inner is not None}
    return [_without_nulls(inner) for inner in value] if isinstance(value, list) else value


def masked(item: Object) -> Object:
    """A copy in which the data of a Secret is masked."""
    copy: Object = json.loads(json.dumps(item, default=str))
    if copy.get("kind") == "Secret":
        for field in {"data", "stringData"} & set(copy):
            copy[field] = dict.fromkeys(copy[field], MASK) if isinstance(copy[field], dict) else MASK
        ((copy.get("metadata") or {}).get("annotations") or {}).pop(LAST_APPLIED, None)
    return copy


def holds(wanted: Any, live: Any, field: str = "") -> bool:
    """Whether `live` surely has all that `wanted` says. It may have more: the server adds defaults."""
    if live is None:
        if wanted == {}:
            return field in (*_TEXT_MAPS, *_QUANTITY_MAPS)  # any other, like podSelector, says something
        return wanted in ("", []) or (not wanted and bool(_OMITTED_WHEN_ZERO.fullmatch(field)))
    if isinstance(wanted, dict) and isinstance(live, dict):
        if field.lower().endswith("selector") and wanted != live:
            return False  # with more terms it selects something else
        if field in _TEXT_MAPS:
            return all(live.get(name) == text for name, text in wanted.items())
        if field in _QUANTITY_MAPS:
            return all(quantity(amount) == quantity(live.get(name)) for name, amount in wanted.items())
        return all(holds(inner, live.get(name), name) for name, inner in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(wanted) == len(live) and all(map(holds, wanted, live))
    return bool(wanted == live)


def quantity(amount: Any) -> Any:
    """The number that 500m or 2Gi stands for; anything else as it is."""
    parts = re.fullmatch(r"(\d+\.?\d*|\.\d+)(\w*)", str(amount))
    return Decimal(parts[1]) * _UNITS[parts[2]] if parts and parts[2] in _UNITS else amount


def diff(kind: str, old: Object, new: Object) -> Object:
    """{field path: {"old": ..., "new": ...}}, without what the server and its controllers keep up."""
    found: Object = {}
    _compare(_content(old), _content(new), "", found)
    of_control = (label(new, SET_LABEL) or "").startswith("control-")
    for path, change in found.items():
        is_data = path.startswith("data") and (kind == "Secret" or of_control)
        if is_data or (of_control and _MAY_HOLD_PASSWORDS.search(f"{path} {change}")):
            found[path] = {side: None if value is None else MASK for side, value in change.items()}
    if not found and annotation(old, DIGEST) != annotation(new, DIGEST):
        sides = {"old": annotation(old, DIGEST), "new": annotation(new, DIGEST)}
        found[f"metadata.annotations.{DIGEST}"] = sides
    return found


def _content(item: Object) -> Object:
    content = _omit(item, ("apiVersion", "kind", "status"))
    content["metadata"] = _omit(item["metadata"], _SERVER_METADATA)
    content["metadata"]["annotations"] = _omit(item["metadata"].get("annotations") or {}, _BOOKKEEPING)
    return content


def _omit(mapping: Object, names: tuple[str, ...]) -> Object:
    return {name: value for name, value in mapping.items() if name not in names}


def _compare(old: Any, new: Any, path: str, found: Object) -> None:
    if old == new:
        return
    if all(side is None or isinstance(side, dict) for side in (old, new)) and (old or new):
        old, new = old or {}, new or {}
        for name in sorted({*old, *new}):
            _compare(old.get(name), new.get(name), f"{path}.{name}" if path else name, found)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new)):
            _compare(before, after, f"{path}[{index}]", found)
    else:
        found[path] = {"old": old, "new": new}

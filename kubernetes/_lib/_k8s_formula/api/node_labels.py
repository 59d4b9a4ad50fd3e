"""Sets the labels and taints of registered nodes.

A node sets the labels that a kubelet may set. It requests its role labels and taints in an annotation, and
the addon manager on a master grants them, and removes them once the node stops requesting them. A master's
pillar can also give labels to any node. The ledger records where each label and taint came from, so that
those of an administrator are left alone.
"""

from __future__ import annotations

import json
import re
from typing import Any, Mapping, NamedTuple, Optional

from _k8s_formula.api.client import ApiError, Client, Outcome
from _k8s_formula.api.ledger import Ledger, NodeRecord
from _k8s_formula.core.parts import Object

WANTED = "salt-formula-kubernetes/wanted"
NODES = "/api/v1/nodes"
ROLE = "node-role.kubernetes.io/"
MASTER_ROLES = (f"{ROLE}master", f"{ROLE}control-plane")
MAX_REQUESTED = 50  # This limit on role labels and taints keeps one node from filling the ledger.

Labels = Mapping[str, Optional[str]]

_KUBELET_LABELS = re.compile(
    r"kubernetes\.io/(hostname|os|arch)|beta\.kubernetes\.io/(os|arch|instance-type)"
    r"|(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)|(.*\.)?(kubelet|node)\.kubernetes\.io/.*"
)
_NAME = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(f"([a-z0-9]([-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_VALUE = re.compile(f"({_NAME})?")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_CONTROLLERS_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")


def kubelet_may_set(key: str) -> bool:
    """Return whether the kubelet's --node-labels and the NodeRestriction plugin allow a label."""
    prefix = "." + key.rpartition("/")[0]
    return not prefix.endswith((".kubernetes.io", ".k8s.io")) or bool(_KUBELET_LABELS.fullmatch(key))


def view(node: Object) -> Object:
    """Return the parts of a Node that matter to its labels and certificates. No heartbeat changes them."""
    metadata = node["metadata"]
    return {
        "metadata": {
            "name": metadata["name"],
            "uid": metadata["uid"],
            "labels": _labels(node),
            "annotations": {WANTED: (metadata.get("annotations") or {}).get(WANTED)},
        },
        "spec": {"taints": _taints(node)},
        "status": {"addresses": node.get("status", {}).get("addresses")},
    }


def own_patch(node: Object, labels: Mapping[str, str], taints: list[Object]) -> Object:
    """Return the patch that a node applies to its own Node object, which is empty if nothing changes.

    The patch sets the labels that a kubelet may set, and the annotation that requests the rest.
    """
    request = json.dumps({"labels": labels, "taints": taints}, sort_keys=True)
    before = _request(node)
    wanted: dict[str, str | None] = {**dict.fromkeys(before.labels if before else ()), **labels}
    changes = _differing(node, {key: value for key, value in wanted.items() if kubelet_may_set(key)})
    if not changes and (node["metadata"].get("annotations") or {}).get(WANTED) == request:
        return {}
    return {"metadata": {"labels": changes, "annotations": {WANTED: request}}}


class _Request(NamedTuple):
    labels: dict[str, str]
    taints: dict[str, Object]


def _request(node: Object) -> _Request | None:
    """Return the valid labels and taints in a node's request, or None if it has no readable request."""
    try:
        request = json.loads(node["metadata"]["annotations"][WANTED])
        labels = {key: value for key, value in (request.get("labels") or {}).items() if _is_valid(key, value)}
        taints = {
            _taint_name(taint): {
                field: taint[field] for field in ("key", "value", "effect") if taint.get(field)
            }
            for taint in request.get("taints") or ()
            if _is_valid(taint.get("key"), taint.get("value") or "")
            and taint.get("effect") in _EFFECTS
            and not taint["key"].startswith(_CONTROLLERS_TAINTS)
        }
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
        return None
    return _Request(labels, taints)


def _is_valid(key: Any, value: Any) -> bool:
    return (
        isinstance(key, str)
        and isinstance(value, str)
        and bool(_KEY.fullmatch(key) and _VALUE.fullmatch(value))
    )


def _labels(node: Object) -> dict[str, str]:
    return node["metadata"].get("labels") or {}


def _taints(node: Object) -> list[Object]:
    return node.get("spec", {}).get("taints") or []


def _taint_name(taint: Object) -> str:
    return f"{taint['key']}:{taint['effect']}"  # No label has a colon, so one list can hold both.


def _differing(node: Object, labels: Labels) -> dict[str, str | None]:
    return {key: value for key, value in labels.items() if _labels(node).get(key) != value}


class Plan(NamedTuple):
    """The changes to make to a node, and its record after them.

    `labels` has None for a label to remove. `taints` is the whole new list, or None if it does not change.
    """

    labels: dict[str, str | None]
    taints: list[Object] | None
    entry: NodeRecord


def plan(node: Object, entry: NodeRecord, master: str, pillar: Labels) -> Plan:
    """Return the changes that the addon manager on `master` makes to a node whose record is `entry`.

    `pillar` holds the labels that this master's pillar gives the node. They are set only when the master
    first sees the node. A master role is granted only by the master that requests it.
    """
    given = dict(entry.get("given", {}))
    labels: dict[str, str | None] = {}
    if master not in given:
        given[master] = dict(pillar)
        labels.update(pillar)
    entry = {**entry, "given": given}
    taints = {_taint_name(taint): taint for taint in _taints(node)}
    present = {*taints, *(key for key in _labels(node) if key.startswith(ROLE))}
    if "granted" not in entry:
        entry.setdefault("found", sorted(present)[:MAX_REQUESTED])
    request = _request(node)
    roles = {key: value for key, value in request.labels.items() if key.startswith(ROLE)} if request else {}
    if request is None or len(roles) + len(request.taints) > MAX_REQUESTED:
        return Plan(_differing(node, labels), None, entry)

    requested = {*roles, *request.taints}
    granted = {*entry.get("granted", ()), *requested.intersection(entry.pop("found", ()))}
    for name in sorted(requested | granted):
        if name in MASTER_ROLES and node["metadata"]["name"] != master:
            continue
        if name in present and name not in granted:
            continue  # Someone else set it.
        (granted.add if name in requested else granted.discard)(name)
        if ":" not in name:
            if not any(name in each for each in given.values()):
                labels[name] = roles.get(name)
        elif name not in requested:
            taints.pop(name, None)
        elif name not in taints or taints[name].get("value") != request.taints[name].get("value"):
            taints[name] = request.taints[name]
    new_taints = list(taints.values())
    entry["granted"] = sorted(granted)
    return Plan(_differing(node, labels), None if new_taints == _taints(node) else new_taints, entry)


def prepare(
    client: Client, ledger: Ledger, seen: Object, master: str, pillar: Labels
) -> tuple[Object, Plan] | None:
    """Update a node's record. Return the Node and the changes to make once the record is stored, if any.

    `seen` is a cached copy of the Node. The server is asked only if that copy needs a change. What a change
    removes stays in the record until a later call finds it gone, so that a crash leaves no label unrecorded.
    """
    before = ledger.entry(seen)
    if plan(seen, before, master, pillar) == ({}, None, before):
        return None
    # The Node is read after the ledger, so it is at least as new as any that another master acted on.
    node = client.find(f"{NODES}/{seen['metadata']['name']}")
    if node is None:
        return None
    before = ledger.entry(node)
    planned = plan(node, before, master, pillar)
    if not planned.labels and planned.taints is None:
        ledger.record(node, planned.entry)
        return None
    entry = planned.entry.copy()
    if "granted" in entry:
        entry["granted"] = sorted({*before.get("granted", ()), *entry["granted"]})
    if pillar.keys() & planned.labels.keys():  # The pillar's labels count as given only once they are set.
        entry["given"] = before.get("given", {})
    ledger.record(node, entry)
    return {"metadata": {key: node["metadata"][key] for key in ("name", "resourceVersion")}}, planned


def patch(client: Client, node: Object, labels: Labels, taints: list[Object] | None = None) -> None:
    """Change a node's labels and taints. This fails with 409 if the Node has changed since it was read."""
    if labels or taints is not None:
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"], "labels": labels}
        spec = {} if taints is None else {"spec": {"taints": taints}}
        client.patch(f"{NODES}/{node['metadata']['name']}", {"metadata": metadata, **spec})


def give(client: Client, labels: Mapping[str, Labels], test: bool = False, *, holder: str) -> Outcome:
    """Set the labels that the pillar gives to registered nodes, and remove those that it stopped giving.

    `labels` maps a node's name to its labels, where a value of None removes the label. `holder` names this
    master. The labels that other masters gave stay.
    """
    outcome = Outcome({}, [])

    def work(name: str) -> None:
        node = client.find(f"{NODES}/{name}")
        if node is None:
            return
        entry, wanted = ledger.entry(node), dict(labels.get(name) or {})
        given = entry.get("given", {})
        others = {master: each for master, each in given.items() if master != holder}
        staying = {*entry.get("granted", ()), *(key for each in others.values() for key in each)}
        dropped = {
            key for each in given.values() for key, value in each.items() if value is not None
        } - staying
        changes = _differing(node, {**dict.fromkeys(sorted(dropped)), **wanted})
        if not test:
            patch(client, node, changes)
        if changes:
            outcome.changes[f"Node/{name}"] = {
                f"metadata.labels.{key}": {"old": _labels(node).get(key), "new": value}
                for key, value in changes.items()
            }
        if not test:
            ledger.record(node, {**entry, "given": {**others, holder: wanted}})

    def work_on_all() -> None:
        outcome.errors.clear()
        for node in nodes:
            name = node["metadata"]["name"]
            given, wanted = ledger.entry(node).get("given", {}), labels.get(name) or {}
            if _differing(node, wanted) or given.get(holder, {}) != wanted:
                try:
                    work(name)
                except ApiError as error:
                    if error.status == 409:
                        raise
                    outcome.errors.append(f"Node/{name}: {error}")

    try:
        ledger = Ledger(client)
        nodes = client.list(NODES) if labels or ledger.has_labels_of(holder) else []
        ledger.transact(work_on_all)
    except ApiError as error:
        outcome.errors.append(str(error))
    return outcome

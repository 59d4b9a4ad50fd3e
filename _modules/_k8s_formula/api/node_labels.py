"""Labels and taints of registered nodes: what a node sets itself, what it may ask for, what masters give.

A node's record in the ledger holds
  found    its role labels and taints when it was first seen, until it first asks
  granted  those that it has because it asked, and so loses when it no longer does
  given    for each master, the labels from that master's pillar
"""

from __future__ import annotations

import functools
import json
import re
from typing import Any, Mapping, NamedTuple, Optional

from _k8s_formula.api.client import ApiError, Client, Outcome
from _k8s_formula.api.ledger import Ledger
from _k8s_formula.core.parts import Object

WANTED = "salt-formula-kubernetes/wanted"
NODES = "/api/v1/nodes"
ROLE = "node-role.kubernetes.io/"
MASTER_ROLES = (f"{ROLE}master", f"{ROLE}control-plane")
MOST_ASKED = 50  # so that a node cannot fill the ledger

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
    """Whether the kubelet's --node-labels and the NodeRestriction admission allow this label."""
    prefix = "." + key.rpartition("/")[0]
    return not prefix.endswith((".kubernetes.io", ".k8s.io")) or bool(_KUBELET_LABELS.fullmatch(key))


def view(node: Object) -> Object:
    """The parts of a Node that matter to its labels and certificates. Heartbeats leave them unchanged."""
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
    """What a node changes on itself: its wish, and the labels that need nobody's consent."""
    wish = json.dumps({"labels": labels, "taints": taints}, sort_keys=True)
    before = _wish(node)
    wanted: dict[str, str | None] = {**dict.fromkeys(before.labels if before else ()), **labels}
    changes = _differing(node, {key: value for key, value in wanted.items() if kubelet_may_set(key)})
    if not changes and (node["metadata"].get("annotations") or {}).get(WANTED) == wish:
        return {}
    return {"metadata": {"labels": changes, "annotations": {WANTED: wish}}}


class _Wish(NamedTuple):
    labels: dict[str, str]
    taints: dict[str, Object]


def _wish(node: Object) -> _Wish | None:
    """The well-formed part of what the node asks for."""
    try:
        wish = json.loads(node["metadata"]["annotations"][WANTED])
        labels = {key: value for key, value in (wish.get("labels") or {}).items() if _is_valid(key, value)}
        taints = {
            _taint_name(taint): {
                field: taint[field] for field in ("key", "value", "effect") if taint.get(field)
            }
            for taint in wish.get("taints") or ()
            if _is_valid(taint.get("key"), taint.get("value") or "")
            and taint.get("effect") in _EFFECTS
            and not taint["key"].startswith(_CONTROLLERS_TAINTS)
        }
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
        return None
    return _Wish(labels, taints)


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
    return f"{taint['key']}:{taint['effect']}"  # no label has a colon, so one list can hold both


def _differing(node: Object, labels: Labels) -> dict[str, str | None]:
    return {key: value for key, value in labels.items() if _labels(node).get(key) != value}


class Plan(NamedTuple):
    """Changes to a node (`taints` is the whole new list, or None), and its record once they are made."""

    labels: dict[str, str | None]
    taints: list[Object] | None
    entry: Object


def plan(node: Object, entry: Object, master: str, pillar: Labels) -> Plan:
    """What the reconciler on `master` does for a node. `pillar` is given once, when it first sees it."""
    given = dict(entry.get("given", {}))
    labels: dict[str, str | None] = {}
    if master not in given and "" not in given:
        given[master] = dict(pillar)
        labels.update(pillar)
    entry = {**entry, "given": given}
    taints = {_taint_name(taint): taint for taint in _taints(node)}
    present = {*taints, *(key for key in _labels(node) if key.startswith(ROLE))}
    if "granted" not in entry:
        entry.setdefault("found", sorted(present)[:MOST_ASKED])
    wish = _wish(node)
    roles = {key: value for key, value in wish.labels.items() if key.startswith(ROLE)} if wish else {}
    if wish is None or len(roles) + len(wish.taints) > MOST_ASKED:
        return Plan(_differing(node, labels), None, entry)

    asked = {*roles, *wish.taints}
    granted = {*entry.get("granted", ()), *asked.intersection(entry.pop("found", ()))}
    for name in sorted(asked | granted):
        if name in MASTER_ROLES and node["metadata"]["name"] != master:
            continue
        if name in present and name not in granted:
            continue  # someone else's
        (granted.add if name in asked else granted.discard)(name)
        if ":" not in name:
            if not any(name in each for each in given.values()):
                labels[name] = roles.get(name)
        elif name not in asked:
            taints.pop(name, None)
        elif name not in taints or taints[name].get("value") != wish.taints[name].get("value"):
            taints[name] = wish.taints[name]
    new_taints = list(taints.values())
    entry["granted"] = sorted(granted)
    return Plan(_differing(node, labels), None if new_taints == _taints(node) else new_taints, entry)


def reconcile(client: Client, ledger: Ledger, seen: Object, master: str, pillar: Labels) -> Plan | None:
    """Carry out the plan for a node, if the cached copy `seen` suggests that there is one."""
    if plan(seen, ledger.entry(seen), master, pillar) == ({}, None, ledger.entry(seen)):
        return None

    def work() -> Plan | None:
        # Read after the ledger, so that it is at least as new as what any other master acted on.
        node = client.find(f"{NODES}/{seen['metadata']['name']}")
        if node is None:
            return None
        before = ledger.entry(node)
        planned = plan(node, before, master, pillar)
        if "granted" in planned.entry and (planned.labels or planned.taints is not None):
            # A grant is on record before it is made and until it is undone, so a crash orphans nothing.
            both = sorted({*before.get("granted", ()), *planned.entry["granted"]})
            ledger.record(node, {**planned.entry, "granted": both, "given": before.get("given", {})})
        _patch(client, node, planned.labels, planned.taints)
        ledger.record(node, planned.entry)
        return planned

    return ledger.transact(work)


def _patch(client: Client, node: Object, labels: Labels, taints: list[Object] | None = None) -> None:
    if labels or taints is not None:
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"], "labels": labels}
        spec = {} if taints is None else {"spec": {"taints": taints}}
        client.patch(f"{NODES}/{node['metadata']['name']}", {"metadata": metadata, **spec})


def give(client: Client, labels: Mapping[str, Labels], test: bool = False, holder: str = "") -> Outcome:
    """Give registered nodes their labels (None removes one), and take back those no longer listed.

    With `holder`, this master's name, what other masters gave stays. Without, it speaks for them all.
    """
    outcome = Outcome({}, [])

    def work(name: str) -> None:
        node = client.find(f"{NODES}/{name}")
        if node is None:
            return
        entry, wanted = ledger.entry(node), dict(labels.get(name) or {})
        given = entry.get("given", {})
        others = {master: each for master, each in given.items() if holder and master not in (holder, "")}
        staying = {*entry.get("granted", ()), *(key for each in others.values() for key in each)}
        dropped = {
            key for each in given.values() for key, value in each.items() if value is not None
        } - staying
        changes = _differing(node, {**dict.fromkeys(sorted(dropped)), **wanted})
        if not test:
            _patch(client, node, changes)
        if changes:
            outcome.changes[f"Node/{name}"] = {
                f"metadata.labels.{key}": {"old": _labels(node).get(key), "new": value}
                for key, value in changes.items()
            }
        if not test:
            ledger.record(node, {**entry, "given": {**others, holder: wanted}})

    try:
        ledger = Ledger(client)
        concerned = {*labels, *ledger.names()}
        nodes = client.list(NODES) if concerned else []
    except ApiError as error:
        return Outcome({}, [str(error)])
    for node in nodes:
        name = node["metadata"]["name"]
        given, wanted = ledger.entry(node).get("given", {}), labels.get(name) or {}
        ours = [each for master, each in given.items() if not holder or master in (holder, "")] or [{}]
        if _differing(node, wanted) or any(each != wanted for each in ours):
            try:
                ledger.transact(functools.partial(work, name))
            except ApiError as error:
                outcome.errors.append(f"Node/{name}: {error}")
    return outcome

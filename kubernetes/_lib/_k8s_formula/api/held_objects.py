"""Finds the objects that are no longer declared but still exist, and deletes them on request."""

from __future__ import annotations

from _k8s_formula.api import brake, inventory, pruned_copies, pruning
from _k8s_formula.api.client import Client, Outcome
from _k8s_formula.api.object_data import ObjectKey
from _k8s_formula.api.pruned_copies import Copies


def problems(client: Client) -> list[str]:
    """Return messages about the objects whose pruning is held back or has failed."""
    messages = []
    for set_name, waiting in _waiting(client).items():
        doomed = pruning.Pruner(client, set_name, True, Outcome({}, [])).doomed(waiting)
        messages += brake.explain(set_name, {key: waiting[key] for key in doomed if waiting[key]})
        if failed := sorted(str(key) for key in doomed if not waiting[key]):
            messages.append(
                f"These objects of the set {set_name} are no longer declared, but are not pruned: "
                f"{', '.join(failed)}. Apply the state kubernetes to see the cause."
            )
    return messages


def prune(client: Client, pattern: str, copies: Copies, test: bool) -> Outcome:
    """Delete the held objects that match `pattern`. Each master's next sync updates its own inventory."""
    outcome = Outcome({}, [])
    for set_name, waiting in _waiting(client).items():
        keys = [key for key in waiting if waiting[key] and pruned_copies.matches(pattern, set_name, key)]
        pruning.Pruner(client, set_name, test, outcome, copies).prune(keys)
    return outcome


def _waiting(client: Client) -> dict[str, dict[ObjectKey, str]]:
    """Return, by set, the objects that no master declares any more, with any reason to hold them back."""
    inventories = inventory.read(client)
    declared = {key for each in inventories for key in each.entries}
    waiting: dict[str, dict[ObjectKey, str]] = {}
    for each in inventories:
        for key in each.tombstones - declared:
            reasons = waiting.setdefault(each.set_name, {})
            reasons[key] = reasons.get(key) or each.held.get(key, "")
    return waiting

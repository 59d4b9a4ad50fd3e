"""Makes firewalld or ufw allow a node's traffic, and takes back what the node no longer needs.

A state run sets the rules. The node agent then keeps the addresses of the cluster's nodes in them current.
The rules of other owners are never changed.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from _k8s_formula.core import disk, records
from _k8s_formula.core.paths import FIREWALL_RECORD
from _k8s_formula.host import facts, firewalld, openings, pod_guard, ufw
from _k8s_formula.host.openings import Needs, Opening


class _Rules(NamedTuple):
    """What the rules are made from. It is stored beside FIREWALL_RECORD."""

    needs: Needs = Needs()
    registered: Sequence[str] = ()  # the addresses of the cluster's nodes; none until the API has answered

    def nodes(self) -> list[str]:
        known = {*self.needs.masters, *self.registered}
        return sorted(each for each in known if openings.family(each) in self.needs.families)

    def guarded(self) -> Sequence[int]:
        """Return the IP versions that have a guard. It would cut off nodes that it does not know."""
        return self.needs.families if self.needs.guards_pods and self.registered else ()


def lacks_nodes() -> bool:
    """Return whether the node has rules, but no record of the nodes to which they could be narrowed."""
    return os.path.exists(FIREWALL_RECORD) and _load() is None


def allow(
    active: Sequence[str], needs: Needs, test: bool, registered: Sequence[str] = ()
) -> dict[str, list[str]]:
    """Give the `active` firewalls exactly these rules, and return the changes. Empty `needs` remove all.

    `registered` is used if the node `lacks_nodes`.
    """
    with _lock():
        before = _load() or _Rules(registered=registered)
        of_site = [*(firewalld.site_openings() if "firewalld" in active else ()), *_of_ufw(active)]
        narrowed = openings.leaving_out(needs.openings, [each for each in of_site if each.ports])
        is_wanted = active and any(needs)
        rules = _Rules(needs._replace(openings=list(narrowed)), before.registered) if is_wanted else _Rules()
        was_killed = os.path.exists(FIREWALL_RECORD) and not Path(FIREWALL_RECORD).read_text()
        changes = _set(active, before, rules, was_killed, test=True)
        if test:
            return changes
        if is_wanted:
            _store(rules)
        if changes:
            disk.write(FIREWALL_RECORD, "")
            _set(active, before, rules, was_killed, test=False)
        if not is_wanted:
            Path(FIREWALL_RECORD).unlink(missing_ok=True)
            Path(f"{FIREWALL_RECORD}.json").unlink(missing_ok=True)
        elif disk.difference(FIREWALL_RECORD, " ".join(active)):
            disk.write(FIREWALL_RECORD, " ".join(active))
        return changes


def follow(registered: Sequence[str]) -> bool:
    """Open the ports to these nodes and no others, and return whether they have changed.

    With none, the nodes stay as they were. Either way this puts back the guard, which a reboot removes.
    """
    with _lock():
        if not (before := _load()) or not os.path.exists(FIREWALL_RECORD):
            return False
        managed = Path(FIREWALL_RECORD).read_text().split()
        active = [name for name in facts.active_firewalls() if name in managed]
        if not active:  # Whoever stops the firewall expects nothing to be dropped.
            pod_guard.remove(before.guarded() if managed else (), test=False)
            return False
        rules = before._replace(registered=sorted(set(registered or before.registered)))
        _guard(active, before, rules, test=False)
        if rules == before:
            return False
        if "firewalld" in active:
            firewalld.follow(rules.needs, rules.nodes())
        if "ufw" in active:
            ufw.allow(rules.needs, rules.nodes(), test=False)
        _store(rules)
        return True


def _set(
    active: Sequence[str], before: _Rules, rules: _Rules, reload: bool, test: bool
) -> dict[str, list[str]]:
    is_active = "firewalld" in active
    needs = rules.needs if is_active else Needs()
    changes = firewalld.allow(needs, rules.nodes(), is_active=is_active, reload=reload, test=test)
    if "ufw" in active:
        changes.update(ufw.allow(rules.needs, rules.nodes(), test))
    if _guard(active, before, rules, test):
        changes["guard of the pods"] = ["set" if rules.guarded() else "removed"]
    return {action: what for action, what in changes.items() if what}


def _guard(active: Sequence[str], before: _Rules, rules: _Rules, test: bool) -> bool:
    removed = pod_guard.remove([each for each in before.guarded() if each not in rules.guarded()], test)
    if not rules.guarded():
        return removed
    of_site = _of_ufw(active)
    by_site = [each for pods in rules.needs.pod_ranges for each in ufw.open_to(pods, of_site)]
    return pod_guard.keep(rules.needs, rules.nodes(), by_site if "ufw" in active else None, test) or removed


def _of_ufw(active: Sequence[str]) -> list[Opening]:
    return ufw.site_openings() if "ufw" in active else []


def _load() -> _Rules | None:
    record = records.load(f"{FIREWALL_RECORD}.json", needs=dict, registered=list) or {}
    try:
        needs = Needs(**record["needs"])
        needs = needs._replace(openings=[Opening(*each) for each in needs.openings])
    except (KeyError, TypeError):
        return None
    return _Rules(needs, record["registered"])


def _store(rules: _Rules) -> None:
    text = json.dumps({"needs": rules.needs._asdict(), "registered": rules.registered})
    if disk.difference(f"{FIREWALL_RECORD}.json", text):
        disk.write(f"{FIREWALL_RECORD}.json", text)


@contextlib.contextmanager
def _lock() -> Iterator[None]:
    """Keep a state run and the node agent apart. A node without the folder of records has no agent."""
    with contextlib.ExitStack() as stack:
        if os.path.isdir(folder := os.path.dirname(FIREWALL_RECORD)):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield

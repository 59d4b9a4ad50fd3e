"""What must happen on a node just before its links lead to another release of Kubernetes or etcd."""

from __future__ import annotations

from _k8s_formula.api import skew
from _k8s_formula.components import maintenance
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.releases import numbers
from _k8s_formula.credentials import api_servers
from _k8s_formula.etcd import etcd_unit, snapshots
from _k8s_formula.host import upgrades
from _k8s_formula.host.upgrades import Releases, Upgrade
from _k8s_formula.pillar.node import Node
from _k8s_formula.validation import waypoint


def changes(node: Node) -> dict[str, str]:
    """Return what `begin` would do."""
    record = _record(node)
    if record == node.facts.upgrade:
        return {}
    found = {upgrades.RECORD: f"the move to {upgrades.shown(_wanted(node))}"}
    return {**found, "snapshot": "taken before the upgrade"} if _needs_snapshot(node) else found


def begin(node: Node) -> None:
    """Record the move. Before an upgrade that no operation makes, take a snapshot of etcd."""
    if _needs_snapshot(node):
        if node.runs_etcd:
            snapshots.take(maintenance.backups(node), snapshots.UPGRADE)
        elif not node.facts.has_command("etcdctl"):
            raise Refused(
                "Nothing was upgraded, because a snapshot of etcd comes first; install etcdctl here."
            )
        else:
            snapshots.take_outside(etcd_unit.client_flags(node), node.master.backup.directory)
    if (record := _record(node)) != node.facts.upgrade:
        upgrades.save(record)


def running(node: Node) -> Releases:
    """Return the releases that a node runs. A control plane that emulates a release counts as that one."""
    return {
        "version": str(node.facts.installed_version),
        "etcd": node.etcd_running if node.runs_etcd else None,
    }


def taken_back(node: Node, to: Releases) -> Upgrade:
    """Return the record of a node that a rollback sends to these releases."""
    record = node.facts.upgrade
    if not record or (upgrades.order(record["goal"]) <= upgrades.order(to) and "back" not in record):
        record = {"start": to, "goal": node.pillars_releases}  # The upgrade has not reached this node.
    return {**record, "back": to}


def _wanted(node: Node) -> Releases:
    version = node.waypoint.get("emulated") if node.waypoint else None
    return {"version": version or node.release.version, "etcd": node.etcd_version if node.runs_etcd else None}


def _record(node: Node) -> Upgrade:
    """Return the record as it must be once the node moves."""
    old, way = node.facts.upgrade, node.waypoint
    if not node.facts.installed_version:
        return old
    here, wanted = running(node), _wanted(node)
    if node.goes_back:
        return taken_back(node, wanted)
    emulated = way and way.get("emulated")
    is_there = _same(here["version"], wanted["version"]) and here["etcd"] in (None, wanted["etcd"])
    emulating = node.facts.emulation
    if is_there and (emulating and emulating["version"]) == (node.release.version if emulated else None):
        return old
    is_next_hop = old.get("goal") == node.pillars_releases and "back" not in old
    record: Upgrade = {"start": old["start"] if is_next_hop else here, "goal": node.pillars_releases}
    if emulated:
        record["emulation"] = {"version": node.release.version, "emulated": emulated}
    elif emulating and emulating["version"] != node.release.version:
        record["emulation"] = emulating  # It lasts until the links have changed.
    if _is_by_states(node):
        record["by_states"] = True
    return record


def _same(version: str, other: str) -> bool:
    """A program that Mirantis' formula has installed reports no build number."""
    return numbers(version) == numbers(other)


def _is_by_states(node: Node) -> bool:
    return not (node.waypoint or node.foreign(waypoint.MOVES))


def _needs_snapshot(node: Node) -> bool:
    """Return whether this is the first master that a plain state run takes to another minor release."""
    if not node.is_master or not node.facts.installed_version or not _is_by_states(node):
        return False
    here, wanted = running(node), _wanted(node)
    moves_etcd = here["etcd"] and numbers(here["etcd"])[:2] != numbers(str(wanted["etcd"]))[:2]
    if numbers(here["version"])[1] == node.release.minor and not moves_etcd:
        return False
    if etcd_unit.lacks_data(node):
        return False
    clients = api_servers.listening(node)
    return all(numbers(each)[1] == numbers(here["version"])[1] for each in skew.served(clients))

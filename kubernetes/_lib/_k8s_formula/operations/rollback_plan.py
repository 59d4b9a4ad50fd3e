"""Plans k8s.rollback, which takes an upgrade back.

While the control plane only emulates, and after a patch release, the earlier programs can read etcd's data as
it is. Otherwise they need the snapshot from before the upgrade.
"""

from __future__ import annotations

from typing import Any, Sequence

from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.core.releases import numbers
from _k8s_formula.host import upgrades
from _k8s_formula.host.upgrades import Releases, Waypoint
from _k8s_formula.operations import restore, restore_plan, rollback, rollout_plan
from _k8s_formula.operations.rollback import UpgradedNode
from _k8s_formula.operations.walk.upgrade_path import NodeUpdate
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner import preflight
from _k8s_formula.runner.options import Batch, DrainOptions, batch
from _k8s_formula.runner.plan import Discovered, Job, Operation, Plan, StateJob, Step, checking, request


class RollbackOptions(DrainOptions):
    """The options of rollback."""

    version = Key(t.exact_version, "The release to go back to. The default is that before the last upgrade.")
    batch = Key(batch, "How many workers change at a time.", Batch(1))


class Rollback(Operation[RollbackOptions, UpgradedNode]):
    """Returns a cluster to the releases that it ran before its last upgrade."""

    name = "rollback"
    options = RollbackOptions
    question = request(rollback.describe)

    def plan(self, nodes: Sequence[UpgradedNode], options: RollbackOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        listing = preflight.masters(nodes)[-1]
        nodes = [_as_listed(node, listing) for node in nodes if node["installed"] or node["master"]]
        # A master that is down goes first, so that no master restarts while another is down.
        masters = preflight.masters(nodes)
        refuse_if_any(preflight.untargeted(masters))
        target = _target(masters, options.version)
        waypoint = upgrades.way_back(target)
        moving = [node for node in nodes if _is_ahead(node, target) or _is_unfinished(node, target)]
        advice = _pillar_advice(nodes, target)
        if not moving:
            return Plan(afterwards=advice)
        staying = [node["name"] for node in nodes if node not in moving]
        preparing = request(rollback.prepare, staying=staying)
        download = StateJob("downloading the programs", _minions(nodes), preparing, (), waypoint)
        first = Step(_names(moving), f"get the programs of {upgrades.shown(target)} ready", [download])
        valid = StateJob(
            "checking the pillar", _minions(moving), request(rollback.check_pillar), (), waypoint
        )
        restored = _restored(masters, target)
        serving = [each["serving"] for each in masters]
        is_down = not all(serving) if restored else not any(serving) and any(map(_was_stopped, masters))
        if is_down or any(_has_newer_data(master, target) for master in masters):
            plan = _by_snapshot(moving, masters, restored, waypoint, options)
        else:
            plan = _in_place(moving, masters, waypoint, options)
        return plan._replace(
            checks=[valid, *plan.checks], steps=[first, *plan.steps], afterwards=[*advice, *plan.afterwards]
        )


def _as_listed(node: UpgradedNode, master: UpgradedNode) -> UpgradedNode:
    """Add what the API says of a node: a killed run may have linked a kubelet, and not started it."""
    versions = filter(None, (node["kubelet"], master["kubelets"].get(node["name"])))
    is_up = node["is_up"] and node["name"] in master["settled"]
    return {**node, "kubelet": max(versions, key=numbers, default=None), "is_up": is_up}


def _target(masters: Sequence[UpgradedNode], version: str | None) -> Releases:
    """Return the releases to go back to."""
    etcd = min(filter(None, (each["outlook"]["etcd"] for each in masters)), key=numbers, default=None)
    known: list[Releases] = []
    for master in masters:
        record, outlook = master["upgrade"], master["outlook"]
        if "back" in record:
            known.append(record["back"])
        elif outlook["emulating"]:
            known.append({"version": str(outlook["installed"]), "etcd": etcd})
    # The masters that the last upgrade has not reached still have the record of the one before.
    records = [each["upgrade"] for each in masters if each["upgrade"]]
    known = known or [record["start"] for record in records]
    if not version:
        if not known:
            raise Refused(
                "No master has the record of an upgrade. To go back to a patch release, add version=."
            )
        return max(known, key=upgrades.order)
    if all(numbers(version) > numbers(each["outlook"]["installed"] or version) for each in masters):
        raise Refused(f"{version} is newer than the masters' release; k8s.upgrade goes there.")
    if same := [each for each in known if each["version"] == version]:
        return max(same, key=upgrades.order)
    if all(numbers(each["outlook"]["installed"] or version)[:2] == numbers(version)[:2] for each in masters):
        return {"version": version, "etcd": etcd}
    return {"version": version, "etcd": _snapshot(masters, version, None)[1].get("etcd")}


def _is_ahead(node: UpgradedNode, target: Releases) -> bool:
    return _has_newer_control_plane(node, target) or _has_newer_kubelet(node, target)


def _has_newer_control_plane(node: UpgradedNode, target: Releases) -> bool:
    outlook = node["outlook"]
    if not node["master"]:
        return False
    programs = (outlook["emulating"], outlook["installed"], outlook["served"])
    return any(numbers(each) > numbers(target["version"]) for each in programs if each) or bool(
        target["etcd"] and numbers(outlook["etcd"] or "") > numbers(target["etcd"])
    )


def _has_newer_kubelet(node: UpgradedNode, target: Releases) -> bool:
    return numbers(node["kubelet"] or "") > numbers(target["version"])


def _is_unfinished(node: UpgradedNode, target: Releases) -> bool:
    """Return whether a rollback has begun on a node, and has not brought it back to work."""
    return node["upgrade"].get("back", {}).get("version") == target["version"] and not node["is_up"]


def _was_stopped(node: UpgradedNode) -> bool:
    """Return whether a rollback has stopped a node for a snapshot, and the node is still down."""
    return "snapshot" in node["upgrade"] and not node["is_up"]


def _has_newer_data(master: UpgradedNode, target: Releases) -> bool:
    """Return whether a master may have written what the target's programs cannot read."""
    outlook = master["outlook"]
    # An API server can run without the emulation that its master has recorded.
    kubernetes = (outlook["emulating"] and outlook["served"]) or outlook["installed"]
    return any(
        numbers(runs)[:2] > numbers(wanted)[:2]
        for runs, wanted in ((kubernetes, target["version"]), (outlook["etcd"], target["etcd"]))
        if runs and wanted
    )


def _restored(masters: Sequence[UpgradedNode], target: Releases) -> UpgradedNode | None:
    """Return the master on which an earlier run has put the snapshot in place. That must not happen twice."""
    newer = [each["upgrade"] for each in masters if _has_newer_data(each, target)]
    for master in masters:
        record = master["upgrade"]
        is_ours = record.get("restored") and record["back"]["version"] == target["version"]
        if is_ours and all(each.get("snapshot") == record["snapshot"] for each in newer):
            return master
    return None


def _in_place(
    moving: Sequence[UpgradedNode],
    masters: Sequence[UpgradedNode],
    waypoint: Waypoint,
    options: RollbackOptions,
) -> Plan:
    """Return the plan that loses nothing: the control planes in turn, and then the kubelets."""
    coordinator, kubelets = masters[-1]["minion"], masters[-1]["kubelets"]
    ahead = [
        each
        for each in masters
        if each in moving and (_has_newer_control_plane(each, waypoint) or not each["serving"])
    ]
    down = [each["name"] for each in masters if not each["serving"]]
    planned = []
    for master in ahead:
        down = [name for name in down if name != master["name"]]
        job = rollout_plan.moving_control_plane(master, waypoint, options.timeout, down)
        planned.append(Step([master["name"]], f"take the control plane back to {waypoint['version']}", [job]))
    behind = [
        _update(node, waypoint)
        for node in moving
        if _has_newer_kubelet(node, waypoint) or _is_unfinished(node, waypoint)
    ]
    workers = [each for each in behind if not each.node["master"]]
    batches = [[each] for each in behind if each.node["master"]]
    batches += options.batch.split(workers, len(kubelets) - len(masters))
    planned += [
        rollout_plan.update(each, coordinator, options, len(kubelets), waypoint=waypoint) for each in batches
    ]
    drained = preflight.to_drain(
        [each.node["name"] for each in behind if each.disruption], options, len(kubelets)
    )
    check = checking(coordinator, rollout_plan.drain_check(drained, masters, options))
    return Plan([check] if drained and masters[-1]["serving"] else [], planned)


def _by_snapshot(
    moving: Sequence[UpgradedNode],
    masters: Sequence[UpgradedNode],
    restored: UpgradedNode | None,
    waypoint: Waypoint,
    options: RollbackOptions,
) -> Plan:
    """Return the plan that restores the snapshot, or that goes on after an earlier run has done so."""
    nodes = [*masters, *(node for node in moving if not node["master"])]
    workers = [_update(node, waypoint)._replace(disruption=None) for node in nodes[len(masters) :]]
    holder, snapshot = (
        (restored, {}) if restored else _snapshot(masters, waypoint["version"], waypoint["etcd"])
    )
    own = [holder["minion"]]
    # No node is drained: the API may be down, and the snapshot has other pods anyway.
    starting: list[Job] = [
        *restore_plan.starting(holder, masters, waypoint),
        *(
            rollout_plan.update(workers, holder["minion"], options, 0, waypoint=waypoint).jobs
            if workers
            else ()
        ),
    ]
    if restored:
        return Plan(
            steps=[Step(_names(nodes), f"start {waypoint['version']} on the restored snapshot", starting)],
            afterwards=restore_plan.AFTERWARDS,
        )
    path = snapshot["path"]
    stopped = request(rollback.stop, snapshot=path)
    unpacked = request(restore.unpack, snapshot=path, copy=False)
    replacing = [
        StateJob("stopping the newer programs", _minions(nodes), stopped, (), waypoint),
        StateJob("putting the snapshot in place", own, request(rollback.put_in_place), (), waypoint),
        *starting,
    ]
    return Plan(
        [StateJob("checking the snapshot", own, request(rollback.losses, snapshot=path), (), waypoint, True)],
        [
            Step(
                [holder["name"]],
                "unpack the snapshot beside the current data",
                [StateJob("unpacking the snapshot", own, unpacked, (), waypoint)],
            ),
            Step(
                _names(nodes),
                f"move etcd's data aside, and start {upgrades.shown(waypoint)} on the snapshot",
                replacing,
            ),
        ],
        confirm=f"Going back to {waypoint['version']} now discards every change made since the snapshot.",
        afterwards=restore_plan.AFTERWARDS,
    )


def _snapshot(
    masters: Sequence[UpgradedNode], version: str, etcd: str | None
) -> tuple[UpgradedNode, dict[str, Any]]:
    """Return the newest snapshot that was taken before an upgrade from these releases, and its master."""
    found = [
        (master, item)
        for master in masters
        for item in master["snapshots"]
        if numbers(item.get("release") or "") == numbers(version)
        and (not etcd or numbers(item.get("etcd") or etcd)[:2] == numbers(etcd)[:2])
    ]
    if not found:
        has_etcd = any(each["outlook"]["wanted_etcd"] for each in masters)
        cause = "no master has one" if has_etcd else "the formula does not run this etcd"
        raise Refused(f"Going back to {version} needs the snapshot from before that upgrade, and {cause}.")
    return max(found, key=lambda each: each[1]["taken"])


def _update(node: UpgradedNode, target: Releases) -> NodeUpdate:
    cause = f"the kubelet moves from {node['kubelet']} to {target['version']}"
    is_disrupted = _has_newer_kubelet(node, target) and not _was_stopped(node)
    return NodeUpdate(node, target["version"], cause if is_disrupted else None)


def _pillar_advice(nodes: Sequence[UpgradedNode], target: Releases) -> list[str]:
    settings = {}
    if any(numbers(node["named"]["version"]) > numbers(target["version"]) for node in nodes):
        settings["common:version"] = target["version"]
    if target["etcd"] and any(node["named"]["etcd"] not in (None, target["etcd"]) for node in nodes):
        settings["master:etcd:version"] = target["etcd"]
    wanted = " and ".join(f'kubernetes:{key} to "{value}"' for key, value in settings.items())
    advice = f"In the pillar, set {wanted}, with the sources and hashes that it had before the upgrade."
    return [f"{advice} Until then, state runs keep the earlier release."] if settings else []


def _names(nodes: Sequence[UpgradedNode]) -> list[str]:
    return [node["name"] for node in nodes]


def _minions(nodes: Sequence[UpgradedNode]) -> list[str]:
    return [node["minion"] for node in nodes]

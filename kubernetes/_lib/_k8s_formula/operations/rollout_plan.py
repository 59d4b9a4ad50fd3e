"""Plans k8s.deploy and k8s.upgrade, which apply the formula to a whole cluster without taking it down."""

from __future__ import annotations

from typing import Iterator, Mapping, Sequence

from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.core.releases import numbers
from _k8s_formula.core.wording import listed
from _k8s_formula.host.upgrades import Waypoint
from _k8s_formula.operations import health, steps
from _k8s_formula.operations.health import Kubelet
from _k8s_formula.operations.survey import NodeDescription
from _k8s_formula.operations.walk import checks, upgrade_path
from _k8s_formula.operations.walk.upgrade_path import Hop, NodeUpdate, RolloutOptions, UpgradePath
from _k8s_formula.runner import clusters, preflight
from _k8s_formula.runner.options import DrainOptions
from _k8s_formula.runner.plan import (
    Discovered,
    Job,
    Operation,
    Plan,
    Request,
    StateJob,
    Step,
    checking,
    request,
)

_PAUSED = (
    "The upgrade is paused, and the control plane emulates {}. To complete it, run k8s.upgrade. "
    "To take it back with no loss, run k8s.rollback."
)


class Upgrade(Operation[RolloutOptions, NodeDescription]):
    """Moves a running cluster to the releases in its pillar."""

    name = "upgrade"
    options = RolloutOptions
    rehearsed = "kubernetes"
    moves = True

    def plan(self, nodes: Sequence[NodeDescription], options: RolloutOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        # The errors of a node that is far behind are about the whole distance. The upgrade path sorts them.
        preflight.require_no_errors([node for node in nodes if not node["far"]])
        preflight.require_consistent_releases(nodes)
        masters = preflight.masters(nodes)
        kubelets = masters[-1]["kubelets"]
        if not masters[-1]["serving"]:
            kubelets = {node["name"]: version for node in nodes if (version := node["outlook"]["installed"])}
        self.require_fit(nodes, kubelets)
        chosen = {node["name"] for node in clusters.select(nodes, options.nodes, "nodes")}
        way = upgrade_path.plan(nodes, kubelets, chosen, options)
        if options.pause:
            way = _until_emulation(way)
        planner = _Planner(nodes, options, len(kubelets), is_upgrade=self.name == "upgrade")
        planned = [
            step._replace(phase=hop.name if way.hops[1:] else "")
            for hop in way.hops
            for step in planner.steps_of(hop, way)
        ]
        if planner.lacks_snapshot:
            way.warnings.append("No snapshot is taken, because the formula does not run this etcd.")
        waiting = [node["name"] for node in nodes if node["changes"] and node["name"] not in chosen]
        afterwards = (
            [f"To change {listed(waiting)} too, run k8s.{self.name} without nodes=."] if waiting else []
        )
        return Plan(
            checks=planner.checks_of(way),
            steps=planned,
            notes={"Warning": way.warnings},
            outline=[hop.summary for hop in way.hops] if way.hops[2:] else (),
            afterwards=[_PAUSED.format(way.hops[-1].emulated)] if options.pause else afterwards,
            unfinished=way.stop,
        )

    def require_fit(self, nodes: Sequence[NodeDescription], kubelets: Mapping[str, str]) -> None:
        """Refuse a cluster that this operation is not meant for."""
        masters = preflight.masters(nodes)
        if not any(node["installed"] for node in masters):
            raise Refused("No master has Kubernetes; k8s.deploy installs it.")
        served = {each["name"]: each["outlook"]["served"] or each["outlook"]["installed"] for each in masters}
        moves = preflight.release_changes(masters, served)
        refuse_if_any(
            [*(preflight.untargeted(masters) if moves else ()), *preflight.unregistered(nodes, kubelets)]
        )


class Deploy(Upgrade):
    """Installs a cluster, adds nodes to it, or changes its configuration."""

    name = "deploy"

    def require_fit(self, nodes: Sequence[NodeDescription], kubelets: Mapping[str, str]) -> None:
        """Refuse a change of the Kubernetes release."""
        if moving := preflight.release_changes(nodes, kubelets):
            raise Refused(f"{listed(moving)} would change release; use k8s.upgrade for that.")


def update(
    batch: Sequence[NodeUpdate],
    coordinator: str,
    options: DrainOptions,
    registered: int,
    *,
    sls: Sequence[str] = ("kubernetes",),
    waypoint: Waypoint | None = None,
    excused: Sequence[str] = (),
) -> Step:
    """Return the step that drains a batch of nodes if it must, applies `sls`, and waits until they work.

    The master `coordinator` makes the API requests. `excused` names the masters that are still down.
    """
    drained = preflight.to_drain(
        [each.node["name"] for each in batch if each.disruption], options, registered
    )
    minions, first = [each.node["minion"] for each in batch], batch[0].node
    kubelets: list[Kubelet] = [
        {"name": each.node["name"], "release": each.release, "restarted": bool(each.disruption)}
        for each in batch
    ]
    applying = "installing" if batch[0].is_new else "applying the states"
    healthy = request(
        steps.await_health,
        kubelets=kubelets,
        timeout=options.timeout,
        excused=excused if first["master"] else None,
    )
    if first["master"]:
        jobs = [StateJob(applying, minions, healthy, sls, waypoint)]
    else:
        jobs = [
            StateJob(applying, minions, None, sls, waypoint),
            StateJob("waiting for the kubelet", [coordinator], healthy),
        ]
    names = [each.node["name"] for each in batch]
    if drained:
        jobs.insert(0, draining(drained, coordinator, options))
    undo = [uncordoning(names, coordinator)]
    return Step(names, _purpose(batch, bool(drained)), jobs, undo, is_master=first["master"])


def moving_control_plane(
    master: NodeDescription, waypoint: Waypoint | None, timeout: float, excused: Sequence[str]
) -> StateJob:
    """Return the job that moves a master's control plane alone, and waits until all of them work."""
    healthy = request(steps.await_health, kubelets=[], timeout=timeout, excused=excused)
    way: Waypoint | None = {**waypoint, "keeps_kubelet": True} if waypoint else None
    return StateJob(
        "updating the control plane", [master["minion"]], healthy, ["kubernetes.master.controller"], way
    )


def draining(names: Sequence[str], coordinator: str, options: DrainOptions) -> StateJob:
    """Return the job that drains nodes."""
    drain = request(steps.drain, nodes=names, timeout=options.timeout, force=options.force)
    return StateJob("draining", [coordinator], drain, interruptible=True)


def uncordoning(names: Sequence[str], coordinator: str) -> StateJob:
    """Return the job that takes a drain back."""
    return StateJob("uncordoning", [coordinator], request(steps.uncordon, nodes=names))


def drain_check(names: Sequence[str], masters: Sequence[NodeDescription], options: DrainOptions) -> Request:
    """Return the request that refuses in advance if these nodes cannot be drained."""
    urls = [node["url"] for node in masters if node["url"]]
    return request(checks.of_drains, urls=urls, drained=names, force=options.force)


class _Planner:
    """Turns the hops of an upgrade path into steps, and keeps track of the masters that are still down."""

    def __init__(
        self, nodes: Sequence[NodeDescription], options: RolloutOptions, registered: int, *, is_upgrade: bool
    ) -> None:
        self.masters, self.options = preflight.masters(nodes), options
        self.registered, self.is_upgrade = registered, is_upgrade
        self.coordinator = self.masters[-1]
        self.scope: checks.Scope = {
            "names": [node["name"] for node in nodes],
            "urls": [node["url"] for node in nodes if node["url"]],
            "accept_removed_apis": options.accept_removed_apis,
            "ignore_workloads": options.ignore_workloads,
        }
        self.down = [node["name"] for node in self.masters if not node["serving"]]
        self.lacks_snapshot = False

    def checks_of(self, way: UpgradePath) -> list[Job]:
        """Return the checks that precede the first step. Without an API server, that step is a repair."""
        if not self.coordinator["serving"]:
            return []
        whole = way.hops[:-1] if self.options.pause else way.hops
        updates = [each for hop in whole for batch in hop.batches for each in batch]
        names = sorted({each.node["name"] for each in updates if each.disruption})
        found = []
        if self.is_upgrade and (way.start < way.goal or any(hop.control_plane for hop in way.hops)):
            end = way.hops[-1].minor if way.hops else way.start
            found.append(request(checks.of_removals, scope=self.scope, end=end, goal=way.goal))
        if drained := preflight.to_drain(names, self.options, self.registered):
            found.append(drain_check(drained, self.masters, self.options))
        if self.is_upgrade and way.hops and not way.hops[0].resumed:
            wait = health.RECOVERY_SECONDS
            # 1.32 does not say that it emulates.
            emulating = filter(None, (node["outlook"]["emulating"] for node in self.masters))
            minors = [way.start, *{numbers(each)[1] for each in emulating}]
            found.append(request(checks.of_whole_cluster, scope=self.scope, minors=minors, timeout=wait))
        elif any(hop.control_plane for hop in way.hops) or any(each.node["master"] for each in updates):
            down = [node["name"] for node in self.masters if not node["serving"]]
            found.append(request(checks.of_control_plane, down=down))
        return [checking(self.coordinator["minion"], each) for each in found]

    def steps_of(self, hop: Hop, way: UpgradePath) -> Iterator[Step]:
        """Yield the steps of one hop."""
        name, minion = self.coordinator["name"], self.coordinator["minion"]
        waypoint = hop.waypoint if self.is_upgrade or hop.waypoint["etcd"] else None
        is_last_before_pause = self.options.pause and hop is way.hops[-1]
        if is_last_before_pause and not hop.to_emulate:
            return
        has_api = self.coordinator["serving"] or hop is not way.hops[0]
        if self.is_upgrade and has_api and hop.control_plane:
            yield _downloading(hop)
        jobs = []
        if hop is not way.hops[0] and not hop.resumed and hop.batches:
            removals = request(checks.of_removals, scope=self.scope, end=hop.minor, goal=hop.minor)
            jobs.append(StateJob("looking for removed APIs", [minion], removals))
        if has_api and (self.is_upgrade or not hop.resumed or self._moves_etcd(hop)):
            if self.coordinator["outlook"]["etcd"]:
                taking = request(steps.snapshot, label=hop.snapshot)
                jobs.append(
                    StateJob("taking a snapshot of etcd", [minion], taking, (), waypoint, reports=True)
                )
            else:
                self.lacks_snapshot = True
        if jobs:
            yield Step(
                [name], "look for removed APIs" if self.lacks_snapshot else "take a snapshot of etcd", jobs
            )
        yield from self._emulating(hop)
        if is_last_before_pause:
            return
        # No kubelet may be newer than an API server, so a new release goes to all API servers first.
        for master in hop.control_plane:
            job = moving_control_plane(master, waypoint, self.options.timeout, self._reach(master))
            is_repair = hop.resumed and not master["serving"]
            purpose = (
                "start the control plane, which is down"
                if is_repair
                else f"move the control plane to {hop.name}"
            )
            if hop.emulated:
                job, purpose = job._replace(title="ending the emulation"), "end the emulation"
            yield Step([master["name"]], purpose, [job])
        for batch in hop.batches:
            excused = self._reach(batch[0].node)
            yield update(batch, minion, self.options, self.registered, waypoint=waypoint, excused=excused)
        if self.is_upgrade and (not hop.resumed or hop is not way.hops[-1]):
            yield self._checking("check the whole cluster", [hop.minor], waypoint)

    def _emulating(self, hop: Hop) -> Iterator[Step]:
        """Yield the steps that try the new control plane on the old API. A failure undoes them all."""
        if not hop.emulated or not hop.to_emulate:
            return
        waypoint: Waypoint = {**hop.waypoint, "emulated": hop.emulated}
        moved = [node for node in hop.control_plane if node not in hop.to_emulate]
        undone = f"the upgrade was taken back, and the masters run {hop.emulated} again. No write was lost."
        for master in hop.to_emulate:
            moved.insert(0, master)
            job = moving_control_plane(master, waypoint, self.options.timeout, self._reach(master))
            yield Step(
                [master["name"]],
                f"run the control plane of {hop.name}, emulating {hop.emulated}",
                [job._replace(title=f"emulating {hop.emulated}")],
                self._going_back(hop, moved),
                undone=undone,
            )
        check = self._checking(
            "check the cluster, and go back if it fails", [hop.minor - 1, hop.minor], waypoint
        )
        yield check._replace(undo=self._going_back(hop, moved), undone=undone)

    def _going_back(self, hop: Hop, masters: Sequence[NodeDescription]) -> list[StateJob]:
        """Return the jobs that undo an emulation. None waits for another master, which may be broken."""
        back: Waypoint = {"version": str(hop.emulated), "etcd": hop.waypoint["etcd"], "back": True}
        names = [node["name"] for node in masters]
        return [
            moving_control_plane(master, back, self.options.timeout, names[number:])._replace(
                title=f"taking {master['name']} back to {hop.emulated}"
            )
            for number, master in enumerate(masters, 1)
        ]

    def _checking(self, purpose: str, minors: Sequence[int], waypoint: Waypoint | None) -> Step:
        whole = request(
            checks.of_whole_cluster, scope=self.scope, minors=minors, timeout=self.options.timeout
        )
        job = StateJob("checking the whole cluster", [self.coordinator["minion"]], whole, (), waypoint)
        return Step([self.coordinator["name"]], purpose, [job])

    def _moves_etcd(self, hop: Hop) -> bool:
        outlooks = [node["outlook"] for node in hop.control_plane]
        return any(each["etcd"] not in (None, each["wanted_etcd"]) for each in outlooks)

    def _reach(self, node: NodeDescription) -> list[str]:
        """Note that it is a node's turn, and return the masters that are still down after it."""
        self.down = [name for name in self.down if name != node["name"]]
        return self.down


def _until_emulation(way: UpgradePath) -> UpgradePath:
    """Return the hops up to the first that can pause, or refuse if there is none."""
    for number, hop in enumerate(way.hops, 1):
        if hop.emulated:
            return way._replace(hops=way.hops[:number], stop=[])
    raise Refused(
        "Nothing can be paused: an upgrade pauses while the new control plane emulates the previous minor "
        "release, which needs a move to 1.32 or later with emulate=True. Run it without pause."
    )


def _downloading(hop: Hop) -> Step:
    """Return the step that gets all programs first, so that a missing one stops a hop before it begins."""
    moving = [*hop.control_plane, *(each.node for batch in hop.batches for each in batch if not each.is_new)]
    nodes = {node["name"]: node["minion"] for node in moving}
    job = StateJob(
        "downloading the programs", list(nodes.values()), request(steps.download), (), hop.waypoint
    )
    return Step(list(nodes), "download the programs", [job])


def _purpose(batch: Sequence[NodeUpdate], is_drained: bool) -> str:
    if batch[0].is_new:
        return "install Kubernetes"
    if cause := next((each.disruption for each in batch if each.disruption), None):
        return f"{'drain and update' if is_drained else 'update without a drain'}, because {cause}"
    if not any(each.node["changes"] for each in batch):
        return "apply the states again, because the node is not Ready or is still cordoned"
    units = dict.fromkeys(unit for each in batch for unit in each.node["restarts"])
    return "update without a drain" + (f", and restart {listed(units)}" if units else " or a restart")

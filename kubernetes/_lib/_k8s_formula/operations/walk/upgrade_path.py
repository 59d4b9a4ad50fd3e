"""Plans the hops of a rollout from what the nodes run now, so a run that was cut short is planned anew.

Each hop takes the cluster to one release of Kubernetes or of etcd. A change of configuration is a path of
one hop, which stays at the running release.
"""

from __future__ import annotations

from typing import Collection, Iterable, Mapping, NamedTuple, Sequence

from _k8s_formula.api import skew
from _k8s_formula.core import releases
from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.core.releases import Release, numbers
from _k8s_formula.core.wording import listed
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.etcd.snapshots import UPGRADE
from _k8s_formula.host.upgrades import Waypoint
from _k8s_formula.operations.options import each
from _k8s_formula.operations.survey import NodeDescription
from _k8s_formula.operations.walk.outlook import AtMinor
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner.options import BatchOptions


def _minors(value: object) -> list[int]:
    # YAML reads 1.30 as the number 1.3, and no release before 1.10 is supported.
    typed = [f"{item:.2f}" if isinstance(item, float) else item for item in t.listed(value)]
    return [_minor(version) for version in each(t.version)(typed)]


class RolloutOptions(BatchOptions):
    """The options of deploy and upgrade."""

    accept_removed_apis = Key(
        t.boolean, "Whether to upgrade even if clients use APIs that the release removes.", False
    )
    via = Key(each(t.exact_version), "The patch release to use for each intermediate minor release.", [])
    emulate = Key(t.boolean, "Whether the new control plane first emulates the release before.", True)
    pause = Key(t.boolean, "Whether the upgrade stops while the new control plane emulates.", False)
    ignore_stops = Key(
        _minors, "The minor releases before which an upgrade must not stop for manual work.", []
    )
    ignore_workloads = Key(t.words, "The workloads of kube-system that an upgrade does not wait for.", [])


class NodeUpdate(NamedTuple):
    """A node that gets all its states in a hop."""

    node: NodeDescription
    release: str  # that of its kubelet afterwards
    disruption: str | None  # why its kubelet or its container runtime restarts, if one does
    is_new: bool = False  # whether it gets Kubernetes in this hop


class Hop(NamedTuple):
    """The way to one release."""

    name: str
    minor: int  # the Kubernetes release of the API servers after it
    waypoint: Waypoint  # see validation/waypoint.py
    resumed: bool  # whether it stays at the minor release, and at the etcd, that the masters have reached
    snapshot: str  # the label of the snapshot before it
    control_plane: list[NodeDescription]  # the masters whose control plane moves before any kubelet does
    batches: list[list[NodeUpdate]]
    summary: str
    emulated: str | None = None  # the release before, if the new control plane emulates that at first
    to_emulate: Sequence[NodeDescription] = ()  # the masters that do not do so yet


class UpgradePath(NamedTuple):
    """All the hops of a rollout."""

    start: int  # the newest minor release on a master
    goal: int  # the minor release in the masters' pillar
    hops: list[Hop]
    stop: list[str]  # why the hops end before the goal, if they do
    warnings: list[str]


def plan(
    nodes: Sequence[NodeDescription],
    kubelets: Mapping[str, str],
    chosen: Collection[str],
    options: RolloutOptions,
) -> UpgradePath:
    """Return the upgrade path, or refuse if a hop cannot work.

    `kubelets` has each registered node's release. Only the `chosen` nodes get their states, but a new release
    of the control plane goes to all masters.
    """
    planner = _Planner(nodes, kubelets, chosen, options)
    start, goal = planner.start, planner.goal
    barrier, advice = _first_stop(nodes, options.ignore_stops)
    end = min(goal, barrier - 1) if advice else goal
    if start > goal:
        raise Refused(
            f"A master runs {planner.version}, and only k8s.rollback makes a downgrade to 1.{goal}."
        )
    for minor in range(start, end + 1):
        if minor > start:
            planner.raise_etcd_for(minor)
        planner.go_to(minor, is_last=minor == end)
    # The hops to the pillar's etcd come last, so that no old API server meets a new etcd.
    if planner.named_etcd and not advice:
        planner.move_etcd(planner.named_etcd)
    for name, version in sorted(kubelets.items()) if end > start else ():
        if name not in chosen and (fault := skew.kubelet_fault(version, f"1.{end}")):
            planner.refusals.append(f"{name} is left out of this run, and {fault}")
    refuse_if_any(list(dict.fromkeys(planner.refusals)))
    stop = [
        f"The upgrade stops before 1.{barrier}:",
        *advice,
        f"See docs/runbooks/upgrade.rst. Then run the upgrade again, or add ignore_stops=1.{barrier}.",
    ]
    warnings = [*planner.warnings, *_pillar_warnings(nodes, range(start + 1, end + 1))]
    return UpgradePath(start, goal, planner.hops, advice and stop, warnings)


class _Planner:
    """Adds hops, and keeps track of what each node runs after them."""

    def __init__(
        self,
        nodes: Sequence[NodeDescription],
        kubelets: Mapping[str, str],
        chosen: Collection[str],
        options: RolloutOptions,
    ) -> None:
        self.options, self.chosen = options, chosen
        # A master that is down goes first, so that no master restarts while another is down.
        self.masters = sorted((node for node in nodes if node["master"]), key=lambda node: node["serving"])
        self.workers = [node for node in nodes if not node["master"]]
        self.settled = set(self.masters[-1]["settled"])
        outlooks = [node["outlook"] for node in self.masters]
        begun = [version for item in outlooks for version in (item["served"], item["installed"]) if version]
        self.version = _plain(max(begun, key=numbers, default=self.masters[0]["release"]))
        self.start, self.goal = _minor(self.version), _minor(self.masters[0]["release"])
        self.kubelets = dict(kubelets)
        self.containerd = {node["name"]: node["outlook"]["containerd"] for node in nodes}
        self.named_etcd = _newest(item["wanted_etcd"] for item in outlooks if item["names_etcd"])
        # Unless the pillar or a new minor release asks for another etcd, each master keeps its own.
        moves_etcd = self.named_etcd or self.start < self.goal
        self.etcd = _newest(item["etcd"] for item in outlooks) if moves_etcd else None
        self.emulating = {node["name"]: node["outlook"]["emulating"] for node in self.masters}
        self.hops: list[Hop] = []
        self.refusals: list[str] = []
        self.warnings: list[str] = []

    def go_to(self, minor: int, *, is_last: bool) -> None:
        """Add the hop to a minor release. For the running release, add only what is still unfinished."""
        resumed, former = minor == self.start, self.version
        if minor == self.goal:
            self.version = self.masters[0]["release"]
        elif not resumed:
            named = _newest(version for version in self.options.via if _minor(version) == minor)
            self.version = named or releases.newest_patch(minor)
        behind = [node for node in self.masters if not resumed or self._lags(node)]
        masters = [
            node
            for node in self.masters
            if node["name"] in self.chosen and (node in behind or self._is_due(node, minor, is_last=True))
        ]
        if not any(node["installed"] for node in behind):
            behind = []  # New masters get all their states in one run.
        workers = [
            node
            for node in self.workers
            if node["name"] in self.chosen and self._is_due(node, minor, is_last=is_last)
        ]
        if not behind and not masters and not workers:
            return
        # New workers run no pods yet, so they go all at once. Those that an earlier run has left come next.
        new = [node for node in workers if not node["installed"]]
        old = sorted(
            (node for node in workers if node["installed"]), key=lambda node: node["name"] in self.settled
        )
        groups = [*([node] for node in masters), new, *self.options.batch.split(old, len(self.workers))]
        summary = [
            f"{label} {listed(node['name'] for node in group)}"
            for label, group in (("control plane of", behind), ("kubelet of", [*masters, *workers]))
            if group
        ]
        summary += self._move_containerd([*masters, *workers], minor)
        batches = [[self._move(node, minor) for node in group] for group in groups if group]
        snapshot = self._snapshot_label(minor, behind)
        pending = [
            node for node in behind if not skew.is_release(self.emulating[node["name"]] or "", self.version)
        ]
        self._add(self.version, snapshot, behind, batches, "; ".join(summary), resumed=resumed)
        if behind and not resumed and self.options.emulate and Release(self.version).has("emulation"):
            self.hops[-1] = self.hops[-1]._replace(emulated=former, to_emulate=pending)

    def raise_etcd_for(self, minor: int) -> None:
        """Add a hop for etcd if the next minor release needs a newer one."""
        oldest, former = (Release(f"1.{item}")["oldest etcd"] for item in (minor, minor - 1))
        if self.etcd and numbers(self.etcd) < numbers(oldest):
            enough = next(item for item in etcd_unit.NEWEST_PATCHES if numbers(item) >= numbers(oldest))
            self.move_etcd(min(enough, self.named_etcd or enough, key=numbers))
        if oldest != former and not (self.etcd and numbers(self.etcd) >= numbers(oldest)):
            cause = f"the pillar keeps {self.etcd}" if self.etcd else "the formula does not run this etcd"
            self.warnings.append(f"From 1.{minor}: etcd should be {oldest} or later, and {cause}")

    def move_etcd(self, wanted: str) -> None:
        """Add the hops to a release of etcd."""
        for version in etcd_unit.way(self.etcd, wanted) if self.etcd else ():
            if fault := etcd_unit.version_fault(self.etcd, version):
                self.refusals.append(f"kubernetes:master:etcd:version: {fault}")
            self.etcd = version
            summary = f"etcd of {listed(node['name'] for node in self.masters)}"
            self._add(f"etcd {version}", f"before-etcd-{version}", self.masters, [], summary, resumed=False)

    def _add(
        self,
        name: str,
        snapshot: str,
        masters: Sequence[NodeDescription],
        batches: list[list[NodeUpdate]],
        summary: str,
        *,
        resumed: bool,
    ) -> None:
        is_pillars = all(node["outlook"]["wanted_etcd"] == self.etcd for node in self.masters)
        for node in (*masters, *(moved.node for batch in batches for moved in batch)):
            self.emulating[node["name"]] = None
        waypoint: Waypoint = {"version": self.version, "etcd": None if is_pillars else self.etcd}
        minor = _minor(self.version)
        self.hops.append(
            Hop(name, minor, waypoint, resumed, snapshot, list(masters), batches, f"{name}: {summary}")
        )

    def _snapshot_label(self, minor: int, behind: Sequence[NodeDescription]) -> str:
        """Snapshots are rotated by label, so a second try must not push out that from before the first."""
        if minor > self.start:
            return UPGRADE if self.goal == self.start + 1 else f"before-1.{minor}"
        serving = [node for node in self.masters if node["serving"]]
        return UPGRADE if serving and all(node in behind for node in serving) else "rollout"

    def _lags(self, master: NodeDescription) -> bool:
        """Return whether a master's control plane is down, or behind that of another master."""
        served, etcd = master["outlook"]["served"], master["outlook"]["etcd"]
        wanted = self.version if self.start == self.goal else f"1.{self.start}"
        if not served:
            return self.start < self.goal or master["name"] in self.chosen
        return not skew.is_release(served, wanted) or bool(self.etcd and etcd != self.etcd)

    def _is_due(self, node: NodeDescription, minor: int, *, is_last: bool) -> bool:
        """Return whether a node moves now. Until the last hop, it waits while the skew policy allows."""
        running = self.kubelets.get(node["name"])
        if running is None:
            return is_last and (minor == self.goal or node["master"])
        if minor == self.start and node["name"] not in self.settled:
            return True
        if _minor(running) < min(minor, _minor(node["release"])):
            return is_last or bool(skew.kubelet_fault(running, f"1.{minor + 1}"))
        return minor == self.goal and node["changes"] > 0

    def _move(self, node: NodeDescription, minor: int) -> NodeUpdate:
        release = node["release"] if minor >= _minor(node["release"]) else self.version
        running, self.kubelets[node["name"]] = self.kubelets.get(node["name"]), release
        self.refusals += [f"{node['minion']}: {error}" for error in _at(node, minor)["errors"]]
        return NodeUpdate(
            node, release, disruption(node, running, release), not (running or node["installed"])
        )

    def _move_containerd(self, nodes: Sequence[NodeDescription], minor: int) -> list[str]:
        moves: dict[str, list[str]] = {}
        for node in nodes:
            old, new = self.containerd[node["name"]], _at(node, minor)["containerd"]
            if old and new and numbers(old) != numbers(new):
                self.containerd[node["name"]] = None  # It moves once, and the outlook does not know that.
                moves.setdefault(f"from {old} to {new}", []).append(node["name"])
        return [f"containerd of {listed(names)} {move}" for move, names in moves.items()]


def disruption(node: NodeDescription, running: str | None, release: str) -> str | None:
    """Say why a node's kubelet or container runtime restarts. `running` is None until it has registered."""
    if running is None:
        return None
    if not skew.is_release(running, release):
        return f"the kubelet moves from {_plain(running)} to {release}"
    # While its pillar has errors, a node's dry run cannot tell.
    return node["disruption"] or ("the kubelet may restart" if node["errors"] else None)


def _plain(version: str) -> str:
    """Return a version without the suffix of a build of Mirantis', which the official downloads lack."""
    return version.partition("-")[0].partition("+")[0]


def _minor(version: str) -> int:
    return numbers(version)[1]


def _newest(versions: Iterable[str | None]) -> str | None:
    return max((version for version in versions if version), key=numbers, default=None)


def _at(node: NodeDescription, minor: int) -> AtMinor:
    """Return a node's outlook for a minor release, or for its pillar's own if it has none for that."""
    minors = node["outlook"]["minors"]
    return next((item for item in minors if item["minor"] == minor), minors[-1])


def _first_stop(nodes: Sequence[NodeDescription], ignored: Collection[int]) -> tuple[int, list[str]]:
    """Return the first minor release for which a node has advice, and that advice with the nodes' names."""
    found: dict[int, dict[str, list[str]]] = {}
    for node in nodes:
        for item in node["outlook"]["minors"]:
            for advice in item["stops"] if item["minor"] not in ignored else ():
                found.setdefault(item["minor"], {}).setdefault(advice, []).append(node["name"])
    minor = min(found, default=0)
    return minor, [f"- {advice} ({listed(names)})" for advice, names in found.get(minor, {}).items()]


def _pillar_warnings(nodes: Sequence[NodeDescription], minors: range) -> list[str]:
    found = [
        (item["minor"], warning)
        for node in nodes
        for item in node["outlook"]["minors"]
        for warning in item["warnings"]
        if item["minor"] in minors
    ]
    return [f"From 1.{minor}: {warning}" for minor, warning in sorted(set(found))]

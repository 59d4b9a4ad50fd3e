"""Plans the legs of a walk from what the nodes run now, so a walk that was cut short is planned anew."""

from __future__ import annotations

from typing import Iterable, Mapping, Sequence, TypedDict

from _k8s_formula.api import skew
from _k8s_formula.base import etcd_unit
from _k8s_formula.core import releases
from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.core.releases import Release, numbers
from _k8s_formula.operations.options import RolloutOptions
from _k8s_formula.operations.survey import SurveyedNode
from _k8s_formula.operations.walk.outlook import AtMinor
from _k8s_formula.operations.walk.wording import listed


class Mover(TypedDict):
    """A node that gets all its states in a leg. The fields are those of its survey, as they hold then."""

    name: str
    minion: str
    master: bool
    release: str
    disrupted: bool


class ControlPlane(TypedDict):
    """A master whose control plane moves in a leg, and the masters that are still down after it."""

    name: str
    minion: str
    excused: list[str]


class Leg(TypedDict):
    """One step of a walk. kubernetes/orchestrate/walk.jinja reads these fields too."""

    name: str
    minor: int  # the Kubernetes release of the API servers after it
    waypoint: dict[str, str | None]  # see validation/waypoint.py
    resumed: bool  # whether it only completes the release that the masters have begun
    snapshot: str  # the label of the snapshot before it
    control_plane: list[ControlPlane]
    batches: list[list[Mover]]
    summary: str


class Route(TypedDict):
    """The plan of a walk."""

    start: int  # the newest minor release on a master
    goal: int  # the minor release in the masters' pillar
    legs: list[Leg]
    stop: list[str]  # why the legs end before the goal, if they do
    warnings: list[str]


def plan(nodes: Sequence[SurveyedNode], kubelets: Mapping[str, str], options: RolloutOptions) -> Route:
    """Return the route, or refuse if a leg cannot work. `kubelets` has each registered node's release."""
    planner = _Planner(nodes, kubelets, options)
    start, goal = planner.start, planner.goal
    barrier, advice = _first_stop(nodes, {_minor(each) for each in options.ignore_stops})
    end = min(goal, barrier - 1) if advice else goal
    if start > goal:
        raise Refused(f"A master runs {planner.version}, and Kubernetes supports no downgrade to 1.{goal}.")
    for minor in range(start, end + 1):
        if minor > start:
            planner.raise_etcd_for(minor)
        planner.go_to(minor, is_last=minor == end)
    if not advice:
        planner.finish_etcd()
    targeted = {node["name"] for node in nodes}
    for name, version in sorted(kubelets.items()):
        if name not in targeted and (fault := skew.kubelet_fault(version, f"1.{max(start, end)}")):
            planner.refusals.append(f"{name} is not among the targeted minions, and {fault}")
    refuse_if_any(list(dict.fromkeys(planner.refusals)))
    stop = [
        f"The walk stops before 1.{barrier}:",
        *advice,
        "See docs/runbooks/upgrade.rst. Then run the orchestration again, "
        f'or give it the option ignore_stops: ["1.{barrier}"].',
    ]
    warnings = [*planner.warnings, *_pillar_warnings(nodes, range(start + 1, end + 1))]
    return {"start": start, "goal": goal, "legs": planner.legs, "stop": advice and stop, "warnings": warnings}


class _Planner:
    """Adds legs, and keeps track of what each node runs after them."""

    def __init__(self, nodes: Sequence[SurveyedNode], kubelets: Mapping[str, str], options: RolloutOptions):
        self.options = options
        # A master that is down goes first, so that no master restarts while another is down.
        self.masters = sorted((node for node in nodes if node["master"]), key=lambda node: node["serving"])
        self.workers = [node for node in nodes if not node["master"]]
        outlooks = [node["outlook"] for node in self.masters]
        begun = [version for each in outlooks for version in (each["served"], each["installed"]) if version]
        refuse_if_any(
            [] if begun else ["No master has Kubernetes; kubernetes.orchestrate.deploy installs it."]
        )
        # A build of Mirantis' has a suffix, which the official downloads lack.
        self.version = max(begun, key=numbers).partition("-")[0].partition("+")[0]
        self.start, self.goal = _minor(self.version), _minor(self.masters[0]["release"])
        self.kubelets = {name: _minor(version) for name, version in kubelets.items()}
        self.containerd = {node["name"]: node["outlook"]["containerd"] for node in nodes}
        self.etcd = _newest(each["etcd"] for each in outlooks)
        self.named_etcd = _newest(each["wanted_etcd"] for each in outlooks if each["names_etcd"])
        self.legs: list[Leg] = []
        self.refusals: list[str] = []
        self.warnings: list[str] = []

    def go_to(self, minor: int, *, is_last: bool) -> None:
        """Add the leg to a minor release. At the first, that is only what is left to do there."""
        resumed = minor == self.start
        if minor == self.goal:
            self.version = self.masters[0]["release"]
        elif not resumed:
            named = _newest(version for version in self.options.via if _minor(version) == minor)
            self.version = named or releases.newest_patch(minor)
        behind = [node for node in self.masters if not resumed or self._lags(node)]
        masters = [node for node in self.masters if node in behind or self._is_due(node, minor, is_last=True)]
        workers = [node for node in self.workers if self._is_due(node, minor, is_last=is_last)]
        if not masters and not workers:
            return
        new = [node for node in workers if not node["installed"]]
        old = sorted((node for node in workers if node["installed"]), key=self._is_settled)
        size = self.options.batch
        groups = [
            *([node] for node in masters),
            new,
            *(old[at : at + size] for at in range(0, len(old), size)),
        ]
        summary = [
            f"{label} {listed(node['name'] for node in group)}"
            for label, group in (("control plane of", behind), ("kubelet of", [*masters, *workers]))
            if group
        ]
        summary += filter(None, (self._move_containerd(node, minor) for node in (*masters, *workers)))
        batches = [[self._move(node, minor) for node in group] for group in groups if group]
        snapshot = "rollout" if resumed else f"before-1.{minor}"
        self._add(self.version, snapshot, behind, batches, "; ".join(summary), resumed=resumed)

    def raise_etcd_for(self, minor: int) -> None:
        """Add a leg for etcd if the next minor release needs a newer one."""
        oldest, former = (Release(f"1.{each}")["oldest etcd"] for each in (minor, minor - 1))
        if self.etcd and numbers(self.etcd) < numbers(oldest):
            enough = next(each for each in etcd_unit.NEWEST_PATCHES if numbers(each) >= numbers(oldest))
            self._move_etcd(min(enough, self.named_etcd or enough, key=numbers))
        if oldest != former and not (self.etcd and numbers(self.etcd) >= numbers(oldest)):
            cause = f"the pillar keeps {self.etcd}" if self.etcd else "the formula does not run this etcd"
            self.warnings.append(f"From 1.{minor}: etcd should be {oldest} or later, and {cause}")

    def finish_etcd(self) -> None:
        """Add the legs to the pillar's etcd. They come last, so that no old API server meets a new etcd."""
        if self.named_etcd:
            self._move_etcd(self.named_etcd)

    def _move_etcd(self, wanted: str) -> None:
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
        masters: Sequence[SurveyedNode],
        batches: list[list[Mover]],
        summary: str,
        *,
        resumed: bool,
    ) -> None:
        is_pillars = all(node["outlook"]["wanted_etcd"] == self.etcd for node in self.masters)
        down = [node["name"] for node in masters if resumed and not node["serving"]]
        control_plane: list[ControlPlane] = [
            {"name": node["name"], "minion": node["minion"], "excused": down[index + 1 :]}
            for index, node in enumerate(masters)
        ]
        self.legs.append(
            {
                "name": name,
                "minor": _minor(self.version),
                "waypoint": {"version": self.version, "etcd": None if is_pillars else self.etcd},
                "resumed": resumed,
                "snapshot": snapshot,
                "control_plane": control_plane,
                "batches": batches,
                "summary": f"{name}: {summary}",
            }
        )

    def _lags(self, master: SurveyedNode) -> bool:
        """Return whether a master's control plane is down, or behind that of another master."""
        served, etcd = master["outlook"]["served"], master["outlook"]["etcd"]
        wanted = self.version if self.start == self.goal else f"1.{self.start}"
        return not served or not skew.is_release(served, wanted) or etcd != self.etcd

    def _is_settled(self, node: SurveyedNode) -> bool:
        return node["name"] in self.masters[-1]["settled"]

    def _is_due(self, node: SurveyedNode, minor: int, *, is_last: bool) -> bool:
        """Return whether a node moves now. Until the last leg, it waits while the skew policy allows."""
        running, own = self.kubelets.get(node["name"]), _minor(node["release"])
        if running is None:
            return is_last and (minor == self.goal or node["master"])
        if minor == self.start and not self._is_settled(node):
            return True
        if running < min(minor, own):
            return is_last or bool(skew.kubelet_fault(f"1.{running}", f"1.{minor + 1}"))
        return minor == self.goal and node["changes"] > 0

    def _move(self, node: SurveyedNode, minor: int) -> Mover:
        name, own = node["name"], _minor(node["release"])
        running, self.kubelets[name] = self.kubelets.get(name), min(minor, own)
        self.refusals += [f"{node['minion']}: {error}" for error in _at(node, minor)["errors"]]
        # While its pillar has errors, a node's dry run cannot tell whether its kubelet would restart.
        restarts = running != min(minor, own) or node["disrupted"] or bool(node["errors"])
        return {
            "name": name,
            "minion": node["minion"],
            "master": node["master"],
            "release": node["release"] if minor >= own else self.version,
            "disrupted": running is not None and restarts,
        }

    def _move_containerd(self, node: SurveyedNode, minor: int) -> str | None:
        old, new = self.containerd[node["name"]], _at(node, minor)["containerd"]
        if not old or not new or numbers(old) == numbers(new):
            return None
        self.containerd[node["name"]] = None  # It moves once, and the outlook does not know that it has.
        return f"containerd of {node['name']} from {old} to {new}"


def _minor(version: str) -> int:
    return numbers(version)[1]


def _newest(versions: Iterable[str | None]) -> str | None:
    return max((version for version in versions if version), key=numbers, default=None)


def _at(node: SurveyedNode, minor: int) -> AtMinor:
    """Return a node's outlook for a minor release, or for its pillar's own if it has none for that."""
    minors = node["outlook"]["minors"]
    return next((each for each in minors if each["minor"] == minor), minors[-1])


def _first_stop(nodes: Sequence[SurveyedNode], ignored: set[int]) -> tuple[int, list[str]]:
    """Return the first minor release for which a node has advice, and that advice with the nodes' names."""
    found: dict[int, dict[str, list[str]]] = {}
    for node in nodes:
        for each in node["outlook"]["minors"]:
            for advice in each["stops"] if each["minor"] not in ignored else ():
                found.setdefault(each["minor"], {}).setdefault(advice, []).append(node["name"])
    minor = min(found, default=0)
    return minor, [f"- {advice} ({listed(names)})" for advice, names in found.get(minor, {}).items()]


def _pillar_warnings(nodes: Sequence[SurveyedNode], minors: range) -> list[str]:
    found = [
        (each["minor"], warning)
        for node in nodes
        for each in node["outlook"]["minors"]
        for warning in each["warnings"]
        if each["minor"] in minors
    ]
    return [f"From 1.{minor}: {warning}" for minor, warning in sorted(set(found))]

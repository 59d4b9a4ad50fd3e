"""Watches units until they have proved that they stay up and do their jobs."""

from __future__ import annotations

import time
from typing import Callable, Collection, Dict, Mapping, Optional, Sequence

from _k8s_formula.api import draining
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import durations, programs, waiting
from _k8s_formula.core.errors import EXPECTED
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.credentials import api_servers, trust
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running, systemd, working
from _k8s_formula.units.systemd import Crashing, NotReady

_JOINED = "node, if an API server answers"
_ELECTED = "leader that has renewed its lease"
_PATIENCE_SECONDS = 60
_LEASE_SECONDS = 40
# A controller reads some of its settings only when it has become the leader, and may exit then.
_LEADING_SECONDS = 4
# The kubelet asks its container runtime every 5 seconds, and reports a change within 10 more.
_REPORT_SECONDS = 17


def due_checks(node: Node, unit: str, is_ready: bool) -> list[str]:
    """Return the names of the checks that a unit must pass after a restart: those that it passes now.

    If it cannot be known now whether a joined node would be Ready, the node must be Ready afterwards too.
    """
    names = [name for name in _CHECKS.get(unit, ()) if is_ready and name not in (_JOINED, _ELECTED)]
    passed = [name for name in names if not work_fault(node, unit, [name], since=0)]
    if unit == "kubelet" and not passed and running.has_joined(node.facts, node.is_master):
        return [] if _is_known_not_ready(node) else [_JOINED]
    return passed


def work_fault(node: Node, unit: str, checks: Collection[str], since: float) -> str | None:
    """Say which of these checks a running unit fails. What the cluster knows must be newer than `since`."""
    faults = (check(node, unit, since) for name, check in _CHECKS.get(unit, {}).items() if name in checks)
    try:
        return next(filter(None, faults), None)
    except EXPECTED as error:
        return f"its work cannot be checked: {error}"


def watch(node: Node, units: Sequence[Unit], checks: Mapping[str, Sequence[str]], seconds: float) -> None:
    """Wait until the units have been ready for `seconds` on end, and each passes its `checks`.

    Raise NotReady for the first that does not. One crash is forgiven, as it may be another unit's fault.
    """
    if not units:
        return
    at_first = systemd.statuses(units)
    ready_since: dict[str, tuple[int, float]] = {}

    def fault(unit: Unit, status: dict[str, str]) -> str | None:
        crashes = int(status.get("NRestarts") or 0) - int(at_first[unit.name].get("NRestarts") or 0)
        if crashes > 1 or status["ActiveState"] == "failed":
            raise Crashing(unit.name, "does not stay up")
        if not systemd.is_ready(unit, status):
            ready_since.pop(unit.name, None)
            return "does not stay ready"
        if ready_since.get(unit.name, (-1, 0))[0] != crashes:
            ready_since[unit.name] = crashes, time.monotonic()
        if time.monotonic() - ready_since[unit.name][1] < seconds:
            return "does not stay ready"
        found = work_fault(node, unit.name, checks[unit.name], systemd.start_time(status))
        return found and f"runs, but {found}"

    faults: dict[str, str] = {}

    def all_work() -> bool:
        statuses = systemd.statuses(units)
        faults.clear()
        faults.update({unit.name: found for unit in units if (found := fault(unit, statuses[unit.name]))})
        return not faults

    if not waiting.until(all_work, seconds + _PATIENCE_SECONDS, pause=0.3):
        # The later units depend on the earlier ones, but only the kubelet's fault explains a missing lease.
        name = "kubelet" if "kubelet" in faults else next(iter(faults))
        raise NotReady(name, faults[name])


def watch_untried(
    node: Node, units: Sequence[Unit], timeout: float, known: Mapping[str, Mapping[str, str]]
) -> None:
    """Wait until units that are not on trial are ready. `known` holds current entries of `systemd.statuses`.

    A new controller manager or scheduler must also lead, and a unit that has just crashed must stay up.
    """
    seconds = durations.seconds(node.common.min_ready_time)
    answers = waiting.side_by_side(lambda unit: _is_settled(unit, known.get(unit.name), seconds), units)
    doubtful = [unit for unit in units if (unit, False) in answers]
    systemd.wait_until_ready(doubtful, timeout)
    new = [unit for unit in units if _is_new_controller(unit)]
    watch(node, new, {unit.name: [_ELECTED] for unit in new}, 0)
    statuses = systemd.statuses(doubtful)
    crashed = [unit for unit in doubtful if _has_just_crashed(statuses[unit.name], seconds)]
    watch(node, crashed, {unit.name: () for unit in crashed}, seconds)


def awaits_election(node: Node, unit: Unit) -> bool:
    """Return whether a unit is a controller manager or a scheduler that has yet to show that it can lead."""
    return _is_new_controller(unit) and bool(work_fault(node, unit.name, [_ELECTED], 0))


def _is_new_controller(unit: Unit) -> bool:
    return _ELECTED in _CHECKS.get(unit.name, ()) and not working.files(unit.name)


def _is_settled(unit: Unit, status: Mapping[str, str] | None, seconds: float) -> bool:
    return status is not None and systemd.uptime(status) >= seconds and systemd.is_ready(unit, status)


def _has_just_crashed(status: Mapping[str, str], seconds: float) -> bool:
    has_restarted = bool(int(status.get("NRestarts") or 0)) and systemd.uptime(status) < seconds
    return has_restarted or status["ActiveState"] != "active"


def _ready_condition(node: Node) -> dict[str, str]:
    # The kubelet's own kubeconfig and the load balancer may be what is broken, so they are not used.
    client = next(filter(Client.ready, api_servers.listening(node)), None)
    if not client:
        raise ApiError(0, "no API server is ready")
    conditions = client.get(draining.node_path(node.name))["status"].get("conditions", ())
    return next((each for each in conditions if each["type"] == "Ready"), {})


def _is_known_not_ready(node: Node) -> bool:
    try:
        return _ready_condition(node).get("status", "False") == "False"
    except EXPECTED as error:
        return isinstance(error, ApiError) and bool(error.status)


def _joined_fault(node: Node, unit: str, since: float) -> str | None:
    try:
        return _node_fault(node, unit, since)
    except ApiError:
        return None  # The masters may be down, and this node must not depend on their repair.


def _node_fault(node: Node, unit: str, since: float) -> str | None:
    ready = _ready_condition(node)
    # A Node stays Ready for a while after its kubelet's last report.
    if not ready or durations.since_epoch(ready["lastHeartbeatTime"]) < int(since):
        return f"it has not reported the status of the node {node.name}"
    return None if ready["status"] == "True" else f"the node {node.name} is not Ready: {ready.get('message')}"


def _runtime_fault(node: Node, unit: str, since: float) -> str | None:
    if time.time() - since < _REPORT_SECONDS:
        return "the kubelet has not looked at it yet"
    return _node_fault(node, unit, 0)


def _heartbeat_fault(node: Node, unit: str, since: float) -> str | None:
    if systemd.statuses([Unit("kubelet")])["kubelet"]["ActiveState"] != "active":
        return None
    lease = _lease("kube-node-lease", node.name)
    if durations.since_epoch(lease.get("renewTime")) < (since or time.time() - _LEASE_SECONDS):
        return "it receives no heartbeat from this master's kubelet"
    return None


def _leader_fault(node: Node, unit: str, since: float) -> str | None:
    if any(flag == "leader-elect" or flag.startswith("leader-elect-resource") for flag in _flags(node, unit)):
        return None
    lease = _lease("kube-system", unit)
    settled = durations.since_epoch(lease.get("acquireTime")) + _LEADING_SECONDS
    if durations.since_epoch(lease.get("renewTime")) < max(since or time.time() - _LEASE_SECONDS, settled):
        return "no instance of it stays the leader"
    return None


def _election_fault(node: Node, unit: str, since: float) -> str | None:
    """Nothing shows that a new unit could ever pass this, so it relies on no clock and on no custom lease."""
    try:
        Client(trust.kubeconfig_path(unit)).wait_ready(0)
    except ApiError as error:  # The address may be a load balancer that is not up yet, as in MCP's pipeline.
        return "the API server rejects its credential" if error.status == 401 else None
    is_custom = any(flag == "config" or flag.startswith("leader-elect") for flag in _flags(node, unit))
    if is_custom or not node.release.has("leader leases"):
        return None
    lease = _lease("kube-system", unit)
    held = durations.since_epoch(lease.get("renewTime")) - durations.since_epoch(lease.get("acquireTime"))
    return None if held >= 1 else "no instance of it stays the leader"


def _flags(node: Node, unit: str) -> Collection[str]:
    return (node.master.scheduler if unit == "kube-scheduler" else node.master.controller_manager).daemon_opts


def _cri_fault(node: Node, unit: str, since: float) -> str | None:
    # containerd keeps running when it cannot load the plugin that the kubelet needs.
    rows = [row.split() for row in programs.run("ctr", "plugins", "list", timeout=20).stdout.splitlines()]
    loaded = any(row[:2] == ["io.containerd.grpc.v1", "cri"] and row[-1] == "ok" for row in rows)
    return None if loaded else "it has not loaded its CRI plugin"


def _balancer_fault(node: Node, unit: str, since: float) -> str | None:
    answers = Client(trust.kubeconfig_path("proxy"), node.api_url).ready()
    return None if answers else "no API server answers through it"


def _lease(namespace: str, name: str) -> dict[str, str]:
    path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
    return dict(Client(ADMIN_KUBECONFIG).get(path)["spec"])


_Checks = Dict[str, Callable[[Node, str, float], Optional[str]]]
_LEADER_CHECKS: _Checks = {"leader": _leader_fault, _ELECTED: _election_fault}
_CHECKS: dict[str, _Checks] = {
    "kubelet": {"node": _node_fault, _JOINED: _joined_fault},
    "kube-apiserver": {"heartbeat": _heartbeat_fault},
    "kube-controller-manager": _LEADER_CHECKS,
    "kube-scheduler": _LEADER_CHECKS,
    "containerd": {"cri": _cri_fault, "node": _runtime_fault},
    "kube-apiserver-proxy": {"api": _balancer_fault},
}

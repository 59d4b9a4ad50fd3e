"""The last check of a run, behind the state kubernetes.healthy: the units work, and the node is Ready."""

from __future__ import annotations

import contextlib
from typing import Sequence

from _k8s_formula import minion, this_run
from _k8s_formula.api.client import ApiError
from _k8s_formula.core.results import StateResult, state_result
from _k8s_formula.credentials import pki_paths, trust
from _k8s_formula.etcd import alarms, etcd_unit
from _k8s_formula.etcd.client import Etcd
from _k8s_formula.status import former_cluster, readiness
from _k8s_formula.units import systemd


def check(
    names: Sequence[str], enabled_any: bool, timeout: float, test: bool, unchanged: bool = False
) -> StateResult:
    """Wait until the units of these names stay up and answer. Fail while etcd has an alarm.

    With the kubelet among them, a node that had joined before this run must also be Ready.
    If a unit that this run has restarted does not work, the run's changes to units are undone.
    """
    if "kubelet" in names and not test:
        former_cluster.release_kubelet(minion.node())
    if "kubelet" in names and (held := former_cluster.held_kubelet()):
        return state_result({}, test, held)
    # etcd is asked before the wait, because a member with the alarm CORRUPT never becomes ready.
    raised = alarms.ask(_own_etcd()) if "etcd" in names else []
    must_be_ready = "kubelet" in names and had_joined() and readiness.is_expected(minion.node())
    # A master without etcd's data has failed already, and its API server would keep the question waiting.
    must_be_ready = must_be_ready and not etcd_unit.lacks_data(minion.node())
    if test:
        return _predicted(raised or _former_cluster(names), must_be_ready, timeout if unchanged else 0)
    units = [item for item in this_run.units() if item.name in names]
    if enabled_any:
        systemd.reload()
    awaited = [item for item in units if not (raised and item.name == "etcd")]
    known = this_run.status_cache().statuses() if unchanged else {}
    probed = this_run.attempt(lambda: this_run.restarts().prove(awaited, timeout, known), {})
    if not probed["result"]:
        return probed
    if raised := alarms.ask(_own_etcd()) if raised is None else raised:
        return state_result({}, test, raised)
    if signs := _former_cluster(names):
        return state_result({}, test, signs)
    comment = f"Running: {', '.join(item.name for item in units) or 'no unit in this run'}."
    node = minion.node()
    if must_be_ready and (fault := readiness.wait(node, timeout)):
        said = [f"The units run, but {fault.text}"]
        return (
            state_result({}, test, comment=comment, warnings=said)
            if fault.excused
            else state_result({}, test, said)
        )
    # This is no warning, because when all nodes start at once, a worker is done before any master answers.
    if "kubelet" in names and trust.joins(node) and not node.facts.exists(pki_paths.KUBELET_ROTATED):
        comment += (
            f" The kubelet has not joined yet; it will once a master answers at {node.api_url}."
            f" If it was rebuilt, or its name is not its minion's, run `salt-run k8s.admit name={node.name}`."
        )
    return state_result({}, test, comment=comment)


def _predicted(errors: Sequence[str], must_be_ready: bool, timeout: float) -> StateResult:
    """A change may mend a node, and an operation may be meant to. So only other dry runs wait, and fail."""
    timeout = 0 if not must_be_ready or minion.node().foreign("kubernetes_step:dry_run") else timeout
    fault = readiness.wait(minion.node(), timeout) if must_be_ready else None
    if fault and timeout and not fault.excused:
        return state_result({}, True, [*errors, f"The units run, but {fault.text}"])
    warnings = [f"At present, {fault.text}"] if fault else []
    comment = "A real run waits here until the units answer."
    return state_result({}, True, errors, comment=comment, warnings=warnings)


def had_joined() -> bool:
    """The first state asks, because a node that joins during the run may have to wait for other nodes."""
    node = minion.node()
    return minion.once("had joined", lambda: not node.findings.errors and readiness.is_expected(node))


def _former_cluster(names: Sequence[str]) -> list[str]:
    with contextlib.suppress(ApiError):
        if "kube-apiserver" in names and (client := this_run.ready_client()):
            return former_cluster.problems(minion.node(), client)
    return []


def _own_etcd() -> Etcd:
    return etcd_unit.local_member(minion.node()).etcd(others=False)

"""Implements the k8s_member states, one of which runs before etcd starts, and one after."""

from __future__ import annotations

from typing import Callable, Sequence

from _k8s_formula import migrations, minion, this_run
from _k8s_formula.components import plan
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.errors import EXPECTED
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.results import StateResult, state_result
from _k8s_formula.etcd import etcd_unit, history, membership, restore
from _k8s_formula.etcd.membership import LocalMember
from _k8s_formula.status import former_cluster
from _k8s_formula.units import systemd


class _Master:
    """Implements membership.Services."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def require_no_former_cluster(self) -> None:
        self.warnings.clear()
        former_cluster.require_none(minion.valid_node(), self.warnings)

    def open_claim_port(self) -> None:
        systemd.run(etcd_unit.CLAIM, systemd.changes(etcd_unit.CLAIM))

    def close_claim_port(self) -> None:
        systemd.retire(etcd_unit.CLAIM.name)

    def stop_etcd(self) -> None:
        systemd.stop("etcd")


@minion.state
def admitted(pending: Sequence[str], test: bool, unchanged: bool) -> StateResult:
    """Prepare a member that lacks the cluster's data to join the cluster, or to create one.

    `pending` holds the paths that a test run would have changed by this point. `unchanged` says that no
    state of the run has changed anything yet.
    """
    master = _Master()

    def work(local: LocalMember, changes: dict[str, str]) -> str:
        claim = migrations.without_restart(etcd_unit.CLAIM, plan.decided_so_far())
        status = this_run.status_cache().statuses().get(claim.name) if unchanged else None
        claim_changes = systemd.changes(claim, pending, status)
        left = history.leave_if_superseded(local, restore.stop_control_plane, test) if local.others else None
        if left:
            changes["data"] = "set aside"
            master.warnings.append(left)
        how = "joins the cluster again" if left and test else membership.admit(local, master, test)
        if claim_changes:
            changes[etcd_unit.CLAIM.name] = "listening"
        if not (test or how):
            systemd.run(claim, claim_changes)
        if how:
            changes["member"] = "admitted"
        return f"{local.name} {how or 'has its data'}."

    return _state(work, test, master.warnings)


@minion.state
def voting(test: bool) -> StateResult:
    """Wait for this master's etcd to start, and make it a voting member at its current address."""

    def work(local: LocalMember, changes: dict[str, str]) -> str:
        if not membership.is_voter(local):
            if not test:
                started = Unit("etcd", ready=f"tcp://{endpoint(local.address, local.ports.peer)}")
                systemd.wait_until_ready([started], 60)
                membership.make_voter(local)
            changes["member"] = f"votes at {local.peer_url}"
        return f"{local.name} is a voting member."

    return _state(work, test)


def _state(
    work: Callable[[LocalMember, dict[str, str]], str], test: bool, warnings: Sequence[str] = ()
) -> StateResult:
    """Return the result of `work`, which adds to a dictionary of changes and returns the comment."""
    changes: dict[str, str] = {}
    try:
        comment = work(etcd_unit.local_member(minion.valid_node()), changes)
    except EXPECTED as error:  # A failed state still reports what it changed before it failed.
        return state_result(changes, test, [str(error)], warnings=warnings)
    return state_result(changes, test, comment=comment, warnings=warnings)

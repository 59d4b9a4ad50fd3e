"""Holds what the states of one run share: its restarts, systemd's answers and the API client."""

from __future__ import annotations

from typing import Any, Callable, Mapping

from _k8s_formula import minion
from _k8s_formula.api.client import Client
from _k8s_formula.components import plan
from _k8s_formula.core.errors import EXPECTED
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.results import StateResult, state_result
from _k8s_formula.credentials import api_servers
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.units import running
from _k8s_formula.units.restarts import Restarts
from _k8s_formula.units.status_cache import StatusCache


def units() -> list[Unit]:
    """Return the units of the run, each after those that it relies on."""
    return [item for part in plan.decided_so_far() for item in part.units]


def restarts() -> Restarts:
    """Return the restarts of the run."""
    return minion.once("restarts", lambda: Restarts(minion.node(), plan.decided_so_far))


def attempt(work: Callable[[], None], changes: Mapping[str, Any]) -> StateResult:
    """Return the result of work that makes `changes`, or that fails and may then put files back."""
    shared, errors = restarts(), []
    shared.undone.clear()
    shared.turns.warnings.clear()
    try:
        work()
    except EXPECTED as error:
        changes, errors = {"put back": dict(shared.undone)} if shared.undone else {}, [str(error)]
    return state_result(changes, False, errors, warnings=shared.turns.warnings)


def status_cache() -> StatusCache:
    """Return the statuses of the units, which serve for as long as the run has changed nothing."""
    return minion.once(
        "status_cache",
        lambda: StatusCache([*units(), *(etcd_unit.CLAIM for unit in units() if unit.name == "etcd")]),
    )


def ready_client(test: bool = False) -> Client | None:
    """Return a client if the API server is ready. It is shared, so that its discovery is reused."""
    client: Client = minion.__context__.get("k8s.client") or Client(ADMIN_KUBECONFIG)
    is_ready = client.ready()
    if not is_ready and test and running.has_started(minion.node().facts, "kube-apiserver"):
        # A dry run has not mended the administrator's files, as the real run has by now.
        client = Client(api_servers.temporary_login(minion.node()), minion.node().local_api_url)
        is_ready = client.ready()
    minion.__context__["k8s.client"] = ready = client if is_ready else None
    return ready

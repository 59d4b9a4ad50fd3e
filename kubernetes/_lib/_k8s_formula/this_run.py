"""Holds what the states of one run share: its restarts, systemd's answers and the API client."""

from __future__ import annotations

import os
import tempfile
import time
from typing import IO, Any, Callable, Mapping, Sequence

from _k8s_formula import minion
from _k8s_formula.api.client import Client
from _k8s_formula.components import plan
from _k8s_formula.core import formats
from _k8s_formula.core.errors import EXPECTED, Refused
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.results import StateResult, state_result
from _k8s_formula.credentials import api_servers
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.units import running, systemd
from _k8s_formula.units.restarts import Restarts
from _k8s_formula.units.status_cache import StatusCache

API_TIMEOUT = 180


def units() -> list[Unit]:
    """Return the units of the run, each after those that it relies on."""
    return [item for part in plan.decided_so_far() for item in part.units]


def restarts() -> Restarts:
    """Return the restarts of the run."""
    return minion.once("restarts", lambda: Restarts(minion.node(), plan.decided_so_far))


def attempt(work: Callable[[], None], changes: Mapping[str, Any]) -> StateResult:
    """Return the result of work that makes `changes`, or that fails and may then put files back."""
    shared, errors = restarts(), []
    if changes:  # After a restart of etcd, for one, the API server may no longer be ready.
        minion.__context__.pop("k8s.client", None)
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
    """Return a client if the API server is ready. The run shares it, and trusts a yes for a second."""
    shared: tuple[Client, float] | None = minion.__context__.get("k8s.client")
    client, ready_until = shared or (Client(ADMIN_KUBECONFIG), 0)
    if time.monotonic() < ready_until:
        return client
    is_ready = client.ready()
    if not is_ready and test and running.has_started(minion.node().facts, "kube-apiserver"):
        # A dry run has not mended the administrator's files, as the real run has by now.
        client = Client(f"/proc/{os.getpid()}/fd/{minion.once('login', _temporary_kubeconfig).fileno()}")
        is_ready = client.ready()
    minion.__context__["k8s.client"] = (client, time.monotonic() + 1) if is_ready else None
    return client if is_ready else None


def awaited_client(pending: Sequence[str], test: bool) -> Client | None:
    """Wait for the API server. Return None in a dry run if the real run would first have to start it."""
    client = ready_client(test)
    if client or (test and "kube-apiserver" in pending):
        return client
    if not test and etcd_unit.lacks_data(minion.node()):
        raise Refused("The API server cannot start, because this master's etcd has no data.")
    awaited = plan.in_this_job("apiserver").units if minion.node().is_master else ()
    systemd.wait_until_ready(awaited, 0 if test else API_TIMEOUT)
    return Client(ADMIN_KUBECONFIG)


def _temporary_kubeconfig() -> IO[str]:
    """Helm reads only files. This one has no name, so a killed run leaves no key on the disk."""
    file = tempfile.TemporaryFile("w")  # noqa: SIM115
    print(formats.as_yaml(api_servers.temporary_login(minion.node())), file=file, flush=True)
    return file

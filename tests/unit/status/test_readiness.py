"""A node that has joined and is not Ready fails its run. tests/live/test_cluster.py has a real one."""

from types import SimpleNamespace

import pytest

from _k8s_formula import minion, this_run
from _k8s_formula.api.client import ApiError
from _k8s_formula.credentials import api_servers
from _k8s_formula.functions import converge as k8s_converge
from _k8s_formula.status import readiness
from _k8s_formula.units import running
from tests.support import running_node

BORN, SOON, LATER = "2026-01-01T00:00:00Z", "2026-01-01T00:00:01Z", "2026-02-01T00:00:00Z"
NO_NETWORK = "container runtime network not ready: reason:NetworkPluginNotReady"
OWN_NETWORK = {"pool": {"network": {"none": {"enabled": True}}}}


@pytest.fixture
def run(api, monkeypatch):
    """Give the result of kubernetes.healthy, on a node whose units all work."""
    monkeypatch.setattr(readiness, "Client", lambda *_: api)
    monkeypatch.setattr(this_run, "units", list)
    monkeypatch.setattr(this_run, "status_cache", list)
    monkeypatch.setattr(this_run, "attempt", lambda *_: {"result": True})

    def healthy(
        disk, role="pool", overrides=None, *, test=False, meanwhile=None, units=("kubelet",), unchanged=False
    ):
        node, job = running_node.on(disk, role, overrides), SimpleNamespace()
        monkeypatch.setattr(minion, "node", lambda: node)
        monkeypatch.setattr(minion, "once", lambda name, work_out: vars(job).setdefault(name, work_out()))
        k8s_converge.valid()
        disk.update(meanwhile or {})
        return k8s_converge.healthy(units, False, 180, test, unchanged)

    return healthy


def report(api, name, status, message="PLEG is not healthy", since=LATER):
    node = api.add_node(name, status)
    node["metadata"]["creationTimestamp"] = BORN
    node["status"]["conditions"][-1].update(message=message, lastTransitionTime=since)


@pytest.mark.parametrize("status", ["False", "Unknown"])
def test_a_joined_worker_is_green_only_while_it_is_ready(api, run, status):
    disk = running_node.disk_of("pool")
    assert run(disk)["result"] is True
    assert readiness.problems(running_node.on(disk, "pool")) == []

    report(api, "cmp01", status)
    cause = "the node cmp01 is not Ready: PLEG is not healthy"
    assert (run(disk)["result"], run(disk)["comment"]) == (False, f"The units run, but {cause}")
    assert run(disk, test=True)["warnings"] == [f"At present, {cause}"]
    assert run(disk, test=True, unchanged=True) == run(disk)
    assert readiness.problems(running_node.on(disk, "pool")) == [cause]
    assert run(disk, units=["kube-proxy"])["result"] is True


@pytest.mark.parametrize(
    ("status", "cause"), [(0, "cannot report"), (401, "cannot report"), (404, "not registered")]
)
def test_a_joined_worker_that_the_cluster_does_not_hear_fails(api, run, status, cause):
    def refuse(*_):
        raise ApiError(status, "no")

    api.admit = refuse
    result = run(running_node.disk_of("pool"))
    assert result["result"] is False
    assert cause in result["comment"]


def test_a_worker_that_is_new_or_joins_during_the_run_succeeds(api, run):
    report(api, "cmp01", "False")
    new = running_node.disk_of("pool", joined=False)
    assert "has not joined" in readiness.problems(running_node.on(new, "pool"))[0]
    assert run(new)["result"] is True
    assert run(new, meanwhile=running_node.disk_of("pool"))["result"] is True


def test_a_worker_without_a_certificate_fails_only_if_its_name_is_registered(api, run, monkeypatch):
    monkeypatch.setattr(api_servers, "listening", lambda node: [api])
    disk = running_node.disk_of("pool", joined=False)
    result = run(disk)
    assert (result["result"], "k8s.admit name=cmp01" in result["comment"]) == (False, True)

    api.delete("/api/v1/nodes/cmp01")
    assert run(disk)["result"] is True


def test_a_master_is_checked_once_its_addon_manager_has_started(api, run):
    report(api, "ctl01", "False")
    disk = running_node.disk_of("master")
    assert run(disk, "master")["result"] is True
    assert run({**disk, running.record_path("kube-addon-manager"): "{}"}, "master")["result"] is False


@pytest.mark.parametrize(
    ("overrides", "message", "since", "succeeds"),
    [
        (OWN_NETWORK, NO_NETWORK, SOON, True),
        (OWN_NETWORK, NO_NETWORK, LATER, False),
        (OWN_NETWORK, "container runtime is down", SOON, False),
        (None, NO_NETWORK, SOON, False),
    ],
)
def test_only_a_first_network_of_the_sites_own_may_still_be_missing(
    api, run, overrides, message, since, succeeds
):
    report(api, "cmp01", "False", message, since)
    result = run(running_node.disk_of("pool", overrides), overrides=overrides)
    assert (result["result"], "warnings" in result) == (succeeds, succeeds)

"""What k8s_cluster.status counts as a problem."""

import time

import pytest

from _k8s_formula.api import draining, held_objects
from _k8s_formula.api.client import ApiError
from _k8s_formula.api.object_data import SET_LABEL
from _k8s_formula.daemons import renewal
from _k8s_formula.etcd import etcd_unit, snapshots
from _k8s_formula.status import cluster_status, serving_certificates
from _k8s_formula.units import systemd
from tests.support.nodes import build
from tests.unit.api.fake_api import manifest
from tests.unit.operations.surveyed import master


@pytest.fixture(autouse=True)
def days_left(monkeypatch):
    days = {"/server.crt": 300.0}
    monkeypatch.setattr(renewal, "on_disk", lambda: list(days))
    monkeypatch.setattr(renewal, "days_left", lambda _: days)
    return days


def test_a_healthy_cluster_is_ok(api):
    status = cluster_status.summary(cluster_status.gather(master()))
    assert (status["ok"], status["problems"]) == (True, [])
    assert status["api_servers"] == {"ctl01": "ready, 1.34.3"}


def test_every_problem_is_listed(api, days_left):
    api.add_node("cmp01", ready="False")
    draining.cordon(api, "cmp01")
    api.add(manifest("Deployment", "dns", metadata={"labels": {SET_LABEL: "addons"}}, spec={"replicas": 2}))
    days_left["/server.crt"] = 9
    status = cluster_status.summary(cluster_status.gather(master()))
    assert not status["ok"]
    assert status["nodes"]["cmp01"] == "NOT READY, worker, 1.34.3, cordoned"
    assert status["problems"] == [
        "the node cmp01 is not Ready",
        "the node cmp01 is cordoned by a rollout that has not finished",
        "the certificate /server.crt has 9 days left",
        "the addon default/dns has 0 of 2 pods ready",
    ]


def test_a_section_that_cannot_be_read_is_a_problem_and_hides_no_other(api):
    def refuse(*_):
        raise ApiError(0, "no answer")

    api.admit = refuse
    status = cluster_status.gather(master())
    assert "nodes: no answer" in status["problems"]
    assert status["certificate_days"] == {"/server.crt": 300}


def test_an_api_that_is_down_is_looked_for_and_reported_once(api, monkeypatch):
    searches = []

    def find_none(node):
        searches.append(node)
        raise ApiError(0, "no API server is ready")

    monkeypatch.setattr(cluster_status.api_servers, "admin", find_none)
    assert cluster_status.gather(master())["problems"] == ["nodes: no API server is ready"]
    assert len(searches) == 1


@pytest.mark.parametrize(("reason", "count"), [("ReplicaSetUpdated", 0), ("ProgressDeadlineExceeded", 1)])
def test_a_rollout_that_is_stuck_is_a_problem_although_the_former_pods_are_ready(api, reason, count):
    status = {"readyReplicas": 2, "conditions": [{"type": "Progressing", "reason": reason}]}
    labels = {"labels": {SET_LABEL: "addons"}}
    api.add(manifest("Deployment", "dns", metadata=labels, spec={"replicas": 2}, status=status))
    problems = cluster_status.gather(master())["problems"]
    assert ["the new ones do not start" in problem for problem in problems] == [True] * count


@pytest.fixture
def units(api, tmp_path, monkeypatch):
    """What systemd says of the units of a healthy master."""
    running = {"ActiveState": "active", "SubState": "running", "UnitFileState": "enabled", "NRestarts": "0"}
    names = ("kube-scheduler", "kube-maintenance.timer")
    shown = {name: {**running, "ActiveEnterTimestampMonotonic": "0"} for name in names}
    (tmp_path / "started").mkdir()
    for name in shown:
        (tmp_path / f"started/{name}.json").write_text("{}")
    shown["kube-maintenance.service"] = {"ActiveState": "inactive", "SubState": "dead"}
    monkeypatch.setattr(systemd, "statuses", lambda asked: {unit.name: shown[unit.name] for unit in asked})
    return shown


@pytest.mark.parametrize(
    ("name", "status", "fault"),
    [
        ("kube-scheduler", {"ActiveState": "inactive"}, "is inactive"),
        ("kube-scheduler", {"ActiveState": "activating", "SubState": "auto-restart"}, "is activating"),
        ("kube-scheduler", {"NRestarts": "9", "ActiveEnterTimestampMonotonic": str(10**18)}, "has just"),
        ("kube-maintenance.timer", {"UnitFileState": "disabled"}, "is disabled"),
        ("kube-maintenance.service", {"ActiveState": "failed"}, "failed"),
    ],
)
def test_a_unit_that_does_not_work_is_a_problem(units, name, status, fault):
    assert cluster_status.gather(master())["problems"] == []
    units[name].update(status)
    (problem,) = cluster_status.gather(master())["problems"]
    assert problem.startswith(f"the unit {name} {fault}")
    assert cluster_status.of_worker(build("pool"))["problems"] == [problem]


def test_a_damaged_record_is_named(units, tmp_path):
    (tmp_path / "started/kube-scheduler.json").write_text("")
    (problem,) = cluster_status.of_worker(build("pool"))["problems"]
    assert f"{tmp_path}/started/kube-scheduler.json is damaged" in problem


def test_etcds_space_and_the_age_of_the_backup_are_shown(api, monkeypatch):
    member = {"healthy": True, "leader": True, "learner": False, "version": "3.5.26", "alarms": []}
    monkeypatch.setattr(etcd_unit, "health", lambda _: {"ctl01": {**member, "size": 1900 << 20, "quota": 0}})
    taken = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(time.time() - 100 * 3600))
    monkeypatch.setattr(snapshots, "proven", lambda _: [{"taken": taken, "path": "/etcd.db"}])
    status = cluster_status.summary(cluster_status.gather(master(runs_etcd=True)))
    assert status["etcd"] == {"ctl01": "healthy, 3.5.26, leader, 1900 of 2048 MiB"}
    assert status["backup"] == f"{taken}, 100 hours old, /etcd.db"
    space, backup = status["problems"]
    assert "uses 1900 of 2048 MiB" in space and "no valid snapshot for 100 hours" in backup


def test_pruning_that_has_failed_is_a_problem(api, monkeypatch):
    monkeypatch.setattr(held_objects, "problems", lambda _: ["not pruned"])
    status = cluster_status.gather(master())
    assert (status["ok"], status["problems"]) == (False, ["not pruned"])


def test_a_registered_node_that_is_denied_its_serving_certificate_is_a_problem(api, monkeypatch):
    api.add_node("cmp01")
    monkeypatch.setattr(
        serving_certificates, "problems", lambda _, nodes: [f"{name} is denied" for name in nodes]
    )
    assert cluster_status.gather(master())["problems"] == ["ctl01 is denied", "cmp01 is denied"]

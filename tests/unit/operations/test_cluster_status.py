"""What k8s_cluster.status counts as a problem."""

import pytest

from _k8s_formula.api import draining
from _k8s_formula.api.client import ApiError
from _k8s_formula.api.object_data import SET_LABEL
from _k8s_formula.daemons import renewal
from _k8s_formula.operations import cluster_status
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

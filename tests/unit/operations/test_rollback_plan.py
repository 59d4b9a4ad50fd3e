"""The steps that take an upgrade back, from every state in which an upgrade or a rollback can stop."""

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.runner import outcome
from tests.support.planning import job, jobs, node, plan, registered

OLD, NEW = "1.33.4", "1.34.3"
START = {"version": OLD, "etcd": "3.5.33"}
RECORD = {"start": START, "goal": {"version": NEW, "etcd": None}}
MASTERS = ["ctl01", "ctl02", "ctl03"]


def snapshot(day, release=OLD, etcd="3.5.33"):
    return {"path": f"/b/{day}.db", "taken": f"2026-12-{day}", "release": release, "etcd": etcd}


def upgraded(name, runs=NEW, emulating=None, etcd="3.5.33", **fields):
    given = {"upgrade": RECORD, "named": RECORD["goal"], "kubelet": runs, "snapshots": [], "masters": MASTERS}
    found = node(name, runs, etcd, **{**given, "is_up": fields.get("serving", True), **fields})
    found["outlook"]["emulating"] = emulating
    return found


def cluster(worker=None, **masters):
    return [
        *(upgraded(name, **masters.get(name, masters.get("all", {}))) for name in MASTERS),
        upgraded("cmp01", **(worker or {})),
    ]


def test_a_paused_upgrade_goes_back_one_master_at_a_time_without_a_drain_or_a_confirmation():
    planned = plan("rollback", cluster({"runs": OLD, "upgrade": {}}, all={"runs": OLD, "emulating": NEW}))

    assert jobs(planned)[1:] == [f"{name}: updating the control plane" for name in MASTERS]
    assert job(planned, "ctl01: updating the control plane").waypoint == {
        **START,
        "back": True,
        "keeps_kubelet": True,
    }
    assert planned.steps[0].jobs[0].request.arguments == {"staying": ["cmp01"]}
    assert not planned.confirm
    assert f'set kubernetes:common:version to "{OLD}"' in planned.afterwards[0]


def test_a_patch_release_goes_back_with_drains_and_no_snapshot():
    record = {"upgrade": {**RECORD, "start": {**START, "version": "1.34.1"}}}

    planned = plan("rollback", cluster(record, all=record))

    assert outcome.outline(planned)[1:] == [
        "ctl01, ctl02, ctl03 (one at a time): take the control plane back to 1.34.1",
        "ctl01, ctl02, ctl03 (one at a time): drain and update, "
        "because the kubelet moves from 1.34.3 to 1.34.1",
        "cmp01: drain and update, because the kubelet moves from 1.34.3 to 1.34.1",
    ]
    assert not planned.confirm


def test_a_finished_upgrade_takes_the_newest_snapshot_of_the_earlier_releases():
    later = [snapshot(20, NEW), snapshot(21, NEW, "3.6.14")]
    named = {"etcd": "3.6.14", "named": {"version": NEW, "etcd": "3.6.14"}}
    nodes = cluster(
        ctl01={**named, "snapshots": [snapshot(10), *later]},
        ctl02={**named, "snapshots": [snapshot(12)]},
        ctl03=named,
    )

    planned = plan("rollback", nodes)

    stopping = job(planned, "ctl01, ctl02, ctl03, cmp01: stopping the newer programs")
    assert (stopping.request.arguments, stopping.waypoint) == (
        {"snapshot": "/b/12.db"},
        {**START, "back": True},
    )
    assert [each.title for each in planned.steps[-1].jobs if each.minions == ["cmp01.x"]] == [
        "applying the states"
    ]
    assert planned.checks[-1].minions == ["ctl02.x"] and "discards every change" in planned.confirm
    assert 'kubernetes:master:etcd:version to "3.5.33"' in planned.afterwards[0]


def test_one_master_that_has_ended_the_emulation_makes_the_snapshot_necessary():
    paused = {"runs": OLD, "emulating": NEW, "snapshots": [snapshot(10)]}
    assert plan("rollback", cluster({"runs": OLD}, ctl01={"kubelet": OLD}, all=paused)).confirm


def test_an_api_server_that_runs_without_its_recorded_emulation_makes_the_snapshot_necessary():
    nodes = cluster({"runs": OLD}, all={"runs": OLD, "emulating": NEW, "snapshots": [snapshot(10)]})
    assert not plan("rollback", nodes).confirm

    nodes[0]["outlook"]["served"] = NEW
    assert "discards every change" in plan("rollback", nodes).confirm


STOPPED = {**RECORD, "back": START, "snapshot": "/b/10.db", "restored": False}
DOWN = {"upgrade": STOPPED, "serving": False, "etcd": None}


def test_a_killed_rollback_restores_its_snapshot_only_once():
    holder = {**DOWN, "snapshots": [snapshot(10)]}
    worker = {"upgrade": STOPPED, "is_up": False}
    placed = {**holder, "upgrade": {**STOPPED, "restored": True}}
    serving = {**placed, "runs": OLD, "serving": True, "etcd": "3.5.33"}

    before, *after = (
        plan("rollback", cluster(worker, ctl03=each, all=DOWN)) for each in (holder, placed, serving)
    )

    assert before.confirm and "putting the snapshot in place" in str(jobs(before))
    for planned in after:
        assert (planned.confirm, planned.steps[1].jobs[0].title) == ("", "starting ctl03")


def test_a_rollback_that_was_killed_before_its_restore_goes_on_after_a_highstate_has_changed_the_links():
    stopped = {**DOWN, "runs": OLD, "snapshots": [snapshot(10)]}
    planned = plan("rollback", cluster({"runs": OLD}, all=stopped))
    assert "putting the snapshot in place" in str(jobs(planned))


def test_a_worker_whose_kubelet_the_rollback_has_stopped_is_not_drained():
    back = {"runs": OLD, "upgrade": {**STOPPED, "restored": True}}
    planned = plan("rollback", cluster({"upgrade": STOPPED, "is_up": False}, all=back))
    assert jobs(planned)[1:] == ["cmp01: applying the states", "cmp01: waiting for the kubelet"]


def test_an_earlier_rollback_does_not_stand_in_for_the_snapshot_of_a_second_try():
    former = {
        "runs": OLD,
        "upgrade": {**STOPPED, "restored": True},
        "snapshots": [snapshot(10), snapshot(15)],
    }

    planned = plan("rollback", cluster({"runs": OLD}, ctl01={}, all=former))

    assert planned.confirm and planned.checks[-1].request.arguments == {"snapshot": "/b/15.db"}


def test_a_worker_that_a_rollback_has_missed_follows_and_then_nothing_is_left():
    back = {"runs": OLD, "upgrade": {**STOPPED, "restored": True}}

    assert [step.nodes for step in plan("rollback", cluster(all=back)).steps] == [["cmp01"], ["cmp01"]]
    assert plan("rollback", cluster(back, all=back)).steps == ()
    cordoned = registered(cluster(back, all=back), unsettled=["cmp01"])
    assert "cmp01: waiting for the kubelet" in jobs(plan("rollback", cordoned))


def test_version_chooses_a_release_on_the_way_of_a_walk():
    walked = {
        "upgrade": {**RECORD, "start": {**START, "version": "1.32.3"}},
        "snapshots": [snapshot(10, "1.32.3"), snapshot(11)],
    }
    chosen = [plan("rollback", cluster(all=walked), **given).checks[-1] for given in ({}, {"version": OLD})]
    assert [each.request.arguments["snapshot"] for each in chosen] == ["/b/10.db", "/b/11.db"]


@pytest.mark.parametrize(
    ("nodes", "given", "cause"),
    [
        (cluster(), {}, "needs the snapshot from before that upgrade, and no master has one"),
        (cluster(all={"etcd": None}), {}, "the formula does not run this etcd"),
        (cluster(all={"upgrade": {}}), {}, "No master has the record of an upgrade"),
        (cluster()[1:], {}, "The master ctl01 is not among"),
        (cluster(), {"version": "1.35.0"}, "k8s.upgrade goes there"),
        (cluster(), {"version": ""}, "version is empty"),
    ],
)
def test_what_cannot_go_back_is_refused(nodes, given, cause):
    with pytest.raises(Refused, match=cause):
        plan("rollback", nodes, **given)

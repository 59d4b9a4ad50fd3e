"""What the steps of a rollout refuse, and what they do before any node changes."""

import pytest

from _k8s_formula.api import draining
from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import snapshots
from _k8s_formula.operations import cleanup
from tests.unit.operations.surveyed import step, surveyed


def check(operation, *nodes, **arguments):
    return step("cleared", operation=operation, nodes=nodes, options={}, **arguments)


@pytest.mark.parametrize(
    ("operation", "node", "cause"),
    [
        ("deploy", surveyed("ctl01", release="1.34.4"), "ctl01 would change release"),
        ("upgrade", surveyed("ctl01", release="1.36.0"), "more than one minor release"),
        ("upgrade", surveyed("ctl01", release="1.35.0", masters=["ctl01", "ctl02"]), "ctl02 is not among"),
        ("upgrade", surveyed("cmp01", release="1.35.0"), "may not be newer"),
        ("upgrade", surveyed("cmp02"), "cmp02 is not registered"),
        ("upgrade", surveyed("cmp01", errors=["a bad key"]), "cmp01.x: a bad key"),
        ("upgrade", surveyed("cmp01", disrupted=True), "default/bare on cmp01 has no controller"),
    ],
)
def test_an_unsafe_rollout_is_refused_before_any_write(api, operation, node, cause):
    api.add_pod("bare", "cmp01", owner=None)
    with pytest.raises(Refused, match=cause):
        check(operation, node)
    assert api.writes == []


@pytest.mark.parametrize(("test", "labels"), [(False, ["upgrade"]), (True, [])])
def test_an_upgrade_takes_a_snapshot_and_its_dry_run_does_not(api, monkeypatch, test, labels):
    taken = []
    monkeypatch.setattr(snapshots, "take", lambda _, label: taken.append(label) or {"path": "/a.db"})
    node = surveyed("ctl01", release="1.35.0", behind=True, disrupted=True)
    plan = check("upgrade", node, test=test, runs_etcd=True)
    assert (plan["releases"], plan["drain"]) == ({"ctl01": "1.34.3 to 1.35.0"}, ["ctl01"])
    assert taken == labels


def test_a_dry_run_of_a_drain_predicts_it_and_writes_nothing(api):
    api.add_pod("web", "cmp01")
    predicted = step("drained", test=True, nodes=["cmp01"], options={})
    assert api.writes == []
    assert predicted == {"drained": ["cmp01"], "evicted": ["default/web"]}
    assert step("drained", nodes=["cmp01"], options={}) == predicted


def test_nothing_is_drained_with_drain_false_or_in_a_cluster_of_one_node(api):
    assert step("drained", nodes=["cmp01"], options={"drain": "false"}) == {}
    api.delete(draining.node_path("ctl01"))
    assert step("drained", nodes=["cmp01"], options={}) == {}
    assert api.cordoned() == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"drian": False}, "drian"), ({"batch": 0}, "1 or more"), ("cmp01", "^The options must be a map")],
)
def test_a_misspelt_or_invalid_option_is_refused(api, options, cause):
    with pytest.raises(Refused, match=cause):
        step("drained", nodes=["cmp01"], options=options)


def test_a_failed_node_is_uncordoned_and_stops_the_rollout(api):
    draining.cordon(api, "cmp01")
    with pytest.raises(Refused, match="stopped at cmp01"):
        step("abandoned", nodes=["cmp01"])
    assert api.cordoned() == []


@pytest.mark.parametrize("confirm", [None, True, "cmp01"])
def test_only_the_nodes_own_name_confirms_that_it_is_erased(monkeypatch, confirm):
    monkeypatch.setattr(cleanup, "clean", lambda *_: {"removed": ["everything"]})
    with pytest.raises(Refused, match="confirm: ctl01"):
        step("cleaned", options={"confirm": confirm})
    assert step("cleaned", options={"confirm": "ctl01"}) == {"removed": ["everything"]}

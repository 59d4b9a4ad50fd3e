"""Which minions make up a cluster, and how one is chosen."""

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.operations import survey
from _k8s_formula.runner import clusters
from tests.support.nodes import build
from tests.support.planning import member

ELSEWHERE = {"control_plane": ["192.0.2.21"], "masters": ["ctl21"]}


def grouped(*members):
    return [[node["name"] for node in cluster.nodes] for cluster in clusters.group(members, {})]


def test_clusters_with_one_bundle_and_different_masters_are_two():
    nodes = [member("ctl01"), member("cmp01"), member("ctl21", **ELSEWHERE), member("cmp21", **ELSEWHERE)]
    assert grouped(*nodes) == [["ctl01", "cmp01"], ["ctl21", "cmp21"]]


def test_clusters_in_networks_that_overlap_are_two():
    nodes = [member("ctl01"), member("cmp01"), member("ctl21", trust="CA 2"), member("cmp21", trust="CA 2")]
    assert grouped(*nodes) == [["ctl01", "cmp01"], ["ctl21", "cmp21"]]


def test_a_worker_whose_pillar_has_lost_its_secrets_stays_in_its_cluster():
    master, worker = build("master"), build("pool", {"secrets": None})
    assert worker.findings.errors
    members = [survey.membership(each) for each in (master, worker)]
    assert len(grouped(*members, member("ctl21", **ELSEWHERE))) == 2
    assert grouped(*members) == [[master.name, worker.name]]


def test_masters_whose_lists_only_overlap_are_one_cluster():
    lists = {"ctl01": ["a"], "ctl02": ["b"], "ctl03": ["a", "b"]}
    assert grouped(*(member(name, control_plane=each) for name, each in lists.items())) == [list(lists)]


def test_a_worker_that_knows_only_a_load_balancer_joins_the_cluster_of_its_ca():
    worker = member("cmp01", control_plane=["api.example.org"], masters=[])
    assert grouped(member("ctl01"), member("ctl21", trust="CA 2", **ELSEWHERE), worker)[0] == [
        "ctl01",
        "cmp01",
    ]


def test_a_worker_of_masters_outside_the_target_joins_no_other_cluster():
    assert sorted(grouped(member("ctl01"), member("cmp21", **ELSEWHERE))) == [["cmp21"], ["ctl01"]]


def test_masters_with_different_names_are_apart_even_if_all_else_is_the_same():
    assert grouped(member("ctl01"), member("ctl02", cluster="staging")) == [["ctl01"], ["ctl02"]]


def test_a_worker_of_another_identity_joins_no_cluster_by_its_ca_alone():
    worker = member("cmp21", control_plane=["api.example.org"], masters=[], identity="b")
    assert sorted(grouped(member("ctl01", identity="a"), worker)) == [["cmp21"], ["ctl01"]]


def test_the_lock_covers_a_cluster_whichever_master_is_targeted():
    (one,), (other,) = (clusters.group([member(name)], {}) for name in ("ctl01", "ctl02"))
    assert set(one.keys) & set(other.keys)


@pytest.mark.parametrize(
    ("names", "asked", "cause"),
    [
        (
            ("production", "staging"),
            None,
            r"production \(ctl01.x\), staging \(ctl21.x\). Choose one with cluster=",
        ),
        (("production", "staging"), "stagin", "did you mean staging"),
        (("kubernetes", "kubernetes"), "kubernetes", "Choose one with target="),
    ],
)
def test_a_doubt_about_the_cluster_is_refused(names, asked, cause):
    found = clusters.group(
        [member("ctl01", cluster=names[0]), member("ctl21", cluster=names[1], **ELSEWHERE)], {}
    )
    with pytest.raises(Refused, match=cause):
        clusters.choose(found, asked)


def test_a_cluster_is_chosen_by_its_name_and_a_node_by_its_name_or_minion():
    nodes = [member("ctl01"), member("ctl21", cluster="staging", **ELSEWHERE)]
    assert clusters.choose(clusters.group(nodes, {}), "Staging").nodes == nodes[1:]
    assert clusters.select(nodes, ["CTL21", "ctl01.x"], "nodes") == nodes
    with pytest.raises(Refused, match=r"names ctl\*, which is not"):
        clusters.select(nodes, ["ctl*"], "nodes")
    with pytest.raises(Refused, match=r"node name ctl01: ctl01.x, other"):
        clusters.require_distinct_names([nodes[0], {**nodes[0], "minion": "other"}])

"""The addon manager's rounds: few writes of the ledger, and no address for two nodes."""

import copy
import json
from types import SimpleNamespace

import pytest

from _k8s_formula.api import ledger, node_labels
from _k8s_formula.api.client import ApiError, Resource
from _k8s_formula.api.ledger import Ledger
from _k8s_formula.api.node_labels import ROLE, WANTED
from _k8s_formula.core import limits
from _k8s_formula.daemons import grants
from _k8s_formula.daemons.approval import Policy
from tests.support.certificate_requests import CONFIG, JOIN, as_node, client_spec, serving_spec
from tests.unit.api.fake_api import FakeApi


class Cluster(FakeApi):
    """`answers` has the first answer to each certificate request. Its time stands still."""

    def __init__(self):
        super().__init__()
        self.answers, self.pending, self.now = {}, {}, 0

    def preferred(self, group, kind):
        return Resource(f"{group}/v1", kind, "requests", False)

    def replace(self, path, body):
        [condition] = body["status"]["conditions"]
        self.pending.pop(body["metadata"]["name"], None)
        self.answers.setdefault(body["metadata"]["name"], f"{condition['type']}: {condition['message']}")

    def ask(self, name, spec):
        self.pending[name] = {"metadata": {"name": name}, "spec": spec}

    def join(self, name, address):
        node = self.add_node(name)
        node["metadata"]["annotations"] = {WANTED: json.dumps({"labels": {f"{ROLE}node": ""}})}
        node["status"]["addresses"] = [{"address": address}]
        self.ask(name, serving_spec(name, address))

    def caches(self):
        nodes = {name: node_labels.view(node) for name, node in self.stored("Node").items()}
        return copy.deepcopy((nodes, self.pending))

    def granter(self, master="ctl01", labels=None):
        return grants.Granter(self, master, Policy(CONFIG), labels or {})

    def ledger_writes(self):
        return sum("/configmaps" in path for _, path in self.writes)


@pytest.fixture
def cluster(monkeypatch):
    cluster = Cluster()
    monkeypatch.setattr(grants, "time", SimpleNamespace(monotonic=lambda: cluster.now))
    return cluster


def test_nodes_that_wait_together_share_one_write_and_a_second_round_writes_nothing(cluster):
    for number in range(40):
        cluster.join(f"cmp{number}", f"198.51.100.{number}")
    cluster.granter().step(*cluster.caches())
    assert [answer[:8] for answer in cluster.answers.values()] == ["Approved"] * 40
    assert all(f"{ROLE}node" in node["metadata"]["labels"] for node in cluster.stored("Node").values())
    assert cluster.ledger_writes() == 1
    cluster.writes.clear()
    assert cluster.granter().step(*cluster.caches()) is None
    assert cluster.writes == []


def test_nodes_that_arrive_in_turn_share_writes_and_do_not_wait_to_join(cluster):
    granter = cluster.granter()
    for number in range(100):
        cluster.now += 0.01
        cluster.ask("join", client_spec(f"cmp{number}", JOIN))
        granter.step(*cluster.caches())
        assert cluster.answers.pop("join").startswith("Approved")
        cluster.join(f"cmp{number}", f"198.51.100.{number}")
        pause = granter.step(*cluster.caches())
    assert cluster.ledger_writes() < 20
    cluster.now += pause + 0.001
    granter.step(*cluster.caches())
    assert [answer[:8] for answer in cluster.answers.values()] == ["Approved"] * 100


@pytest.mark.parametrize("exists", [False, True])
def test_an_address_that_another_master_grants_during_a_round_is_not_granted_again(cluster, exists):
    if exists:
        cluster.join("earlier", "198.51.100.9")
        cluster.granter().step(*cluster.caches())
    cluster.join("one", "198.51.100.1")
    seen_by_first = cluster.caches()
    cluster.join("two", "198.51.100.1")
    nodes, requests = cluster.caches()

    def let_the_other_master_in(method, path, *_):
        if method != "GET" and "/configmaps" in path:
            cluster.admit = lambda *_: None
            cluster.granter("ctl02").step({"two": nodes["two"]}, {"two": requests["two"]})

    cluster.admit = let_the_other_master_in
    cluster.granter().step(*seen_by_first)
    assert cluster.answers["two"].startswith("Approved")
    assert cluster.answers["one"] == "Denied: 198.51.100.1 belongs to the node two"


def test_a_grant_to_a_node_that_has_registered_again_counts_before_the_cache_knows(cluster):
    cluster.join("one", "198.51.100.9")
    outdated = cluster.caches()[0]["one"]
    cluster.join("one", "198.51.100.1")
    cluster.granter("ctl02").step(*cluster.caches())
    cluster.join("two", "198.51.100.1")
    nodes, requests = cluster.caches()
    cluster.granter().step({**nodes, "one": outdated}, requests)
    assert cluster.answers["two"] == "Denied: 198.51.100.1 belongs to the node one"


def test_no_node_joins_under_a_name_that_another_was_granted(cluster):
    cluster.join("one", "one.example.com")
    cluster.granter().step(*cluster.caches())
    for name in ("one.example.com", "one.example"):
        cluster.ask(name, client_spec(name, JOIN))
    cluster.granter().step({}, cluster.caches()[1])
    assert cluster.answers["one.example.com"] == "Denied: one.example.com belongs to the node one"
    assert cluster.answers["one.example"].startswith("Approved")


def test_nothing_is_granted_that_could_not_be_recorded(cluster):
    def refuse(method, path, *_):
        if method != "GET" and "/configmaps" in path:
            raise ApiError(500, "etcd is full")

    cluster.join("one", "198.51.100.1")
    cluster.admit = refuse
    with pytest.raises(ApiError, match="etcd is full"):
        cluster.granter().step(*cluster.caches())
    assert (cluster.answers, cluster.writes) == ({}, [])


def test_a_node_that_changes_before_it_is_labelled_is_labelled_in_the_next_round(cluster):
    cluster.join("one", "198.51.100.1")
    cluster.admit = lambda method, *_: method == "POST" and cluster.add(cluster.stored("Node")["one"])
    granter = cluster.granter(labels={"one": {"rack": "1"}})
    assert granter.step(*cluster.caches())
    assert "labels" not in cluster.stored("Node")["one"]["metadata"]
    cluster.now += 1
    granter.step(*cluster.caches())
    assert cluster.stored("Node")["one"]["metadata"]["labels"] == {f"{ROLE}node": "", "rack": "1"}


def test_a_full_cluster_lets_no_node_join_but_still_renews(cluster, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 2)
    for name, answer in [
        ("one", "Approved"),
        ("two", "Approved"),
        ("three", f"Denied: {limits.FULL_CLUSTER}"),
    ]:
        cluster.ask("join", client_spec(name, JOIN))
        cluster.granter().step(*cluster.caches())
        assert cluster.answers.pop("join").startswith(answer)
        cluster.add_node(name)
    cluster.ask("renewal", client_spec("one", as_node("one")))
    cluster.granter().step(*cluster.caches())
    assert cluster.answers["renewal"].startswith("Approved")


def test_a_full_ledger_is_named_and_makes_room_when_a_node_leaves(cluster, monkeypatch):
    monkeypatch.setattr(limits, "CONFIG_MAP_BYTES", 150)
    cluster.join("one", "198.51.100.1")
    cluster.granter().step(*cluster.caches())
    cluster.join("two", "198.51.100.2")
    with pytest.raises(
        ApiError, match=f"granted to two, because the ConfigMap kube-system/{ledger.NAME} is full"
    ):
        cluster.granter().step(*cluster.caches())
    assert "two" not in cluster.answers
    cluster.delete(f"{node_labels.NODES}/one")
    cluster.granter().step(*cluster.caches())
    assert cluster.answers["two"].startswith("Approved")
    assert Ledger(cluster).names() == ["two"]

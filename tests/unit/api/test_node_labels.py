"""Which labels and taints a node gets."""

import json

import pytest

from _k8s_formula.api import node_labels
from _k8s_formula.api.ledger import Ledger
from _k8s_formula.api.node_labels import NODES, ROLE


def test_a_kubelet_may_set_no_label_that_kubernetes_reserves():
    allowed = ["extraRuntime", "example.com/a", "topology.kubernetes.io/zone", "a.node.kubernetes.io/b"]
    refused = [
        "node-role.kubernetes.io/node",
        "node-restriction.kubernetes.io/a",
        "k8s.io/a",
        "kubernetes.io/role",
    ]
    assert list(filter(node_labels.kubelet_may_set, allowed + refused)) == allowed


@pytest.mark.parametrize(
    "annotation",
    [
        "[",
        "[]",
        '{"labels": 1}',
        '{"labels": {"node-role.kubernetes.io/a b": "", "node-role.kubernetes.io/a": 1}}',
        '{"taints": [1]}',
        '{"taints": [{"key": "a", "effect": "Never"}]}',
        '{"taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}',
        json.dumps({"labels": {f"node-role.kubernetes.io/r{n}": "" for n in range(51)}}),
    ],
)
def test_a_malformed_request_changes_nothing(annotation):
    node = {"metadata": {"name": "cmp01", "annotations": {node_labels.WANTED: annotation}}}
    assert node_labels.plan(node, {}, "ctl01", {})[:2] == ({}, None)


def request_roles(api, name, *roles):
    """Let a node request these roles and the master ctl01 answer. Return the roles that it then has."""
    path = f"{NODES}/{name}"
    api.patch(path, node_labels.own_patch(api.get(path), {ROLE + role: "" for role in roles}, []))
    ledger = Ledger(api)
    if change := ledger.transact(lambda: node_labels.prepare(api, ledger, api.get(path), "ctl01", {})):
        node_labels.patch(api, change[0], change[1].labels, change[1].taints)
    return sorted(key.removeprefix(ROLE) for key in api.get(path)["metadata"]["labels"])


@pytest.mark.parametrize(("name", "roles"), [("ctl01", ["master", "node"]), ("cmp01", ["node"])])
def test_a_worker_cannot_request_the_master_role(api, name, roles):
    api.add_node(name)
    assert request_roles(api, name, "master", "node") == roles


def test_a_node_loses_the_roles_that_it_stops_requesting_but_not_an_administrators(api):
    api.add_node("cmp01")
    request_roles(api, "cmp01", "node")
    api.patch(f"{NODES}/cmp01", {"metadata": {"labels": {f"{ROLE}gpu": ""}}})
    assert request_roles(api, "cmp01", "node", "gpu") == ["gpu", "node"]
    assert request_roles(api, "cmp01") == ["gpu"]


def test_a_label_from_the_pillar_goes_when_the_last_master_stops_giving_it(api):
    api.add_node("cmp01")
    for master in ("ctl01", "ctl02"):
        node_labels.give(api, {"cmp01": {"rack": "1"}}, holder=master)
    assert node_labels.give(api, {}, holder="ctl01") == ({}, [])
    assert node_labels.give(api, {}, holder="ctl02").changes == {
        "Node/cmp01": {"metadata.labels.rack": {"old": "1", "new": None}}
    }


def test_the_pillars_labels_for_many_nodes_are_recorded_in_one_write(api):
    labels = {api.add_node(f"cmp{number}")["metadata"]["name"]: {"rack": "1"} for number in range(20)}
    assert len(node_labels.give(api, labels, holder="ctl01").changes) == 20
    assert sum("/configmaps" in path for _, path in api.writes) == 1
    assert len(node_labels.give(api, {}, holder="ctl01").changes) == 20

"""A cluster whose CoreDNS began with the label coredns. A live test counts the queries."""

import copy

import pytest

from _k8s_formula.api import dns_names
from _k8s_formula.api.client import Outcome
from tests.support.addons import node, objects, one
from tests.unit.api.fake_api import manifest

FORMER = {"k8s-app": "coredns"}


@pytest.fixture
def sync(api):
    api.add(
        manifest("Service", "coredns", "kube-system", spec={"clusterIP": "10.254.0.10", "selector": FORMER})
    )
    api.add(
        manifest("ReplicaSet", "coredns-1", "kube-system", {"labels": FORMER}, status={"readyReplicas": 2})
    )
    applied, warnings = [], []

    def apply(declared):
        applied.append(copy.deepcopy(declared))
        return Outcome({}, [])

    return lambda: (dns_names.sync(api, objects(node()), apply, False, warnings), applied, warnings)


def selectors(applied):
    return [one(declared, "Service", "coredns")["spec"]["selector"] for declared in applied]


def test_the_service_keeps_its_address_and_changes_over_once_the_new_pods_are_ready(api, sync):
    spec = {"selector": {"matchLabels": dns_names.SELECTOR}}
    api.add(manifest("Deployment", "coredns", "kube-system", spec=spec, status={"readyReplicas": 1}))
    outcome, applied, _ = sync()
    assert (outcome.errors, selectors(applied)) == ([], [FORMER, dns_names.SELECTOR])
    assert one(applied[-1], "Service", "coredns")["spec"]["clusterIP"] == "10.254.0.10"
    assert "clusterIP" not in one(applied[-1], "Service", "kube-dns")["spec"]
    assert not api.stored("ReplicaSet")


def test_the_former_pods_answer_while_the_new_ones_do_not_start(api, sync):
    outcome, applied, _ = sync()
    assert "the former ones still answer" in outcome.errors[0]
    assert selectors(applied) == [FORMER]
    assert api.stored("ReplicaSet")


@pytest.mark.parametrize("ready", [2, 0])
def test_a_policy_that_names_the_former_label_keeps_it(api, sync, ready):
    api.add(
        manifest(
            "ReplicaSet", "coredns-1", "kube-system", {"labels": FORMER}, status={"readyReplicas": ready}
        )
    )
    api.add(
        manifest(
            "NetworkPolicy", "dns", spec={"egress": [{"to": [{"podSelector": {"matchLabels": FORMER}}]}]}
        )
    )
    _, (declared,), (warning,) = sync()
    assert "default/dns" in warning
    assert one(declared, "Deployment")["spec"]["selector"] == {"matchLabels": FORMER}
    assert [item["spec"]["selector"] for item in declared if item["kind"] == "Service"] == [FORMER, FORMER]
    assert api.stored("ReplicaSet")

"""When the addon manager moves a DNS pod."""

import pytest

from _k8s_formula.api.object_data import SET_LABEL
from _k8s_formula.daemons.dns_spread import Spreader
from tests.unit.api.fake_api import FakeApi, manifest

READY = {"conditions": [{"type": "Ready", "status": "True"}]}
LABELS = {"labels": {"k8s-app": "kube-dns", SET_LABEL: "addons"}}


def cluster(pods_on, taints=()):
    api = FakeApi()
    api.add(manifest("Deployment", "coredns", metadata={**LABELS, "generation": 1}))
    api.add(manifest("Node", "one", spec={}, status=READY))
    api.add(manifest("Node", "two", spec={"taints": list(taints)}, status=READY))
    for number, name in enumerate(pods_on):
        api.add(manifest("Pod", f"dns-{number}", metadata=LABELS, spec={"nodeName": name}, status=READY))
    return api


def test_one_of_two_pods_on_a_node_is_deleted_once():
    api, spreader = cluster(["one", "one"]), Spreader()
    spreader.step(api)
    assert list(api.stored("Pod")) == ["dns-0"]
    api.add(manifest("Pod", "dns-2", metadata=LABELS, spec={"nodeName": "one"}, status=READY))
    spreader.step(api)
    assert list(api.stored("Pod")) == ["dns-0", "dns-2"]


@pytest.mark.parametrize(
    ("pods_on", "taints"),
    [(["one", "two"], []), (["one"], []), (["one", "one"], [{"key": "gpu", "effect": "NoSchedule"}])],
)
def test_no_pod_is_deleted_if_that_would_gain_nothing(pods_on, taints):
    api = cluster(pods_on, taints)
    Spreader().step(api)
    assert len(api.stored("Pod")) == len(pods_on)

"""For the scenarios that run software which the lab cannot install. docs/lab.rst explains LAB_EXTRAS."""

import pytest

from lab import extras
from tests.support.cluster import pod_on, reaches

PATIENCE = 300


def require(*wanted):
    """Skip unless the lab can serve these images and https:// addresses."""
    if lacking := extras.missing(*wanted):
        pytest.skip(f"The folder that LAB_EXTRAS names lacks {', '.join(lacking)}.")


def addons(**given):
    return {"kubernetes": {"common": {"addons": given}}}


def assert_works(lab):
    assert lab.salt_call("ctl01", "k8s_cluster.verify", nodes=len(lab.nodes), timeout=PATIENCE)["ok"]


def assert_policy_denies_then_allows(lab):
    pod_on(lab, "ctl01")
    address = pod_on(lab, "cmp01")
    lab.wait_for(lambda: reaches(lab, "on-ctl01", address), 60, "an answer without a policy")
    lab.run("ctl01", "kubectl label pod on-cmp01 role=server", check=True)
    policy = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "only-friends"},
        "spec": {
            "podSelector": {"matchLabels": {"role": "server"}},
            "ingress": [{"from": [{"podSelector": {"matchLabels": {"role": "friend"}}}]}],
        },
    }
    lab.kubectl("apply -f-", stdin=policy)
    lab.wait_for(lambda: not reaches(lab, "on-ctl01", address), 60, "the policy to deny")
    assert not reaches(lab, "on-ctl01", address)
    lab.run("ctl01", "kubectl label pod on-ctl01 role=friend", check=True)
    lab.wait_for(lambda: reaches(lab, "on-ctl01", address), 60, "the policy to allow")

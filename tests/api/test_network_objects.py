"""The networks' objects on real API servers: accepted strictly, stable, allowed their work, and removed."""

import json
import re

import pytest

from _k8s_formula.addons.framework import published
from _k8s_formula.api import apply
from _k8s_formula.api.client import Client
from lab.host import wait_for
from tests.support.networks import ETCD, ON, from_pillar, manifest, objects_of, with_network

NEW, OLD = "1.34.3", "1.15.4"
DELEGATES = [{"name": "fast", "type": "sriov", "phy_interface": "eth2"}]
NODES = {
    "calico-etcd": lambda version: with_network(
        {"calico": {**ON, "etcd": ETCD, "policy": ON}}, version=version
    ),
    "calico": lambda version: with_network({"calico": {**ON, **manifest("calico")}}, version=version),
    "flannel": lambda version: with_network({"flannel": ON}, version=version),
    "multus": lambda version: with_network(
        {"calico": {**ON, "etcd": ETCD}, "flannel": ON, "multus": {**ON, "delegates": DELEGATES}},
        version=version,
        addons={"multus": manifest("multus")},
    ),
    "contrail3": lambda version: from_pillar("master_contrail"),
    "contrail4": lambda version: from_pillar("master_contrail4_0"),
}
ACCOUNT = "system:serviceaccount:kube-system:"
# What each program's own documentation asks for, by user and group.
NEEDS = {
    "calico-etcd": {
        (f"{ACCOUNT}calico-kube-controllers", "system:serviceaccounts"): [
            f"{verb} {resource}"
            for verb in ("list", "watch")
            for resource in (
                "pods",
                "nodes",
                "namespaces",
                "serviceaccounts",
                "networkpolicies.networking.k8s.io",
            )
        ],
        ("system:node:cmp01", "system:nodes"): ["get namespaces"],
    },
    "flannel": {
        (f"{ACCOUNT}flannel", "system:serviceaccounts"): [
            "get pods",
            "list nodes",
            "watch nodes",
            "patch nodes/status",
        ]
    },
}


def may(client, who, request):
    """The question behind `kubectl auth can-i`."""
    parts = re.fullmatch(
        r"(?P<verb>\w+) (?P<resource>\w+)(\.(?P<group>.+))?(/(?P<subresource>\w+))?", request
    )
    spec = {"user": who[0], "groups": [who[1]], "resourceAttributes": parts.groupdict("")}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
    answer = client.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return answer.json()["status"]["allowed"]


@pytest.mark.parametrize(
    ("name", "version"),
    [
        (name, version)
        for name in NODES
        for version in (NEW, OLD)
        if version == NEW or name not in ("calico", "multus")
    ],
)
def test_a_network_is_applied_and_removed(control_plane, name, version, monkeypatch, tmp_path):
    monkeypatch.setattr(published, "CACHE", str(tmp_path))
    api, objects = control_plane(version), objects_of(NODES[name](version))
    client = Client(api.kubeconfig)
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})

    first = apply.sync(client, "networks", "ctl01", objects)
    try:
        assert first.errors == []
        assert len(first.changes) == len(objects) > 0
        assert apply.sync(client, "networks", "ctl01", objects) == ({}, [])
        for who, requests in NEEDS.get(name, {}).items():
            for request in requests:  # the authorizer learns of new roles a moment later
                wait_for(lambda who=who, request=request: may(client, who, request), timeout=30)
            assert not may(client, who, "list secrets")
    finally:
        removed = apply.sync(client, "networks", "ctl01", [])
    assert removed.errors == []
    left = api.kubectl(
        "get", "--ignore-not-found", "-o", "name", "-f-", input=listing, check=False
    ).stdout.split()
    assert [item for item in left if not item.startswith("customresourcedefinition")] == []

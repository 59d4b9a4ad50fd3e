"""What a walk names before its first hop, and what it checks around each."""

import base64
import gzip
import json
from types import SimpleNamespace

import pytest

from _k8s_formula.api.client import Resource
from _k8s_formula.core.errors import Refused
from _k8s_formula.operations import health
from _k8s_formula.operations.walk import checks, rejected
from tests.unit.api.fake_api import manifest
from tests.unit.operations.surveyed import context

SCOPE = {
    "names": ["ctl01", "cmp01"],
    "urls": ["https://ctl01"],
    "accept_removed_apis": False,
    "ignore_workloads": [],
}


@pytest.fixture
def api(api, monkeypatch):
    """The cluster runs 1.20, and its server reports the lines of `metrics`."""
    serve, api.metrics, api.version = api.request, [], "1.20.3"
    for node in api.stored("Node").values():
        node["status"]["nodeInfo"]["kubeletVersion"] = "v1.20.3"

    def request(method, path, *args, **options):
        if path == "/metrics":
            return SimpleNamespace(text="\n".join(api.metrics))
        return serve(method, path, *args, **options)

    api.request = request
    monkeypatch.setattr(checks, "Client", lambda *_: api)
    monkeypatch.setattr(health, "control_plane_faults", lambda *_: [])
    return api


def call(group, resource, verb, version="v1beta1"):
    labels = f'code="200",group="{group}",resource="{resource}",verb="{verb}",version="{version}"'
    return f"apiserver_request_total{{{labels}}} 3"


def removals(end=25, goal=25, **scope):
    return checks.of_removals(context(), {**SCOPE, **scope}, end, goal)


def texts(api):
    return [(each.minor, each.text) for each in rejected.find([api], 20, 34)]


def test_a_call_that_has_a_successor_already_refuses_the_walk_until_it_is_accepted(api):
    api.metrics = [
        call("rbac.authorization.k8s.io", "roles", "GET"),
        call("apps", "deployments", "GET", "v1"),
    ]
    rbac = "rbac.authorization.k8s.io"
    line = f"1.22 rejects calls to {rbac}/v1beta1/roles (GET); use {rbac}/v1"

    with pytest.raises(Refused) as refusal:
        removals()

    assert str(refusal.value).splitlines()[0] == line
    assert removals(accept_removed_apis=True)["Rejected later"] == [line]
    assert removals(end=21)["Rejected later"] == [line]


def test_a_call_without_a_successor_yet_is_named_first_and_refused_at_its_own_hop(api):
    api.metrics = [call("batch", "cronjobs", "POST")]

    assert "1.25 rejects calls to batch/v1beta1/cronjobs (POST)" in removals()["Rejected later"][0]
    api.version = "1.24.3"
    api.rediscover()
    with pytest.raises(Refused, match="use batch/v1\n"):
        removals()


@pytest.mark.parametrize(
    ("group", "resource"), [("extensions", "ingresses"), ("policy", "podsecuritypolicies")]
)
def test_what_the_garbage_collector_reads_refuses_nothing_but_a_write_does(api, group, resource):
    api.metrics = [call(group, resource, "LIST"), call(group, resource, "WATCH")]
    assert [each.due for each in rejected.find([api], 21, 25)] == [None]

    api.metrics.append(call(group, resource, "PUT"))
    (found,) = rejected.find([api], 21, 25)
    assert found.due < found.minor


@pytest.mark.parametrize(
    ("minor", "group", "resource"), [(22, "extensions", "ingresses"), (25, "policy", "podsecuritypolicies")]
)
def test_an_upgrade_by_one_release_judges_calls_as_a_walk_does(api, minor, group, resource):
    def check(**options):
        return removals(minor, minor, **options)

    api.version = f"1.{minor - 1}.3"
    for name in SCOPE["names"]:
        api.add_node(name)
    labels = f'group="{group}",removed_release="1.{minor}",resource="{resource}",version="v1beta1"'
    api.metrics = [f"apiserver_requested_deprecated_apis{{{labels}}} 1", call(group, resource, "WATCH")]
    line = f"1.{minor} rejects calls to {group}/v1beta1/{resource}"

    assert check()["Rejected later"] == [f"{line} (WATCH), perhaps only from the cluster's own controllers"]

    api.metrics.append(call(group, resource, "PUT"))
    with pytest.raises(Refused, match=line):
        check()
    assert check(accept_removed_apis=True)["Rejected later"][0].startswith(f"{line} (PUT, WATCH); use")


@pytest.mark.parametrize(
    ("running", "group", "resource"),
    [(22, "discovery.k8s.io", "endpointslices"), (15, "scheduling.k8s.io", "priorityclasses")],
    ids=["kube-proxy 1.20 on a waiting worker", "the API server itself"],
)
def test_an_old_version_that_kubernetes_itself_still_calls_does_not_refuse_a_resumed_walk(
    api, running, group, resource
):
    api.metrics = [call(group, resource, "LIST"), call(group, resource, "POST")]

    (found,) = rejected.find([api], running, 25)

    assert running < found.due == found.minor - 1


def test_a_removal_that_only_the_server_knows_is_named_too(api):
    labels = 'group="new.k8s.io",removed_release="1.33",resource="things",subresource="",version="v1beta1"'
    api.metrics = [call("new.k8s.io", "things", "POST"), f"apiserver_requested_deprecated_apis{{{labels}}} 1"]

    assert [(each.minor, each.due) for each in rejected.find([api], 20, 34)] == [(33, 32)]
    assert rejected.find([api], 20, 32) == []


def test_objects_are_named_by_the_version_in_which_a_user_wrote_them(api):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": '{"apiVersion":"policy/v1beta1","kind":1}'}
    for name, manager, version in (
        ("old", "kubectl-create", "policy/v1beta1"),
        ("new", "kubectl-create", "policy/v1"),
        ("status", "kube-controller-manager", "policy/v1beta1"),
    ):
        fields = {"managedFields": [{"manager": manager, "apiVersion": version}]}
        api.add(manifest("PodDisruptionBudget", name, metadata=fields))
    api.add(manifest("PodDisruptionBudget", "applied", metadata={"annotations": applied}))

    assert texts(api) == [
        (
            25,
            "the manifests of policy/v1beta1 PodDisruptionBudget default/old, default/applied; use policy/v1",
        )
    ]


def test_policies_and_volumes_that_nothing_will_serve_are_due_at_their_hop(api, monkeypatch):
    api.add(manifest("PersistentVolume", "shared", spec={"glusterfs": {}}))
    api.add(manifest("PersistentVolume", "kept", spec={"nfs": {}}))
    api.add(manifest("Widget", "restricted", ""))
    stand_in = Resource("example.com/v1", "Widget", "widgets", False)
    monkeypatch.setattr(api, "preferred", lambda _, kind: stand_in if kind == "PodSecurityPolicy" else None)

    assert rejected.find([api], 20, 34) == [
        (25, "every PodSecurityPolicy: restricted; use Pod Security admission", 24),
        (26, "the glusterfs PersistentVolume shared; move the data to a CSI driver", 25),
    ]


def test_a_helm_release_is_named_without_its_contents_and_a_damaged_one_is_passed_over(api):
    documents = ("kind: Secret\napiVersion: v1\nword: secret", "apiVersion: batch/v1beta1\nkind: CronJob")
    chart = {"manifest": "\n---\n".join(documents)}
    packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(chart).encode()))).decode()
    for name, data in (("jobs", packed), ("damaged", packed[:40])):
        labels = {"owner": "helm", "status": "deployed", "name": name}
        api.add(manifest("Secret", name, metadata={"labels": labels}, data={"release": data}))

    assert texts(api) == [
        (25, "batch/v1beta1 CronJob in the Helm release default/jobs; upgrade the chart first")
    ]


def test_a_pod_that_no_drain_may_evict_refuses_the_walk(api):
    api.add_pod("bare", "cmp01", owner=None)

    with pytest.raises(Refused, match="default/bare on cmp01 has no controller"):
        checks.of_drains(context(), SCOPE["urls"], ["cmp01"], force=False)


def test_the_check_after_a_hop_names_all_that_does_not_work(api):
    api.add_node("cmp01", ready="False", version="1.20.3")
    api.add_node("other", ready="False", version="1.23.6")
    for name, replicas in (("coredns", 2), ("off", 0)):
        api.add(manifest("Deployment", name, "kube-system", spec={"replicas": replicas}))

    with pytest.raises(health.Unhealthy) as cause:
        checks.of_whole_cluster(context(), SCOPE, [21], 1)

    assert [line.partition(";")[0] for line in str(cause.value).splitlines()[1:]] == [
        "an API server runs 1.20.3",
        "cmp01 is not Ready",
        "kube-system/coredns has no available pod",
    ]
    api.add_node("cmp01", version="1.20.3")
    assert checks.of_whole_cluster(context(), {**SCOPE, "ignore_workloads": ["coredns"]}, [20], 1) == {}


def test_a_server_that_is_busy_for_a_moment_is_still_asked(api):
    api.metrics, answers = [call("rbac.authorization.k8s.io", "roles", "GET")], iter([False, False])
    api.ready = lambda: next(answers, True)

    with pytest.raises(Refused, match="rejects calls"):
        removals()

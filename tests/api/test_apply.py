"""Creates and updates objects on real API servers: one with server-side apply, and one without."""

import base64
import json

import yaml
from pytestshellutils.utils.ports import get_unused_localhost_port

from _k8s_formula.api import apply, set_sync
from _k8s_formula.api import inventory as api_inventory
from lab.host import wait_for
from tests.support.object_sets import RBAC, Set


def test_changed_and_dropped_fields_give_a_real_diff(s):
    s.sync([s.namespace, s.config_map(a="1", b="2"), s.deployment(pod={"nodeSelector": {"x": "y"}})])
    assert s.sync([s.namespace, s.config_map(a="ü 😀\n\x7f\x85"), s.deployment(image="web:2")]) == {
        f"ConfigMap/{s.name}/settings": {
            "data.a": {"old": "1", "new": "ü 😀\n\x7f\x85"},
            "data.b": {"old": "2", "new": None},
        },
        f"Deployment/{s.name}/web": {
            "spec.template.spec.containers[0].image": {"old": "web:1", "new": "web:2"},
            "spec.template.spec.nodeSelector.x": {"old": "y", "new": None},
        },
    }


def test_each_object_of_one_kind_is_compared_in_its_own_api_version(control_plane):
    s = Set(control_plane("1.34.3"))
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 2,
    }
    old = {**spec, "targetCPUUtilizationPercentage": 50}
    new = {**spec, "behavior": {"scaleDown": {"stabilizationWindowSeconds": 60}}}
    objects = [
        s.make("autoscaling/v1", "HorizontalPodAutoscaler", "old", spec=old),
        s.make("autoscaling/v2", "HorizontalPodAutoscaler", "new", spec=new),
    ]
    assert len(s.sync([s.namespace, *objects])) == 3


def test_a_release_without_dry_run_is_never_sent_one(control_plane):
    s = Set(control_plane("1.15.4"))
    s.minor = 12
    s.sync([s.namespace, s.deployment()])
    assert "dry run" not in s.run([s.namespace, s.deployment(image="web:2")], test=True)[1]
    assert len(s.sync([s.namespace, s.deployment(image="web:2")])[f"Deployment/{s.name}/web"]) == 1


def test_drift_is_repaired_and_what_others_added_stays(s):
    objects = [s.namespace, s.config_map(a="1"), s.deployment()]
    s.sync(objects)
    s.client.patch(s.path("configmaps", "settings"), {"data": {"a": "drift", "theirs": "x"}})
    s.client.delete(s.path("deployments", "web"))
    assert s.sync(objects) == {
        f"ConfigMap/{s.name}/settings": {"data.a": {"old": "drift", "new": "1"}},
        f"Deployment/{s.name}/web": "created",
    }
    assert s.data() == {"a": "1", "theirs": "x"}


def test_objects_from_kubectl_apply_are_adopted_without_their_stale_fields(s):
    def service(**spec):
        return s.make("v1", "Service", "web", spec={"type": "NodePort", "ports": [{"port": 80}], **spec})

    old = [s.namespace, s.config_map(stale="1", later="2", kept="3"), s.deployment(args=["--old"]), service()]
    s.api.kubectl("apply", "--validate=false", "-f", "-", input=yaml.safe_dump_all(old))
    before = s.client.get(s.path("services", "web"))["spec"]
    s.sync([s.namespace, s.config_map(later="2", kept="3"), s.deployment(), service()])
    assert s.data() == {"later": "2", "kept": "3"}
    assert "--old" not in json.dumps(s.client.get(s.path("deployments", "web")))
    assert s.client.get(s.path("services", "web"))["spec"] == before
    s.sync([s.namespace, s.config_map(kept="3")])
    assert s.data() == {"kept": "3"}


def test_ensure_exists_is_only_created(s):
    mode = {"labels": {"addonmanager.kubernetes.io/mode": "EnsureExists"}}
    s.sync([s.namespace, s.make("v1", "ConfigMap", "settings", metadata=mode, data={"a": "1"})])
    assert s.sync([s.namespace, s.make("v1", "ConfigMap", "settings", metadata=mode, data={"a": "2"})]) == {}
    assert s.data() == {"a": "1"}


def test_immutable_fields_recreate_only_what_is_harmless_to_recreate(s):
    def objects(word, number):
        pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": "job", "image": word}]}}
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": word}
        return [
            s.namespace,
            s.deployment(app=word),
            s.make("batch/v1", "Job", "job", spec={"template": pod}),
            s.make(f"{RBAC}/v1", "RoleBinding", "binding", roleRef=role),
            s.make("storage.k8s.io/v1", "StorageClass", s.name, provisioner="x", parameters={"a": word}),
            s.make("scheduling.k8s.io/v1", "PriorityClass", s.name, value=number),
        ]

    s.sync(objects("view", 1))
    changes = s.sync(objects("edit", 2))
    assert ["recreated" in change for change in changes.values()] == [True] * 5

    uid = s.client.get(s.path("deployments", "web"))["metadata"]["uid"]
    assert len(s.run([s.namespace, s.deployment(app="other", image="")])[0].errors) == 1
    assert s.client.get(s.path("deployments", "web"))["metadata"]["uid"] == uid

    s.sync([s.namespace, s.make("v1", "Secret", "key", type="a")])
    [error] = s.run([s.namespace, s.make("v1", "Secret", "key", type="b")])[0].errors
    assert error.startswith(f"Secret/{s.name}/key: refused with HTTP 422 at type")


def test_a_deployment_can_stop_rolling(s):
    deployment = s.deployment()
    s.sync([s.namespace, deployment])
    deployment["spec"]["strategy"] = {"type": "Recreate"}
    [change] = s.sync([s.namespace, deployment]).values()
    assert change["spec.strategy.type"] == {"old": "RollingUpdate", "new": "Recreate"}


def test_a_webhook_that_is_down_is_retried_and_stops_nothing_else(control_plane, monkeypatch):
    closed_port = get_unused_localhost_port(use_cache=True)
    monkeypatch.setattr(set_sync, "RETRY_SECONDS", 1)
    s = Set(control_plane("1.34.3"))
    webhook = {
        "name": "down.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://127.0.0.1:{closed_port}/"},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": s.name}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}
        ],
    }
    hook = s.make(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", s.name, webhooks=[webhook]
    )
    s.sync([hook, s.namespace, s.config_map("before")])
    objects = [hook, s.namespace, s.config_map("before"), s.config_map(), s.deployment()]
    wait_for(lambda: s.run(objects, test=True)[0].errors, every=0.05)
    outcome, calls = s.run(objects)
    assert list(outcome.changes) == [f"Deployment/{s.name}/web"]
    assert "failed calling webhook" in outcome.errors[0]
    assert calls.count("PATCH") > 2
    apply.delete(s.client, [hook])


def test_an_unknown_field_is_refused_even_in_a_namespace_yet_to_come(control_plane):
    s = Set(control_plane("1.34.3"))
    for test in (True, False):
        [error] = s.run([s.namespace, s.deployment(imagee="x")], test=test)[0].errors
        assert "imagee" in error


def test_an_api_group_whose_server_is_down_stops_no_other_object(control_plane):
    s = Set(control_plane("1.34.3"))
    group, services = f"{s.name}.example.com", "/apis/apiregistration.k8s.io/v1/apiservices"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec["service"] = {"namespace": "default", "name": "missing"}
    s.client.create(services, {"metadata": {"name": f"v1.{group}"}, "spec": spec})
    objects = [s.namespace, s.make(f"{group}/v1", "Widget", "a"), s.config_map(a="1")]
    try:
        wait_for(lambda: "has no Widget" not in s.run(objects, test=True)[0].errors[0], what="its group")
        changes, errors = s.run(objects)[0]
    finally:
        s.client.delete(f"{services}/v1.{group}")
    assert errors == ["Widget/a: HTTP 503: service unavailable"]
    assert changes == {f"Namespace/{s.name}": "created", f"ConfigMap/{s.name}/settings": "created"}


def test_a_new_api_group_is_the_same_object(control_plane):
    s = Set(control_plane("1.15.4"))
    s.sync([s.namespace, {**s.deployment(), "apiVersion": "extensions/v1beta1"}])
    uid = s.client.get(s.path("deployments", "web"))["metadata"]["uid"]
    s.sync([s.namespace, s.deployment()])
    assert s.client.get(s.path("deployments", "web"))["metadata"]["uid"] == uid


def test_secret_data_shows_nowhere(s, caplog):
    def secret(**fields):
        return [s.namespace, s.make("v1", "Secret", "key", **fields)]

    old = yaml.safe_dump_all(secret(stringData={"a": "marker-0"}))
    s.api.kubectl("apply", "--validate=false", "-f", "-", input=old)
    seen = [s.sync(secret(stringData={"a": "marker-1"})), s.sync(secret(stringData={"b": "marker-2"}))]
    assert seen[1][f"Secret/{s.name}/key"]["data.b"] == {"old": None, "new": "**********"}
    for bad in ({"data": {"a": "marker-3!"}}, {"data": ["marker-4"]}, {"stringData": {"a": ["marker-5"]}}):
        seen.append(s.run(secret(**bad))[0])
        assert seen[-1].errors
    live = s.client.get(s.path("secrets", "key"))
    assert live["data"] == {"b": base64.b64encode(b"marker-2").decode()}
    text = json.dumps([seen, live["metadata"], s.client.list(api_inventory.CONFIG_MAPS), caplog.text])
    assert "marker" not in text
    assert base64.b64encode(b"marker").decode() not in text

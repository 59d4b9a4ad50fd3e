"""Applies and prunes objects on real API servers: one with server-side apply, and one without."""

import base64
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from pytestshellutils.utils.ports import get_unused_localhost_port

from _k8s_formula.api import apply, set_sync
from _k8s_formula.api import inventory as api_inventory
from _k8s_formula.api.client import Client
from lab.host import wait_for

RBAC = "rbac.authorization.k8s.io"


class RecordingClient(Client):
    def __init__(self, *args):
        super().__init__(*args)
        self.calls = []

    def request(self, method, path, body=None, query=None, *args, **kwargs):
        self.calls.append(method if "dryRun" not in (query or {}) else "dry run")
        return super().request(method, path, body, query, *args, **kwargs)


class Set:
    """A set and a namespace of one name, which no other test uses."""

    def __init__(self, api):
        self.api = api
        self.client = Client(api.kubeconfig)
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}}
        self.minor = self.client.minor

    def run(self, objects, holder="m1", test=False):
        client = RecordingClient(self.api.kubeconfig)
        client._minor = self.minor
        outcome = apply.sync(client, self.name, holder, objects, test)
        return outcome, client.calls

    def sync(self, objects, holder="m1"):
        """Return the changes, after checking that a dry run predicts them and a second run makes none."""
        predicted, calls = self.run(objects, holder, test=True)
        assert set(calls) <= {"GET", "dry run"}
        done, _ = self.run(objects, holder)
        assert done.errors == []
        assert done == predicted
        again, calls = self.run(objects, holder)
        assert (again, set(calls)) == (({}, []), {"GET"})
        return done.changes

    def make(self, api_version, kind, name, **fields):
        metadata = {"name": name, "namespace": self.name, **fields.pop("metadata", {})}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    def config_map(self, name="settings", **data):
        return self.make("v1", "ConfigMap", name, data=data)

    def deployment(self, app="web", pod=None, **container):
        container = {"name": "web", "image": "web:1", "resources": {"limits": {"cpu": 0.5}}, **container}
        spec = {"containers": [container], "hostNetwork": False, **(pod or {})}
        template = {"metadata": {"labels": {"app": app}}, "spec": spec}
        spec = {"selector": {"matchLabels": {"app": app}}, "template": template}
        return self.make("apps/v1", "Deployment", "web", spec=spec)

    def definition(self):
        group = f"{self.name}.example.com"
        version = {"name": "v1", "served": True, "storage": True}
        if self.minor >= 16:
            schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
            version["schema"] = {"openAPIV3Schema": schema}
        names = {"kind": "Widget", "plural": "widgets"}
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
        api_version = "apiextensions.k8s.io/" + ("v1" if self.minor >= 16 else "v1beta1")
        return self.make(api_version, "CustomResourceDefinition", f"widgets.{group}", spec=spec)

    def widget(self, name):
        return self.make(f"{self.name}.example.com/v1", "Widget", name, spec={"size": 1})

    def path(self, plural, name=""):
        root = "/apis/apps/v1" if plural == "deployments" else "/api/v1"
        return f"{root}/namespaces/{self.name}/{plural}/{name}".rstrip("/")

    def data(self):
        return self.client.get(self.path("configmaps", "settings"))["data"]


@pytest.fixture(params=["1.34.3", "1.15.4"])
def s(request, control_plane):
    return Set(control_plane(request.param))


def test_a_set_is_created_in_order_and_pruned_to_nothing(s):
    role = s.make(f"{RBAC}/v1", "ClusterRole", f"x:{s.name}", rules=[])
    service = s.make("v1", "Service", "web", spec={"ports": [{"port": 80}]})
    objects = [s.widget("one"), s.deployment(), service, role, s.definition(), s.namespace]
    created = s.sync(objects)
    assert len(created) == len(objects)
    assert created == apply.preview(objects)
    assert s.sync([]) == dict.fromkeys(created, "deleted")
    assert s.client.find(s.path("deployments", "web")) is None
    assert s.name not in [each.set_name for each in api_inventory.read(s.client)]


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


def test_a_service_takes_over_the_address_of_one_that_goes(s):
    spec = {"ports": [{"port": 53}]}
    s.sync([s.namespace, s.make("v1", "Service", "old", spec=spec)])
    spec["clusterIP"] = s.client.get(s.path("services", "old"))["spec"]["clusterIP"]
    changes = s.sync([s.namespace, s.make("v1", "Service", "new", spec=spec)])
    assert changes == {f"Service/{s.name}/old": "deleted", f"Service/{s.name}/new": "created"}


def test_bad_objects_stop_nothing_and_prune_nothing(s):
    s.sync([s.namespace, s.deployment()])
    mistyped = {**s.deployment(), "apiVersion": "app/v1"}
    objects = [s.namespace, mistyped, s.config_map("Bad_Name"), s.config_map(a="1")]
    predicted, done = s.run(objects, test=True)[0], s.run(objects)[0]
    assert done == predicted
    assert done.changes == {f"ConfigMap/{s.name}/settings": "created"}
    assert [error.split(":")[0] for error in done.errors] == [
        "Deployment/web",
        f"ConfigMap/{s.name}/Bad_Name",
    ]
    assert s.run([{"kind": "ConfigMap"}])[0].changes == {}


def test_an_unknown_field_is_refused_even_in_a_namespace_yet_to_come(control_plane):
    s = Set(control_plane("1.34.3"))
    for test in (True, False):
        [error] = s.run([s.namespace, s.deployment(imagee="x")], test=test)[0].errors
        assert "imagee" in error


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


def test_the_digest_of_a_secret_differs_between_clusters(control_plane):
    digests = set()
    for version in ("1.34.3", "1.15.4"):
        client = Client(control_plane(version).kubeconfig)
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "salted"},
            "stringData": {"a": "b"},
        }
        assert apply.sync(client, "salted", "m1", [secret]).errors == []
        [inventory] = [each for each in api_inventory.read(client) if each.set_name == "salted"]
        digests |= {entry.digest for entry in inventory.entries.values()}
    assert len(digests) == 2


@pytest.mark.parametrize("held", ["claim", "config map", "instance"])
def test_what_holds_a_users_data_is_never_pruned(s, held):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = [s.make("v1", "PersistentVolumeClaim", "data", spec=spec)] if held == "claim" else []
    s.sync([s.namespace, s.definition(), s.widget("ours"), *claim])
    gone = {"Widget", "CustomResourceDefinition"}
    if held == "config map":
        s.client.create(s.path("configmaps"), s.config_map("theirs"))
    if held == "instance":
        s.client.create(f"/apis/{s.name}.example.com/v1/namespaces/{s.name}/widgets", s.widget("theirs"))
        gone = {"Widget"}
    assert {name.split("/")[0] for name in s.sync([])} == gone


def test_an_object_that_lost_our_label_is_not_pruned(s):
    s.sync([s.namespace, s.config_map(a="1")])
    s.client.patch(s.path("configmaps", "settings"), {"metadata": {"labels": None}})
    assert s.sync([s.namespace]) == {}


def test_masters_with_different_files_do_not_undo_each_other(s):
    old, new = (
        [s.namespace, s.config_map(a="old"), s.config_map("extra")],
        [s.namespace, s.config_map(a="new")],
    )
    for holder in ("m1", "m2", "m3"):
        s.sync(old, holder)
    assert list(s.sync(new, "m2")) == [f"ConfigMap/{s.name}/settings"]
    assert s.sync(old, "m1") == s.sync(old, "m3") == s.sync(new, "m1") == {}
    assert s.data() == {"a": "new"}
    assert (
        f"ConfigMap/kube-system/salt-formula-kubernetes.{s.name}.m3" in apply.forget(s.client, "m3").changes
    )
    assert s.sync(new, "m1") == {f"ConfigMap/{s.name}/extra": "deleted"}
    s.sync(old, "m2")
    assert s.data() == {"a": "old"}


def test_three_masters_at_once(s):
    def together(objects):
        with ThreadPoolExecutor(3) as pool:
            outcomes = list(pool.map(lambda holder: s.run(objects, holder)[0], ["a", "b", "c"]))
        assert [outcome.errors for outcome in outcomes] == [[], [], []]
        return {name for outcome in outcomes for name in outcome.changes}

    def objects(word):
        return [s.namespace, s.deployment(app=word), *(s.config_map(f"c{n}", a=word) for n in range(5))]

    assert len(together(objects("one"))) == 7
    assert len(together(objects("two"))) == 6
    assert together(objects("two")) == set()
    assert len(together([s.namespace])) == 6
    assert s.client.list(s.path("configmaps")) == []


def test_two_sets_share_what_they_agree_on(s):
    other = Set(s.api)
    s.sync([s.namespace, s.config_map(a="1")])
    assert other.sync([s.namespace, s.config_map(a="1")]) == {}
    assert "declares it too" in other.run([s.namespace, s.config_map(a="2")])[0].errors[0]
    assert s.sync([]) == {}
    assert len(other.sync([s.namespace, s.config_map(a="2")])) == 2


def test_calls_grow_with_kinds_not_objects(control_plane):
    s = Set(control_plane("1.34.3"))
    calls = []
    for count in (100, 1000):
        objects = [s.namespace, s.deployment(), *(s.config_map(f"c{n}", a="1") for n in range(count))]
        assert s.run(objects, s.name)[0].errors == []
        calls.append(s.run(objects, s.name)[1])
    assert calls == [["GET"] * 6] * 2
    apply.forget(s.client, s.name)  # or every later test reads this inventory


def test_explicit_removal(s):
    s.sync([s.namespace])
    system = {**s.namespace, "metadata": {"name": "kube-system"}}
    predicted = apply.delete(s.client, [s.namespace, system], test=True)
    assert predicted.changes == {f"Namespace/{s.name}": "deleted"}
    assert len(predicted.errors) == 1
    assert apply.delete(s.client, [s.namespace, system]) == predicted
    assert apply.delete(s.client, [s.namespace, s.widget("unknown")]) == ({}, [])


def test_a_broken_file_blocks_no_other_and_prunes_nothing(s, tmp_path):
    def sync(**options):
        return apply.sync_directory(s.client, s.name, str(tmp_path), lock=tmp_path / "lock", **options)

    first, second = tmp_path / "first.yaml", tmp_path / "second.json"
    first.write_text(yaml.safe_dump_all([s.namespace, s.config_map("first")]))
    assert len(sync().changes) == 2
    first.write_text("a: [")
    second.write_text(json.dumps(s.config_map("second")))
    assert sync() == ({f"ConfigMap/{s.name}/second": "created"}, [f"{first}: invalid YAML at line 2"])
    predicted = sync(overrides={str(first): None, str(second): None}, test=True)
    first.unlink()
    second.unlink()
    assert sync() == predicted
    assert list(predicted.changes.values()) == ["deleted"] * 3


def test_a_folder_that_becomes_a_link_keeps_its_objects(s, tmp_path):
    def sync():
        return apply.sync_directory(s.client, s.name, str(folder.parent), lock=tmp_path / "lock")

    folder, moved = tmp_path / "addons/site", tmp_path / "site"
    folder.mkdir(parents=True)
    (folder / "SITE.JSON").write_text(json.dumps(s.namespace) + json.dumps(s.config_map("first")))
    assert len(sync().changes) == 2
    folder.rename(moved)
    folder.symlink_to(moved)
    assert sync() == ({}, [])
    moved.rename(tmp_path / "unmounted")
    changes, [error] = sync()
    assert not changes and "leads nowhere" in error

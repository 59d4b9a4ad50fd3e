"""Prunes and deletes objects on real API servers, and keeps those that must stay."""

import json

import pytest
import yaml

from _k8s_formula.api import apply
from _k8s_formula.api import inventory as api_inventory
from tests.support.object_sets import RBAC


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

"""What is deleted when objects leave a set, and what never is."""

import pytest

from _k8s_formula.api import apply
from _k8s_formula.api.client import ApiError
from _k8s_formula.api.object_data import CRD
from tests.unit.api.fake_api import manifest

NAMESPACE = manifest("Namespace", "shop")
SETTINGS = manifest("ConfigMap", "settings", "shop")


def sync(api, objects, **options):
    outcome = apply.sync(api, "set", "ctl01", objects, **options)
    assert outcome.errors == []
    return outcome.changes


def test_dropped_objects_are_deleted_before_their_namespace_as_a_dry_run_predicts(api):
    sync(api, [NAMESPACE, SETTINGS])
    api.writes.clear()
    predicted = sync(api, [], test=True)
    assert api.writes == []
    assert sync(api, []) == predicted
    assert list(predicted.items()) == [("ConfigMap/shop/settings", "deleted"), ("Namespace/shop", "deleted")]
    assert api.objects == {}


@pytest.mark.parametrize("kind", ["PersistentVolume", "PersistentVolumeClaim"])
def test_a_volume_is_never_pruned(api, kind):
    sync(api, [manifest(kind, "data")])
    assert sync(api, []) == {}
    assert list(api.stored(kind)) == ["data"]


@pytest.mark.parametrize(
    ("held", "stays"),
    [
        (manifest("ConfigMap", "theirs", "shop"), True),
        (manifest("PersistentVolumeClaim", "data", "shop", {"ownerReferences": [{"kind": "Pod"}]}), True),
        (manifest("Pod", "web", "shop", {"ownerReferences": [{"kind": "ReplicaSet"}]}), False),
        (manifest("ConfigMap", "kube-root-ca.crt", "shop"), False),
        (manifest("Lease", "leader", "shop"), False),
    ],
)
def test_a_namespace_stays_while_it_holds_a_users_object(api, held, stays):
    sync(api, [NAMESPACE])
    api.add(held)
    sync(api, [])
    assert ("shop" in api.stored("Namespace")) is stays


def test_a_system_namespace_is_neither_pruned_nor_deleted_on_request(api):
    public = manifest("Namespace", "kube-public")
    sync(api, [public])
    assert sync(api, []) == {}
    assert "belongs to Kubernetes" in apply.delete(api, [public]).errors[0]
    assert list(api.stored("Namespace")) == ["kube-public"]


@pytest.mark.parametrize("in_use", [True, False])
def test_a_definition_stays_while_it_has_an_instance(api, in_use):
    names, versions = {"kind": "Widget", "plural": "widgets"}, [{"name": "v1", "served": True}]
    spec = {"group": "example.com", "names": names, "versions": versions}
    status = {"conditions": [{"type": "Established", "status": "True"}]}
    api.add(manifest(CRD, "widgets.example.com", spec=spec, status=status))
    sync(api, [manifest(CRD, "widgets.example.com", spec=spec), manifest("Widget", "ours")])
    if in_use:
        api.add(manifest("Widget", "theirs"))
    sync(api, [])
    assert bool(api.stored(CRD)) is in_use


def test_an_object_that_lost_the_sets_label_stays(api):
    sync(api, [SETTINGS])
    api.stored("ConfigMap")["settings"]["metadata"]["labels"] = {}
    assert sync(api, []) == {}


def test_an_object_that_is_replaced_during_the_run_stays(api):
    def replace(method, path, *_):
        if method == "DELETE" and path.endswith("/settings"):
            api.add(manifest("ConfigMap", "settings", "shop"))

    sync(api, [SETTINGS])
    api.admit = replace
    assert sync(api, []) == {}
    assert "settings" in api.stored("ConfigMap")


def test_a_deletion_that_failed_is_reported_and_made_by_the_next_run(api):
    def refuse(method, path, *_):
        if method == "DELETE" and path.endswith("/settings"):
            raise ApiError(500, "etcd is slow")

    sync(api, [SETTINGS])
    allow, api.admit = api.admit, refuse
    assert "etcd is slow" in apply.sync(api, "set", "ctl01", []).errors[0]
    api.admit = allow
    assert sync(api, []) == {"ConfigMap/shop/settings": "deleted"}

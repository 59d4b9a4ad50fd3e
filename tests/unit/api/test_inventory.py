"""Masters with different files share one cluster through their inventories."""

import pytest

from _k8s_formula.api import apply, inventory
from _k8s_formula.api.object_data import DIGEST, ObjectKey
from tests.unit.api.fake_api import FakeApi, manifest


def sync(api, master, **values):
    objects = [manifest("ConfigMap", name, data={"a": value}) for name, value in values.items()]
    outcome = apply.sync(api, "set", master, objects)
    assert outcome.errors == []
    return outcome.changes


@pytest.mark.parametrize(("old", "new"), [("1", "2"), ("2", "1")])
def test_the_declaration_that_changed_last_wins(api, old, new):
    for master in ("ctl01", "ctl02"):
        sync(api, master, settings=old)
    sync(api, "ctl02", settings=new)
    assert sync(api, "ctl01", settings=old) == {}
    assert api.stored("ConfigMap")["settings"]["data"] == {"a": new}


def test_an_object_stays_until_the_last_master_that_declares_it_is_forgotten(api):
    for master in ("ctl01", "ctl02"):
        sync(api, master, settings="1")
    assert sync(api, "ctl01") == {}
    apply.forget(api, "ctl02")
    assert sync(api, "ctl01") == {"ConfigMap/default/settings": "deleted"}


def test_the_stored_form_of_an_inventory_is_stable(api):
    data = {
        "set": "addons",
        "holder": "ctl01",
        "objects": '{"apps/Deployment/kube-system/coredns":[2,"abc"]}',
        "tombstones": '["/Namespace//old"]',
    }
    labels = {"labels": {"salt-formula-kubernetes/inventory": "addons"}}
    api.add(manifest("ConfigMap", "salt-formula-kubernetes.addons.ctl01", "kube-system", labels, data=data))
    [found] = inventory.read(api)
    assert found.entries == {ObjectKey("apps", "Deployment", "kube-system", "coredns"): (2, "abc")}
    inventory.publish(api, found)
    assert [item["data"] for item in api.stored("ConfigMap").values()] == [data]


def test_a_damaged_inventory_stops_the_run_before_any_write(api):
    api.add(manifest("ConfigMap", "damaged", "kube-system", {"labels": {inventory.LABEL: "set"}}))
    [error] = apply.sync(api, "set", "ctl01", [manifest("ConfigMap", "settings")]).errors
    assert "kube-system/damaged is damaged" in error
    assert api.writes == []


def test_the_digest_of_a_secret_cannot_be_computed_outside_its_cluster():
    digests = set()
    for api in (FakeApi(), FakeApi()):
        apply.sync(api, "set", "ctl01", [manifest("Secret", "key", stringData={"a": "b"})])
        digests.add(api.stored("Secret")["key"]["metadata"]["annotations"][DIGEST])
    assert len(digests) == 2


@pytest.mark.parametrize("test", [False, True])
@pytest.mark.parametrize(
    ("count", "length", "message"),
    [
        (10_001, 5, 'The set "set" has 10,001 objects, and the formula supports at most 10,000'),
        (4000, 250, 'The set "set" is too large: the list of its 4,000 objects and of the 1 that leave it'),
    ],
)
def test_a_set_that_is_too_large_is_refused_before_any_change(api, test, count, length, message):
    sync(api, "ctl01", settings="1")
    api.writes.clear()
    objects = [manifest("ConfigMap", f"{number:0{length}}") for number in range(count)]
    changes, [error] = apply.sync(api, "set", "ctl01", objects, test)
    assert error.startswith(message)
    assert (changes, api.writes) == ({}, [])

"""How one object is created, updated or recreated, with and without server-side apply."""

import pytest

from _k8s_formula.api import apply
from _k8s_formula.api.client import ApiError
from _k8s_formula.api.object_data import MASK
from tests.unit.api.fake_api import manifest

RELEASES = ["1.34.3", "1.15.4", "1.12.10"]


def sync(api, kind, test=False, **fields):
    return apply.sync(api, "set", "ctl01", [manifest(kind, "x", **fields)], test)


@pytest.mark.parametrize("version", RELEASES)
def test_drift_is_repaired_and_neither_a_dry_run_nor_a_second_run_writes(api, version):
    api.version = version
    assert sync(api, "ConfigMap", test=True, data={"a": "1"}).changes == {"ConfigMap/default/x": "created"}
    assert api.writes == []
    sync(api, "ConfigMap", data={"a": "1"})
    api.stored("ConfigMap")["x"]["data"] = {"a": "drift", "theirs": "2"}
    repair = ({"ConfigMap/default/x": {"data.a": {"old": "drift", "new": "1"}}}, [])
    api.writes.clear()

    assert sync(api, "ConfigMap", test=True, data={"a": "1"}) == repair
    assert sync(api, "ConfigMap", data={"a": "1"}) == repair
    assert sync(api, "ConfigMap", data={"a": "1"}) == ({}, [])
    assert len(api.writes) == 1
    assert api.stored("ConfigMap")["x"]["data"] == {"a": "1", "theirs": "2"}


def test_a_server_that_would_ignore_a_dry_run_is_sent_none(api):
    api.version, methods = "1.12.10", set()
    sync(api, "ConfigMap", data={"a": "1"})
    api.admit = lambda method, *_: methods.add(method)
    assert sync(api, "ConfigMap", test=True, data={"a": "2"}).changes
    assert sync(api, "Service", test=True).changes
    assert methods == {"GET"}


def test_a_merge_patch_removes_dropped_fields_and_keeps_a_services_addresses(api):
    api.version = "1.15.4"
    ports = [{"port": 80, "protocol": "TCP", "nodePort": 30080}]
    kept = {"type": "NodePort", "clusterIP": "10.254.0.7", "ports": ports}
    sync(api, "Service", spec={**kept, "sessionAffinity": "ClientIP"})
    sync(api, "Service", spec={"type": "NodePort", "ports": [{"port": 80, "protocol": "TCP"}]})
    assert api.stored("Service")["x"]["spec"] == kept


@pytest.mark.parametrize(
    ("kind", "valid", "recreated"),
    [
        ("Job", True, True),
        ("Job", False, False),
        ("PersistentVolumeClaim", True, False),
        ("Secret", True, False),
    ],
)
def test_an_immutable_field_recreates_only_a_valid_object_that_holds_no_data(api, kind, valid, recreated):
    def admit(method, path, body, dry_run):
        if method == "PATCH" and api.stored(kind).get("x"):
            raise ApiError(422, "field is immutable")
        if method == "POST" and dry_run:
            raise ApiError(409, "it exists") if valid else ApiError(422, "it is invalid")

    sync(api, kind, spec={"a": 1})
    uid, api.admit = api.stored(kind)["x"]["metadata"]["uid"], admit
    outcome = sync(api, kind, spec={"a": 2})
    assert (api.stored(kind)["x"]["metadata"]["uid"] != uid) is recreated
    assert bool(outcome.errors) is not recreated


def test_a_secrets_data_is_in_no_change_and_no_error(api):
    def refuse(method, path, body, _):
        if method == "PATCH":
            raise ApiError(422, f"invalid value: {body['data']}", {"causes": [{"field": "data"}]})

    sync(api, "Secret", data={"a": "marker-1"})
    changes = sync(api, "Secret", data={"a": "marker-2"}).changes
    assert changes == {"Secret/default/x": {"data.a": {"old": MASK, "new": MASK}}}
    api.admit = refuse
    [error] = sync(api, "Secret", data={"a": "marker-3"}).errors
    assert "HTTP 422 at data" in error
    assert "marker" not in error

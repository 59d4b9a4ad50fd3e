"""How a set is applied: the order of its objects, and the effect of one that is bad."""

import json

import pytest

from _k8s_formula.api import apply
from _k8s_formula.api.client import ApiError
from _k8s_formula.api.object_data import CRD
from tests.unit.api.fake_api import manifest

SETTINGS = manifest("ConfigMap", "settings", data={"a": "1"})


def test_objects_are_created_after_those_that_they_need(api):
    objects = [manifest("Deployment", "web", "shop"), SETTINGS, manifest("Namespace", "shop")]
    changes = apply.sync(api, "set", "ctl01", objects).changes
    assert [name.split("/")[0] for name in changes] == ["Namespace", "ConfigMap", "Deployment"]
    assert changes == apply.preview(objects)


@pytest.mark.parametrize("bad", [{**SETTINGS, "apiVersion": "v2"}, {"kind": "ConfigMap"}])
def test_a_mistyped_object_is_not_pruned_and_stops_no_other(api, bad):
    apply.sync(api, "set", "ctl01", [SETTINGS])
    changes, errors = apply.sync(api, "set", "ctl01", [bad, manifest("Service", "web")])
    assert changes == {"Service/default/web": "created"}
    assert len(errors) == 1


def test_the_objects_of_an_unreadable_manifest_are_not_pruned(api, tmp_path):
    def sync(text):
        (tmp_path / "a.yaml").write_text(text)
        return apply.sync_directory(api, "ctl01", str(tmp_path), lock=tmp_path / "lock")

    sync(json.dumps(SETTINGS))
    assert sync("a: [") == ({}, [f"{tmp_path}/a.yaml: invalid YAML at line 2"])
    assert sync("") == ({"ConfigMap/default/settings": "deleted"}, [])


@pytest.mark.parametrize(
    ("status", "failures", "created"), [(503, 3, True), (503, 999, False), (403, 1, False)]
)
def test_only_a_transient_error_is_retried_and_not_for_ever(api, status, failures, created):
    errors = [ApiError(status, "no")] * failures

    def refuse(method, *_):
        if method == "PATCH" and errors:
            raise errors.pop()

    api.admit = refuse
    outcome = apply.sync(api, "set", "ctl01", [SETTINGS])
    assert (bool(outcome.changes), bool(outcome.errors)) == (created, not created)


def test_a_definition_that_is_never_established_is_an_error(api):
    [error] = apply.sync(api, "set", "ctl01", [manifest(CRD, "widgets.example.com")]).errors
    assert "it is not established" in error


def test_a_set_does_not_overwrite_the_object_of_another_set(api):
    apply.sync(api, "first", "ctl01", [SETTINGS])
    assert apply.sync(api, "second", "ctl01", [SETTINGS]) == ({}, [])
    changes, [error] = apply.sync(api, "second", "ctl01", [{**SETTINGS, "data": {"a": "2"}}])
    assert changes == {}
    assert 'the set "first" declares it too' in error


def test_an_object_in_ensure_exists_mode_is_never_updated(api):
    mode = {"labels": {"addonmanager.kubernetes.io/mode": "EnsureExists"}}
    for value in ("first", "second"):
        apply.sync(api, "set", "ctl01", [manifest("ConfigMap", "once", metadata=mode, data={"a": value})])
    assert api.stored("ConfigMap")["once"]["data"] == {"a": "first"}

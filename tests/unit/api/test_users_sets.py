"""A user's k8s_node.objects_applied state never shares its set."""

from types import SimpleNamespace

import pytest

from _k8s_formula import minion, this_run
from _k8s_formula.api import apply, inventory
from _k8s_formula.control.manifests import BRANCHES
from _k8s_formula.functions import converge as k8s_converge
from tests.support.nodes import build
from tests.unit.api.fake_api import manifest


@pytest.fixture
def state(api, monkeypatch):
    node, job = build("master"), SimpleNamespace()
    monkeypatch.setattr(minion, "node", lambda: node)
    monkeypatch.setattr(minion, "once", lambda name, work_out: vars(job).setdefault(name, work_out()))
    monkeypatch.setattr(this_run, "ready_client", lambda test: api)
    return lambda name, item: k8s_converge.objects(name, None, [manifest("ConfigMap", item)], [], False)


@pytest.mark.parametrize("name", ["cluster", "Cluster", "addons", *(f"control-{each}" for each in BRANCHES)])
def test_a_state_with_the_name_of_one_of_the_formulas_sets_has_its_own(api, state, name):
    ours = [manifest("ConfigMap", "record")]
    apply.sync(api, name.lower(), "ctl01", ours)
    assert state(name, "theirs")["changes"] == {"ConfigMap/default/theirs": "created"}
    assert state(f"{name}.user", "others")["changes"] == {"ConfigMap/default/others": "created"}
    assert apply.sync(api, name.lower(), "ctl01", ours) == ({}, [])


def test_any_other_set_keeps_its_name():
    assert [inventory.users_set_name(name) for name in ("shop", "control-room")] == ["shop", "control-room"]


@pytest.mark.parametrize("name", ["shop", "Shop"])
def test_a_second_state_of_the_same_name_is_refused(api, state, name):
    state("shop", "first")
    assert "Rename one" in state(name, "second")["comment"]
    assert "first" in api.stored("ConfigMap")


def test_an_object_that_is_still_encrypted_is_refused(api, state):
    secret = manifest("Secret", "login", stringData={"word": "-----BEGIN PGP MESSAGE-----\nhQEMA"})
    result = k8s_converge.objects("shop", None, [secret], [], False)
    assert result["comment"].startswith("objects:0:stringData:word: is still encrypted")
    assert api.writes == []

"""When a node may be removed from its cluster, or erased."""

import copy
import json
from types import SimpleNamespace

import pytest

from _k8s_formula.api import apply, inventory
from _k8s_formula.base import etcd_unit
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import STATE
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.operations import removal
from tests.unit.api.fake_api import manifest
from tests.unit.operations.surveyed import context, master


@pytest.mark.parametrize(
    ("name", "reachable", "cause"),
    [
        ("cmp01", False, "cmp01 is Ready, but Salt cannot reach it"),
        ("typo", False, "no node named typo; its nodes are ctl01, cmp01"),
    ],
)
def test_an_unsafe_removal_is_refused_before_any_write(api, name, reachable, cause):
    with pytest.raises(Refused, match=cause):
        removal.check(context(), name, reachable, True, False)
    assert api.writes == []


def test_a_removal_deletes_the_nodes_inventories_and_then_its_node_object(api):
    for holder in ("ctl01", "ctl02"):
        apply.sync(api, "addons", holder, [manifest("ConfigMap", "settings")])
    api.add_node("ctl02")
    predicted = removal.remove(context(test=True), "ctl02")
    assert removal.remove(context(), "ctl02") == predicted
    assert api.writes[-1] == ("DELETE", "/api/v1/nodes/ctl02")
    assert [each.holder for each in inventory.read(api)] == ["ctl01"]


def master_with_etcd_data(monkeypatch, member_ids):
    """Return a master whose member has the ID 7. If `member_ids` is None, etcd does not answer."""

    def member_list():
        if member_ids is None:
            raise EtcdError("no answer")
        return SimpleNamespace(members=[SimpleNamespace(id=each) for each in member_ids])

    monkeypatch.setattr(etcd_unit, "cluster", lambda _: SimpleNamespace(member_list=member_list))
    files = {
        f"{STATE}/etcd-member.json": json.dumps({"member": "7", "data_dir": "/data"}),
        "/data/member": "",
    }
    node = copy.copy(master(runs_etcd=True))
    node.facts = SimpleNamespace(read=files.get, exists=files.__contains__)
    return node


@pytest.mark.parametrize("member_ids", [["7", "8"], None])
def test_etcd_data_may_be_erased_only_once_etcd_says_that_its_member_is_gone(monkeypatch, member_ids):
    with pytest.raises(Refused, match="could cost the quorum"):
        removal.require_no_member(master_with_etcd_data(monkeypatch, member_ids))
    removal.require_no_member(master_with_etcd_data(monkeypatch, ["8"]))

"""Which of a master's addon files and objects a takeover removes."""

import copy
import functools
from types import SimpleNamespace

import pytest
import yaml

from _k8s_formula.core import formats
from _k8s_formula.core.parts import File
from _k8s_formula.host.facts import Facts
from _k8s_formula.mcp import takeover
from _k8s_formula.validation import loader
from tests.support.old_cluster import addon
from tests.unit.api.fake_api import FakeApi, skip_pauses

OLD = {
    "coredns/coredns-svc.yml": addon("Service", "coredns"),
    "coredns/renamed.yml": addon("ConfigMap", "coredns"),
    "coredns/stub-zones.yml": addon("ConfigMap", "stub-zones"),
    "dns/kubedns-svc.yaml": addon("Service", "kube-dns"),
    "heapster-influxdb/heapster-service.yaml": addon("Service", "heapster"),
    "site/coredns-svc.yml": addon("Service", "mine"),
}
NEW = formats.as_yaml(addon("Service", "coredns"), addon("ConfigMap", "coredns"))


@pytest.mark.parametrize(
    ("heapster", "new_dns", "stale"),
    [
        (True, True, {"coredns/coredns-svc.yml", "coredns/renamed.yml", "dns/kubedns-svc.yaml"}),
        (False, False, {"heapster-influxdb/heapster-service.yaml"}),
    ],
)
def test_stale_files(tmp_path, heapster, new_dns, stale):
    texts = {**{name: yaml.safe_dump(item) for name, item in OLD.items()}, "coredns/coredns-cm.yml": NEW}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    tree = {"_support": {}, "common": {"addons": {"heapster_influxdb": {"enabled": heapster}}}}
    node = loader.build({"kubernetes": tree}, Facts(on_disk=True))
    wanted = [File(f"{tmp_path}/coredns/coredns.yaml", NEW)] if new_dns else []
    found = takeover.stale_files(node, wanted, str(tmp_path))
    assert {path.removeprefix(f"{tmp_path}/") for path in found} == stale


def test_only_what_the_old_manager_would_prune_and_holds_no_data_is_abandoned():
    gone = addon("Service", "kube-dns")
    unmanaged = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "notes"}}
    old = [
        gone,
        unmanaged,
        addon("Namespace", "netchecker"),
        addon("Secret", "kubernetes-dashboard-certs"),
        addon("Deployment", "coredns", "extensions/v1beta1"),
    ]
    assert takeover.abandoned(old, [addon("Deployment", "coredns", "apps/v1")]) == [gone]


def node_with(common):
    return loader.build({"kubernetes": {"_support": {}, "common": common}}, Facts(on_disk=True))


def test_a_storage_classs_file_is_known_by_its_name_in_the_pillar(tmp_path):
    (tmp_path / "storageclass").mkdir()
    for name in ("shared", "mine"):
        (tmp_path / f"storageclass/{name}.yaml").write_text("kind: PersistentVolume\n")
    node = node_with({"addons": {"storageclass": {"nfs": {"name": "shared", "provisioner": "nfs"}}}})
    assert takeover.stale_files(node, [], str(tmp_path)) == [f"{tmp_path}/storageclass/shared.yaml"]


@pytest.mark.parametrize(("version", "named"), [("1.15.4", 0), ("1.16.4", 1), ("1.22.4", 2)])
def test_files_that_outlive_their_api_versions_are_named(tmp_path, version, named):
    files = [tmp_path / f"heapster-influxdb/heapster-{name}.yaml" for name in ("controller", "role")]
    files[0].parent.mkdir()
    files[0].write_text("apiVersion: extensions/v1beta1\n")
    files[1].write_text("---\napiVersion: rbac.authorization.k8s.io/v1beta1\n")
    assert takeover.outdated_files(node_with({"version": version}), str(tmp_path)) == [
        *map(str, files[:named])
    ]


@pytest.fixture
def master(tmp_path, monkeypatch):
    """A master with Mirantis' DNS files and their objects. `hand_over` runs the state on it."""
    addons, aside, api = tmp_path / "addons", tmp_path / "aside", FakeApi()
    for name in ("coredns/coredns-svc.yml", "dns/kubedns-svc.yaml", "site/coredns-svc.yml"):
        (addons / name).parent.mkdir(parents=True)
        (addons / name).write_text(yaml.safe_dump(OLD[name]))
        api.add(copy.deepcopy(OLD[name]))
    monkeypatch.setattr(takeover, "ADDONS", str(addons))
    monkeypatch.setattr(takeover, "SET_ASIDE", str(aside))
    monkeypatch.setattr(takeover, "_DELETION_PENDING", str(aside / ".objects-remain"))
    monkeypatch.setattr(takeover, "Client", lambda _: api)
    node, wanted = node_with({}), [File(f"{addons}/coredns/coredns.yaml", NEW)]
    hand_over = functools.partial(takeover.hand_over_addons, node, wanted)
    return SimpleNamespace(addons=addons, aside=aside, api=api, hand_over=hand_over)


def test_only_objects_that_no_file_declares_any_more_are_deleted(master):
    predicted = master.hand_over(test=True)
    assert (predicted["result"], master.api.writes, master.aside.exists()) == (None, [], False)

    assert master.hand_over(test=False)["changes"] == predicted["changes"]
    assert set(master.api.stored("Service")) == {"coredns", "mine"}
    assert (master.aside / "dns/kubedns-svc.yaml").exists()
    assert master.aside.stat().st_mode & 0o077 == 0
    assert not master.hand_over(test=False)["changes"]


def test_objects_are_deleted_by_a_later_run_if_the_api_server_is_not_ready(master):
    master.api.ready = lambda: False
    assert master.hand_over(test=False)["result"] is True
    assert "kube-dns" in master.api.stored("Service")

    del master.api.ready
    master.hand_over(test=False)
    assert "kube-dns" not in master.api.stored("Service")


def test_nothing_is_deleted_while_an_addon_file_cannot_be_read(master):
    (master.addons / "site/broken.yml").write_text("kind: [")
    master.hand_over(test=False)
    assert not master.api.writes


@pytest.fixture
def old_unit(tmp_path, monkeypatch):
    """The unit file of the old addon manager, and the names of the units that get stopped."""
    unit, stopped = tmp_path / "kube-addon-manager.service", []
    unit.write_text("ExecStart=/usr/bin/kube-addons.sh\n")
    monkeypatch.setattr(takeover, "_UNIT", str(unit))
    monkeypatch.setattr(takeover, "_MANAGER_FILES", ())
    monkeypatch.setattr(takeover, "_manager_runs", lambda: not stopped)
    monkeypatch.setattr(takeover.systemd, "retire", stopped.append)
    skip_pauses(monkeypatch)
    return unit, stopped


def test_the_old_addon_manager_is_stopped_and_removed(old_unit):
    unit, stopped = old_unit
    assert takeover.stop_addon_manager(node_with({}), test=True)["changes"] == {str(unit): "removed"}
    assert (unit.exists(), stopped) == (True, [])
    assert takeover.stop_addon_manager(node_with({}), test=False)["result"] is True
    assert (unit.exists(), stopped) == (False, ["kube-addon-manager"])


def test_this_formulas_unit_of_the_same_name_is_left_alone(old_unit):
    unit, stopped = old_unit
    unit.write_text("ExecStart=/usr/bin/python3\n")
    assert not takeover.stop_addon_manager(node_with({}), test=False)["changes"]
    assert (unit.exists(), stopped) == (True, [])


@pytest.mark.usefixtures("old_unit")
def test_the_state_fails_while_the_old_addon_manager_still_runs(monkeypatch):
    monkeypatch.setattr(takeover, "_manager_runs", lambda: True)
    assert takeover.stop_addon_manager(node_with({}), test=False)["result"] is False

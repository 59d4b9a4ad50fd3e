"""What a plain state run does when the pillar names other releases than those that a node runs."""

import json

import pytest

from _k8s_formula.api import skew
from _k8s_formula.api.client import ApiError, served_release
from _k8s_formula.components import plan, release_change
from _k8s_formula.credentials import api_servers
from _k8s_formula.downloads import binaries
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.host import upgrades
from _k8s_formula.host.facts import Facts
from _k8s_formula.units import running
from _k8s_formula.validation import live, loader
from tests.support.nodes import FILES, at, tree

OLD, NEW = "1.33.4", "1.34.3"
THREE = at("common:masters", {"ctl02": "192.0.2.12", "ctl03": "192.0.2.13"})
EMULATION = {"version": NEW, "emulated": OLD}
RECORD = {"start": {"version": OLD, "etcd": "3.5.33"}, "goal": {"version": NEW, "etcd": None}}
PAUSED = {"upgrade": {**RECORD, "emulation": EMULATION}, "emulation": EMULATION}
CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    monkeypatch.setattr(live, "check", lambda node: None)


def run(role, overrides=None, *, runs=OLD, etcd="3.5.33", step=None, disk=None, **facts):
    """The settings of a job on a node that has these releases."""
    of_etcd = {running.record_path("etcd"): f"/etcd-v{etcd}/"} if role == "master" else {}
    disk = {**of_etcd, **(disk or {})}

    class Machine(Facts):
        def read(self, path):
            return disk.get(path)

        def exists(self, path):
            return path in disk or (role == "master" and path.endswith("/member/wal"))

    name, address = ("ctl01", "192.0.2.11") if role == "master" else ("cmp01", "192.0.2.101")
    given = {"installed_version": runs, "kubelet_version": runs, **facts}
    pillar = {"kubernetes": tree(role, overrides), "kubernetes_step": step}
    node = loader.for_a_run(pillar, Machine(name, addresses=(address,), **given))
    assert node.findings.errors == []
    return node


def programs(node):
    found = {name: item.directory for item in binaries.downloads(node) for name in item.links.values()}
    return [found[name].rpartition("v")[2] for name in ("kube-apiserver", "kubelet", "etcd") if name in found]


def emulated(node):
    files = {file.path: file for part in plan.summary(node, FILES).values() for file in part.files}
    words = (files[f"/etc/default/{name}"].settings["arguments"] for name in CONTROL_PLANE)
    return [running.as_flags(each).get("emulated-version") for each in words]


@pytest.mark.parametrize("runs", [OLD, "1.29.4"])
def test_a_raised_version_waits_and_the_rest_of_the_pillar_applies(runs):
    pinned = {"source": "https://files.example.org/kubelet", "hash": "sha256=" + "0" * 64}
    worker = run("pool", {"common": {"binaries": {"kubelet": pinned}}, "pool": {"verbosity": 4}}, runs=runs)
    master = run("master", THREE, runs=runs)

    assert (programs(worker), programs(master)) == ([runs], [runs, runs, "3.5.33"])
    assert worker.own.verbosity == 4
    assert [(item.hash, item.any_origin) for item in binaries.downloads(worker)[-2:]] == [(None, True)] * 2
    assert (
        master.held
        == f"An upgrade to {NEW} is waiting, and state runs keep {runs}. Run `salt-run k8s.upgrade`."
    )
    assert release_change.changes(master) == {}


@pytest.mark.parametrize("role", ["master", "pool"])
def test_a_lowered_version_moves_no_node_either(role):
    node = run(role, THREE, runs="1.35.2")
    assert programs(node)[0] == "1.35.2" and "k8s.rollback" in node.held


def test_a_held_node_keeps_its_hyperkube():
    named = {"common": {"version": "1.16.4", "hyperkube": {"source": "https://files.example.org/hyperkube"}}}
    node = run("pool", named, runs="1.15.4", disk={"/opt/kubernetes/v1.15.4/hyperkube": ""})
    kept = binaries.downloads(node)[-1]
    assert (kept.directory, kept.links["/usr/bin/hyperkube"]) == ("/opt/kubernetes/v1.15.4", "hyperkube")
    assert kept.any_origin


def test_a_new_minor_release_of_etcd_waits_while_patch_releases_apply():
    overrides = {**THREE, **at("master:etcd:version", "3.6.14")}
    assert programs(run("master", overrides, runs="1.34.1")) == [NEW, NEW, "3.5.33"]
    assert programs(run("master", overrides, runs=NEW, etcd="3.6.5")) == [NEW, NEW, "3.6.14"]


def test_a_master_whose_control_plane_has_moved_keeps_its_kubelet_until_it_is_drained():
    node = run("master", THREE, runs=NEW, kubelet_version=OLD)
    assert programs(node) == [NEW, OLD, "3.5.33"] and "is waiting" in node.held


@pytest.mark.parametrize(
    ("registered", "release"), [(["ctl01"], NEW), (["ctl01", "cmp01"], OLD), (None, OLD)]
)
def test_only_a_master_that_is_known_to_be_alone_upgrades_by_states(monkeypatch, registered, release):
    def kubelets(client):
        if not registered:
            raise ApiError(0, "down")
        return dict.fromkeys(registered, OLD)

    monkeypatch.setattr(skew, "kubelets", kubelets)
    node = run("master", may_connect=True)

    assert programs(node)[0] == release


def test_a_single_machine_finishes_what_a_killed_run_has_begun():
    node = run("master", runs=NEW, kubelet_version=OLD, upgrade={**RECORD, "by_states": True})
    assert programs(node)[:2] == [NEW, NEW]


def test_an_mcp_model_upgrades_by_states_after_a_snapshot():
    node = run("master", {**THREE, "_support": {}, "common": {**THREE["common"], "trust": "own"}})
    assert (programs(node)[0], list(release_change.changes(node))) == (NEW, [upgrades.RECORD, "snapshot"])


def test_an_operation_that_moves_releases_sees_the_pillars_and_takes_its_own_snapshot():
    node = run("master", THREE, step={"moves": True})
    assert (programs(node)[0], list(release_change.changes(node))) == (NEW, [upgrades.RECORD])


@pytest.mark.parametrize("version", [NEW, OLD, "1.34.9", "1.35.1"])
def test_a_pause_outlasts_any_version_in_the_pillar_even_on_a_single_machine(version):
    way = {**EMULATION, "etcd": None, "keeps_kubelet": True}
    first_step = run("master", step={"moves": True, "waypoint": way})
    paused = run("master", at("common:version", version), **PAUSED)

    assert (programs(paused), emulated(paused)) == ([NEW, OLD, "3.5.33"], ["1.33"] * 3)
    assert plan.summary(paused, FILES)["apiserver"] == plan.summary(first_step, FILES)["apiserver"]
    before = plan.summary(run("master", at("common:version", OLD)), FILES)
    assert [name for name, part in plan.summary(paused, FILES).items() if part != before[name]] == [
        *("binaries", "apiserver", "controller-manager", "scheduler")
    ]
    assert release_change.changes(paused) == {} and "is paused" in paused.held


def test_a_damaged_record_does_not_end_a_pause():
    disk = {
        upgrades.RECORD: "\0",
        running.record_path("kube-apiserver"): "{}",
        running.settings_path("kube-apiserver"): json.dumps(
            {"x": {"arguments": ["--emulated-version=1.33"]}}
        ),
    }
    assert emulated(run("master", THREE, runs=NEW, kubelet_version=OLD, disk=disk)) == ["1.33"] * 3


@pytest.mark.parametrize("back", ["1.34.1", OLD])
def test_an_upgrade_that_was_taken_back_does_not_return_by_a_highstate(back):
    record = {**RECORD, "back": {"version": back, "etcd": "3.5.33"}}

    node = run("master", runs=back, upgrade=record)
    agreed = run("master", at("common:version", back), runs=back, upgrade=record)

    assert programs(node) == [back, back, "3.5.33"] and "was taken back" in node.held
    assert release_change.changes(node) == {}
    assert agreed.waypoint is None


@pytest.mark.parametrize("version", [NEW, OLD])
def test_a_highstate_goes_on_with_a_rollback_that_has_stopped_the_node(version):
    record = {**RECORD, "goal": {"version": NEW, "etcd": "3.6.14"}, "back": RECORD["start"]}
    overrides = {"common": {"version": version}, **at("master:etcd:version", "3.6.14")}

    assert programs(run("master", overrides, runs=NEW, etcd="3.6.14", upgrade=record)) == [OLD, OLD, "3.5.33"]


@pytest.mark.parametrize(("served", "errors"), [([NEW], 1), ([OLD], 0), ([], 0)])
def test_a_stopped_master_does_not_join_one_that_has_the_newer_data(monkeypatch, served, errors):
    node = run("master", THREE, runs=NEW, upgrade={**RECORD, "back": RECORD["start"], "snapshot": "/b.db"})
    monkeypatch.setattr(etcd_unit, "lacks_data", lambda node: True)
    monkeypatch.setattr(api_servers, "listening", lambda node: [])
    monkeypatch.setattr(skew, "served", lambda clients: served)

    live._check_stopped_for_rollback(node)

    assert sum("k8s.rollback" in error for error in node.findings.errors) == errors


def test_the_record_keeps_the_start_of_an_upgrade_through_its_steps(monkeypatch):
    saved = []
    monkeypatch.setattr(upgrades, "save", saved.append)

    def take(way, **facts):
        saved.append(facts.get("upgrade"))
        release_change.begin(run("master", step={"moves": True, "waypoint": {"etcd": None, **way}}, **facts))
        return saved[-1]

    assert take(EMULATION) == PAUSED["upgrade"]
    assert take({"version": NEW}, **PAUSED) == RECORD
    assert take({"version": OLD, "back": True}, **PAUSED) == {**PAUSED["upgrade"], "back": RECORD["start"]}
    assert take({"version": NEW, "etcd": "3.6.14"}, runs=NEW, upgrade=RECORD) == RECORD


@pytest.mark.parametrize(
    ("emulation", "release"), [({}, NEW), ({"emulationMinor": "34"}, NEW), ({"emulationMinor": "33"}, "1.33")]
)
def test_a_server_counts_as_the_release_that_it_emulates(emulation, release):
    assert served_release({"gitVersion": f"v{NEW}", **emulation}) == release

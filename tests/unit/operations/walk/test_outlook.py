"""What a pillar means at the releases on the way, and where it stops a walk."""

import pytest

from _k8s_formula.components import plan
from _k8s_formula.containers import containerd
from _k8s_formula.downloads import binaries
from _k8s_formula.host.facts import Facts
from _k8s_formula.operations.walk import outlook
from _k8s_formula.pillar.node import Node
from _k8s_formula.validation import loader
from tests.support.nodes import FILES, at, build, tree

HASH = f"sha256={'0' * 64}"
PINS = {
    "common": {"binaries": {"kubelet": {"source": "https://files.example.org/kubelet", "hash": HASH}}},
    "master": {"etcd": {"version": "3.6.14", "hash": HASH}},
}
CALICO = {"enabled": True, "etcd": {"members": [{"host": "192.0.2.11"}]}}


def on_hop(role, version, overrides=None, etcd=None, **facts):
    facts = Facts("ctl01" if role == "master" else "cmp01", **facts)
    return loader.build({"kubernetes": tree(role, overrides)}, facts, {"version": version, "etcd": etcd})


def foreseen(field, overrides, role="master", **facts):
    node = build(role, overrides, **{"installed_version": "1.13.6", **facts})
    return {each["minor"]: each[field] for each in outlook.of(node, None)["minors"] if each[field]}


@pytest.mark.parametrize(
    ("old", "new", "answer", "served"),
    [
        ("1.33.4", "1.34.3", "1.33", "1.33.4"),
        ("1.33.4", "1.34.3", "1.33.4", "1.33.4"),  # The earlier program has not been restarted yet.
        ("1.33.4", "1.34.3", "1.34.3", "1.34.3"),
        ("1.31.4", "1.32.3", "1.32.3", "1.31.4"),  # 1.32 does not report an emulation.
    ],
)
def test_a_recorded_emulation_counts_unless_the_api_server_denies_it(old, new, answer, served):
    node = on_hop("master", new, installed_version=old, emulation={"version": new, "emulated": old})
    assert outlook.of(node, answer)["served"] == served


def test_pinned_downloads_hold_only_for_the_pillars_own_release():
    early = on_hop("master", "1.31.4", PINS, etcd="3.5.33", installed_version="1.30.3")
    last = on_hop("master", "1.34.3", PINS, installed_version="1.33.4")

    assert early.findings.errors == last.findings.errors == []
    assert [item.url for item in binaries.downloads(early) if item.hash or "example" in item.url] == []
    assert (early.release.version, early.etcd_version) == ("1.31.4", "3.5.33")
    assert [item.hash for item in binaries.downloads(last) if item.hash] == [HASH, HASH]


def test_a_hop_writes_what_a_pillar_for_its_release_would():
    on_the_way = on_hop("master", "1.22.4", addresses=("192.0.2.11",))

    planned = plan.summary(on_the_way, FILES)
    expected = plan.summary(build("master", at("common:version", "1.22.4"), minion_id="ctl01"), FILES)

    # A hop also accepts programs of its release that the node has from another source.
    downloads = [item._replace(any_origin=False) for item in planned["binaries"].downloads]
    assert {**planned, "binaries": planned["binaries"]._replace(downloads=downloads)} == expected


def test_the_hyperkube_of_the_last_release_is_not_installed_on_the_way():
    hyperkube = {"version": None, "hyperkube": {"source": "https://files.example.org/hyperkube_v1.15.4"}}

    urls = [item.url for item in binaries.downloads(on_hop("pool", "1.14.10", {"common": hyperkube}))]

    assert "https://dl.k8s.io/release/v1.14.10/bin/linux/amd64/kubelet" in urls


def test_only_a_worker_in_a_walk_may_skip_a_minor_release():
    assert on_hop("pool", "1.32.3", installed_version="1.29.4").findings.errors == []
    for node in (
        on_hop("master", "1.32.3", installed_version="1.30.3"),
        build("pool", installed_version="1.32.3"),
    ):
        (error,) = node.findings.errors
        assert "skips a minor release" in error


@pytest.mark.parametrize(
    ("present", "named", "hop", "expected"),
    [
        ("1.7.24", "2.1.9", "1.22.4", (1, 7, 24)),
        ("1.7.24", "2.1.9", "1.33.4", (1, 7, 24)),
        ("1.7.24", "2.1.9", "1.34.3", (2, 1, 9)),
        ("1.6.20", "2.1.9", "1.32.3", (2, 1, 9)),
        ("1.4.3", "2.1.9", "1.24.3", (2, 1, 9)),
        ("1.4.3", None, "1.23.6", (1, 4, 3)),
        ("1.4.3", None, "1.24.3", (1, 7, 36)),
        ("1.6.20", None, "1.34.3", (1, 6, 20)),
    ],
)
def test_containerd_stays_until_it_must_move(present, named, hop, expected):
    node = on_hop(
        "pool", hop, at("common:containerd:version", named), containerd=present, installed_version=hop
    )

    assert (containerd.version(node), node.findings.errors) == (expected, [])


@pytest.mark.parametrize("role", ["master", "pool"])
def test_a_plain_pillar_has_no_stop_and_no_error_on_the_longest_way(role):
    goal = at("common:version", "1.38.0")

    assert foreseen("stops", goal, role, containerd="1.2.6") == {}
    assert foreseen("errors", goal, role, containerd="1.2.6") == {}


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("master:network:calico", {**CALICO, "image": "calico/node:v3.3.2"}, {16: "3.10 or", 22: "3.21 or"}),
        ("master:network:calico", {**CALICO, "image": "calico/node:v3.21.6"}, {}),
        ("master:network:calico", CALICO, {16: "from 3.3 to", 31: "from 3.26 to"}),
        ("common:addons:helm", {"enabled": True, "tiller_image": "tiller:v2.4.2"}, {16: "helm-2to3"}),
        ("master:network:opencontrail:enabled", True, {20: "another network"}),
        ("master:network:genie:enabled", True, {22: "Multus"}),
        ("common:containerd:enabled", False, {24: "cannot use Docker"}),
        ("common:containerd:package", "containerd=1.2.6-1", {24: "containerd 1.2.6 is too old"}),
        ("common:cni:plugins:source", "https://example.org/cni-plugins-v0.7.1.tgz", {24: "CNI plugins 1.0"}),
        ("common:addons:virtlet:enabled", True, {26: "kubevirt"}),
    ],
)
def test_a_walk_stops_where_the_network_or_the_runtime_must_change(key, value, expected):
    found = foreseen("stops", at(key, value))

    assert list(found) == list(expected)
    assert [minor for minor, (advice,) in found.items() if expected[minor] not in advice] == []


def test_a_key_that_only_later_releases_take_is_an_error_before_them():
    found = foreseen("errors", at("pool:proxy:mode", "nftables"), "pool", installed_version="1.29.4")

    assert list(found) == [29, 30]


def test_a_warning_is_foreseen_at_the_release_that_first_has_it():
    flag = at("pool:kubelet:daemon_opts:logtostderr", True)

    assert list(foreseen("warnings", flag, "pool", installed_version="1.24.3")) == [26]


@pytest.mark.parametrize(("installed", "expected"), [("1.32.3", True), ("1.33.4", False), (None, False)])
def test_a_node_is_far_if_it_must_pass_another_minor_release(installed, expected):
    assert outlook.is_far(build("master", installed_version=installed)) is expected


@pytest.mark.parametrize(("running", "expected"), [("3.5.16", True), ("3.5.33", False)])
def test_an_etcd_that_needs_several_steps_makes_a_walk(monkeypatch, running, expected):
    monkeypatch.setattr(Node, "etcd_running", running)
    node = build("master", PINS, installed_version="1.34.3")

    assert outlook.is_far(node) is expected
    assert [each["errors"] for each in outlook.of(node, "1.34.3")["minors"]] == [[]]

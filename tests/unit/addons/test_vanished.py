"""An addon that vanishes from the pillar keeps its files, and one that is switched off does not."""

import json

import pytest

import k8s_addons
from _k8s_formula.addons import directory
from _k8s_formula.api import brake
from _k8s_formula.host.facts import Facts
from tests.support.addons import FILES, node

MOTD = {
    "namespace": "site",
    "objects": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "motd"}}],
}
CUSTOM = {"custom": {"motd": MOTD}}
METRICS = {"metrics-server": {"enabled": True}}


@pytest.fixture
def change(monkeypatch):
    def decide(addons, **options):
        part = directory.part(node(addons, **options), FILES, k8s_addons.placement_of)
        return {file.path: file.contents for file in part.files}, part.problems

    def run(before, after, **options):
        files, _ = decide(before, version=options.get("version", "1.34.3"))
        disk = {**files, brake.RECORD: json.dumps({"paths": list(files)})}
        monkeypatch.setattr(Facts, "read", lambda self, path: disk.get(path))
        return files, *decide(after, **options)

    return run


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [
        (CUSTOM, {}, "custom:motd"),
        (CUSTOM, {"custom": {"motd": {"objects": []}}}, "custom:motd"),
        (METRICS, {}, "metrics-server"),
    ],
)
def test_a_vanished_addon_keeps_its_files(change, before, after, key):
    old, new, [problem] = change(before, after)
    assert new == old
    assert f"set kubernetes:common:addons:{key}:enabled to false" in problem


@pytest.mark.parametrize(
    ("before", "after", "own"),
    [
        (CUSTOM, {"custom": {"motd": {"enabled": False}}}, {}),
        (CUSTOM, {"custom": {"renamed": MOTD}}, {}),
        (CUSTOM, {}, {"pruning": {"brake": False}}),
        (METRICS, {"metrics-server": {"enabled": False}}, {}),
    ],
)
def test_an_addon_that_is_switched_off_or_renamed_loses_its_files(change, before, after, own):
    old, new, problems = change(before, after, own=own)
    assert problems == []
    assert {path.split("/")[-2] for path in old.keys() & new.keys()} == {"coredns", "network-policies"}


@pytest.mark.parametrize(("after", "is_kept"), [({}, True), ({"flannel": {"enabled": False}}, False)])
def test_a_vanished_network_keeps_its_files(monkeypatch, after, is_kept):
    def decide(network):
        return directory.part(node(own={"network": network}), FILES, k8s_addons.placement_of)

    files = {file.path: file.contents for file in decide({"flannel": {"enabled": True}}).files}
    disk = {**files, brake.RECORD: json.dumps({"paths": list(files)})}
    monkeypatch.setattr(Facts, "read", lambda self, path: disk.get(path))
    part = decide(after)

    assert any("/flannel/" in file.path for file in part.files) == is_kept
    assert ("master:network:flannel:enabled to false" in "".join(part.problems)) == is_kept


@pytest.mark.parametrize(
    ("folder", "before", "off", "advice"),
    [
        (
            "helm",
            {"addons": {"helm": {"enabled": True, "tiller_image": "example.org/tiller:v2.9.1"}}},
            {"addons": {"helm": {"enabled": False}}},
            "common:addons:helm:enabled to false",
        ),
        (
            "glusterfs",
            {"own": {"storage": {"engine": "glusterfs", "members": [{"host": "192.0.2.31"}]}}},
            {"own": {"storage": {"engine": "none"}}},
            "master:storage:engine to none",
        ),
        (
            "monitoring",
            {"common": {"monitoring": {"backend": "prometheus"}}},
            {"common": {"monitoring": {"backend": "none"}}},
            "common:monitoring:backend to none",
        ),
        (
            "multus",
            {
                "own": {
                    "network": {"multus": {"enabled": True, "delegates": [{"name": "a", "type": "bridge"}]}}
                }
            },
            {"addons": {"multus": {"enabled": False}}},
            "master:network:multus:enabled to false",
        ),
        (
            "storageclass",
            {"addons": {"storageclass": {"fast": {"provisioner": "example.org/disk"}}}},
            {"addons": {"storageclass": {"fast": {"enabled": False}}}},
            "common:addons:storageclass:fast:enabled to false",
        ),
    ],
)
def test_an_addon_with_another_kind_of_switch_is_kept_until_that_is_set(
    monkeypatch, folder, before, off, advice
):
    def decide(options):
        part = directory.part(node(**options), FILES, k8s_addons.placement_of)
        return {file.path: file.contents for file in part.files if f"/{folder}/" in file.path}, part.problems

    files, _ = decide(before)
    disk = {**files, brake.RECORD: json.dumps({"paths": list(files)})}
    monkeypatch.setattr(Facts, "read", lambda self, path: disk.get(path))
    kept, [problem] = decide({})
    assert kept == files != {}
    assert advice in problem
    assert decide(off) == ({}, [])


def test_one_vanished_storage_class_keeps_its_secret_and_the_others_follow_the_pillar(change):
    ceph = {"provisioner": "rbd", "monitors": "192.0.2.5:6789", "user_key": "hush"}
    before = {"storageclass": {"ceph": ceph, "fast": {"provisioner": "example.org/old"}}}
    _, new, [problem] = change(
        before, {"storageclass": {"fast": {"provisioner": "example.org/new"}}}, version="1.30.4"
    )
    (text,) = (text for path, text in new.items() if "/storageclass/" in path)
    assert all(word in text for word in ("kubernetes.io/rbd", "aHVzaA==", "example.org/new"))
    assert "The class ceph " in problem


def test_a_storage_class_that_has_moved_to_another_addon_is_not_kept(change):
    disk = {"provisioner": "example.org/disk"}
    moved = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fast"}, **disk}
    _, new, problems = change({"storageclass": {"fast": disk}}, {"custom": {"disks": {"objects": [moved]}}})
    assert problems == []
    assert [path.split("/")[-2] for path, text in new.items() if "StorageClass" in text] == ["custom-disks"]

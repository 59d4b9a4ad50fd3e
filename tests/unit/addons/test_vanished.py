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
        files, _ = decide(before)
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
    assert {path for path in old.keys() & new.keys() if "/coredns/" not in path} == set()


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

"""The parts of the API code that need no server."""

import json

import pytest

from _k8s_formula.api import apply, manifest_files, node_labels, object_data

SECRET = "{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {day: 2020-01-01, sign: =}}"


def test_a_directory_is_read_as_kubectl_would(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.yaml").write_text(f"\ufeff---\r\n{SECRET % 'a'}\r\n---\r\n---\r\n{SECRET % 'b'}")
    (tmp_path / "sub/c.yml").write_text(f"{{kind: List, items: [{SECRET % 'c'}]}}")
    (tmp_path / "README").write_text("[")
    (tmp_path / ".a.yaml").write_text("[")

    def names(overrides=None):
        objects, problems = manifest_files.read(str(tmp_path), overrides)
        assert problems == []
        return [item["metadata"]["name"] for item in objects]

    assert names() == ["a", "b", "c"]
    assert names({f"{tmp_path}/sub": None, f"{tmp_path}/a.yaml": SECRET % "d"}) == ["d"]
    assert apply.read_directory(str(tmp_path))[0]["data"] == {"day": "MjAyMC0wMS0wMQ==", "sign": "PQ=="}


@pytest.mark.parametrize(
    "content",
    [b"a: *marker", b"marker: [", b"- marker", b"marker", b"\xffmarker", b"kind: x", b"a: !!int marker"],
)
def test_a_bad_file_is_named_and_never_quoted(tmp_path, content):
    (tmp_path / "bad.yaml").write_bytes(content)
    (tmp_path / "good.yaml").write_text(SECRET % "a")
    objects, [problem] = manifest_files.read(str(tmp_path))
    assert len(objects) == 1
    assert problem.startswith(f"{tmp_path}/bad.yaml: ")
    assert "marker" not in problem.removeprefix(str(tmp_path))


def test_masking_leaves_the_original():
    secret = {"kind": "Secret", "data": {"a": "marker"}, "stringData": {"b": "marker"}}
    secret["metadata"] = {"annotations": {object_data.LAST_APPLIED: "marker"}}
    assert "marker" not in json.dumps(object_data.masked(secret))
    assert secret["data"] == {"a": "marker"}


@pytest.mark.parametrize(
    ("wanted", "live", "holds"),
    [
        ({"limits": {"cpu": 0.5, "memory": "1024Mi"}}, {"limits": {"cpu": "500m", "memory": "1Gi"}}, True),
        ({"limits": {"cpu": 1}}, {"limits": {"cpu": "2"}}, False),
        ({"data": {"a": "1k"}}, {"data": {"a": "1000"}}, False),
        ({"hostNetwork": False, "args": [], "value": ""}, {}, True),
        ({"automountServiceAccountToken": False}, {}, False),
        ({"args": ["a"]}, {"args": ["a", "b"]}, False),
        # An empty value that is data, or an empty map that is a switch, is not the same as none.
        ({"labels": {"a": ""}}, {"labels": {}}, False),
        ({"data": {"a": ""}}, {}, False),
        ({"from": [{"podSelector": {}}]}, {"from": [{}]}, False),
    ],
)
def test_whether_a_declaration_holds(wanted, live, holds):
    assert object_data.holds(wanted, live) is holds


def test_labels_that_a_kubelet_may_set():
    allowed = ["extraRuntime", "example.com/a", "topology.kubernetes.io/zone", "a.node.kubernetes.io/b"]
    refused = [
        "node-role.kubernetes.io/node",
        "node-restriction.kubernetes.io/a",
        "k8s.io/a",
        "kubernetes.io/role",
    ]
    assert list(filter(node_labels.kubelet_may_set, allowed + refused)) == allowed


@pytest.mark.parametrize(
    "wish",
    [
        "[",
        "[]",
        '{"labels": 1}',
        '{"labels": {"node-role.kubernetes.io/a b": "", "node-role.kubernetes.io/a": 1}}',
        '{"taints": [1]}',
        '{"taints": [{"key": "a", "effect": "Never"}]}',
        '{"taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}',
        json.dumps({"labels": {f"node-role.kubernetes.io/r{n}": "" for n in range(51)}}),
    ],
)
def test_a_malformed_wish_changes_nothing(wish):
    node = {"metadata": {"name": "cmp01", "annotations": {node_labels.WANTED: wish}}}
    assert node_labels.plan(node, {}, "ctl01", {})[:2] == ({}, None)

"""How a directory of manifests is read."""

import pytest

from _k8s_formula.api import apply, manifest_files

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

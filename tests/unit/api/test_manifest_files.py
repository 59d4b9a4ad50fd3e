"""How a directory of manifests is read."""

import json
import os

import pytest

from _k8s_formula.api import apply, manifest_files
from _k8s_formula.core import formats, go_yaml
from tests.support import manifests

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


@pytest.mark.parametrize("row", range(len(manifests.READ)))
def test_values_are_those_that_kubectl_reads(tmp_path, row):
    content, wanted = manifests.READ[row]
    manifests.write(tmp_path, content)
    objects, problems = manifest_files.read(str(tmp_path))
    assert (json.dumps([item["spec"] for item in objects]), problems) == (json.dumps(wanted), [])


@pytest.mark.parametrize("row", range(len(manifests.REFUSED)))
def test_what_kubectl_refuses_is_refused(tmp_path, row):
    file = manifests.write(tmp_path, manifests.REFUSED[row])
    objects, [problem] = manifest_files.read(str(tmp_path))
    assert not objects
    assert "marker" not in problem.removeprefix(str(file))


def test_aliases_may_not_repeat_a_long_text_without_end():
    with pytest.raises(ValueError, match="line 4: its aliases repeat too much"):
        manifest_files.parse(manifests.thing(f"[&a {'x' * 100_000}, {'*a, ' * 500}]"))


def test_text_that_the_formula_writes_is_read_as_text():
    texts = [
        "",
        "y",
        "22:30",
        "0o400",
        "08",
        "1e3",
        "1e1_0",
        "0_x1",
        ".5_0",
        "<<",
        "a\r\n",
        "a\n---#b\n\n",
        "a\nb",
    ]
    written = {text: text for text in texts}
    assert go_yaml.documents(formats.as_yaml(written, written)) == [written, written]


def names_and_problems(folder, overrides=None):
    objects, problems = manifest_files.read(str(folder), overrides)
    return [item["metadata"]["name"] for item in objects], problems


def test_a_suffix_may_be_in_any_letter_case(tmp_path):
    for name in ("A.YAML", "b.Yml", "c.JSON"):
        (tmp_path / name).write_text(SECRET % name[0].lower())
    assert names_and_problems(tmp_path) == (["a", "b", "c"], [])


def test_linked_folders_are_followed_once_and_never_upwards(tmp_path):
    addons, site = tmp_path / "etc/addons", tmp_path / "srv/site"
    for folder in (addons / "own", site):
        folder.mkdir(parents=True)
        (folder / "a.yaml").write_text(SECRET % folder.name)
        (folder / "up").symlink_to("..")
        (folder / "here").symlink_to(".")
    for folder in (addons, site):
        (folder.parent / "other.yaml").write_text("[")
    for name, target in {"site": site, "twice": site, "again": "own", "up": "..", ".#lock": "none"}.items():
        (addons / name).symlink_to(target)
    (site / "back").symlink_to(addons)

    assert names_and_problems(addons) == (["own", "site"], [])
    assert names_and_problems(addons, {"again/a.yaml": SECRET % "new"}) == (["new", "site"], [])
    assert names_and_problems(addons, {"site": None, "twice": None}) == (["own"], [])
    os.utime(site / "a.yaml", (2**32, 2**32))
    assert manifest_files.last_change(str(addons)) == 2**32


def sparse(path):
    with path.open("wb") as file:
        file.truncate(2**34)


@pytest.mark.parametrize(
    ("name", "create", "cause"),
    [
        ("bad.yaml", os.mkfifo, "not a regular file"),
        ("bad.yaml", lambda path: path.symlink_to("/dev/zero"), "not a regular file"),
        ("bad.yaml", sparse, "larger than 32 MiB"),
        ("bad.yaml", lambda path: path.symlink_to(path), "leads nowhere"),
        ("site", lambda path: path.symlink_to("unmounted"), "leads nowhere"),
    ],
)
def test_what_is_no_manifest_is_refused_at_once(tmp_path, name, create, cause):
    create(tmp_path / name)
    (tmp_path / "good.yaml").write_text(SECRET % "a")
    names, [problem] = names_and_problems(tmp_path)
    assert names == ["a"]
    assert problem.startswith(f"{tmp_path}/{name}: ") and cause in problem
    assert manifest_files.last_change(str(tmp_path))

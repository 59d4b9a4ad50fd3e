"""The changes to the secrets bundle that a master refuses, and those that a key rotation makes."""

import json
import os

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import ENCRYPTION, KEPT_BUNDLE, SSL
from _k8s_formula.credentials import encryption, pki, secrets_bundle
from _k8s_formula.functions import pki as k8s_pki
from _k8s_formula.host.facts import Facts
from _k8s_formula.operations import bundle_files
from _k8s_formula.validation import live, loader
from tests.support.nodes import build, bundle, shared_bundle, tree, written

THREE = {"common": {"masters": {"ctl02": "192.0.2.12", "ctl03": "192.0.2.13"}}}
OLD, NEW = bundle()["masters"]["encryption_keys"][0], secrets_bundle.new_encryption_key()


@pytest.fixture(autouse=True)
def one_signing_key(monkeypatch):
    """Generate no further RSA key, because each takes a tenth of a second."""
    monkeypatch.setattr(pki, "new_signing_key", lambda: bundle()["masters"]["service_account_key"])


def master(branch, disk=None, **facts):
    class Machine(Facts):
        def read(self, path):
            return (disk or {}).get(path)

    node = loader.build({"kubernetes": branch}, Machine("ctl01", addresses=("192.0.2.11",), **facts))
    live.check(node)
    return node


def with_keys(keys, more=None):
    return tree("master", {"secrets": {"masters": {"encryption_keys": keys}}, **(more or {})})


def errors(before, after):
    return "\n".join(master(after, written(master(before))).findings.errors)


@pytest.mark.parametrize(
    ("before", "after", "others", "refusal"),
    [
        ([OLD], [OLD], THREE, ""),
        ([OLD], [OLD, NEW], THREE, ""),
        ([OLD], [NEW, OLD], None, ""),
        ([OLD], [NEW, OLD], THREE, "which ctl02, ctl03 cannot read yet"),
        ([OLD], [NEW], None, "which this master encrypts Secrets with"),
        ([OLD], [{**OLD, "secret": NEW["secret"]}], None, f"lacks or changes {OLD['name']}"),
        ([NEW, OLD], [NEW], None, "run k8s_cluster.rewrite_secrets first"),
    ],
)
def test_keys_when_the_cluster_cannot_be_asked(before, after, others, refusal):
    found = errors(with_keys(before, others), with_keys(after, others))

    assert refusal in found and bool(found) == bool(refusal)
    assert OLD["secret"] not in found and NEW["secret"] not in found


@pytest.mark.parametrize(
    ("old", "new", "other", "stored", "refusal"),
    [
        ("ab", "ba", "ab", "a", ""),
        ("ab", "ba", "a", "a", "puts b first"),
        ("ba", "b", "ba", "b", ""),
        ("ba", "b", "ab", "b", "which ctl02 encrypts"),
        ("ba", "b", "ba", "ab", "lacks or changes a, which Secrets may"),
        ("ab", "a", "ab", "a", ""),  # a rotation that is given up
        ("", "a", "b", "b", "puts a first"),  # a new master with a stale pillar
        ("", "b", "ba", "ab", "lacks or changes a"),
        ("", "ba", "ba", "ab", ""),
    ],
)
def test_keys_by_what_the_cluster_says(old, new, other, stored, refusal):
    old, new, other = ([f"{name}:0" for name in names] for names in (old, new, other))

    found = "\n".join(encryption.faults(old, new, {"ctl02": other}, lambda: list(stored)))

    assert refusal in found and bool(found) == bool(refusal)


def test_a_rebuilt_master_follows_the_restored_one_and_not_the_lists_in_the_snapshot():
    others = {"ctl02": ["b:0", "a:0"], "ctl03": ["a:0"]}
    assert list(encryption.faults([], ["b:0", "a:0"], others, lambda: ["a"])) == []


@pytest.mark.parametrize("text", ["resources: [{providers: [{aescbc: {keys: []}}]}]", "{", "- 1", "a: b"])
def test_an_encryption_file_of_someone_else_is_not_overwritten(text):
    (error,) = master(tree("master"), {ENCRYPTION: text}).findings.errors

    assert "is not the formula's" in error


def test_another_bundle_is_refused(monkeypatch):
    monkeypatch.undo()
    found = errors(tree("master"), tree("master", {"secrets": secrets_bundle.generate()}))

    for file in ("ca-kubernetes.crt", "etcd/ca.crt", "front-proxy-ca.crt", "service-account.key"):
        assert f"would replace {SSL}/{file}" in found


def read(folder):
    return bundle_files.read_both(str(folder))


def test_a_single_master_grows_with_the_bundle_that_it_exports(tmp_path, monkeypatch):
    single = {"common": {"version": "1.34.3"}, "master": {"enabled": True}}
    disk = written(master(single))
    (tmp_path / "kept").write_text(disk[KEPT_BUNDLE])
    monkeypatch.setattr(k8s_pki, "KEPT_BUNDLE", str(tmp_path / "kept"))

    k8s_pki.export(str(tmp_path))

    assert read(tmp_path) == json.loads(disk[KEPT_BUNDLE])
    grown = written(master(tree("master", {**THREE, "secrets": read(tmp_path)}), disk))
    assert {path: grown[path] for path in disk if path.startswith((SSL, ENCRYPTION))}.items() <= disk.items()


def test_the_phases_of_a_rotation(tmp_path):
    k8s_pki.secrets(str(tmp_path))
    os.chmod(tmp_path / "masters.sls", 0o640)
    start = read(tmp_path)
    (first,) = start["masters"]["encryption_keys"]
    with pytest.raises(Refused, match="add_key comes first"):
        k8s_pki.promote_key(str(tmp_path))

    answers = [k8s_pki.add_key(str(tmp_path))]
    second = read(tmp_path)["masters"]["encryption_keys"][1]
    with pytest.raises(Refused, match="finish that rotation"):
        k8s_pki.add_key(str(tmp_path))
    answers += [
        edit(str(tmp_path)) for edit in (k8s_pki.promote_key, k8s_pki.promote_key, k8s_pki.retire_keys)
    ]

    a, b = first["name"], second["name"]
    assert [answer["reads with"] for answer in answers] == [[a, b], [b, a], [b, a], [b]]
    assert read(tmp_path) == {**start, "masters": {**start["masters"], "encryption_keys": [second]}}
    assert (tmp_path / "masters.sls").stat().st_mode & 0o777 == 0o640
    assert first["secret"] in (tmp_path / answers[-1]["former keys"]).read_text()
    assert first["secret"] not in str(answers) and second["secret"] not in str(answers)


def test_only_the_join_key_changes(tmp_path):
    k8s_pki.secrets(str(tmp_path))
    before = read(tmp_path)

    k8s_pki.rotate_join_token(str(tmp_path))

    changed = [key for name, half in read(tmp_path).items() for key in half if half[key] != before[name][key]]
    assert changed == ["join_key"]


def test_a_worker_needs_a_join_token_and_a_master_does_not():
    (error,) = build("pool", {"secrets": {"cluster": {"join_token": None}}}).findings.errors
    assert error.startswith("kubernetes:secrets:cluster:join_token: is missing")
    assert build("master").findings.errors == []


def test_the_export_of_a_released_single_master_has_no_shared_token(tmp_path, monkeypatch):
    (tmp_path / "kept").write_text(json.dumps(shared_bundle()))
    monkeypatch.setattr(k8s_pki, "KEPT_BUNDLE", str(tmp_path / "kept"))
    k8s_pki.export(str(tmp_path))
    assert ("join_token" in read(tmp_path)["cluster"], "join_key" in read(tmp_path)["masters"]) == (
        False,
        True,
    )


@pytest.mark.parametrize("edit", ["#!yaml|gpg\n{}", "{}other: 1\n", "{}# {{{{ x }}}}\n", "{}: : [\n"])
def test_a_bundle_that_the_user_has_made_their_own_is_left_asingle(tmp_path, edit):
    k8s_pki.secrets(str(tmp_path))
    file = tmp_path / "masters.sls"
    file.write_text(text := edit.format(file.read_text()))

    with pytest.raises(Refused, match="change encryption_keys in it yourself"):
        k8s_pki.add_key(str(tmp_path))
    assert file.read_text() == text


@pytest.mark.parametrize("text", ["", "[]", '{"cluster": {}}'])
def test_a_damaged_bundle_is_not_exported(text, tmp_path, monkeypatch):
    (tmp_path / "kept").write_text(text)
    monkeypatch.setattr(k8s_pki, "KEPT_BUNDLE", str(tmp_path / "kept"))
    with pytest.raises(Refused, match="is damaged; restore it from a backup"):
        k8s_pki.export(str(tmp_path / "pillar"))

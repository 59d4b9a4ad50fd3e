"""The format of a node's records. tests/promises migrates nodes that the released formulas converged."""

import hashlib
import json
import os

import pytest

from _k8s_formula.core import records
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Download
from _k8s_formula.host import downloads
from _k8s_formula.host.facts import Facts
from _k8s_formula.operations import cleanup, migrations
from tests.support import running_node
from tests.support.nodes import build

PROGRAM = b"#!/bin/sh\necho a program\n"
HASH = f"sha256={hashlib.sha256(PROGRAM).hexdigest()}"


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "FORMAT_RECORD", f"{tmp_path}/format.json")
    monkeypatch.setattr(migrations, "RELEASES", str(tmp_path))
    node = build("pool")
    node.facts = Facts(on_disk=True)
    return node


def installed(folder, stored, name="kubelet"):
    """A download as the formula with this format of records left it."""
    program = folder / "v1/kubelet"
    program.parent.mkdir()
    program.write_bytes(PROGRAM)
    program.chmod(0o755)
    (folder / "kubelet").symlink_to(program)
    digest = HASH if name == "kubelet" else "sha256=" + "0" * 64
    receipt = {"file": name, "hashes": [digest], "programs": ["kubelet"]}
    if stored == 2:
        receipt["stamps"] = {"kubelet": [len(PROGRAM), program.stat().st_mtime_ns]}
    (folder / "v1/.kubelet.receipt").write_text(json.dumps(receipt))
    return Download(f"https://example.org/{name}", f"{folder}/v1", {f"{folder}/kubelet": "kubelet"}, digest)


@pytest.mark.parametrize("name", ["kubelet", "node.tar.gz"])
@pytest.mark.parametrize("stored", [1, 2])
def test_each_released_format_is_migrated_once_and_nothing_is_downloaded_again(node, tmp_path, stored, name):
    download = installed(tmp_path, stored, name)
    predicted = migrations.migrate(node, test=True)
    assert not os.path.exists(records.FORMAT_RECORD)
    assert downloads.changes(download, list(predicted)) == {}

    assert migrations.migrate(node, test=False) == predicted
    assert (f"{tmp_path}/v1/.kubelet.receipt" in predicted) == (stored == 1)
    assert records.load(records.FORMAT_RECORD) == {"format": 3}
    assert downloads.changes(download) == {}
    assert migrations.migrate(node, test=False) == {}


@pytest.mark.parametrize(("name", "later"), [("kubelet", 0), ("node.tar.gz", 60)])
def test_a_damaged_program_gets_no_stamp(node, tmp_path, name, later):
    download, program = installed(tmp_path, 1, name), tmp_path / "v1/kubelet"
    written = program.stat().st_mtime_ns
    program.write_bytes(PROGRAM[:5])
    os.utime(program, ns=(written, written + later * 10**9))
    migrations.migrate(node, test=False)
    assert list(downloads.changes(download)) == [f"{tmp_path}/kubelet"]


def test_a_damaged_number_is_written_again(node, tmp_path):
    (tmp_path / "format.json").write_text('{"form')
    assert list(migrations.migrate(node, test=False)) == [records.FORMAT_RECORD]


@pytest.mark.parametrize("role", ["master", "pool"])
def test_a_newer_format_is_refused(role):
    disk = running_node.disk_of(role)
    assert running_node.on({**disk, records.FORMAT_RECORD: '{"format": 3}'}, role).findings.errors == []
    node = running_node.on({**disk, records.FORMAT_RECORD: '{"format": 4}'}, role)
    (error,) = node.findings.errors
    assert "have format 4" in error
    with pytest.raises(Refused, match="have format 4"):
        cleanup.clean(node, test=True)

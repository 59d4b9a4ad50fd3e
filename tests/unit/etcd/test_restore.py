"""Which snapshots a restore accepts, and what becomes of the old data."""

import json
import os
import time
from pathlib import Path

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import restore, snapshots
from tests.support.fake_etcd import Cluster, Tools, local_member, snapshot_bytes, write_data


@pytest.fixture(autouse=True)
def cluster(monkeypatch):
    return Cluster(monkeypatch)


@pytest.fixture(autouse=True)
def tools(monkeypatch):
    return Tools(monkeypatch)


@pytest.fixture
def local(tmp_path):
    local = local_member(tmp_path)
    write_data(local.data_dir)
    return local


@pytest.fixture
def snapshot(tmp_path):
    file = tmp_path / "etcd.db"
    file.write_bytes(snapshot_bytes())
    metadata = {"sha256": snapshots.sha256(str(file)), "encryption_keys": ["key1"]}
    Path(f"{file}.json").write_text(json.dumps(metadata))
    return file


def stage(local, snapshot, seen=()):
    return restore.stage(local, "/bin", str(snapshot), seen)


def log(folder):
    return Path(folder, "member/wal/0.wal").read_text()


@pytest.mark.parametrize("with_metadata", [True, False])
@pytest.mark.parametrize("damaged", [b"", snapshot_bytes()[:-1], b"S" + snapshot_bytes()[1:]])
def test_a_damaged_snapshot_is_refused(local, snapshot, damaged, with_metadata):
    if not with_metadata:
        os.unlink(f"{snapshot}.json")
    restore.require_whole(local, str(snapshot))
    snapshot.write_bytes(damaged)
    with pytest.raises(Refused, match="is truncated or damaged"):
        stage(local, snapshot)


def test_a_missing_file_is_refused(local, snapshot):
    with pytest.raises(Refused, match="is not a file on ctl01"):
        stage(local, f"{snapshot}.missing")


def test_a_failed_restore_leaves_only_the_old_data_and_nothing_to_install(local, snapshot, tools):
    stage(local, snapshot)
    tools.restore_fails = True
    with pytest.raises(Refused, match="invalid database"):
        stage(local, snapshot)
    with pytest.raises(Refused, match="No snapshot is staged"):
        restore.install(local)
    assert (os.listdir(local.data_dir), log(local.data_dir)) == (["member"], "old")


def test_each_restore_makes_a_new_cluster_with_a_higher_revision(local, snapshot, tools, monkeypatch):
    first, token = stage(local, snapshot), tools.flags["--initial-cluster-token"]
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    second = stage(local, snapshot)
    assert second["new revision"] > first["new revision"] + 1_000_000
    assert second["new revision"] == Tools.REVISION + int(tools.flags["--bump-revision"])
    assert tools.flags["--initial-cluster"] == "ctl01=https://192.0.2.1:2380"
    assert tools.flags["--initial-cluster-token"] != token
    assert "--mark-compacted" in tools.flags


@pytest.mark.parametrize("known_from", ["a snapshot", "the old data"])
def test_the_revision_rises_although_the_clock_was_set_back(local, snapshot, tools, monkeypatch, known_from):
    before = stage(local, snapshot)["new revision"] + 500
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    if known_from == "the old data":
        tools.contents = tools.contents._replace(revision=before)
        Path(local.data_dir, "member/snap").mkdir()
        Path(local.data_dir, "member/snap/db").touch()
    assert stage(local, snapshot, [before] if known_from == "a snapshot" else [])["new revision"] > before


def test_nothing_is_installed_while_the_old_cluster_runs(local, snapshot, cluster):
    stage(local, snapshot)
    cluster.add("ctl03")
    restore.require_stopped(local, but=["ctl03"])
    with pytest.raises(Refused, match="still runs on ctl03"):
        restore.install(local)
    assert log(local.data_dir) == "old"


def test_installing_keeps_the_old_data_and_forgets_the_old_member(local, snapshot):
    Path(local.record).write_text(json.dumps({"member": "1", "data_dir": local.data_dir}))
    stage(local, snapshot)
    restore.install(local)
    assert log(local.data_dir) == "restored"
    assert [log(kept) for kept in Path(local.data_dir).glob("replaced-*")] == ["old"]
    assert json.loads(Path(local.record).read_text()) == {"data_dir": local.data_dir}

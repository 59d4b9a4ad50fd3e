"""Snapshots and restores, with the real etcd, etcdctl and etcdutl."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import restore, snapshots
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.etcd.snapshots import Backups
from lab.artifacts import binaries
from tests.support.etcd_masters import masters


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    with masters(tmp_path_factory.mktemp("etcd"), 1) as (master,):
        master.converge()
        master.etcdctl("put", "kept", "yes")
        yield master


def backups_of(master, directory, keep=2):
    local = master.local
    return Backups(str(directory), keep, 3600, str(binaries("etcd")), local.client_url, local.tls, ["key1"])


def stage(master, snapshot):
    return restore.stage(master.local, str(binaries("etcd")), str(snapshot))


def revision(master):
    return int(master.etcd.status()["header"]["revision"])


def test_retention_counts_each_label_and_spares_other_files(lone, tmp_path):
    backups = backups_of(lone, tmp_path)
    (tmp_path / "etcd-copied-by-hand.db").write_text("mine")
    manual = snapshots.take(backups, "manual")
    assert snapshots.is_due(backups, time.time())
    started = time.time()
    scheduled = [snapshots.take(backups) for _ in range(3)]
    assert snapshots.proven(str(tmp_path)) == [manual, *scheduled[1:]]
    assert len(os.listdir(tmp_path)) == 3 * 2 + len([".lock", "etcd-copied-by-hand.db"])
    assert manual["revision"] == revision(lone)
    assert os.stat(manual["path"]).st_mode & 0o777 == 0o600
    assert not (snapshots.is_due(backups, started) and snapshots.is_due(backups, time.time()))
    assert snapshots.is_due(backups, time.time() + 3600)


def test_a_snapshot_that_fails_its_trial_is_not_kept_and_displaces_none(lone, tmp_path, monkeypatch):
    backups = backups_of(lone, tmp_path, keep=1)
    good = snapshots.take(backups)
    restore = snapshots.restore

    def after_a_bad_disk(programs, snapshot, into):
        os.truncate(snapshot, 8192)
        return restore(programs, snapshot, into)

    monkeypatch.setattr(snapshots, "restore", after_a_bad_disk)
    with pytest.raises(EtcdError, match="etcdutl failed"):
        snapshots.take(backups)
    assert [str(path) for path in tmp_path.rglob("*.db")] == [good["path"]]


@pytest.mark.parametrize("with_metadata", [True, False])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-32],
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + data[-32:],
        lambda data: data.replace(b"yes", b"no!"),
    ],
    ids=["empty", "no hash", "half", "middle gone", "changed"],
)
def test_a_damaged_snapshot_is_refused_and_nothing_is_touched(lone, tmp_path, damage, with_metadata):
    snapshot = Path(snapshots.take(backups_of(lone, tmp_path))["path"])
    snapshot.write_bytes(damage(snapshot.read_bytes()))
    if not with_metadata:
        os.unlink(f"{snapshot}.json")
    with pytest.raises(Refused, match="truncated"):
        stage(lone, snapshot)
    assert os.listdir(lone.local.data_dir) == ["member"]
    assert lone.etcd.has_quorum()


def test_the_keys_that_a_snapshot_needs_are_read_from_it(lone, tmp_path):
    for name, key in (("kept", "key1"), ("rewritten", "former"), ("rewritten", "key2"), ("deleted", "gone")):
        lone.etcdctl("put", f"/registry/secrets/default/{name}", f"k8s:enc:secretbox:v1:{key}:{'x' * 9000}")
    lone.etcdctl("del", "/registry/secrets/default/deleted")
    snapshot = snapshots.take(backups_of(lone, tmp_path))["path"]
    lone.etcdctl("del", "--prefix", "/registry/secrets/")
    os.unlink(f"{snapshot}.json")
    assert snapshots.missing_keys(snapshot, []) == ["key1", "key2"]
    assert snapshots.missing_keys(snapshot, ["key2", "key3"]) == ["key1"]


def test_the_revision_rises_when_a_snapshot_is_restored_after_one_of_a_later_history(tmp_path):
    with masters(tmp_path, 1) as (master,):
        master.converge()
        master.etcdctl("put", "kept", "yes")
        backups = backups_of(master, tmp_path / "backups", keep=5)
        first = snapshots.take(backups)["path"]
        for snapshot in (first, None, first):
            snapshot, seen = snapshot or snapshots.take(backups)["path"], revision(master)
            master.wipe()  # Nothing but the snapshot is left to go by.
            stage(master, snapshot)
            restore.install(master.local)
            master.converge()
            assert revision(master) > seen


def test_a_restore_goes_back_in_data_and_forward_in_revision(tmp_path):
    with masters(tmp_path, 1, 2) as pair:
        holder, other = pair
        for master in pair:
            master.converge()
        holder.etcdctl("put", "kept", "yes")
        snapshot = shutil.copy(snapshots.take(backups_of(holder, tmp_path / "backups"))["path"], tmp_path)
        old_cluster = holder.etcd.member_list().cluster

        for _ in range(2):  # the second time from the same snapshot, after the first has raised the revision
            holder.etcdctl("put", "later", "yes")
            seen = revision(holder)
            stage(holder, snapshot)
            holder.stop_etcd()
            if other.process:
                with pytest.raises(Refused, match="still runs on ctl2"):
                    restore.install(holder.local)
                other.stop_etcd()
            kept = restore.vacate(holder.local)
            restore.install(holder.local)
            holder.converge()
            assert revision(holder) > seen
            assert list(Path(kept, "member/wal").glob("*.wal"))
            with pytest.raises(subprocess.CalledProcessError) as failure:
                holder.etcdctl("get", "kept", f"--rev={seen}")
            assert "has been compacted" in failure.value.stderr

        with pytest.raises(Refused, match="was removed"):
            other.admit()
        restore.vacate(other.local)
        other.converge()
        assert (other.get("kept"), other.get("later")) == ("yes", "")
        assert json.loads(Path(other.local.record).read_text())["cluster"] != old_cluster

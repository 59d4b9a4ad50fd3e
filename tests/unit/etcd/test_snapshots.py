"""Which snapshots are kept, and when one is due."""

import datetime
from pathlib import Path

import pytest

from _k8s_formula.etcd import snapshots
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.etcd.snapshots import Backups
from tests.support.fake_etcd import Cluster, Tools


@pytest.fixture(autouse=True)
def cluster(monkeypatch):
    cluster = Cluster(monkeypatch)
    cluster.add("ctl01")
    return cluster


@pytest.fixture(autouse=True)
def tools(monkeypatch):
    return Tools(monkeypatch)


@pytest.fixture
def backups(tmp_path):
    return Backups(f"{tmp_path}/backups", 2, 3600, "/bin", "https://192.0.2.1:2379", ["", "", ""], ["key1"])


def files(backups):
    return {str(path) for path in Path(backups.directory).rglob("*.db")}


def test_a_snapshot_is_private_and_has_its_metadata_beside_it(backups):
    taken = snapshots.take(backups)
    assert snapshots.proven(backups.directory) == [taken]
    assert (taken["revision"], taken["keys"], taken["encryption_keys"]) == (Tools.REVISION, 7, ["key1"])
    assert Path(backups.directory).stat().st_mode & 0o777 == 0o700


def test_the_newest_of_each_label_are_kept_and_so_are_other_files(backups):
    manual = snapshots.take(backups, "manual")["path"]
    copied = Path(backups.directory, "etcd-0-copied.db")
    copied.touch()
    scheduled = [snapshots.take(backups)["path"] for _ in range(3)]
    assert files(backups) == {str(copied), manual, *scheduled[1:]}
    assert not Path(f"{scheduled[0]}.json").exists()


def test_a_new_snapshot_is_kept_although_the_clock_was_set_back(backups):
    first = snapshots.take(backups)["path"]
    for suffix in ("", ".json"):
        Path(first + suffix).rename(f"{backups.directory}/etcd-9999-scheduled.db{suffix}")
    assert snapshots.take(backups._replace(keep=1))["path"] in files(backups)


def test_a_snapshot_that_fails_its_trial_restore_is_dropped_and_replaces_none(backups, tools):
    good = snapshots.take(backups)["path"]
    tools.restore_fails = True
    with pytest.raises(EtcdError, match=r"etcdutl failed: Error: invalid database$"):
        snapshots.take(backups._replace(keep=1))
    assert files(backups) == {good}


def test_a_member_without_a_quorum_gives_no_snapshot(backups, cluster):
    cluster.add("ctl02", running=False)
    with pytest.raises(EtcdError):
        snapshots.take(backups)
    assert files(backups) == set()


@pytest.mark.parametrize(("label", "due"), [("scheduled", [False, False, True]), ("manual", [True] * 3)])
def test_one_scheduled_snapshot_is_due_in_each_interval(backups, label, due):
    taken = datetime.datetime.fromisoformat(snapshots.take(backups, label)["taken"]).timestamp()
    start = taken - taken % 3600
    assert [snapshots.is_due(backups, start + later) for later in (0, 3599, 3600)] == due


def test_a_snapshot_is_chosen_by_path_or_by_file_name_or_is_the_newest(backups):
    with pytest.raises(EtcdError, match="no verified snapshot"):
        snapshots.chosen(backups.directory, None)
    newest = [snapshots.take(backups, label)["path"] for label in ("z", "a")][-1]
    chosen = [snapshots.chosen(backups.directory, name) for name in ("/root/a.db", "a.db", None)]
    assert chosen == ["/root/a.db", f"{backups.directory}/a.db", newest]

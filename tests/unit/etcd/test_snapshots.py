"""Which snapshots are kept, and when one is due."""

import datetime
from pathlib import Path

import pytest

from _k8s_formula.core.errors import Refused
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


def test_a_snapshot_is_due_again_once_the_key_of_the_last_is_dropped(backups):
    now = datetime.datetime.fromisoformat(snapshots.take(backups)["taken"]).timestamp()
    due = [
        snapshots.is_due(backups._replace(encryption_keys=keys), now)
        for keys in (["key1", "key2"], ["key2"], None)
    ]
    assert due == [False, True, False]


def test_the_snapshots_of_another_cluster_are_never_deleted(backups, tools):
    former = {snapshots.take(backups)["path"] for _ in range(2)}
    tools.contents = tools.contents._replace(cluster="new")
    new = [snapshots.take(backups._replace(keep=1))["path"] for _ in range(3)]
    assert files(backups) == {*former, new[-1]}


def test_no_snapshot_is_taken_under_the_alarm_corrupt(backups, cluster):
    cluster.alarms = ["memberID:1 alarm:NOSPACE "]
    good = snapshots.take(backups)["path"]
    cluster.alarms = ["memberID:2 alarm:CORRUPT "]
    with pytest.raises(Refused, match="alarm CORRUPT"):
        snapshots.take(backups._replace(keep=1))
    assert files(backups) == {good}


@pytest.mark.parametrize(("label", "days"), [("scheduled", range(14, 19)), ("manual", [])])
def test_the_last_scheduled_snapshot_of_each_day_reaches_back_a_week(label, days):
    def name(day, hour):
        return f"/backups/etcd-202601{day}T{hour:02}0000.000000Z-{label}.db"

    taken = [name(day, hour) for day in range(10, 21) for hour in (0, 6, 12, 18)]
    kept = sorted(set(taken) - set(snapshots.expired(taken, keep=8, keep_daily=7)))
    assert kept == [*(name(day, 18) for day in days), *taken[-8:]]


def listing(*rows):
    return [{"path": f"{age}.db", "cluster": name, "revision": at} for age, (name, at) in enumerate(rows)]


@pytest.mark.parametrize(
    ("found", "own", "ignored", "path"),
    [
        (listing(("a", 5), ("a", 9)), None, [], "1.db"),
        (listing(("unknown", 5), ("a", 9)), "a", [], "1.db"),
        (listing(("a", 900), ("b", 9)), "b", ["b"], "0.db"),
        (listing(("a", 900), ("b", 9)), None, [], None),
        (listing(("a", 900), ("b", 9)), "b", [], None),
        (listing(("a", 900)), "b", [], None),
        (listing(("a", 900), ("unknown", 9)), "a", [], None),
        (listing(("a", 900)), None, ["a"], None),
        (listing(("unknown", 900), ("unknown", 9)), None, [], None),
    ],
)
def test_a_default_restore_never_chooses_between_clusters(found, own, ignored, path):
    if path:
        assert snapshots.default(found, own, ignored)["path"] == path
    else:
        with pytest.raises(Refused, match="name the one to restore"):
            snapshots.default(found, own, ignored)

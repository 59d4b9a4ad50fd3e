"""Real etcd members that disagree on the history, or whose data has diverged."""

from pathlib import Path

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import alarms, etcd_unit, membership, restore, snapshots
from _k8s_formula.etcd.snapshots import Backups
from lab import wait_for
from lab.artifacts import binaries
from tests.support.etcd_masters import masters

PROGRAMS = str(binaries("etcd"))


def take(master, folder):
    local = master.local
    return snapshots.take(Backups(str(folder), 1, 3600, PROGRAMS, local.client_url, local.tls, []))["path"]


def converged(made):
    for master in made:
        master.converge()
    made[0].etcdctl("put", "kept", "as it was written")
    return made


def test_members_that_missed_a_restore_leave_and_join_again(tmp_path):
    with masters(tmp_path, 1, 2, 3) as made:
        holder, second, third = converged(made)
        snapshot = take(holder, tmp_path / "backups")
        assert [master.leave_if_superseded() for master in made] == [None] * 3
        holder.etcdctl("put", "later", "yes")
        for master in made:
            master.stop_etcd()
        restore.stage(holder.local, PROGRAMS, snapshot)
        restore.install(holder.local)

        # Nothing tells the two of the restore while its master is off, so they come back.
        for master in (second, third):
            master.start_etcd()
        second.wait()
        assert second.leave_if_superseded(as_daemon=True, patience=1) is None
        holder.converge()
        assert holder.leave_if_superseded() is None
        assert "its data predates a restore" in etcd_unit.faults(etcd_unit.health(second.local))[0]

        assert "would be set aside" in second.leave_if_superseded(test=True)
        assert second.get("later") == "yes"
        assert "Its data is kept in" in second.leave_if_superseded(as_daemon=True)
        assert (second.process, membership.has_data(second.local.data_dir)) == (None, False)
        assert list(Path(second.local.data_dir).glob("replaced-*/member/wal/*.wal"))
        assert second.converge() == "joins the cluster of ctl1 as a learner"

        third.stop_etcd()  # Without a quorum it would not answer after a start, so its files must do.
        assert "Its data is kept in" in third.leave_if_superseded(as_daemon=True)
        third.converge()
        assert [(master.get("kept"), master.get("later")) for master in made] == [
            ("as it was written", "")
        ] * 3


def test_a_cluster_that_a_rebuilt_master_founded_alone_gives_way_and_a_separate_one_is_refused(tmp_path):
    with masters(tmp_path, 1, 2, 3) as made:
        first, _, third = converged(made)

        def found_alone():
            whole = third.local
            third.rebuild()
            third.local = whole._replace(others={})
            assert third.converge() == "creates a cluster"
            third.local = whole

        found_alone()
        assert first.leave_if_superseded(as_daemon=True) is None
        assert "Its data is kept in" in third.leave_if_superseded()
        third.converge()
        assert third.get("kept") == "as it was written"

        first.etcd.remove("ctl3", timeout=120)
        found_alone()
        with pytest.raises(Refused, match="run two separate clusters"):
            third.leave_if_superseded()
        assert third.etcd.has_quorum()


def test_a_master_of_another_cluster_at_a_dead_members_address_stops_nobody(tmp_path):
    with masters(tmp_path, 1, 2, 3) as made:
        first, _, third = converged(made)
        third.rebuild()
        third.local = third.local._replace(name="other1", others={})
        assert third.converge() == "creates a cluster"
        for _ in range(5):
            third.etcdctl("put", "busy", "")

        assert first.leave_if_superseded(as_daemon=True) is None
        assert first.leave_if_superseded() is None
        assert first.get("kept") == "as it was written"


def test_diverged_data_is_found_at_a_start_and_by_the_periodic_check_and_gives_no_snapshot(tmp_path):
    with masters(tmp_path, 1, 2) as made:
        first, second = converged(made)
        second.stop_etcd()
        second.start_etcd("--snapshot-count=1")  # Until it has cut its log once, etcd 3.5 asks no peer.
        second.wait()
        second.etcdctl("put", "more", "")
        good = take(first, tmp_path / "backups")
        second.process.terminate()
        second.process.wait()
        file = Path(second.local.data_dir, "member/snap/db")
        assert b"as it was written" in file.read_bytes()
        file.write_bytes(file.read_bytes().replace(b"as it was written", b"as a disk left it"))

        second.start_etcd()
        assert second.process.wait(120) != 0
        assert "found data inconsistency with peers" in (second.folder / "etcd.log").read_text()

        for master in made:
            master.stop_etcd()
            master.checks = {name: "1s" for name, value in master.checks.items() if value == "1h"}
            master.start_etcd()
        wait_for(lambda: "CORRUPT" in str(alarms.ask(first.etcd)), 120, "the alarm")
        with pytest.raises(Refused, match="alarm CORRUPT"):
            take(first, tmp_path / "backups")
        assert [item["path"] for item in snapshots.proven(f"{tmp_path}/backups")] == [good]

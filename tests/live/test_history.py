"""Ordinary mistakes after the loss of masters cost no data. The tests of a class run in order."""

import base64
import re
import time

import pytest

from tests.support import disasters
from tests.support.cluster import container_of, is_ready, pod_on
from tests.support.disasters import DATA, PATIENCE, back_up, failures, identity, reinstall, restore

pytestmark = [pytest.mark.slow, pytest.mark.soak]

BRIEF = {"kubernetes": {"common": {"min_ready_time": "1s"}}}


def bring_up(lab):
    lab.merge_pillar(BRIEF)
    copies = disasters.serve_copies(lab)
    for master in lab.masters:
        lab.merge_pillar(copies, master, refresh=True)
    lab.apply(lab.nodes).check()
    for node in lab.nodes:
        lab.wait_for(lambda node=node: is_ready(lab, node), PATIENCE)
    lab.kubectl("create secret generic precious --from-literal=word=kept")
    pod_on(lab, "cmp01")
    return lab


def word(lab, master="ctl01"):
    return base64.b64decode(lab.kubectl("get secret precious", node=master)["data"]["word"]).decode()


def status(lab, node):
    return lab.salt_call(node, "k8s_cluster.status", check=False)


def runs(lab, container):
    tasks = lab.run("cmp01", "ctr --namespace k8s.io tasks list", check=True).stdout.splitlines()
    return any(container.rpartition("/")[2] in line and "RUNNING" in line for line in tasks)


def has_started(lab, node, unit):
    return bool(lab.run(node, f"journalctl --quiet --output=cat _SYSTEMD_UNIT={unit}.service").stdout)


class TestThreeMasters:
    @pytest.fixture(scope="class")
    @staticmethod
    def lab(boot_lab):
        return bring_up(boot_lab(masters=3, workers=1))

    def test_nodes_and_snapshots_carry_the_identity(self, lab):
        taken, found = back_up(lab, "ctl02"), {node: status(lab, node) for node in lab.nodes}
        assert {each["cluster"] for each in (taken, *found.values())} == {identity(lab)}
        assert {taken["history"], *(found[master]["history"] for master in lab.masters)} == {
            f"{disasters.served_histories(lab)['ctl01']:x}"
        }
        assert (taken["release"], taken["objects"] > 200) == (lab.record.version, True)

    def test_a_backup_section_that_vanishes_changes_nothing(self, lab):
        whole = lab.record.extra_pillar["ctl02"]
        lab.set_pillar({}, "ctl02")
        try:
            assert "master:backup:copy_to: has vanished" in failures(lab.apply("ctl02"), "ctl02")
            assert "has vanished" in str(status(lab, "ctl02")["problems"])
            before = disasters.stored_copies(lab)
            lab.run("ctl02", "rm -f /var/backups/kubernetes/*scheduled*; systemctl start kube-maintenance")
            assert disasters.stored_copies(lab) != before
        finally:
            lab.set_pillar(whole, "ctl02")

    def test_a_rebuilt_master_without_the_list_of_masters_founds_nothing(self, lab):
        reinstall(lab, "ctl03")
        whole = lab.record.extra_pillar["ctl03"]
        lab.set_pillar({"kubernetes": {"common": {"masters": None}}}, "ctl03")
        assert "kubernetes:common:masters is not in its pillar" in failures(lab.apply("ctl03"), "ctl03")
        assert not has_started(lab, "ctl03", "etcd")
        lab.set_pillar(whole, "ctl03")
        lab.apply("ctl03").check()
        assert word(lab, "ctl03") == "kept"

    def test_masters_that_missed_a_restore_never_serve_and_join_again(self, lab):
        back_up(lab, "ctl01")
        lab.kubectl("create configmap too-late")
        lab.stop("ctl02", "ctl03")
        restore(lab, master="ctl01", target="ctl01")
        lab.start("ctl02", "ctl03")
        for master in ("ctl02", "ctl03"):
            lab.wait_for(lambda master=master: lab.run(master, f"test ! -e {DATA}/member").ok, PATIENCE)
            assert lab.run(master, f"ls {DATA}/replaced-*/member/wal/*.wal").ok
            assert lab.run(master, "systemctl show -P ExecMainPID kube-apiserver").stdout == "0\n"
        assert list(disasters.served_histories(lab)) == ["ctl01"]
        lab.apply(lab.masters).check()
        served = disasters.served_histories(lab)
        assert (sorted(served), len(set(served.values()))) == (lab.masters, 1)
        assert "too-late" not in lab.run("ctl03", "kubectl get configmaps", check=True).stdout

    def test_masters_that_cannot_reach_the_restored_one_serve_only_until_they_can(self, lab):
        back_up(lab, "ctl01")
        lab.stop("ctl02", "ctl03")
        restore(lab, master="ctl01", target="ctl01")
        lab.cut_off("ctl01")
        lab.start("ctl02", "ctl03")
        lab.wait_for(lambda: len(disasters.served_histories(lab)) == 3, PATIENCE, "them to come back")
        lab.reconnect("ctl01")
        lab.wait_for(lambda: list(disasters.served_histories(lab)) == ["ctl01"], 60, "them to stop")
        lab.apply(["ctl02", "ctl03"]).check()
        lab.reboot("ctl01")  # This is quicker than waiting for its minion to connect again.

    def test_the_revision_rises_through_repeated_restores(self, lab):
        lab.wait_for(lambda: len(disasters.served_histories(lab)) == 3, PATIENCE)
        first, revisions = back_up(lab, "ctl01")["path"], []
        for snapshot in (first, None, first):
            restore(lab, master="ctl01", snapshot=snapshot or back_up(lab, "ctl01")["path"])
            revisions.append(disasters.revision(lab))
        assert revisions == sorted(revisions)
        pod_on(lab, "cmp01", "afterwards")

    def test_reinstalled_masters_found_nothing_and_come_back_from_the_copies(self, lab):
        cluster, container = identity(lab), container_of(lab, "on-cmp01")
        for master in lab.masters:  # The timer then has nothing newer to take.
            lab.run(
                master, "systemctl stop kube-maintenance.timer; systemctl start kube-maintenance", check=True
            )
        newest = back_up(lab, "ctl02")
        name = newest["path"].rpartition("/")[2]
        reinstall(lab, *lab.masters)
        copies, run = disasters.stored_copies(lab), lab.apply(lab.masters)
        for master in lab.masters:
            assert "salt-run k8s.restore" in failures(run, master)
            assert f"add {cluster} to kubernetes:master:backup:ignore_clusters" in failures(run, master)
            assert not has_started(lab, master, "etcd")
            lab.run(master, "systemctl start --no-block kube-maintenance")
        for master in lab.masters:  # Each waits a minute for its etcd.
            lab.wait_for(
                lambda master=master: lab.run(master, "systemctl is-failed kube-maintenance").ok, PATIENCE
            )
        assert disasters.stored_copies(lab) == copies
        lab.run("cmp01", "systemctl restart kubelet", check=True)

        listed = lab.run("cfg01", "salt-run k8s.snapshots", check=True).stdout
        assert re.search(rf"{cluster} +{lab.record.version} +{newest['objects']} +copy +{name}", listed)
        restored = restore(lab, master="ctl01", copy=True)
        named = f"{name}, taken {newest['taken']}, of the cluster {cluster}"
        before, stopping, _ = restored.stderr.partition("stopping the control plane")
        assert stopping and named in before and named in restored.stdout, restored
        assert (identity(lab), word(lab), runs(lab, container)) == (cluster, "kept", True)
        lab.apply(lab.nodes).check()


class TestOneMaster:
    @pytest.fixture(scope="class")
    @staticmethod
    def lab(boot_lab):
        return bring_up(boot_lab(masters=1, workers=1))

    def test_a_lost_data_directory_is_refused_in_seconds(self, lab):
        back_up(lab, "ctl01")
        lab.run("ctl01", f"systemctl kill --signal=KILL etcd; systemctl stop etcd; rm -r {DATA}", check=True)
        started = time.monotonic()
        assert "has lost its data" in failures(lab.apply("ctl01"), "ctl01")
        assert time.monotonic() - started < 45
        restore(lab, master="ctl01")

    def test_a_node_of_the_former_cluster_keeps_its_pods_and_fails_the_runs(self, lab):
        cluster, container = identity(lab), container_of(lab, "on-cmp01")
        precious, whole = back_up(lab, "ctl01")["path"].rpartition("/")[2], lab.record.extra_pillar["ctl01"]
        reinstall(lab, "ctl01")
        lab.set_pillar({}, "ctl01")  # Nothing shows the master that there was a cluster.
        lab.apply("ctl01")
        lab.wait_for(lambda: "calling this one: cmp01" in str(status(lab, "ctl01")["problems"]), 60)
        lab.run("cmp01", "systemctl restart kubelet", check=True)
        run = lab.apply(lab.nodes)
        assert "calling this one: cmp01" in failures(run, "ctl01")
        assert f"cmp01 belongs to the cluster {cluster}" in failures(run, "cmp01")
        assert not status(lab, "cmp01")["ok"]
        assert runs(lab, container)

        lab.set_pillar(whole, "ctl01")
        lab.merge_pillar(
            {"kubernetes": {"master": {"backup": {"copy_to": {"keep": 1}}}}}, "ctl01", refresh=True
        )
        lab.apply("ctl01")
        copies = set(disasters.stored_copies(lab).splitlines())
        for _ in range(2):
            back_up(lab, "ctl01")
        assert copies < set(disasters.stored_copies(lab).splitlines())
        assert f"created after the cluster {cluster}" in str(status(lab, "ctl01")["problems"])
        assert "name the one to restore" in restore(lab, check=False, master="ctl01", copy=True).stdout

        restore(lab, master="ctl01", copy=True, snapshot=precious)
        lab.wait_for(lambda: lab.run("cmp01", "systemctl is-active kubelet").ok, 60)
        lab.apply(lab.nodes).check()
        assert (word(lab), container_of(lab, "on-cmp01"), runs(lab, container)) == ("kept", container, True)


def test_a_single_master_with_its_own_keys_comes_back_from_its_pillar_and_its_copies(boot_lab):
    lab = boot_lab(masters=1, workers=0, secrets=False)
    lab.merge_pillar(disasters.serve_copies(lab), refresh=True)
    lab.apply("ctl01").check()
    lab.kubectl("create secret generic precious --from-literal=word=kept")
    cluster, bundle = back_up(lab, "ctl01")["cluster"], lab.read("ctl01", "/etc/kubernetes/secrets.json")
    assert not lab.run("cfg01", f"grep -rq 'PRIVATE KEY' {disasters.FOLDER}").ok
    reinstall(lab, "ctl01")
    assert "salt-run k8s.restore" in failures(lab.apply("ctl01"), "ctl01")
    restore(lab, master="ctl01", copy=True)
    assert (word(lab), lab.read("ctl01", "/etc/kubernetes/secrets.json")) == ("kept", bundle)
    lab.apply("ctl01").check()
    pod_on(lab, "ctl01")

    reinstall(lab, "ctl01")
    lab.merge_pillar({"kubernetes": {"master": {"backup": {"ignore_clusters": [cluster]}}}})
    lab.apply("ctl01").check()
    assert identity(lab) != cluster

"""Seeded random sequences on three masters and a worker: of faults under steady requests, and of disasters.

SOAK_SEEDS, SOAK_STEPS and SOAK_DISASTERS choose the sequences. One seed always gives the same steps, but not
the same timing.
"""

import collections
import contextlib
import os
import random
import time

import pytest

from _k8s_formula.core.paths import CONFIG, SSL, STATE
from lab.pillar import standard
from tests.support import changes, disasters, load
from tests.support.disasters import back_up, failures, reinstall, restore

pytestmark = [pytest.mark.slow, pytest.mark.soak]

SEEDS = [int(seed) for seed in os.environ.get("SOAK_SEEDS", "1 2 3").split()]
STEPS = int(os.environ.get("SOAK_STEPS", "100"))
DISASTERS = int(os.environ.get("SOAK_DISASTERS", "14"))
DAEMONS = ("containerd", "kube-apiserver-proxy", "kube-node-agent")
DAMAGE = ("truncate --size 0", "rm", "truncate --size 20")
KILL = "set -m; salt-call state.apply kubernetes >/dev/null 2>&1 & {wait}; kill -KILL -- -$! 2>/dev/null"


class Soak:
    """Each step is a method. It ends with a run, which either fails and names the cause, or is green."""

    def __init__(self, lab, seed):
        self.lab, self.random = lab, random.Random(seed)
        self.counts = collections.Counter()

    def good_change(self):
        nodes, unit = self._choose(may_be_several=True)
        self._change_well(nodes, unit)
        self._must_work(nodes)

    def harmful_change(self):
        nodes, unit = self._choose(may_be_several=True)
        with self._harmful(nodes, unit):
            self._must_fail(nodes, unit)

    def killed_run(self):
        (node,), unit = self._choose()
        is_harmful, is_retried = self.random.random() < 0.5, self.random.random() < 0.5
        if is_harmful:
            with self._harmful([node], unit):
                self._kill_a_run(node, unit)
                if is_retried:
                    self._must_fail([node], unit)
                    return
        else:
            self._change_well([node], unit)
            self._kill_a_run(node, unit)
        self._must_work([node])

    def stopped_unit(self):
        (node,), unit = self._choose()
        unit = self.random.choice([unit, unit, self.random.choice(DAEMONS)])
        self._say(f"stop {unit} on {node}")
        self.lab.run(node, f"systemctl kill --signal=KILL {unit}; systemctl stop {unit}", check=True)
        self._must_work([node])

    def damaged_file(self):
        (node,), unit = self._choose()
        files = [f"/etc/default/{unit}", f"/etc/systemd/system/{unit}.service", f"{CONFIG}/kubelet.yaml"]
        files += [f"{STATE}/{folder}/{unit}.json" for folder in ("started", "working")]
        files += [f"{STATE}/owned/kubelet.json", f"{CONFIG}/haproxy.cfg", "$(realpath /opt/cni/bin/bridge)"]
        files += [f"{SSL}/kubernetes-server.crt"] if node in self.lab.masters else []
        command = f"{self.random.choice(DAMAGE)} {self.random.choice(files)}"
        self._say(f"{command} on {node}")
        self.lab.run(node, command, check=True)
        self._must_work([node])

    def reboot(self):
        node = self.random.choice(self.lab.nodes)
        self._say(f"cut the power of {node}")
        self.lab.reboot(node)
        self._must_work([node])

    def _choose(self, may_be_several=False):
        nodes = [self.random.choice(self.lab.nodes)]
        is_master = nodes[0] in self.lab.masters
        unit = self.random.choice([*(changes.MASTERS_UNITS if is_master else ()), *changes.NODES_UNITS])
        if may_be_several and self.random.random() < 0.2:
            nodes = self.lab.masters if unit in changes.MASTERS_UNITS else self.lab.nodes
        return nodes, unit

    def _change_well(self, nodes, unit):
        number = self.random.randrange(1, 100)
        self._say(f"change {unit} on {', '.join(nodes)}")
        for node in nodes:
            self.lab.merge_pillar(changes.good(unit, number, node), node)

    @contextlib.contextmanager
    def _harmful(self, nodes, unit):
        self._say(f"harm {unit} on {', '.join(nodes)}")
        before = {node: self.lab.record.extra_pillar.get(node, {}) for node in nodes}
        for node in nodes:
            self.lab.merge_pillar(changes.harmful(unit, node), node)
        yield
        for node in nodes:
            self.lab.set_pillar(before[node], node)

    def _kill_a_run(self, node, unit):
        """The kill comes before the restart, or at some time during the trial or the undoing."""
        seconds = self.random.choice([0, 0.1, 1, 3, 6, 7, 9])
        begun = self.random.choice(
            [f"test -e {STATE}/trials/{unit}.json", f"test {unit_file(unit)} -nt /run/mark"]
        )
        wait = f"touch /run/mark; until {begun} || ! kill -0 $!; do sleep 0.02; done; sleep {seconds}"
        self.counts["runs killed"] += self.lab.run(node, KILL.format(wait=wait)).ok

    def _must_work(self, nodes):
        self.lab.apply(nodes).check()
        self.counts["green runs"] += 1
        verified = self.lab.salt_call("ctl01", "k8s_cluster.verify", nodes=len(self.lab.nodes))
        assert verified["ok"], verified
        assert len(set(disasters.served_histories(self.lab).values())) == 1

    def _must_fail(self, nodes, unit):
        run = self.lab.apply(nodes)
        assert sorted(run.failed) == sorted(nodes), run
        causes = {node: states["kubernetes.succeeded"] for node, states in run.failed.items()}
        tried = [node for node in nodes if "so this master did not try it" not in causes[node]]
        for node in tried:
            assert changes.error_line(unit) in causes[node], causes[node]
            assert "The change was undone" in causes[node], causes[node]
            assert self.lab.run(node, f"systemctl is-active {unit}").ok
        assert len(set(tried) & set(self.lab.masters)) <= 1, causes
        self.counts["runs that failed and named the cause"] += 1

    def _say(self, text):
        print(f"{time.strftime('%T')} {text}", flush=True)


def unit_file(unit):
    return f"{CONFIG}/{unit}.yaml" if unit in changes.NODES_UNITS else f"/etc/default/{unit}"


KINDS = {
    Soak.good_change: 4,
    Soak.harmful_change: 4,
    Soak.killed_run: 3,
    Soak.stopped_unit: 4,
    Soak.damaged_file: 4,
    Soak.reboot: 1,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_run_is_green_on_a_working_cluster_or_names_its_cause(boot_lab, capsys, seed):
    lab = boot_lab(masters=3, workers=1)
    lab.set_pillar({"kubernetes": {"common": {"min_ready_time": "2s"}}})
    lab.apply(lab.nodes).check()
    assert lab.salt_call("ctl01", "k8s_cluster.verify", nodes=len(lab.nodes))["ok"]
    lab.kubectl("create namespace traffic")
    soak = Soak(lab, seed)

    with capsys.disabled():
        print(f"\nSoak with seed {seed}")
        with load.running(lab, "cmp01") as seen:
            for step in soak.random.choices(list(KINDS), list(KINDS.values()), k=STEPS):
                soak.counts[step.__name__.replace("_", " ")] += 1
                step(soak)
        assert lab.apply(lab.nodes).check().changed == {}
        soak.counts.update(
            {"writes, all kept": len(seen["written"]), "failed requests": len(seen["failed request"])}
        )
        print(
            f"Seed {seed}, {STEPS} steps:",
            *(f"{count:6} {name}" for name, count in soak.counts.items()),
            sep="\n",
        )


class Disasters:
    """Each disaster is a method. It begins with a new backup, and ends with the runs that mend the cluster.

    A second cluster, of one master with its own keys, shares the salt master and the place of the copies.
    """

    SECOND = "cmp02"

    def __init__(self, lab, seed):
        self.lab, self.random, self.nodes = lab, random.Random(seed), list(lab.nodes)
        self.copies = disasters.serve_copies(lab)
        for master in lab.masters:
            lab.set_pillar(self.copies, master, refresh=True)
        lab.apply(self.nodes).check()
        self.cluster, self.revision, self.words, self.backups = disasters.identity(lab), 0, [], []
        self.second = self._found_second_cluster()

    def one_master_is_rebuilt(self):
        master = self.random.choice(self.lab.masters)
        reinstall(self.lab, master)
        self.lab.set_pillar({"kubernetes": {"common": {"masters": None}}}, master)
        assert "is not in its pillar" in failures(self.lab.apply(master), master)
        self.lab.set_pillar(self.copies, master)

    def all_masters_are_rebuilt(self):
        reinstall(self.lab, *self.lab.masters)
        run = self.lab.apply(self.lab.masters)
        assert all("k8s.restore" in failures(run, master) for master in self.lab.masters)
        self._restore(self.backups[-1], self.random.choice(self.lab.masters))

    def restore_while_masters_are_off(self):
        holder, *others = self.random.sample(self.lab.masters, 3)
        off = others[: self.random.choice([1, 2, 2])]
        self.lab.stop(*off)
        self._restore(self.backups[-1], holder, target=" or ".join(sorted({holder, *others} - {*off})))
        self.lab.start(*off)
        for _ in range(5):
            assert not set(off) & disasters.served_histories(self.lab).keys()

    def repeated_restores(self):
        earlier = self.random.choice(self.backups[-3:])
        for backup in (earlier, None, earlier):
            self._restore(backup or self._back_up(), self.random.choice(self.lab.masters))

    def pillar_loses_the_backups(self):
        master = self.random.choice(self.lab.masters)
        self.lab.set_pillar({}, master)
        assert "has vanished" in failures(self.lab.apply(master), master)
        self.lab.set_pillar(self.copies, master)

    def pillar_loses_the_masters(self):
        master = self.random.choice(self.lab.masters)
        self.lab.merge_pillar({"kubernetes": {"common": {"masters": None}}}, master)
        self.lab.apply(master)
        self._must_have_one_history()
        self.lab.set_pillar(self.copies, master)

    def second_cluster_is_restored(self):
        back_up(self.lab, self.SECOND)
        restore(self.lab, master=self.SECOND, cluster="second")

    def suffer(self, disaster):
        self.words.append(f"word-{len(self.backups)}")
        self.lab.kubectl(f"create secret generic {self.words[-1]}")
        self._back_up()
        disaster(self)
        self._must_have_one_history()
        self.lab.apply(self.nodes).check()
        assert self.lab.salt_call("ctl01", "k8s_cluster.verify", nodes=len(self.nodes))["ok"]
        assert len(self._must_have_one_history()) == 3
        stored = self.lab.kubectl("get secrets")["items"]
        assert {item["metadata"]["name"] for item in stored} == set(self.words)
        assert (disasters.identity(self.lab), disasters.identity(self.lab, self.SECOND)) == (
            self.cluster,
            self.second,
        )
        # The last backup still restores, from its copy, on any master.
        master = self.random.choice(self.lab.masters)
        path = self.lab.salt_call(master, "k8s_etcd_admin.restore_fetch", self.backups[-1][0])
        assert self.lab.salt_call(master, "k8s_etcd_admin.restore_stage", path)["cluster"] == self.cluster

    def _back_up(self):
        taken = back_up(self.lab, self.random.choice(self.lab.masters))
        self.backups.append((os.path.basename(taken["path"]), list(self.words)))
        return self.backups[-1]

    def _restore(self, backup, master, **options):
        restore(self.lab, master=master, copy=True, snapshot=backup[0], cluster="first", **options)
        self.words = list(backup[1])
        before = self.revision
        self.revision = disasters.revision(self.lab, master)
        assert self.revision > before

    def _must_have_one_history(self):
        served = disasters.served_histories(self.lab)
        assert len(set(served.values())) == 1, served
        return served

    def _found_second_cluster(self):
        lab = self.lab
        lab.add_node(self.SECOND)
        lab.offer_packages("rclone")
        master = standard("ctl01", lab.nodes, lab.record.version)["kubernetes"]["master"]
        master["backup"] = {"ignore_clusters": [self.cluster]}
        alone = {"common": {"cluster_name": "second", "masters": None}, "master": master}
        lab.set_pillar({"kubernetes": {**alone, "secrets": {"cluster": None}}}, self.SECOND)
        lab.merge_pillar(self.copies, self.SECOND, refresh=True)
        lab.apply(self.SECOND).check()
        return back_up(lab, self.SECOND)["cluster"]


DISASTER_KINDS = [
    Disasters.one_master_is_rebuilt,
    Disasters.all_masters_are_rebuilt,
    Disasters.restore_while_masters_are_off,
    Disasters.repeated_restores,
    Disasters.pillar_loses_the_backups,
    Disasters.pillar_loses_the_masters,
    Disasters.second_cluster_is_restored,
]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_disaster_splits_the_cluster_or_costs_its_last_backup(boot_lab, capsys, seed):
    lab = boot_lab(masters=3, workers=1)
    lab.set_pillar({"kubernetes": {"common": {"min_ready_time": "1s", "cluster_name": "first"}}})
    cluster = Disasters(lab, seed)
    rounds = (cluster.random.sample(DISASTER_KINDS, len(DISASTER_KINDS)) for _ in range(DISASTERS))
    with capsys.disabled():
        print(f"\nDisasters with seed {seed}")
        for disaster in [kind for kinds in rounds for kind in kinds][:DISASTERS]:
            print(f"{time.strftime('%T')} {disaster.__name__.replace('_', ' ')}", flush=True)
            cluster.suffer(disaster)
    assert lab.apply(lab.nodes).check().changed == {}

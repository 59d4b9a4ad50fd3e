"""Three masters and a worker take changes all at once, under load. Each test leaves the cluster whole."""

import contextlib
import itertools

import pytest

from _k8s_formula.api import turns
from _k8s_formula.core.paths import CONFIG, STATE
from tests.support import changes, load
from tests.support.cluster import invocations, is_ready

pytestmark = pytest.mark.slow

FILES = f"sha256sum /etc/default/* {CONFIG}/*.yaml /etc/containerd/*.toml; stat -Lc '%s %Y' /usr/bin/kube*"


@pytest.fixture(scope="module")
def lab(boot_lab):
    lab = boot_lab(masters=3, workers=1)
    lab.set_pillar({"kubernetes": {"common": {"min_ready_time": "3s"}}})
    lab.apply(lab.nodes).check()
    lab.kubectl("create namespace traffic")
    for node in lab.nodes:
        lab.wait_for(lambda node=node: is_ready(lab, node), 240, f"{node} Ready")
    return lab


@contextlib.contextmanager
def given(lab, nodes, *pillars):
    """The nodes have these pillars too, for a while."""
    before = {node: lab.record.extra_pillar.get(node, {}) for node in nodes}
    for node in nodes:
        lab.merge_pillar(changes.together(*pillars), node)
    try:
        yield
    finally:
        for node in nodes:
            lab.set_pillar(before[node], node)


@contextlib.contextmanager
def no_request_fails(lab, capsys):
    with load.running(lab, "cmp01", pause=0.1) as seen:
        yield
    with capsys.disabled():
        print(f"\n{len(seen['written'])} writes and as many reads, {len(seen['failed request'])} failed")
    assert seen["failed request"] == []


def files(lab, nodes):
    return {node: lab.run(node, FILES).stdout for node in nodes}


def restarted(before, after):
    return sorted(
        (node, unit.split(".")[0]) for node, unit in before if before[node, unit] != after[node, unit]
    )


def cause(run, node):
    return run.failed[node]["kubernetes.succeeded"]


def has_turn_record(lab):
    return lab.run("ctl01", f"kubectl -n kube-system get configmap {turns.NAME}").ok


def downtime(lab, node):
    """When the API server stopped, which precedes the restart of etcd, and when it started again."""
    shown = (
        "systemctl show --value --timestamp=unix -p ActiveExitTimestamp,ActiveEnterTimestamp kube-apiserver"
    )
    return sorted(int(stamp[1:]) for stamp in lab.run(node, shown, check=True).stdout.split())


def test_a_flag_typo_on_all_masters_restarts_nothing_and_costs_no_request(lab, capsys):
    before = invocations(lab, lab.masters)
    typo = changes.pillar("kube-apiserver", {"max-request-inflight": 5})
    with no_request_fails(lab, capsys), given(lab, lab.masters, typo):
        run = lab.apply(lab.nodes)

    assert sorted(run.failed) == lab.masters
    assert all("unknown flag: --max-request-inflight" in str(run.failed[node]) for node in lab.masters)
    assert invocations(lab, lab.masters) == before


def test_masters_restart_etcd_and_their_api_servers_in_turn_and_no_request_fails(lab, capsys):
    before = invocations(lab, lab.masters)
    for master in lab.masters:
        lab.merge_pillar(changes.good("etcd", 1), master)
    lab.merge_pillar(changes.good("kube-apiserver", 1), "ctl02")
    predicted = lab.apply(lab.masters, test=True).check()
    with no_request_fails(lab, capsys):
        run = lab.apply(lab.nodes).check()

    assert run.changed == predicted.changed
    both = set(itertools.product(lab.masters, ("etcd", "kube-apiserver")))
    assert both <= set(restarted(before, invocations(lab, lab.masters)))
    spans = sorted(downtime(lab, master) for master in lab.masters)
    assert all(earlier[1] < later[0] for earlier, later in itertools.pairwise(spans)), spans
    assert not has_turn_record(lab)
    assert lab.apply(lab.nodes).check().changed == {}


@pytest.mark.parametrize("unit", ["kube-apiserver", "etcd"])
def test_a_change_that_fails_on_the_first_master_is_undone_and_reaches_no_other(lab, capsys, unit):
    before, old_files = invocations(lab, lab.masters), files(lab, lab.masters)
    with no_request_fails(lab, capsys), given(lab, lab.masters, changes.harmful(unit)):
        run = lab.apply(lab.nodes)
        (first,) = {node for node, _ in restarted(before, invocations(lab, lab.masters))}
        others = [master for master in lab.masters if master != first]
        if unit == "kube-apiserver":  # as `salt --batch-size 1` would go on
            assert f"same change of {unit} failed on {first}" in cause(lab.apply(others[0]), others[0])

    assert changes.error_line(unit) in cause(run, first)
    assert "The change was undone" in cause(run, first)
    assert all(f"failed on {first}, so this master did not try it" in cause(run, other) for other in others)
    assert {node for node, _ in restarted(before, invocations(lab, lab.masters))} == {first}
    assert files(lab, lab.masters) == old_files
    assert lab.run(first, "kubectl get --raw /readyz").ok
    assert lab.apply(lab.masters).check().changed == {}
    assert not has_turn_record(lab)


def test_a_program_that_does_not_work_is_replaced_by_the_last_that_did(lab):
    version = lab.record.version
    script = (
        f'#!/bin/sh\n[ "$1" = --version ] && exec echo Kubernetes v{version}\necho Error: no luck; exit 1\n'
    )
    source = lab.mirror.add("example.org/kubelet", script)
    digest = lab.run("cmp01", "sha256sum", stdin=script).stdout.split()[0]
    broken = {"kubernetes": {"common": {"binaries": {"kubelet": {"source": source, "hash": digest}}}}}
    old_files = files(lab, ["cmp01"])
    with given(lab, ["cmp01"], broken, changes.good("kube-proxy", 1, "cmp01")):
        run = lab.apply("cmp01")

    assert "Error: no luck" in cause(run, "cmp01")
    assert "run again with their earlier files: kubelet, kube-proxy." in cause(run, "cmp01")
    assert files(lab, ["cmp01"]) == old_files
    lab.apply("cmp01").check()


def test_a_run_that_is_killed_during_a_trial_is_finished_by_the_next(lab):
    old_files = files(lab, ["cmp01"])
    has_restarted = f"grep -qs '\"restarting\": false' {STATE}/trials/kubelet.json"
    with given(lab, ["cmp01"], changes.harmful("kubelet", "cmp01")):
        command = "set -m; salt-call state.apply kubernetes >/dev/null 2>&1 &"
        lab.run(
            "cmp01", f"{command} until {has_restarted}; do sleep 0.1; done; kill -KILL -- -$!", check=True
        )
        assert files(lab, ["cmp01"]) != old_files
        run = lab.apply("cmp01")

    assert changes.error_line("kubelet") in cause(run, "cmp01")
    assert files(lab, ["cmp01"]) == old_files
    assert lab.apply("cmp01").check().changed == {}


def test_a_cluster_without_a_quorum_is_mended_without_turns(lab):
    for master in lab.masters[1:]:
        lab.run(master, "systemctl stop etcd", check=True)
        lab.merge_pillar(changes.good("etcd", 2), master)

    lab.apply(lab.masters).check()

    assert lab.verify()["ok"]


@pytest.mark.soak
def test_a_change_that_leaves_the_node_not_ready_is_undone(lab):
    cni = {"plugins": {"io.containerd.grpc.v1.cri": {"cni": {"conf_dir": "/etc/cni/empty"}}}}
    old_files = files(lab, ["cmp01"])
    with given(lab, ["cmp01"], {"kubernetes": {"common": {"containerd": {"configuration": cni}}}}):
        run = lab.apply("cmp01")

    assert "the node cmp01 is not Ready" in cause(run, "cmp01")
    assert files(lab, ["cmp01"]) == old_files
    assert is_ready(lab, "cmp01")


@pytest.mark.soak
def test_a_file_of_the_site_that_stops_a_unit_is_put_back_and_kept(lab):
    policy, rules = (
        "/etc/site/audit.yaml",
        "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [level: None]\n",
    )
    lab.write("ctl01", policy, rules)
    lab.merge_pillar(changes.pillar("kube-apiserver", {"audit-policy-file": policy}), "ctl01")
    lab.apply("ctl01").check()
    lab.write("ctl01", policy, "rules: nonsense\n")

    assert f"is kept as {STATE}/undone{policy}" in cause(lab.apply("ctl01"), "ctl01")
    assert lab.read("ctl01", policy) == rules
    assert lab.read("ctl01", f"{STATE}/undone{policy}") == "rules: nonsense\n"
    assert lab.apply("ctl01").check().changed == {}


@pytest.mark.soak
def test_etcd_is_not_restarted_while_the_quorum_depends_on_it(lab):
    lab.run("ctl03", "systemctl stop etcd", check=True)
    before, old_files = invocations(lab, ["ctl01"]), files(lab, ["ctl01"])
    with given(lab, ["ctl01"], changes.good("etcd", 3)):
        run = lab.apply("ctl01")

    assert "would lose its quorum while these members are down: ctl03" in cause(run, "ctl01")
    assert (invocations(lab, ["ctl01"]), files(lab, ["ctl01"])) == (before, old_files)
    lab.apply(lab.masters).check()

"""Operations as a person sees them, on a salt master that runs as `salt` and caches the pillar."""

import re

import pytest

from tests.support import rotation, runbook
from tests.support.cluster import invocations
from tests.support.orchestration import failure, operate, progress, start

pytestmark = pytest.mark.slow

HOLD = "ExecStartPre=/bin/sh -c 'while test -e /run/hold; do sleep 1; done'\n"
AS_PACKAGED = """
useradd --system salt
printf 'user: salt\\npillar_cache: true\\n' >/etc/salt/master.d/packaged.conf
systemctl stop salt-master
chown -R salt: /etc/salt/pki/master /var/cache/salt/master /var/log/salt /run/salt/master
chmod -R a+rX /srv/pillar
systemctl start salt-master
"""


@pytest.fixture(scope="module")
def lab(boot_lab):
    lab = boot_lab(masters=1, workers=2, version="1.33.4")
    lab.set_pillar({"kubernetes": {"common": {"min_ready_time": "1s"}}})
    lab.run("cfg01", f"set -e; mkdir -p /etc/salt/master.d; {AS_PACKAGED}", check=True)
    for node in ("cfg01", *lab.nodes):
        lab.run(node, "systemctl restart salt-minion", check=True)
    lab.wait_for(lambda: lab.run("cfg01", "timeout 5 salt '*' test.ping").ok, 180)
    operate(lab, "deploy").check()
    lab.run("ctl01", "kubectl -n kube-system rollout status deployment coredns --timeout=3m", check=True)
    return lab


def cordoned(lab):
    return [
        each["metadata"]["name"]
        for each in lab.kubectl("get nodes")["items"]
        if each["spec"].get("unschedulable")
    ]


def output_of(lab, unit):
    return lab.run("cfg01", f"journalctl -o cat -u {unit}").stdout


def has_ended(lab, unit):
    return not lab.run("cfg01", f"systemctl is-active {unit}").ok


def test_a_label_is_only_a_label_and_waits_for_another_state_run(lab):
    before = invocations(lab, ["cmp01"])
    lab.merge_pillar({"kubernetes": {"pool": {"labels": {"rack": "r7"}}}}, "cmp01")
    lab.run("cfg01", "salt --async cmp01 state.single cmd.run 'sleep 30'", check=True)

    run = operate(lab, "deploy").check()

    assert "waiting for another state run on cmp01" in run.stderr
    assert progress(run) == ["cmp01: applying the states", "cmp01: waiting for the kubelet"]
    lab.wait_for(lambda: lab.kubectl("get node cmp01")["metadata"]["labels"].get("rack") == "r7", 30)
    assert invocations(lab, ["cmp01"]) == before
    assert lab.apply("cmp01").check().changed == {}


def test_a_run_keeps_out_a_second_one_is_seen_in_status_and_can_be_stopped(lab):
    lab.merge_pillar({"kubernetes": {"pool": {"kubelet": {"configuration": {"maxPods": 77}}}}})
    # The states of cmp01 then take as long as the test needs.
    lab.write(
        "cmp01", "/etc/systemd/system/kubelet.service.d/hold.conf", "[Service]\nTimeoutStartSec=9m\n" + HOLD
    )
    lab.run("cmp01", "touch /run/hold; systemctl daemon-reload", check=True)
    start(lab, "first", "salt-run k8s.deploy nodes=cmp01,cmp02")
    lab.wait_for(lambda: "cmp01: applying" in output_of(lab, "first"), 180)

    second = failure(operate(lab, "remove_node name=cmp02 confirm=True"))
    status = lab.run("cfg01", "salt-run --out=json k8s.status").json()["clusters"][0]["operation"]
    lab.run("cfg01", "salt-run k8s.stop", check=True)
    lab.run("cmp01", "rm /run/hold", check=True)
    lab.wait_for(lambda: has_ended(lab, "first"), 180)
    lab.run("cfg01", "journalctl --sync")  # journald may not have stored the unit's last lines yet.

    assert "`salt-run k8s.deploy nodes=cmp01,cmp02` is running. salt began it" in second
    assert (status["alive"], status["step"]) == (True, "[1/2] cmp01: applying the states")
    assert "was stopped after 1 of 2 steps" in output_of(lab, "first")
    assert (cordoned(lab), len(lab.kubectl("get nodes")["items"])) == ([], 3)


def test_an_upgrade_of_three_nodes_prints_at_most_forty_lines(lab, capsys):
    lab.set_version("1.34.3")
    planned = lab.run("cfg01", "salt-run k8s.upgrade test=True", check=True)
    assert "cmp01, cmp02 (one at a time): drain and update, because the kubelet moves" in planned.stdout

    run = lab.run("cfg01", "salt-run k8s.upgrade", check=True)

    with capsys.disabled():
        print(f"\n{planned.stdout}\n{run.stderr}{run.stdout}")
    assert [line for line in progress(run) if "draining" in line] == [
        f"{node}: draining" for node in lab.nodes
    ]
    assert re.search(r"draining, \d pods? left", run.stderr)
    assert len((run.stderr + run.stdout).splitlines()) <= 40, run
    assert "ERROR" not in run.stderr
    assert re.search(
        r"kubernetes +1\S+ +1/1 +1/1 +3/3 .* upgrade: done",
        runbook.run(lab, "status", "Every cluster", check=False)[0].stdout,
    )


def test_a_person_gets_a_kubeconfig_that_no_job_has_seen_and_that_merges(lab):
    path = lab.run("cfg01", "salt-run --out=json k8s.kubeconfig user=ada groups=shop", check=True).json()[
        "path"
    ]
    text = lab.read("cfg01", path)
    key = re.search(r"client-key-data: (\S+)", text)[1]
    lab.write("ctl01", "/root/ada", text)
    other = lab.read("ctl01", "/etc/kubernetes/admin-kube-config")
    lab.write("ctl01", "/root/other", re.sub(r"\bkubernetes\n", "staging\n", other))
    merged = "KUBECONFIG=/root/other:/root/ada:/etc/kubernetes/admin-kube-config kubectl"

    assert lab.run("cfg01", ["stat", "-c%a", path]).stdout == "600\n"
    assert not lab.run(
        "cfg01", ["grep", "-rqaF", key[60:120], "/var/cache/salt/master/jobs", "/var/log/salt"]
    ).ok
    assert "ada" in lab.run("ctl01", f"{merged} --context kubernetes auth whoami", check=True).stdout
    users = lab.run("ctl01", f"{merged} config get-users").stdout.split()
    assert sorted(users[1:]) == ["ada@kubernetes", "admin@kubernetes", "admin@staging"]


def test_a_minion_that_is_no_node_does_not_fail_the_status_of_all(lab):
    lab.salt("cfg01", "saltutil.sync_modules")
    assert lab.salt("cfg01", "k8s_cluster.status")["cfg01"]["ok"]


@pytest.mark.soak
def test_a_rotation_names_the_chown_and_then_gets_past_the_pillar_cache(lab):
    words, before = (
        "rotate directory=/srv/pillar/kubernetes only=join_token confirm=True",
        rotation.bundle(lab),
    )

    chown = re.search("Run `(chown .*)` first", failure(operate(lab, words)))[1]
    assert rotation.bundle(lab) == before
    lab.run("cfg01", chown, check=True)
    operate(lab, words).check()

    assert rotation.phase(lab) == "done"
    assert rotation.bundle(lab)["masters"]["join_key"] != before["masters"]["join_key"]

"""Three masters and a worker under steady requests are rotated, rebooted, wiped and restored."""

import base64
import json

import pytest
import yaml

from lab.artifacts import binaries
from tests.support import load, rotation, runbook
from tests.support.cluster import IMAGE, is_ready
from tests.support.rotation import Credentials

pytestmark = [pytest.mark.slow, pytest.mark.soak]

S3 = {"access_key_id": "cluster", "secret_access_key": "key-of-the-bucket"}
SLEEP = "sh -c 'trap exit TERM; sleep 9999 & wait'"
METRICS = "/var/lib/prometheus/node-exporter/kubernetes-backup.prom"


@pytest.fixture(scope="module")
def lab(boot_lab):
    lab = boot_lab(masters=3, workers=1)
    lab.offer_packages("rclone")
    lab.write("cfg01", "/etc/salt/master.d/quick.conf", "gather_job_timeout: 10")
    remote = {"type": "s3", "provider": "Other", "endpoint": f"http://{lab.address('cfg01')}:8333", **S3}
    copy_to = {"path": "backups/lab", "password": "password-of-the-copies", "remote": remote}
    lab.merge_pillar({"kubernetes": {"common": {"min_ready_time": "1s"}}})
    for master in lab.masters:
        lab.merge_pillar({"kubernetes": {"master": {"backup": {"copy_to": copy_to}}}}, master, refresh=True)
    lab.apply(lab.nodes).check()
    assert lab.salt_call("ctl01", "k8s_cluster.verify", nodes=4)["ok"]
    lab.run("ctl01", "kubectl create namespace traffic", check=True)
    lab.run(
        "ctl01",
        f"kubectl create deployment app --image={IMAGE} --replicas=2 -- {SLEEP}",
        check=True,
    )
    lab.run("ctl01", "kubectl rollout status deployment/app", check=True)
    return lab


def report(what, seen):
    print(what, {kind: len(found) for kind, found in seen.items()})
    assert seen["failed request"] == []


def rotate(lab, **options):
    lab.run("cfg01", rotation.command(**options), timeout=1800, check=True)


def kill_in(lab, phase, victim, **options):
    """Run the rotation until a master is in the middle of a phase, and kill both it and that minion."""
    started = "systemctl show --value -p InvocationID etcd"
    lab.run(
        "cfg01",
        [
            "systemd-run",
            "--collect",
            "--unit=rotation",
            "--setenv=PATH",
            "bash",
            "-c",
            rotation.command(**options),
        ],
        check=True,
    )

    def has_come(condition):
        if not lab.run("cfg01", "systemctl is-active rotation").ok:
            raise RuntimeError(lab.run("cfg01", "journalctl -o cat -n200 -u rotation").stdout)
        return condition()

    lab.wait_for(lambda: has_come(lambda: rotation.phase(lab) == phase), 900, f"the phase {phase}", every=1)
    before = lab.run(victim, started).stdout
    lab.wait_for(lambda: has_come(lambda: lab.run(victim, started).stdout != before), 600, every=0.3)
    lab.run("cfg01", "systemctl kill --signal=KILL rotation", check=True)
    lab.run(victim, "systemctl kill --signal=KILL salt-minion; systemctl restart salt-minion")
    lab.wait_for(lambda: lab.run("cfg01", f"salt -t5 {victim} test.ping").ok, 120)


def test_a_rolling_reboot_fails_no_request(lab):
    lab.write("cfg01", "/srv/salt/site/upgrade.sls", "/run/reboot-required: {file.touch: []}\n")
    boot_id = "/proc/sys/kernel/random/boot_id"
    before = {node: lab.read(node, boot_id) for node in lab.nodes}
    with load.running(lab, "cmp01") as seen:
        runbook.run(lab, "reboot", "Upgrade packages, and reboot where that is needed")
    assert [node for node in lab.nodes if lab.read(node, boot_id) == before[node]] == []
    booted = {
        node: int(lab.run(node, "date -r /proc/sys/kernel/random/boot_id +%s").stdout) for node in lab.nodes
    }
    assert sorted(lab.nodes, key=booted.get) == lab.nodes
    report("Reboot:", seen)
    assert not [node for node in lab.kubectl("get nodes")["items"] if node["spec"].get("unschedulable")]


def test_a_copy_that_fails_shows_in_status_and_in_the_metrics(lab):
    assert not lab.run("ctl02", "systemctl start kube-maintenance").ok
    problems = lab.salt_call("ctl02", "k8s_cluster.status", check=False)["problems"]
    assert [line for line in problems if "could not copy its snapshots to backups/lab" in line]
    assert "kubernetes_backup_copy_failed 1" in lab.read("ctl02", METRICS)


def test_a_cluster_whose_masters_were_all_wiped_comes_back_from_s3(lab):
    identity = {
        "name": "lab",
        "actions": ["Admin"],
        "credentials": [dict(zip(("accessKey", "secretKey"), S3.values(), strict=True))],
    }
    lab.write("cfg01", "/root/s3/identities.json", json.dumps({"identities": [identity]}))
    lab.copy(binaries("seaweedfs") / "weed", "cfg01", "/usr/local/bin/weed")
    flags = f"-ip={lab.address('cfg01')} -dir=/root/s3 -volume.port=8090 -volume.minFreeSpace=0 "
    flags += "-master.volumeSizeLimitMB=64 -volume.max=30 -master.telemetry=false"
    lab.run(
        "cfg01", f"systemd-run -u s3 weed server {flags} -s3 -s3.config=/root/s3/identities.json", check=True
    )
    lab.kubectl("create secret generic precious --from-literal=word=kept")
    snapshot = lab.salt_call("ctl02", "k8s_etcd_admin.snapshot")["path"].rpartition("/")[2]
    lab.wait_for(
        lambda: lab.run("ctl02", "systemctl reset-failed; systemctl start kube-maintenance", check=True),
        120,
        every=3,
    )
    assert "kubernetes_backup_copy_failed 0" in lab.read("ctl02", METRICS)
    assert f"ctl02/{snapshot}" in lab.salt_call("ctl01", "k8s_etcd_admin.copies")
    assert not lab.run("cfg01", "grep -rq /registry/secrets /root/s3").ok

    lab.stop(*lab.masters)
    for master in lab.masters:
        lab.rebuild(master)
    lab.offer_packages("rclone")
    runbook.run(lab, "backup", "Restore from a copy", replace={"confirm": f"snapshot={snapshot} confirm"})
    assert base64.b64decode(lab.kubectl("get secret precious")["data"]["word"]) == b"kept"
    lab.wait_for(lambda: is_ready(lab, "cmp01"), 120)
    assert lab.salt_call("ctl01", "k8s_cluster.verify", nodes=4)["ok"]


def test_a_rotation_that_is_killed_in_each_phase_fails_no_request(lab):
    old, pods = Credentials(lab, "/root/old"), lab.kubectl("get pods")["items"]
    assert all(old.accepted().values())
    with load.running(lab, "cmp01") as seen:
        kill_in(lab, "trust", "ctl01", pause=True, roll=True)
        kill_in(lab, "reissue", "ctl02", pause=True, roll=True)
        rotate(lab, pause=True, roll=True)
    report("With the former credentials:", seen)
    with load.running(lab, "cmp01") as seen:
        kill_in(lab, "drop", "ctl01")
        output = runbook.run(lab, "rotate", "Rotate everything")[0].stdout
    report("With the new credentials:", seen)
    assert not any(old.accepted().values())
    old.assert_not_in(
        output
        + lab.run("cfg01", "journalctl; cat /var/log/salt/*; grep -rah '' /var/cache/salt/master/jobs").stdout
    )
    names = {pod["metadata"]["name"] for pod in pods}
    assert not names & {pod["metadata"]["name"] for pod in lab.kubectl("get pods")["items"]}
    assert lab.apply(lab.nodes).check().changed == {}


def test_a_snapshot_from_before_a_rotation_restores_with_its_key(lab):
    lab.kubectl("create secret generic earlier --from-literal=word=kept")
    former = rotation.bundle(lab)["masters"]["encryption_keys"]
    snapshot = lab.salt_call("ctl01", "k8s_etcd_admin.snapshot")["path"]
    rotate(lab, only=["encryption_key"])
    restore = {"ctl02": f"ctl01 snapshot={snapshot}"}
    assert former[0]["name"] in runbook.run(lab, "backup", "Restore", replace=restore, check=False)[0].stdout
    masters = rotation.bundle(lab)["masters"]
    masters["encryption_keys"] += former
    lab.write(
        "cfg01",
        "/srv/pillar/kubernetes/masters.sls",
        yaml.safe_dump({"kubernetes": {"secrets": {"masters": masters}}}),
    )
    runbook.run(lab, "backup", "Restore", replace=restore)
    assert base64.b64decode(lab.kubectl("get secret earlier")["data"]["word"]) == b"kept"


def test_a_rotation_goes_back_from_its_second_phase_step_by_step(lab):
    before = rotation.bundle(lab)
    runbook.run(
        lab, "rotate", "Step by step", replace={"directory=": "only=join_token,kube_proxy_token directory="}
    )
    assert rotation.phase(lab) == "trust"
    runbook.run(lab, "rotate", "Give clients time")
    assert rotation.bundle(lab)["masters"]["join_key"] != before["masters"]["join_key"]
    rotate(lab, back=True)
    assert rotation.bundle(lab) == before

"""A worker under qemu, with Debian's kernel, cgroup v2, loadable modules, AppArmor and systemd-resolved."""

import pytest

from tests.support.cluster import IMAGE, is_ready, pod_on

pytestmark = [pytest.mark.slow, pytest.mark.soak]

WORKER = "cmp01"
PATIENCE = 900


@pytest.fixture(scope="module")
def lab(boot_lab):
    lab = boot_lab(masters=1, workers=0)
    lab.apply("ctl01").check()
    lab.set_pillar({"kubernetes": {"pool": {"proxy": {"mode": "ipvs"}}}}, WORKER)
    lab.add_node(WORKER, emulated=True)
    lab.first_run = lab.apply(WORKER).check()
    lab.wait_for(lambda: is_ready(lab, WORKER), PATIENCE, "the worker to be Ready", every=5)
    return lab


def in_pod(lab, command):
    return lab.run("ctl01", ["kubectl", "exec", "limited", "--", "sh", "-c", command], timeout=120).stdout


def test_it_loads_its_modules_and_runs_a_confined_pod_with_limits(lab):
    assert "kubernetes.system:modules" in lab.first_run.changed[WORKER]
    container = {
        "name": "main",
        "image": IMAGE,
        "command": ["sleep", "infinity"],
        "resources": {"limits": {"memory": "64Mi", "cpu": "500m"}},
    }
    spec = {"nodeName": WORKER, "containers": [container], "dnsPolicy": "Default"}
    lab.kubectl(
        "apply -f-", stdin={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "limited"}, "spec": spec}
    )

    show = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max /proc/self/attr/current /etc/resolv.conf"
    shown = lab.wait_for(lambda: in_pod(lab, show), PATIENCE, "the pod", every=5)

    assert shown.splitlines()[:3] == [str(64 << 20), "50000 100000", "cri-containerd.apparmor.d (enforce)"]
    assert "nameserver 192.168.77.1" in shown  # not the stub of systemd-resolved, which pods cannot reach


def test_it_serves_in_ipvs_mode(lab):
    pod_on(lab, "ctl01")
    lab.run("ctl01", "kubectl label pod on-ctl01 app=web", check=True)
    spec = lab.kubectl("expose pod on-ctl01 --type=NodePort --port=8080")["spec"]
    node_port = f"curl -s --max-time 5 {lab.address(WORKER)}:{spec['ports'][0]['nodePort']}"
    assert lab.wait_for(lambda: lab.run("cfg01", node_port).stdout, PATIENCE, every=5) == "on-ctl01\n"
    assert in_pod(lab, f"wget -qO- {spec['clusterIP']}:8080") == "on-ctl01\n"
    assert (
        f":{spec['ports'][0]['nodePort']:04X} rr"
        in lab.salt(WORKER, "cmd.run", "cat /proc/net/ip_vs")[WORKER]
    )


def test_a_second_run_changes_nothing(lab):
    assert lab.apply(WORKER).check().changed == {}


def test_it_comes_back_from_a_power_cut_with_no_salt_run(lab):
    boot_id = "cat /proc/sys/kernel/random/boot_id"
    before, address = in_pod(lab, boot_id), lab.kubectl("get service on-ctl01")["spec"]["clusterIP"]
    lab.reboot(WORKER)
    lab.wait_for(lambda: in_pod(lab, f"wget -qO- -T 5 {address}:8080") == "on-ctl01\n", PATIENCE, every=5)
    assert in_pod(lab, boot_id) not in ("", before)

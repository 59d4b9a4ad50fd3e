"""The lab itself, with no formula applied: what the other live tests take for granted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from lab import Lab, LabError
from lab.artifacts import VERSIONS
from lab.host import ARCH, CHECKOUT
from lab.machine import CGROUP_PREFIX, RUN

pytestmark = [pytest.mark.live, pytest.mark.slow]


@pytest.fixture(scope="module")
def lab(boot_lab):
    return boot_lab(masters=1, workers=1, secrets=False)


def command_line(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "lab", *arguments], cwd=CHECKOUT, capture_output=True, text=True
    )


def test_nodes_start_bare_with_their_pillar(lab):
    assert lab.run("cmp01", "systemctl is-system-running --wait").stdout == "running\n"
    assert not lab.run("cmp01", "command -v kubelet etcd || systemctl is-active containerd haproxy").ok
    assert not lab.run("cmp01", "ls /etc/containerd/config.toml || ls /var/cache/salt/minion/extmods/*/*").ok
    versions = lab.salt("*", "test.version")
    assert {node: version[:4] for node, version in versions.items()} == dict.fromkeys(
        ["cfg01", "ctl01", "cmp01"], lab.record.salt
    )
    roles = lab.salt("*", "pillar.keys", "kubernetes", check=False)
    assert sorted(roles["ctl01"]) == ["common", "master", "pool"]
    assert sorted(roles["cmp01"]) == ["common", "pool"]
    assert lab.salt("cfg01", "pillar.items") == {"cfg01": {}}


def test_the_hosts_kernel_settings_are_read_only(lab):
    assert not lab.run("cmp01", "test -w /proc/sys/vm/swappiness").ok
    assert lab.run("cmp01", "test -w /proc/sys/net/ipv4/ip_forward").ok


def test_run_passes_on_output_and_status(lab):
    done = command_line("run", "cmp01", "hostname; exit 7")
    assert (done.returncode, done.stdout) == (7, "cmp01\n")
    assert "no node cmp09" in command_line("run", "cmp09", "true").stderr
    assert lab.run("cmp01", "sleep 30", timeout=0.2).status == 124


def test_downloads_match_their_checksums_and_run(lab):
    version = VERSIONS["etcd"]
    kubelet = f"dl.k8s.io/release/v{lab.record.version}/bin/linux/{ARCH}/kubelet"
    etcd, stem = f"github.com/etcd-io/etcd/releases/download/v{version}", f"etcd-v{version}-linux-{ARCH}"
    script = f"""set -e; cd /root; get() {{ curl -fsSO {lab.mirror.url}/$1; }}
        get {kubelet}; get {kubelet}.sha256; get {etcd}/{stem}.tar.gz; get {etcd}/SHA256SUMS
        echo "$(cat kubelet.sha256)  kubelet" | sha256sum -c - SHA256SUMS
        chmod +x kubelet; ./kubelet --version; tar xf {stem}.tar.gz; {stem}/etcdutl version"""
    output = lab.run("cmp01", script, check=True).stdout
    assert f"Kubernetes v{lab.record.version}" in output
    assert f"etcdutl version: {version}" in output
    assert (lab.address("cmp01"), "GET", 200, f"/{kubelet}") in lab.mirror.requests()


def test_added_files_are_served_over_both_families(lab):
    address = lab.mirror.add("example.org/a.txt", "added")
    assert lab.run("cmp01", f"curl -f {address}").stdout == "added"
    assert (
        lab.run("cmp01", f"curl -f http://[{lab.address6('cfg01')}]:8080/example.org/a.txt").stdout == "added"
    )
    assert "404" in lab.run("cmp01", f"curl -f --path-as-is {lab.mirror.url}/../images/version").stderr


@pytest.mark.parametrize(
    ("image", "command", "expected"),
    [
        ("library/busybox:1.37", "echo hello", "hello"),
        (f"coredns/coredns:v{VERSIONS['coredns']}", "/coredns -version", f"CoreDNS-{VERSIONS['coredns']}"),
        (f"etcd:{VERSIONS['etcd']}", "etcd --version", VERSIONS["etcd"]),
        ("calico/node:v3.1.3", "cat /bin/calico-node", "sleep"),
    ],
)
def test_containerd_pulls_and_runs(lab, image, command, expected):
    lab.mirror.publish_stand_in("quay.io/calico/node:v3.1.3", ["/bin/calico-node"])
    image = f"{lab.mirror.registry.removeprefix('http://')}/{image}"
    lab.run("cmp01", f"systemctl start containerd && ctr images pull --plain-http {image}", check=True)
    assert expected in lab.run("cmp01", f"ctr run --rm {image} once {command}", check=True).stdout


def test_state_runs_report_changes_and_failures(lab):
    lab.run("cmp01", "dpkg --purge conntrack", check=True)
    lab.merge_pillar({"package": "conntrack"}, "cmp01")
    lab.write("cfg01", "/srv/salt/probe.sls", "package: {pkg.installed: [name: {{ pillar['package'] }}]}")
    assert lab.apply("cmp01", "probe", test=True).check().changed == {"cmp01": ["package"]}
    assert lab.apply("cmp01", "probe").check().changed == {"cmp01": ["package"]}
    assert lab.run("cmp01", "conntrack --version").ok
    run = lab.apply(["cmp01", "ctl01"], "probe")
    assert (run.changed, list(run.failed)) == ({}, ["ctl01"])

    lab.write("ctl01", "/srv/salt/probe.sls", "{{ pillar['id'] }}: test.fail_without_changes")
    assert lab.apply_masterless("ctl01", {"id": "local"}, "probe").failed == {"ctl01": {"local": "Failure!"}}


def test_a_node_that_is_cut_off_comes_back(lab):
    ping = "busybox ping -c 1 -W 1 ctl01"
    lab.cut_off("cmp01")
    assert not lab.run("cmp01", ping).ok
    lab.reconnect("cmp01")
    lab.wait_for(lambda: lab.run("cmp01", ping).ok, timeout=20)


def test_a_reboot_keeps_the_disk_and_a_rebuild_does_not(lab, tmp_path):
    (tmp_path / "kept").write_text("kept")
    lab.copy(tmp_path, "cmp01", "/root/folder")
    lab.run("cmp01", "ip route add blackhole 10.244.9.0/24", check=True)
    lab.reboot("cmp01")
    assert lab.read("cmp01", "/root/folder/kept") == "kept"
    assert "blackhole" not in lab.run("cmp01", "ip route").stdout
    lab.rebuild("cmp01")
    assert not lab.run("cmp01", "test -e /root/folder").ok


def test_a_node_that_reboots_comes_back_by_itself_and_one_that_halts_does_not(lab):
    boot_id = "/proc/sys/kernel/random/boot_id"
    before = lab.read("cmp01", boot_id)
    lab.run("ctl01", "systemctl poweroff")
    lab.wait_for(lambda: not lab.is_running("ctl01"), 120, "ctl01 to halt")
    lab.run("cmp01", "systemctl reboot")
    lab.wait_for(lambda: lab.read("cmp01", boot_id) != before, 60, "the next boot")
    lab.wait_for_minions(["cmp01"])
    assert not lab.is_running("ctl01")
    lab.reboot("ctl01")


@pytest.mark.soak
def test_a_bare_minion_that_is_silent_gets_a_second_start(lab):
    lab.run("cmp01", "systemctl kill --signal=STOP salt-minion", check=True)
    lab.wait_for_minions(["ctl01", "cmp01"], bare=True)
    assert lab.salt("cmp01", "test.ping") == {"cmp01": True}


def test_nodes_come_and_go(lab):
    lab.add_node("ctl02")
    assert sorted(lab.salt("ctl02", "pillar.keys", "kubernetes:common:masters")["ctl02"]) == [
        "ctl01",
        "ctl02",
    ]
    lab.remove_node("ctl02")
    assert json.loads(lab.run("cfg01", "salt-key --out=json").stdout)["minions"] == [
        "cfg01",
        "cmp01",
        "ctl01",
    ]


def test_a_lab_in_use_is_never_replaced(lab):
    with pytest.raises(LabError, match="is using the lab"):
        Lab.boot()
    lab.keep()
    with pytest.raises(LabError, match="`make down` removes it"):
        Lab.boot()
    assert lab.run("ctl01", "true").ok


def test_down_leaves_nothing_even_without_its_records(lab):
    init = Path("/proc", (RUN / "machines/ctl01/pid").read_text())
    assert (init / "ns/net").exists()
    subprocess.run(["rm", "-r", RUN / "runc", RUN / "lab.json"], check=True)
    assert command_line("down").returncode == 0
    assert not (init / "ns/net").exists()
    assert not RUN.exists()
    assert str(RUN) not in Path("/proc/self/mounts").read_text()
    assert not list(Path("/sys/fs/cgroup").rglob(f"{CGROUP_PREFIX}*"))

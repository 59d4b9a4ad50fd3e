"""The decisions behind etcd, the balancer, renewal and backups."""

import collections
import json
import subprocess
import sys
from pathlib import Path

import pytest

from _k8s_formula.base import etcd_unit
from _k8s_formula.components import balancer, maintenance, plan
from _k8s_formula.core import formats, kubeconfigs
from _k8s_formula.core.parts import Certificate, Unit
from _k8s_formula.core.paths import STATE
from _k8s_formula.daemons import renewal, sources
from _k8s_formula.host import pki, systemd
from _k8s_formula.host.facts import Facts
from tests.support import runbook
from tests.support.nodes import FILES, at, build, bundle, written
from tests.support.paths import CHECKOUT

IPV6 = {
    "common": {"masters": {"ctl01": "fd00::10"}, "service_addresses": "fd00:2::/112"},
    **at("master:network:pod_addresses", "fd00:1::/56"),
}
THREE = {"ctl01": "192.0.2.11", "ctl02": "192.0.2.12", "ctl03": "192.0.2.13"}


def master(masters=THREE, name="ctl01", overrides=None):
    return build("master", {**at("common:masters", masters), **(overrides or {})}, minion_id=name)


@pytest.mark.parametrize("part", ["etcd", "apiserver", "trust"])
def test_other_masters_leave_no_trace_in_the_servers(part):
    lists = ({"ctl01": THREE["ctl01"]}, THREE, dict(reversed(THREE.items())))
    lone, three, reordered = (plan.part(master(masters), FILES, part) for masters in lists)
    assert lone == three == reordered


def test_an_ipv6_member_has_brackets():
    files = written(build("master", IPV6))
    assert "--listen-peer-urls=https://[fd00::10]:2380" in files["/etc/default/etcd"]
    assert "ListenStream=[fd00::10]:2382" in files["/etc/systemd/system/etcd-claim.socket"]


@pytest.mark.parametrize(
    ("running", "wanted", "fault"),
    [
        (None, "3.7.1", None),
        ("3.5.21", "3.5.26", None),
        ("3.5.26", "3.5.21", None),
        ("3.5.26", "3.6.5", None),
        ("3.6.11", "3.7.0", None),
        ("3.5.21", "3.6.5", "to 3.5.26 or a later 3.5 first"),
        ("3.5.21", "3.7.0", "to 3.5.26 or a later 3.5 first"),
        ("3.5.26", "3.7.0", "go to 3.6 first"),
        ("3.6.5", "3.7.0", "to 3.6.11 or a later 3.6 first"),
        ("3.6.5", "3.5.26", "would downgrade"),
        (None, "3.5.9", "3.5.10 or later"),
        (None, "3.6", "patch release"),
    ],
)
def test_version_steps(running, wanted, fault):
    found = etcd_unit.version_fault(running, wanted)
    assert fault in found if fault else found is None


def on(disk, overrides=None):
    class Machine(Facts):
        def read(self, path):
            return disk.get(path)

        def exists(self, path):
            return path in disk

    node = master(overrides=overrides)
    node.facts = Machine()
    return node


def errors_on(disk, overrides):
    node = on(disk, overrides)
    node.findings.errors.clear()
    etcd_unit.check(node)
    return "\n".join(node.findings.errors)


def test_the_version_that_counts_is_the_one_that_last_started_on_the_data():
    stamp = {f"{STATE}/started/etcd.json": '{"/usr/local/bin/etcd": "/opt/kubernetes/etcd-v3.5.21/etcd 1 2"}'}
    wanted = at("master:etcd:version", "3.6.5")
    assert errors_on(stamp, wanted) == ""
    found = errors_on({**stamp, "/var/lib/etcd/kubernetes/member/wal": ""}, wanted)
    assert "master:etcd:version" in found
    assert "cannot follow 3.5.21" in found
    assert on({**stamp, "/var/lib/etcd/kubernetes/member/wal": ""}).etcd_version == "3.5.21"


def test_a_new_vip_is_in_the_certificate():
    node = master(overrides=at("master:apiserver:vip_address", "192.0.2.1"))
    certificates = plan.part(node, FILES, "trust").certificates
    assert [each.base.rpartition("/")[2] for each in certificates if "192.0.2.1" in each.hosts] == [
        "kubernetes-server"
    ]


def test_a_new_data_directory_must_have_the_data():
    disk = {f"{STATE}/etcd-member.json": json.dumps({"data_dir": "/old"}), "/old/member/wal": ""}
    assert "move /old/member there" in errors_on(disk, at("master:etcd:data_dir", "/new"))
    assert errors_on({**disk, "/new/member/wal": ""}, at("master:etcd:data_dir", "/new")) == ""


def test_flags_that_would_found_a_cluster_are_refused():
    flags = {"initial-cluster-state": "new", "quota-backend-bytes": 8589934592}
    found = errors_on({}, at("master:etcd:daemon_opts", flags))
    assert "daemon_opts:initial-cluster-state" in found
    assert "quota" not in found


@pytest.mark.parametrize(
    ("key", "value"), [("backup:keep", "0"), ("backup:interval", 360), ("certificates:lifetime", "0h")]
)
def test_settings_that_would_keep_nothing_or_never_rest_are_refused(key, value):
    assert f"master:{key}" in master(overrides=at(f"master:{key}", value)).findings.errors[0]


def test_masters_prefer_themselves_and_workers_spread():
    assert [balancer.preference(master(name=name))[0] for name in THREE] == list(THREE)
    workers = (build("pool", at("common:masters", THREE), minion_id=f"cmp{n}") for n in range(60))
    shares = collections.Counter(balancer.preference(worker)[0] for worker in workers)
    assert all(10 <= shares[name] <= 30 for name in THREE)


def test_the_balancers_token_stays_out_of_states():
    files = plan.part(master(), FILES, "balancer").files
    assert [file.secret for file in files if bundle()["cluster"]["kube_proxy_token"] in file.contents] == [
        True
    ]


@pytest.mark.parametrize(
    ("lifetime", "turns"),
    [
        ("8760h", ["*:00:00", "*:20:00", "*:40:00"]),
        ("2h", ["*:00/10:00", "*:03/10:20", "*:06/10:40"]),
        ("5m", ["*:00/1:00", "*:00/1:20", "*:00/1:40"]),
    ],
)
def test_masters_take_turns(lifetime, turns):
    nodes = (master(name=name, overrides=at("master:certificates:lifetime", lifetime)) for name in THREE)
    assert [maintenance.calendar(node) for node in nodes] == [f"{turn} UTC" for turn in turns]


def test_renewal_goes_on_without_backups():
    config = written(master(overrides=at("master:backup:enabled", "false")))[
        "/etc/kubernetes/maintenance.json"
    ]
    assert json.loads(config)["backups"] is None
    assert json.loads(config)["certificates"]


@pytest.fixture
def wanted(tmp_path):
    for suffix, text in zip(("crt", "key"), pki.new_ca("test"), strict=True):
        (tmp_path / f"ca.{suffix}").write_text(text)
    return Certificate(
        f"{tmp_path}/leaf", f"{tmp_path}/ca", "leaf", hosts=["a.example", "fd00::1", "192.0.2.1"]
    )


@pytest.mark.parametrize(
    ("issued", "fault", "by_timer"),
    [
        ({"hosts": ["192.0.2.1", "fd00:0:0:0:0:0:0:1", "a.example"]}, None, False),
        ({"lifetime": "3000h"}, None, False),
        ({"lifetime": "120h"}, "it expires soon", True),
        ({"lifetime": "0s"}, "it expires soon", True),
        ({"lifetime": "9000h"}, "its lifetime was shortened", False),
        ({"hosts": ["a.example"]}, "its names changed", False),
    ],
)
def test_what_renews_a_certificate(wanted, issued, fault, by_timer):
    pki.issue(wanted._replace(**issued))
    assert pki.fault(wanted) == fault
    assert bool(list(renewal.renew([wanted]))) == by_timer
    assert pki.fault(wanted) == (None if by_timer else fault)


def test_the_timer_writes_the_kubeconfig_that_a_run_would(wanted, tmp_path):
    def exported():
        user = kubeconfigs.certificate(wanted.base)
        return formats.as_yaml(kubeconfigs.self_contained("c", "a", "b", f"{wanted.ca}.crt", user))

    file = tmp_path / "admin-kube-config"
    pki.issue(wanted)
    file.write_text(exported())
    pki.issue(wanted)
    assert list(renewal.embed(str(file), f"{wanted.base}.crt"))
    assert file.read_text() == exported()


def test_the_timer_restarts_each_running_reader_once_and_a_run_then_does_not(tmp_path, monkeypatch):
    restarted, stopped = [], set()

    def systemctl(verb, *arguments):
        if verb == "restart":
            restarted.append(arguments[0])
        state = "inactive" if arguments[-1] in stopped else "active"
        return f"LoadState=loaded\nActiveState={state}\nUnitFileState=enabled\nNeedDaemonReload=no"

    monkeypatch.setattr(systemd, "_systemctl", systemctl)
    for module in (systemd, renewal):
        monkeypatch.setattr(module, "STATE", str(tmp_path))
    certificate, flags = (str(tmp_path / name) for name in ("leaf.crt", "flags"))
    units = [Unit("reader", [certificate, flags]), Unit("stopped", [certificate]), Unit("other", [flags])]
    for unit in units:
        systemd.run(unit, {"service": "started"})
    restarted.clear()
    stopped.add("stopped")
    for path in (certificate, flags):
        Path(path).write_text("new")
    for _ in range(2):
        list(renewal.restart_readers([certificate]))
    assert restarted == ["reader"]
    assert systemd.changes(units[0]) == {}


def test_days_left(wanted):
    pki.issue(wanted._replace(lifetime="120h"))
    left = renewal.days_left([f"{wanted.base}.crt", f"{wanted.base}.key", "/nowhere"])
    assert left == {f"{wanted.base}.crt": pytest.approx(5, abs=0.01)}


def test_the_timers_program_runs_from_its_own_files_and_a_failed_job_spares_the_other(tmp_path, wanted):
    for name, text in sources.sources("upkeep").items():
        (tmp_path / name).write_text(text)
    backups = maintenance.backups(master())._replace(directory=str(tmp_path), tls=["/nowhere"] * 3)
    config = {"certificates": [wanted._asdict()], "backups": backups._asdict(), "patience": 0}
    (tmp_path / "config.json").write_text(json.dumps(config))
    command = [sys.executable, "-E", "k8s_upkeep.py", "config.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == [
        "renewal failed",
        "backup failed",
    ]


@pytest.mark.parametrize("page", [page.stem for page in sorted((CHECKOUT / "docs/runbooks").glob("*.rst"))])
def test_the_live_tests_follow_every_section_with_commands(page):
    live = "".join(file.read_text() for file in (CHECKOUT / "tests/live").glob("test_*.py"))
    titles = [title for title, text in runbook.sections(page).items() if "code-block:: console" in text]
    assert titles
    assert [title for title in titles if f'"{page}", "{title}"' not in live] == []

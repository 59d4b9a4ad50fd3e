"""The renewal of a master's certificates between Salt runs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from _k8s_formula.core import formats, kubeconfigs
from _k8s_formula.core.parts import Certificate, Unit
from _k8s_formula.credentials import pki
from _k8s_formula.daemons import renewal
from _k8s_formula.etcd.snapshots import Backups
from _k8s_formula.units import systemd
from tests.support.nodes import install_daemon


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
    ca = Path(f"{wanted.ca}.crt").read_text()
    pki.issue(wanted._replace(**issued))
    assert pki.fault(wanted, ca) == fault
    assert bool(list(renewal.renew([wanted]))) == by_timer
    assert pki.fault(wanted, ca) == (None if by_timer else fault)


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
    monkeypatch.setattr(systemd, "STATE", str(tmp_path))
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


def test_days_left_leaves_out_what_is_not_a_certificate(wanted):
    pki.issue(wanted._replace(lifetime="120h"))
    left = renewal.days_left([f"{wanted.base}.crt", f"{wanted.base}.key", "/nowhere"])
    assert left == {f"{wanted.base}.crt": pytest.approx(5, abs=0.01)}


def test_the_certificates_that_kubespray_has_left_are_not_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(renewal, "SSL", f"{tmp_path}/ssl")
    monkeypatch.setattr(renewal, "_KUBELET_PKI", f"{tmp_path}/kubelet")
    (tmp_path / "ssl").mkdir()
    paths = [f"{tmp_path}/ssl/{name}.crt" for name in ("admin", "apiserver")]
    for path in paths:
        Path(path).touch()
    assert renewal.on_disk() == paths
    (tmp_path / "pki").symlink_to("ssl")
    assert renewal.on_disk() == paths[:1]


def test_the_timers_program_runs_from_its_own_files_and_a_failed_job_spares_the_other(tmp_path, wanted):
    install_daemon("maintenance", tmp_path)
    backups = Backups(str(tmp_path), 1, 3600, "/nowhere", "https://etcd.invalid", ["/nowhere"] * 3, [])
    config = {"certificates": [wanted._asdict()], "backups": backups._asdict(), "patience": 0}
    (tmp_path / "config.json").write_text(json.dumps(config))
    command = [sys.executable, "-E", "start.py", "config.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == [
        "renewal failed",
        "backup failed",
    ]

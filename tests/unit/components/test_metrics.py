"""What common:metrics changes on a node."""

import json
import os
import re
import subprocess
import sys

import pytest
import salt.utils.yaml

from _k8s_formula.addons import network_policies
from _k8s_formula.components import exporter, maintenance, open_ports
from _k8s_formula.credentials import api_servers, trust
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.host.facts import Facts
from _k8s_formula.units import owned
from _k8s_formula.validation import loader, stored
from tests.support.nodes import at, build, bundle, install_daemon, tree, written
from tests.support.paths import CHECKOUT
from tests.unit.components.planned import Planned, default

SETTINGS = "/etc/kubernetes/status-settings.json"
COPY_TO = {"path": "bucket", "password": "hunter2-hunter2", "remote": {"type": "s3", "key": "hunter3"}}


def on(rest=None, **keys):
    return {"common": {"metrics": {"enabled": True, **keys}}, **(rest or {})}


def listeners(planned):
    return [
        planned.flags("etcd")["listen-metrics-urls"],
        planned.flags("kube-scheduler")["bind-address"],
        planned.units["kube-controller-manager"].ready,
        planned.configuration("kube-proxy").get("metricsBindAddress"),
    ]


def test_by_default_everything_stays_on_loopback_and_there_is_no_exporter():
    master = default("master")
    assert listeners(master) == ["http://127.0.0.1:2381", "127.0.0.1", "tcp://127.0.0.1:10257", None]
    assert not [path for path in master.files if "exporter" in path or "metrics" in path]
    off = build("master", on(enabled="false", scrapers="2001:db8::1"))
    assert not (off.common.metrics.enabled or owned.has_any(off.facts, "exporter"))
    assert open_ports.needs(off) == open_ports.needs(build("master"))


def test_a_run_without_the_key_loads_only_its_declaration():
    script = (
        "import sys; from _k8s_formula.functions import converge, sls; from tests.support import nodes; "
        "nodes.written(nodes.build('master')); converge.open_ports.needs(nodes.build('master')); "
        "print(*sys.modules)"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    ours = r"_k8s_formula.*\.(metrics|exporter|scrap\w+|stored|refusal|last_operation|cluster_status)"
    assert {name for name in loaded if re.fullmatch(ours, name)} == {
        "_k8s_formula.addons.metrics",
        "_k8s_formula.pillar.schema.metrics",
    }


def test_the_programs_listen_on_the_nodes_address_and_keep_their_readiness_checks():
    master = Planned("master", on())
    assert listeners(master) == [
        "http://127.0.0.1:2381,http://192.0.2.11:2381",
        "192.0.2.11",
        "tcp://192.0.2.11:10257",
        "192.0.2.11:10249",
    ]
    assert master.units["etcd"].ready == default("master").units["etcd"].ready
    worker = Planned("pool", on({"pool": {"address": "2001:db8::5", "proxy": {"daemon_opts": {"v": 3}}}}))
    assert worker.flags("kube-proxy")["metrics-bind-address"] == "2001:db8::5"
    assert worker.units["kube-status-exporter"].ready == "http://[2001:db8::5]:10270/metrics"


@pytest.mark.parametrize(("version", "plain"), [("1.12.10", "192.0.2.11"), ("1.15.4", "127.0.0.1")])
def test_the_port_without_a_login_opens_only_where_there_is_no_other(version, plain):
    planned = Planned("master", at("common", {"version": version, "metrics": {"enabled": True}}))
    assert planned.flags("kube-scheduler")["address"] == plain


@pytest.mark.parametrize(
    ("role", "ports", "further"),
    [("pool", "10249 10270", ""), ("master", "2381 10249 10257 10259 10270", "6443")],
)
def test_the_firewall_opens_the_metrics_to_nodes_pods_and_scrapers_and_nothing_else(role, ports, further):
    needs = open_ports.needs(build(role, on(scrapers="198.51.100.7")))
    added = set(needs.openings) - set(open_ports.needs(build(role)).openings)
    inside = {("tcp", port, source) for port in ports.split() for source in ("nodes", "10.244.0.0/16")}
    assert added == inside | {("tcp", port, "198.51.100.7") for port in f"{ports} {further}".split()}


def test_a_taken_port_is_refused_and_an_override_is_named():
    (error,) = build("pool", on(port="10249")).findings.errors
    assert error == "kubernetes:common:metrics:port: 10249 is the port of kube-proxy"
    node = build("master", on(at("master:scheduler:daemon_opts:bind-address", "127.0.0.1")))
    assert "bind-address: overrides kubernetes:common:metrics" in str(node.findings.warnings)


def test_the_alerts_link_to_the_sites_copy_of_the_manual():
    files = written(build("master", on(manual_url="https://git.example.org/docs/")))
    assert "runbook_url: https://git.example.org/docs/runbooks/renewal.rst" in files[exporter._RULES]


def test_the_exporters_settings_hold_no_secret_and_their_change_restarts_nothing():
    planned = Planned("master", on(at("master:backup:copy_to", COPY_TO)))
    text = planned.files[SETTINGS].contents
    assert not [
        word for word in ("hunter", "PRIVATE", bundle()["cluster"]["kube_proxy_token"]) if word in text
    ]
    assert SETTINGS not in planned.units["kube-status-exporter"].reads
    assert maintenance.copy_place(stored.load(json.loads(text))).path == "bucket"


def settings_in_a_run(waypoint=None):
    pillar = {"kubernetes": tree("master", on()), "kubernetes_step": {"waypoint": waypoint}}
    node = loader.for_a_run(pillar, Facts("ctl01.example.org", addresses=("192.0.2.11",)))
    return written(node)[SETTINGS]


def test_the_last_hop_of_an_upgrade_writes_the_settings_of_a_plain_run():
    assert settings_in_a_run({"version": "1.34.3", "etcd": "3.5.16"}) == settings_in_a_run()


@pytest.mark.parametrize(
    ("waypoint", "is_held"),
    [
        (None, False),
        ({"version": "1.34.3", "etcd": None, "emulated": "1.33.4"}, True),
        ({"version": "1.33.4", "etcd": None, "held": True}, True),
        ({"version": "1.33.4", "etcd": None, "back": True}, True),
        ({"version": "1.34.3", "etcd": None, "back": True}, False),
    ],
)
def test_the_exporter_knows_of_a_paused_a_waiting_and_a_reverted_upgrade(waypoint, is_held):
    assert bool(stored.load(json.loads(settings_in_a_run(waypoint))).held) == is_held


def what_status_reads(node):
    return (
        (node.name, node.is_master, node.is_node, node.masters, node.runs_etcd, trust.joins(node)),
        (api_servers.urls(node), etcd_unit.local_member(node), network_policies.cure(node)),
        (node.master.backup, node.master.backup.given, node.master.certificates),
    )


@pytest.mark.parametrize(
    "file", sorted((CHECKOUT / "tests/pillar").glob("*.sls")), ids=lambda file: file.stem
)
def test_the_exporter_sees_the_node_that_salt_does(file):
    node = loader.build(
        salt.utils.yaml.safe_load(file.read_text()), Facts("ctl01.x", addresses=("192.0.2.9",))
    )
    assert what_status_reads(stored.load(json.loads(json.dumps(stored.dump(node))))) == what_status_reads(
        node
    )


def test_the_exporter_runs_from_its_own_copy_without_salt(tmp_path):
    launcher = install_daemon("status.exporter", tmp_path)
    script = f"{launcher.read_text().splitlines()[0]}\nimport sys\nassert 'salt' not in sys.modules"
    subprocess.run([sys.executable, "-E", "-B", "-c", script], cwd=tmp_path, check=True)

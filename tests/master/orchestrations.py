"""The orchestrations on a real salt master, with minions that have never synced and run no services.

tests/offline/test_orchestrations.py runs this file, in a throwaway root of its own.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

MINION = {"master": "127.0.0.1", "enable_fqdns_grains": False, "grains": {"noservices": True}}
PILLARS = {
    "top": "base: {'c*': [common, cluster], 'ctl*': [masters, master], 'cmp*': [pool], 'web*': [other]}",
    "common": "kubernetes: {common: {version: 1.34.3, masters: {ctl01: 192.0.2.10}}}",
    "master": "kubernetes: {master: {enabled: true}}",
    "pool": "kubernetes: {pool: {enabled: true, address: 192.0.2.101}}",
    "other": "kubernetes: {pool: {enabled: false}}",
}
HOSTILE = "x\n- {{ 7 * 7 }}: 'or * \"ü"


@pytest.fixture(scope="module")
def pillars(tmp_path_factory):
    return tmp_path_factory.mktemp("pillar")


@pytest.fixture(scope="module")
def master(salt_factories, pillars):
    assert Path("/run/throwaway").is_dir(), "this would apply states to the machine: use make test"
    overrides = {
        "interface": "127.0.0.1",
        "worker_threads": 3,
        "timeout": 120,
        "file_roots": {"base": ["/srv/formula"]},
        "pillar_roots": {"base": [str(pillars)]},
        "reactor": [{"k8s/install": ["salt://kubernetes/reactor/compute_install.sls"]}],
    }
    daemon = salt_factories.salt_master_daemon("cfg02", defaults={"open_mode": True}, overrides=overrides)
    minions = [
        daemon.salt_minion_daemon(name, defaults={"open_mode": True}, overrides=MINION)
        for name in ("ctl01.example.org", "cmp01.example.org", "web01.example.org")
    ]
    with daemon.started(start_timeout=180), minions[0].started(start_timeout=180):  # noqa: SIM117
        with minions[1].started(start_timeout=180), minions[2].started(start_timeout=180):
            # Only now, so that the minions' cached pillar is stale.
            make = f"import k8s_pki; k8s_pki.secrets({str(pillars)!r})"
            subprocess.run([sys.executable, "-B", "-c", make], cwd="/srv/formula/_modules", check=True)
            for name, text in PILLARS.items():
                (pillars / f"{name}.sls").write_text(text)
            yield daemon


def orchestrate(master, name, **arguments):
    """State id -> result, in order."""
    run = master.salt_run_cli(timeout=600).run(
        "state.orchestrate", f"kubernetes.orchestrate.{name}", **arguments
    )
    (states,) = run.data["data"].values()
    assert isinstance(states, dict), states
    return {
        state["__id__"]: state for state in sorted(states.values(), key=lambda state: state["__run_num__"])
    }


def test_deploy_finds_the_enabled_nodes_and_a_dry_run_writes_nothing(master):
    steps = orchestrate(master, "deploy", test=True)

    assert list(steps) == ["Check the cluster", "Apply ctl01", "Apply cmp01", "Await cmp01"]
    assert [step["result"] for step in steps.values()] == [None, None, None, True], steps
    assert not Path("/etc/kubernetes/kubelet.yaml").exists()


def test_a_misspelt_option_stops_the_run_before_it_starts(master):
    steps = orchestrate(master, "upgrade", pillar={"target": "ctl*", "upgrade": {"bacth": 2}})

    assert list(steps) == ["Check the cluster"]
    assert "did you mean batch?" in json.dumps(steps)


def test_the_last_master_is_not_removed(master):
    pillar = {"target": "ctl*", "remove_node": {"name": "CTL01", "confirm": True}}

    assert (
        "No master other than ctl01"
        in orchestrate(master, "remove_node", pillar=pillar)["Nothing was done"]["comment"]
    )


def test_an_originator_is_a_name_and_never_a_pattern(master):
    steps = orchestrate(master, "compute_upgrade", pillar={"event_originator": "cmp*"})

    assert list(steps) == ["Nothing was done"]


def test_an_event_installs_its_sender_and_its_data_stays_text(master, salt_factories):
    start = time.time()
    master.salt_cli(timeout=180).run(
        "event.send", "k8s/install", data={"note": HOSTILE}, minion_tgt="cmp01.example.org"
    )

    found = salt_factories.event_listener.wait_for_events(
        [(master.id, "salt/run/*/ret")], after_time=start, timeout=300
    )
    (event,) = found.matches
    assert event.data["fun_args"][0]["pillar"]["event_data"]["note"] == HOSTILE
    assert event.data["return"]["retcode"] == 0, event.data["return"]
    assert "--hostname-override=cmp01" in Path("/etc/default/kubelet").read_text()

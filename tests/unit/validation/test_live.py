"""The checks that start a program or ask the cluster, and that building the settings does neither."""

import subprocess
from types import SimpleNamespace

import pytest

from _k8s_formula import minion
from _k8s_formula.api import skew
from _k8s_formula.core.errors import Refused
from _k8s_formula.credentials import api_servers, encryption
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import live
from tests.support.nodes import at, build, tree


@pytest.fixture
def cluster(monkeypatch):
    """A cluster with one API server, which counts how often it is asked."""
    state = SimpleNamespace(version="1.34.3", kubelets={}, asked=0)

    def listening(node):
        state.asked += 1
        return [object()]

    monkeypatch.setattr(api_servers, "listening", listening)
    monkeypatch.setattr(skew, "served", lambda clients: [state.version])
    monkeypatch.setattr(skew, "kubelets", lambda client: dict(state.kubelets))
    monkeypatch.setattr(encryption, "installed", encryption.wanted)
    return state


def errors(role, overrides=None, **facts):
    node = build(role, overrides, **facts)
    live.check(node)
    return node.findings.errors


def test_building_the_settings_asks_no_cluster_and_starts_no_program(cluster, monkeypatch):
    def start(command, **options):
        raise OSError(f"started {command[0]}")

    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(Facts, "has_command", lambda self, name: True)

    node = build("master")
    assert (node.findings.errors, cluster.asked) == ([], 0)

    live.check(node)
    assert cluster.asked == 1


def test_a_minion_runs_the_live_checks(cluster, monkeypatch):
    cluster.version = "1.33.4"
    monkeypatch.setattr(minion, "__pillar__", {"kubernetes": tree("pool")})
    monkeypatch.setattr(minion, "__context__", {})
    monkeypatch.setattr(minion, "__opts__", {"cachedir": "/var/cache/salt/minion"})
    monkeypatch.setattr(minion.facts, "gather", lambda *_: Facts("cmp01"))

    with pytest.raises(Refused, match="breaks the skew policy"):
        minion.valid_node()


def test_a_worker_may_not_get_ahead_of_the_api_server(cluster):
    cluster.version = "1.33.4"

    (error,) = errors("pool", installed_version="1.33.4")

    assert error.startswith("kubernetes:common:version: breaks the skew policy: a kubelet 1.34.3 may not")


def test_a_master_may_not_leave_another_nodes_kubelet_behind(cluster):
    cluster.kubelets = {"ctl01": "1.30.0", "cmp01": "1.30.0", "cmp02": "1.33.4"}

    (error,) = errors("master", installed_version="1.33.4")

    assert "cmp01: a kubelet 1.30.0" in error


@pytest.mark.parametrize(
    ("overrides", "installed"),
    [({}, "1.34.1"), (at("master:verbosity", "high"), None), (at("common:version", "1.99.0"), None)],
    ids=["same minor", "invalid value", "unknown release"],
)
def test_the_cluster_is_not_asked_without_need(cluster, overrides, installed):
    errors("master", overrides, installed_version=installed)

    assert cluster.asked == 0


@pytest.mark.parametrize("installed", [None, "1.34.1"])
@pytest.mark.parametrize(("version", "refused"), [("1.5.9", True), ("1.6.0", False), ("2.1.4", False)])
def test_a_new_kubelet_needs_a_containerd_with_cri_v1(cluster, installed, version, refused):
    found = errors("pool", containerd=version, installed_version=installed)
    assert ["lacks the CRI v1" in error for error in found] == [True] * refused


def test_an_old_containerd_is_no_obstacle_if_the_pillar_names_its_replacement(cluster):
    assert errors("pool", at("common:containerd:version", "2.1.9"), containerd="1.5.9") == []

"""How the runner uses the identities and histories of clusters, and lists what can be restored."""

import time

import pytest

from _k8s_formula.runner import clusters, snapshots
from _k8s_formula.runner.journal import Journal


def member(minion, identity, masters=(), **fields):
    """A node of an MCP model, all of which have the same CA and the same domain."""
    return {
        "minion": minion,
        "name": minion.partition(".")[0],
        "master": minion.startswith("ctl"),
        "cluster": "kubernetes",
        "identity": identity,
        "history": None,
        "trust": "domain cluster.local",
        "control_plane": ["domain cluster.local"],
        "masters": list(masters),
        **fields,
    }


def grouped(*nodes):
    return [[node["minion"] for node in cluster.nodes] for cluster in clusters.group(nodes, {})]


def test_identities_tell_clusters_apart_whose_pillars_look_alike():
    nodes = [member(f"{name}.{site}", site) for name in ("ctl01", "ctl02", "cmp01") for site in "ab"]
    assert grouped(*nodes) == [[f"{name}.{site}" for name in ("ctl01", "ctl02", "cmp01")] for site in "ab"]


@pytest.mark.parametrize("identity", [None, "empty"])
def test_a_listed_master_stays_in_its_cluster_when_it_is_new_or_has_founded_another(identity):
    assert grouped(member("ctl01", "a", ["ctl01", "ctl03"]), member("ctl03", identity, ["ctl03"])) == [
        ["ctl01", "ctl03"]
    ]


def test_a_cluster_that_was_restored_elsewhere_is_another_one():
    nodes = [member(f"ctl01.{site}", "a", control_plane=[site]) for site in ("live", "staging")]
    assert grouped(*nodes) == [["ctl01.live"], ["ctl01.staging"]]


@pytest.mark.parametrize(("history", "skipped"), [("a/1", ["cmp01"]), ("a/2", [])])
def test_an_operation_is_not_resumed_in_another_history(tmp_path, history, skipped):
    journal = Journal(str(tmp_path))
    same = {
        "operation": "reboot",
        "command": "salt-run k8s.reboot",
        "user": "root",
        "cluster": "k",
        "step": "",
    }
    stopped = {
        **same,
        "id": "1",
        "keys": ["k"],
        "began": time.time(),
        "result": "stopped",
        "work": "reboot",
        "finished": ["cmp01"],
    }
    journal.save({**stopped, "histories": ["a/1"]})
    assert journal.finished_before({**stopped, "id": "2", "histories": [history]}) == skipped


def test_each_snapshot_is_listed_once_with_every_place_that_has_it():
    new = {"taken": "noon", "cluster": "a", "release": "1.34.3", "objects": 321}
    copies = [{"path": "ctl09/etcd-1.db", "cluster": "unknown"}, {**new, "path": "ctl01/etcd-2.db"}]
    first = member("ctl01", "a", snapshots=[{**new, "path": "/backups/etcd-2.db"}], copies=copies)
    others = [member("ctl02", "a", snapshots=[], copies=copies), member("ctl03", None)]
    (cluster,) = clusters.group([first, *others], {"ctl03": "it does not answer"})
    assert list(snapshots.lines([snapshots.of(cluster)]))[:-1] == [
        "kubernetes (a):",
        "  TAKEN  CLUSTER  RELEASE  OBJECTS  WHERE       SNAPSHOT",
        "  -      unknown  -        -        copy        etcd-1.db",
        "  noon   a        1.34.3   321      ctl01,copy  etcd-2.db",
        "  ctl03: it does not answer",
    ]

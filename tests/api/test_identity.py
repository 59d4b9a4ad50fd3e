"""A cluster's identity, as a real API server gives it to nodes and leaves it in snapshots."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from _k8s_formula import migrations
from _k8s_formula.api import identity
from _k8s_formula.api.client import Client
from _k8s_formula.components import access
from _k8s_formula.core import programs, records
from _k8s_formula.core.errors import Refused
from _k8s_formula.daemons import own_cluster
from _k8s_formula.etcd import copies, database, restore, snapshots
from _k8s_formula.host.facts import Facts
from _k8s_formula.status import former_cluster
from lab import wait_for
from lab.artifacts import binaries
from tests.support import released
from tests.support.control_plane import ControlPlane
from tests.support.etcd_masters import masters
from tests.support.nodes import FILES, at, build

# How each released formula takes a snapshot.
TAKE = {"0d2946d": "import k8s_backup as it", "51751ee": "from _k8s_formula.etcd import snapshots as it"}


@pytest.fixture(scope="module", params=["1.34.3", "1.15.4"])
def plane(request, tmp_path_factory):
    tokens = {"kubelet": ("system:node:cmp01", "system:nodes")}
    with ControlPlane(request.param, tmp_path_factory.mktemp("plane"), tokens=tokens) as plane:
        plane.uid = plane.get("namespace", "kube-system")["metadata"]["uid"]
        plane.snapshot = str(plane.folder / "saved.db")
        save = [binaries("etcd") / "etcdctl", f"--endpoints={plane.etcd}", "snapshot", "save", plane.snapshot]
        subprocess.run(save, check=True, capture_output=True)
        yield plane


def master(directory, **backup):
    return build("master", at("master:backup", {"directory": str(directory), **backup}))


def test_a_database_shows_what_etcd_itself_finds_in_it(plane, tmp_path):
    with masters(tmp_path, 1) as (member,):
        restore.stage(member.local, str(binaries("etcd")), plane.snapshot)
        restore.install(member.local)
        member.converge()
        count = json.loads(member.etcdctl("get", "", "--from-key", "--limit=1", "-wjson"))["count"]
    contents = database.read(plane.snapshot)
    assert (contents.cluster, contents.objects) == (plane.uid, count)
    assert (
        contents.revision == snapshots.restore(binaries("etcd"), plane.snapshot, f"{tmp_path}/x")["revision"]
    )


def test_a_node_holds_its_kubelet_while_the_api_is_of_another_cluster(plane, tmp_path, monkeypatch):
    config = yaml.safe_load(plane.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = "kubelet"
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    kubelet, admin, node, commands = (
        Client(tmp_path / "kubeconfig"),
        Client(plane.kubeconfig),
        master(tmp_path),
        [],
    )
    monkeypatch.setattr(identity, "RECORD", f"{tmp_path}/cluster.json")
    for module in (own_cluster, former_cluster):
        monkeypatch.setattr(module, "KUBELET_HELD", f"{tmp_path}/held")
    monkeypatch.setattr(own_cluster, "ETCD_MEMBER_RECORD", f"{tmp_path}/absent")

    own_cluster.identity_step(kubelet, "cmp01")
    assert identity.recorded() is None
    objects = [item for item in access.part(node, FILES).objects[0].present if "identity" in str(item)]
    plane.kubectl("create", "-f-", input=yaml.safe_dump_all(objects))
    wait_for(lambda: own_cluster.identity_step(kubelet, "cmp01") and identity.recorded() == plane.uid, 30)
    assert former_cluster.held_kubelet() == former_cluster.problems(node, admin) == []

    monkeypatch.setattr(
        programs, "run", lambda *words, **_: commands.append(words) or programs.Finished(0, "", "")
    )
    identity.record("former")
    for _ in range(2):
        own_cluster.check_identity(kubelet, "cmp01")
    assert (commands[-1], identity.recorded()) == (("systemctl", "stop", "kubelet"), "former")
    assert "cmp01 belongs to the cluster former" in former_cluster.held_kubelet()[0]
    assert "are calling this one: cmp01" in former_cluster.problems(node, admin)[0]

    os.unlink(identity.RECORD)
    own_cluster.check_identity(kubelet, "cmp01")
    admin.create("/api/v1/nodes", {"metadata": {"name": "cmp01"}})
    assert commands[-1] == ("systemctl", "start", "kubelet")
    assert former_cluster.held_kubelet() == former_cluster.problems(node, admin) == []


@pytest.mark.parametrize(("year", "ignored", "count"), [(2001, [], 1), (2001, ["other"], 0), (2999, [], 0)])
def test_a_backup_from_before_the_cluster_was_founded_is_a_problem(plane, tmp_path, year, ignored, count):
    for name, cluster in (("etcd-1.db", "other"), ("etcd-2.db", plane.uid)):
        (tmp_path / name).touch()
        metadata = {"sha256": "", "cluster": cluster, "taken": f"{year}-01-01T00:00:00+00:00"}
        (tmp_path / f"{name}.json").write_text(json.dumps(metadata))
    found = former_cluster.problems(master(tmp_path, ignore_clusters=ignored), Client(plane.kubeconfig))
    assert ["created after the cluster other" in line for line in found] == [True] * count


@pytest.mark.parametrize("commit", TAKE)
def test_the_backups_of_a_released_formula_get_their_identity_and_restore(
    plane, commit, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "defpath", str(binaries("rclone")))
    monkeypatch.setattr(records, "FORMAT_RECORD", f"{tmp_path}/format.json")
    monkeypatch.setattr(migrations, "RELEASES", str(tmp_path))
    here, tools = tmp_path / "backups", str(binaries("etcd"))
    (tmp_path / "tree").mkdir()
    place = copies.Place({"type": "local"}, f"{tmp_path}/far", "word", 2, "ctl01", {}, f"{tmp_path}/metrics")
    with masters(tmp_path, 1) as (member,):
        restore.stage(member.local, tools, plane.snapshot)
        restore.install(member.local)
        member.converge()
        fields = (str(here), 2, 3600, tools, member.local.client_url, tuple(member.local.tls), [])
        script = f"{TAKE[commit]}\nfor _ in range(2): it.take(it.Backups(*{fields}))"
        modules = released.extract(tmp_path / "tree", commit) / "_modules"
        subprocess.run([sys.executable, "-E", "-c", script], cwd=modules, check=True)
        copies._rclone(place, "copy", str(here), "copies:ctl01")  # as that formula copied them
        lost, kept = snapshots.proven(str(here))
        assert "cluster" not in kept
        os.unlink(lost["path"])

        node = master(here)
        node.facts = Facts(on_disk=True)
        assert f"{kept['path']}.json" in migrations.migrate(node, test=False)
        assert [item["cluster"] for item in snapshots.proven(str(here))] == [plane.uid]
        assert [item["cluster"] for item in copies.described(place)] == ["unknown"] * 2
        assert copies.send(place, str(here)) == []
        assert [item["cluster"] for item in copies.described(place)] == [plane.uid] * 2

        fetched = copies.fetch(place, f"ctl01/{Path(lost['path']).name}", f"{tmp_path}/fetched")
        assert restore.stage(member.local, tools, fetched)["revision"] == lost["revision"]


@pytest.mark.parametrize("where", ["a bare snapshot", "a copy"])
def test_a_backup_keeps_a_cluster_from_being_founded_until_it_is_ignored(plane, where, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "defpath", str(binaries("rclone")))
    copy_to = {"remote": {"type": "local"}, "path": f"{tmp_path}/far", "password": "word"}
    folder = tmp_path / ("backups" if where == "a bare snapshot" else "lost")
    node, warnings = master(tmp_path / "backups", copy_to=copy_to), []
    former_cluster.require_none(node, warnings)

    folder.mkdir()
    file = folder / "etcd-20260101T000000.000000Z-manual.db"
    file.write_bytes(Path(plane.snapshot).read_bytes())
    if where == "a copy":
        Path(f"{file}.json").write_text(
            json.dumps({"sha256": snapshots.sha256(str(file)), "label": "manual", "cluster": plane.uid})
        )
        place = copies.Place(**copy_to, keep=1, master="ctl09", proxy={}, metrics_file=f"{tmp_path}/metrics")
        copies.send(place, str(folder))
    with pytest.raises(Refused, match=rf"salt-run k8s\.restore.*add {plane.uid} to .*ignore_clusters"):
        former_cluster.require_none(node, warnings)
    former_cluster.require_none(
        master(tmp_path / "backups", copy_to=copy_to, ignore_clusters=plane.uid), warnings
    )
    assert warnings == []

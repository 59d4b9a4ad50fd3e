"""A cluster that the released formula built goes on under the checkout, and follows a later update too.

The tests run in order on one lab. No minion is ever restarted.
"""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.support import released, rotation, runbook, tenants
from tests.support.cluster import invocations, is_ready, node_object, pod_on, wait_for_exec
from tests.support.paths import CHECKOUT
from tests.support.released import LIBRARY

pytestmark = pytest.mark.slow

NODES = ["ctl01", "cmp01"]
# The units that run the formula's own Python, each with its folder below LIBRARY.
DAEMONS = {
    ("ctl01", "kube-addon-manager.service"): "reconciler",
    ("ctl01", "kube-node-agent.service"): "agent",
    ("cmp01", "kube-node-agent.service"): "agent",
}
# It restarts once, for Pod Security.
API_SERVER = ("ctl01", "kube-apiserver.service")
ADDONS = "/etc/kubernetes/addons"
ROLE = "node-role.kubernetes.io/"
WORD = "kept"
# Each lookup gets one attempt, so that a lost query shows.
LOOKUPS = """
until [ -e /tmp/stop ]; do
  nslookup -type=a -retry=1 -timeout=3 kubernetes.default.svc.cluster.local. >/dev/null; echo $?; sleep 0.1
done >/tmp/lookups 2>&1 &
"""


def config_maps(*names):
    declared = {name: {"namespace": "default", "create": True, "data": {"name": name}} for name in names}
    return {"kubernetes": {"control": {"configmap": declared}}}


def drop_in(lab, name):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}}
    lab.write("ctl01", f"{ADDONS}/{name}.json", json.dumps(manifest))


def config_map_versions(lab):
    items = lab.kubectl("get configmaps")["items"]
    return {item["metadata"]["name"]: item["metadata"]["resourceVersion"] for item in items}


def labels(lab, node):
    return node_object(lab, node)["metadata"]["labels"]


def secret_word(lab):
    return base64.b64decode(lab.kubectl("get secret precious")["data"]["word"]).decode()


def pods(lab):
    """The uid of each pod, with the id, the restart count and the state of each of its containers."""
    return {
        pod["metadata"]["uid"]: [
            (container.get("containerID"), container["restartCount"], container["state"])
            for container in pod["status"].get("containerStatuses", [])
        ]
        for pod in lab.kubectl("get pods")["items"]
    }


def containers(lab):
    """The processes of the users' pods. A pod's status would show a restart only a little later."""
    ours = """containers list -q 'labels."io.kubernetes.pod.namespace"==default'"""
    listing = f"ctr --namespace k8s.io tasks list | grep -Ff <(ctr --namespace k8s.io {ours})"
    rows = {node: lab.run(node, listing, check=True).stdout.splitlines() for node in NODES}
    # The width of a column follows the other pods' process ids.
    return {node: sorted(map(str.split, lines)) for node, lines in rows.items()}


def digests(lab, node, folders):
    """The SHA-256 digest of each file below these folders of a node."""
    lines = lab.run(node, f"find {folders} -type f -exec sha256sum {{}} +", check=True).stdout.splitlines()
    return {path: digest for digest, path in map(str.split, lines)}


def credentials(lab):
    """The secrets bundle on the salt master, and the certificates and keys on the nodes."""
    folders = {
        "cfg01": "/srv/pillar/kubernetes",
        "ctl01": "/etc/kubernetes/ssl",
        "cmp01": "/etc/kubernetes/ssl /var/lib/kubelet/pki",
    }
    # The release left out the last newline of a file, which awk adds.
    hashing = """-exec sh -c 'echo "$1" $(awk 1 "$1" | sha256sum)' sh {} ';'"""
    found = {node: lab.run(node, f"find {folders[node]} -type f {hashing}", check=True) for node in folders}
    return {node: sorted(done.stdout.splitlines()) for node, done in found.items()}


def programs(lab):
    return {daemon: digests(lab, daemon[0], f"{LIBRARY}/{folder}") for daemon, folder in DAEMONS.items()}


def minion_processes(lab):
    shown = "systemctl show -p MainPID,InvocationID salt-minion"
    return {node: lab.run(node, shown, check=True).stdout for node in NODES}


def restarted(before, after):
    return {unit for unit in before.keys() | after.keys() if before.get(unit) != after.get(unit)}


def python_files(tree):
    return [file for folder in ("_modules", "kubernetes") for file in (tree / folder).rglob("*.py")]


def sources(tree):
    """The Python files of a tree's modules and library, by their SHA-256 digest."""
    return {hashlib.sha256(file.read_bytes()).hexdigest(): file for file in python_files(tree)}


@pytest.fixture(scope="module")
def before(boot_lab, tmp_path_factory):
    """Build a cluster with the released formula, put it to use, and note what must outlast the update."""
    tree = released.extract(tmp_path_factory.mktemp("released"))
    lab = boot_lab(masters=1, workers=1, formula=tree)
    # The released formula had a default, and a cluster that got it must go on without naming it.
    lab.set_pillar({"kubernetes": {"common": {"version": None}}})
    lab.set_pillar(config_maps("stays", "leaves"), "ctl01")
    lab.set_pillar({"kubernetes": {"pool": {"labels": {ROLE + "old": ""}}}}, "cmp01")
    lab.apply(NODES).check()
    drop_in(lab, "old-addon")
    for node in NODES:
        lab.wait_for(lambda node=node: is_ready(lab, node), 120, f"{node} to be Ready")
    for node in NODES:
        pod_on(lab, node)
    wait_for_exec(lab, "on-cmp01")  # The serving certificate is among the credentials noted below.
    tenants.move_in(lab)
    lab.run("ctl01", "kubectl wait pods --all --all-namespaces --for=condition=Ready --timeout=120s").check()
    lab.kubectl(f"create secret generic precious --from-literal=word={WORD}")
    # A job is a fork of the minion's main process, which itself loads the module of a scheduled function.
    for function in ("k8s_addons.node_labels", "k8s_config.show"):
        lab.salt(NODES, "schedule.add", function, f"function={function}", days=1)
    lab.wait_for(lambda: "old-addon" in config_map_versions(lab), 90, "the released addon manager")
    assert ROLE + "old" in labels(lab, "cmp01")
    return SimpleNamespace(
        lab=lab,
        tree=tree,
        snapshot=lab.salt("ctl01", "k8s_etcd_admin.snapshot")["ctl01"],
        config_maps=config_map_versions(lab),
        pods=pods(lab),
        containers=containers(lab),
        units=invocations(lab, NODES),
        credentials=credentials(lab),
        programs=programs(lab),
        minions=minion_processes(lab),
    )


@pytest.fixture(scope="module")
def update(before):
    """Serve the checkout, and give the dry run and the real run that follow."""
    lab = before.lab
    lab.serve(CHECKOUT)
    # The checkout never sees this object declared, so only the released inventory can tell it to prune.
    lab.set_pillar(config_maps("stays"), "ctl01")
    predicted = lab.apply(NODES, test=True).check()
    assert (invocations(lab, NODES), programs(lab)) == (before.units, before.programs)
    lab.run("ctl01", ["kubectl", "exec", "on-cmp01", "--", "sh", "-c", LOOKUPS], check=True)
    return predicted, lab.apply(NODES).check()


@pytest.fixture
def lab(before, update):
    return before.lab


def test_a_dry_run_predicts_the_update(update):
    predicted, real = update
    assert predicted.changed == real.changed


def test_coredns_gets_the_name_kube_dns_and_loses_no_query(lab):
    lab.wait_for(lambda: not lab.kubectl("-n kube-system get pods -l k8s-app=coredns")["items"], 60)
    ended = lab.run("ctl01", "kubectl exec on-cmp01 -- sh -c 'sleep 2; touch /tmp/stop; cat /tmp/lookups'")
    assert set(ended.stdout.split()) == {"0"}
    print(f"{len(ended.stdout.split())} lookups succeeded.")
    assert lab.kubectl("-n kube-system get service coredns")["spec"]["clusterIP"] == "10.254.0.10"
    slices = lab.kubectl("-n kube-system get endpointslices -l kubernetes.io/service-name=kube-dns")["items"]
    assert slices[0]["endpoints"]


def test_the_update_restarts_only_daemons_whose_code_changed(lab, before):
    now = programs(lab)
    changed = {daemon for daemon in DAEMONS if now[daemon] != before.programs[daemon]}
    assert restarted(before.units, invocations(lab, NODES)) == {*changed, API_SERVER}

    current = sources(CHECKOUT).keys()
    outdated = sources(before.tree).keys() - current
    for files in now.values():
        assert current & set(files.values())
        assert [path for path, digest in files.items() if digest in outdated] == []


def test_the_credentials_are_untouched_and_the_secret_opens(lab, before):
    assert all(before.credentials.values())
    for node, now in credentials(lab).items():
        assert [line for line in now if "/exported-admin." not in line] == before.credentials[node]
    assert secret_word(lab) == WORD


def test_namespaces_and_services_keep_their_rights_and_new_ones_lack_them(lab):
    tenants.assert_only_the_old_keep_their_rights(lab)


def test_the_released_inventory_decides_what_is_pruned(lab, before):
    assert "leaves-1" in before.config_maps
    kept = {name: version for name, version in before.config_maps.items() if name != "leaves-1"}
    assert config_map_versions(lab) == kept


def test_a_second_run_changes_nothing(lab):
    assert lab.apply(NODES).check().changed == {}


def test_the_daemons_work_and_take_back_what_the_release_gave(lab):
    lab.run("ctl01", f"rm {ADDONS}/old-addon.json", check=True)
    drop_in(lab, "new-addon")
    # A role label needs both daemons: the node agent asks for it, and the addon manager sets it.
    lab.set_pillar({"kubernetes": {"pool": {"labels": {ROLE + "new": ""}}}}, "cmp01")
    lab.apply("cmp01").check()

    roles = {ROLE + "old", ROLE + "new"}
    lab.wait_for(lambda: roles & labels(lab, "cmp01").keys() == {ROLE + "new"}, 60, "the labels")
    addons = {"old-addon", "new-addon"}
    lab.wait_for(lambda: addons & config_map_versions(lab).keys() == {"new-addon"}, 90, "the addons")


def test_maintenance_takes_a_snapshot_beside_the_released_one(lab, before):
    # If the timer has fired already, no snapshot would be due.
    lab.run("ctl01", "rm -f /var/backups/kubernetes/*scheduled* && systemctl start kube-maintenance").check()
    snapshots = lab.salt("ctl01", "k8s_etcd_admin.snapshots")["ctl01"]
    assert [snapshot["label"] for snapshot in snapshots] == ["manual", "scheduled"]
    assert before.snapshot.items() <= snapshots[0].items()
    cluster = lab.kubectl("get namespace kube-system")["metadata"]["uid"]
    assert [snapshot["cluster"] for snapshot in snapshots] == [cluster] * 2
    for node in NODES:
        record = "/var/lib/kubernetes-formula/cluster.json"
        lab.wait_for(lambda node=node, record=record: cluster in lab.run(node, f"cat {record}").stdout, 30)


def test_the_running_minion_reports_a_healthy_cluster(lab, before):
    status = lab.salt("ctl01", "k8s_cluster.status")["ctl01"]
    assert (status["problems"], sorted(status["nodes"])) == ([], sorted(NODES))
    assert minion_processes(lab) == before.minions


def test_no_pod_of_a_user_and_no_other_unit_has_restarted(lab, before):
    assert len(before.pods) >= len(NODES)
    assert (pods(lab), containers(lab)) == (before.pods, before.containers)
    assert restarted(before.units, invocations(lab, NODES)) <= {*DAEMONS, API_SERVER}


@pytest.mark.soak
def test_a_rotation_of_the_join_token_gives_each_minion_its_own(lab, before):
    def logs_in():
        return lab.run(
            "cmp01", f"curl -ksf --oauth2-bearer {shared} https://{lab.address('ctl01')}:6443/api"
        ).ok

    shared = rotation.bundle(lab)["cluster"]["join_token"]
    assert logs_in()

    runbook.run(lab, "keys", "Rotate the join token")

    lab.wait_for(lambda: not logs_in(), 30, "the end of the shared token")
    assert containers(lab) == before.containers
    lab.add_node("cmp02")
    lab.merge_pillar({"kubernetes": {"common": {"version": lab.record.version}}}, "cmp02")
    lab.apply("cmp02", "kubernetes.pool").check()
    lab.wait_for(lambda: is_ready(lab, "cmp02"), 120)
    lab.remove_node("cmp02")
    lab.run("ctl01", "kubectl delete node cmp02", check=True)


def test_the_released_snapshot_restores(lab, before):
    lab.run("ctl01", "kubectl delete secret precious && kubectl create configmap too-late", check=True)
    restore = {"master": "ctl01", "snapshot": before.snapshot["path"], "confirm": True}

    lab.salt_run("state.orchestrate", "kubernetes.orchestrate.restore", pillar={"restore": restore})

    assert secret_word(lab) == WORD
    assert "too-late" not in config_map_versions(lab)
    lab.wait_for(
        lambda: "privileged" in lab.kubectl("get namespace default")["metadata"]["labels"].values(), 60
    )


def replace_text(tree, old, new):
    """Change a text wherever the tree's modules have it."""
    files = [file for file in python_files(tree) if old in file.read_text()]
    assert files, f"No module has the text {old}. Give this test another one to change."
    for file in files:
        file.write_text(file.read_text().replace(old, new))


def test_a_running_minion_and_the_daemons_follow_a_change_of_the_library(lab, before, tmp_path):
    def behaviour(run):
        (comment,) = (
            state["comment"] for state in run.states("cmp01") if state["id"] == "kubernetes.kubelet"
        )
        shown = lab.salt("cmp01", "k8s_config.show")["cmp01"]
        return {
            "comment": comment,
            "label": lab.salt("cmp01", "k8s_addons.node_labels")["cmp01"]["extraRuntime"],
            "mask": shown["secrets"]["cluster"]["join_token"],
        }

    lab.set_pillar(
        {"kubernetes": {"common": {"addons": {"virtlet": {"enabled": True}}}}}, "cmp01", refresh=True
    )
    old = behaviour(lab.apply("cmp01").check())
    units = invocations(lab, NODES)

    tree = tmp_path / "formula"
    shutil.copytree(CHECKOUT, tree, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    copied = {digest for files in programs(lab).values() for digest in files.values()}
    # Only a daemon's copy of a file prints this, so its journal shows which code it runs.
    announce = f'if __file__.startswith("{LIBRARY}/"):\n    print("The edited code runs.")\n'
    for file in (file for digest, file in sources(tree).items() if digest in copied):
        file.write_text(f"{file.read_text()}\n{announce}")
    replace_text(tree, '"extraRuntime": "virtlet"', '"extraRuntime": "edited"')
    replace_text(tree, f'"{old["comment"]}"', '"Edited."')
    replace_text(tree, '"<masked>"', '"<edited>"')
    subprocess.run([sys.executable, "-B", "tools/generate.py"], cwd=tree, check=True)
    lab.serve(tree)

    new = behaviour(lab.apply(NODES).check())

    assert new == {"comment": "Edited.", "label": "edited", "mask": "<edited>"}
    lab.wait_for(lambda: labels(lab, "cmp01").get("extraRuntime") == "edited", 60, "the edited label")
    now = invocations(lab, NODES)
    assert restarted(units, now) == DAEMONS.keys()
    for node, unit in DAEMONS:
        journal = lab.run(node, f"journalctl _SYSTEMD_INVOCATION_ID={now[node, unit]}", check=True)
        assert "The edited code runs." in journal.stdout
    assert minion_processes(lab) == before.minions

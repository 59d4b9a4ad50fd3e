"""The life of three masters and two workers, by the runbooks. Each test goes on from the last."""

import contextlib
import re

import pytest

from _k8s_formula.api.draining import CORDONED_BY_US
from _k8s_formula.core.paths import SSL
from tests.support import load, runbook
from tests.support.cluster import fingerprint, is_ready, wait_until_dns_has_spread
from tests.support.orchestration import failure, operate, progress, start

pytestmark = pytest.mark.slow

OLD, NEW = "1.33.4", "1.34.3"
PATIENCE = 600
MASTERS_SLS = "/srv/pillar/kubernetes/masters.sls"


@pytest.fixture(scope="module")
def lab(boot_lab):
    lab = boot_lab(masters=3, workers=2, version=OLD)
    lab.set_pillar({"kubernetes": {"common": {"min_ready_time": "1s"}}})
    follow(lab, "upgrade", "Deploy, or change the configuration").check()
    lab.kubectl("create namespace traffic")
    create(lab, web(lab, "web", 2), budget("web", 1))
    lab.run("ctl01", "kubectl -n traffic expose deployment web --port 8080", check=True)
    lab.run("ctl01", "kubectl -n traffic rollout status deployment web", check=True)
    return lab


def follow(lab, page, section, **names):
    """The run of the operation in a runbook's section. Its other commands must succeed."""
    results = runbook.run(lab, page, section, replace=names, check=False)
    (operation,) = [result for result in results if "salt-run" in result.command]
    assert [str(result) for result in results if not result.ok and result is not operation] == []
    return operation


def create(lab, *items):
    lab.kubectl("-n traffic apply -f-", stdin={"apiVersion": "v1", "kind": "List", "items": items})


def web(lab, name, replicas, **placement):
    """A server that goes on answering until kube-proxy has let go of it, as a careful user's would."""
    registry = lab.pillar("ctl01")["kubernetes"]["common"]["registry"].partition("://")[2]
    serve = "mkdir /www; echo ok >/www/index.html; trap exit TERM; httpd -f -p 8080 -h /www & wait"
    container = {
        "name": "web",
        "image": f"{registry}/library/busybox:1.37",
        "command": ["sh", "-c", serve],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 2, "timeoutSeconds": 10},
        "lifecycle": {"preStop": {"sleep": {"seconds": 3}}},
    }
    tolerations = [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]
    pod = {"containers": [container], "tolerations": tolerations, **placement}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def budget(name, least):
    spec = {"minAvailable": least, "selector": {"matchLabels": {"app": name}}}
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": spec,
    }


def nodes(lab):
    return {node["metadata"]["name"]: node for node in lab.kubectl("get nodes")["items"]}


def cordoned(lab):
    return [name for name, node in nodes(lab).items() if node["spec"].get("unschedulable")]


def releases(lab):
    return {name: node["status"]["nodeInfo"]["kubeletVersion"][1:] for name, node in nodes(lab).items()}


def members(lab):
    return sorted(member["name"] for member in lab.salt("ctl01", "k8s_etcd_admin.members")["ctl01"])


@contextlib.contextmanager
def traffic(lab, name, capsys):
    """Runs a user's requests on cmp02, and reports those that failed."""
    service = lab.kubectl("-n traffic get service web")["spec"]["clusterIP"] + ":8080"
    lab.wait_for(lambda: lab.run("cmp02", f"curl -sf --max-time 5 {service}").ok, PATIENCE)
    with load.running(lab, "cmp02", service=service) as seen:
        yield
    failed = seen["failed request"] + seen["failed call"]
    with capsys.disabled():
        counts = f"{len(seen['written'])} writes, {len(seen['called'])} calls, {len(failed)} failed"
        print(f"\n{name}: {counts}", *failed[:10], sep="\n")
    assert seen["called"]


def test_status(lab):
    runbook.run(lab, "status", "Try the cluster")
    wait_until_dns_has_spread(lab)

    assert f"ready, worker, {OLD}" in runbook.run(lab, "status", "At a glance")[0].stdout
    status = runbook.run(lab, "status", "As JSON")[0].json()["ctl02"]
    assert status["problems"] == []
    assert sorted(status["nodes"]) == sorted(lab.nodes)
    assert [member["healthy"] for member in status["etcd"].values()] == [True] * 3
    assert status["certificate_days"]["kubernetes-server.crt"] in (364, 365)
    assert status["addons"]["kube-system/coredns"]["ready"] > 0


def test_a_highstate_moves_no_node_to_the_next_minor_release(lab):
    def files():
        # A run may add the copy from which it would undo a later change.
        found = [line for node in ("ctl01", "cmp01") for line in fingerprint(lab, node)]
        return [line for line in found if "/kubernetes-formula/working/" not in line]

    lab.set_version(NEW)
    before = files()

    assert lab.apply(["ctl01", "cmp01"]).check().changed == {}

    assert files() == before
    assert f"An upgrade to {NEW} is waiting" in str(lab.salt_call("cmp01", "k8s_config.check"))


def test_a_budget_that_allows_no_eviction_is_a_note_in_the_plan(lab):
    create(lab, web(lab, "stuck", 1, nodeSelector={"kubernetes.io/hostname": "cmp01"}), budget("stuck", 1))
    lab.run(
        "ctl01", "kubectl -n traffic wait pdb stuck --for=jsonpath={.status.currentHealthy}=1 --timeout=5m"
    ).check()

    planned = follow(lab, "upgrade", "See what an upgrade would do").check()

    assert "the disruption budget traffic/stuck allows no eviction; the drain fails" in planned.stdout
    assert cordoned(lab) == []


def test_an_upgrade_under_load_is_killed_then_blocked_then_finished(lab, capsys):
    # The budget of the test before this one holds up the drain of cmp01.
    lab.run("ctl01", "kubectl cordon cmp02", check=True)

    with traffic(lab, "upgrade", capsys):
        ((_, command),) = runbook.commands("upgrade", "Upgrade")
        start(lab, "upgrade", command)

        def has_reached_cmp01():
            assert lab.run("cfg01", "systemctl is-active upgrade").ok, lab.run(
                "cfg01", "journalctl -u upgrade -o cat"
            )
            return CORDONED_BY_US in lab.run("ctl02", "kubectl get node cmp01 -o json").stdout

        lab.wait_for(has_reached_cmp01, 3 * PATIENCE, every=3)
        lab.run("cfg01", "systemctl kill --signal=KILL upgrade", check=True)
        lab.salt(lab.masters, "saltutil.kill_all_jobs", check=False)
        assert cordoned(lab) == ["cmp01", "cmp02"]

        assert "`salt-run k8s.upgrade` was killed" in lab.run("cfg01", "salt-run k8s.status").stdout
        blocked = operate(lab, "upgrade timeout=3")
        assert progress(blocked)[-2:] == ["cmp01: draining", "cmp01: uncordoning"], blocked
        assert "pod traffic/stuck-" in failure(blocked)
        assert cordoned(lab) == ["cmp02"]
        assert releases(lab) == {**dict.fromkeys(lab.masters, NEW), **dict.fromkeys(lab.workers, OLD)}

        lab.run("ctl01", "kubectl -n traffic delete pdb/stuck deployment/stuck", check=True)
        finished = follow(lab, "upgrade", "Options").check()

    assert releases(lab) == dict.fromkeys(lab.nodes, NEW)
    assert cordoned(lab) == ["cmp02"]
    lab.run("ctl01", "kubectl uncordon cmp02", check=True)
    assert [line for line in progress(finished) if "draining" in line] == [
        f"{each}: draining" for each in lab.workers
    ]
    master, snapshot = re.search(r"Snapshot: (\w+):(\S+)", finished.stdout).groups()
    assert lab.run(master, ["test", "-s", snapshot]).ok


def refusal_of(lab, edit):
    """What a master says to a phase of a rotation that comes too early. The bundle is put back."""
    lab.run("cfg01", f"cp -p {MASTERS_SLS} /root/masters.sls && salt-call {edit}", check=True)
    try:
        return str(lab.apply("ctl02").failed)
    finally:
        lab.run("cfg01", f"cp -p /root/masters.sls {MASTERS_SLS}", check=True)


@pytest.mark.soak
def test_the_encryption_key_is_rotated_under_load(lab, capsys):
    with traffic(lab, "rotation", capsys):
        added = follow(lab, "keys", "Add a key").check()
        assert progress(added) == [f"{master}: applying the states" for master in lab.masters]
        follow(lab, "keys", "Write with it").check()
        assert "which Secrets may be encrypted with" in refusal_of(lab, "k8s_pki.retire_keys")
        follow(lab, "keys", "Retire the old key").check()

    etcdctl = f"etcdctl --cacert {SSL}/etcd/ca.crt --cert {SSL}/etcd/client.crt --key {SSL}/etcd/client.key"
    stored = f"{etcdctl} get --prefix /registry/secrets/ | grep -ao 'k8s:enc:secretbox:v1:[^:]*' | sort -u"
    (key,) = lab.run("ctl01", stored, check=True).stdout.split()
    assert key.startswith("k8s:enc:secretbox:v1:key-2-")
    assert lab.read("ctl03", "/etc/kubernetes/encryption.yaml").count("secret:") == 1


@pytest.mark.soak
def test_a_first_key_that_the_others_cannot_read_is_refused(lab):
    refusal = refusal_of(lab, "k8s_pki.add_key && salt-call k8s_pki.promote_key")

    assert "first, which ctl01, ctl03 cannot read yet" in refusal


@pytest.mark.soak
def test_a_worker_is_removed_and_erased_but_not_through_a_mount(lab):
    follow(lab, "remove-node", "Take it out of the cluster").check()
    assert "cmp01" not in nodes(lab)
    volume = "/var/lib/kubelet/pods/x/volumes/my disk"
    lab.run("cmp01", f"mkdir -p /srv/volume '{volume}' && echo data >/srv/volume/marker", check=True)
    lab.run("cmp01", ["mount", "--bind", "/srv/volume", volume], check=True)
    lab.run(
        "cmp01",
        ["systemd-run", "--unit=busy", f"--working-directory={volume}", "sleep", "infinity"],
        check=True,
    )

    (refused,) = runbook.run(lab, "remove-node", "Erase it", check=False)
    assert not refused.ok and "Cannot unmount" in refused.stdout, refused
    assert lab.read("cmp01", f"{volume}/marker") == "data\n"

    lab.run("cmp01", "systemctl stop busy", check=True)
    runbook.run(lab, "remove-node", "Erase it")
    assert lab.read("cmp01", "/srv/volume/marker") == "data\n"
    places = "/etc/kubernetes /var/lib/kubelet/* /var/lib/kubernetes* /opt/kubernetes /usr/bin/kube*"
    places += " /etc/systemd/system/kube* /etc/cni/net.d/*"
    assert lab.run("cmp01", f"ls -d {places}; ctr -n k8s.io containers list -q").stdout == ""


@pytest.mark.soak
def test_masters_are_removed_dead_or_alive_but_the_quorum_stays(lab):
    lab.remove_node("ctl03")
    erase = lab.apply("ctl02", "kubernetes.clean", pillar={"clean": {"confirm": "ctl02"}})
    assert "could cost the quorum" in str(erase.failed)
    refused = follow(lab, "remove-node", "Take it out of the cluster", cmp01="ctl02")
    assert "would lose its quorum" in failure(refused)
    assert cordoned(lab) == []

    lab.wait_for(lambda: not is_ready(lab, "ctl03"), PATIENCE)
    for name in ("ctl03", "ctl02"):
        follow(lab, "remove-node", "Take it out of the cluster", cmp01=name).check()
    runbook.run(lab, "remove-node", "Erase it", replace={"cmp01": "ctl02"})

    assert members(lab) == ["ctl01"]
    assert sorted(nodes(lab)) == ["cmp02", "ctl01"]
    assert not lab.run("ctl02", "ls /var/lib/etcd/*/member").ok
    left = lab.run("ctl01", "kubectl -n kube-system get configmaps -o name").stdout
    assert "ctl01" in left and "ctl02" not in left and "ctl03" not in left


@pytest.mark.soak
def test_the_erased_worker_joins_again_with_a_new_token(lab):
    lab.remove_node("ctl02")
    assert "cmp01 was removed" in failure(follow(lab, "keys", "Rotate the join token"))

    runbook.run(lab, "remove-node", "Let it in again")

    assert is_ready(lab, "cmp01")


@pytest.mark.soak
def test_an_event_upgrades_its_worker(lab):
    event = "pillar='{event_originator: cmp01}'"
    run = lab.run("cfg01", f"salt-run state.orchestrate kubernetes.orchestrate.compute_upgrade {event}")

    assert progress(run.check()) == [
        f"cmp01: {job}" for job in ("draining", "applying the states", "waiting for the kubelet")
    ]
    assert cordoned(lab) == []

"""An upgrade of three masters and a worker is taken back in each way. Each test goes on from the last."""

import pytest

from tests.support import load, runbook
from tests.support.cluster import IMAGE, container_of, fingerprint, invocations, pod_on
from tests.support.orchestration import failure, operate, progress, start

pytestmark = [pytest.mark.slow, pytest.mark.soak]

OLD, NEW = "1.33.4", "1.34.3"
UNITS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy")


@pytest.fixture(scope="module")
def lab(boot_lab):
    lab = boot_lab(masters=3, workers=1, version=OLD)
    lab.set_pillar({"kubernetes": {"common": {"min_ready_time": "1s"}}})
    lab.apply(lab.nodes).check()
    lab.kubectl("create namespace traffic")
    lab.run("ctl01", "kubectl -n kube-system rollout status deployment coredns --timeout=3m", check=True)
    lab.set_version(NEW)
    return lab


def processes(lab):
    """The releases of the running control planes, and those of the running kubelets and proxies."""
    program = "readlink /proc/$(systemctl show --value -p MainPID $unit)/exe"
    script = f"for unit in {' '.join(UNITS)}; do {program}; done"
    paths = [path.split("/") for node in lab.nodes for path in lab.run(node, script).stdout.split()]
    assert len(paths) == 5 * len(lab.masters) + 2 * len(lab.workers)
    return tuple({path[3][1:] for path in paths if path[4] in names} for names in (UNITS[:3], UNITS[3:]))


def served(lab):
    return {lab.run(name, "kubectl get --raw /version").json()["emulationMinor"] for name in lab.masters}


def follow(lab, section):
    (run,) = runbook.run(lab, "rollback", section, check=False)
    print(run.stderr, run.stdout)
    return run


def assert_a_highstate_changes_nothing(lab):
    def state():
        return [fingerprint(lab, node) for node in lab.nodes], invocations(lab, lab.nodes)

    before = state()
    assert lab.apply(lab.nodes).check().changed == {}
    assert state() == before


def test_a_release_that_fails_its_check_goes_back_by_itself(lab):
    # This workload of kube-system works only as long as the last master has the old API server.
    probe = {"exec": {"command": ["sh", "-c", f"readlink /host/kube-apiserver | grep {OLD}"]}}
    container = {
        "name": "picky",
        "image": IMAGE,
        "command": ["sleep", "inf"],
        "readinessProbe": {**probe, "periodSeconds": 2, "failureThreshold": 1, "timeoutSeconds": 10},
        "volumeMounts": [{"name": "programs", "mountPath": "/host"}],
    }
    pod = {
        "nodeName": "ctl03",
        "containers": [container],
        "volumes": [{"name": "programs", "hostPath": {"path": "/usr/bin"}}],
        "terminationGracePeriodSeconds": 0,
    }
    labels = {"app": "picky"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    picky = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "picky"}, "spec": spec}
    lab.kubectl("-n kube-system apply -f-", stdin=picky)
    lab.run("ctl01", "kubectl -n kube-system rollout status deployment picky --timeout=2m", check=True)

    with load.running(lab, "cmp01") as seen:
        failed = operate(lab, "upgrade timeout=30")

    print(failed.stderr, failed.stdout)
    assert "kube-system/picky has no available pod" in failure(failed)
    assert f"the upgrade was taken back, and the masters run {OLD} again" in failed.stdout
    assert (processes(lab), seen["failed request"]) == (({OLD}, {OLD}), [])
    lab.run("ctl01", "kubectl -n kube-system delete deployment picky", check=True)


def test_an_upgrade_is_paused_taken_back_and_completed_and_no_request_fails(lab):
    pod_on(lab, "cmp01")
    container = container_of(lab, "on-cmp01")

    with load.running(lab, "cmp01") as seen:
        follow(lab, "Pause an upgrade").check()
        assert (processes(lab), served(lab)) == (({NEW}, {OLD}), {"33"})
        assert_a_highstate_changes_nothing(lab)
        assert f"The upgrade to {NEW} is paused" in lab.run("cfg01", "salt-run k8s.status").stdout

        back = follow(lab, "Go back with no loss").check()
        assert f'set kubernetes:common:version to "{OLD}"' in back.stdout
        assert (processes(lab), container_of(lab, "on-cmp01")) == (({OLD}, {OLD}), container)
        assert_a_highstate_changes_nothing(lab)

        lab.kubectl("create configmap before-the-upgrade")
        operate(lab, "upgrade force=True").check()

    print({kind: len(events) for kind, events in seen.items()})
    assert (processes(lab), served(lab), seen["failed request"]) == (({NEW}, {NEW}), {"34"}, [])


def test_a_finished_upgrade_is_taken_back_by_its_snapshot_although_the_run_is_killed(lab):
    lab.kubectl("create configmap after-the-upgrade")

    refused = failure(operate(lab, "rollback"))
    print(refused)
    assert "add confirm=True" in refused and "Lost: every change since" in refused and "secrets (" in refused
    assert processes(lab) == ({NEW}, {NEW})

    ((_, command),) = runbook.commands("rollback", "Go back by the snapshot")
    start(lab, "rollback", command)

    def is_joining():
        output = lab.run("cfg01", "journalctl -u rollback -o cat").stdout
        assert lab.run("cfg01", "systemctl is-active rollback").ok, output
        return "joining any other masters" in output

    lab.wait_for(is_joining, 300)
    lab.run("cfg01", "systemctl kill --signal=KILL rollback", check=True)
    lab.salt(lab.nodes, "saltutil.kill_all_jobs", check=False)
    lab.run("ctl03", "kubectl create configmap during-the-rollback", check=True)

    resumed = follow(lab, "Go back by the snapshot").check()

    assert "unpacking" not in str(progress(resumed))
    assert (processes(lab), served(lab)) == (({OLD}, {OLD}), {"33"})
    for master in lab.masters:
        names = {item["metadata"]["name"] for item in lab.kubectl("get configmaps", node=master)["items"]}
        assert names == {"kube-root-ca.crt", "before-the-upgrade", "during-the-rollback"}
    assert lab.salt_call("ctl01", "k8s_cluster.verify", nodes=4)["ok"]
    lab.set_version(OLD)
    assert lab.apply(lab.nodes).check().changed == {}
    assert "has nothing to do" in operate(lab, "rollback").check().stdout


def test_a_patch_release_goes_back_and_stays_back(boot_lab):
    lab = boot_lab(masters=1, workers=0, version="1.34.0")
    lab.apply("ctl01").check()
    lab.set_version(NEW)
    lab.apply("ctl01").check()
    lab.kubectl("create configmap after-the-upgrade")

    follow(lab, "Go back with no loss").check()

    assert processes(lab) == ({"1.34.0"}, {"1.34.0"})
    assert lab.kubectl("get configmap after-the-upgrade")
    assert_a_highstate_changes_nothing(lab)

"""The adoption of three masters under load, which are then upgraded, and of a master with an outside etcd."""

import pytest

from lab.artifacts import VERSIONS, binaries
from tests.support import kubeadm, load, runbook
from tests.support.cluster import container_of, pod_on
from tests.support.kubeadm import PAGE

pytestmark = [pytest.mark.slow, pytest.mark.soak]

ADOPT = "salt-run state.orchestrate kubernetes.orchestrate.adopt"
LOOKUPS = """
until [ -e /tmp/stop ]; do
  nslookup -type=a -retry=1 -timeout=5 kubernetes.default.svc.cluster.local. >/dev/null; echo $?; sleep 0.3
done >/tmp/lookups 2>&1 &
"""


def test_three_masters_are_adopted_with_no_failed_request_and_then_upgraded(boot_lab):
    lab = boot_lab(masters=3, workers=1, version="1.33.4", secrets=False)
    kubeadm.build_cluster(lab)
    pod_on(lab, "cmp01")
    lab.run("ctl01", "kubectl create namespace traffic && kubectl label pod on-cmp01 app=web", check=True)
    port = lab.kubectl("expose pod on-cmp01 --type=NodePort --port=8080")["spec"]["ports"][0]["nodePort"]
    service, container = f"{lab.address('ctl03')}:{port}", container_of(lab, "on-cmp01")
    lab.wait_for(lambda: lab.run("cfg01", f"curl -m2 {service}").ok, 60, "the Service")
    assert kubeadm.import_pillar(lab)["pool"]["apiserver"] == {
        "host": lab.address("cfg01"),
        "secure_port": 16443,
    }
    lab.merge_pillar({"kubernetes": {"common": {"min_ready_time": "2s"}}})
    lab.run("ctl01", ["kubectl", "exec", "on-cmp01", "--", "sh", "-c", LOOKUPS], check=True)

    with load.running(lab, "cfg01", service=service, credentials=kubeadm.CREDENTIALS) as seen:
        lab.run("cfg01", f"systemd-run --unit=adoption /opt/salt/bin/{ADOPT}", check=True)
        lab.wait_for(lambda: _has_lost_etcd(lab, "ctl02"), 600, "the turn of ctl02", every=1)
        lab.run("cfg01", "systemctl kill --signal=KILL adoption", check=True)
        lab.run("ctl02", "systemctl kill --signal=KILL salt-minion; systemctl restart salt-minion")
        lab.wait_for(lambda: lab.run("cfg01", "salt -t5 ctl02 test.ping").ok, 120)
        runbook.run(lab, PAGE, "Adopt")
        lab.run("ctl01", "kubectl -n kube-system rollout status deployment/coredns", check=True)
    lookups = lab.run(
        "ctl01", "kubectl exec on-cmp01 -- sh -c 'touch /tmp/stop; cat /tmp/lookups'"
    ).stdout.split()
    print({kind: len(found) for kind, found in seen.items()}, len(lookups), "lookups")
    assert (seen["failed request"], seen["failed call"], set(lookups)) == ([], [], {"0"})
    assert container_of(lab, "on-cmp01") == container
    runbook.run(lab, PAGE, "Afterwards")

    lab.run("ctl01", "kubectl delete pod on-cmp01", check=True)
    lab.set_version(VERSIONS["kubernetes"])
    runbook.run(lab, "upgrade", "Upgrade")
    lab.add_node("cmp02")
    lab.apply("cmp02").check()
    kubeadm.connect(lab)
    assert lab.salt_call("ctl01", "k8s_cluster.verify", nodes=5)["ok"]
    versions = {node["status"]["nodeInfo"]["kubeletVersion"] for node in lab.kubectl("get nodes")["items"]}
    assert {version.partition("-")[0] for version in versions} == {f"v{VERSIONS['kubernetes']}"}
    assert lab.apply(lab.nodes).check().changed == {}


def _has_lost_etcd(lab, node):
    if not lab.run("cfg01", "systemctl is-active adoption").ok:
        raise RuntimeError(lab.run("cfg01", "journalctl -o cat -u adoption").stdout)
    return not lab.run(node, "test -e /etc/kubernetes/manifests/etcd.yaml").ok


def test_a_master_with_an_outside_etcd_is_adopted(boot_lab):
    lab = boot_lab(masters=1, workers=0, secrets=False)
    url = f"http://{lab.address('cfg01')}:2379"
    lab.copy(binaries("etcd") / "etcd", "cfg01", "/usr/local/bin/etcd")
    lab.run("cfg01", f"systemd-run etcd --listen-client-urls={url} --advertise-client-urls={url}", check=True)
    kubeadm.build_cluster(lab, etcd={"external": {"endpoints": [url]}})
    kubeadm.import_pillar(lab)
    assert "etcd/snapshot on ctl01" in lab.run("cfg01", ADOPT).stdout
    lab.run("cfg01", f"{ADOPT} pillar='{{adopt: {{waive: etcd/snapshot}}}}'", check=True)
    assert lab.verify()["ok"]
    assert lab.apply("ctl01").check().changed == {}

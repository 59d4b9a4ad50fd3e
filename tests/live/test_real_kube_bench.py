"""kube-bench's own verdicts on a default master and worker, against the table in docs/security.rst."""

import json
import re

import pytest

from tests.support import real_software
from tests.support.paths import CHECKOUT

pytestmark = [pytest.mark.slow, pytest.mark.soak]

RELEASE = "github.com/aquasecurity/kube-bench/releases/download/v0.15.6/kube-bench_0.15.6_linux_amd64.tar.gz"
BENCHMARK = "cis-1.12"
UNITS = "/etc/systemd/system"
ETCD = {"confs": [f"{UNITS}/etcd.service"]}
PLACES = {
    "master": {
        "apiserver": {"confs": [f"{UNITS}/kube-apiserver.service"]},
        "scheduler": {
            "confs": [f"{UNITS}/kube-scheduler.service"],
            "kubeconfig": ["/etc/kubernetes/scheduler.kubeconfig"],
        },
        "controllermanager": {
            "confs": [f"{UNITS}/kube-controller-manager.service"],
            "kubeconfig": ["/etc/kubernetes/controller-manager.kubeconfig"],
        },
        "etcd": ETCD,
    },
    "etcd": {"etcd": ETCD},
    "node": {
        "kubelet": {
            "confs": ["/etc/kubernetes/kubelet.yaml"],
            "kubeconfig": ["/etc/kubernetes/kubelet.kubeconfig"],
            "cafile": ["/etc/kubernetes/ssl/ca-kubernetes.crt"],
        },
        "proxy": {"kubeconfig": ["/etc/kubernetes/proxy.kubeconfig"]},
    },
}
# kube-bench has no setting for these paths of kubeadm, so they are replaced in its checks.
KUBEADM_PATHS = {
    "/etc/kubernetes/pki/": "/etc/kubernetes/ssl/",
    "/etc/kubernetes/admin.conf": "/etc/kubernetes/admin.kubeconfig",
    "/etc/kubernetes/super-admin.conf": "/etc/kubernetes/root.kubeconfig",
}
# kube-bench leaves these to a person. tests/support/cis.py checks them.
UNDECIDED = {
    # It looks for the CNI configuration in a flag that kubelets no longer have, and has no test for 1.2.20.
    "ctl01": ["1.1.9", "1.1.10", "1.2.20"],
    # It looks for a certificate file, but a worker's kubelet gets its certificate from the API.
    "cmp01": ["4.2.9"],
}


@pytest.fixture(scope="module")
def lab(boot_lab):
    real_software.require(f"https://{RELEASE}")
    lab = boot_lab(masters=1, workers=1)
    lab.apply(lab.nodes).check()
    real_software.assert_works(lab)
    return lab


def verdicts(lab, node, targets):
    checks = f"/root/cfg/{BENCHMARK}"
    lab.run(node, f"curl -sf {lab.mirror.url}/{RELEASE} | tar -xzC /root", check=True)
    lab.write(node, f"{checks}/config.yaml", json.dumps(PLACES))
    for theirs, ours in KUBEADM_PATHS.items():
        lab.run(node, ["sed", "-i", f"s|{theirs}|{ours}|g", f"{checks}/master.yaml"], check=True)
    command = f"cd /root && ./kube-bench run -D cfg --benchmark {BENCHMARK} --targets {targets} --json"
    sections = lab.run(node, command, check=True).json()["Controls"]
    return {
        check["test_number"]: check["status"]
        for each in sections
        for group in each["tests"]
        for check in group["results"]
    }


@pytest.mark.parametrize(("node", "targets"), [("ctl01", "master,etcd,controlplane,node"), ("cmp01", "node")])
def test_only_the_documented_checks_do_not_pass(lab, node, targets):
    found = verdicts(lab, node, targets)
    listed = re.findall(r"(?m)^(\d+(?:\.\d+)+)  ", (CHECKOUT / "docs/security.rst").read_text())
    excused = {*listed, *UNDECIDED[node]}
    expected = {number for number in found if {number, number.rpartition(".")[0]} & excused}
    assert expected
    assert {number for number, verdict in found.items() if verdict != "PASS"} == expected

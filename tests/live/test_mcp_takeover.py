"""The first run on a 1.15.4 master that Mirantis' formula laid out, while its pods run."""

from types import SimpleNamespace

import pytest

from lab.downloads import sha256
from lab.host import ARCH
from tests.support import old_cluster
from tests.support.mcp import Site
from tests.support.old_cluster import ADDONS, DNS

pytestmark = pytest.mark.slow

VERSION = "1.15.4"
ADOPTED = ("service/coredns", "configmap/motd", "serviceaccount/viewer")


def uids(lab):
    items = lab.kubectl("get", "--namespace=kube-system", *ADOPTED)["items"]
    return [item["metadata"]["uid"] for item in items]


def container(lab):
    return lab.kubectl("get pod workload")["status"].get("containerStatuses", [{}])[0]


def resolves(lab):
    lookup = lab.run("ctl01", f"kubectl exec workload -- nslookup kubernetes.default.svc.cluster.local {DNS}")
    return "10.254.0.1" in lookup.stdout.split()


def managers(lab):
    return lab.run("ctl01", "pgrep -cf '^[a-z/]*sh [a-z/]*kube-addons.sh'").stdout.strip()


@pytest.fixture(scope="module")
def lab(boot_lab):
    return boot_lab(masters=1, workers=0, version=VERSION, secrets=False)


@pytest.fixture(scope="module")
def takeover(lab, tmp_path_factory):
    path = f"dl.k8s.io/release/v{VERSION}/bin/linux/{ARCH}/hyperkube"
    site = Site(
        lab,
        tmp_path_factory.mktemp("site"),
        kubernetes_version=None,
        kubernetes_hyperkube_source=f"https://{path}",
        kubernetes_hyperkube_source_hash=f"sha256={sha256(lab.mirror.file(path))}",
        kubernetes_master_overrides={"network": {"pod_addresses": old_cluster.PODS}},
    )
    old_cluster.start(site)
    spec = old_cluster.pod_spec(lab, old_cluster.BUSYBOX, command=["sleep", "infinity"])
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "workload"}, "spec": spec}
    lab.wait_for(lambda: lab.kubectl("create -f -", stdin=pod), 180, "the old cluster to take a pod")
    lab.wait_for(lambda: resolves(lab), 180, "the old cluster's DNS")
    # An exec works before the kubelet has published the container's status.
    lab.wait_for(lambda: "running" in container(lab).get("state", {}), 180, "the pod's status")
    assert managers(lab) == "2"

    before = SimpleNamespace(site=site, uids=uids(lab), container=container(lab))
    read_token = "kubectl exec workload -- cat /var/run/secrets/kubernetes.io/serviceaccount/token"
    before.token = lab.run("ctl01", read_token, check=True).stdout
    before.predicted = lab.apply("ctl01", test=True).check()
    assert managers(lab) == "2"
    before.run = lab.apply("ctl01").check()
    return before


def test_the_cluster_works(takeover):
    assert takeover.site.verify()["checks"]["nodes"] == "1 Ready"


def test_the_dry_run_predicted_it(takeover):
    assert set(takeover.predicted.changed["ctl01"]) == set(takeover.run.changed["ctl01"])


def test_the_old_addon_managers_are_replaced(lab, takeover):
    assert managers(lab) == "0"
    assert "k8s_reconciler.py" in lab.run("ctl01", "systemctl status kube-addon-manager", check=True).stdout
    assert lab.run("ctl01", "ls /etc/kubernetes/manifests /usr/bin/kube-addons.sh").stdout.split() == [
        "/etc/kubernetes/manifests:"
    ]


def test_objects_are_adopted_in_place(lab, takeover):
    assert uids(lab) == takeover.uids
    for item in lab.kubectl("get", "--namespace=kube-system", *ADOPTED)["items"]:
        assert item["metadata"]["labels"]["salt-formula-kubernetes/set"] == "addons"


def test_only_the_old_formulas_files_and_their_objects_go(lab, takeover):
    left = lab.run("ctl01", f"cd {ADDONS} && grep -rL 'Managed by salt-formula-kubernetes' * | sort").stdout
    assert left.split() == ["dashboard/viewer.yaml", "site/motd.yaml"]
    assert "NotFound" in lab.run("ctl01", "kubectl -n kube-system get sa kubernetes-dashboard").stderr


def test_the_pod_runs_on_and_resolves_names_at_the_same_address(lab, takeover):
    lab.run("ctl01", "kubectl -n kube-system rollout status deployment/coredns --timeout=180s", check=True)
    lab.wait_for(lambda: resolves(lab), 60, "DNS")
    now = container(lab)
    assert (now["containerID"], now["restartCount"]) == (takeover.container["containerID"], 0)
    assert "running" in now["state"]


def test_its_token_is_still_good(lab, takeover):
    review = {
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenReview",
        "spec": {"token": takeover.token},
    }
    user = lab.kubectl("create -f -", stdin=review)["status"]["user"]
    assert user["username"] == "system:serviceaccount:default:default"


def test_it_keeps_the_ports_that_it_had(lab, takeover):
    for url in ("127.0.0.1:8080/api", f"{lab.address('ctl01')}:10255/pods"):
        lab.run("ctl01", f"curl -sf http://{url}", check=True)


def test_a_second_run_changes_nothing(lab, takeover):
    assert lab.apply("ctl01").check().changed == {}

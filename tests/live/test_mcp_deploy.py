"""MCP's deploy pipeline, step by step, on today's release and on hyperkube."""

import pytest
import yaml

from lab.artifacts import VERSIONS, binaries, has_hyperkube
from lab.images import Image
from tests.support.mcp import VIP, Site

pytestmark = pytest.mark.slow

SETUP = "kubernetes.master.setup"


@pytest.fixture(scope="module", params=[VERSIONS["kubernetes"], "1.15.4"])
def site(request, boot_lab, tmp_path_factory):
    version, params = request.param, {}
    lab = boot_lab(masters=1, workers=1, version=version, secrets=False)
    if has_hyperkube(version):  # as in the models of 2018: an image, whose tag alone names the release
        image = f"registry.example.org/mirantis/kubernetes/hyperkube-amd64:v{version}-2"
        lab.mirror.publish(image, Image().add("/hyperkube", binaries("kubernetes", version) / "hyperkube"))
        params = {"kubernetes_version": None, "kubernetes_hyperkube_image": image}
    site = Site(lab, tmp_path_factory.mktemp("site"), **params)

    site.hold_vip()
    site.issue_certificates("ctl01")
    site.start_etcd()
    lab.apply("ctl01", "kubernetes.master.kube-addons").check()
    assert not lab.run("ctl01", "command -v kubectl").ok
    lab.apply("ctl01", "kubernetes.pool").check()
    assert not lab.run("ctl01", "systemctl is-active kube-apiserver").ok

    site.issue_certificates("cfg01")  # no earlier, to show that nothing above needs the server certificate
    lab.apply("ctl01", "kubernetes.master", exclude=SETUP).check()
    lab.apply("ctl01", "kubernetes", exclude=f"{SETUP},kubernetes.client").check()
    assert not lab.run("ctl01", "systemctl is-active kube-addon-manager").ok
    lab.apply("ctl01", SETUP).check()
    lab.run("ctl01", "systemctl restart kubelet", check=True)

    site.issue_certificates("cmp01")
    lab.apply("cmp01", "kubernetes.pool").check()
    lab.run("cmp01", "systemctl restart kubelet", check=True)
    lab.apply("ctl01", "kubernetes.client").check()
    return site


def test_the_cluster_works(site):
    lab = site.lab
    assert site.verify()["checks"]["nodes"] == "2 Ready"
    for node in lab.kubectl("get nodes")["items"]:
        assert node["status"]["nodeInfo"]["kubeletVersion"].startswith(f"v{lab.record.version}")


def test_plain_kubectl_works_through_cmd_run(site):
    answer = site.lab.salt(
        "ctl01", "cmd.run", "kubectl get clusterrolebinding root-cluster-admin-binding -o name"
    )
    assert answer["ctl01"].endswith("/root-cluster-admin-binding")


def test_the_archived_kubeconfig_works_elsewhere(site):
    lab = site.lab
    text = lab.read("ctl01", "/etc/kubernetes/admin-kube-config")
    config = yaml.safe_load(text)
    assert [context["name"] for context in config["contexts"]] == ["k8s-ha-calico", "local"]
    assert config["clusters"][0]["cluster"]["server"] == f"https://{VIP}:443"
    lab.write("cfg01", "/root/archived", text, 0o600)
    kubectl = f"/srv/mirror/files/dl.k8s.io/release/v{lab.record.version}/bin/linux/*/kubectl"
    lab.run("cfg01", f"{kubectl} --kubeconfig /root/archived get secrets --all-namespaces", check=True)
    assert config["users"][0]["user"]["token"] not in str(site.pillar("cmp01"))


def test_a_workers_certificate_is_no_administrators(site):
    ssl = "/etc/kubernetes/ssl"
    curl = (
        f"curl -s -o /dev/null -w %{{http_code}} --cacert {ssl}/ca-kubernetes.crt -H 'X-Remote-User: admin'"
        f" --cert {ssl}/kubelet-client.crt --key {ssl}/kubelet-client.key https://{VIP}/api/v1"
    )
    assert site.lab.run("cmp01", f"{curl}/nodes/cmp01").stdout == "200"
    assert site.lab.run("cmp01", f"{curl}/secrets").stdout == "403"


def test_it_has_none_of_mcps_open_doors(site):
    lab = site.lab
    for node in lab.nodes:
        ports = {row.split()[3].rpartition(":")[2] for row in lab.run(node, "ss -Hltn").stdout.splitlines()}
        assert "10250" in ports and not ports & {"8080", "10255"}, (node, ports)
    ssl = "/etc/kubernetes/ssl/kube-aggregator-proxy-client"
    curl = "curl -sk -o /dev/null -w %{http_code} -H 'X-Remote-User: me' -H 'X-Remote-Group: system:masters'"
    asked = lab.run("cmp01", f"{curl} --cert {ssl}.crt --key {ssl}.key https://{VIP}/logs/")
    assert asked.stdout == "403"


def test_a_second_run_changes_nothing(site):
    assert site.lab.apply(site.lab.nodes).check().changed == {}


def test_a_dry_run_predicts_the_mending_of_the_administrators_kubeconfig(site):
    site.lab.run("ctl01", "truncate --size=0 /etc/kubernetes/admin.kubeconfig", check=True)
    predicted, mended = site.lab.apply("ctl01", test=True).check(), site.lab.apply("ctl01").check()
    assert predicted.changed == mended.changed
    assert "kubernetes.trust:/etc/kubernetes/admin.kubeconfig" in mended.changed["ctl01"]

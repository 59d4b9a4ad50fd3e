"""docs/applications.rst, on the production pillar of docs/examples.rst. The tests run in order.

Without the software in BUILT, the shop has an Ingress and an emptyDir, and the tests marked soak skip.
"""

import base64
import io
import re
import tarfile
import time
from pathlib import Path

import pytest
import yaml

from _k8s_formula.addons import local_path, network_policies, traefik
from lab import extras
from lab.artifacts import VERSIONS, binaries
from lab.images import Image
from lab.network import IPV4
from lab.pillar import merged
from tests.support import examples, real_software, runbook
from tests.support.cluster import dns_nodes, wait_until_dns_has_spread
from tests.support.company import Company
from tests.support.nodes import build
from tests.support.real_software import addons

pytestmark = pytest.mark.slow

PAGE = "../applications"
VIP = f"{IPV4}200"
BUSYBOX = "registry.example.org/library/busybox:1.37"
BUILT = (
    *(addon.IMAGE.default(build("master")) for addon in (local_path, network_policies)),
    traefik.GATEWAY_API.source,
)
HAS_BUILT = not extras.missing(*BUILT)
WITHOUT_BUILT = {
    "local-path": {"enabled": False},
    "network-policies": {"enabled": False},
    "traefik": {"gateway_api": False, "tls_secret": None},
}
BEYOND_THE_PAGE = {
    "common": {
        "version": VERSIONS["kubernetes"],
        "feature_gates": {"ImageVolume": "yes"},
        "containerd": {"mirrors": {"docker.io": []}, "runtimes": {"second": {"program": "/usr/sbin/runc"}}},
    },
    "pool": {"images": ["busybox:1.37"]},
}


@pytest.fixture(scope="module")
def company(boot_lab, tmp_path_factory):
    lab = boot_lab(masters=3, workers=0)
    program = binaries("traefik") / "traefik"
    image = Image(Entrypoint=["/traefik"]).add("/traefik", program)
    image.add_libraries_of(Path("/usr/bin/true"))  # This build needs the dynamic loader.
    lab.mirror.publish(traefik.IMAGE.default(build("master")), image)
    company = Company(lab, tmp_path_factory.mktemp("company"))
    lab.set_pillar({"kubernetes": merged(examples.pillar("Production", company.ca, IPV4), BEYOND_THE_PAGE)})
    if not HAS_BUILT:
        lab.merge_pillar(addons(**WITHOUT_BUILT))
    company.first_run = runbook.run(lab, PAGE, "Build the cluster")[1].stdout
    lab.write("cfg01", "/root/cluster-ca.crt", lab.read("ctl01", "/etc/kubernetes/ssl/ca-kubernetes.crt"))
    lab.copy(binaries("kubernetes") / "kubectl", "cfg01", "/usr/local/bin/kubectl")
    return company


@pytest.fixture
def lab(company):
    return company.lab


def page(lab, section, **options):
    return runbook.run(
        lab, PAGE, section, replace={"192.0.2.": IPV4, **options.pop("replace", {})}, **options
    )


def shop_objects():
    objects = {
        item["kind"]: item for item in yaml.safe_load_all(examples.text("applications", "Deploy the shop"))
    }
    if not HAS_BUILT:
        objects["Deployment"]["spec"]["template"]["spec"]["volumes"] = [{"name": "data", "emptyDir": {}}]
        del objects["PersistentVolumeClaim"], objects["HTTPRoute"]
    return objects


def restricted_pod(lab, name, **fields):
    spec = shop_objects()["Deployment"]["spec"]["template"]["spec"]
    spec.update(volumes=[{"name": "data", "emptyDir": {}}], **fields)
    lab.kubectl(
        "-n shop apply -f-",
        stdin={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec},
    )
    lab.run("ctl01", f"kubectl -n shop wait --for=condition=Ready --timeout=2m pod/{name}", check=True)


def greeting(lab, **options):
    return lab.wait_for(lambda: page(lab, "Reach the shop", **options)[0].stdout, 120, "the shop")


def holders(lab):
    running = filter(lab.is_running, lab.masters)
    return [node for node in running if f" {VIP}/" in lab.run(node, "ip -o address").stdout]


def as_person(company, **replace):
    return page(company.lab, "Let people in", replace={"$TOKEN": company.token(), **replace}, check=False)[0]


def test_everything_came_through_the_proxy_and_no_cluster_traffic_did(company, lab):
    assert not lab.run("ctl01", f"curl -s {lab.mirror.url}/debian/Packages").ok
    seen = "\n".join(company.proxied())
    assert all(part in seen for part in ("/kubelet ", "/keepalived_", "CONNECT registry.example.org:443"))
    assert ":6443" not in seen
    assert "10.254." not in seen
    assert "-password" not in company.first_run


def test_a_second_run_changes_nothing(lab):
    assert lab.apply(lab.nodes).check().changed == {}


def test_the_shop_is_served_over_tls(lab):
    lab.write("ctl01", "/root/shop.yaml", yaml.safe_dump_all(shop_objects().values()))
    page(lab, "Deploy the shop")
    lab.run(
        "ctl01", "kubectl -n shop create secret tls own --cert=/root/wildcard.crt --key=/root/wildcard.key"
    )
    hosts = ["classic.example.org"] if HAS_BUILT else ["classic.example.org", "shop.example.org"]
    rules = [f"--rule={host}/*=shop:8080,tls=own" for host in hosts]
    lab.run("ctl01", ["kubectl", "-nshop", "create", "ingress", "shop", *rules], check=True)
    assert greeting(lab).startswith("Opened by shop-")
    assert greeting(lab, replace={"shop.example": "classic.example"}) == greeting(lab)


def test_a_policy_blocks_the_neighbour_or_status_says_that_nothing_enforces_it(lab):
    restricted_pod(lab, "neighbour")
    fetch = "kubectl -n shop exec neighbour -- wget -qO- -T 3 http://shop:8080"
    wait_until_dns_has_spread(lab)
    problems = lab.salt_call("ctl01", "k8s_cluster.status", check=False)["problems"]
    if not HAS_BUILT:
        assert lab.run("ctl01", fetch).stdout == greeting(lab)
        assert [line for line in problems if "nothing enforces the NetworkPolicy shop/only-from" in line]
        return
    assert problems == []
    assert not lab.run("ctl01", fetch).ok
    lab.run("ctl01", "kubectl -n shop delete networkpolicy only-from-traefik", check=True)
    assert lab.wait_for(lambda: lab.run("ctl01", fetch).stdout, 60) == greeting(lab)


def test_a_privileged_pod_is_rejected(lab):
    assert 'violates PodSecurity "restricted:latest"' in page(lab, "What is refused", check=False)[0].stderr


def test_a_person_sees_only_their_namespace(company, lab):
    assert "neighbour" in as_person(company).check().stdout
    assert '"oidc:ada@example.org" cannot list' in as_person(company, **{"-n shop": "-n kube-system"}).stderr
    assert (
        "Unauthorized"
        in lab.run("cfg01", f"curl -s --cacert /root/cluster-ca.crt https://{VIP}:6443/api").stdout
    )


def test_a_certificate_for_a_person_has_the_roles_of_its_groups(lab):
    path = lab.salt("ctl01", "k8s_pki.kubeconfig", user="bob", groups="oidc:shop-team", ttl="1h")["ctl01"]
    assert lab.run("ctl01", f"stat -c %a {path}").stdout == "600\n"
    lab.write("cfg01", "/root/bob", lab.read("ctl01", path))
    assert lab.run("cfg01", "kubectl --kubeconfig=/root/bob -n shop get pods").ok
    assert "Forbidden" in lab.run("cfg01", "kubectl --kubeconfig=/root/bob get nodes").stderr


def test_a_pod_runs_on_a_second_runtime_and_every_component_has_the_gate(lab):
    restricted_pod(lab, "second", runtimeClassName="second", nodeName="ctl01")
    containers = lab.run("ctl01", "ctr -n k8s.io c ls -q | xargs -n1 ctr -n k8s.io c info", check=True).stdout
    options = map(base64.b64decode, re.findall(r'runc.v1.Options",\s*"value": "(.*)"', containers))
    assert [each for each in options if b"/usr/sbin/runc" in each]
    for path in ("/metrics", "/api/v1/nodes/ctl01/proxy/metrics"):
        metrics = lab.run("ctl01", f"kubectl get --raw {path}", check=True).stdout
        assert 'kubernetes_feature_enabled{name="ImageVolume",stage="BETA"} 1' in metrics


def test_a_gate_that_kubernetes_lacks_is_refused_before_any_change(lab):
    typo = {"kubernetes": {"common": {"feature_gates": {"ImageVolumez": True}}}}
    answer = lab.salt_call("ctl01", "state.apply", "kubernetes", pillar=typo, check=False)
    (state,) = answer.values()
    assert "common:feature_gates:ImageVolumez: is refused by" in state["comment"]


def test_helm_fetches_through_the_proxy_and_reaches_the_api_without_it(company, lab):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as chart:
        member = tarfile.TarInfo("empty/Chart.yaml")
        member.size = len(text := b"{apiVersion: v2, name: empty, version: 1.0.0}")
        chart.addfile(member, io.BytesIO(text))
    url = lab.mirror.add("charts/empty-1.0.0.tgz", archive.getvalue())
    lab.copy(binaries("helm") / "helm", "ctl01", "/usr/local/bin/helm")
    lab.salt_call("ctl01", "k8s_helm.release_upgrade", "empty", url)
    assert "empty" in lab.run("ctl01", "helm list -q", check=True).stdout
    assert not [line for line in company.proxied() if ":6443" in line]


def test_the_dns_pods_are_on_two_nodes_and_have_the_usual_names(lab):
    lab.wait_for(lambda: len(dns_nodes(lab)) == 2, 120, "the DNS pods to spread")
    assert lab.kubectl("-n kube-system get service kube-dns")["spec"]["clusterIP"] == "10.254.0.10"


@pytest.mark.soak
def test_with_metallb_the_shop_has_an_address_of_its_own(lab):
    real_software.require(*BUILT, "quay.io/metallb/controller:v0.16.1", "quay.io/metallb/speaker:v0.16.1")
    before = greeting(lab)
    lab.merge_pillar(addons(metallb={"enabled": True, "addresses": [f"{IPV4}201/32"]}))
    lab.apply(lab.nodes).check()
    assert greeting(lab, replace={f"{IPV4}12:30443": f"{IPV4}201:443"}) == before


@pytest.mark.soak
def test_the_volume_outlives_its_pod_a_reboot_and_the_addon(lab):
    real_software.require(*BUILT)
    (pod,) = lab.kubectl("-n shop get pods -l app=shop")["items"]
    lab.merge_pillar(addons(**{"local-path": {"enabled": False}}))
    lab.apply(lab.nodes).check()
    assert lab.kubectl("get storageclasses")["items"] == []
    lab.reboot(pod["spec"]["nodeName"])
    lab.wait_for(lambda: lab.run("ctl01", "kubectl -n shop delete --wait pods -l app=shop", check=True), 120)
    read = "kubectl -n shop exec deployment/shop -- cat /data/index.html"
    assert (
        lab.wait_for(lambda: lab.run("ctl01", read).stdout, 180) == f"Opened by {pod['metadata']['name']}\n"
    )


def test_the_address_leaves_a_master_whose_api_server_hangs(company, lab):
    (holder,) = holders(lab)
    lab.run(holder, "systemctl kill --signal=STOP kube-apiserver", check=True)
    since = time.monotonic()
    lab.wait_for(lambda: holders(lab) not in ([], [holder]), 60, "the address to move")
    print(f"The address moved after {time.monotonic() - since:.1f} seconds.")
    as_person(company).check()
    moved = holders(lab)
    lab.run(holder, "systemctl kill --signal=CONT kube-apiserver", check=True)
    lab.wait_for(lambda: lab.run(holder, "kubectl get --raw /readyz").ok, 60)
    assert holders(lab) == moved


def test_kubectl_carries_on_when_the_holder_dies(company, lab):
    (holder,) = holders(lab)
    lab.stop(holder)
    since = time.monotonic()
    lab.wait_for(lambda: holders(lab), 60, "the address to move")
    print(f"The address moved after {time.monotonic() - since:.1f} seconds.")
    lab.wait_for(lambda: as_person(company).check(), 60, "kubectl to work")
    assert len(holders(lab)) == 1

"""CNI-Genie over Calico and flannel, criproxy, Virtlet and netchecker, on 1.15 from a reclass model."""

import json

import pytest

from lab.artifacts import VERSIONS, binaries
from lab.downloads import sha256
from lab.images import Image
from tests.support import real_software
from tests.support.cluster import pod_on, reaches
from tests.support.mcp import Site
from tests.support.real_software import PATIENCE

pytestmark = [pytest.mark.slow, pytest.mark.soak]

VERSION = "1.15.4"
CRIPROXY = "github.com/Mirantis/criproxy/releases/download/v0.14.0/criproxy"
IMAGES = {
    "kubernetes_flannel_image": "ghcr.io/flannel-io/flannel:v0.28.9",
    "kubernetes_genie_image": "docker.io/cnigenie/genie-plugin:v2.0",
    "kubernetes_virtlet_image": "docker.io/mirantis/virtlet:v1.5.1",
}
OTHER_IMAGES = (
    *(f"quay.io/calico/{name}:v3.3.2" for name in ("node", "cni", "ctl", "kube-controllers")),
    "ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3",
    *real_software.NETCHECKER,
)


@pytest.fixture(scope="module")
def lab(boot_lab, tmp_path_factory):
    real_software.require(*IMAGES.values(), *OTHER_IMAGES, f"https://{CRIPROXY}")
    lab = boot_lab(masters=1, workers=1, version=VERSION, secrets=False)
    hyperkube = f"registry.example.org/hyperkube-amd64:v{VERSION}"
    lab.mirror.publish(hyperkube, Image().add("/hyperkube", binaries("kubernetes", VERSION) / "hyperkube"))
    # An MCP model would get the tag `stable`, which the scenario does not require of the extras.
    netchecker = dict(zip(("server_image", "agent_image"), real_software.NETCHECKER, strict=True))
    common = {
        "containerd": {"mirrors": {"docker.io": [lab.mirror.registry]}},
        "cni": {"plugins": {"version": VERSIONS["cni-plugins"]}},
        "addons": {
            "virtlet": {"criproxy_source": f"sha256={sha256(lab.mirror.file(CRIPROXY))}"},
            "netchecker": {"enabled": True, "interval": 5, **netchecker},
        },
    }
    site = Site(
        lab,
        tmp_path_factory.mktemp("site"),
        "k8s-ha-calico-flannel-virtlet",
        kubernetes_version=None,
        kubernetes_hyperkube_image=hyperkube,
        kubernetes_calico_enabled=True,
        kubernetes_calico_version="v3.3.2",
        kubernetes_bridge_enabled=False,
        kubernetes_common_overrides=common,
        **IMAGES,
    )
    site.run_other_formulas()
    lab.apply("ctl01").check()
    # Without this, Virtlet tries to load the KVM modules into the host's kernel.
    lab.kubectl("-n kube-system create configmap virtlet-config --from-literal=disable_kvm=y")
    lab.apply("cmp01").check()
    return lab


def test_pods_run_through_criproxy(lab):
    with real_software.explained(lab):
        real_software.assert_works(lab)
        assert reaches(lab, "on-cmp01", pod_on(lab, "cmp01"))
        flags = lab.run("cmp01", "cat /proc/$(systemctl show -P MainPID kubelet)/cmdline", check=True).stdout
        assert "--container-runtime-endpoint=unix:///var/run/criproxy.sock" in flags
        assert not lab.run("ctl01", "systemctl is-active criproxy").ok


def test_virtlet_starts_on_the_worker_only_and_criproxy_reaches_it(lab):
    def ready():
        pods = lab.kubectl("-n kube-system get pods -l runtime=virtlet")["items"]
        return {
            pod["spec"]["nodeName"]: [each["ready"] for each in pod["status"].get("containerStatuses", ())]
            for pod in pods
        }

    def connections():
        return lab.run("cmp01", "ss -Hx state established src /run/virtlet.sock", check=True).stdout

    with real_software.explained(lab):
        lab.wait_for(lambda: ready() == {"cmp01": [True] * 3}, PATIENCE, "Virtlet's three containers")
        lab.wait_for(connections, 60, "criproxy to connect to Virtlet")
        assert (
            "forbidden"
            not in lab.run(
                "ctl01",
                "kubectl -n kube-system logs -l runtime=virtlet --all-containers --tail=-1",
                check=True,
            ).stdout
        )


def test_genie_puts_a_pod_on_either_network_or_on_both(lab):
    with real_software.explained(lab):
        real_software.wait_for_rollout(lab, "daemonset/kube-flannel-ds")
        pod_on(lab, "ctl01", "calico")
        pod_on(lab, "ctl01", "flannel", {"cni": "flannel"})
        pod_on(lab, "cmp01", "both", {"cni": "calico,flannel"})
        addresses = real_software.addresses_of(lab, "both")
        assert addresses["eth1"].startswith("10.20.")
        lab.wait_for(lambda: reaches(lab, "flannel", addresses["eth1"]), 60, "an answer through flannel")
        lab.wait_for(lambda: reaches(lab, "calico", addresses["eth0"]), 60, "an answer through Calico")
        recorded = lab.kubectl("get pod both")["metadata"]["annotations"]["multi-ip-preferences"]
        assert {each["ip"] for each in json.loads(recorded)["ips"].values()} == set(addresses.values())


def test_netcheckers_agents_report(lab):
    with real_software.explained(lab):
        real_software.assert_netchecker_agents_report(lab)


def test_a_second_run_changes_nothing(lab):
    assert lab.apply(lab.nodes).check().changed == {}

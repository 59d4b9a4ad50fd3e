"""The Calico of MCP's time, on etcd with TLS and on Kubernetes 1.15, from the pillar of a reclass model."""

import pytest

from lab.artifacts import binaries
from lab.images import Image
from tests.support import real_software
from tests.support.mcp import Site

pytestmark = [pytest.mark.slow, pytest.mark.soak]

VERSION = "1.15.4"
IMAGES = {
    f"kubernetes_calico_{key}": f"quay.io/calico/{name}:v3.3.2"
    for key, name in (
        ("image", "node"),
        ("cni_image", "cni"),
        ("calicoctl_image", "ctl"),
        ("kube_controllers_image", "kube-controllers"),
    )
}


def test_pods_reach_each_other_and_a_policy_denies_then_allows(boot_lab, tmp_path):
    real_software.require(*IMAGES.values())
    lab = boot_lab(masters=1, workers=1, version=VERSION, secrets=False)
    hyperkube = f"registry.example.org/hyperkube-amd64:v{VERSION}"
    lab.mirror.publish(hyperkube, Image().add("/hyperkube", binaries("kubernetes", VERSION) / "hyperkube"))
    site = Site(
        lab,
        tmp_path,
        kubernetes_version=None,
        kubernetes_hyperkube_image=hyperkube,
        kubernetes_calico_enabled=True,
        kubernetes_calico_policy_enabled=True,
        kubernetes_bridge_enabled=False,
        kubernetes_common_overrides={"containerd": {"mirrors": {"docker.io": [lab.mirror.registry]}}},
        **IMAGES,
    )
    site.run_other_formulas()
    for node in lab.nodes:
        lab.apply(node).check()

    real_software.assert_works(lab)
    real_software.assert_policy_denies_then_allows(lab)
    assert lab.apply(lab.nodes).check().changed == {}

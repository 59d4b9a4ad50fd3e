"""Calico and flannel themselves, from the formula's own manifests and defaults, behind firewalls."""

import pytest

from tests.support import firewalls, real_software
from tests.support.cluster import pod_on, reaches

pytestmark = [pytest.mark.slow, pytest.mark.soak]

CALICO = (
    *(f"quay.io/calico/{name}:v3.32.1" for name in ("node", "cni", "kube-controllers", "ctl")),
    "https://raw.githubusercontent.com/projectcalico/calico/v3.32.1/manifests/calico.yaml",
)
FLANNEL = ("ghcr.io/flannel-io/flannel:v0.28.9", "ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3")


def cluster_with(boot_lab, network):
    lab = boot_lab(masters=1, workers=1)
    firewalls.start(lab, firewalld="ctl01", ufw="cmp01")
    lab.merge_pillar({"kubernetes": {"pool": {"network": network}}})
    lab.apply(lab.nodes).check()
    real_software.assert_works(lab)
    assert lab.apply(lab.nodes).check().changed == {}
    return lab


def assert_pods_reach_hosts_outside_the_cluster(lab):
    """cfg01 has no route to the pods, so its answer arrives only if their address is translated."""
    pod_on(lab, "cmp01")
    lab.run("ctl01", f"kubectl exec on-cmp01 -- wget -qO- -T 5 {lab.mirror.registry}/v2", check=True)


def test_calico_with_the_kubernetes_datastore(boot_lab):
    real_software.require(*CALICO)
    # The default, IP in IP, needs a kernel module that the host may lack.
    lab = cluster_with(boot_lab, {"calico": {"enabled": True, "network_backend": "vxlan"}})
    assert_pods_reach_hosts_outside_the_cluster(lab)
    real_software.assert_policy_denies_then_allows(lab)
    assert "10.244.0.0/16" in lab.run("ctl01", "calicoctl get ippools", check=True).stdout
    lab.run(
        "ctl01",
        "kubectl -n kube-system rollout status --timeout=2m deployment/calico-kube-controllers",
        check=True,
    )


def test_flannel(boot_lab):
    real_software.require(*FLANNEL)
    lab = cluster_with(boot_lab, {"flannel": {"enabled": True}})
    assert_pods_reach_hosts_outside_the_cluster(lab)
    assert reaches(lab, "on-cmp01", pod_on(lab, "ctl01"))

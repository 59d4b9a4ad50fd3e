"""Calico, flannel and Multus themselves, from the formula's own manifests and defaults, behind firewalls."""

import json
import re

import pytest

from tests.support import firewalls, real_software
from tests.support.cluster import pod_on, reaches

pytestmark = [pytest.mark.slow, pytest.mark.soak]

FLANNEL = ("ghcr.io/flannel-io/flannel:v0.28.9", "ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3")
MULTUS = (
    "ghcr.io/k8snetworkplumbingwg/multus-cni:v4.3.0-thick",
    "https://raw.githubusercontent.com/k8snetworkplumbingwg/multus-cni/v4.3.0"
    "/deployments/multus-daemonset-thick.yml",
)


def cluster_with(boot_lab, network):
    lab = boot_lab(masters=1, workers=1)
    firewalls.start(lab, firewalld="ctl01", ufw="cmp01")
    lab.merge_pillar({"kubernetes": {"pool": {"network": network}}})
    lab.apply(lab.nodes).check()
    with real_software.explained(lab):
        real_software.assert_works(lab)
    assert lab.apply(lab.nodes).check().changed == {}
    return lab


def assert_pods_reach_hosts_outside_the_cluster(lab):
    """cfg01 has no route to the pods, so its answer arrives only if their address is translated."""
    pod_on(lab, "cmp01")
    lab.run("ctl01", f"kubectl exec on-cmp01 -- wget -qO- -T 5 {lab.mirror.registry}/v2", check=True)


def test_calico_with_the_kubernetes_datastore(boot_lab):
    real_software.require(*real_software.CALICO)
    # The default, IP in IP, needs a kernel module that the host may lack; see test_real_ip_in_ip.py.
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


def test_multus_puts_a_pod_on_calico_flannel_and_a_network_of_the_pillar(boot_lab):
    real_software.require(*real_software.CALICO, *FLANNEL, *MULTUS)
    storage = {"name": "storage", "type": "macvlan", "phy_interface": "eth0", "ipam": {"type": "static"}}
    network = {
        "pod_addresses": "10.244.0.0/16",
        "calico": {"enabled": True, "network_backend": "vxlan"},
        "flannel": {"enabled": True, "private_ip_range": "10.20.0.0/16"},
        "multus": {"enabled": True, "delegates": [storage]},
    }
    lab = cluster_with(boot_lab, network)
    with real_software.explained(lab):
        real_software.wait_for_rollout(lab, "daemonset/kube-multus-ds")
        for number, node in enumerate(lab.nodes, 1):
            lab.wait_for(lambda node=node: lab.run(node, "test -e /etc/cni/net.d/00-multus.conf").ok, 60)
            wanted = [{"name": "flannel"}, {"name": "storage", "ips": [f"10.30.0.{number}/24"]}]
            pod_on(lab, node, annotations={"k8s.v1.cni.cncf.io/networks": json.dumps(wanted)})

        addresses = real_software.addresses_of(lab, "on-cmp01")
        prefixes = {name: address.rsplit(".", 2)[0] for name, address in addresses.items()}
        assert prefixes == {"eth0": "10.244", "net1": "10.20", "net2": "10.30"}
        routes = lab.run("ctl01", "kubectl exec on-cmp01 -- ip route", check=True).stdout
        assert [name for name, address in addresses.items() if not reaches(lab, "on-ctl01", address)] == [], (
            routes
        )
        assert re.findall(r"(?m)^default .*dev (\S+)", routes) == ["eth0"]
        lab.run("ctl01", f"kubectl exec on-cmp01 -- wget -qO- -T 5 {lab.mirror.registry}/v2", check=True)
        lab.run(
            "ctl01", "kubectl exec on-cmp01 -- nslookup kubernetes.default.svc.cluster.local.", check=True
        )
        pods = lab.kubectl("-n kube-system get pods -l app=multus")["items"]
        assert [pod["status"]["containerStatuses"][0]["lastState"] for pod in pods] == [{}, {}]

"""A cluster with IPv6 alone and kube-proxy in nftables mode, behind firewalls."""

import pytest

from tests.support import firewalls

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(boot_lab):
    lab = boot_lab(masters=1, workers=1)
    firewalls.start(lab, ufw="ctl01", firewalld="cmp01")
    common = {"masters": {"ctl01": lab.address6("ctl01")}, "service_addresses": "fd00:254::/112"}
    pool = {"network": {"pod_addresses": "fd00:244::/56"}, "proxy": {"mode": "nftables"}}
    lab.merge_pillar({"kubernetes": {"common": common, "pool": pool}})
    lab.apply(lab.nodes).check()
    return lab


def test_pods_services_and_dns_work_and_a_second_run_changes_nothing(lab):
    report = lab.salt_call("ctl01", "k8s_cluster.verify", nodes=2)
    assert report["checks"]["service"].startswith("fd00:254::"), report
    assert "fd00:254::1" in lab.run("cmp01", "nft list table ip6 kube-proxy", check=True).stdout
    assert lab.apply(lab.nodes).check().changed == {}


def test_a_node_port_is_open_and_other_ports_are_not(lab):
    firewalls.assert_only_kubernetes_is_open(lab, lambda node: f"[{lab.address6(node)}]")

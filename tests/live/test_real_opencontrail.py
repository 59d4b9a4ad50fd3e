"""OpenContrail 3's controller and OpenContrail 4's CNI plugin on 1.15, against stand-ins for their APIs."""

import json
from pathlib import Path

import pytest

from tests.support import contrail_api, real_software
from tests.support.cluster import pod_on
from tests.support.real_software import PATIENCE, addons

pytestmark = [pytest.mark.slow, pytest.mark.soak]

# Neither has a default address, so these names are the scenario's own.
CONTROLLER = "registry.example.org/opencontrail/kube-network-manager:v3"
PLUGIN = "example.org/opencontrail/contrail-k8s-cni"
PACKAGE = "Package: contrail-k8s-cni\nVersion: 4.0\nArchitecture: all\nMaintainer: lab\nDescription: CNI\n"


@pytest.fixture(scope="module")
def lab(boot_lab):
    real_software.require(CONTROLLER, f"https://{PLUGIN}")
    lab = boot_lab(masters=1, workers=1, version="1.15.4")
    contrail = {
        "enabled": True,
        "version": "3.0",
        "private_ip_range": "10.150.0.0/16",
        "public_ip_range": "198.51.100.128/25",
        "config": {"api": {"host": lab.address("cfg01"), "port": 8182}},
    }
    lab.merge_pillar({"kubernetes": {"pool": {"network": {"opencontrail": contrail}}}})
    lab.merge_pillar(addons(coredns={"enabled": False}, contrail_network_controller={"image": CONTROLLER}))
    lab.merge_pillar({"kubernetes": {"master": {"apiserver": {"insecure_port": 8080}}}}, "ctl01")
    start_stand_in(lab, "cfg01", lab.address("cfg01"), 8182)
    lab.apply("ctl01").check()
    return lab


def start_stand_in(lab, node, address, port):
    lab.copy(Path(contrail_api.__file__), node, "/root/api.py")
    output = "--property=StandardOutput=append:/root/requests"
    lab.run(node, f"systemd-run {output} python3 /root/api.py {address} {port}", check=True)


def posted(lab, node, path):
    requests = map(json.loads, lab.run(node, "grep '^\\[' /root/requests").stdout.splitlines())
    return [body for method, target, body in requests if (method, target) == ("POST", path)]


def test_the_controller_creates_the_pillars_networks_and_a_project_for_a_namespace(lab):
    lab.kubectl("create namespace shop")

    def projects():
        return [body["project"]["fq_name"] for body in posted(lab, "cfg01", "/projects")]

    with real_software.explained(lab):
        lab.wait_for(lambda: ["default-domain", "shop"] in projects(), PATIENCE, "the namespace's project")
        networks = json.dumps(posted(lab, "cfg01", "/virtual-networks"))
        assert "10.150.0.0" in networks
        assert "198.51.100.128" in networks


def test_the_plugin_gives_a_pod_the_address_that_the_vrouter_names(lab):
    lab.write("cmp01", "/root/package/DEBIAN/control", PACKAGE)
    lab.copy(lab.mirror.file(PLUGIN), "cmp01", "/root/package/usr/bin/contrail-k8s-cni")
    install = "chmod -R 755 package && dpkg-deb --build package && dpkg --install package.deb"
    lab.run("cmp01", f"cd /root && {install}", check=True)
    lab.run("cmp01", "mkdir -p /var/lib/contrail/ports/vm", check=True)  # The vRouter keeps its ports here.
    start_stand_in(lab, "cmp01", "127.0.0.1", 9091)
    lab.merge_pillar({"kubernetes": {"pool": {"network": {"opencontrail": {"version": "4.0"}}}}}, "cmp01")
    lab.apply("cmp01").check()

    with real_software.explained(lab):
        assert pod_on(lab, "cmp01") == contrail_api.POD_ADDRESS
    assert {body["vm-name"] for body in posted(lab, "cmp01", "/vm")} == {"on-cmp01"}
    assert "vm-cfg" in lab.read("cmp01", "/var/log/contrail/cni/opencontrail.log")

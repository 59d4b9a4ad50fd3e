"""The ranges of addresses and ports that a master takes."""

import pytest

from _k8s_formula.components import open_ports
from tests.support.addons import node, pod, warned
from tests.support.nodes import build


def errors(pods, services, size):
    master = {
        "network": {"pod_addresses": pods},
        "controller_manager": {"daemon_opts": {"node-cidr-mask-size": size}},
    }
    return build("master", {"master": master, "common": {"service_addresses": services}}).findings.errors


def test_only_an_ipv6_pod_range_is_limited_in_its_number_of_parts():
    assert errors("10.0.0.0/8", "172.16.0.0/16", 26) == []
    assert "must be from /48 to /64" in errors("fd00:1::/47", "fd00:2::/112", 64)[0]


@pytest.mark.parametrize(
    ("key", "apiserver"),
    [
        ("node_port_range", {"node_port_range": "80-9000"}),
        ("daemon_opts:service-node-port-range", {"daemon_opts": {"service-node-port-range": "80-9000"}}),
        ("daemon_opts:service-node-port-range", {"daemon_opts": {"service-node-port-range": "80+8920"}}),
    ],
)
def test_node_ports_follow_the_key_or_the_flag(key, apiserver):
    traefik = {"enabled": True, "gateway_api": False, "http_node_port": 80, "https_node_port": 443}
    master = node({"traefik": traefik, "network-policies": {"enabled": True}}, own={"apiserver": apiserver})
    (router,) = pod(master, "network-policies", "DaemonSet")["containers"]
    assert "--service-node-port-range=80-9000" in router["args"]
    assert "80-9000" in [opening.ports for opening in open_ports.needs(master).openings]
    assert warned(master, f"master:apiserver:{key}:", "includes ports of etcd")

"""The routes that the bridge network wants. tests/offline sets them in a real network namespace."""

import pytest

from _k8s_formula.daemons import bridge_network

RANGES = ["10.244.0.0/16", "fd00:244::/48"]


def node(number):
    cidrs = [f"10.244.{number}.0/24", f"fd00:244:0:{number}::/64"]
    return {"cidrs": cidrs, "addresses": [f"2001:db8::{number}", f"192.0.2.{number}"]}


def test_each_other_nodes_cidr_is_routed_to_its_address_of_the_same_family():
    assert bridge_network.routes("me", {"me": node(1), "two": node(2)}, RANGES) == {
        "10.244.2.0/24": "192.0.2.2",
        "fd00:244:0:2::/64": "2001:db8::2",
    }


def test_only_internal_addresses_become_gateways():
    addresses = [
        {"type": "ExternalIP", "address": "198.51.100.2"},
        {"type": "InternalIP", "address": "192.0.2.2"},
    ]
    found = bridge_network.view({"spec": {"podCIDR": "10.244.2.0/24"}, "status": {"addresses": addresses}})
    assert found == {"cidrs": ["10.244.2.0/24"], "addresses": ["192.0.2.2"]}


@pytest.mark.parametrize(
    ("cidr", "address"),
    [
        ("0.0.0.0/0", "192.0.2.2"),
        ("192.0.2.0/25", "192.0.2.2"),
        ("10.244.1.128/25", "192.0.2.2"),
        ("10.244.2.0/24", "2001:db8::2"),
        ("10.244.2.0/24", "not an address"),
    ],
)
def test_no_route_for_a_node_with_unfit_fields(cidr, address):
    assert (
        bridge_network.routes("me", {"me": node(1), "odd": {"cidrs": [cidr], "addresses": [address]}}, RANGES)
        == {}
    )

"""The masters' copy of a node gives the same routes as the node itself, whatever it reports."""

import json

import pytest

from _k8s_formula.daemons import bridge_network, route_records

RANGES = ["10.244.0.0/16", "fd00:244::/48"]


@pytest.mark.parametrize(
    ("addresses", "gateways"),
    [
        (["192.0.2.9", "2001:db8::9", "192.0.2.1", "2001:db8::1"], ["192.0.2.9", "2001:db8::9"]),
        ([f"192.0.2.{number}" for number in range(250, 0, -1)], ["192.0.2.250"]),
        (["fe80::1%eth0 table 7"], ["fe80::1"]),
        (["192.0.2.9", "not an address"], []),
        ([None], []),
        ([], []),
    ],
)
def test_a_copy_is_small_and_gives_the_same_routes(addresses, gateways):
    node = {
        "metadata": {"name": "other"},
        "spec": {"podCIDRs": ["10.244.2.0/24", "fd00:244:0:2::/64"]},
        "status": {"addresses": [{"type": "InternalIP", "address": each} for each in addresses]},
    }
    record = route_records.record_of(node)
    copied = {field: json.loads(record[field]) for field in ("cidrs", "addresses")}
    routes = bridge_network.routes("me", {"other": copied}, RANGES)
    assert routes == bridge_network.routes("me", {"other": bridge_network.view(node)}, RANGES)
    assert list(routes.values()) == copied["addresses"] == gateways

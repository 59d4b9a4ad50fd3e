"""The address of a node whose pillar names none."""

import pytest

from tests.support.nodes import at
from tests.support.running_node import disk_of, on

DUAL = {
    "common": {"service_addresses": ["10.254.0.0/16", "fd00:254::/112"]},
    "pool": {"network": {"pod_addresses": ["10.244.0.0/16", "fd00:244::/56"]}},
}
IN_USE, FLOATING = ["192.0.2.101", "2001:db8::101"], ["192.0.2.15", "2001:db8::15"]


@pytest.mark.parametrize(
    ("joined", "has", "expected"),
    [(True, IN_USE + FLOATING, IN_USE), (True, FLOATING, FLOATING), (False, IN_USE + FLOATING, FLOATING)],
)
def test_a_joined_node_keeps_its_addresses_while_it_has_them(joined, has, expected):
    disk = disk_of("pool", {**DUAL, "pool": {**DUAL["pool"], "ipv6_address": IN_USE[1]}}, joined)

    assert on(disk, "pool", DUAL, addresses=tuple(FLOATING), has=has).addresses == expected


def test_the_pillar_overrides_the_address_in_use():
    assert on(disk_of("pool"), "pool", at("pool:address", FLOATING[0])).address == FLOATING[0]


@pytest.mark.parametrize(
    ("host", "source", "expected"),
    [
        ("198.51.100.10", "198.51.100.21", "198.51.100.21"),
        ("api.example.org", "198.51.100.21", "198.51.100.21"),
        ("api.example.org", None, "192.0.2.101"),
        ("localhost", "127.0.0.1", "192.0.2.101"),
    ],
)
def test_a_new_worker_takes_the_address_that_leads_to_the_api(host, source, expected):
    pillar = {"common": {"masters": None}, **at("pool:apiserver:host", host)}

    assert on({}, "pool", pillar, routes={host: source}).address == expected


def test_a_run_that_was_killed_before_the_restart_leaves_the_address_in_use():
    disk = disk_of("pool")
    disk["/etc/default/kubelet"] += "# changed since the start\n"

    assert on(disk, "pool", addresses=(FLOATING[0],), has=IN_USE + FLOATING).address == IN_USE[0]

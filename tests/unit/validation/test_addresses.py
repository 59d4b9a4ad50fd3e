"""The ranges of addresses and ports that a master takes."""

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

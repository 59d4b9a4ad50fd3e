"""The version skew policy."""

import pytest

from _k8s_formula.api import skew


@pytest.mark.parametrize(
    ("kubelet", "server", "allowed"),
    [
        ("1.34.3", "1.34.0", True),
        ("1.34", "1.33", False),
        ("1.31", "1.34", True),
        ("1.30", "1.34", False),
        ("1.24", "1.27", False),
    ],
)
def test_a_kubelet_is_never_newer_than_the_api_server_nor_far_behind(kubelet, server, allowed):
    assert (skew.kubelet_fault(kubelet, server) is None) is allowed


def test_api_servers_differ_by_at_most_one_minor_release():
    assert skew.control_plane_faults("1.34.3", ["1.33.1"], {}) == []
    assert "runs 1.32.1" in skew.control_plane_faults("1.34.3", ["1.33.1", "1.32.1"], {})[0]

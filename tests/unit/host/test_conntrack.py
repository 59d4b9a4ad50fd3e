"""kube-proxy exits if it may not set the size of the conntrack table."""

import pytest

from _k8s_formula.host import facts


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["netfilter/nf_conntrack_max"], True),
        (["core/netdev_max_backlog"], True),
        (["core/somaxconn"], False),
    ],
    ids=["loaded", "host before the module is loaded", "container before the module is loaded"],
)
def test_a_container_is_known_before_the_module_is_loaded(tmp_path, files, expected):
    for file in map(tmp_path.joinpath, files):
        file.parent.mkdir()
        file.touch()
    assert facts.may_tune_conntrack(tmp_path) == expected

"""A run on a node whose folder of records is full."""

import pytest

from _k8s_formula.core.paths import STATE
from tests.support.nodes import tree


@pytest.mark.slow
def test_the_error_names_the_file_and_the_next_run_with_space_converges(minion):
    node = minion({"kubernetes": tree("pool")}, id="cmp01")
    node.run("mkdir", "-p", STATE)
    node.run("mount", "-t", "tmpfs", "-o", "size=256k", "records", STATE, privileged=True)
    node.run("dd", "if=/dev/zero", f"of={STATE}/filler", "bs=4k", check=False)

    assert f"No space left on device: '{STATE}/format.json'" in node.apply().failed["kubernetes.records"]
    assert [file.name for file in node.path(STATE).iterdir()] == ["filler"]
    assert not node.path("/etc/kubernetes").exists()

    node.run("rm", f"{STATE}/filler")
    node.converge()

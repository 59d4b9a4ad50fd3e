"""The pillar tree of the manual's first cluster."""

import re

from tests.support.paths import CHECKOUT


def test_the_top_file_gives_the_pool_settings_to_every_node():
    targets = re.findall(r"(?m)^ +'\w+\*': \[(.*)\]$", (CHECKOUT / "docs/getting-started.rst").read_text())
    assert len(targets) == 2
    assert all("kubernetes.pool" in files.split(", ") for files in targets)

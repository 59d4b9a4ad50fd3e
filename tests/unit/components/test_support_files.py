"""The support files, which cannot use the library, agree with it about a node."""

import jinja2
import pytest

from tests.support.nodes import at, build
from tests.support.paths import CHECKOUT


@pytest.mark.parametrize(
    ("phase", "from_mcp", "trust"),
    [("trust", True, "mcp"), ("reissue", True, "own"), ("trust", False, "own")],
)
def test_the_trust_follows_the_move_from_mcps_certificates(phase, from_mcp, trust):
    node = build("pool", at("secrets:cluster:rotation", {"phase": phase, "from_mcp": from_mcp}))
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(CHECKOUT), extensions=["jinja2.ext.do"])
    known = environment.get_template("kubernetes/meta/node.jinja").make_module({"pillar": node.pillar})
    assert known.trust == node.trust == trust

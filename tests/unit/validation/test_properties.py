"""No mutation of a valid pillar gives a traceback, and what the check accepts can be planned."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from _k8s_formula.addons import catalog
from _k8s_formula.components import plan
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader
from tests.support.mutations import KEYS, PLAUSIBLE, VALID, mutated
from tests.support.nodes import FILES

values = st.recursive(
    st.sampled_from(PLAUSIBLE) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["enabled", "name", "a"]), inner)
    ),
    max_leaves=3,
)


@settings(max_examples=25)
@given(st.sampled_from(VALID), st.lists(st.tuples(st.sampled_from(KEYS), values), min_size=1, max_size=3))
def test_no_pillar_gives_a_traceback(base, changes):
    node = loader.build({"kubernetes": mutated(base, changes)}, Facts(minion_id="ctl01", noservices=True))
    assert all(message.startswith("kubernetes:") for message in node.findings.errors + node.findings.warnings)
    if not node.findings.errors:
        catalog.PILLAR.masked(node.settings)
        files = [file for part in plan.summary(node, FILES).values() for file in part.files]
        assert len({file.path for file in files}) == len(files)
        assert all(file.contents.encode() is not None and ".." not in file.path.split("/") for file in files)


@pytest.mark.parametrize("value", ["text", 7, ["list"], True])
def test_a_pillar_that_is_no_map_is_refused(value):
    (error,) = loader.build({"kubernetes": value}).findings.errors
    assert "must be a map" in error

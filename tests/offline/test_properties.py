"""What the check accepts converges on real Salt."""

import random

import pytest

from _k8s_formula.components import plan
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader
from tests.support.mutations import KEYS, PLAUSIBLE, VALID, mutated
from tests.support.nodes import FILES, bundle
from tests.support.paths import SALTS

pytestmark = pytest.mark.slow

FACTS = Facts(minion_id="ctl01", addresses=("192.0.2.10",), noservices=True)
# These name things outside the pillar, which may well be missing or in the way.
OUTSIDE = {"source", "cert_source", "file", "cni_bin_dir", "helm_home"}


def accepted(tree):
    node = loader.build({"kubernetes": tree}, FACTS)
    return node.is_node and not node.findings.errors and node


@pytest.mark.parametrize("seed", range(4))
def test_a_pillar_with_many_accepted_mutations_converges_once(minion, seed):
    dice = random.Random(seed)
    bases = [{**each, "secrets": bundle()} for each in VALID]  # or each check would make keys
    tree, kept = [each for each in bases if accepted(each)][seed], 0
    while kept < 60:
        path, value = (
            dice.choice(KEYS),
            dice.choice([each for each in PLAUSIBLE if each not in (None, "", {})]),
        )
        if not OUTSIDE & set(path) and accepted(changed := mutated(tree, [(path, value)])):
            tree, kept = changed, kept + 1
    foreseen = {
        f"kubernetes.{name}:problems"
        for name, part in plan.summary(accepted(tree), FILES).items()
        if part.problems
    }

    node = minion({"kubernetes": tree}, SALTS[seed % len(SALTS)])
    first, second = node.apply(), node.apply()

    assert first.changed
    assert first.failed.keys() == foreseen, first.failed
    assert second.changed == {}

"""What `make bench` feeds the formula is valid, and its table says what the samples say."""

import pytest
import yaml

from _k8s_formula.addons import catalog
from _k8s_formula.components import plan
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader
from lab.pillar import merged
from tests.support.paths import CHECKOUT, PILLARS
from tools import local_files
from tools.bench import no_change
from tools.bench.table import Row, alternate


def master(extra):
    pillar = merged(yaml.safe_load((PILLARS / "all_in_one.sls").read_text()), extra)
    node = loader.build(pillar, Facts("ctl01"))
    assert node.findings.errors == []
    assert not [warning for warning in node.findings.warnings if "not a known key" in warning]
    return node


def test_the_addons_are_on():
    node = master(yaml.safe_load((CHECKOUT / "tools/bench/addons.yml").read_text()))
    assert {"coredns", "externaldns", "ingress-nginx", "metrics-server"} <= set(catalog.enabled_in(node))


def test_a_hundred_control_objects_are_a_hundred():
    node, files = master(no_change.control_pillar(100)), local_files.from_tree(CHECKOUT)
    names = [name for name in plan.PARTS if name.startswith("control-") and plan.applies(node, name)]
    sets = [objects for name in names for objects in plan.part(node, files, name).objects]
    assert [len(objects.present) for objects in sets] == [25] * 4


def test_contenders_take_turns():
    clock = iter(range(4)).__next__
    assert alternate(2, {"one": clock, "other": clock}) == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("ours", "theirs", "ratio", "holds"),
    [([1, 3, 50], [2, 2, 2], "1.50", "yes"), ([3.1], [2], "1.55", "no"), ([3], [-1], "nan", "no")],
)
def test_a_row_compares_medians(ours, theirs, ratio, holds):
    assert Row("work", ours, "other", theirs, "s", 1.5).cells()[4:] == (ratio, "1.5", holds)

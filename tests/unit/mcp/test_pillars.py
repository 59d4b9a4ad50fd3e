"""The compiled MCP models in ../shared: as they are, and moved to the newest release that suits them."""

import re

import pytest

from _k8s_formula.components import plan as components_plan
from _k8s_formula.mcp.spellings import Tree, rewrite
from _k8s_formula.pillar.declarations import Findings
from _k8s_formula.validation import loader
from tests.support.control import MCP_CASES, mcp_case
from tests.support.nodes import FILES

cases = pytest.mark.parametrize(("name", "version"), MCP_CASES)
NOTHING_TO_DROP = {
    "pool:enabled",  # a master is a node in any case
    "pool:apiserver:insecure:enabled",  # for kube-proxy as a static pod; `container: true` has the warning
    "common:addons:contrail_network_controller:enabled",  # OpenContrail 3 has its controller in any case
}


def plan(pillar, facts):
    node = loader.build(pillar, facts)
    return node.findings.errors or (node.findings.warnings, components_plan.summary(node, FILES))


@cases
def test_it_passes_check_and_can_be_planned(name, version):
    pillar, facts = mcp_case(name, version)
    node = loader.build(pillar, facts._replace(noservices=True))
    assert node.findings.errors == []
    parts = components_plan.summary(node, FILES)
    assert parts["kubelet"].files
    assert not [problem for part in parts.values() for problem in part.problems]
    if version:
        assert not re.findall(r"hyperkube-amd64|projectcalico/calico/|tiller:", str(parts))


def switched_on(tree, key=""):
    """The keys of the switches that are on, unless a branch above them is off."""
    on_by_default = not re.fullmatch(r"_support:|\w+:network:\w+:", key)
    if not isinstance(tree, dict) or not tree.get("enabled", on_by_default):
        return
    for name, value in tree.items():
        if name == "enabled" and value is True:
            yield key + name
        yield from switched_on(value, f"{key}{name}:")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "version"), [case for case in MCP_CASES if ".cmp" not in str(case)])
def test_each_switch_that_is_on_has_an_effect_or_a_warning(name, version):
    pillar, facts = mcp_case(name, version)
    warnings = loader.build(pillar, facts).findings.warnings
    # From here on in today's spellings, so that an older key cannot switch on again what is switched off.
    pillar["kubernetes"] = rewrite(pillar["kubernetes"], Findings())
    planned, silent = plan(pillar, facts), []
    assert isinstance(planned, tuple), planned
    keys = list(switched_on(pillar["kubernetes"]))
    assert "master:enabled" in keys
    for key in keys:
        # A master overrides its own pool branch, so the two are switched together.
        twins = [re.sub("^(master|pool):(?=network)", f"{role}:", key) for role in ("master", "pool")]
        warned = any(line.startswith(f"kubernetes:{twins[0]}:") for line in warnings)
        tree = Tree(pillar["kubernetes"])
        for twin in twins:
            tree.put(twin, False)
        if not warned and plan(pillar | {"kubernetes": tree.root}, facts) == planned:
            silent.append(key)
    assert set(silent) <= NOTHING_TO_DROP, " ".join(silent)

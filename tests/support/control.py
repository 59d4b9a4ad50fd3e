"""Pillars and plans for the tests of kubernetes:control and of the shared MCP models."""

import copy
import functools
import re

import pytest
import yaml

from _k8s_formula.components import plan
from _k8s_formula.core import formats, releases
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader
from tests.support.nodes import FILES, overrides_for
from tests.support.paths import PILLARS, SHARED

FACTS = Facts(minion_id="ctl01", addresses=("192.0.2.10",))
MCP_PILLARS = SHARED / "mcp-pillars"
ABSENT = "the compiled MCP models are not in ../shared/mcp-pillars"
MCP_NAMES = sorted(file.stem for file in MCP_PILLARS.glob("*.yml"))


@functools.cache
def _control_pillar():
    return yaml.safe_load((PILLARS / "control.sls").read_text())


def every_kind(version="1.34.3"):
    """Return a pillar with every kind of control object, which the caller may change."""
    pillar = copy.deepcopy(_control_pillar())
    pillar["kubernetes"]["common"]["version"] = version
    return pillar


def mcp_pillar(name):
    if not MCP_NAMES:
        pytest.skip(ABSENT)
    return formats.documents((MCP_PILLARS / f"{name}.yml").read_text())[0]


def migrated(pillar, version):
    return formats.merged(pillar, overrides_for(pillar, version))


def _names_a_supported_release(name):
    hyperkube = str(mcp_pillar(name)["kubernetes"]["common"]["hyperkube"])
    return int(re.search(r"hyperkube[-\w]*[:_]v1\.(\d+)", hyperkube)[1]) >= releases.OLDEST


def newest_for(name):
    """Return the newest release to which a pillar can migrate."""
    return "1.19.16" if "contrail" in name else releases.PROVEN


# Each pillar as it is (None), if its release is supported, and after migrate.
MCP_CASES = [
    *((name, None) for name in MCP_NAMES if _names_a_supported_release(name)),
    *((name, newest_for(name)) for name in MCP_NAMES),
] or [pytest.param(None, None, marks=pytest.mark.skip(reason=ABSENT))]


def mcp_case(name, version):
    """Return the pillar and facts of one of MCP_CASES."""
    pillar = migrated(mcp_pillar(name), version) if version else mcp_pillar(name)
    return pillar, Facts(minion_id=f"{name.rpartition('.')[2]}01.example.test")


def control_parts(pillar, facts=FACTS):
    node = loader.build(pillar, facts)
    assert not node.findings.errors
    names = [name for name in plan.PARTS if name.startswith("control-") and plan.applies(node, name)]
    return [plan.part(node, FILES, name) for name in names]


def control_sets(pillar):
    return [objects for part in control_parts(pillar) for objects in part.objects]

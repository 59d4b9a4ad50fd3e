"""Every example in the pillar reference is a valid pillar, and every type is named in a user's words."""

import inspect
import re
import textwrap

import pytest
import salt.utils.yaml

from _k8s_formula.addons import catalog
from _k8s_formula.pillar.declarations import Group, Key, MapOf, Section
from tests.support.nodes import build

DECLARATIONS = dict(catalog.PILLAR.walk(""))
SECTIONS = dict.fromkeys(
    base
    for declaration in DECLARATIONS.values()
    if isinstance(declaration, Group)
    for base in declaration.section.__mro__
    if issubclass(base, Section)
)
EXAMPLES = [
    pytest.param(textwrap.dedent(example), id=section.__name__)
    for section in SECTIONS
    for example in re.findall(r"::\n((?:\n| .*\n?)+)", inspect.cleandoc(section.__doc__ or ""))
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_has_no_error_and_no_unknown_key(example):
    findings = build("master", salt.utils.yaml.safe_load(example)["kubernetes"]).findings

    assert findings.errors == []
    assert [warning for warning in findings.warnings if "not a known key" in warning] == []


def test_the_examples_are_found():
    assert {"Kubelet", "Role", "EtcdSettings"} <= {example.id for example in EXAMPLES}


def test_every_kind_has_a_description():
    kinds = {key: item.kind for key, item in DECLARATIONS.items() if isinstance(item, Key)}
    kinds.update({key: item.names for key, item in DECLARATIONS.items() if isinstance(item, MapOf)})

    assert [key for key, kind in kinds.items() if kind is not str and not hasattr(kind, "description")] == []

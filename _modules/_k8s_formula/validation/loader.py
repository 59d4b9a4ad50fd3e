"""The one reader of the pillar: old spellings rewritten, defaults merged, checked, settings."""

from __future__ import annotations

import difflib
from typing import Any, Mapping

from _k8s_formula.addons import catalog
from _k8s_formula.base import secrets_bundle
from _k8s_formula.host.facts import Facts
from _k8s_formula.mcp import conventions, spellings
from _k8s_formula.pillar.declarations import Findings
from _k8s_formula.pillar.node import Node
from _k8s_formula.validation import consistency

MAX_DEPTH = 64
MAX_VALUES = 1_000_000
MAX_TEXT = 4 * 1024 * 1024


def build(pillar: Mapping[str, Any], facts: Facts | None = None) -> Node:
    """The settings of the node with this pillar. Use them only if `findings.errors` is empty."""
    findings = Findings()
    tree = pillar.get("kubernetes")
    for name in pillar if "kubernetes" not in pillar else ():
        if difflib.SequenceMatcher(None, str(name).lower(), "kubernetes").ratio() > 0.88:
            findings.warn("", f"is not in the pillar, but {name} is; did you mean kubernetes?")
    if not _within_limits(tree, findings):
        tree = None
    tree = spellings.rewrite(tree, findings)
    settings = catalog.PILLAR.read(tree, "", findings)
    node = Node(settings, conventions.of_pillar(tree), pillar, facts or Facts(), findings)
    if secrets_bundle.is_kept(node):
        node.secrets = secrets_bundle.kept(node)
    consistency.run(node)
    return node


def _within_limits(tree: Any, findings: Findings) -> bool:
    """YAML aliases can make a small file endless, so this counts as it walks."""
    pending: list[tuple[Any, tuple[Any, ...]]] = [(tree, ())]
    for _ in range(MAX_VALUES):
        if not pending:
            return True
        value, path = pending.pop()
        if len(path) > MAX_DEPTH:
            findings.error(":".join(map(str, path[:4])), f"is nested more than {MAX_DEPTH} levels deep")
            return False
        if isinstance(value, str) and len(value) > MAX_TEXT:
            findings.error(":".join(map(str, path)), f"is longer than {MAX_TEXT} characters")
            return False
        if isinstance(value, int) and value.bit_length() > 1000:
            findings.error(":".join(map(str, path)), "is too long for a number; put it in quotes")
            return False
        if isinstance(value, (dict, list)):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [(item, (*path, name)) for name, item in items]
    findings.error("", f"holds more than {MAX_VALUES} values")
    return False

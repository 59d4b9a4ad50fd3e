"""A full cluster refuses a new worker before the worker is changed."""

from types import SimpleNamespace

import pytest

from _k8s_formula.validation import joining
from tests.support.nodes import build


@pytest.mark.parametrize(
    ("role", "count", "has_joined", "is_refused"),
    [
        ("pool", 999, False, False),
        ("pool", 1000, False, True),
        ("pool", 1200, True, False),
        ("master", 1000, False, False),
    ],
)
def test_only_a_new_worker_is_refused(monkeypatch, role, count, has_joined, is_refused):
    page = {"items": [{}], "metadata": {"remainingItemCount": count - 1}}
    client = SimpleNamespace(get=lambda *_, **__: page, list=lambda *_, **__: [])
    node = build(role)
    monkeypatch.setattr(joining.api_servers, "listening", lambda _: [client])
    monkeypatch.setattr(joining.running, "has_joined", lambda *_: has_joined)
    joining.check_room(node)
    assert ["already has 1,000 nodes" in error for error in node.findings.errors] == [True] * is_refused

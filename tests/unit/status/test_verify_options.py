"""The options of k8s_cluster.verify, as people type them."""

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.functions import cluster
from tests.support.nodes import build


@pytest.fixture
def calls(monkeypatch):
    made = []
    monkeypatch.setattr(cluster, "_master", lambda name: build("master"))
    monkeypatch.setattr(cluster.smoke_test, "run", lambda *given: made.append(given[-2:]) or {"ok": True})
    return made


@pytest.mark.parametrize(("timeout", "seconds"), [(90, 90), ("90", 90), (1.5, 1.5), ("3m", 180), (None, 180)])
def test_a_timeout_is_seconds_or_a_duration(calls, timeout, seconds):
    cluster.verify(timeout, "3")
    assert calls == [(seconds, 3)]


def test_another_value_is_refused_by_its_name(calls):
    with pytest.raises(Refused, match=r"The option nodes.*whole number"):
        cluster.verify(180, "all")
    assert not calls

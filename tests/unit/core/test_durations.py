"""How durations are read."""

import pytest

from _k8s_formula.core import durations
from _k8s_formula.pillar import types as t


@pytest.mark.parametrize("typed", ["90000000us", "90000ms", "90s", "1m30s", "0.025h", 90])
def test_every_unit_that_the_pillar_accepts_counts(typed):
    assert durations.seconds(t.duration(typed)) == pytest.approx(90)

"""The pillars of the nodes must fit together before an orchestration starts."""

import pytest

from _k8s_formula.operations import preflight


@pytest.mark.parametrize(
    ("worker", "refusal"),
    [
        ({"cluster": "B"}, "several clusters"),
        ({"name": "ctl01"}, "Several minions have one node name: ctl01 (ctl01.x, cmp01.x)"),
        ({"release": "1.35.0"}, "may not be newer"),
        ({"release": "1.33.4", "master": True}, "different releases"),
        ({"errors": ["kubernetes:pool: no"]}, "cmp01.x: kubernetes:pool: no"),
    ],
)
def test_nodes_that_cannot_be_rolled_together(worker, refusal):
    first = {
        "minion": "ctl01.x",
        "name": "ctl01",
        "master": True,
        "cluster": "A",
        "release": "1.34.3",
        "errors": [],
    }
    second = {**first, "minion": "cmp01.x", "name": "cmp01", "master": False}

    assert preflight.of_pillars([first, second]) == []
    assert refusal in preflight.of_pillars([first, {**second, **worker}])[0]

"""The steps of the orchestrations. Each runs as a state on a minion; with `test` it only predicts."""

from __future__ import annotations

from typing import Any, Sequence

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.core.parts import Object
from _k8s_formula.core.results import state_result
from _k8s_formula.operations import survey
from _k8s_formula.operations.steps import STEPS, StepContext


@minion.state
def run(name: str, arguments: dict[str, Any], before: Sequence[Object], test: bool) -> dict[str, Any]:
    """The result of one step, as a state's."""
    job = StepContext(minion.node(), before, test)
    if name == "surveyed":
        return {**state_result({}, test), "node": survey.describe(job.node, before)}
    return state_result(STEPS[name](job, **arguments), test)

"""Runs the steps of the orchestrations on a minion. The state module k8s_rollout calls it."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.core.results import state_result
from _k8s_formula.operations import reboot, survey
from _k8s_formula.operations.changes import StateSummary
from _k8s_formula.operations.kubeadm import steps as kubeadm_steps
from _k8s_formula.operations.rotation import steps as rotation_steps
from _k8s_formula.operations.steps import STEPS, StepContext

__load__ = ("run",)

_STEPS = {**STEPS, **kubeadm_steps.STEPS, **reboot.STEPS, **rotation_steps.STEPS}
_SURVEYS: dict[str, Callable[[StepContext], object]] = {
    "surveyed": lambda context: survey.describe(context.node, context.before),
    "kubeadm_surveyed": kubeadm_steps.describe,
    "reboot_surveyed": reboot.describe,
    "rotation_surveyed": rotation_steps.describe,
}


@minion.state
def run(name: str, arguments: dict[str, Any], before: Sequence[StateSummary], test: bool) -> dict[str, Any]:
    """Run the step `name` with `arguments`, and return a state's result. With `test`, change nothing.

    `before` lists the earlier states of this run that changed something or failed. A survey only
    describes this node, under the key "node" of the result.
    """
    context = StepContext(minion.node(), before, test)
    if name in _SURVEYS:
        return {**state_result({}, test), "node": _SURVEYS[name](context)}
    return state_result(_STEPS[name](context, **arguments), test)

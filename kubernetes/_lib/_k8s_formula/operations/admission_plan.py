"""Plans k8s.admit, which lets in a node that was removed or rebuilt, or whose name is not its minion's."""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.core.errors import Refused
from _k8s_formula.operations import admission
from _k8s_formula.operations.admission import Applicant
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner import clusters, preflight
from _k8s_formula.runner.options import OperationOptions
from _k8s_formula.runner.plan import Discovered, Operation, Plan, StateJob, Step, checking, request


class AdmitOptions(OperationOptions):
    """The options of admit."""

    name = Key(t.line, "The node name or minion ID of the node to let in.", required=True)


class Admit(Operation[AdmitOptions, Applicant]):
    """Lets one node in. A state run then sets it up."""

    name = "admit"
    options = AdmitOptions
    question = request(admission.describe)
    tolerates_silence = True

    def plan(self, nodes: Sequence[Applicant], options: AdmitOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        known = clusters.find(discovered.cluster.nodes, str(options.name))
        name, minion = (known["name"], known["minion"]) if known else (str(options.name).lower(), None)
        alive = next((node for node in nodes if node["minion"] == minion), None)
        leader = preflight.serving(nodes)[0]
        is_registered, must_join = name in leader["kubelets"], bool(alive and alive["must_join"])
        if is_registered and not alive:
            raise Refused(f"{name} is registered, and no minion answers for it. Admit it once one does.")
        check = request(admission.check, name=name, minion=minion, must_join=must_join)
        admit = request(admission.admit, name=name, minion=minion, must_join=must_join)
        jobs = [StateJob("letting it in", [leader["minion"]], admit)]
        is_outside = must_join or not is_registered
        if alive and alive["installed"] and is_outside:
            restart = request(admission.restart_kubelet)
            jobs.append(StateJob("restarting its kubelet", [alive["minion"]], restart))
        return Plan(
            [checking(leader["minion"], check)],
            [Step([name], f"let the minion {minion} in" if minion else "let it in", jobs)],
            afterwards=[f"Apply the formula to {name}, as `salt-run k8s.deploy` does."] if is_outside else [],
        )

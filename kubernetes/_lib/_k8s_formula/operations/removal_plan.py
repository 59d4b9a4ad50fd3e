"""Plans k8s.remove_node, which takes a worker or a master out of its cluster, even if it is down."""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.core.errors import Refused
from _k8s_formula.operations import removal, rollout_plan
from _k8s_formula.operations.survey import NodeDescription
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner import clusters
from _k8s_formula.runner.options import DrainOptions
from _k8s_formula.runner.plan import Discovered, Operation, Plan, StateJob, Step, checking, request


class RemovalOptions(DrainOptions):
    """The options of remove_node."""

    name = Key(t.line, "The node name or minion ID of the node to remove.", required=True)


class RemoveNode(Operation[RemovalOptions, NodeDescription]):
    """Removes one node."""

    name = "remove_node"
    options = RemovalOptions
    tolerates_silence = True

    def plan(self, nodes: Sequence[NodeDescription], options: RemovalOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        known = clusters.find(discovered.cluster.nodes, str(options.name))
        name = known["name"] if known else str(options.name).lower()
        minion = known["minion"] if known else None
        alive = next((node for node in nodes if node["minion"] == minion), None)
        staying = [node for node in nodes if node["serving"] and node["name"] != name]
        if not staying:
            silent = (f"{minion}: {cause}" for minion, cause in discovered.cluster.silent.items())
            raise Refused(
                "\n".join([f"No master other than {name} has an API server that answers.", *silent])
            )
        coordinator, is_drained = staying[0]["minion"], bool(alive) and options.drain
        drain = request(removal.drain, name=name, timeout=options.timeout, force=options.force)
        jobs = [StateJob("draining", [coordinator], drain, interruptible=True)] if is_drained else []
        if alive:
            jobs.append(StateJob("stopping its services", [alive["minion"]], request(removal.stop)))
        remove = request(removal.remove, name=name, minion=minion)
        jobs.append(StateJob("removing it from the cluster", [coordinator], remove))
        if alive and alive["master"]:
            jobs.append(StateJob("stopping its etcd", [alive["minion"]], request(removal.stop_etcd)))
        actions = [*(["drain"] if is_drained else []), *(["stop its services"] if alive else [])]
        purpose = ", ".join([*actions, "remove it from the cluster"])
        check = request(
            removal.check, name=name, reachable=bool(alive), drained=is_drained, force=options.force
        )
        afterwards = [f"Remove the pillar of {name}. It stays out until k8s.admit lets it in."]
        if name in staying[0]["masters"]:
            afterwards.append("Take it out of kubernetes:common:masters too, and run k8s.deploy.")
        if not alive:
            afterwards.append("Erase that machine before you connect it to the network again.")
        undo = [rollout_plan.uncordoning([name], coordinator)] if is_drained else []
        return Plan(
            [checking(coordinator, check)],
            [Step([name], purpose, jobs, undo)],
            confirm=f"This takes {name} out of the cluster.",
            afterwards=afterwards,
        )

"""Plans k8s.adopt, which takes over a cluster that kubeadm has built, one node at a time."""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.operations import steps
from _k8s_formula.operations.kubeadm import comparison, moving
from _k8s_formula.operations.kubeadm import steps as on_node
from _k8s_formula.operations.kubeadm.steps import KubeadmNode
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner import preflight
from _k8s_formula.runner.options import WaitOptions
from _k8s_formula.runner.plan import Discovered, Operation, Plan, StateJob, Step, checking, request

# The addons wait until the end, so that a node can go back without them.
_CONTROL_PLANE = ("kubernetes.master.controller", "kubernetes.master.setup")


class AdoptOptions(WaitOptions):
    """The options of adopt."""

    waive = Key(t.words, "The names of what the adoption may leave behind.", [])


class Adopt(Operation[AdoptOptions, KubeadmNode]):
    """Moves the nodes from kubeadm's files to the formula's."""

    name = "adopt"
    options = AdoptOptions
    question = request(on_node.describe)
    rehearsed = "kubernetes"
    adopts = True

    def plan(self, nodes: Sequence[KubeadmNode], options: AdoptOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse with all that cannot be carried over."""
        masters = [node for node in nodes if node["master"]]
        workers = [node for node in nodes if not node["master"]]
        if not masters:
            raise Refused("No targeted minion is a master that kubeadm has set up.")
        preflight.require_no_errors(nodes)
        names = sorted(node["name"] for node in masters)
        refuse_if_any(
            [
                f"{node['name']}: kubernetes:common:masters must list exactly {', '.join(names)}"
                for node in masters
                if sorted(node["masters"]) != names and node["stage"] != moving.ADOPTED
            ]
        )
        found: dict[comparison.Difference, list[str]] = {}
        for node in nodes:
            for item in node["differences"]:
                found.setdefault(comparison.Difference(*item), []).append(node["name"])
        waived = comparison.require_waived(found, options.waive)
        checks = []
        # A master that was interrupted may have no API server, and the last step asks for the nodes again.
        if all(node["stage"] == moving.KUBEADM for node in nodes):
            addresses = {node["name"]: node["address"] for node in nodes}
            registered = request(on_node.check_registered, addresses=addresses)
            checks.append(checking(masters[0]["minion"], registered))
        # A node that a killed run has left half moved goes first, because the cluster is short of it.
        waiting = [
            node
            for group in (masters, workers)
            for stage in (moving.MOVING, moving.KUBEADM)
            for node in group
            if node["stage"] == stage
        ]
        is_untouched = all(node["stage"] in (moving.KUBEADM, moving.MOVING) for node in nodes)
        taken = [_move(node, options, is_first=is_untouched and node is waiting[0]) for node in waiting]
        adopted = [node["name"] for node in nodes]
        taken += [
            _finish(node, adopted, options)
            for node in masters
            if node["stage"] != moving.ADOPTED or node["changes"]
        ]
        if unfinished := [node for node in workers if node["stage"] != moving.ADOPTED]:
            minions = [node["minion"] for node in unfinished]
            job = StateJob("applying the states", minions, request(on_node.finish), ["kubernetes"])
            taken.append(Step([node["name"] for node in unfinished], "apply all states", [job]))
        if waiting or not any(node["secured"] for node in masters):
            job = StateJob("securing the Secrets", [masters[0]["minion"]], request(on_node.secure))
            purpose = "delete the bootstrap tokens that are not the formula's, and encrypt all Secrets"
            taken.append(Step([masters[0]["name"]], purpose, [job]))
        changes = dict.fromkeys(name for node in nodes for name in node["changes"])
        notes = {"Waived": waived, "Would change": list(changes)}
        return Plan(checks, taken, notes, afterwards=["Do not run kubeadm again."] if taken else ())


def _move(node: KubeadmNode, options: AdoptOptions, *, is_first: bool) -> Step:
    own, timeout, jobs = [node["minion"]], options.timeout, []
    if node["untouched"]:
        jobs.append(StateJob("copying kubeadm's files", own, request(on_node.save)))
        jobs.append(StateJob("installing the programs", own, sls=["kubernetes._base"]))
        if is_first and node["runs_etcd"]:
            taking = request(on_node.snapshot, timeout=timeout)
            jobs.append(StateJob("taking a snapshot of etcd", own, taking, reports=True))
    # The agent's sls includes those of the runtime, the kubelet and kube-proxy.
    sls = [*(_CONTROL_PLANE if node["master"] else ()), "kubernetes.pool.agent"]
    jobs += [
        StateJob("taking it from kubeadm", own, request(on_node.release, timeout=timeout)),
        StateJob("starting the formula's units", own, request(on_node.confirm, timeout=timeout), sls),
    ]
    purpose = "replace the static pods by units, and restart" if node["master"] else "restart"
    undo = StateJob("going back to kubeadm's files", own, request(on_node.go_back))
    return Step([node["name"]], f"{purpose} containerd and the kubelet without a drain", jobs, [undo])


def _finish(node: KubeadmNode, adopted: Sequence[str], options: AdoptOptions) -> Step:
    own = [node["minion"]]
    healthy = request(steps.await_health, kubelets=[], timeout=options.timeout, excused=[])
    jobs = [
        StateJob("deleting kubeadm's kube-proxy", own, request(on_node.finish, adopted=adopted)),
        StateJob("applying the states", own, healthy, ["kubernetes"]),
    ]
    return Step(
        [node["name"]], "delete kubeadm's kube-proxy, apply all states, and restart the API server", jobs
    )

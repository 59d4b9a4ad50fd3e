"""Plans what the reactors compute_install and compute_upgrade do for the worker that has sent an event."""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.api import skew
from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.operations import rollout_plan
from _k8s_formula.operations.survey import NodeDescription
from _k8s_formula.operations.walk import upgrade_path
from _k8s_formula.operations.walk.upgrade_path import NodeUpdate, RolloutOptions
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner import preflight
from _k8s_formula.runner.clusters import Cluster
from _k8s_formula.runner.plan import Discovered, Operation, Plan, StateJob, Step, checking

# This needs a state run of its own, because the formula looks for the certificates while it renders.
_CERTIFICATES = "salt.minion.cert"


class EventOptions(RolloutOptions):
    """The options of an upgrade, and the sender of the event."""

    event_originator = Key(t.line, "The ID of the minion that has sent the event.", required=True)


class ComputeInstall(Operation[EventOptions, NodeDescription]):
    """Installs a worker. Like a plain state run, it needs no master and takes no lock."""

    name = "compute_install"
    options = EventOptions
    when_locked = "ignore"

    def target(self, options: EventOptions) -> str | list[str]:
        """Return the sender alone. Its ID is a name, and never a pattern."""
        return [str(options.event_originator)]

    def choose(self, found: Sequence[Cluster], options: EventOptions) -> Cluster:
        """Return the sender's cluster."""
        for cluster in found:
            if any(node["minion"] == options.event_originator for node in cluster.nodes):
                return cluster
        raise Refused(f"{options.event_originator} is not a minion that has kubernetes:pool enabled.")

    def plan(self, nodes: Sequence[NodeDescription], options: EventOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        node = _sender(nodes, options, discovered)
        jobs = [_applying(node, sls) for sls in (*node["foundations"], "kubernetes.pool")]
        return Plan(steps=[Step([node["name"]], "install Kubernetes", jobs)])


class ComputeUpgrade(ComputeInstall):
    """Drains, upgrades and uncordons a worker."""

    name = "compute_upgrade"
    moves = True
    when_locked = "wait"  # Nobody would send the event again.
    tolerates_silence = True

    def target(self, options: EventOptions) -> str | list[str]:
        """Return a target that has the masters too."""
        return options.target or "*"

    def choose(self, found: Sequence[Cluster], options: EventOptions) -> Cluster:
        """Return the sender's cluster without its other workers."""
        cluster = super().choose(found, options)
        cluster.nodes = [
            node for node in cluster.nodes if node["master"] or node["minion"] == options.event_originator
        ]
        return cluster

    def plan(self, nodes: Sequence[NodeDescription], options: EventOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        node, masters = _sender(nodes, options, discovered), preflight.serving(nodes)
        if node["master"]:
            raise Refused(f"{node['minion']} is a master, and an event upgrades only a worker.")
        preflight.require_no_errors([node])
        coordinator, kubelets = masters[-1]["minion"], masters[-1]["kubelets"]
        served = filter(None, (master["outlook"]["served"] for master in masters))
        faults = filter(None, {skew.kubelet_fault(node["release"], version) for version in served})
        refuse_if_any([*preflight.unregistered([node], kubelets), *sorted(faults)])
        running = kubelets.get(node["name"])
        # docker.host may restart the runtime, which this formula's dry run cannot show.
        cause = running and (
            upgrade_path.disruption(node, running, node["release"]) or "its runtime may restart"
        )
        sls = [*(name for name in node["foundations"] if name != _CERTIFICATES), "kubernetes.pool"]
        step = rollout_plan.update(
            [NodeUpdate(node, node["release"], cause)], coordinator, options, len(kubelets), sls=sls
        )
        if _CERTIFICATES in node["foundations"]:
            step = step._replace(jobs=[_applying(node, _CERTIFICATES), *step.jobs])
        drained = preflight.to_drain([node["name"]], options, len(kubelets))
        return Plan([checking(coordinator, rollout_plan.drain_check(drained, masters, options))], [step])


def _sender(
    nodes: Sequence[NodeDescription], options: EventOptions, discovered: Discovered
) -> NodeDescription:
    minion = str(options.event_originator)
    found = [node for node in nodes if node["minion"] == minion]
    if not found:
        raise Refused(f"{minion}: {discovered.cluster.silent.get(minion, 'it is not a node')}")
    return found[0]


def _applying(node: NodeDescription, sls: str) -> StateJob:
    return StateJob(f"applying {sls}", [node["minion"]], sls=[sls])

"""The steps of the orchestrations. Each runs as a state on a minion, and returns its changes."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

from _k8s_formula.api import draining, skew
from _k8s_formula.base import api_servers, etcd_unit
from _k8s_formula.components import maintenance
from _k8s_formula.core import durations
from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.etcd import restore, snapshots
from _k8s_formula.operations import cleanup, health, preflight, removal, restoring
from _k8s_formula.operations.changes import Changes, StateSummary
from _k8s_formula.operations.health import KubeletCheck, Unhealthy
from _k8s_formula.operations.options import CleanOptions, RemovalOptions, RolloutOptions, read_options
from _k8s_formula.operations.survey import SurveyedNode
from _k8s_formula.operations.walk import checks as walk
from _k8s_formula.pillar.node import Node


class StepContext(NamedTuple):
    """The node on which a step runs, the earlier states of its run, and whether it is a dry run."""

    node: Node
    before: Sequence[StateSummary]
    test: bool

    @property
    def has_failed(self) -> bool:
        """Whether an earlier state of the run has failed."""
        return any(state["failed"] for state in self.before)

    def require_success(self) -> None:
        """Refuse if an earlier state of the run has failed."""
        if self.has_failed:
            raise Refused("An earlier state has failed.")


def _check_cluster(
    context: StepContext, operation: str, nodes: Sequence[SurveyedNode], options: object
) -> Changes:
    """Refuse an unsafe rollout with all the reasons, or return its plan.

    An etcd snapshot is taken before an upgrade, and before etcd changes release.
    """
    chosen = read_options(RolloutOptions, options)
    refuse_if_any(preflight.of_pillars(nodes))
    changing = [node["name"] for node in nodes if node["changes"] or node["disrupted"]]
    if not any(node["serving"] for node in nodes) and not api_servers.serves(context.node):
        if operation != "deploy" and not any(node["behind"] for node in nodes):
            raise Refused(
                "No API server is ready; kubernetes.orchestrate.deploy builds or repairs a cluster."
            )
        # This is the first run, or it repairs a run that left every API server down.
        return {"apply": changing} if changing else {}
    client = api_servers.admin(context.node)
    report = preflight.of_cluster(client, operation, nodes, chosen)
    if any(node["master"] and node["changes"] for node in nodes):
        down = [node["name"] for node in nodes if node["master"] and not node["serving"]]
        try:
            health.await_control_plane(context.node, down)
        except Unhealthy as cause:
            report.refusals.append(str(cause))
    refuse_if_any(report.refusals)
    plan: Changes = {
        "releases": preflight.release_changes(nodes, skew.kubelets(client)),
        "apply": changing,
        "drain": preflight.to_drain(client, preflight.disrupted(nodes), chosen),
        "warnings": report.warnings,
    }
    if (operation == "upgrade" and changing) or any(node["etcd_moves"] for node in nodes):
        if context.node.runs_etcd:
            backups, label = maintenance.backups(context.node), preflight.snapshot_label(nodes)
            taken = backups.directory if context.test else snapshots.take(backups, label)["path"]
            plan["snapshot"] = f"{context.node.name}:{taken}"
        else:
            report.warnings.append("No snapshot is taken, because the formula does not run this etcd")
    return {key: value for key, value in plan.items() if value}


def _drain(context: StepContext, nodes: Sequence[str], options: object) -> Changes:
    """Drain the nodes before a rollout restarts their kubelet or container runtime."""
    chosen, client = read_options(RolloutOptions, options), api_servers.admin(context.node)
    names = preflight.to_drain(client, nodes, chosen)
    timeout = durations.seconds(chosen.timeout)
    pods = draining.vacate(client, names, timeout, force=chosen.force, test=context.test)
    return {"drained": names, "evicted": pods} if names else {}


def _wait_until_healthy(
    context: StepContext, nodes: Sequence[SurveyedNode], options: object, excused: Sequence[str] | None = None
) -> Changes:
    """Wait until the nodes are healthy, and uncordon them even if they do not become so.

    If `excused` is given, also wait for the API servers and etcd members of all masters that it does not
    name.
    """
    if context.test or context.has_failed:
        return {}
    kubelets, names = KubeletCheck(nodes), [node["name"] for node in nodes]

    def faults() -> list[str]:
        masters = [] if excused is None else health.control_plane_faults(context.node, excused)
        return masters + kubelets.faults(api_servers.admin(context.node))

    try:
        health.wait(faults, durations.seconds(read_options(RolloutOptions, options).timeout))
    finally:
        uncordoned = draining.uncordon(api_servers.admin(context.node), names)
    return {"uncordoned": uncordoned} if uncordoned else {}


def _abandon_rollout(context: StepContext, nodes: Sequence[str]) -> Changes:
    """Uncordon the nodes whose state run failed, and fail so that the orchestration stops."""
    draining.uncordon(api_servers.admin(context.node), nodes)
    raise Refused(
        f"The rollout stopped at {', '.join(nodes)}. The nodes that it cordoned are uncordoned again. "
        "Fix the failure, and run the orchestration again."
    )


def _drain_for_removal(context: StepContext, node: str, reachable: bool, options: object) -> Changes:
    """Drain a node that is to be removed, if the user has confirmed the removal."""
    chosen = read_options(RemovalOptions, options)
    if not chosen.confirm and not context.test:
        raise Refused(
            f"Nothing was done. To remove {node}, add `confirm: true` to the pillar remove_node. "
            "With test=True, the orchestration shows what it would do."
        )
    return removal.drain(context.node, api_servers.admin(context.node), node, reachable, chosen, context.test)


def _clean(context: StepContext, options: object) -> Changes:
    """Erase Kubernetes from this node, if the user has confirmed that with the node's name."""
    chosen, node = read_options(CleanOptions, options), context.node
    if not context.test and str(chosen.confirm).lower() not in (node.name, node.facts.minion_id.lower()):
        raise Refused(
            f"Nothing was done. To erase this node, give pillar='{{clean: {{confirm: {node.name}}}}}'."
        )
    if not chosen.destroy_cluster:
        removal.require_no_member(node)
    return cleanup.clean(node, context.test)


def _check_snapshot(context: StepContext, snapshot: str | None, masters: Sequence[str]) -> Changes:
    """Refuse unless the snapshot on this master can be restored to `masters`."""
    node, local = context.node, etcd_unit.local_member(context.node)
    if not node.runs_etcd:
        raise Refused(f"The formula runs no etcd on {node.name}.")
    path = restoring.inspect(node, restoring.chosen(node, snapshot))["path"]
    restore.require_stopped(local, but=masters)
    return {"snapshot": f"{node.name}:{path}", "replaces the data of": list(masters)}


# The keys are the names by which kubernetes/orchestrate and kubernetes.clean ask for a step.
STEPS: dict[str, Callable[..., Changes]] = {
    "cleared": _check_cluster,
    "drained": _drain,
    "settled": _wait_until_healthy,
    "abandoned": _abandon_rollout,
    "walk_planned": lambda context, **given: walk.plan(context.node, **given),
    "walk_cleared": lambda context, **given: walk.check_route(context.node, context.test, **given),
    "leg_cleared": lambda context, **given: walk.before_leg(context.node, context.test, **given),
    "leg_checked": lambda context, **given: walk.after_leg(context.node, **given),
    "vacated": _drain_for_removal,
    "stopped": lambda context: removal.stop(context.node, context.test),
    "removed": lambda context, node: removal.remove(
        context.node, api_servers.admin(context.node), node, context.test
    ),
    "dismissed": lambda context: removal.stop_etcd(context.node, context.test),
    "cleaned": _clean,
    "restorable": _check_snapshot,
}

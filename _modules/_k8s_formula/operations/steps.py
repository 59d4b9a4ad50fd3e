"""The steps of the orchestrations. Each runs as a state on a minion; with `test` it only predicts."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

from _k8s_formula.api import draining, skew
from _k8s_formula.base import api_servers, etcd_unit
from _k8s_formula.components import maintenance
from _k8s_formula.core import durations
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Object
from _k8s_formula.etcd import restore, snapshots
from _k8s_formula.operations import cleanup, health, preflight, removal
from _k8s_formula.operations.health import Kubelets, Unhealthy
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Findings, Group, Invalid, Key, Section
from _k8s_formula.pillar.node import Node

_HICCUP_SECONDS = 30


class StepContext(NamedTuple):
    node: Node
    before: Sequence[Object]  # the states of this run that changed something or failed
    test: bool


def _batch(value: Any) -> int:
    if t.integer(value) < 1:
        raise Invalid("must be 1 or more")
    return t.integer(value)


class DrainOptions(Section):
    timeout = Key(t.duration, "How long a drain, or a wait for health, may take.", "5m")
    drain = Key(t.boolean, "Whether pods are evicted.", True)
    force = Key(t.boolean, "Also evict pods that no controller would replace.", False)


class RolloutOptions(DrainOptions):
    batch = Key(_batch, "Workers at a time.", 1)
    accept_removed_apis = Key(t.boolean, "Go on though clients use APIs that the release removes.", False)


class RemovalOptions(DrainOptions):
    name = Key(str, "The node.")
    confirm = Key(t.boolean, "Really remove it.", False)


class CleanOptions(Section):
    confirm = Key(str, "The name of this node.")
    destroy_cluster = Key(t.boolean, "Also erase a member that etcd still has.", False)


def _cleared(job: StepContext, operation: str, nodes: Sequence[Object], options: Any) -> Object:
    """Refuses with every reason at once. Otherwise it reports the plan, and an upgrade takes its snapshot."""
    options = _options(RolloutOptions, options)
    _refuse(preflight.of_pillars(nodes))
    changing = [node["name"] for node in nodes if node["changes"] or node["disrupted"]]
    if not any(node["serving"] for node in nodes) and not api_servers.serves(job.node):
        if operation != "deploy" and not any(node["behind"] for node in nodes):
            raise Refused(
                "No API server is ready; kubernetes.orchestrate.deploy builds or repairs a cluster."
            )
        # A first run, or the cure for one that left every API server down.
        return {"apply": changing} if changing else {}
    client = api_servers.admin(job.node)
    report = preflight.of_cluster(client, operation, nodes, options)
    if any(node["master"] and node["changes"] for node in nodes):
        down = [node["name"] for node in nodes if node["master"] and not node["serving"]]
        try:
            health.wait(lambda: health.control_plane_faults(job.node, down), _HICCUP_SECONDS)
        except Unhealthy as cause:
            report.refusals.append(str(cause))
    _refuse(report.refusals)
    plan: Object = {
        "releases": preflight.moves(nodes, skew.kubelets(client)),
        "apply": changing,
        "drain": preflight.to_drain(client, preflight.disrupted(nodes), options),
        "warnings": report.warnings,
    }
    if (operation == "upgrade" and changing) or any(node["etcd_moves"] for node in nodes):
        if job.node.runs_etcd:
            backups, label = maintenance.backups(job.node), preflight.snapshot_label(nodes)
            taken = backups.directory if job.test else snapshots.take(backups, label)["path"]
            plan["snapshot"] = f"{job.node.name}:{taken}"
        else:
            report.warnings.append("No snapshot is taken, because the formula does not run this etcd")
    return {key: value for key, value in plan.items() if value}


def _drained(job: StepContext, nodes: Sequence[str], options: Any) -> Object:
    options, client = _options(RolloutOptions, options), api_servers.admin(job.node)
    names = preflight.to_drain(client, nodes, options)
    _refuse(draining.obstacles(client, names, options.force).lasting)
    if job.test:
        pods = sorted(map(draining.full_name, draining.evictable_pods(client, names)))
    else:
        pods = draining.drain(client, names, durations.seconds(options.timeout))
    return {"drained": names, "evicted": pods} if names else {}


def _settled(
    job: StepContext, nodes: Sequence[Object], options: Any, excused: Sequence[str] | None = None
) -> Object:
    """Waits for the nodes and, given `excused`, the control plane. Our cordons go either way."""
    if job.test or any(state["failed"] for state in job.before):
        return {}
    kubelets, names = Kubelets(nodes), [node["name"] for node in nodes]

    def faults() -> list[str]:
        masters = [] if excused is None else health.control_plane_faults(job.node, excused)
        return masters + kubelets.faults(api_servers.admin(job.node))

    try:
        health.wait(faults, durations.seconds(_options(RolloutOptions, options).timeout))
    finally:
        released = draining.uncordon(api_servers.admin(job.node), names)
    return {"uncordoned": released} if released else {}


def _abandoned(job: StepContext, nodes: Sequence[str]) -> Object:
    draining.uncordon(api_servers.admin(job.node), nodes)
    raise Refused(
        f"Stopped at {', '.join(nodes)}, with each cordon as it was. Cure the failure and run again."
    )


def _vacated(job: StepContext, node: str, reachable: bool, options: Any) -> Object:
    options = _options(RemovalOptions, options)
    if not options.confirm and not job.test:
        raise Refused(
            f"Nothing was done. To remove {node}, add `confirm: true`; test=True shows what that does."
        )
    return removal.vacate(job.node, api_servers.admin(job.node), node, reachable, options, job.test)


def _cleaned(job: StepContext, options: Any) -> Object:
    options, node = _options(CleanOptions, options), job.node
    if not job.test and str(options.confirm).lower() not in (node.name, node.facts.minion_id.lower()):
        raise Refused(
            f"Nothing was done. To erase this node, give pillar='{{clean: {{confirm: {node.name}}}}}'."
        )
    if not options.destroy_cluster:
        removal.require_no_member(node)
    return cleanup.clean(node, job.test)


def _restorable(job: StepContext, snapshot: str | None, masters: Sequence[str]) -> Object:
    node, local = job.node, etcd_unit.local_member(job.node)
    if not node.runs_etcd:
        raise Refused(f"The formula runs no etcd on {node.name}.")
    path = snapshots.chosen(node.master.backup.directory, snapshot)
    restore.inspect(local, path, maintenance.encryption_key_names(node))
    restore.require_stopped(local, but=masters)
    return {"snapshot": f"{node.name}:{path}", "replaces the data of": list(masters)}


STEPS: dict[str, Callable[..., Object]] = {
    "cleared": _cleared,
    "drained": _drained,
    "settled": _settled,
    "abandoned": _abandoned,
    "vacated": _vacated,
    "stopped": lambda job: removal.stop(job.node, job.test),
    "removed": lambda job, node: removal.remove(job.node, api_servers.admin(job.node), node, job.test),
    "dismissed": lambda job: removal.dismiss(job.node, job.test),
    "cleaned": _cleaned,
    "restorable": _restorable,
}


def _options(section: type[Section], given: Any) -> Any:
    """A misspelt option is an error here: the run would go ahead without it."""
    findings = Findings()
    options = Group(section).read(given, "option", findings)
    _refuse(
        [
            message.replace("kubernetes:option:", "The option ")
            for message in findings.errors + findings.warnings
        ]
    )
    return options


def _refuse(reasons: Sequence[str]) -> None:
    if reasons:
        raise Refused("\n".join(reasons))

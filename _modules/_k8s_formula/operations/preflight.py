"""Checks that a rollout is safe before it changes anything."""

from __future__ import annotations

from typing import Collection, Literal, NamedTuple, Sequence

from _k8s_formula.api import draining, skew
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.core.releases import numbers
from _k8s_formula.operations.options import DrainOptions, RolloutOptions
from _k8s_formula.operations.survey import SurveyedNode
from _k8s_formula.operations.walk import rejected


class PreflightReport(NamedTuple):
    """The reasons to refuse a rollout, and the warnings that do not stop it."""

    refusals: list[str]
    warnings: list[str]


def of_pillars(nodes: Sequence[SurveyedNode]) -> list[str]:
    """Return the reasons in the nodes' pillars why they cannot be updated in one rollout."""
    refusals = [f"{node['minion']}: {error}" for node in nodes for error in node["errors"]]
    if refusals:
        return refusals
    if len({node["cluster"] for node in nodes}) > 1:
        return [
            "The nodes belong to several clusters; choose one with the pillar key `target`: "
            f"{_minions_by(nodes, 'cluster')}"
        ]
    names = [node["name"] for node in nodes]
    if duplicates := [node for node in nodes if names.count(node["name"]) > 1]:
        refusals.append(f"Several minions have one node name: {_minions_by(duplicates, 'name')}")
    masters = [node for node in nodes if node["master"]]
    if len({node["release"] for node in masters}) > 1:
        refusals.append(f"The masters' pillars name different releases: {_minions_by(masters, 'release')}")
    for node in nodes:
        if masters and (fault := skew.kubelet_fault(node["release"], masters[0]["release"])):
            refusals.append(f"{node['name']}: {fault}")
    return refusals


def of_cluster(
    client: Client, operation: str, nodes: Sequence[SurveyedNode], options: RolloutOptions
) -> PreflightReport:
    """Check a rollout against the running cluster: version skew, removed APIs, and what blocks a drain.

    `operation` is the name of the orchestration.
    """
    report = PreflightReport([], [])
    kubelets = skew.kubelets(client)
    masters = [node for node in nodes if node["master"]]
    servers = [Client(client.kubeconfig, node["url"]) for node in masters if node["serving"]] or [client]
    served = skew.served(servers)
    changing = release_changes(nodes, kubelets)
    if operation == "deploy" and changing:
        report.refusals.append(
            f"{', '.join(changing)} would change release; use kubernetes.orchestrate.upgrade for that"
        )
    if operation != "deploy":
        report.refusals.extend(unregistered(nodes, kubelets))
    if not masters:
        faults = {skew.kubelet_fault(node["release"], version) for node in nodes for version in served}
        report.refusals.extend(sorted(filter(None, faults)))
    elif any(numbers(version)[1] != numbers(masters[0]["release"])[1] for version in served):
        wanted = masters[0]["release"]
        report.refusals.extend(skew.control_plane_faults(wanted, served, kubelets))
        report.refusals.extend(left_out(masters))
        removed = _of_removals(servers, numbers(wanted)[1], options.accept_removed_apis)
        report.refusals.extend(removed.refusals)
        report.warnings.extend(removed.warnings)
    obstacles = draining.obstacles(client, to_drain(client, disrupted(nodes), options), options.force)
    report.refusals.extend(obstacles.permanent)
    report.warnings.extend(f"{cause} at the moment" for cause in obstacles.temporary)
    return report


def unregistered(nodes: Sequence[SurveyedNode], kubelets: Collection[str]) -> list[str]:
    """Return a message for each node that has Kubernetes installed, but is not among `kubelets`."""
    names = [node["name"] for node in nodes if node["installed"] and node["name"] not in kubelets]
    return [f"{name} is not registered in this cluster" for name in names]


def left_out(masters: Sequence[SurveyedNode]) -> list[str]:
    """Return a message for each master that the pillar lists, but that the orchestration does not reach."""
    names = sorted(set(masters[0]["masters"]) - {node["name"] for node in masters})
    return [f"The master {name} is not among the targeted minions" for name in names]


def release_changes(nodes: Sequence[SurveyedNode], kubelets: dict[str, str]) -> dict[str, str]:
    """Return "<old> to <new>" for each registered node whose kubelet would change release."""
    return {
        node["name"]: f"{kubelets[node['name']]} to {node['release']}"
        for node in nodes
        if node["name"] in kubelets and not skew.is_release(kubelets[node["name"]], node["release"])
    }


def snapshot_label(nodes: Sequence[SurveyedNode]) -> str:
    """Return the label for the etcd snapshot that is taken before a rollout.

    Snapshots are rotated separately for each label. A run that continues an upgrade uses another label than
    the first, so it cannot push out the snapshot from before the upgrade.
    """
    untouched = all(node["behind"] or node["etcd_moves"] for node in nodes if node["serving"])
    return "upgrade" if untouched else "rollout"


def disrupted(nodes: Sequence[SurveyedNode]) -> list[str]:
    """Return the names of the nodes whose kubelet or container runtime would restart."""
    return [node["name"] for node in nodes if node["disrupted"]]


def to_drain(client: Client, names: Sequence[str], options: DrainOptions) -> list[str]:
    """Return those of the named nodes that are to be drained.

    A cluster of one node is not drained, because its pods have nowhere else to run.
    """
    registered = [node["metadata"]["name"] for node in client.list(NODES)]
    return [name for name in names if name in registered and options.drain and len(registered) > 1]


def _of_removals(servers: Sequence[Client], goal: int, accepted: bool) -> PreflightReport:
    """Judge what the minor release `goal` rejects, as a walk does before each of its legs."""
    behind = [server for server in servers if server.minor < goal]
    if not behind:
        return PreflightReport([], [])
    running = min(server.minor for server in behind)
    found = rejected.find(behind, running, goal)
    refusals = rejected.refusals(found, running, accepted)
    others = [line for line in map(str, found) if line not in refusals]
    return PreflightReport(refusals, [*others, *rejected.blind_spots(running)])


def _minions_by(nodes: Sequence[SurveyedNode], field: Literal["cluster", "name", "release"]) -> str:
    """Return each value of a field with the minions that have it, as text for a message."""
    values = sorted({node[field] for node in nodes})
    return "; ".join(
        f"{value} ({', '.join(node['minion'] for node in nodes if node[field] == value)})" for value in values
    )

"""The steps of a walk that run on its coordinating master: the plan, and the checks around each leg."""

from __future__ import annotations

from typing import Sequence, TypedDict

from _k8s_formula.api import draining, skew
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.base import api_servers
from _k8s_formula.components import maintenance
from _k8s_formula.core import disk, durations, waiting
from _k8s_formula.core.errors import refuse_if_any
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.releases import numbers
from _k8s_formula.etcd import snapshots
from _k8s_formula.operations import health, preflight
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.options import RolloutOptions, read_options
from _k8s_formula.operations.survey import SurveyedNode
from _k8s_formula.operations.walk import outlook, rejected
from _k8s_formula.operations.walk.route import Leg, Route
from _k8s_formula.operations.walk.route import plan as plan_route
from _k8s_formula.pillar.node import Node


class Cluster(TypedDict):
    """The nodes that a walk has reached through Salt."""

    names: list[str]
    urls: list[str]  # the address of each master's own API server


def plan(node: Node, nodes: Sequence[SurveyedNode], options: object) -> Changes:
    """Return the route, or refuse with all the reasons. This changes nothing."""
    chosen = read_options(RolloutOptions, options)
    # A pillar's errors are about the whole distance. The route reports those that hold for a leg.
    refuse_if_any(preflight.of_pillars([{**each, "errors": []} for each in nodes]))
    masters = [each for each in nodes if each["master"]]
    if any(each["serving"] for each in masters):
        kubelets = skew.kubelets(api_servers.admin(node))
    else:
        kubelets = {each["name"]: version for each in nodes if (version := each["outlook"]["installed"])}
    refuse_if_any([*preflight.left_out(masters), *preflight.unregistered(nodes, kubelets)])
    return dict(plan_route(nodes, kubelets, chosen))


def check_route(node: Node, test: bool, route: Route, cluster: Cluster, options: object) -> Changes:
    """Refuse a walk that the cluster is not fit for, or return its plan in a form for people."""
    chosen, legs = read_options(RolloutOptions, options), route["legs"]
    refusals, warnings = [], list(route["warnings"])
    found: list[rejected.Finding] = []
    if servers := _awaited_servers(cluster):
        found = rejected.find(servers, route["start"], route["goal"])
        end = legs[-1]["minor"] if legs else route["start"]
        reached = [each for each in found if each.minor <= end]
        refusals = rejected.refusals(reached, route["start"], chosen.accept_removed_apis)
        movers = (mover for leg in legs for batch in leg["batches"] for mover in batch)
        drained = preflight.to_drain(
            servers[0], [each["name"] for each in movers if each["disrupted"]], chosen
        )
        obstacles = draining.obstacles(servers[0], sorted(set(drained)), chosen.force)
        refusals += obstacles.permanent
        warnings += [f"{cause} at the moment" for cause in obstacles.temporary]
    if legs and not legs[0]["resumed"]:
        try:
            health.wait(lambda: _faults(node, route["start"], cluster, chosen), health.RECOVERY_SECONDS)
        except health.Unhealthy as cause:
            refusals.append(str(cause))
    warnings += rejected.blind_spots(route["start"])
    if legs and not node.runs_etcd:
        warnings.append("No snapshot is taken, because the formula does not run this etcd")
    shown = {
        "steps": [leg["summary"] for leg in legs],
        "stop": route["stop"],
        "rejected later": list(map(str, found)),
        "warnings": warnings,
    }
    if refusals:  # A failed state shows no changes, and the plan helps to see what else is to do.
        rest = [f"{key}: {line}" for key, lines in shown.items() for line in lines if line not in refusals]
        refuse_if_any([*refusals, "", "The rest of the plan:", *rest])
    if not test:
        disk.write(outlook.GOAL, str(route["goal"]))
    return {key: lines for key, lines in shown.items() if lines}


def before_leg(node: Node, test: bool, leg: Leg, cluster: Cluster, options: object) -> Changes:
    """Refuse a leg whose release rejects something in use, and take a snapshot."""
    chosen, servers = read_options(RolloutOptions, options), _awaited_servers(cluster)
    if not servers:
        refuse_if_any([] if leg["resumed"] else ["No API server is ready."])
        return {}  # This leg repairs a run that left every API server down.
    if leg["resumed"]:
        down = [master["name"] for master in leg["control_plane"]]
        health.await_control_plane(node, down)
    elif (running := servers[0].minor) < leg["minor"]:
        found = rejected.find(servers, running, leg["minor"])
        refuse_if_any(rejected.refusals(found, running, chosen.accept_removed_apis))
    if test or not node.runs_etcd:
        return {}
    return {"snapshot": f"{node.name}:{snapshots.take(maintenance.backups(node), leg['snapshot'])['path']}"}


def after_leg(node: Node, minor: int, cluster: Cluster, options: object) -> Changes:
    """Wait until the whole cluster works on a minor release."""
    chosen = read_options(RolloutOptions, options)
    health.wait(lambda: _faults(node, minor, cluster, chosen), durations.seconds(chosen.timeout))
    return {}


def _servers(cluster: Cluster) -> list[Client]:
    """Return a client for each master whose API server is ready."""
    return [client for url in cluster["urls"] if (client := Client(ADMIN_KUBECONFIG, url)).ready()]


def _awaited_servers(cluster: Cluster) -> list[Client]:
    """Wait a while for a server, so that a busy one is not taken to be down and a check left out."""
    return waiting.until(lambda: _servers(cluster), health.RECOVERY_SECONDS, draining.POLL_SECONDS)


def _faults(node: Node, minor: int, cluster: Cluster, options: RolloutOptions) -> list[str]:
    """Return what does not work among the masters, the named nodes and the workloads of kube-system."""
    faults, servers = health.control_plane_faults(node, ()), _servers(cluster)
    if len(servers) < len(cluster["urls"]):
        return faults or ["an API server is not ready"]
    faults += [f"an API server runs {each}" for each in skew.served(servers) if numbers(each)[1] != minor]
    faults += [
        f"{each['metadata']['name']} is not Ready"
        for each in servers[0].list(NODES)
        if each["metadata"]["name"] in cluster["names"] and not draining.is_ready(each)
    ]
    for kind, available in (("deployments", "availableReplicas"), ("daemonsets", "numberAvailable")):
        for item in servers[0].list(f"/apis/apps/v1/namespaces/kube-system/{kind}"):
            name, status = item["metadata"]["name"], item.get("status", {})
            is_wanted = item["spec"].get("replicas") or status.get("desiredNumberScheduled")
            if is_wanted and not status.get(available) and name not in options.ignore_workloads:
                faults.append(f"kube-system/{name} has no available pod; repair it, or use ignore_workloads")
    return faults

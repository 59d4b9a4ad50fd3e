"""The checks of a rollout that ask the cluster. They run on a master, and change nothing."""

from __future__ import annotations

from typing import Sequence, TypedDict

from _k8s_formula.api import draining, skew
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.core import waiting
from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.releases import numbers
from _k8s_formula.operations import health
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.steps import StepContext
from _k8s_formula.operations.walk import rejected


class Scope(TypedDict):
    """The nodes of a rollout, and the checks that the user has waived."""

    names: list[str]  # the nodes that it has reached through Salt
    urls: list[str]  # the address of each master's own API server
    accept_removed_apis: bool
    ignore_workloads: list[str]


def of_drains(context: StepContext, urls: Sequence[str], drained: Sequence[str], force: bool) -> Changes:
    """Refuse if a drain of these nodes would be refused, and name the budgets that it may wait for."""
    return {"Warning": draining.check(_awaited_servers(urls)[0], drained, force)}


def of_removals(context: StepContext, scope: Scope, end: int, goal: int) -> Changes:
    """Refuse if a minor release up to `end` rejects something in use. List what those up to `goal` reject."""
    behind = [server for server in _awaited_servers(scope["urls"]) if server.minor < goal]
    if not behind:
        return {}
    running = min(server.minor for server in behind)
    found = rejected.find(behind, running, goal)
    reached = [each for each in found if each.minor <= end]
    refusals = rejected.refusals(reached, running, scope["accept_removed_apis"])
    others = [line for line in map(str, found) if line not in refusals]
    refuse_if_any(refusals and [*refusals, *(f"Rejected later: {line}" for line in others)])
    return {"Rejected later": others, "Warning": rejected.blind_spots(running)}


def of_control_plane(context: StepContext, down: Sequence[str]) -> Changes:
    """Refuse unless the API servers and etcd members are healthy, except those of the masters in `down`."""
    health.await_control_plane(context.node, down, say=context.say)
    return {}


def of_whole_cluster(context: StepContext, scope: Scope, minors: Sequence[int], timeout: float) -> Changes:
    """Wait until the API servers run one of `minors`, and the nodes and kube-system are healthy."""
    health.wait(lambda: _faults(context, minors, scope), timeout, context.say)
    return {}


def _servers(urls: Sequence[str]) -> list[Client]:
    """Return a client for each master whose API server is ready."""
    return [client for url in urls if (client := Client(ADMIN_KUBECONFIG, url)).ready()]


def _awaited_servers(urls: Sequence[str]) -> list[Client]:
    """Wait a while for a server, because one may be busy."""
    servers = waiting.until(lambda: _servers(urls), health.RECOVERY_SECONDS, draining.POLL_SECONDS)
    if not servers:
        raise Refused("No API server is ready.")
    return servers


def _faults(context: StepContext, minors: Sequence[int], scope: Scope) -> list[str]:
    faults, servers = health.control_plane_faults(context.node, ()), _servers(scope["urls"])
    if len(servers) < len(scope["urls"]):
        return faults or ["an API server is not ready"]
    faults += [
        f"an API server runs {each}" for each in skew.served(servers) if numbers(each)[1] not in minors
    ]
    reached = set(scope["names"])
    faults += [
        f"{each['metadata']['name']} is not Ready"
        for each in servers[0].list(NODES)
        if each["metadata"]["name"] in reached and not draining.is_ready(each)
    ]
    for kind, available in (("deployments", "availableReplicas"), ("daemonsets", "numberAvailable")):
        for item in servers[0].list(f"/apis/apps/v1/namespaces/kube-system/{kind}"):
            name, status = item["metadata"]["name"], item.get("status", {})
            is_wanted = item["spec"].get("replicas") or status.get("desiredNumberScheduled")
            if is_wanted and not status.get(available) and name not in scope["ignore_workloads"]:
                faults.append(f"kube-system/{name} has no available pod; repair it, or use ignore_workloads")
    return faults

"""The context in which a step of an operation runs on a node, and the steps that several operations share.

A step is a function whose first argument is a StepContext. The runner names it in a job, the state
k8s_rollout.step calls it after the job's other states, and what it returns are that state's changes.
"""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

from _k8s_formula import minion
from _k8s_formula.api import draining, last_operation
from _k8s_formula.api.client import Client
from _k8s_formula.components import maintenance
from _k8s_formula.containers import registries
from _k8s_formula.core import waiting
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.credentials import api_servers
from _k8s_formula.downloads import binaries, installer
from _k8s_formula.etcd import snapshots
from _k8s_formula.operations import health
from _k8s_formula.operations.changes import Changes, StateSummary
from _k8s_formula.operations.health import Kubelet, KubeletCheck
from _k8s_formula.pillar.node import Node
from _k8s_formula.status import readiness
from _k8s_formula.validation import flag_check, plain_http


class StepContext(NamedTuple):
    """The node on which a step runs, the earlier states of its run, and whether it is a dry run."""

    node: Node
    before: Sequence[StateSummary]
    test: bool
    say: Callable[[str], None] = waiting.quiet  # tells the user what the step is waiting for

    def require_success(self) -> None:
        """Refuse if an earlier state of the run has failed."""
        if any(state["failed"] for state in self.before):
            raise Refused("An earlier state has failed.")


def snapshot(context: StepContext, label: str) -> Changes:
    """Take and verify a snapshot of etcd."""
    path = snapshots.take(maintenance.backups(context.node), label)["path"]
    return {"Snapshot": f"{context.node.name}:{path}"}


def download(context: StepContext) -> Changes:
    """Download the programs of the job's releases, and have them check the pillar's flags. Start none."""
    node = context.node
    wanted = [] if node.facts.noservices else binaries.downloads(node)
    plain_http.require_none(node, wanted, ())
    installer.fetch(wanted, minion.locate, registries.access(node))
    flag_check.check_downloaded(node)
    return {}


def publish(context: StepContext, operation: str, result: str) -> Changes:
    """Record for the metrics how an operation stands, if this master's API server is ready."""
    if (client := Client(ADMIN_KUBECONFIG)).ready():
        last_operation.record(client, operation, result)
    return {}


def drain(context: StepContext, nodes: Sequence[str], timeout: float, force: bool) -> Changes:
    """Cordon the nodes, and evict their pods."""
    client = api_servers.admin(context.node)
    return {"evicted": draining.vacate(client, nodes, timeout, force=force, say=context.say)}


def uncordon(context: StepContext, nodes: Sequence[str]) -> Changes:
    """Uncordon those of the nodes that the formula has cordoned."""
    uncordoned = draining.uncordon(api_servers.admin(context.node), nodes)
    return {"Uncordoned again": uncordoned} if uncordoned else {}


def await_health(
    context: StepContext, kubelets: Sequence[Kubelet], timeout: float, excused: Sequence[str] | None = None
) -> Changes:
    """Wait until the kubelets are healthy, and then uncordon their nodes.

    If `excused` is given, also wait for the API servers and etcd members of all masters that it does not
    name.
    """
    context.require_success()
    # A master that is yet to be installed may be the one with the chart of the site's own network.
    is_early = bool(excused) and context.node.network.none.enabled
    check = KubeletCheck(
        kubelets, lambda live: is_early and readiness.awaits_first_network(context.node, live)
    )

    def faults() -> list[str]:
        masters = [] if excused is None else health.control_plane_faults(context.node, excused)
        return masters + check.faults(api_servers.admin(context.node))

    health.wait(faults, timeout, context.say)
    return uncordon(context, [kubelet["name"] for kubelet in kubelets])

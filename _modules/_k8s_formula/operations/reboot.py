"""The steps of kubernetes.orchestrate.reboot. Each runs as a state on a minion, and returns its changes."""

from __future__ import annotations

import os
from typing import Any, Callable, Sequence

from _k8s_formula.api import draining
from _k8s_formula.base import api_servers
from _k8s_formula.core import disk, programs
from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.operations import health, preflight, survey
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.options import DrainOptions, batch_size, read_options
from _k8s_formula.operations.steps import StepContext
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.pillar.node import Node

# /run is empty after a boot.
_ORDERED = "/run/kubernetes-formula-reboot"


class RebootOptions(DrainOptions):
    """The options of the orchestration reboot."""

    batch = Key(batch_size, "How many workers reboot at a time.", 1)
    only_needed = Key(t.boolean, "Whether only the nodes reboot whose packages ask for that.", False)
    nodes = Key(t.words, "The names of the nodes to reboot. The default is all.", [])
    attempts = Key(batch_size, "How often a minion is asked, about every 20 seconds, whether it is back.", 60)
    state = Key(t.words, "The sls names to apply to each node while it is drained.", [])


def describe(context: StepContext) -> dict[str, Any] | None:
    """Describe this node, which comes back with the release that it has, whatever its pillar says."""
    node, found = context.node, survey.describe(context.node, context.before)
    if not (found and node.facts.installed_version):
        return None
    release = ".".join(node.facts.installed_version.split(".")[:2])
    return {**found, "release": release, "disrupted": True, "needs_reboot": _needs_reboot(node)}


def _needs_reboot(node: Node) -> bool:
    if node.facts.os_family == "RedHat" and node.facts.has_command("needs-restarting"):
        return programs.run("needs-restarting", "--reboothint", check=False).status == 1
    return os.path.exists("/run/reboot-required") or os.path.exists(_ORDERED)


def _check(context: StepContext, nodes: Sequence[Any], known: Sequence[str], options: object) -> Changes:
    """Refuse while the control plane is not whole or a drain cannot succeed, or return the plan."""
    chosen, client = read_options(RebootOptions, options), api_servers.admin(context.node)
    refuse_if_any([f"{name} is not a node that answers" for name in chosen.nodes if name not in known])
    refuse_if_any(preflight.of_pillars(nodes))
    names = [node["name"] for node in nodes]
    if any(node["master"] for node in nodes):
        health.await_control_plane(context.node)
    refuse_if_any(
        draining.obstacles(client, preflight.to_drain(client, names, chosen), chosen.force).permanent
    )
    return {"in turn": names} if names else {}


def _order(context: StepContext, options: object) -> Changes:
    """Reboot once this job has had the time to return."""
    if context.has_failed:
        raise Refused("The node is not rebooted, because a state has failed.")
    if read_options(RebootOptions, options).only_needed and not _needs_reboot(context.node):
        return {}
    if not context.test:
        disk.write(_ORDERED, "")
        programs.run("systemd-run", "--on-active=5", "--timer-property=AccuracySec=1", "systemctl", "reboot")
    return {"rebooted": context.node.name}


def _require_boot(context: StepContext) -> Changes:
    if os.path.exists(_ORDERED) and not context.test:
        raise Refused(f"{context.node.name} has not rebooted.")
    return {}


STEPS: dict[str, Callable[..., Changes]] = {
    "reboot_cleared": _check,
    "reboot_ordered": _order,
    "rebooted": _require_boot,
}

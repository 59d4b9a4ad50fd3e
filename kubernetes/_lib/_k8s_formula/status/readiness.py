"""Asks the cluster whether this node is Ready, with the kubelet's own credential and address of the API."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.api import draining
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import durations, waiting
from _k8s_formula.core.errors import EXPECTED
from _k8s_formula.core.parts import Object
from _k8s_formula.credentials import api_servers, kubelet_certificate, trust
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running

_WAIT_SECONDS = 90
_CLOCK_SKEW_SECONDS = 60


class Fault(NamedTuple):
    """Why a node is not Ready. It is `excused` if it may only be waiting for a later step of its bring-up."""

    text: str
    excused: bool = False


def is_expected(node: Node) -> bool:
    """Return whether the node has joined a cluster. MCP's pipeline starts a master's addon manager last."""
    if running.waits_to_join(node.facts):
        return _is_registered(node)  # It has lost its certificate then, and the join token gives it none.
    is_set_up = not node.is_master or running.has_started(node.facts, "kube-addon-manager")
    return is_set_up and running.has_joined(node.facts, node.is_master)


def wait(node: Node, timeout: float) -> Fault | None:
    """Wait until a node that has joined is Ready. Return what keeps it from that, if anything."""
    client, found = Client(running.KUBELET_KUBECONFIG), []

    def is_decided() -> bool:
        found.append(fault := _fault(node, client))
        return not fault or fault.excused

    waiting.until(is_decided, min(timeout, _WAIT_SECONDS), pause=0.5)
    return found[-1]


def problems(node: Node) -> list[str]:
    """Return the problem that `status` shows on a worker that is not Ready, or has not managed to join."""
    fault = wait(node, 0) if running.has_started(node.facts, "kubelet") else None
    return [fault.text] if fault else []


def _is_registered(node: Node) -> bool:
    with contextlib.suppress(*EXPECTED):
        return any(client.find(draining.node_path(node.name)) for client in api_servers.listening(node)[:1])
    return False


def _fault(node: Node, client: Client) -> Fault | None:
    name = f"the node {node.name}"
    if running.waits_to_join(node.facts):
        return Fault(
            f"{name} has no client certificate and has not joined; if the cluster lists it, run "
            f"`salt-run k8s.admit name={node.name}`, and otherwise see `journalctl --unit kubelet`"
        )
    if kubelet_certificate.has_expired(node):
        return Fault(f"the kubelet's client certificate has expired; apply the formula to {name}")
    try:
        live = client.get(draining.node_path(node.name))
    except ApiError as error:
        if error.status == 404:
            return Fault(
                f"{name} is not registered; run `systemctl restart kubelet` to register it again or, "
                f"if it was removed, `salt-run k8s.admit name={node.name}`"
            )
        # With MCP's certificates, nothing on a worker shows whether its masters have ever answered.
        may_be_new = not (error.status or node.is_master or trust.joins(node))
        return Fault(f"{name} cannot report to the API: {error}", may_be_new)
    ready = _ready(live)
    if ready.get("status") == "True":
        return None
    cause = ready.get("message") or "its kubelet has reported nothing"
    return Fault(f"{name} is not Ready: {cause}", awaits_first_network(node, live))


def _ready(live: Object) -> Object:
    return next((each for each in live["status"].get("conditions", ()) if each["type"] == "Ready"), {})


def awaits_first_network(node: Node, live: Object) -> bool:
    """Return whether a node has never been Ready, and lacks a pod network that the formula may not bring."""
    if node.trust != "mcp" and pod_networks.enabled(node):
        return False
    ready = _ready(live)
    changed = durations.since_epoch(ready.get("lastTransitionTime"))
    is_first = changed < durations.since_epoch(live["metadata"]["creationTimestamp"]) + _CLOCK_SKEW_SECONDS
    return is_first and "NetworkPluginNotReady" in ready.get("message", "")

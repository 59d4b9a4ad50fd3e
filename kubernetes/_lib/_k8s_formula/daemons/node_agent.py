"""The node agent, which runs on every node as the unit kube-node-agent.

It keeps the node's labels and taints as the pillar has them, maintains the bridge network, tells the
firewall which nodes there are, introduces a new worker to the masters, and keeps the node to its own cluster.
"""

from __future__ import annotations

import logging
import os
import threading
from typing import Iterator, TypedDict

from _k8s_formula.api import node_addresses, node_labels
from _k8s_formula.api.client import Client
from _k8s_formula.api.watch import follow
from _k8s_formula.core.parts import Object
from _k8s_formula.daemons import (
    bridge_network,
    calico_registration,
    introduction,
    loop,
    own_cluster,
    route_records,
)
from _k8s_formula.daemons.bridge_network import BridgeConfig
from _k8s_formula.daemons.loop import Task
from _k8s_formula.host import firewall

log = logging.getLogger(__name__)

REPAIR_SECONDS = 20  # how often routes and rules that something else has removed are put back


class _RequiredConfig(TypedDict):
    node: str
    kubeconfig: str


class AgentConfig(_RequiredConfig, total=False):
    """The contents of /etc/kubernetes/node-agent.json."""

    labels: dict[str, str]
    taints: list[Object]
    bridge: BridgeConfig | None  # None if the node uses another pod network
    firewall: str | None  # the kubeconfig with which to list the nodes, if the formula manages a firewall
    own_cluster: bool  # whether it may stop this machine's units to keep the node to its own cluster
    join: introduction.JoinConfig  # on a worker that requests its certificates itself
    state: str  # the state file of a bridge network that is to be removed


def labels_task(config: AgentConfig) -> Task:
    """Return the task that sets the node's own labels, and requests its roles and taints."""
    client, name, wake = Client(config["kubeconfig"]), config["node"], threading.Event()
    follower = follow(client, "", "Node", wake, node_labels.view, fieldSelector=f"metadata.name={name}")

    def step() -> None:
        node = (follower.items() or {}).get(name)
        patch = node and node_labels.own_patch(node, config.get("labels") or {}, config.get("taints") or [])
        if patch:
            client.patch(f"{node_labels.NODES}/{name}", patch)
            log.info("node %s: %s", name, patch["metadata"])

    return Task("labels", step, wake)


def _bridge_task(bridge: BridgeConfig, node_name: str) -> Task:
    wake = threading.Event()
    networks = route_records.Networks(bridge["kubeconfig"], wake)

    def step() -> float:
        bridge_network.converge(bridge, node_name, networks.current())
        return REPAIR_SECONDS

    return Task("bridge", step, wake)


def _firewall_task(kubeconfig: str) -> Task:
    wake = threading.Event()
    follower = follow(Client(kubeconfig), "", "Node", wake, node_addresses.of, if_forbidden=2)

    def step() -> float:
        addresses = [each for addresses in (follower.items() or {}).values() for each in addresses]
        if firewall.follow(addresses):
            log.info("the firewall is open to the nodes' %d addresses", len(addresses))
        return REPAIR_SECONDS

    return Task("firewall", step, wake)


def _calico_task(config: AgentConfig) -> Task:
    client, name, wake = Client(config["kubeconfig"]), config["node"], threading.Event()
    follower = follow(client, "", "Node", wake, _identity, fieldSelector=f"metadata.name={name}")

    def step() -> None:
        node = (follower.items() or {}).get(name)
        if node and calico_registration.restart_if_early(node):
            log.info("node %s has registered, so calico-node restarts", name)

    return Task("calico", step, wake)


def _identity(node: Object) -> Object:
    return {"metadata": {key: node["metadata"][key] for key in ("name", "creationTimestamp")}}


def _tasks(config: AgentConfig) -> Iterator[Task]:
    yield labels_task(config)
    if "join" in config:
        clients = Client(config["join"]["bootstrap"]), Client(config["join"]["kubeconfig"])
        yield Task("introduction", lambda: introduction.step(config["join"], *clients), threading.Event())
    if config.get("own_cluster"):
        client = Client(config["kubeconfig"])
        yield Task("identity", lambda: own_cluster.identity_step(client, config["node"]), threading.Event())
        yield Task("history", own_cluster.history_step, threading.Event())
    if os.path.exists(calico_registration.UNIT_FILE):
        yield _calico_task(config)
    if kubeconfig := config.get("firewall"):
        yield _firewall_task(kubeconfig)
    if bridge := config.get("bridge"):
        yield _bridge_task(bridge, config["node"])
    else:
        state = config.get("state", bridge_network.STATE)
        yield Task("bridge", lambda: bridge_network.remove(state), threading.Event())


def main() -> None:
    """Run the node agent."""
    loop.serve(_tasks)

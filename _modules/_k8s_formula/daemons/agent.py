"""Every node's daemon (unit kube-node-agent): its labels and taints, and the bridge network."""

from __future__ import annotations

import logging
import threading
from typing import Iterator

from _k8s_formula.api import node_labels
from _k8s_formula.api.client import Client
from _k8s_formula.api.watch import follow
from _k8s_formula.core.parts import Object
from _k8s_formula.daemons import bridge_network, loop
from _k8s_formula.daemons.loop import Task

log = logging.getLogger(__name__)

REPAIR_SECONDS = 20


def _labels_job(config: Object) -> Task:
    client, name, wake = Client(config["kubeconfig"]), config["node"], threading.Event()
    follower = follow(client, "", "Node", wake, node_labels.view, fieldSelector=f"metadata.name={name}")

    def step() -> None:
        node = (follower.items() or {}).get(name)
        if node and (
            patch := node_labels.own_patch(node, config.get("labels") or {}, config.get("taints") or [])
        ):
            client.patch(f"{node_labels.NODES}/{name}", patch)
            log.info("node %s: %s", name, patch["metadata"])

    return Task("labels", step, wake)


def _bridge_job(config: Object) -> Task:
    bridge, wake = config["bridge"], threading.Event()
    follower = follow(Client(bridge["kubeconfig"]), "", "Node", wake, bridge_network.view)

    def step() -> float:
        bridge_network.converge(bridge, config["node"], follower.items())
        return REPAIR_SECONDS

    return Task("bridge", step, wake)


def _jobs(config: Object) -> Iterator[Task]:
    yield _labels_job(config)
    if config.get("bridge"):
        yield _bridge_job(config)
    else:
        state = config.get("state", bridge_network.STATE)
        yield Task("bridge", lambda: bridge_network.remove(state), threading.Event())


def main() -> None:
    loop.serve(_jobs)

"""What grows with the number of nodes, on a real control plane with simulated nodes."""

import contextlib
import logging
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from _k8s_formula.api import held_objects
from _k8s_formula.api.client import Client
from _k8s_formula.api.watch import follow
from _k8s_formula.core import waiting
from _k8s_formula.daemons import bridge_network, node_agent, route_records
from _k8s_formula.status import cluster_status
from lab import LabError
from lab.host import progress, wait_for
from tools.bench.simulated import PATIENCE_SECONDS, Cluster
from tools.bench.table import Row, alternate

REST_SECONDS = 60
REPORT_SECONDS = 300  # A kubelet writes an unchanged status this often.


def rows(runs: int, sizes: tuple[int, int] = (100, 1000)) -> Iterator[Row]:
    logging.getLogger("_k8s_formula.api.watch").setLevel(logging.ERROR)  # Its threads outlive the servers.
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        clusters, agents, seconds, growth = [], [], [], []
        for size in sizes:
            clusters.append(cluster := Cluster(stack, Path(folder, str(size)), size))
            agents.append(_Agent(cluster))
            before = cluster.etcd_bytes()
            seconds.append([cluster.join()])
            wait_for(cluster.has_roles, PATIENCE_SECONDS)
            progress(f"{size} nodes have their certificates after {seconds[-1][0]:.1f} s")
            wait_for(agents[-1].knows_all_nodes, PATIENCE_SECONDS)
            growth.append((cluster.etcd_bytes() - before) / 1000)
        all_nodes = clusters[-1].metered("all-nodes")
        follower = follow(Client(all_nodes.kubeconfig), "", "Node", threading.Event(), bridge_network.view)
        wait_for(follower.items, PATIENCE_SECONDS)
        for agent in agents:
            wait_for(agent.is_at_rest, PATIENCE_SECONDS)
        for cluster in clusters:
            cluster.report_status(1)  # The agent's watch of all Nodes ends at its next event.
        waiting.sleep(1)

        meters = [*(agent.meter for agent in agents), all_nodes]
        for meter in meters:
            meter.chunks.clear()
        _rest(clusters)
        traffic = [[sum(meter.chunks) * 60 / REST_SECONDS / 1000] for meter in meters]
        memory = [[cluster.manager_memory()] for cluster in clusters]
        status = alternate(runs, {f"status, {each.size} nodes": partial(_status, each) for each in clusters})

    few, many = (f"{size:,} nodes" for size in sizes)
    linear = sizes[1] / sizes[0]
    yield Row(f"Agent's traffic at rest, {many}", traffic[1], few, traffic[0], "kB/min", 1.2)
    yield Row(f"Agent's traffic at rest, {many}", traffic[1], "watching all Nodes", traffic[2], "kB/min", 0.1)
    yield Row(f"etcd's growth, {many}", growth[1:], few, growth[:1], "kB", linear)
    yield Row(f"All have certificates, {many}", seconds[1], few, seconds[0], "s", linear)
    yield Row(f"Addon manager's memory, {many}", memory[1], few, memory[0], "MiB", linear)
    yield Row(f"Status, {many}", status[1], few, status[0], "ms", linear)


class _Agent:
    """The watches of the first node's agent. Nothing is done to this machine's network."""

    def __init__(self, cluster: Cluster) -> None:
        self._size, self.meter = cluster.size, cluster.metered("agent")
        kubeconfig = str(self.meter.kubeconfig)
        node_agent.labels_task({"node": "cmp0000", "kubeconfig": kubeconfig})
        self.networks = route_records.Networks(kubeconfig, threading.Event())

    def knows_all_nodes(self) -> bool:
        return len(self.networks.current() or ()) == self._size

    def is_at_rest(self) -> bool:
        return self.knows_all_nodes() and not self.networks.node_watch


def _rest(clusters: list[Cluster]) -> None:
    """Let the kubelets report in turn, beginning with the agent's own."""
    started = time.monotonic()
    reports = [
        (number * REPORT_SECONDS / each.size, number, each)
        for each in clusters
        for number in range(each.size)
    ]
    for due, number, cluster in sorted(reports, key=lambda report: report[0]):
        waiting.sleep(max(0, started + min(due, REST_SECONDS) - time.monotonic()))
        if due >= REST_SECONDS:
            break
        cluster.report_status(number)


def _status(cluster: Cluster) -> int:
    """The milliseconds of those parts of k8s_cluster.status that read the cluster's objects."""
    started, problems = time.monotonic(), list[str]()
    client = Client(cluster.api.kubeconfig)
    found = cluster_status.nodes(client, problems)
    cluster_status.addons(client, problems)
    if (problems := problems + held_objects.problems(client)) or len(found) != cluster.size:
        raise LabError(f"The status has {len(found)} nodes, and these problems: {problems}")
    return round((time.monotonic() - started) * 1000)

"""The health gate between two steps of a rollout."""

from __future__ import annotations

import time
from typing import Callable, Collection, Sequence

from _k8s_formula.api import draining, skew
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.base import etcd_unit
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.pillar.node import Node


class Unhealthy(FormulaError):
    pass


def wait(faults: Callable[[], list[str]], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while True:
        try:
            found = faults()
        except (ApiError, EtcdError) as error:
            found = [str(error)]
        if not found:
            return
        if time.monotonic() >= deadline:
            raise Unhealthy("\n".join([f"Not healthy after {timeout:g} s:", *found]))
        time.sleep(draining.POLL_SECONDS)


def control_plane_faults(node: Node, excused: Collection[str]) -> list[str]:
    """Why the cluster could not spare a master now. The `excused` were down before, and are yet to come."""
    down = [
        name
        for name, address in node.masters.items()
        if name not in excused
        and not Client(ADMIN_KUBECONFIG, f"https://{endpoint(address, node.api_port)}").ready()
    ]
    members = etcd_unit.health(etcd_unit.local_member(node)) if node.runs_etcd else {}
    awaited = {name: row for name, row in members.items() if name not in excused}
    return [*(f"the API server of {name} is not ready" for name in down), *etcd_unit.faults(awaited)]


class Kubelets:
    """Waits for kubelets that have just been started. Their Nodes say Ready for a while whatever happened."""

    def __init__(self, nodes: Sequence[Object]) -> None:
        self.nodes = nodes
        self._first_beat: dict[str, object] = {}

    def faults(self, client: Client) -> list[str]:
        faults = {node["name"]: self._fault(client, node) for node in self.nodes}
        return [f"{name} {fault}" for name, fault in faults.items() if fault]

    def _fault(self, client: Client, node: Object) -> str | None:
        live = client.find(draining.node_path(node["name"]))
        if not live:
            return "has not registered"
        if not draining.is_ready(live):
            return "is not Ready"
        version = live["status"]["nodeInfo"]["kubeletVersion"]
        if not skew.is_release(version, node["release"]):
            return f"reports {version}, not {node['release']}"
        if node["disrupted"]:
            leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
            lease = client.find(f"{leases}/{node['name']}")
            beat = lease["spec"].get("renewTime") if lease else live["status"]["conditions"]
            if self._first_beat.setdefault(node["name"], beat) == beat:
                return "has sent no heartbeat since its kubelet restarted"
        return None

"""Tells the node agents each node's pod CIDRs and addresses, without sending them every change of a Node.

The addon managers copy those fields to one small ConfigMap for each node, which no node can write. While the
copies are current, they also change one more ConfigMap, the pulse, at a fixed interval. An agent relies on
the copies only while it sees the pulse change, and otherwise watches the Nodes. So it needs no particular
release of the formula on the masters, and no addon manager at all.
"""

from __future__ import annotations

import functools
import hashlib
import ipaddress
import json
import logging
import threading
import time
import uuid
from typing import Any, Callable, Mapping

from _k8s_formula.api import pod_cidrs
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.identity import PUBLIC_NAMESPACE
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.api.watch import Follower, follow
from _k8s_formula.core.parts import Object
from _k8s_formula.daemons import bridge_network
from _k8s_formula.daemons.bridge_network import NodeNetwork

log = logging.getLogger(__name__)

CONFIG_MAPS = f"/api/v1/namespaces/{PUBLIC_NAMESPACE}/configmaps"
LABEL = "salt-formula-kubernetes/routes"
PULSE = "pod-routes-pulse"
PULSE_SECONDS = 30
SILENCE_SECONDS = 100  # An agent that has seen no pulse for this long watches the Nodes again.
RETRY_SECONDS = 15  # how often an agent asks for the copies while it is refused


@functools.lru_cache(maxsize=4096)
def record_name(node: str) -> str:
    """Return the name of a node's ConfigMap. A node's own name may be too long to take a prefix."""
    return f"pod-routes-{hashlib.sha256(node.encode()).hexdigest()[:32]}"


def record_of(node: Object) -> dict[str, str]:
    """Return the data of a node's ConfigMap. It gives the same routes as the Node, and is always small."""
    network = bridge_network.view(node)
    try:
        addresses = [ipaddress.ip_address(ipaddress.ip_address(each).packed) for each in network["addresses"]]
    except ValueError:
        addresses = []
    first = {each.version: str(each) for each in reversed(addresses)}
    return {
        "node": node["metadata"]["name"],
        "cidrs": json.dumps(network["cidrs"]),
        "addresses": json.dumps(sorted(first.values())),
    }


def _follow_nodes(client: Client, wake: threading.Event, view: Callable[[Object], Object]) -> Follower:
    return follow(client, "", "Node", wake, lambda node: (pod_cidrs.claim(node), view(node)))


def _settled(nodes: Mapping[str, Any], no_cidrs: object) -> dict[str, Any]:
    """Return the views of `_follow_nodes`. A node that clashes with an older one gets no CIDR."""
    lost = pod_cidrs.clashes({name: claim for name, (claim, _) in nodes.items()})
    return {name: {**view, "cidrs": no_cidrs} if name in lost else view for name, (_, view) in nodes.items()}


def _follow_records(client: Client, wake: threading.Event, if_forbidden: float | None = None) -> Follower:
    def view(item: Object) -> Object:
        return {"version": item["metadata"]["resourceVersion"], "data": item.get("data") or {}}

    return follow(
        client,
        "",
        "ConfigMap",
        wake,
        view,
        namespace=PUBLIC_NAMESPACE,
        if_forbidden=if_forbidden,
        labelSelector=LABEL,
    )


class _Pulse:
    """Notices changes of the pulse. It uses only this machine's clock."""

    def __init__(self) -> None:
        self._seen: Object | None = None
        self._changed = float("-inf")

    def age(self, records: Mapping[str, Object]) -> float:
        """Return the seconds since the pulse last changed. The first sight of it does not count."""
        pulse = records.get(PULSE, {})
        if pulse and self._seen not in (None, pulse):
            self._changed = time.monotonic()
        self._seen = pulse
        return time.monotonic() - self._changed


class Publisher:
    """The addon manager's task that keeps the copies current. All masters run it side by side."""

    def __init__(self, client: Client, wake: threading.Event) -> None:
        self._client, self._pulse = client, _Pulse()
        self._nodes = _follow_nodes(client, wake, record_of)
        self._records = _follow_records(client, wake)

    def step(self) -> float | None:
        """Correct the copies, and then change the pulse if that is due. Return the seconds until it is."""
        nodes, records = self._nodes.items(), self._records.items()
        if nodes is None or records is None:
            return None
        wanted = {record_name(name): data for name, data in _settled(nodes, "[]").items()}
        for name in sorted({*wanted, *records} - {PULSE}):
            stored = records.get(name)
            if stored is None or stored["data"] != wanted.get(name):
                node = (wanted.get(name) or records[name]["data"]).get("node", "")
                # A master with an outdated cache must not undo the work of another.
                live = self._client.find(f"{NODES}/{node}") if record_name(node) == name else None
                if live is None:
                    self._write(name, stored, None)
                elif (pod_cidrs.claim(live), record_of(live)) == nodes.get(node):
                    self._write(name, stored, wanted[name])  # Otherwise, the watch brings the change.
        due = PULSE_SECONDS - self._pulse.age(records)
        if due > 0:
            return due
        self._write(PULSE, records.get(PULSE), {"pulse": uuid.uuid4().hex})
        return PULSE_SECONDS

    def _write(self, name: str, stored: Object | None, data: Mapping[str, str] | None) -> None:
        metadata = {"name": name, "labels": {LABEL: ""}}
        try:
            if data is None:
                self._client.delete(f"{CONFIG_MAPS}/{name}")
            elif stored is None:
                self._client.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
            elif stored["data"] != data:
                body = {"metadata": {**metadata, "resourceVersion": stored["version"]}, "data": data}
                self._client.replace(f"{CONFIG_MAPS}/{name}", body)
        except ApiError as error:
            # Another master was quicker, and the watch will deliver what it wrote.
            if error.status not in ((404, 409) if stored else (409,)):
                raise
            if stored is None:  # The watch does not see a copy from which someone has removed the label.
                self._client.patch(f"{CONFIG_MAPS}/{name}", {"metadata": metadata})


class Networks:
    """An agent's view of all nodes' networks. `wake` is set whenever that may have changed."""

    def __init__(self, kubeconfig: str, wake: threading.Event) -> None:
        self._kubeconfig, self._wake, self._pulse = kubeconfig, wake, _Pulse()
        self._records = _follow_records(Client(kubeconfig), wake, RETRY_SECONDS)
        self.node_watch: Follower | None = None  # only while the records cannot be used

    def current(self) -> Mapping[str, NodeNetwork] | None:
        """Return each node's network by name, or None until the API server has answered."""
        records = self._records.items()
        if records is not None and self._pulse.age(records) < SILENCE_SECONDS:
            if self.node_watch:
                log.info("The masters publish the routes, so the Nodes are no longer watched")
                self.node_watch.stop()
                self.node_watch = None
            return dict(filter(None, (_parsed(each["data"]) for each in records.values())))
        if self.node_watch is None:
            log.info("Watching all Nodes until a master publishes the routes")
            self.node_watch = _follow_nodes(Client(self._kubeconfig), self._wake, bridge_network.view)
        nodes = self.node_watch.items()
        return None if nodes is None else _settled(nodes, [])


def _parsed(data: Mapping[str, str]) -> tuple[str, NodeNetwork] | None:
    try:
        cidrs, addresses = (list(json.loads(data[field])) for field in ("cidrs", "addresses"))
        return data["node"], {"cidrs": cidrs, "addresses": addresses}
    except (LookupError, ValueError, TypeError):
        return None

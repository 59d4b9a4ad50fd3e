"""A cluster's identity, which is the UID of its namespace kube-system.

The API server never lets that namespace be deleted, and every snapshot holds it. So the identity survives
restores and rotations, and a cluster that the formula did not create has one too.
"""

from __future__ import annotations

import json
from typing import NamedTuple

from _k8s_formula.api.client import Client, ignoring
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.core import disk, records
from _k8s_formula.core.paths import STATE

NAMESPACE = "kube-system"
RECORD = f"{STATE}/cluster.json"
# Every release has it, a node agent may read its ConfigMaps, and its few events are quick to list.
PUBLIC_NAMESPACE = "kube-public"
_EVENTS = f"/api/v1/namespaces/{PUBLIC_NAMESPACE}/events"
_REASON = "NodeOfAnotherCluster"


class Identity(NamedTuple):
    """The UID of a cluster, and the time at which it was created."""

    cluster: str
    created: str


def served(client: Client) -> Identity:
    """Return the identity of the cluster that an API server serves."""
    metadata = client.get(f"/api/v1/namespaces/{NAMESPACE}")["metadata"]
    return Identity(metadata["uid"], metadata["creationTimestamp"])


def recorded() -> str | None:
    """Return the cluster that this node belongs to, or None if it has not reached one yet."""
    return (records.load(RECORD, cluster=str) or {}).get("cluster")


def record(cluster: str) -> None:
    """Record the cluster that this node belongs to."""
    disk.write(RECORD, json.dumps({"cluster": cluster}))


def report_stranger(client: Client, node: str, cluster: str) -> None:
    """Tell the cluster that a node belongs to another. A kubelet's credential may always create an event."""
    event = {
        "metadata": {"name": f"{node}.another-cluster"},
        "involvedObject": {"kind": "Node", "name": node, "namespace": PUBLIC_NAMESPACE},
        "type": "Warning",
        "reason": _REASON,
        "message": f"{node} belongs to the cluster {cluster}.",
    }
    with ignoring(409):
        client.create(_EVENTS, event)


def strangers(client: Client) -> list[str]:
    """Return the nodes that have reported belonging to another cluster, and have not registered since."""
    events = client.list(_EVENTS, fieldSelector=f"reason={_REASON}")
    names = sorted({event["involvedObject"].get("name", "") for event in events})
    return [name for name in names if not client.find(f"{NODES}/{name}")]

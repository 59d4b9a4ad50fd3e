"""Records the labels, taints and addresses that the masters have granted to each node.

The records are in a ConfigMap in kube-system, which no node can change.
"""

from __future__ import annotations

import json
from typing import Callable, TypedDict, TypeVar

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core.parts import Object

NAME = "salt-formula-kubernetes-nodes"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
ATTEMPTS = 20

_Result = TypeVar("_Result")


class NodeRecord(TypedDict, total=False):
    """What the masters remember about one node. A taint is listed as "key:effect"."""

    uid: str  # that of the Node object
    found: list[str]  # its role labels and taints when it was first seen; kept until its first request
    granted: list[str]  # the role labels and taints that it has at its own request
    given: dict[str, dict[str, str | None]]  # for each master, the labels that its pillar gives the node
    addresses: list[str]  # the names and addresses that its serving certificates were approved for


class Ledger:
    """A copy of the nodes' records. A write fails with 409 if anyone else has written since it was read."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.reload()

    def reload(self) -> None:
        """Read the records again."""
        self._stored = self._client.find(f"{CONFIG_MAPS}/{NAME}") or {}

    def names(self) -> list[str]:
        """Return the names of the nodes that have a record."""
        return list(self._stored.get("data") or ())

    def entry(self, node: Object) -> NodeRecord:
        """Return a copy of a node's record. The record of an earlier Node of the same name is ignored."""
        name, uid = node["metadata"]["name"], node["metadata"]["uid"]
        try:
            entry: NodeRecord = json.loads(self._stored["data"][name])
            return entry if entry["uid"] == uid else {"uid": uid}
        except (LookupError, ValueError, TypeError):
            return {"uid": uid}

    def record(self, node: Object, entry: NodeRecord) -> None:
        """Store a node's record, if it has changed."""
        if entry != self.entry(node):
            self._write(node["metadata"]["name"], json.dumps(entry, separators=(",", ":"), sort_keys=True))

    def erase(self, name: str) -> None:
        """Delete a node's record."""
        self._write(name, None)

    def transact(self, work: Callable[[], _Result]) -> _Result:
        """Call `work` and return its result. After a write conflict, reload and call it again."""
        for _ in range(ATTEMPTS - 1):
            try:
                return work()
            except ApiError as error:
                if error.status != 409:
                    raise
                self.reload()
        return work()

    def _write(self, name: str, text: str | None) -> None:
        if self._stored:
            metadata = {"resourceVersion": self._stored["metadata"]["resourceVersion"]}
            self._stored = self._client.patch(
                f"{CONFIG_MAPS}/{NAME}", {"metadata": metadata, "data": {name: text}}
            )
        else:
            self._stored = self._client.create(
                CONFIG_MAPS, {"metadata": {"name": NAME}, "data": {name: text}}
            )

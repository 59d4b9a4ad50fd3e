"""Records the labels, taints and addresses that the masters have granted to each node.

The records are in a ConfigMap in kube-system, which no node can change.
"""

from __future__ import annotations

import contextlib
import json
from typing import Callable, TypedDict, TypeVar

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import formats, limits, records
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
    """A copy of the nodes' records. Changes stay in the copy until `transact` stores them in one write."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.written = 0  # how many bytes the writes of this copy have added to etcd's history
        self._size = 0
        self.reload()

    def reload(self) -> None:
        """Read the records again, and forget the changes that are not stored."""
        self._adopt(self._client.find(f"{CONFIG_MAPS}/{NAME}") or {})

    def names(self) -> list[str]:
        """Return the names of the nodes that have a record."""
        return list(self._records)

    def has_labels_of(self, master: str) -> bool:
        """Return whether the pillar of this master has given a label to any node."""
        return any(formats.below(records.parse(text), "given", master) for text in self._records.values())

    def holders(self, granted: str) -> list[str]:
        """Return the nodes whose record has this name or address. Only the likely records are parsed."""
        found = []
        for name, text in self._records.items():
            if granted in text:
                with contextlib.suppress(LookupError, ValueError, TypeError):
                    found += [name] if granted in json.loads(text)["addresses"] else []
        return found

    def knows(self, node: Object) -> bool:
        """Return whether there is a record of this very Node, not just of one with its name."""
        return len(self.entry(node)) > 1

    def entry(self, node: Object) -> NodeRecord:
        """Return a copy of a node's record. The record of an earlier Node of the same name is ignored."""
        name, uid = node["metadata"]["name"], node["metadata"]["uid"]
        try:
            entry: NodeRecord = json.loads(self._records[name])
            return entry if entry["uid"] == uid else {"uid": uid}
        except (LookupError, ValueError, TypeError):
            return {"uid": uid}

    def record(self, node: Object, entry: NodeRecord) -> None:
        """Change a node's record. Raise ApiError if the ledger has no room for it."""
        if entry == self.entry(node):
            return
        name, text = node["metadata"]["name"], json.dumps(entry, separators=(",", ":"), sort_keys=True)
        size = self._size + len(text) - len(self._records.get(name, ""))
        if size > limits.CONFIG_MAP_BYTES:
            raise ApiError(
                413,
                f"nothing more can be granted to {name}, because the ConfigMap kube-system/{NAME} is full "
                f"with the labels, taints and addresses of {len(self._records):,} nodes",
            )
        self._size, self._records[name], self._changes[name] = size, text, text

    def erase(self, name: str) -> None:
        """Delete a node's record."""
        self._size -= len(self._records.pop(name))
        self._changes[name] = None

    def transact(self, work: Callable[[], _Result]) -> _Result:
        """Call `work`, store its changes, and return its result.

        If anyone else has written since the records were read, they are reloaded and `work` is called again.
        """
        for _ in range(ATTEMPTS - 1):
            try:
                return self._attempt(work)
            except ApiError as error:
                if error.status != 409:
                    raise
                self.reload()
        return self._attempt(work)

    def _attempt(self, work: Callable[[], _Result]) -> _Result:
        result = work()
        if self._changes:
            if self._version:
                body = {"metadata": {"resourceVersion": self._version}, "data": self._changes}
                self._adopt(self._client.patch(f"{CONFIG_MAPS}/{NAME}", body))
            else:
                body = {"metadata": {"name": NAME}, "data": self._records}
                self._adopt(self._client.create(CONFIG_MAPS, body))
            self.written += self._size
        return result

    def _adopt(self, stored: Object) -> None:
        self._version: str | None = stored.get("metadata", {}).get("resourceVersion")
        self._records: dict[str, str] = dict(stored.get("data") or {})
        self._changes: dict[str, str | None] = {}
        self._size = sum(map(len, self._records.values()))

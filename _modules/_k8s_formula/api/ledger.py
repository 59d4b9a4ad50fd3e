"""What the masters have granted to each node. It is kept in a ConfigMap, where no node can forge it."""

from __future__ import annotations

import json
from typing import Callable, TypeVar

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core.parts import Object

NAME = "salt-formula-kubernetes-nodes"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
ATTEMPTS = 20

_Result = TypeVar("_Result")


class Ledger:
    """One reading of the ledger. A write fails with 409 if anyone else has written since."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.reload()

    def reload(self) -> None:
        self._stored = self._client.find(f"{CONFIG_MAPS}/{NAME}") or {}

    def names(self) -> list[str]:
        return list(self._stored.get("data") or ())

    def entry(self, node: Object) -> Object:
        """A copy of the node's record. One of an earlier node with that name does not count."""
        name, uid = node["metadata"]["name"], node["metadata"]["uid"]
        try:
            entry: Object = json.loads(self._stored["data"][name])
            return entry if entry["uid"] == uid else {"uid": uid}
        except (LookupError, ValueError, TypeError):
            return {"uid": uid}

    def record(self, node: Object, entry: Object) -> None:
        if entry != self.entry(node):
            self._write(node["metadata"]["name"], json.dumps(entry, separators=(",", ":"), sort_keys=True))

    def erase(self, name: str) -> None:
        self._write(name, None)

    def transact(self, work: Callable[[], _Result]) -> _Result:
        """Do `work`, and again on a new reading whenever someone else wrote first."""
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

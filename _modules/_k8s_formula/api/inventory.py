"""What each master declares, published so that masters with different files never undo each other.

A master has one ConfigMap for each set. It gives every object a digest and a counter, which the master
raises above all the others when its own content changes. The content with the highest counter is applied.
An object that a master dropped stays in its inventory, as a tombstone, until it has been pruned.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import os
import time
from typing import NamedTuple

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.object_data import ObjectKey
from _k8s_formula.core.parts import Object

CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
SECRETS = "/api/v1/namespaces/kube-system/secrets"
LABEL = "salt-formula-kubernetes/inventory"
DIGEST_KEY = "salt-formula-kubernetes-digest-key"


class Entry(NamedTuple):
    counter: int
    digest: str


class Inventory(NamedTuple):
    set_name: str
    holder: str
    entries: dict[ObjectKey, Entry]
    tombstones: frozenset[ObjectKey]

    def name(self) -> str:
        return f"salt-formula-kubernetes.{self.set_name}.{self.holder}".lower()


def read(client: Client) -> list[Inventory]:
    """Those of all sets and masters."""
    return [_parse(item) for item in client.list(CONFIG_MAPS, labelSelector=LABEL)]


def _parse(item: Object) -> Inventory:
    try:
        data = item["data"]
        entries = {
            ObjectKey(*key.split("/")): Entry(*entry) for key, entry in json.loads(data["objects"]).items()
        }
        tombstones = frozenset(ObjectKey(*key.split("/")) for key in json.loads(data["tombstones"]))
        return Inventory(data["set"], data["holder"], entries, tombstones)
    except (LookupError, ValueError, TypeError, AttributeError):
        name = item["metadata"]["name"]
        raise ApiError(0, f"the inventory ConfigMap kube-system/{name} is damaged: delete it") from None


def revised(mine: Inventory, rivals: list[Inventory], digests: dict[ObjectKey, str]) -> Inventory:
    """`mine` once it declares `digests`. The rivals are the other masters' inventories of the set."""
    entries = {}
    for key, content in digests.items():
        if key in mine.entries and mine.entries[key].digest == content:
            entries[key] = mine.entries[key]
        else:
            counters = [each.entries[key].counter for each in (mine, *rivals) if key in each.entries]
            entries[key] = Entry(max(counters, default=0) + 1, content)
    return mine._replace(entries=entries, tombstones=mine.tombstones.union(mine.entries).difference(entries))


def is_newest(key: ObjectKey, mine: Inventory, rivals: list[Inventory]) -> bool:
    # Between equal counters the digest decides: arbitrary, but the same for everyone.
    newest = max(each.entries[key] for each in (mine, *rivals) if key in each.entries)
    return newest.digest == mine.entries[key].digest


def publish(client: Client, inventory: Inventory) -> None:
    path = f"{CONFIG_MAPS}/{inventory.name()}"
    if not inventory.entries and not inventory.tombstones:
        client.delete(path)
        return
    objects = {"/".join(key): entry for key, entry in sorted(inventory.entries.items())}
    body = {
        "metadata": {"name": inventory.name(), "labels": {LABEL: inventory.set_name}},
        "data": {
            "set": inventory.set_name,
            "holder": inventory.holder,
            "objects": json.dumps(objects, separators=(",", ":")),
            "tombstones": json.dumps(sorted("/".join(key) for key in inventory.tombstones)),
        },
    }
    if not _create(client, CONFIG_MAPS, body):
        client.replace(path, body)


def digest_key(client: Client, test: bool) -> bytes:
    """The key of the digests of Secrets. Without one, whoever reads an inventory could test guesses."""
    path = f"{SECRETS}/{DIGEST_KEY}"
    secret = client.find(path)
    if secret is None:
        secret = {
            "metadata": {"name": DIGEST_KEY},
            "data": {"key": base64.b64encode(os.urandom(32)).decode()},
        }
        if not test and not _create(client, SECRETS, secret):
            secret = client.get(path)
    return base64.b64decode(secret["data"]["key"])


def digest(body: Object, key: bytes) -> str:
    return hmac.new(key, json.dumps(body, sort_keys=True).encode(), hashlib.sha256).hexdigest()[:20]


def _create(client: Client, path: str, body: Object) -> bool:
    """False if it exists already. A new server says that it is ready a moment before it has kube-system."""
    deadline = time.monotonic() + 5
    while True:
        try:
            client.create(path, body)
        except ApiError as error:
            if error.status == 409:
                return False
            if error.status != 404 or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
        else:
            return True

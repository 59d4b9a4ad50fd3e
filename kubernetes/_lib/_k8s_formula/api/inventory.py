"""Records which objects each master declares, so that masters with different files never undo each other.

Each master has an inventory for each set of objects, and stores it in a ConfigMap. The inventory gives every
object a digest and a counter. When a master's declaration of an object changes, that master raises its
counter above those of all other masters. The declaration with the highest counter is the one that is applied.

When a master stops declaring an object, the object stays in the inventory as a tombstone until it is pruned.
The inventory also records which file declared each object, and why the brake holds a tombstone back.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import os
import re
from typing import Mapping, NamedTuple

from _k8s_formula.api.client import ApiError, Client, ignoring
from _k8s_formula.api.object_data import ObjectKey
from _k8s_formula.core import limits, waiting
from _k8s_formula.core.parts import Object

CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
SECRETS = "/api/v1/namespaces/kube-system/secrets"
LABEL = "salt-formula-kubernetes/inventory"
DIGEST_KEY = "salt-formula-kubernetes-digest-key"
_NAMESPACE_SECONDS = 5
_SPLIT = "Divide the objects among several sets."
# The names of the formula's own sets, and those that `users_set_name` makes of them.
_RESERVED = re.compile(
    r"(cluster|addons|control-(role|priorityclass|configmap|secret|endpoints|service|job|ingress))(\.user)*",
    re.IGNORECASE,
)


class Entry(NamedTuple):
    """One master's declaration of one object. Of two entries, the greater is the newer."""

    counter: int
    digest: str


class Inventory(NamedTuple):
    """The objects that the master `holder` declares in one set, and those that it has yet to prune."""

    set_name: str
    holder: str
    entries: dict[ObjectKey, Entry]
    tombstones: frozenset[ObjectKey]
    origins: Mapping[ObjectKey, str] = {}
    held: Mapping[ObjectKey, str] = {}

    def name(self) -> str:
        """Return the name of the ConfigMap that stores this inventory."""
        return f"salt-formula-kubernetes.{self.set_name}.{self.holder}".lower()


def users_set_name(state_name: str) -> str:
    """Return the name of the set of a user's state. It is never that of one of the formula's own sets."""
    return f"{state_name}.user" if _RESERVED.fullmatch(state_name) else state_name


def read(client: Client) -> list[Inventory]:
    """Return the inventories of all sets and all masters."""
    return [_parse(item) for item in client.list(CONFIG_MAPS, labelSelector=LABEL)]


def _parse(item: Object) -> Inventory:
    try:
        data = item["data"]
        entries = {
            ObjectKey(*key.split("/")): Entry(*entry) for key, entry in json.loads(data["objects"]).items()
        }
        tombstones = frozenset(ObjectKey(*key.split("/")) for key in json.loads(data["tombstones"]))
        origins, held = (_ungrouped(data.get(field, "{}")) for field in ("origins", "held"))
        return Inventory(data["set"], data["holder"], entries, tombstones, origins, held)
    except (LookupError, ValueError, TypeError, AttributeError):
        name = item["metadata"]["name"]
        raise ApiError(0, f"the inventory ConfigMap kube-system/{name} is damaged: delete it") from None


def _grouped(texts: Mapping[ObjectKey, str]) -> str:
    """Return JSON that lists the keys below their text, which many of them share."""
    groups: dict[str, list[str]] = {}
    for key, text in sorted(texts.items()):
        groups.setdefault(text, []).append("/".join(key))
    return json.dumps(groups, separators=(",", ":"))


def _ungrouped(stored: str) -> dict[ObjectKey, str]:
    return {ObjectKey(*key.split("/")): text for text, keys in json.loads(stored).items() for key in keys}


def revised(
    mine: Inventory, peers: list[Inventory], digests: dict[ObjectKey, str], origins: Mapping[ObjectKey, str]
) -> Inventory:
    """Return the inventory `mine`, changed to declare exactly the objects in `digests`.

    `peers` are the other masters' inventories of the same set.
    """
    entries = {}
    for key, content in digests.items():
        if key in mine.entries and mine.entries[key].digest == content:
            entries[key] = mine.entries[key]
        else:
            counters = [each.entries[key].counter for each in (mine, *peers) if key in each.entries]
            entries[key] = Entry(max(counters, default=0) + 1, content)
    tombstones = mine.tombstones.union(mine.entries).difference(entries)
    return with_tombstones(mine._replace(entries=entries, origins={**mine.origins, **origins}), tombstones)


def with_tombstones(mine: Inventory, tombstones: frozenset[ObjectKey]) -> Inventory:
    """Return an inventory with these tombstones, and with no notes on objects that it does not list."""
    return mine._replace(
        tombstones=tombstones,
        origins={key: file for key, file in mine.origins.items() if key in mine.entries or key in tombstones},
        held={key: reason for key, reason in mine.held.items() if key in tombstones},
    )


def is_newest(key: ObjectKey, mine: Inventory, peers: list[Inventory]) -> bool:
    """Return whether no other master has a newer, different declaration of an object."""
    # Between equal counters the digest decides, so that every master makes the same choice.
    newest = max(each.entries[key] for each in (mine, *peers) if key in each.entries)
    return newest.digest == mine.entries[key].digest


def check_count(set_name: str, count: int) -> None:
    """Raise ApiError if a set has more objects than are supported."""
    if count > limits.MAX_SET_OBJECTS:
        raise ApiError(
            413,
            f'The set "{set_name}" has {count:,} objects, and the formula supports at most '
            f"{limits.MAX_SET_OBJECTS:,} in one set. {_SPLIT}",
        )


def stored_form(inventory: Inventory) -> dict[str, str]:
    """Return the data of an inventory's ConfigMap. Raise ApiError if no ConfigMap can hold it."""
    objects = {"/".join(key): entry for key, entry in sorted(inventory.entries.items())}
    data = {
        "set": inventory.set_name,
        "holder": inventory.holder,
        "objects": json.dumps(objects, separators=(",", ":")),
        "tombstones": json.dumps(sorted("/".join(key) for key in inventory.tombstones)),
        **({"origins": _grouped(inventory.origins)} if inventory.origins else {}),
        **({"held": _grouped(inventory.held)} if inventory.held else {}),
    }
    if (size := sum(map(len, data.values()))) > limits.CONFIG_MAP_BYTES:
        leaving = f" and of the {len(inventory.tombstones):,} that leave it" if inventory.tombstones else ""
        raise ApiError(
            413,
            f'The set "{inventory.set_name}" is too large: the list of its {len(objects):,} objects{leaving} '
            f"takes {size:,} bytes, and at most {limits.CONFIG_MAP_BYTES:,} can be stored. {_SPLIT}",
        )
    return data


def publish(client: Client, inventory: Inventory, test: bool = False) -> None:
    """Store an inventory in its ConfigMap, or delete the ConfigMap if the inventory is empty.

    With `test`, the server is only asked whether it would accept the update.
    """
    path = f"{CONFIG_MAPS}/{inventory.name()}"
    if not inventory.entries and not inventory.tombstones:
        if not test:
            client.delete(path)
        return
    metadata = {"name": inventory.name(), "labels": {LABEL: inventory.set_name}}
    body = {"metadata": metadata, "data": stored_form(inventory)}
    if test:
        client.replace(path, body, dryRun="All")
    elif not _create(client, CONFIG_MAPS, body):
        client.replace(path, body)


def digest_key(client: Client, test: bool) -> bytes:
    """Return the cluster's key for the digests of Secrets, and create it if there is none.

    Without a key, anyone who can read an inventory could test guesses at a Secret's data.
    """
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
    """Return a short digest of a declared object."""
    return hmac.new(key, json.dumps(body, sort_keys=True).encode(), hashlib.sha256).hexdigest()[:20]


def _create(client: Client, path: str, body: Object) -> bool:
    """Create an object in kube-system. Return False if it exists already."""
    with ignoring(409):
        # A new API server reports that it is ready a moment before it has created kube-system.
        waiting.retry(
            lambda: client.create(path, body),
            ApiError,
            _NAMESPACE_SECONDS,
            pause=0.1,
            only_if=lambda error: error.status == 404,
        )
        return True
    return False

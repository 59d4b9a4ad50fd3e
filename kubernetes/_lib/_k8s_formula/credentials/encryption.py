"""Tracks the keys that encrypt Secrets at rest, and decides when a master's list of keys may change.

An API server encrypts with the first key of its list, and decrypts with any of them. Each master publishes
fingerprints of its keys in a ConfigMap once its API server runs with them. A new key is therefore added at
the end of the list, and moves to the front when every master has it. An old key is removed when no master
encrypts with it and no stored Secret is encrypted with it.
"""

from __future__ import annotations

import base64
import collections
import hashlib
from typing import Callable, Collection, Iterator, Mapping, Sequence

import yaml

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.inventory import CONFIG_MAPS
from _k8s_formula.core import formats
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import ENCRYPTION
from _k8s_formula.credentials import secrets_bundle
from _k8s_formula.etcd.client import Etcd
from _k8s_formula.pillar.node import Node

_LABEL = "salt-formula-kubernetes/encryption-keys"
_REWRITTEN = "salt-formula-kubernetes.secrets-rewritten"
_PAGE = 200
PLAIN = "(not encrypted)"


def fingerprint(key: Mapping[str, str]) -> str:
    """Return a key's name and a hash of its secret, which is safe to publish."""
    return f"{key['name']}:{hashlib.sha256(key['secret'].encode()).hexdigest()[:16]}"


def name_of(fingerprint: str) -> str:
    """Return the name of the key that has this fingerprint."""
    return fingerprint.rpartition(":")[0]


def wanted(node: Node) -> list[str]:
    """Return the fingerprints of the keys in the pillar."""
    return [fingerprint(key) for key in secrets_bundle.encryption_keys(node)]


def installed(node: Node) -> list[str] | None:
    """Return the fingerprints of the keys on this master's disk, or None if someone else wrote that file."""
    try:
        return [
            fingerprint(key)
            for config in formats.documents(node.facts.read(ENCRYPTION) or "")
            for resource in config["resources"]
            for provider in resource["providers"]
            if "identity" not in provider
            for key in provider["secretbox"]["keys"]
        ]
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        return None


def record_name(master: str) -> str:
    """Return the name of the ConfigMap in which a master publishes its fingerprints."""
    return f"salt-formula-kubernetes.encryption-keys.{master}"


def record_path(master: str) -> str:
    """Return the API path of the ConfigMap in which a master publishes its fingerprints."""
    return f"{CONFIG_MAPS}/{record_name(master)}"


def record(node: Node) -> list[Object]:
    """Return the ConfigMap with this master's fingerprints, in a list that is empty if it has no keys."""
    if not (keys := wanted(node)):
        return []
    metadata = {"name": record_name(node.name), "namespace": "kube-system", "labels": {_LABEL: "true"}}
    data = {"master": node.name, "keys": "\n".join(keys)}
    return [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}]


def published(client: Client) -> dict[str, list[str]]:
    """Return the fingerprints that the masters have published, by master."""
    records = client.list(CONFIG_MAPS, labelSelector=_LABEL)
    return {item["data"]["master"]: item["data"]["keys"].splitlines() for item in records}


def faults(
    old: Sequence[str],
    new: Sequence[str],
    others: Mapping[str, Sequence[str]],
    stored: Callable[[], Collection[str]],
) -> Iterator[str]:
    """Yield each reason why a master may not change its list of fingerprints from `old` to `new`.

    `others` holds the lists of the other masters. `stored` returns the names of the keys that stored Secrets
    may be encrypted with, and is called only if a key is removed.
    """
    # A new master may start with a key that another master already encrypts with, even if the other
    # lists lack it. After a restore, those lists are as old as the snapshot.
    followed = [old] if old else others.values()
    first_key_is_new = new and not any(keys[:1] == new[:1] for keys in followed)
    if first_key_is_new and (unable := [name for name, keys in others.items() if new[0] not in keys]):
        advice = "list it last, and apply that to every master first"
        yield f"puts {name_of(new[0])} first, which {', '.join(sorted(unable))} cannot read yet; {advice}"
    writers = {keys[0]: name for name, keys in sorted({**others, "this master": old}.items()) if keys}
    for key, master in writers.items():
        if key not in new:
            yield f"lacks or changes {name_of(key)}, which {master} encrypts Secrets with"
    # A new master has no old list, but it must be able to read whatever the others have stored.
    known = old or sorted({key for keys in others.values() for key in keys})
    leaving = [name_of(key) for key in known if key not in new and key not in writers]
    in_use = stored() if leaving else ()
    for name in (name for name in leaving if name in in_use):
        advice = "keep it, and run k8s_cluster.rewrite_secrets first"
        yield f"lacks or changes {name}, which Secrets may be encrypted with; {advice}"


def keys_in_use(client: Client, etcd: Etcd | None, prefix: str) -> set[str]:
    """Return the names of the keys that stored Secrets may be encrypted with.

    They are read from etcd if the formula runs it. Otherwise they follow from the ConfigMap that the last
    `rewrite` left, and from the keys that the masters have published.
    """
    if etcd:
        return set(census(etcd, prefix))
    lists = published(client).values()
    note = client.find(f"{CONFIG_MAPS}/{_REWRITTEN}")
    if note and {keys[0] for keys in lists} == {note["data"]["key"]}:
        return {name_of(note["data"]["key"])}
    return {name_of(key) for keys in lists for key in keys}


def etcd_prefix(node: Node) -> str:
    """Return the prefix under which the API server stores its objects in etcd."""
    return "/" + (node.master.apiserver.daemon_opts.get("etcd-prefix") or "registry").strip("/")


def census(etcd: Etcd, prefix: str) -> dict[str, int]:
    """Return the number of Secrets in etcd, by the name of the key that they are encrypted with."""
    counts: dict[str, int] = collections.Counter()
    start, end = f"{prefix}/secrets/".encode(), f"{prefix}/secrets0".encode()
    while True:
        query = {"key": base64.b64encode(start).decode(), "range_end": base64.b64encode(end).decode()}
        page = etcd.call("kv/range", {**query, "limit": _PAGE}, timeout=60)
        for item in page.get("kvs", ()):
            fields = base64.b64decode(item["value"]).split(b":", 5)
            counts[fields[4].decode() if fields[:2] == [b"k8s", b"enc"] else PLAIN] += 1
            start = base64.b64decode(item["key"]) + b"\0"
        if not page.get("more"):
            return dict(counts)


def rewrite(client: Client, masters: Collection[str], test: bool = False) -> tuple[str, int]:
    """Write every Secret again. Return the name of the key that encrypts them, and their number."""
    lists = published(client)
    first = {name: (lists.get(name) or ["no key:"])[0] for name in sorted({*masters, *lists})}
    if len(set(first.values())) > 1 or not lists:
        state = ", ".join(f"{name} with {name_of(key)}" for name, key in first.items())
        raise Refused(
            f"The masters do not all encrypt with one key ({state}); apply the pillar to them first."
        )
    key, count = next(iter(first.values())), 0
    for secret in _secrets(client):
        count += 1
        if not test:
            _store_again(client, secret)
    if not test:
        client.delete(f"{CONFIG_MAPS}/{_REWRITTEN}")
        client.create(CONFIG_MAPS, {"metadata": {"name": _REWRITTEN}, "data": {"key": key}})
    return name_of(key), count


def _secrets(client: Client) -> Iterator[Object]:
    """Yield each Secret once. A list expires after some minutes, and is then begun again."""
    token = ""
    seen: set[str] = set()
    while True:
        try:
            page = client.get("/api/v1/secrets", limit=_PAGE, **{"continue": token})
        except ApiError as error:
            if error.status != 410 or not token:
                raise
            token = ""
            continue
        yield from (item for item in page.get("items") or () if item["metadata"]["uid"] not in seen)
        seen.update(item["metadata"]["uid"] for item in page.get("items") or ())
        if not (token := page["metadata"].get("continue")):
            return


def _store_again(client: Client, secret: Object) -> None:
    """Replace a Secret with itself. The API server stores it only if it is not under the first key yet."""
    path = "/api/v1/namespaces/{namespace}/secrets/{name}".format(**secret["metadata"])
    try:
        client.replace(path, secret)
    except ApiError as error:
        if error.status not in (404, 409):  # it was deleted or written after it was listed
            raise ApiError(error.status, f"{path} was not rewritten: {error}") from None

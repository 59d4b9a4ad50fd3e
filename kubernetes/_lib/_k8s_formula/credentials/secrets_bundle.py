"""Generates a secrets bundle, and gives access to the one that a node uses."""

from __future__ import annotations

import base64
import json
import re
import secrets
import string
from pathlib import Path
from typing import Any, Mapping, Sequence

from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import KEPT_BUNDLE
from _k8s_formula.credentials import pki
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.secrets import (
    SECRETS,
    ClusterSecrets,
    EncryptionKey,
    MasterSecrets,
    Secrets,
)


def cluster(node: Node) -> ClusterSecrets:
    """Return the half of the bundle that every node has. With own trust, validation makes sure it is set."""
    if node.secrets.cluster is None:
        raise Refused("kubernetes:secrets:cluster: is missing; every node needs the bundle's cluster.sls")
    return node.secrets.cluster


def masters(node: Node) -> MasterSecrets:
    """Return the masters' half of the bundle. With own trust, validation ensures that a master has it."""
    if node.secrets.masters is None:
        raise Refused("kubernetes:secrets:masters: is missing; every master needs the bundle's masters.sls")
    return node.secrets.masters


def encryption_keys(node: Node) -> list[EncryptionKey]:
    """Return the keys that encrypt Secrets at rest. With MCP's trust, a master may have none."""
    return node.secrets.masters.encryption_keys if node.secrets.masters else []


def trusted_cas(node: Node, with_chains: bool = False) -> str:
    """Return the cluster's CA and, during a rotation, the one on standby.

    The CAs above an intermediate must never be trusted for clients, or the company could issue an admin.
    """
    own, rotation = cluster(node), cluster(node).rotation
    other_ca, other_chain = (rotation.standby_ca_crt, rotation.standby_ca_chain) if rotation else (None, None)
    return "".join(
        filter(None, [own.ca_crt, other_ca, *((own.ca_chain, other_chain) if with_chains else ())])
    )


def join_keys(node: Node) -> list[str]:
    """Return the keys from which the minions' valid join tokens come."""
    own = node.secrets.masters if node.trust == "own" else None
    return [key for key in (own.join_key, own.standby.join_key) if key] if own else []


def kubelet_cas(node: Node) -> str:
    """Return the CA that signs only the kubelets' serving certificates and the one on standby, if any."""
    if not (node.trust == "own" and node.is_master):
        return ""
    return (cluster(node).kubelet_ca_crt or "") + (masters(node).standby.kubelet_ca_crt or "")


def as_generated(bundle: Secrets) -> dict[str, Any]:
    """Return a bundle without the keys that it does not set."""
    return {name: {key: half[key] for key in half if key in half.given} for name, half in bundle.items()}


def read_ca(directory: str) -> dict[str, str]:
    """Return a site's own CA from a directory, with the keys that it has in a bundle."""
    files = {"ca_crt": "ca.crt", "ca_key": "ca.key", "ca_chain": "chain.crt"}
    paths = {key: Path(directory, name) for key, name in files.items()}
    found = {key: path.read_text().strip() + "\n" for key, path in paths.items() if path.exists()}
    try:
        fault = pki.ca_fault(found["ca_crt"], found["ca_key"], found.get("ca_chain"))
    except (KeyError, ValueError):
        fault = "ca.crt or ca.key is missing, damaged or encrypted"
    if fault:
        raise Refused(f"{directory} holds no CA for the cluster: {fault}.")
    return found


def generate(own_ca: Mapping[str, str] | None = None, suffix: str = "") -> dict[str, Any]:
    """Return a new bundle, as the pillar has it under kubernetes:secrets. `suffix` ends the CAs' names."""
    ca_crt, ca_key = (own_ca["ca_crt"], own_ca["ca_key"]) if own_ca else pki.new_ca(f"kubernetes{suffix}")
    chain = {key: text for key, text in (own_ca or {}).items() if key == "ca_chain"}
    etcd_ca_crt, etcd_ca_key = pki.new_ca(f"etcd{suffix}")
    front_proxy_ca_crt, front_proxy_ca_key = pki.new_ca(f"front-proxy{suffix}")
    # A node reports its own addresses, so no CA that anyone outside the cluster trusts may vouch for them.
    kubelet_ca = pki.new_ca(f"kubelets{suffix}") if own_ca else None
    return {
        "cluster": {
            "format": "1",
            "ca_crt": ca_crt,
            **chain,
            **({"kubelet_ca_crt": kubelet_ca[0]} if kubelet_ca else {}),
            "kube_proxy_token": new_token(),
        },
        "masters": {
            "ca_key": ca_key,
            "etcd_ca_crt": etcd_ca_crt,
            "etcd_ca_key": etcd_ca_key,
            "front_proxy_ca_crt": front_proxy_ca_crt,
            "front_proxy_ca_key": front_proxy_ca_key,
            "service_account_key": pki.new_signing_key(),
            **({"kubelet_ca_key": kubelet_ca[1]} if kubelet_ca else {}),
            "join_key": _new_join_key(),
            "encryption_keys": [new_encryption_key()],
        },
    }


def with_new_join_key(bundle: Mapping[str, Any]) -> dict[str, Any]:
    """Return a bundle with a new join key, which also replaces a token that all workers have shared."""
    return {
        "cluster": {key: value for key, value in bundle["cluster"].items() if key != "join_token"},
        "masters": {**bundle["masters"], "join_key": _new_join_key()},
    }


def new_token() -> str:
    """Return a new bootstrap token."""
    return f"{_random_word(6)}.{_random_word(16)}"


def new_encryption_key() -> dict[str, str]:
    """Return a new key for encrypting Secrets at rest, with a random name."""
    return {"name": f"key-{_random_word(6)}", "secret": base64.b64encode(secrets.token_bytes(32)).decode()}


def next_encryption_key(keys: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Return a new key whose name shows that it came after these."""
    key = new_encryption_key()
    return {**key, "name": key["name"].replace("key-", f"key-{max(map(generation, keys)) + 1}-")}


def generation(key: Mapping[str, str]) -> int:
    """Return the number in a key's name, such as 2 for key-2-x7k2qa. Any other key counts as 1."""
    numbered = re.fullmatch("key-([0-9]+)-[a-z0-9]{6}", str(key["name"]))
    return int(numbered[1]) if numbered else 1


def is_kept(node: Node) -> bool:
    """Return whether this is a single master whose pillar has no bundle, so that it keeps one on disk."""
    given = node.settings.secrets
    return (
        node.trust == "own"
        and node.is_master
        and len(node.masters) == 1
        and not (given.cluster or given.masters)
    )


def kept(node: Node) -> Secrets:
    """Return the bundle on a single master's disk, or else a new one, which this function does not save."""
    text = node.facts.read(KEPT_BUNDLE)
    try:
        return SECRETS.read(json.loads(text) if text else generate(), "secrets", node.findings)
    except ValueError:
        node.findings.error("secrets", f"{KEPT_BUNDLE} is damaged; restore it from a backup")
        return node.secrets


def _new_join_key() -> str:
    return secrets.choice(string.ascii_lowercase) + _random_word(51)  # YAML must not take it for a number.


def _random_word(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))

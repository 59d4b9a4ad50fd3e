"""Generates a secrets bundle, and gives access to the one that a node uses."""

from __future__ import annotations

import base64
import json
import secrets
import string
from typing import Any

from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import KEPT_BUNDLE
from _k8s_formula.host import pki
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.secrets import SECRETS, ClusterSecrets, EncryptionKey, MasterSecrets, Secrets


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


def generate() -> dict[str, Any]:
    """Return a new bundle, in the form that the pillar has under kubernetes:secrets."""
    ca_crt, ca_key = pki.new_ca("kubernetes")
    etcd_ca_crt, etcd_ca_key = pki.new_ca("etcd")
    front_proxy_ca_crt, front_proxy_ca_key = pki.new_ca("front-proxy")
    return {
        "cluster": {
            "format": "1",
            "ca_crt": ca_crt,
            "join_token": new_token(),
            "kube_proxy_token": new_token(),
        },
        "masters": {
            "ca_key": ca_key,
            "etcd_ca_crt": etcd_ca_crt,
            "etcd_ca_key": etcd_ca_key,
            "front_proxy_ca_crt": front_proxy_ca_crt,
            "front_proxy_ca_key": front_proxy_ca_key,
            "service_account_key": pki.new_signing_key(),
            "encryption_keys": [new_encryption_key()],
        },
    }


def new_token() -> str:
    """Return a new bootstrap token."""
    return f"{_random_word(6)}.{_random_word(16)}"


def new_encryption_key() -> dict[str, str]:
    """Return a new key for encrypting Secrets at rest, with a random name."""
    return {"name": f"key-{_random_word(6)}", "secret": base64.b64encode(secrets.token_bytes(32)).decode()}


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


def _random_word(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))

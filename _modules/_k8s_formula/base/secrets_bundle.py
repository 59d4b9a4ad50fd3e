"""The secrets bundle of own trust: making one, and finding the one that a node uses."""

from __future__ import annotations

import base64
import json
import secrets
import string
from typing import Any

from _k8s_formula.core.paths import KEPT_BUNDLE
from _k8s_formula.host import pki
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema import root


def generate() -> dict[str, Any]:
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
    """A bootstrap token."""
    return f"{_random_word(6)}.{_random_word(16)}"


def new_encryption_key() -> dict[str, str]:
    return {"name": f"key-{_random_word(6)}", "secret": base64.b64encode(secrets.token_bytes(32)).decode()}


def is_kept(node: Node) -> bool:
    """Whether this is a lone master that keeps a bundle of its own."""
    given = node.settings.secrets
    return (
        node.trust == "own"
        and node.is_master
        and len(node.masters) == 1
        and not (given.cluster or given.masters)
    )


def kept(node: Node) -> Any:
    """A lone master's bundle. A new one lives in memory only, until a real run writes it."""
    text = node.facts.read(KEPT_BUNDLE)
    try:
        return root.SECRETS.read(json.loads(text) if text else generate(), "secrets", node.findings)
    except ValueError:
        node.findings.error("secrets", f"{KEPT_BUNDLE} is damaged; restore it from a backup")
        return node.secrets


def _random_word(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))

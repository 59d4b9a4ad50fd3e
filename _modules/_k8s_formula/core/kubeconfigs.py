"""Kubeconfig files."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any, Mapping

EXPORTED = "/etc/kubernetes/admin-kube-config"
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key")


def build(cluster: str, server: str, ca_file: str, who: str, user: Mapping[str, str]) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": {"server": server, "certificate-authority": ca_file}}],
        "users": [{"name": who, "user": dict(user)}],
        "contexts": [{"name": cluster, "context": {"cluster": cluster, "user": who}}],
        "current-context": cluster,
    }


def certificate(base: str) -> dict[str, str]:
    return {"client-certificate": f"{base}.crt", "client-key": f"{base}.key"}


def self_contained(
    cluster: str, server: str, local: str, ca_file: str, user: Mapping[str, str]
) -> dict[str, Any]:
    """The administrator's kubeconfig, to take away. Its context `local` goes to this master alone."""
    config = build(cluster, server, ca_file, "admin", _embedded(user))
    outside = config["clusters"][0]["cluster"] = _embedded(config["clusters"][0]["cluster"])
    if cluster != "local":
        config["clusters"].append({"name": "local", "cluster": {**outside, "server": local}})
        config["contexts"].append({"name": "local", "context": {"cluster": "local", "user": "admin"}})
    return config


def _embedded(entry: Mapping[str, str]) -> dict[str, str]:
    """A file that another formula has yet to provide stays a path."""
    return dict(
        (f"{name}-data", base64.b64encode(Path(value).read_bytes()).decode())
        if name in _FILE_FIELDS and Path(value).exists()
        else (name, value)
        for name, value in entry.items()
    )

"""Builds the contents of kubeconfig files."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any, Mapping

EXPORTED = "/etc/kubernetes/admin-kube-config"
_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key")


def build(cluster: str, server: str, ca_file: str, who: str, user: Mapping[str, str]) -> dict[str, Any]:
    """Return a kubeconfig with one cluster, and one user who is named `who`."""
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": {"server": server, "certificate-authority": ca_file}}],
        "users": [{"name": who, "user": dict(user)}],
        "contexts": [{"name": cluster, "context": {"cluster": cluster, "user": who}}],
        "current-context": cluster,
    }


def certificate(base: str) -> dict[str, str]:
    """Return the credentials of a user who logs in with `<base>.crt` and `<base>.key`."""
    return {"client-certificate": f"{base}.crt", "client-key": f"{base}.key"}


def portable(cluster: str, server: str, ca_file: str, who: str, user: Mapping[str, str]) -> dict[str, Any]:
    """Return a kubeconfig that holds the data of its files, for use on any machine.

    kubectl merges files by the names of their entries, so that of the user has the cluster's in it.
    """
    config = build(cluster, server, ca_file, f"{who}@{cluster}", _embedded(user))
    config["clusters"][0]["cluster"] = _embedded(config["clusters"][0]["cluster"])
    return config


def self_contained(
    cluster: str, server: str, local: str, ca_file: str, user: Mapping[str, str], ca: str | None = None
) -> dict[str, Any]:
    """Return the administrator's kubeconfig with its credentials inside, for use on any machine.

    It has a second context, named local, for the API server at the address `local`. `ca` takes the place of
    the text in `ca_file`, which a dry run has not written.
    """
    config = portable(cluster, server, ca_file, "admin", user)
    outside = config["clusters"][0]["cluster"]
    if ca:
        outside.pop("certificate-authority", None)
        outside["certificate-authority-data"] = base64.b64encode(ca.encode()).decode()
    if cluster != "local":
        config["clusters"].append({"name": "local", "cluster": {**outside, "server": local}})
        config["contexts"].append(
            {"name": "local", "context": {"cluster": "local", "user": f"admin@{cluster}"}}
        )
    return config


def _embedded(entry: Mapping[str, str]) -> dict[str, str]:
    """Replace each path with the data of its file. A file that does not exist yet stays a path."""
    return dict(
        (f"{name}-data", base64.b64encode(Path(value).read_bytes()).decode())
        if name in _FILE_FIELDS and Path(value).exists()
        else (name, value)
        for name, value in entry.items()
    )

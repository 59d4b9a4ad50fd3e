"""Labels a running cluster's namespaces as privileged, once, so that Pod Security admits their pods.

An annotation on the namespace kube-system records that this was done. So nobody can delete the record by
accident, and restoring an earlier snapshot removes it.
"""

from __future__ import annotations

from _k8s_formula.api.client import Client, ignoring
from _k8s_formula.api.pruning import SYSTEM_NAMESPACES

NAMESPACES = "/api/v1/namespaces"
ENFORCE = "pod-security.kubernetes.io/enforce"
_DONE = "salt-formula-kubernetes/pod-security"
_SYSTEM = f"{NAMESPACES}/kube-system"


def settle(client: Client, by_default: bool, test: bool = False) -> dict[str, str]:
    """Label each namespace that has no level as privileged, and return the changes.

    No namespace is labelled in a cluster that has not been used yet, or if the level is the pillar's choice
    and does not apply `by_default`.
    """
    if _is_done(client):
        return {}
    namespaces = {
        item["metadata"]["name"]: item["metadata"].get("labels") or {} for item in client.list(NAMESPACES)
    }
    is_used = namespaces.keys() - set(SYSTEM_NAMESPACES) or client.list("/api/v1/pods", limit=1)
    if _is_done(client):  # Another master has created the cluster just now, and what is listed came after.
        return {}
    names = [name for name, labels in namespaces.items() if ENFORCE not in labels and _is_users(client, name)]
    names = names if by_default and is_used else []
    if not test:
        for name in names:
            _patch(client, f"{NAMESPACES}/{name}", labels={ENFORCE: "privileged"})
        _patch(client, _SYSTEM, annotations={_DONE: "settled"})
    return {f"Namespace/{name}": f"labelled {ENFORCE}=privileged" for name in names}


def _is_users(client: Client, name: str) -> bool:
    """kube-system is exempt, and the other namespaces of Kubernetes itself normally have no pods."""
    if name in ("kube-public", "kube-node-lease"):
        return bool(client.list(f"{NAMESPACES}/{name}/pods", limit=1))
    return name != "kube-system"


def _is_done(client: Client) -> bool:
    return _DONE in ((client.find(_SYSTEM) or {}).get("metadata", {}).get("annotations") or {})


def _patch(client: Client, path: str, **metadata: dict[str, str]) -> None:
    with ignoring(404):
        client.patch(path, {"metadata": metadata})

"""Builds the roles and bindings that the formula itself creates."""

from __future__ import annotations

from _k8s_formula.core.parts import Object

_GROUP = "rbac.authorization.k8s.io"


def rule(resource: str, *verbs: str, group: str = "", only: str = "") -> Object:
    """Return a role's rule for one resource of an API group. `only` limits it to the object of that name."""
    names = {"resourceNames": [only]} if only else {}
    return {"apiGroups": [group], "resources": [resource], **names, "verbs": list(verbs)}


def grant(name: str, allowed: Object, subject: tuple[str, str], namespace: str = "") -> list[Object]:
    """Return a role with one rule, and its binding to a subject such as ("Group", "system:nodes")."""
    role = {**_header("Role", name, namespace), "rules": [allowed]}
    return [role, binding(name, role["metadata"]["name"], *subject, namespace, role["kind"])]


def binding(
    name: str, role: str, kind: str, subject: str, namespace: str = "", role_kind: str = "ClusterRole"
) -> Object:
    """Return a binding that gives a User or a Group a role, in a namespace or else in the cluster."""
    return {
        **_header("RoleBinding", name, namespace),
        "roleRef": {"apiGroup": _GROUP, "kind": role_kind, "name": role},
        "subjects": [{"apiGroup": _GROUP, "kind": kind, "name": subject}],
    }


def _header(kind: str, name: str, namespace: str) -> Object:
    metadata = {"name": f"salt-formula-kubernetes:{name}", **({"namespace": namespace} if namespace else {})}
    return {
        "apiVersion": f"{_GROUP}/v1",
        "kind": kind if namespace else f"Cluster{kind}",
        "metadata": metadata,
    }

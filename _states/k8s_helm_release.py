"""States for Helm releases.

The k8s_helm module lists their further arguments, such as kube_config and helm_home.
"""

from __future__ import annotations

from typing import Any

__salt__: dict[str, Any]
__opts__: dict[str, Any]


def present(
    name: str,
    chart_name: str,
    namespace: str = "default",
    version: str | None = None,
    values_file: str | None = None,
    tiller_namespace: str = "kube-system",
    **kwargs: Any,
) -> dict[str, Any]:
    """Ensure that a release is deployed from this chart, with only the values of a file on the minion."""
    options = {**kwargs, "tiller_namespace": tiller_namespace, "test": __opts__["test"]}
    upgrade = __salt__["k8s_helm.release_upgrade"]
    return {"name": name, **upgrade(name, chart_name, namespace, version, values_file, **options)}


def absent(
    name: str, tiller_namespace: str = "kube-system", namespace: str | None = None, **kwargs: Any
) -> dict[str, Any]:
    """Ensure that there is no release of this name in `namespace` or, if none is given, in any namespace."""
    options = {**kwargs, "tiller_namespace": tiller_namespace, "test": __opts__["test"]}
    return {"name": name, **__salt__["k8s_helm.release_delete"](name, namespace, **options)}

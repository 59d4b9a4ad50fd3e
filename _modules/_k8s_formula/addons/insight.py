"""Rows that show what the cluster does: the dashboard, metrics-server and Prometheus' role."""

from __future__ import annotations

from typing import Any

from _k8s_formula.addons.framework import images
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.pillar.node import Node


def _is_headlamp(node: Node) -> bool:
    name = (node.addons.dashboard.image or "").rpartition("/")[2]
    return "headlamp" in name or ("dashboard" not in name and not images.value(node, "mcp era"))


def _dashboard(node: Node) -> dict[str, Any]:
    dashboard = node.addons.dashboard
    floats = node.conventions.dashboard_has_floating_address and node.network.opencontrail.enabled
    return {
        "image": images.image(node, "dashboard"),
        "service_type": dashboard.service_type or ("LoadBalancer" if floats else "ClusterIP"),
        "port": dashboard.target_port or (80 if _is_headlamp(node) else 443),
        "takes_namespace": (images.version_in(dashboard.image) or ()) >= (2, 0),
    }


def _metrics_settings(node: Node) -> dict[str, Any]:
    metrics = node.addons["metrics-server"]
    return {**metrics, "image": metrics.image or metrics.controller_image}


def _metrics(node: Node) -> dict[str, Any]:
    settings = _metrics_settings(node)
    version = images.version(node, "metrics-server", settings["image"])
    verifies = node.trust == "own" if settings["verify_kubelets"] is None else settings["verify_kubelets"]
    return {
        "image": images.image(node, "metrics-server"),
        "priority_class": images.priority_class(node, settings["namespace"]),
        "verifies": verifies,
        "kubelet_path": "metrics" if version >= (0, 6) else "stats",
        "ready_path": "/readyz" if version >= (0, 4) else "/healthz",
    }


def check(node: Node) -> None:
    dashboard, metrics, warn = node.addons.dashboard, node.addons["metrics-server"], node.findings.warn
    if dashboard.enabled and not _is_headlamp(node):
        images.warn_if_outdated(node, "dashboard", "dashboard:image", dashboard.image)
        if not images.value(node, "mcp era"):
            warn(
                "common:addons:dashboard:image",
                "Dashboard is archived; unset this to get Headlamp, its successor",
            )
        if dashboard.namespace != "kube-system" and not _dashboard(node)["takes_namespace"]:
            warn("common:addons:dashboard:namespace", "Dashboard 1 works only in kube-system")
    if metrics.enabled:
        key = "image" if metrics.image else "controller_image"
        images.warn_if_outdated(node, "metrics-server", f"metrics-server:{key}", metrics[key])
        if node.master.auth.proxy.enabled is False:
            warn("master:auth:proxy:enabled", "is false, so the API server cannot reach metrics-server")


ROWS = (
    Addon(
        "dashboard",
        enabled=lambda node: node.addons.dashboard.enabled,
        settings=lambda node: node.addons.dashboard,
        templates=lambda node: ["headlamp.yaml" if _is_headlamp(node) else "dashboard.yaml"],
        values=_dashboard,
    ),
    Addon(
        "metrics-server",
        enabled=lambda node: node.addons["metrics-server"].enabled,
        settings=_metrics_settings,
        templates=lambda node: ["metrics-server.yaml"],
        values=_metrics,
    ),
    Addon(
        "monitoring",
        enabled=lambda node: (
            (node.common.monitoring.backend or "").lower() == "prometheus"
            and "RBAC" in node.authorization_modes
        ),
        settings=lambda node: {},
        templates=lambda node: ["prometheus.yaml"],
        values=lambda node: {"through_proxy": node.conventions.prometheus_uses_api_proxy},
    ),
)

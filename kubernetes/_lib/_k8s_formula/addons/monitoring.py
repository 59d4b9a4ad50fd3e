"""Defines the addon monitoring, which gives a Prometheus outside the cluster read access to the API."""

from __future__ import annotations

from _k8s_formula.addons.framework.addon import Addon, AddonSection
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.pillar.node import Node


class Settings(AddonSection):
    """A Prometheus outside the cluster can get read access, as the user prometheus-server.

    Example::

        kubernetes:
          common:
            monitoring:
              backend: prometheus
    """

    branch = "common:monitoring"

    backend = Key(t.line, "The value prometheus creates the roles that Prometheus needs, if RBAC is on.")


def _is_enabled(node: Node) -> bool:
    return (Settings.of(node).backend or "").lower() == "prometheus" and "RBAC" in node.authorization_modes


ADDON = Addon(
    "monitoring",
    keys=Settings.declaration(),
    enabled=_is_enabled,
    templates=lambda node: ["prometheus.yaml"],
    values=lambda node: {"through_proxy": node.conventions.prometheus_uses_api_proxy},
)

"""Defines the addon dns-autoscaler, which scales the DNS server with the size of the cluster."""

from __future__ import annotations

from _k8s_formula.addons.framework import cluster_dns
from _k8s_formula.addons.framework.addon import Addon, AddonSection
from _k8s_formula.addons.framework.images import Image
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import (
    PodSettings,
    enabled_key,
)

IMAGE = Image(
    "registry.k8s.io/cluster-proportional-autoscaler-amd64:1.1.2-r2",
    since={16: "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.8.9"},
    needs={16: (1, 7)},
)
_REPLICAS_WITHOUT_AUTOSCALER = 2


class Settings(AddonSection, PodSettings):
    """The autoscaler sets the number of CoreDNS or kube-dns pods from the size of the cluster.

    Example::

        kubernetes:
          common:
            addons:
              dns:
                autoscaler:
                  enabled: true
    """

    branch = "common:addons:dns:autoscaler"

    enabled = enabled_key("the autoscaler")
    poll_period_seconds = Key(
        t.integer, "The autoscaler waits this many seconds between its checks.", 10, key="poll-period-seconds"
    )


def _is_enabled(node: Node) -> bool:
    # MCP's classes set dns:autoscaler:enabled even when dns:enabled is false.
    left_over = node.conventions.dns_key_asks_for_any_dns and not node.addons.dns.enabled
    return bool(cluster_dns.server(node)) and Settings.of(node).enabled and not left_over


def with_replicas(node: Node, server: PodSettings) -> dict[str, object]:
    """Return the settings of a DNS server, with the number of replicas that its manifest should have."""
    if _is_enabled(node):  # A number in the manifest would undo the autoscaler's work whenever it is applied.
        return {**server, "replicas": None}
    replicas = _REPLICAS_WITHOUT_AUTOSCALER if server.replicas is None else server.replicas
    return {**server, "replicas": replicas}


def _settings(node: Node) -> dict[str, object]:
    namespace = node.addons.coredns.namespace if cluster_dns.is_coredns(node) else node.addons.dns.namespace
    return {**Settings.of(node), "namespace": namespace}


def _values(node: Node) -> dict[str, object]:
    return {"image": IMAGE.default(node), "target": "coredns" if cluster_dns.is_coredns(node) else "kube-dns"}


def _check(node: Node) -> None:
    if _is_enabled(node):
        IMAGE.warn_if_outdated(node, f"{Settings.branch}:image", Settings.of(node).image)


ADDON = Addon(
    "dns-autoscaler",
    keys=Settings.declaration(),
    enabled=_is_enabled,
    settings=_settings,
    templates=lambda node: ["autoscaler.yaml"],
    values=_values,
    check_on_masters=_check,
    level="baseline",
)

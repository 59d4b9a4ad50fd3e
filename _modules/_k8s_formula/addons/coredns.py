"""Defines the addon coredns, which is the cluster's DNS server by default."""

from __future__ import annotations

from _k8s_formula.addons import coredns_etcd, dns_autoscaler
from _k8s_formula.addons.framework import build, cluster_dns, images
from _k8s_formula.addons.framework.addon import Addon, AddonSection
from _k8s_formula.addons.framework.images import Image
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import (
    Coredns,
)

IMAGE = Image(
    "registry.k8s.io/coredns:1.2.6",
    since={
        16: "registry.k8s.io/coredns/coredns:v1.8.0",
        21: "registry.k8s.io/coredns/coredns:v1.12.1",
        35: "registry.k8s.io/coredns/coredns:v1.12.4",
        36: "registry.k8s.io/coredns/coredns:v1.14.2",
    },
)


class Settings(AddonSection, Coredns):
    """CoreDNS answers the DNS queries of pods. Its address and domain are dns:server and dns:domain.

    Example::

        kubernetes:
          common:
            addons:
              coredns:
                replicas: 3
                tolerate_masters: false
    """

    branch = "common:addons:coredns"

    server = Key(t.address, "If this is set, it must equal dns:server, which is the address that pods use.")
    domain = Key(t.domain, "CoreDNS serves the names of Services in this domain as well as in dns:domain.")


def _is_enabled(node: Node) -> bool:
    return cluster_dns.server(node) == cluster_dns.COREDNS


def _values(node: Node) -> dict[str, object]:
    settings = Settings.of(node)
    version = IMAGE.version(node, settings.image)
    # If the tag shows no version, the Corefile leaves out `upstream`, which later versions refuse.
    is_known = not settings.image or images.version_in(settings.image)
    further = [settings.domain, node.conventions.further_dns_domain]
    domains = list(dict.fromkeys([node.dns_domain, *filter(None, further)]))
    zone = coredns_etcd.zone(node) if coredns_etcd.is_enabled(node) else None
    return {
        "image": IMAGE.default(node),
        "priority_class": build.priority_class(node, settings.namespace),
        "address": node.dns_address,
        "domains": domains,
        "has_ready": version >= (1, 5),
        "needs_upstream": is_known and version < (1, 4),
        "zone": zone,
        "zone_is_inside": any(f".{zone}".endswith(f".{domain}") for domain in domains),
        "etcd_url": coredns_etcd.url(node),
    }


def _check(node: Node) -> None:
    settings, warn = Settings.of(node), node.findings.warn
    if cluster_dns.server(node) is None:
        cause = f"is false, so pods have no DNS until you run a DNS server at {node.dns_address}"
        warn(f"{Settings.branch}:enabled", cause)
    elif (
        _is_enabled(node)
        and node.addons.dns.enabled
        and (settings.enabled or node.conventions.dns_key_asks_for_any_dns)
    ):
        warn("common:addons:dns:enabled", "kube-dns is not deployed, because CoreDNS replaces it")
    if settings.server not in (None, node.dns_address):
        cause = f"is not used: pods send their queries to {node.dns_address}, which dns:server sets"
        warn(f"{Settings.branch}:server", cause)


ADDON = Addon(
    cluster_dns.COREDNS,
    keys=Settings.declaration(),
    enabled=_is_enabled,
    settings=lambda node: dns_autoscaler.with_replicas(node, Settings.of(node)),
    templates=lambda node: ["coredns.yaml"],
    values=_values,
    check_on_masters=_check,
)

"""Defines the addon coredns, which is the cluster's DNS server by default."""

from __future__ import annotations

import re
from typing import Any

from _k8s_formula.addons import coredns_etcd, dns_autoscaler
from _k8s_formula.addons.framework import build, cluster_dns, images
from _k8s_formula.addons.framework.addon import Addon, AddonSection
from _k8s_formula.addons.framework.images import Image
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid, Key, ListOf, MapOf
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import Coredns

IMAGE = Image(
    "registry.k8s.io/coredns:1.2.6",
    since={
        16: "registry.k8s.io/coredns/coredns:v1.8.0",
        21: "registry.k8s.io/coredns/coredns:v1.14.7",
    },
)
_MOST_RESOLVERS = 15


@t.described("a list of IP addresses, each with an optional port")
def _resolvers(value: Any) -> list[str]:
    words = t.words(value)
    if not 1 <= len(words) <= _MOST_RESOLVERS:
        raise Invalid(f"must list from 1 to {_MOST_RESOLVERS} addresses")
    with_ports = (re.fullmatch(r"(\[.*\]|[^:]*):([0-9]+)", word) or (word, word, 53) for word in words)
    return [endpoint(t.machine_address(found[1]), t.port(found[2])) for found in with_ports]


class Settings(AddonSection, Coredns):
    """CoreDNS answers the DNS queries of pods. Its address and domain are dns:server and dns:domain.

    Example::

        kubernetes:
          common:
            addons:
              coredns:
                replicas: 3
                upstreams: [192.0.2.53, 192.0.2.54]
                zones:
                  corp.example.org: 198.51.100.53
    """

    branch = "common:addons:coredns"

    server = Key(t.address, "If this is set, it must equal dns:server, which is the address that pods use.")
    domain = Key(t.domain, "CoreDNS serves the names of Services in this domain as well as in dns:domain.")
    upstreams = Key(_resolvers, "These servers answer for all other names. By default those of the node do.")
    forward_options = ListOf(
        Key(
            t.pattern(r"[a-z_]+( [-\w.:/]+)*", "must be an option such as prefer_udp or policy sequential"),
            "CoreDNS' plugin forward asks the upstreams with this option.",
        )
    )
    zones = MapOf(Key(_resolvers, "These servers answer for this zone.", required=True), names=t.dns_name)


def _values(node: Node) -> dict[str, object]:
    settings = Settings.of(node)
    version = IMAGE.version(node, settings.image)
    # If the tag shows no version, the Corefile leaves out `upstream`, which later versions refuse.
    is_known = not settings.image or images.version_in(settings.image)
    further = [settings.domain, node.conventions.further_dns_domain]
    domains = list(dict.fromkeys([node.dns_domain, *filter(None, further)]))
    zone = coredns_etcd.zone(node) if coredns_etcd.is_enabled(node) else None
    # On a loop the plugin `loop` ends CoreDNS, which would otherwise still answer for the cluster's names.
    has_resolver = settings.upstreams or "resolvConf" in node.own.kubelet.configuration
    is_looping = node.facts.resolver_is_local and not has_resolver
    return {
        "image": IMAGE.default(node),
        "priority_class": build.priority_class(node, settings.namespace),
        "address": node.dns_address,
        "domains": domains,
        "has_ready": version >= (1, 5),
        "has_loop": version >= (1, 3) and not is_looping,
        "upstreams": settings.upstreams or ["/etc/resolv.conf"],
        "needs_upstream": is_known and version < (1, 4),
        "zone": zone,
        "zone_is_inside": any(f".{zone}".endswith(f".{domain}") for domain in domains),
        "etcd_url": coredns_etcd.url(node),
        "certificate": coredns_etcd.certificate(node),
    }


def _check(node: Node) -> None:
    settings, warn = Settings.of(node), node.findings.warn
    if cluster_dns.server(node) is None:
        cause = f"is false, so pods have no DNS until you run a DNS server at {node.dns_address}"
        warn(f"{Settings.branch}:enabled", cause)
    elif (
        cluster_dns.is_coredns(node)
        and node.addons.dns.enabled
        and (settings.enabled or node.conventions.dns_key_asks_for_any_dns)
    ):
        warn("common:addons:dns:enabled", "kube-dns is not deployed, because CoreDNS replaces it")
    forwarded = {
        "upstreams": settings.upstreams,
        **{f"zones:{zone}": to for zone, to in settings.zones.items()},
    }
    for key, servers in forwarded.items():
        for server in servers or ():
            if server == endpoint(node.dns_address, 53) or re.fullmatch(r"(127\..*|\[::1\]):\d+", server):
                cause = f"has {server}, so CoreDNS would forward queries to itself; name another server"
                node.findings.error(f"{Settings.branch}:{key}", cause)
    for zone in settings.zones:
        if f".{node.dns_domain}".endswith(f".{zone}"):
            cause = f"would hide the cluster's own domain, {node.dns_domain}; name a narrower zone"
            node.findings.error(f"{Settings.branch}:zones:{zone}", cause)
    if settings.server not in (None, node.dns_address):
        cause = f"is not used: pods send their queries to {node.dns_address}, which dns:server sets"
        warn(f"{Settings.branch}:server", cause)


ADDON = Addon(
    cluster_dns.COREDNS,
    keys=Settings.declaration(),
    enabled=cluster_dns.is_coredns,
    settings=lambda node: dns_autoscaler.with_replicas(node, Settings.of(node)),
    templates=lambda node: ["coredns.yaml"],
    values=_values,
    check_on_masters=_check,
    level="baseline",
)

"""Defines the addon dns, which is kube-dns, the DNS server that CoreDNS has replaced."""

from __future__ import annotations

from _k8s_formula.addons import dns_autoscaler
from _k8s_formula.addons.framework import build, cluster_dns
from _k8s_formula.addons.framework.addon import Addon, AddonSection
from _k8s_formula.addons.framework.images import Image
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key, MapOf
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import Dns

KUBEDNS_IMAGE = Image(
    "registry.k8s.io/k8s-dns-kube-dns-amd64:1.14.13",
    since={21: "registry.k8s.io/dns/k8s-dns-kube-dns:1.26.7"},
)
DNSMASQ_IMAGE = Image(
    "registry.k8s.io/k8s-dns-dnsmasq-nanny-amd64:1.14.13",
    since={21: "registry.k8s.io/dns/k8s-dns-dnsmasq-nanny:1.26.7"},
)
SIDECAR_IMAGE = Image(
    "registry.k8s.io/k8s-dns-sidecar-amd64:1.14.13",
    since={21: "registry.k8s.io/dns/k8s-dns-sidecar:1.26.7"},
)


class Settings(AddonSection, Dns):
    """The keys server, domain and autoscaler apply to any DNS server. The others apply only to kube-dns.

    Example::

        kubernetes:
          common:
            addons:
              dns:
                server: 10.254.0.10
                domain: cluster.local
    """

    branch = "common:addons:dns"

    kubedns_image = Key(t.image, "The container kubedns runs this image.")
    dnsmasq_image = Key(t.image, "The container dnsmasq runs this image.")
    sidecar_image = Key(t.image, "The sidecar that checks their health runs this image.")
    dnsmasq = MapOf(
        Key(t.flag_value, "dnsmasq gets this option. Leave the value empty for an option that takes none."),
        names=t.flag_name,
    )


def _values(node: Node) -> dict[str, object]:
    settings = Settings.of(node)
    options = settings.dnsmasq or {"cache-size": "1000", "log-facility": "-"}
    zones = (node.dns_domain, "in-addr.arpa", "ip6.arpa")
    dnsmasq_image = settings.dnsmasq_image or DNSMASQ_IMAGE.default(node)
    return {
        "images": {
            "kubedns": settings.kubedns_image or KUBEDNS_IMAGE.default(node),
            "dnsmasq": dnsmasq_image,
            "sidecar": settings.sidecar_image or SIDECAR_IMAGE.default(node),
        },
        # MCP's models name an image that starts dnsmasq directly, and not through dnsmasq-nanny.
        "has_nanny": "nanny" in dnsmasq_image,
        "options": [
            *build.arguments(options),
            *(f"--server=/{zone}/127.0.0.1#10053" for zone in zones),
        ],
        "address": node.dns_address,
        "domain": node.dns_domain,
    }


ADDON = Addon(
    cluster_dns.KUBE_DNS,
    keys=Settings.declaration(),
    enabled=lambda node: cluster_dns.server(node) == cluster_dns.KUBE_DNS,
    settings=lambda node: dns_autoscaler.with_replicas(node, Settings.of(node)),
    templates=lambda node: ["kube-dns.yaml"],
    values=_values,
    level="baseline",
)

"""Rows of the cluster's DNS: CoreDNS, its etcd, the autoscaler and ExternalDNS."""

from __future__ import annotations

import ipaddress
from typing import Any

from _k8s_formula.addons.framework import build, images
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.pillar.node import Node

_ETCD_PORT = 2379
_ETCD_ADDRESS_INDEX = 15


def server(node: Node) -> str | None:
    """The one row that serves the DNS address: coredns, dns (kube-dns) or none.

    In MCP's models dns:enabled asks for a DNS, and the release chooses which.
    """
    coredns, kube_dns = node.addons.coredns.enabled, node.addons.dns.enabled
    if coredns:
        return "coredns"
    if kube_dns:
        chosen = coredns is False and not node.conventions.dns_key_asks_for_any_dns
        return "dns" if chosen or images.value(node, "kube-dns by default") else "coredns"
    return "coredns" if coredns is None else None


def server_settings(node: Node, name: str) -> dict[str, Any]:
    """A number of replicas in the manifest would undo the autoscaler's work at every pass."""
    settings = node.addons[name]
    if _autoscaled(node):
        return {**settings, "replicas": None}
    return {**settings, "replicas": 2 if settings.replicas is None else settings.replicas}


def _autoscaled(node: Node) -> bool:
    dns = node.addons.dns
    # MCP's classes leave the autoscaler on below a dns that is off.
    return bool(
        server(node)
        and dns.autoscaler.enabled
        and (dns.enabled or not node.conventions.dns_key_asks_for_any_dns)
    )


def _has_etcd(node: Node) -> bool:
    wanted, externaldns = node.addons.coredns.etcd.enabled, node.addons.externaldns
    return bool(externaldns.enabled and externaldns.provider == "coredns" if wanted is None else wanted)


def _etcd_address(node: Node) -> str:
    first = ipaddress.ip_network(node.service_ranges[0]).network_address
    return str(node.addons.coredns.etcd.client_address or first + _ETCD_ADDRESS_INDEX)


def _etcd_url(node: Node) -> str:
    return f"http://{endpoint(_etcd_address(node), _ETCD_PORT)}"


def _zone(node: Node) -> str:
    return str(node.addons.externaldns.domain or node.common.cluster_domain or node.dns_domain)


def _coredns(node: Node) -> dict[str, Any]:
    coredns = node.addons.coredns
    version = images.version(node, "coredns", coredns.image)
    known = not coredns.image or images.version_in(coredns.image)  # else write what every version reads
    also = [coredns.domain, node.conventions.further_dns_domain]
    domains = list(dict.fromkeys([node.dns_domain, *filter(None, also)]))
    zone = _zone(node) if _has_etcd(node) else None
    return {
        "image": images.image(node, "coredns"),
        "priority_class": images.priority_class(node, coredns.namespace),
        "address": node.dns_address,
        "domains": domains,
        "has_ready": version >= (1, 5),
        "needs_upstream": known and version < (1, 4),
        "zone": zone,
        "zone_is_inside": any(f".{zone}".endswith(f".{domain}") for domain in domains),
        "etcd_url": _etcd_url(node),
    }


def _by_operator(node: Node) -> bool:
    return bool(images.value(node, "mcp era")) and not node.addons.coredns.etcd.image


def _etcd_settings(node: Node) -> dict[str, Any]:
    coredns = node.addons.coredns
    image = coredns.etcd.operator_image if _by_operator(node) else coredns.etcd.image
    resources = {} if _by_operator(node) else coredns.etcd.resources
    return {**coredns, "image": image, "replicas": None, "resources": resources}


def _etcd(node: Node) -> dict[str, Any]:
    etcd = node.addons.coredns.etcd
    old_operator = images.version(node, "etcd-operator", etcd.operator_image) < (0, 7)
    return {
        "etcd": etcd,
        "address": _etcd_address(node),
        "url": _etcd_url(node),
        "any_address": "[::]" if ":" in _etcd_address(node) else "0.0.0.0",
        "image": images.image(node, "etcd-operator" if _by_operator(node) else "etcd"),
        "repository_field": "baseImage" if old_operator else "repository",
        "repository": node.image(etcd.base_image),
        "helper_image": node.image(images.image(node, "etcd-operator's helper")),
        "resources": build.resources(etcd),
    }


def _autoscaler_settings(node: Node) -> dict[str, Any]:
    return {**node.addons.dns.autoscaler, "namespace": node.addons[server(node) or "dns"].namespace}


def _autoscaler(node: Node) -> dict[str, Any]:
    return {
        "image": images.image(node, "dns-autoscaler"),
        "target": "coredns" if server(node) == "coredns" else "kube-dns",
    }


def _needs_webhook(node: Node) -> bool:
    externaldns = node.addons.externaldns
    version = images.version(node, "externaldns", externaldns.image)
    return externaldns.provider == "designate" and version >= (0, 17)


def _externaldns(node: Node) -> dict[str, Any]:
    externaldns = node.addons.externaldns
    provider, google = externaldns.provider, externaldns.google_options
    version = images.version(node, "externaldns", externaldns.image)
    internal = (
        node.conventions.externaldns_publishes_internal_services
        if externaldns.internal_services is None
        else externaldns.internal_services
    )
    flags = {
        "provider": "webhook" if _needs_webhook(node) else provider,
        "domain-filter": _zone(node)
        if provider == "coredns"
        else externaldns.domain or node.common.cluster_domain,
        "policy": externaldns.policy,
        "registry": "txt",
        "txt-owner-id": externaldns.owner or node.conventions.externaldns_owner,
        "google-project": google.project if provider == "google" else None,
        # 0.22 changed its default, and would delete the records of every Service annotated before.
        "annotation-prefix": "external-dns.alpha.kubernetes.io/" if version >= (0, 22) else None,
    }
    variables = {"aws": externaldns.aws_options, "designate": externaldns.designate_os_options}.get(
        provider, {}
    )
    return {
        "image": images.image(node, "externaldns"),
        "arguments": [
            "--source=service",
            "--source=ingress",
            *(["--publish-internal-services"] if internal else []),
            # The kubelet would expand $(NAME).
            *(f"--{flag}={value}".replace("$", "$$") for flag, value in flags.items() if value),
        ],
        "etcd_url": _etcd_url(node) if provider == "coredns" else None,
        "variables": {name.upper(): value for name, value in variables.items() if value is not None},
        "google_key": google.key if provider == "google" else None,
        "webhook_image": externaldns.webhook_image if _needs_webhook(node) else None,
    }


def _lacks_webhook(node: Node) -> bool:
    return _needs_webhook(node) and not node.addons.externaldns.webhook_image


def check(node: Node) -> None:
    addons, warn = node.addons, node.findings.warn
    if server(node) is None:
        warn(
            "common:addons:coredns:enabled",
            f"is false, so pods have no DNS until yours serves {node.dns_address}",
        )
    elif (
        server(node) == "coredns"
        and addons.dns.enabled
        and (addons.coredns.enabled or node.conventions.dns_key_asks_for_any_dns)
    ):
        warn("common:addons:dns:enabled", "kube-dns is not deployed: CoreDNS, its successor, is the one DNS")
    if addons.coredns.server not in (None, node.dns_address):
        warn("common:addons:coredns:server", f"is not used: kubelets ask {node.dns_address}, from dns:server")
    if _autoscaled(node):
        images.warn_if_outdated(node, "dns-autoscaler", "dns:autoscaler:image", addons.dns.autoscaler.image)
    if _has_etcd(node):
        _check_etcd(node)
    if addons.externaldns.enabled:
        _check_externaldns(node)


def _check_etcd(node: Node) -> None:
    address, key = ipaddress.ip_address(_etcd_address(node)), "common:addons:coredns:etcd"
    ranges = [ipaddress.ip_network(item) for item in node.service_ranges]
    inside = any(address in item and item[0] != address != item[-1] for item in ranges)
    if not inside or str(address) in (node.dns_address, node.api_service_address):
        cause = f"{address} must be a free address inside {', '.join(node.service_ranges)}"
        node.findings.error(f"{key}:client_address", cause)
    if node.addons.coredns.etcd.operator_image and not _by_operator(node):
        node.findings.warn(
            f"{key}:operator_image", "is not used: etcd-operator is archived; a plain etcd runs"
        )
    if server(node) != "coredns":
        node.findings.warn(
            "common:addons:coredns:enabled", "is off, so nothing serves the records in its etcd"
        )


def _check_externaldns(node: Node) -> None:
    externaldns, key = node.addons.externaldns, "common:addons:externaldns"
    images.warn_if_outdated(node, "externaldns", "externaldns:image", externaldns.image)
    if _lacks_webhook(node):
        cause = (
            "is unset, so ExternalDNS is not deployed: from 0.17 on it reaches Designate through a webhook"
        )
        node.findings.warn(f"{key}:webhook_image", cause)
    if externaldns.provider == "google" and not externaldns.google_options.project:
        node.findings.warn(f"{key}:google_options:project", "is unset, which works only inside Google Cloud")
    if externaldns.provider == "coredns" and not _has_etcd(node):
        node.findings.warn(
            f"{key}:provider", "coredns has nowhere to write while coredns:etcd:enabled is false"
        )


ROWS = (
    Addon(
        "coredns",
        enabled=lambda node: server(node) == "coredns",
        settings=lambda node: server_settings(node, "coredns"),
        templates=lambda node: ["coredns.yaml"],
        values=_coredns,
    ),
    Addon(
        "coredns-etcd",
        enabled=_has_etcd,
        settings=_etcd_settings,
        templates=lambda node: ["operator.yaml" if _by_operator(node) else "etcd.yaml"],
        values=_etcd,
    ),
    Addon(
        "dns-autoscaler",
        enabled=_autoscaled,
        settings=_autoscaler_settings,
        templates=lambda node: ["autoscaler.yaml"],
        values=_autoscaler,
    ),
    Addon(
        "externaldns",
        enabled=lambda node: node.addons.externaldns.enabled and not _lacks_webhook(node),
        settings=lambda node: node.addons.externaldns,
        templates=lambda node: ["externaldns.yaml"],
        values=_externaldns,
    ),
)

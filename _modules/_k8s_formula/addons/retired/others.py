"""Rows of software that its makers have given up: kube-dns, Tiller and netchecker."""

from __future__ import annotations

from typing import Any

from _k8s_formula.addons import dns
from _k8s_formula.addons.framework import images
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.core import releases
from _k8s_formula.pillar.node import Node

# What was enabled in MCP's time and has no row, with the cause and the successor.
_NOT_DEPLOYED = {
    "heapster_influxdb": "Heapster is retired; the metrics-server addon succeeds it",
    "prometheus": "StackLight's image is unmaintained; the kube-prometheus-stack chart succeeds it",
    "alertmanager": "StackLight's image is unmaintained; the kube-prometheus-stack chart succeeds it",
    "fluentd": "StackLight's image is unmaintained; the fluent-bit chart succeeds it",
    "telegraf": "StackLight's image is unmaintained; the telegraf-ds chart succeeds it",
    "registry": "no state ever used these keys; put a registry's manifest under addons:custom",
}


def _kube_dns(node: Node) -> dict[str, Any]:
    dns = node.addons.dns
    options = dns.dnsmasq or {"cache-size": "1000", "log-facility": "-"}
    zones = (node.dns_domain, "in-addr.arpa", "ip6.arpa")
    return {
        "images": {
            name: images.image(node, name, dns[f"{name}_image"]) for name in ("kubedns", "dnsmasq", "sidecar")
        },
        # MCP's models name an image that starts dnsmasq itself, without the nanny.
        "has_nanny": "nanny" in images.image(node, "dnsmasq", dns.dnsmasq_image),
        "options": [
            *(f"--{name}" if value is None else f"--{name}={value}" for name, value in options.items()),
            *(f"--server=/{zone}/127.0.0.1#10053" for zone in zones),
        ],
        "address": node.dns_address,
        "domain": node.dns_domain,
    }


def _tiller_image(node: Node) -> str | None:
    """None unless the client is Helm 2."""
    helm = node.addons.helm
    client, given = (
        helm.client.version or releases.version_in(helm.client.source),
        helm.image or helm.tiller_image,
    )
    if not helm.enabled or (client and not client.startswith("2.")):
        return None
    return str(given) if given else client and f"ghcr.io/helm/tiller:v{client}"


def _netchecker(node: Node) -> dict[str, Any]:
    netchecker = node.addons.netchecker
    probes = netchecker.agent_probeurls
    return {
        "service_type": netchecker.service_type or node.conventions.netchecker_service_type,
        "server_image": images.image(node, "netchecker-server", netchecker.server_image),
        "agent_image": images.image(node, "netchecker-agent", netchecker.agent_image),
        # The server cannot define its own resource any more, so there it keeps its reports in an etcd.
        "etcd_image": None if images.value(node, "beta CRDs") else images.image(node, "etcd with v2"),
        "agent_arguments": [
            "-alsologtostderr=true",
            f"-serverendpoint=netchecker:{netchecker.port}",
            f"-reportinterval={netchecker.interval}",
            *([f"-probeurls={probes}".replace("$", "$$")] if probes else []),
        ],
    }


def check(node: Node) -> None:
    addons, warn = node.addons, node.findings.warn
    for name, cause in _NOT_DEPLOYED.items():
        if addons[name].enabled:
            warn(f"common:addons:{name}:enabled", f"is not deployed: {cause}")
    if addons.helm.enabled and addons.helm.tiller_image and not _tiller_image(node):
        warn("common:addons:helm:tiller_image", "is not deployed: only Helm 2 has a Tiller")
    if images.value(node, "mcp era"):
        return
    if _tiller_image(node):
        warn(
            "common:addons:helm:tiller_image",
            "Helm 2 is retired, and Tiller is cluster-admin; Helm 3 succeeds it",
        )
    if addons.netchecker.enabled:
        warn("common:addons:netchecker:enabled", "netchecker is abandoned; Goldpinger is a successor")


ROWS = (
    Addon(
        "dns",
        enabled=lambda node: dns.server(node) == "dns",
        settings=lambda node: dns.server_settings(node, "dns"),
        templates=lambda node: ["kube-dns.yaml"],
        values=_kube_dns,
    ),
    Addon(
        "helm",
        enabled=lambda node: node.addons.helm.enabled,
        settings=lambda node: node.addons.helm,
        templates=lambda node: ["tiller.yaml"] if _tiller_image(node) else [],
        values=lambda node: {"image": _tiller_image(node)},
    ),
    Addon(
        "netchecker",
        enabled=lambda node: node.addons.netchecker.enabled,
        settings=lambda node: node.addons.netchecker,
        templates=lambda node: ["netchecker.yaml"],
        values=_netchecker,
    ),
)

"""Decides whether CoreDNS or kube-dns answers at the cluster's DNS address."""

from __future__ import annotations

from _k8s_formula.pillar.node import Node

COREDNS = "coredns"
KUBE_DNS = "dns"


def server(node: Node) -> str | None:
    """Return the name of the one addon that serves DNS, or None if the pillar turns both off.

    In an MCP model, dns:enabled asks for any DNS server, and the Kubernetes release decides which.
    """
    coredns, kube_dns = node.addons.coredns.enabled, node.addons.dns.enabled
    if coredns:
        return COREDNS
    if kube_dns:
        chosen = coredns is False and not node.conventions.dns_key_asks_for_any_dns
        return KUBE_DNS if chosen or node.release.has("kube-dns by default") else COREDNS
    return COREDNS if coredns is None else None


def is_coredns(node: Node) -> bool:
    """Return whether CoreDNS serves DNS."""
    return server(node) == COREDNS

"""The unit kube-addon-manager, which runs daemons/reconciler.py on every master."""

from __future__ import annotations

import ipaddress

from _k8s_formula.base import trust, units
from _k8s_formula.core.parts import Part, join
from _k8s_formula.core.paths import ADDONS, ADMIN_KUBECONFIG, CONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.mcp import conformance
from _k8s_formula.pillar.node import Node


def part(node: Node, files: Files) -> Part:
    addresses = {name: _as_network(name) for name in trust.api_names(node)}
    config = {
        "kubeconfig": ADMIN_KUBECONFIG,
        "node": node.name,
        "addons": ADDONS,
        "approve": node.trust == "own",
        "masters": node.masters,
        "reserved_names": [name for name, network in addresses.items() if not network],
        "reserved_networks": [*node.service_ranges, *filter(None, addresses.values())],
        "pod_domain": node.dns_domain,
        "labels": given_labels(node),
    }
    reconciler = units.python_daemon(
        node,
        files,
        "kube-addon-manager",
        "Kubernetes addons, kubelet certificates and node roles",
        "reconciler",
        units.json_file(f"{CONFIG}/addon-manager.json", config),
        reads=[ADMIN_KUBECONFIG, *trust.credential_files(node, "admin")],
    )
    return join(reconciler, conformance.part(node, files))


def given_labels(node: Node) -> dict[str, dict[str, str | None]]:
    """master:label by node. None removes a label."""
    labels: dict[str, dict[str, str | None]] = {}
    for label in sorted(node.master.label.values(), key=lambda label: bool(label.enabled)):
        labels.setdefault(label.node, {})[label.key] = label.value if label.enabled else None
    return labels


def _as_network(name: str) -> str | None:
    try:
        return str(ipaddress.ip_network(name))
    except ValueError:
        return None

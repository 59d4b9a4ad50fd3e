"""Reads and checks kubernetes:client: the Helm program, its repositories and releases, and node labels."""

from __future__ import annotations

import re
from typing import Callable

from _k8s_formula.core import releases
from _k8s_formula.core.parts import Download, Part
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.declarations import Findings, Invalid
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.control import Chart, ClientHelm, ClientResources, release_name

HELM = "/usr/local/bin/helm"
HELM_VERSION = "3.22.1"
_LAST_HELM_2 = "2.17.0"


def kubeconfig(node: Node) -> str | None:
    """Return the path of the kubeconfig for labels and charts, or None if this minion has none."""
    client = node.settings.client
    if client and client.kubeconfig:
        return client.kubeconfig
    return ADMIN_KUBECONFIG if node.is_master else None


def _helm(node: Node) -> ClientHelm | None:
    client = node.settings.client
    if (
        client
        and client.enabled
        and "helm" in client.given
        and node.conventions.is_enabled(client.helm.enabled)
    ):
        return client.helm
    return None


def _resources(node: Node) -> ClientResources | None:
    client = node.settings.client
    if client and client.enabled and "resources" in client.given:
        return client.resources if node.conventions.is_enabled(client.resources.enabled) else None
    return None


def labels(node: Node) -> dict[str, dict[str, str | None]]:
    """Return the wanted labels by node name. A value of None means that the label is removed."""
    resources = _resources(node)
    wanted: dict[str, dict[str, str | None]] = {}
    for label in resources.label.values() if resources else ():
        for name in label.node if label.enabled else ():
            wanted.setdefault(name, {})[label.key] = label.value if label.status == "present" else None
    return wanted


def repositories(node: Node) -> tuple[dict[str, str], list[str]]:
    """Return the URLs of the enabled repositories by name, and the names of the disabled ones."""
    helm = _helm(node)
    present: dict[str, str] = {}
    absent: list[str] = []
    for key, entry in helm.repos.items() if helm else ():
        urls = entry.repository
        if not entry.enabled:
            absent += urls if isinstance(urls, dict) else [key]
        elif urls:
            present.update(urls if isinstance(urls, dict) else {key: urls})
    return present, absent


def charts(node: Node) -> dict[str, Chart]:
    """Return the entries of client:helm:charts, or none if client:helm is disabled."""
    helm = _helm(node)
    return helm.charts if helm else {}


def check(node: Node) -> None:
    """Add what is wrong with kubernetes:client to the node's findings."""
    helm, resources = _helm(node), _resources(node)
    if (charts(node) or (resources and resources.label)) and not kubeconfig(node):
        node.findings.warn(
            "client:kubeconfig", "is unset and this minion is not a master, so no label or chart is applied"
        )
    for key, entry in helm.repos.items() if helm else ():
        if entry.enabled and not entry.repository:
            node.findings.error(f"client:helm:repos:{key}:repository", "is required")
    _check_charts(charts(node), node.findings)


def _check_charts(entries: dict[str, Chart], findings: Findings) -> None:
    declared_by: dict[tuple[str, str], str] = {}
    for entry_key, chart in entries.items():
        key, name = f"client:helm:charts:{entry_key}", chart.release or entry_key
        try:
            release_name(name)
        except Invalid as cause:
            findings.error(f"{key}:release", f"is unset, so the release is named {name!r}, which {cause}")
        if chart.enabled and not chart.chart_name:
            findings.error(f"{key}:chart_name", "is required")
        if re.search("://[^/]*@", chart.chart_name or ""):
            findings.error(
                f"{key}:chart_name",
                "would put a password on a command line; add the repository under client:helm:repos instead",
            )
        other = declared_by.setdefault((chart.namespace, name), key)
        if other != key:
            findings.error(key, f"declares the release {name}, and so does kubernetes:{other}")


def helm_version(node: Node) -> str:
    """Return the version of Helm to install."""
    helm = node.addons.helm
    # Helm 2 works only with a Tiller of its own minor release.
    image = (helm.image or helm.tiller_image) if helm.enabled else None
    of_tiller = (releases.version_in(image) or _LAST_HELM_2) if image else None
    # A hash or a source without a version was written for the default of its time.
    default = "3.19.0" if helm.client.hash or helm.client.source else HELM_VERSION
    return helm.client.version or releases.version_in(helm.client.source) or of_tiller or default


def _helm_part(node: Node, files: Files) -> Part:
    pins, version = node.addons.helm.client, helm_version(node)
    url = node.url(pins.source or f"https://get.helm.sh/helm-v{version}-linux-{node.facts.arch}.tar.gz")
    hash_url = f"{url}.sha256" if version.startswith("2.") else f"{url}.sha256sum"
    download = Download(url, f"/opt/helm/v{version}", {HELM: "helm"}, pins.hash, hash_url, archive=True)
    client = node.settings.client
    return Part(packages=client.pkgs if client and _helm(node) else (), downloads=[download])


def _needs_helm(node: Node) -> bool:
    return bool(_helm(node) or (node.is_master and node.addons.helm.enabled))


def _has_charts(node: Node) -> bool:
    return bool(_helm(node)) and not node.facts.noservices


def _has_labels(node: Node) -> bool:
    return bool(_resources(node) and kubeconfig(node)) and not node.facts.noservices


def _empty_part(node: Node, files: Files) -> Part:
    """Return a part with nothing in it. A k8s_client state does the work wherever the part applies."""
    return Part()


# For each part: whether a node has it, and the function that builds it.
PARTS: dict[str, tuple[Callable[[Node], bool], Callable[[Node, Files], Part]]] = {
    "helm": (_needs_helm, _helm_part),
    "client-labels": (_has_labels, _empty_part),
    "client-charts": (_has_charts, _empty_part),
}

"""What kubernetes:client asks for: the Helm program, repositories, releases and node labels."""

from __future__ import annotations

import re
from typing import Any, Callable

from _k8s_formula.control.manifests import is_on
from _k8s_formula.core import releases
from _k8s_formula.core.parts import Download, Part
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.declarations import Invalid
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema import control

HELM = "/usr/local/bin/helm"
HELM_VERSION = "3.19.0"
_LAST_HELM_2 = "2.17.0"


def kubeconfig(node: Node) -> str | None:
    client = node.settings.client
    return (client and client.kubeconfig) or (ADMIN_KUBECONFIG if node.is_master else None)


def branch(node: Node, name: str) -> Any:
    """client:helm or client:resources, if it is switched on."""
    client = node.settings.client
    if client and client.enabled and name in client.given and is_on(node, client[name].enabled):
        return client[name]
    return None


def labels(node: Node) -> dict[str, dict[str, str | None]]:
    """By node. None removes a label."""
    wanted: dict[str, dict[str, str | None]] = {}
    for label in branch(node, "resources").label.values():
        for name in label.node if label.enabled else ():
            wanted.setdefault(name, {})[label.key] = label.value if label.status == "present" else None
    return wanted


def repositories(node: Node, *, enabled: bool) -> dict[str, str]:
    """Addresses by name, of the entries that are switched on, or of those that are off."""
    found: dict[str, str] = {}
    for key, item in branch(node, "helm").repos.items():
        if item.enabled == enabled:
            found.update(item.repository if isinstance(item.repository, dict) else {key: item.repository})
    return found


def check(node: Node) -> None:
    helm, resources, error = branch(node, "helm"), branch(node, "resources"), node.findings.error
    if ((helm and helm.charts) or (resources and resources.label)) and not kubeconfig(node):
        node.findings.warn(
            "client:kubeconfig", "is unset and this minion is no master: no label or chart is applied"
        )
    for key, item in helm.repos.items() if helm else ():
        if item.enabled and not item.repository:
            error(f"client:helm:repos:{key}:repository", "is required")
    releases: dict[tuple[str, str], str] = {}
    for key, chart in helm.charts.items() if helm else ():
        place, name = f"client:helm:charts:{key}", chart.release or key
        try:
            control.release_name(name)
        except Invalid as cause:
            error(f"{place}:release", f"is unset, and {name!r} {cause}")
        if chart.enabled and not chart.chart_name:
            error(f"{place}:chart_name", "is required")
        if re.search("://[^/]*@", chart.chart_name or ""):
            error(
                f"{place}:chart_name", "would put a password on a command line; give it in client:helm:repos"
            )
        other = releases.setdefault((chart.namespace, name), place)
        if other != place:
            error(place, f"declares the release {name}, and so does kubernetes:{other}")


def helm_version(node: Node) -> str:
    """Helm 2 talks only to a Tiller of its own minor release."""
    helm = node.addons.helm
    image = helm.enabled and (helm.image or helm.tiller_image)
    tiller = image and (releases.version_in(image) or _LAST_HELM_2)
    return str(helm.client.version or releases.version_in(helm.client.source) or tiller or HELM_VERSION)


def _program(node: Node, files: Files) -> Part:
    client, version = node.addons.helm.client, helm_version(node)
    url = node.url(client.source or f"https://get.helm.sh/helm-v{version}-linux-{node.facts.arch}.tar.gz")
    hash_url = f"{url}.sha256" if version.startswith("2.") else f"{url}.sha256sum"
    download = Download(url, f"/opt/helm/v{version}", {HELM: "helm"}, client.hash, hash_url, archive=True)
    return Part(packages=node.settings.client.pkgs if branch(node, "helm") else (), downloads=[download])


def _needs_helm(node: Node) -> bool:
    return bool(branch(node, "helm") or (node.is_master and node.addons.helm.enabled))


def _has_charts(node: Node) -> bool:
    return bool(branch(node, "helm")) and not node.facts.noservices


def _has_labels(node: Node) -> bool:
    return bool(branch(node, "resources") and kubeconfig(node)) and not node.facts.noservices


def _by_its_own_state(node: Node, files: Files) -> Part:
    return Part()


PARTS: dict[str, tuple[Callable[[Node], bool], Callable[[Node, Files], Part]]] = {
    "helm": (_needs_helm, _program),
    "client-labels": (_has_labels, _by_its_own_state),
    "client-charts": (_has_charts, _by_its_own_state),
}

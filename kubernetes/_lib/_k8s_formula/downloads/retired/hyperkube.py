"""Supports hyperkube, the single binary of MCP's releases. It is a script from 1.17, and gone from 1.19."""

from __future__ import annotations

from _k8s_formula.containers import registries
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Download
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.downloads import registry
from _k8s_formula.pillar.node import Node


def download(node: Node, directory: str) -> Download:
    """Return the download of hyperkube, from the address or else from the image that the pillar names."""
    hyperkube = node.common.hyperkube
    links = {"/usr/bin/hyperkube": "hyperkube", "/usr/bin/kubectl": "hyperkube"}
    reports = f"1.{node.release.minor}"
    if hyperkube.source:
        found = Download(node.url(hyperkube.source), directory, links, hyperkube.source_hash, reports=reports)
        return found._replace(any_origin="kubernetes" in node.replaced)
    if not hyperkube.image:
        raise Refused("kubernetes:common:hyperkube: has neither a source nor an image; set one of them")
    url = registry.address(node.image(hyperkube.image), registries.lacks_tls(node))
    return Download(url, directory, links, reports=reports)


def check(node: Node) -> None:
    """Report static pods that would clash with the formula's units, and hyperkube keys that are not used."""
    for program in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"):
        manifest = f"{CONFIG}/manifests/{program}.manifest"
        if node.facts.exists(manifest):
            cause = (
                f"the static pod {manifest} uses the ports that the {program} unit needs; "
                "remove that file, on one node at a time"
            )
            node.findings.error(f"{'pool' if program == 'kube-proxy' else 'master'}:container", cause)
    hyperkube = node.common.hyperkube
    for key, value in (("source", hyperkube.source), ("image", hyperkube.image)):
        if value and not node.release.has("hyperkube"):
            cause = "is not used from 1.17 on; the release's separate programs are installed"
            node.findings.warn(f"common:hyperkube:{key}", cause)

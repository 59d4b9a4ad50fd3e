"""hyperkube, the one binary of MCP's releases. From 1.17 it is a shell script, and from 1.19 gone."""

from __future__ import annotations

from _k8s_formula.core.parts import Download
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.host import registry
from _k8s_formula.pillar.node import Node


def download(node: Node, directory: str) -> Download:
    hyperkube = node.common.hyperkube
    links = {"/usr/bin/hyperkube": "hyperkube", "/usr/bin/kubectl": "hyperkube"}
    reports = f"1.{node.release.minor}"
    if hyperkube.source:
        return Download(node.url(hyperkube.source), directory, links, hyperkube.source_hash, reports=reports)
    plain = (node.common.registry or "").startswith("http://")
    return Download(registry.address(node.image(hyperkube.image), plain), directory, links, reports=reports)


def check(node: Node) -> None:
    for program in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"):
        manifest = f"{CONFIG}/manifests/{program}.manifest"
        if node.facts.exists(manifest):
            cause = f"{manifest} holds the ports of the {program} unit; remove it, one node at a time"
            node.findings.error(f"{'pool' if program == 'kube-proxy' else 'master'}:container", cause)
    for key in ("source", "image"):
        if node.common.hyperkube[key] and not node.release.has("hyperkube"):
            cause = "is not used from 1.17 on; the release's separate programs are installed"
            node.findings.warn(f"common:hyperkube:{key}", cause)

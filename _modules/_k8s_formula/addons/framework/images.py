"""What the addons take from the Kubernetes release. The version in an image's tag decides the rest."""

from __future__ import annotations

import re

from _k8s_formula.pillar.node import Node


def value(node: Node, name: str) -> str:
    """The row that holds for the node's release; empty if none does."""
    return node.release.get(name)


def image(node: Node, name: str, given: str | None = None) -> str:
    return given or value(node, f"image {name}")


def version_in(reference: str | None) -> tuple[int, ...] | None:
    """(0, 24) for host:5000/controller:nginx-0.24.1-5; None for a tag such as latest."""
    tag = (reference or "").partition("@")[0].rpartition("/")[2].partition(":")[2]
    found = re.search(r"([0-9]+)\.([0-9]+)", tag)
    return (int(found[1]), int(found[2])) if found else None


def version(node: Node, name: str, given: str | None) -> tuple[int, ...]:
    """Major and minor of the software. A tag that tells nothing stands for the release's default."""
    return version_in(given) or version_in(image(node, name)) or ()


def priority_class(node: Node, namespace: str) -> str | None:
    allowed = namespace == "kube-system" or value(node, "critical pods anywhere")
    return "system-cluster-critical" if allowed and node.release.has("priority classes") else None


def warn_if_outdated(node: Node, name: str, key: str, given: str | None) -> None:
    oldest, found = value(node, f"oldest {name}"), version_in(given)
    if oldest and found and found < tuple(map(int, oldest.split("."))):
        cause = f"cannot work on Kubernetes {node.release.version}, which needs {oldest} or later"
        node.findings.warn(f"common:addons:{key}", f"{cause}; unset it to get {image(node, name)}")

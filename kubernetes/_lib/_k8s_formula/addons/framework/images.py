"""Chooses an addon's default image by the Kubernetes release, and reads the version in an image's tag."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple, TypeVar

from _k8s_formula.pillar.node import Node

_Value = TypeVar("_Value")


class Image(NamedTuple):
    """The default image of one container.

    `since` maps a minor release to the image that replaces `first` from that release on, so 21 stands for
    Kubernetes 1.21. `needs` maps a minor release in the same way to the oldest version of the software
    that works on it. In an image, "{minor}" stands for the node's minor release.
    """

    first: str
    since: Mapping[int, str] = {}
    needs: Mapping[int, tuple[int, int]] = {}

    def default(self, node: Node) -> str:
        """Return the image that suits the node's release."""
        return (for_release(node, self.since) or self.first).format(minor=node.release.minor)

    def version(self, node: Node, given: str | None) -> tuple[int, ...]:
        """Return the major and minor version of the `given` image, or else those of the default."""
        return version_in(given) or version_in(self.default(node)) or ()

    def warn_if_outdated(self, node: Node, key: str, given: str | None) -> None:
        """Warn if the image that the pillar gives under `key` is too old for the node's release."""
        oldest, found = for_release(node, self.needs), version_in(given)
        if oldest and found and found < oldest:
            needed = ".".join(map(str, oldest))
            cause = f"cannot work on Kubernetes {node.release.version}, which needs {needed} or later"
            node.findings.warn(key, f"{cause}; unset it to get {self.default(node)}")


def for_release(node: Node, since: Mapping[int, _Value]) -> _Value | None:
    """Return the value of the latest minor release that the node has reached, or None if there is none."""
    reached = [minor for minor in since if minor <= node.release.minor]
    return since[max(reached)] if reached else None


def is_at_least(image: str, *version: int) -> bool:
    """Return whether an image's tag shows this version or a later one. A tag such as latest does not."""
    found = re.search(r":v?([0-9]+)\.([0-9]+)\.([0-9]+)[^/]*$", image.partition("@")[0])
    return bool(found and tuple(map(int, found.groups())) >= version)


def version_in(image: str | None) -> tuple[int, ...] | None:
    """Return (0, 24) for host:5000/controller:nginx-0.24.1-5, and None for a tag such as latest."""
    tag = (image or "").partition("@")[0].rpartition("/")[2].partition(":")[2]
    found = re.search(r"([0-9]+)\.([0-9]+)", tag)
    return (int(found[1]), int(found[2])) if found else None

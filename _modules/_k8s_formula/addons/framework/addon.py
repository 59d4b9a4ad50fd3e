"""The shape of a row in the table of addons."""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Sequence

from _k8s_formula.core.parts import Object, Part
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node


class Pin(NamedTuple):
    """A publisher's manifest, named by address and hash."""

    source: str
    hash: str | None
    namespace: str | None = None  # the one it is written for; its objects move to the addon's

    @property
    def is_local(self) -> bool:
        return not self.source.startswith("http")

    @property
    def is_trusted(self) -> bool:
        return self.is_local or bool(self.hash)


class Addon(NamedTuple):
    """What to deploy. k8s_addons then sets images, size and placement on every workload of it."""

    name: str  # its folder, below kubernetes/files/kube-addons and /etc/kubernetes/addons
    enabled: Callable[[Node], Any]
    settings: Callable[[Node], Mapping[str, Any]]  # its `namespace` and POD_KEYS; any may be missing
    templates: Callable[[Node], Sequence[str]] = lambda node: ()
    values: Callable[[Node], Mapping[str, Any]] = lambda node: {}  # besides `addon` and `tolerations`
    objects: Callable[[Node, Files], Sequence[Object]] = lambda node, files: ()  # those that are pure data
    pin: Callable[[Node], Pin | None] = lambda node: None
    adapt: Callable[[Node, list[Object]], list[Object]] = lambda node, objects: objects  # the pinned ones
    images: Callable[[Node], Mapping[str, str | None]] = lambda node: {}  # overrides, by container name
    main: str | None = None  # the workload that takes image, replicas and resources; by default the first
    check: Callable[[Node], None] = lambda node: None  # runs on every node, if the addon is enabled
    node_part: Callable[[Node, Files], Part] = lambda node, files: Part()
    flags: Callable[[Node, str], Mapping[str, Any]] = lambda node, program: {}


def pinned(manifest: Any, default: Pin) -> Pin:
    """The pin that a `manifest` branch of the pillar gives. A source alone is a copy of the default."""
    return default._replace(source=manifest.source or default.source, hash=manifest.hash or default.hash)

"""Provides the classes with which a file defines an addon. catalog.py shows how to use them."""

from __future__ import annotations

from typing import Any, Callable, ClassVar, Mapping, NamedTuple, Sequence, TypeVar

from _k8s_formula.core.parts import Object, Part
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.declarations import Declaration, Group, Section
from _k8s_formula.pillar.findings import Findings
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import PodSettings, PublishedManifest

_Self = TypeVar("_Self", bound="AddonSection")

_POD_DEFAULTS = Group(PodSettings).read({}, "", Findings())


class AddonSection(Section):
    """The pillar keys that an addon declares. A subclass sets `branch` to their place below kubernetes."""

    branch: ClassVar[str]

    @classmethod
    def declaration(cls) -> dict[str, Declaration[object]]:
        """Return the value for `Addon.keys` that adds these keys to the pillar."""
        return {cls.branch: Group(cls)}

    @classmethod
    def of(cls: type[_Self], node: Node) -> _Self:
        """Return the values that these keys have on a node."""
        section: Section = node.settings
        for name in cls.branch.split(":"):
            section = section[name]
        assert isinstance(section, cls), f"catalog.py lists no addon that declares {cls.branch}"
        return section


class Pin(NamedTuple):
    """A publisher's manifest, named by its URL and checksum."""

    source: str
    hash: str | None
    namespace: str | None = None  # The manifest's objects move from this namespace to the addon's.

    @property
    def is_local(self) -> bool:
        return not self.source.startswith("http")

    @property
    def is_trusted(self) -> bool:
        """A manifest from the web may be used only with a checksum."""
        return self.is_local or bool(self.hash)


class Addon(NamedTuple):
    """The definition of an addon. Only the first two fields are required."""

    # The addon's folder has this name, below both kubernetes/files/kube-addons and /etc/kubernetes/addons.
    name: str
    # Returns a true value if the addon is deployed.
    enabled: Callable[[Node], object]
    # Returns `namespace` and the keys of PodSettings; any may be missing. Templates get them as `addon`.
    settings: Callable[[Node], Mapping[str, Any]] = lambda node: {}
    # These declarations are added to the pillar, each at its path.
    keys: Mapping[str, Declaration[object]] = {}

    # Returns the names of the templates in the addon's folder.
    templates: Callable[[Node], Sequence[str]] = lambda node: ()
    # Returns the templates' variables, besides `addon`, `namespace`, `tolerations` and `node_selector`.
    values: Callable[[Node], Mapping[str, object]] = lambda node: {}
    # Returns API objects that need no template.
    objects: Callable[[Node, Files], Sequence[Object]] = lambda node, files: ()
    # Returns the publisher's manifest to download, if there is one.
    pin: Callable[[Node], Pin | None] = lambda node: None
    # Returns the objects of that manifest, changed as the addon needs.
    adapt: Callable[[Node, list[Object]], list[Object]] = lambda node, objects: objects
    # Returns the images that replace those in the manifests, by container name.
    images: Callable[[Node], Mapping[str, str | None]] = lambda node: {}
    # Returns the images that an operator among these objects starts, and that none of them names.
    started_images: Callable[[list[Object]], Sequence[str]] = lambda objects: ()
    # The workload of this name gets the pillar's image, replicas and resources. The default is the first.
    main: str | None = None
    # Its pods meet this level of Pod Security. If the cluster asks for more, its namespace gets an exception.
    level: str = "privileged"

    # Adds errors and warnings to `node.findings`. It runs on every node, if the addon is enabled.
    check: Callable[[Node], None] = lambda node: None
    # Does the same on masters only, and even if the addon is not enabled, so that it can say why not.
    check_on_masters: Callable[[Node], None] = lambda node: None
    # Returns the files, downloads and units that the addon needs on the node itself.
    node_part: Callable[[Node, Files], Part] = lambda node, files: Part()
    # Returns the flags that the addon needs on a Kubernetes program, such as "kubelet".
    flags: Callable[[Node, str], Mapping[str, object]] = lambda node, program: {}

    def namespace(self, node: Node) -> str | None:
        """Return the addon's namespace, or None if its manifests name their own."""
        return self.settings(node).get("namespace")

    def pod_settings(self, node: Node) -> PodSettings:
        """Return the image, size and placement that the pillar asks for."""
        return PodSettings({**_POD_DEFAULTS, **self.settings(node)})


def pinned(manifest: PublishedManifest, default: Pin) -> Pin:
    """Return the pin that a `manifest` branch gives. A source without a hash must be a copy of `default`."""
    return default._replace(source=manifest.source or default.source, hash=manifest.hash or default.hash)

"""Defines one addon for each entry of addons:custom, which holds the user's own manifests."""

from __future__ import annotations

from _k8s_formula.addons import file_modes
from _k8s_formula.addons.framework.addon import Addon, Pin
from _k8s_formula.api import object_data
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, MapOf
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import PodSettings

_BRANCH = "common:addons:custom"


class CustomAddon(PodSettings):
    """The formula deploys your own objects, or a manifest at a URL, as the addon custom-<name>.

    Example::

        kubernetes:
          common:
            addons:
              custom:
                motd:
                  namespace: site
                  objects:
                    - apiVersion: v1
                      kind: ConfigMap
                      metadata: {name: motd}
                      data: {text: hello}
    """

    enabled = Key(t.boolean, "The formula deploys this entry.", True)
    namespace = Key(t.dns_label, "Objects that name no namespace go in this one, which is created for them.")
    objects = ListOf(Key(t.mapping, "The formula applies this API object.", secret=True))
    source = Key(t.url, "The formula applies the manifest at this URL.")
    hash = Key(t.checksum, "The manifest must have this checksum. A salt:// or file:// source needs none.")


KEYS = {_BRANCH: MapOf(Group(CustomAddon), "Each entry holds manifests of your own.", names=t.domain)}


def addons(node: Node) -> list[Addon]:
    """Return an addon for each entry, enabled or not."""
    entries: dict[str, CustomAddon] = node.addons["custom"]
    return [_addon(name, entry) for name, entry in entries.items()]


def _addon(name: str, entry: CustomAddon) -> Addon:
    return Addon(
        f"custom-{name}",
        enabled=lambda node: entry.enabled,
        settings=lambda node: entry,
        objects=lambda node, files: _in_namespace(
            entry, [file_modes.with_numbers(object_data.declared(item)) for item in entry.objects]
        ),
        pin=lambda node: Pin(entry.source, entry.hash) if entry.source else None,
        adapt=lambda node, objects: _in_namespace(entry, objects),
        check=lambda node: _check(node, f"{_BRANCH}:{name}", entry),
    )


def _in_namespace(entry: CustomAddon, objects: list[Object]) -> list[Object]:
    """Set the entry's namespace on objects without one. A cluster-wide object loses it when it is applied."""
    for item in objects if entry.namespace else ():
        item["metadata"].setdefault("namespace", entry.namespace)
    return objects


def _check(node: Node, key: str, entry: CustomAddon) -> None:
    if not node.is_master:
        return
    if not entry.source and not entry.objects:
        node.findings.warn(key, "has neither objects nor a source, so it deploys nothing")
    if entry.source and not Pin(entry.source, entry.hash).is_trusted:
        node.findings.error(f"{key}:hash", "is required for a source on the web")
    for index, item in enumerate(entry.objects):
        try:
            object_data.declared(item)
        except ValueError as cause:
            node.findings.error(f"{key}:objects:{index}", str(cause))
        for path, message in file_modes.mistakes(item):
            node.findings.error(f"{key}:objects:{index}:{path}", message)

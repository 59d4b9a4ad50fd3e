"""Rows for the user's own manifests, one for each entry of addons:custom."""

from __future__ import annotations

from typing import Any

from _k8s_formula.addons.framework.addon import Addon, Pin
from _k8s_formula.api import object_data
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar.node import Node


def rows(node: Node) -> list[Addon]:
    return [_row(name, entry) for name, entry in node.addons.custom.items()]


def _row(name: str, entry: Any) -> Addon:
    def housed(objects: list[Object]) -> list[Object]:
        """An object that turns out to be cluster-wide loses the namespace again when it is applied."""
        for item in objects if entry.namespace else ():
            item["metadata"].setdefault("namespace", entry.namespace)
        return objects

    return Addon(
        f"custom-{name}",
        enabled=lambda node: entry.enabled,
        settings=lambda node: entry,
        objects=lambda node, files: housed([object_data.declared(item) for item in entry.objects]),
        pin=lambda node: Pin(entry.source, entry.hash) if entry.source else None,
        adapt=lambda node, objects: housed(objects),
        check=lambda node: _check(node, f"common:addons:custom:{name}", entry),
    )


def _check(node: Node, key: str, entry: Any) -> None:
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

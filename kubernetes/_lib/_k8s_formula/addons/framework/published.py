"""Downloads pinned manifests. Each is checked and parsed once, and then cached as JSON under its hash."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from _k8s_formula.addons.framework.addon import Pin
from _k8s_formula.api import manifest_files
from _k8s_formula.api.pruning import SYSTEM_NAMESPACES
from _k8s_formula.core import disk
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.parts import Object
from _k8s_formula.core.templates import Files
from _k8s_formula.downloads import installer, proxy
from _k8s_formula.downloads.installer import DownloadError
from _k8s_formula.pillar.node import Node

CACHE = "/var/cache/kubernetes-formula/manifests"


class Unavailable(FormulaError):
    """A manifest could not be downloaded or parsed. The message says why, without quoting the manifest."""


def objects(node: Node, files: Files, pin: Pin) -> list[Object] | None:
    """Return the manifest's objects, or None if it is not cached and this run may download nothing."""
    url = node.url(pin.source)
    if not pin.is_trusted:
        raise Unavailable(f"{installer.shown(url)} needs a hash in the pillar")
    if not pin.hash:
        return _fetched(node, files, url, None)
    cached = Path(CACHE, f"{pin.hash.replace('=', '-')}.v2.json")
    parsed = _cached(node, cached)
    if parsed is not None or (not pin.is_local and (node.facts.noservices or not node.facts.on_disk)):
        return parsed
    parsed = _fetched(node, files, url, pin.hash)
    if node.facts.on_disk:
        disk.write(str(cached), json.dumps(parsed))
    return parsed


def moved(found: list[Object], old: str | None, new: str | None) -> list[Object]:
    """Return the objects moved to another namespace. Bindings and webhooks that refer to them follow."""
    if not old or not new or old == new:
        return found

    def move(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: new if (key, item) == ("namespace", old) else move(item) for key, item in value.items()
            }
        return [move(item) for item in value] if isinstance(value, list) else value

    result = []
    for item in map(move, found):
        if (item["kind"], item["metadata"]["name"]) == ("Namespace", old):
            if new in SYSTEM_NAMESPACES:
                continue
            item["metadata"]["name"] = new
        result.append(item)
    return result


def _cached(node: Node, path: Path) -> list[Object] | None:
    """Return the objects in a file of the cache, or None if it is missing or damaged."""
    try:
        return list(json.loads(path.read_bytes())) if node.facts.exists(str(path)) else None
    except ValueError:
        return None


def _fetched(node: Node, files: Files, url: str, wanted: str | None) -> list[Object]:
    try:
        content = manifest_files.collected(installer.chunks(url, files.locate, proxy.environment(node)))
        kind = (wanted or "").partition("=")[0]
        if wanted and (found := f"{kind}={hashlib.new(kind, content).hexdigest()}") != wanted:
            raise Unavailable(f"{installer.shown(url)} has the hash {found}, not {wanted}")
        return manifest_files.parse(manifest_files.decoded(content))
    except (OSError, DownloadError) as cause:
        raise Unavailable(str(cause)) from None
    except ValueError as cause:
        raise Unavailable(f"{installer.shown(url)}: {cause}") from None

"""Reads API objects from a directory of manifests."""

from __future__ import annotations

import codecs
import contextlib
import os
from pathlib import Path
from typing import Any, Iterator, Mapping

from _k8s_formula.api import object_data
from _k8s_formula.core import go_yaml
from _k8s_formula.core.parts import Object

SUFFIXES = (".yaml", ".yml", ".json")


def read(path: str, overrides: Mapping[str, str | None] | None = None) -> tuple[list[Object], list[str]]:
    """Return the objects in the manifests below `path`, and a message for each unreadable file.

    `overrides` lets a dry run see the files that the real run would write. It maps a path to its new text, or
    to None if the file or directory would be removed.
    """
    objects: list[Object] = []
    problems: list[str] = []

    def note(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            problems.append(f"{error.filename}: {error.strerror}")

    texts = {os.path.join(path, name): text for name, text in (overrides or {}).items()}
    removed = tuple(os.path.join(name, "") for name, text in texts.items() if text is None)
    files = {os.path.join(folder, name) for folder, _, names in os.walk(path, onerror=note) for name in names}
    for file in sorted({*(file for file in files if not file.startswith(removed)), *texts}):
        if not file.endswith(SUFFIXES) or os.path.basename(file).startswith("."):
            continue
        try:
            text = texts[file] if file in texts else decoded(Path(file).read_bytes())
            objects += parse(text or "")
        except OSError as error:
            problems.append(f"{file}: {error.strerror}")
        except ValueError as error:
            problems.append(f"{file}: {error}")
    return objects, problems


def decoded(content: bytes) -> str:
    """Return the text of a manifest. Like kubectl, this replaces the bytes that are not valid."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def parse(text: str) -> list[Object]:
    """Return the objects in one manifest, which is YAML or JSON.

    An invalid manifest raises ValueError. The message never quotes the text, which may hold a Secret.
    """
    return [object_data.declared(item) for item in _flattened(go_yaml.documents(text))]


def _flattened(documents: list[Any]) -> Iterator[Any]:
    pending = documents[::-1]
    while pending:
        document = pending.pop()
        if _is_list(document):
            # The API server leaves the kind out of the items of a list such as a ConfigMapList.
            implied = {"apiVersion": document.get("apiVersion"), "kind": document["kind"][: -len("List")]}
            for item in filter(None, reversed(document["items"] or [])):
                is_bare = isinstance(item, dict) and not item.keys() & implied.keys()
                pending.append({**implied, **item} if is_bare else item)
        else:
            yield document


def _is_list(document: Any) -> bool:
    if not isinstance(document, dict) or "items" not in document:
        return False
    kind = document.get("kind")
    return isinstance(kind, str) and kind.endswith("List") and isinstance(document["items"] or [], list)


def last_change(path: str) -> float:
    """Return the time at which a file below `path` was last written, added or removed."""
    latest = 0.0
    for folder, _, names in os.walk(path):
        for name in (".", *names):
            with contextlib.suppress(FileNotFoundError):
                latest = max(latest, os.stat(os.path.join(folder, name)).st_mtime)
    return latest

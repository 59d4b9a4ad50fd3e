"""Reads API objects from a directory of manifests."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Any, Iterator, Mapping

import yaml

from _k8s_formula.api import object_data
from _k8s_formula.core.parts import Object

SUFFIXES = (".yaml", ".yml", ".json")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """A YAML loader that reads dates and a lone "=" as text, as Kubernetes does."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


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
            text = texts[file] if file in texts else Path(file).read_text(encoding="utf-8-sig")
            objects += parse(text or "", file)
        except OSError as error:
            problems.append(f"{file}: {error.strerror}")
        except UnicodeError:
            problems.append(f"{file}: it is not UTF-8 text")
        except ValueError as error:
            problems.append(f"{file}: {error}")
    return objects, problems


def parse(text: str, name: str = "") -> list[Object]:
    """Return the objects in one manifest. `name` is its file name, which tells JSON from YAML.

    An invalid manifest raises ValueError. The message never quotes the text, which may hold a Secret.
    """
    try:
        documents = (
            [json.loads(text)] if name.endswith(".json") and text else list(yaml.load_all(text, _Loader))
        )
    except json.JSONDecodeError as error:
        raise ValueError(f"invalid JSON at line {error.lineno}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"invalid YAML at line {mark.line + 1}" if mark else "invalid YAML") from None
    return [object_data.declared(item) for item in _flattened(documents)]


def _flattened(documents: list[Any]) -> Iterator[Any]:
    for document in filter(None, documents):
        is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List")
        if is_list and "items" in document and isinstance(document["items"] or [], list):
            yield from _flattened(document["items"] or [])
        else:
            yield document


def last_change(path: str) -> float:
    """Return the time at which a file below `path` was last written, added or removed."""
    latest = 0.0
    for folder, _, names in os.walk(path):
        for name in (".", *names):
            with contextlib.suppress(FileNotFoundError):
                latest = max(latest, os.stat(os.path.join(folder, name)).st_mtime)
    return latest

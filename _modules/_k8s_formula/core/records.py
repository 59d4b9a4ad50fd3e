"""Reads the JSON files in which the formula records what it did. A full or failing disk can damage them."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any


def parse(text: str | bytes | None, **fields: type) -> dict[str, Any] | None:
    """Return the record in a text, or None unless it is a JSON object that has fields of these types.

    The items of a list must be strings.
    """
    try:
        record = json.loads(text or "")
    except ValueError:
        return None
    if not isinstance(record, dict):
        return None
    for name, kind in fields.items():
        value = record.get(name)
        if not isinstance(value, kind):
            return None
        if isinstance(value, list) and not all(isinstance(item, str) for item in value):
            return None
    return record


def load(path: str | Path, **fields: type) -> dict[str, Any] | None:
    """Return the record in a file, or None if the file is missing or damaged. `parse` explains `fields`."""
    try:
        return parse(Path(path).read_bytes(), **fields)
    except FileNotFoundError:
        return None


def is_damaged(path: str | Path, **fields: type) -> bool:
    """Return whether a file exists, but does not hold a record with these fields."""
    return os.path.exists(path) and load(path, **fields) is None

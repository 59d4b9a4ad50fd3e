"""Reads the JSON files in which the formula records what it did. A full or failing disk can damage them."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from _k8s_formula.core.paths import STATE

FORMAT = 3  # of all records on a node; migrations.py leads to it from the older ones
FORMAT_RECORD = f"{STATE}/format.json"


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
        with open(path, "rb", buffering=0) as file:
            return parse(file.read(), **fields)
    except FileNotFoundError:
        return None


def is_damaged(path: str | Path, **fields: type) -> bool:
    """Return whether a file exists, but does not hold a record with these fields."""
    return os.path.exists(path) and load(path, **fields) is None


def stored_format(text: str | None) -> int:
    """Return the format of a node's records, given the text of FORMAT_RECORD. Formats 1 and 2 had none."""
    return int((parse(text, format=int) or {"format": 1})["format"])


def newer_format(text: str | None) -> list[str]:
    """Return a message if the text of FORMAT_RECORD names a newer format than this formula knows."""
    if (stored := stored_format(text)) <= FORMAT:
        return []
    return [
        f"A newer formula has managed this node: its records in {STATE} have format {stored}, and this "
        f"formula knows the formats up to {FORMAT}. Nothing was changed. Install the newer formula again."
    ]

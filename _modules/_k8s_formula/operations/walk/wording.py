"""Shortens the lists of names in the plan of a walk."""

from __future__ import annotations

from typing import Iterable

_MOST_NAMES = 20


def listed(names: Iterable[str]) -> str:
    """Return the first names with commas between them, and how many others there are."""
    every = list(names)
    rest = f" and {len(every) - _MOST_NAMES} more" if len(every) > _MOST_NAMES else ""
    return ", ".join(every[:_MOST_NAMES]) + rest

"""Reads the file modes of volumes in objects from the pillar, where Salt has turned 0400 into 400."""

from __future__ import annotations

import re
from typing import Any, Iterator

from _k8s_formula.core.parts import Object

_MODE_FIELD = re.compile(
    r"(?i).*volumes:(.*:)?(secret|configMap|projected|downwardAPI):(defaultMode|items:\d+:mode)"
)
# As decimal numbers, these would give the group or others a right that the owner lacks, or are above 0777.
# 500 is 0764, which is far less likely to be meant than 0500.
_MEANT_AS_OCTAL = re.compile("400|404|440|444|500|5[4-7][0-7]|[67][0-7][0-7]")


def with_numbers(item: Object) -> Object:
    """Turn each mode that is text, such as '0400' or 0o400, into its number. Return the same object."""
    for _, holder, name in _modes(item, ""):
        if isinstance(holder[name], str) and (octal := re.fullmatch("0[oO]?([0-7]{1,4})", holder[name])):
            holder[name] = int(octal[1], 8)
    return item


def mistakes(item: Object) -> Iterator[tuple[str, str]]:
    """Yield the path of each mode that was meant as octal but read as decimal, and a message about it."""
    for path, holder, name in _modes(item, ""):
        mode = holder[name]
        if isinstance(mode, int) and _MEANT_AS_OCTAL.fullmatch(str(mode)):
            cause = (
                f"is the decimal number {mode}, which is mode 0{mode:o}, because Salt drops a leading zero"
            )
            yield path, f"{cause}; write the mode in quotes, as '0{mode}', or as {int(str(mode), 8)}"


def _modes(value: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """Yield the path of each mode below `value`, the map that holds it, and its key in that map."""
    for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, (dict, list)):
            yield from _modes(inner, f"{path}{name}:")
        elif name in ("defaultMode", "mode") and _MODE_FIELD.fullmatch(f"{path}{name}"):
            yield f"{path}{name}", value, name

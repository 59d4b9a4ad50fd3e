"""Durations as Go writes them."""

from __future__ import annotations

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds(duration: str) -> float:
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall("([0-9.]+)(ms|s|m|h)", duration))

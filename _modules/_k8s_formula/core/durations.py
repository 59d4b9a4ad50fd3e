"""Reads durations in the notation of Go, such as 1h30m."""

from __future__ import annotations

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds(duration: str) -> float:
    """Return the length of a duration in seconds."""
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall("([0-9.]+)(ms|s|m|h)", duration))

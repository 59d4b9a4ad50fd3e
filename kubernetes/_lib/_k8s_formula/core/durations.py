"""Reads durations in the notation of Go, such as 1h30m, and the timestamps of the Kubernetes API."""

from __future__ import annotations

import datetime
import re

_SECONDS = {"us": 0.000001, "ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds(duration: str) -> float:
    """Return the length of a duration in seconds."""
    return sum(
        float(count) * _SECONDS[unit] for count, unit in re.findall("([0-9.]+)(us|ms|s|m|h)", duration)
    )


def since_epoch(timestamp: str | None) -> float:
    """Return the seconds from the epoch to a timestamp of the Kubernetes API, or 0 if there is none."""
    return datetime.datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp() if timestamp else 0

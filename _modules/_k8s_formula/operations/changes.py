"""The types in which a step learns what its state run has changed, and reports its own changes."""

from __future__ import annotations

from typing import Dict, TypedDict

Changes = Dict[str, object]  # the "changes" of a state's result


class StateSummary(TypedDict):
    """An earlier state of the same run that changed something, would change something, or failed."""

    name: str
    failed: bool
    tag: str  # Salt's key for the state's result, which contains the state ID

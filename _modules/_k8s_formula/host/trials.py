"""Records that a unit was restarted and has yet to prove that it works.

The record is written before the restart, so the next run takes over the trial from a run that was killed.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple, Sequence

from _k8s_formula.core import disk, records
from _k8s_formula.core.paths import STATE


class Trial(NamedTuple):
    """How well a unit worked before its restart. No more than that is asked of it afterwards."""

    was_ready: bool
    checks: Sequence[str]  # the names of the checks of its work that it passed
    # While this is true, it is not known which files the unit's process has read.
    restarting: bool = True


def of(unit: str) -> Trial | None:
    """Return the unfinished trial of a unit, if it has one."""
    record = records.load(_path(unit), was_ready=bool, checks=list, restarting=bool)
    return Trial(*(record[field] for field in Trial._fields)) if record else None


def record(unit: str, trial: Trial) -> None:
    """Record the trial of a unit."""
    disk.write(_path(unit), json.dumps(trial._asdict()))


def end(unit: str) -> None:
    """Delete the record of a unit's trial."""
    Path(_path(unit)).unlink(missing_ok=True)


def _path(unit: str) -> str:
    return f"{STATE}/trials/{unit}.json"

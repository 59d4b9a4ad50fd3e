"""Finds the lines of a unit's journal that say why the unit does not work."""

from __future__ import annotations

import re
from typing import Sequence

from _k8s_formula.core import programs

_SHOWN_LINES = 12
_SEARCHED_LINES = 1000
_START = re.compile(r"Start(ed|ing) ")
_EXIT = re.compile(r"(Main|Control) process exited")
# How Go programs announce their end. A usage text or a stack trace may follow.
_FATAL = re.compile(r'^(Error: |panic: |F[0-9]{4} |flag provided)|"level":"(fatal|panic)"|"command failed"')


def end(unit: str) -> str:
    """Return the last lines of a unit's journal."""
    return _joined(_read(unit, _SHOWN_LINES))


def last_failure(unit: str) -> str:
    """Return what a unit's program said when it last exited, although it may have started again since."""
    lines = _read(unit, _SEARCHED_LINES)
    exits = [index for index, line in enumerate(lines) if _EXIT.search(line)]
    lines = lines[: exits[-1] + 1] if exits else lines
    starts = [index for index, line in enumerate(lines) if _START.match(line)]
    lines = lines[starts[-1] + 1 :] if starts else lines
    fatal = [line for line in lines[:-_SHOWN_LINES] if _FATAL.search(line)]
    return _joined([*fatal[:1], *lines[-_SHOWN_LINES:]])


def _read(unit: str, count: int) -> list[str]:
    command = ["journalctl", "--unit", unit, "--lines", str(count), "--output", "cat", "--no-pager"]
    return programs.run(*command, check=False).stdout.splitlines()


def _joined(lines: Sequence[str]) -> str:
    return "\n".join(line[:400] for line in lines)

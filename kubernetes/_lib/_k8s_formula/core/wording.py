"""Shortens lists, times and long messages, so that a plan or a summary fits on one screen."""

from __future__ import annotations

from typing import Iterable, Sequence


def listed(names: Iterable[str], most: int = 6) -> str:
    """Return the first names with commas between them, and how many others there are."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 step" or "9 steps"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def elapsed(seconds: float) -> str:
    """Return a length of time, such as 45s, 3m12s or 2h05m."""
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a line for each row, with the cells in columns."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]


def shortened(lines: Sequence[str], first: int, last: int) -> list[str]:
    """Return the first and the last lines, and how many are left out between them."""
    hidden = len(lines) - first - last
    return (
        list(lines) if hidden < 2 else [*lines[:first], f"({hidden} more lines)", *lines[len(lines) - last :]]
    )

"""Waits for something to happen, up to a time limit."""

from __future__ import annotations

import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Iterable, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Error = TypeVar("_Error", bound=Exception)


def until(condition: Callable[[], _Result], seconds: float, pause: float = 0.2) -> _Result:
    """Call `condition` until it returns something true or the time is up, and return its last result.

    It is called at least once. The pauses vary around `pause`, so that two nodes do not stay in step.
    """
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(pause * random.uniform(0.5, 1.5))
    return result


def retry(
    action: Callable[[], _Result],
    on: type[_Error] | tuple[type[_Error], ...],
    seconds: float,
    pause: float = 0.2,
    *,
    only_if: Callable[[_Error], object] = lambda error: True,
) -> _Result:
    """Call `action` until it no longer raises `on`, and return its result.

    An error is raised once the time is up, or at once if `only_if` returns something false for it.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except on as error:
            if not only_if(error) or time.monotonic() >= deadline:
                raise
        time.sleep(pause * random.uniform(0.5, 1.5))


def side_by_side(ask: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[tuple[_Item, _Result]]:
    """Return each item with its answer, in any order. One answer is read while a server works on another."""
    pending = iter(list(items))
    with ThreadPoolExecutor(1) as pool:  # More threads take memory, and are no quicker.
        helped = pool.submit(lambda: [(item, ask(item)) for item in pending])
        return [(item, ask(item)) for item in pending] + helped.result()


def sleep(seconds: float) -> None:
    """Wait for a time that a server has asked for. Use `until` for anything that can be observed."""
    time.sleep(seconds)


def quiet(text: str) -> None:
    """Discard a progress message. This is the default of the functions that can report their progress."""

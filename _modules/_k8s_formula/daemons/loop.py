"""The main loop of the reconciler and the node agent."""

from __future__ import annotations

import json
import logging
import sys
import threading
from typing import Callable, Iterable, NamedTuple, Optional

from _k8s_formula.api.client import ApiError
from _k8s_formula.core.parts import Object

log = logging.getLogger(__name__)


class Task(NamedTuple):
    """`step` runs at the start, when `wake` is set, and after the seconds that it returns, if any."""

    name: str
    step: Callable[[], Optional[float]]  # noqa: UP045
    wake: threading.Event


def serve(jobs: Callable[[Object], Iterable[Task]]) -> None:
    """Run the jobs for the configuration file on the command line, until the process is stopped."""
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} CONFIGURATION.json")
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    with open(sys.argv[1], encoding="utf-8") as file:
        config = json.load(file)
    for job in list(jobs(config)):
        threading.Thread(target=_repeat, args=(job,), name=job.name, daemon=True).start()
    threading.Event().wait()


def _repeat(job: Task) -> None:
    failures, reported = 0, ""
    while True:
        job.wake.clear()
        try:
            pause = job.step()
            failures, reported = 0, ""
        except Exception as error:  # neither an outage nor bad input may end a job
            if str(error) != reported:
                reported = str(error)
                log.error("%s: %s", job.name, reported, exc_info=not isinstance(error, (ApiError, OSError)))
            failures += 1
            pause = min(0.2 * failures, 10)
        job.wake.wait(pause)

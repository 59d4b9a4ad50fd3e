"""Publishes jobs to the minions, and waits for their answers.

Salt's own client cannot pass on what a job says while it runs, so this reads the event bus itself.
"""

from __future__ import annotations

import re
import time
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import salt.client
import salt.exceptions
import salt.utils.args
import salt.utils.event

from _k8s_formula.core import waiting
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.wording import listed
from _k8s_formula.operations.changes import PROGRESS_TAG

SILENT = "its minion does not answer"
DROPPED = "its minion no longer runs the job, and may have restarted"
_FIRST_PROBE_SECONDS = 5
_PROBE_SECONDS = 10
_BUSY = re.compile(r'The function "state\.\w+" is running as PID')
_BUSY_SECONDS = 3600
_BUSY_PAUSE_SECONDS = 3

Listener = Callable[[str], None]  # is called about twice a second, with what a minion has said or with ""


class Answers(NamedTuple):
    """What the minions have returned, and why the others have not."""

    returned: dict[str, Any]
    lost: dict[str, str]


class Minions:
    """The minions of this salt master. They take the formula from the environment `saltenv`."""

    def __init__(self, conf_file: str, saltenv: str) -> None:
        # An orchestration changes the options in memory, such as the user, so they are read again.
        self._client = salt.client.get_local_client(conf_file)
        self.opts: dict[str, Any] = self._client.opts
        self._events = salt.utils.event.get_master_event(self.opts, self.opts["sock_dir"], listen=True)
        self._saltenv = saltenv

    def close(self) -> None:
        """Close the connections to the salt master."""
        self._events.destroy()
        self._client.destroy()

    def fire(self, tag: str, data: Mapping[str, Any]) -> None:
        """Put an event on the salt master's bus."""
        self._events.fire_event(dict(data), tag)

    def apply(
        self,
        minions: Sequence[str],
        sls: Sequence[str],
        step: Mapping[str, Any],
        listener: Listener,
        *,
        test: bool,
        patience: float = 0,
        concurrent: bool = False,
    ) -> Answers:
        """Apply states with `step` in the inline pillar. They wait for other runs, unless `concurrent`.

        Salt's own queue would leave a job behind when the operation ends, and two jobs in it can wait for
        each other. So a job that meets another run is sent again from here.
        """
        arguments = {
            "mods": ",".join(sls),
            "test": test,
            "pillar": {"kubernetes_step": step},
            "concurrent": concurrent,
            "queue": False,
            **({} if self._saltenv == "base" else {"saltenv": self._saltenv}),
        }
        answers, busy = Answers({}, {}), list(minions)

        def is_over() -> bool:
            new = self.call(busy, "state.sls", arguments, listener, patience)
            answers.returned.update(new.returned)
            answers.lost.update(new.lost)
            busy[:] = [
                name
                for name, run in new.returned.items()
                if isinstance(run, list) and _BUSY.search(" ".join(map(str, run)))
            ]
            listener(f"waiting for another state run on {listed(busy, 3)}" if busy else "")
            return not busy

        waiting.until(is_over, _BUSY_SECONDS, _BUSY_PAUSE_SECONDS)
        return answers

    def call(
        self,
        target: str | Sequence[str],
        function: str,
        arguments: Mapping[str, Any],
        listener: Listener,
        patience: float = 0,
    ) -> Answers:
        """Call a function on a list of minions, or on those that a compound target matches.

        A minion counts as lost when it has not said that it runs the job for `patience` seconds, or for
        the salt master's gather_job_timeout if that is longer.
        """
        if not target:
            return Answers({}, {})
        jid, expected = self._publish(target, function, salt.utils.args.condition_input([], dict(arguments)))
        job = _Job(jid, expected if isinstance(target, str) else target)
        patience = max(patience, self.opts["gather_job_timeout"])
        next_probe = time.monotonic() + _FIRST_PROBE_SECONDS
        # The minions behind a syndic are not known until they answer.
        earliest_end = time.monotonic() + (self.opts["syndic_wait"] if self.opts["order_masters"] else 0)
        while job.pending or (isinstance(target, str) and time.monotonic() < earliest_end):
            event = self._events.get_event(wait=0.5, full=True, auto_reconnect=True)
            listener(job.take(event["tag"], event["data"]) if event else "")
            job.give_up_after(patience)
            if job.pending and time.monotonic() > next_probe:
                job.probed(self._publish(sorted(job.pending), "saltutil.find_job", [jid])[0])
                next_probe = time.monotonic() + _PROBE_SECONDS
        return Answers(dict(sorted(job.returned.items())), dict(sorted(job.lost.items())))

    def _publish(self, target: str | Sequence[str], function: str, arguments: Any) -> tuple[str, list[str]]:
        kind = "glob" if target == "*" else "compound" if isinstance(target, str) else "list"
        target = target if isinstance(target, str) else list(target)
        try:
            published = self._client.pub(target, function, arguments, kind) or {}
        except salt.exceptions.SaltException as error:
            raise FormulaError(f"The salt master could not publish a job: {error}") from None
        return published.get("jid") or "", published.get("minions") or []


class _Job:
    """Keeps track of the minions that still owe an answer to one job."""

    def __init__(self, jid: str, minions: Sequence[str]) -> None:
        self.jid = jid
        self.pending = set(minions)
        self.returned: dict[str, Any] = {}
        self.lost: dict[str, str] = {}
        self._probes: set[str] = set()
        self._asked: dict[str, float] = {}  # since when each minion has left a probe unanswered
        self._without_job: set[str] = set()

    def probed(self, jid: str) -> None:
        """Note that the pending minions have been asked whether they still run the job."""
        self._probes.add(jid)
        for minion in self.pending:
            self._asked.setdefault(minion, time.monotonic())

    def give_up_after(self, patience: float) -> None:
        """Stop waiting for the minions that have left a probe unanswered for that long."""
        # The oldest entry comes first, so a thousand minions are not looked at for each event.
        while self._asked and time.monotonic() - next(iter(self._asked.values())) > patience:
            self._lose(next(iter(self._asked)), SILENT)

    def take(self, tag: str, data: Any) -> str:
        """Take note of an event. Return what it says of the job's progress, or ""."""
        minion = data.get("id") if isinstance(data, dict) else None
        if not isinstance(minion, str):
            return ""
        if tag == f"salt/job/{self.jid}/ret/{minion}":
            self.returned[minion] = data.get("return")
            self.lost.pop(minion, None)
            self._end(minion)
        elif minion in self.pending and tag == PROGRESS_TAG and isinstance(data.get("data"), dict):
            return str(data["data"].get("text"))
        elif minion in self.pending and data.get("jid") in self._probes and "/ret/" in tag:
            self._take_probe(minion, has_job=bool(data.get("return")))
        return ""

    def _take_probe(self, minion: str, *, has_job: bool) -> None:
        self._asked.pop(minion, None)
        if has_job:
            self._without_job.discard(minion)
        elif minion in self._without_job:
            self._lose(minion, DROPPED)
        else:  # Once is not enough, because the job may not have begun, or its answer may be on the way.
            self._without_job.add(minion)

    def _lose(self, minion: str, cause: str) -> None:
        self.lost[minion] = cause
        self._end(minion)

    def _end(self, minion: str) -> None:
        self.pending.discard(minion)
        self._asked.pop(minion, None)

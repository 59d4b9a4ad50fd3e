"""Runs any operation: it locks the cluster, asks the nodes, has the steps planned, and takes them."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import threading
import time
import traceback
from typing import Any, Iterator, Mapping, Sequence

import salt.utils.jid

from _k8s_formula.core import waiting
from _k8s_formula.core.errors import EXPECTED, FormulaError, Refused, refuse_if_any
from _k8s_formula.core.wording import counted, listed
from _k8s_formula.operations.steps import publish
from _k8s_formula.runner import clusters, discovery, journal, options, outcome, states
from _k8s_formula.runner.clusters import Cluster
from _k8s_formula.runner.journal import Journal, Locked, Record
from _k8s_formula.runner.minions import Answers, Minions
from _k8s_formula.runner.outcome import Outcome
from _k8s_formula.runner.plan import (
    Discovered,
    Job,
    LocalJob,
    Operation,
    Plan,
    RefreshJob,
    StateJob,
    Step,
    request,
)
from _k8s_formula.runner.progress import Progress

_PATIENCE_SECONDS = 60  # A node that restarts its runtime or its network may be slow to answer.
_LOCK_WAIT_SECONDS = 4 * 3600
_REPEAT_PAUSE_SECONDS = 3
# A run continues an interrupted one if it differs from it in no other options.
_PACE = ("cluster", "test", "confirm", "timeout", "drain", "force", "batch", "attempts")


class _Lost(FormulaError):
    """A minion has stopped answering, so its job may still be running."""


class _Stopped(BaseException):
    """The user has asked the run to end."""


class Run:
    """One run of an operation. `given` are the options as the user has typed them."""

    def __init__(
        self,
        operation: Operation[Any, Any],
        given: Mapping[str, Any],
        minions: Minions,
        log: Journal,
        user: str,
    ) -> None:
        self._operation, self._given, self._minions, self._journal = operation, given, minions, log
        run = salt.utils.jid.gen_jid({"unique_jid": True})
        words = [f"{name}={_typed(value)}" for name, value in given.items() if name.lower() != "test"]
        self._record: Record = {
            "id": run,
            "operation": operation.name,
            "command": shlex.join(["salt-run", f"k8s.{operation.name}", *sorted(words)]),
            "user": user,
            "began": time.time(),
            "cluster": "",
            "keys": [],
            "histories": [],
            "result": journal.RUNNING,
            "work": "",
            "step": "asking the nodes",
            "finished": [],
        }
        self._progress = Progress(log.log_path(run), minions.opts)
        self._outcome = Outcome(operation.name)
        self._allowed = {"adopting": operation.adopts, "moves": operation.moves}  # to the states of its jobs
        self._stop_asked = self._stop_at_once = self._stop_announced = False
        self._has_lock = self._has_begun = False
        self._scraped: list[str] = []  # the masters that serve metrics

    def carry_out(self) -> dict[str, Any]:
        """Run the operation, and return its result. No error is raised."""
        result = self._outcome
        with self._catching_signals(), contextlib.ExitStack() as lock:
            try:
                self._run(lock)
            except _Stopped as stop:
                result.result, result.cause = outcome.STOPPED, str(stop)
            except Exception as error:  # Salt would report some errors with the exit status 0.
                result.result = outcome.FAILED if self._has_begun else outcome.REFUSED
                result.cause = str(error) if isinstance(error, EXPECTED) else f"An internal error: {error!r}"
                self._progress.log(result.cause if isinstance(error, EXPECTED) else traceback.format_exc())
            return self._end()

    def _run(self, lock: contextlib.ExitStack) -> None:
        operation, result = self._operation, self._outcome
        chosen = options.read(operation.options, self._given)
        result.test = chosen.test
        self._record["work"] = json.dumps(
            [operation.name, {name: chosen[name] for name in chosen if name not in _PACE}]
        )
        self._progress.begin("Looking for the cluster")
        target = operation.target(chosen)
        found = discovery.find(self._minions, target, self._hear)
        cluster = operation.choose(found, chosen)
        result.cluster = self._record["cluster"] = cluster.name
        self._record["keys"] = cluster.keys
        self._record["histories"] = cluster.histories
        self._lock(lock)
        if operation.minds_other_clusters and target != "*":
            found = discovery.find(self._minions, "*", self._hear)
        if not chosen.test:
            operation.prepare(chosen)
        nodes = self._ask(cluster)
        clusters.require_distinct_names(nodes)
        masters: Sequence[Mapping[str, Any]] = cluster.masters
        self._scraped = [
            each["minion"] for each in masters if each.get("metrics") and each["minion"] not in cluster.silent
        ]
        own = {node["minion"] for node in cluster.nodes}
        others = [each for each in found if own.isdisjoint(node["minion"] for node in each.nodes)]
        self._record["finished"] = self._journal.finished_before(self._record)
        plan = result.plan = operation.plan(
            nodes, chosen, Discovered(cluster, others, list(self._record["finished"]))
        )
        self._check(plan)
        if plan.steps and not (chosen.confirm or chosen.test) and (plan.confirm or "confirm" in chosen.given):
            raise Refused(f"{plan.confirm or 'The option confirm is false.'} To go ahead, add confirm=True.")
        if not chosen.test:
            self._take_steps(plan)
        result.result = (
            outcome.FAILED if plan.unfinished else outcome.PLANNED if chosen.test else outcome.DONE
        )
        result.cause = "\n".join(plan.unfinished)

    def _lock(self, lock: contextlib.ExitStack) -> None:
        awaited: set[str] = set()

        def take() -> None:
            if self._outcome.test:
                self._journal.require_unlocked(self._record["keys"])
            else:
                lock.enter_context(self._journal.lock(self._record))
                self._has_lock = True

        def wait(error: Locked) -> bool:
            self._hear("waiting for another operation to end")
            awaited.add(error.run)
            return True

        if self._operation.when_locked == "wait":
            waiting.retry(take, Locked, _LOCK_WAIT_SECONDS, pause=2, only_if=wait)
            for record in self._journal.records():
                if record["id"] in awaited and record["result"] != outcome.DONE:
                    raise Refused(f"The operation before this one did not finish: {journal.describe(record)}")
        elif self._operation.when_locked == "refuse":
            take()

    def _ask(self, cluster: Cluster) -> list[Any]:
        """Return the descriptions of the nodes. The minions that give none are added to `cluster.silent`."""
        operation = self._operation
        involved = [node["minion"] for node in (cluster.masters if operation.masters_only else cluster.nodes)]

        def require_answers() -> None:
            causes = [
                f"{minion}: {cluster.silent[minion]}" for minion in involved if minion in cluster.silent
            ]
            advice = "Repair these minions, or leave them out with the option target."
            refuse_if_any([*causes, advice] if causes and not operation.tolerates_silence else [])

        require_answers()
        asked = [minion for minion in involved if minion not in cluster.silent]
        self._progress.begin(f"Asking {counted(len(asked), 'node')} of the cluster {cluster.name}")
        if not self._outcome.test:
            discovery.refresh(self._minions, asked, self._hear)
        runs = discovery.ask(
            self._minions, asked, operation.question, self._hear, sls=operation.rehearsed, **self._allowed
        )
        answers, failed = discovery.answers_of(runs)
        if self._outcome.test:
            self._progress.log_returns(
                {name: states.without_request(run) for name, run in runs.returned.items()}
            )
        cluster.silent.update(failed)
        require_answers()
        return [answers[minion] for minion in asked if minion in answers]

    def _check(self, plan: Plan) -> None:
        outcome.collect(self._outcome.found, plan.notes)
        refusals = []
        for job in plan.checks:
            self._progress.begin(job.title.capitalize(), aloud=False)
            try:
                outcome.collect(self._outcome.found, self._do(job))
            except EXPECTED as error:
                refusals.append(str(error))
        refuse_if_any(list(dict.fromkeys(refusals)))

    def _take_steps(self, plan: Plan) -> None:
        for line in outcome.note_lines(self._outcome.found) if plan.steps else ():
            self._progress.say(line)
        for number, step in enumerate(plan.steps, 1):
            if self._must_stop():
                raise _Stopped
            if not self._has_begun:
                self._has_begun = True
                self._fire("start", steps=len(plan.steps))
                self._publish()
            self._take(step, number, len(plan.steps))
            self._outcome.done = number
            self._record["finished"] += step.nodes
            self._save()

    def _take(self, step: Step, number: int, total: int) -> None:
        subject = f"[{number}/{total}] {listed(step.nodes, 3)}{f' ({step.phase})' if step.phase else ''}"
        deferred: list[Exception] = []
        for job in step.jobs:
            line = self._record["step"] = f"{subject}: {job.title}"
            self._progress.begin(line)
            self._save()
            self._fire("step", number=number, steps=total, nodes=list(step.nodes), title=job.title)
            try:
                outcome.collect(self._outcome.notes, self._do(job))
            except Exception as error:
                self._outcome.at = self._outcome.at or line
                if isinstance(job, StateJob) and job.defers_failure:
                    deferred.append(error)
                    continue
                if not isinstance(error, _Lost):
                    self._undo(step, subject)
                elif step.undo:
                    left = f"{listed(step.nodes)} may still run the job, so this step was not undone."
                    outcome.collect(self._outcome.notes, {"Now": left})
                raise (deferred or [error])[0] from None
            if isinstance(job, StateJob) and job.interruptible and self._must_stop():
                self._undo(step, subject)
                raise _Stopped
        if deferred:
            raise deferred[0]

    def _undo(self, step: Step, subject: str) -> None:
        for job in step.undo:
            self._progress.begin(f"{subject}: {job.title}")
            try:
                outcome.collect(self._outcome.notes, self._do(job._replace(reports=True)))
            except EXPECTED as error:
                cause = str(error).partition("\n")[0]
                outcome.collect(self._outcome.notes, {"Warning": f"{job.title} has failed too: {cause}"})
                return
        outcome.collect(self._outcome.notes, {"Now": step.undone})

    def _do(self, job: Job) -> Mapping[str, object]:
        """Run a job. Return what the user is to be shown, or raise the first cause of its failure."""
        if isinstance(job, LocalJob):
            return job.work()
        if isinstance(job, RefreshJob):  # A node that misses this fails the next job that needs it.
            discovery.refresh(self._minions, job.minions, self._hear)
            return {}
        if not job.repeat_for:
            return self._apply(job, _PATIENCE_SECONDS)
        return waiting.retry(lambda: self._apply(job, 0), FormulaError, job.repeat_for, _REPEAT_PAUSE_SECONDS)

    def _apply(self, job: StateJob, patience: float) -> Mapping[str, object]:
        step = states.step_pillar(job.request, waypoint=job.waypoint, **self._allowed)
        sls = [*job.sls, *([states.STEP_SLS] if job.request else [])]
        answers = self._minions.apply(job.minions, sls, step, self._hear, test=False, patience=patience)
        self._require_success(answers)
        shown: dict[str, list[str]] = {}
        for run in answers.returned.values() if job.reports else ():
            outcome.collect(shown, states.of_request(run) or {})
        for line in outcome.note_lines(shown) if job.announces else ():
            self._progress.say(line)
        return shown

    def _require_success(self, answers: Answers) -> None:
        causes = {name: cause for name, run in answers.returned.items() if (cause := states.first_cause(run))}
        self._progress.log_returns(answers.returned)
        failed = {**causes, **answers.lost}
        if not failed:
            return
        minion, *rest = failed
        # A check speaks of the whole cluster, so it does not matter which master has made it.
        text = failed[minion] if minion in causes and not self._has_begun else f"{minion}: {failed[minion]}"
        text += f"\nThe job has also failed on {listed(rest)}." if rest else ""
        raise _Lost(text) if answers.lost else FormulaError(text)

    def _hear(self, news: str) -> None:
        """Pass on what a job says, and notice a request to stop."""
        if self._stop_at_once and self._has_begun:
            raise _Stopped("Its last job may still be running, and a node may still be cordoned.")
        if self._must_stop() and not self._has_begun:
            raise _Stopped
        if self._stop_asked and not self._stop_announced:
            self._stop_announced = True
            self._progress.say("The run will stop after this step. Ctrl-C now ends it at once.")
        self._progress.hear(news)

    def _must_stop(self) -> bool:
        self._stop_asked = self._stop_asked or self._journal.must_stop(self._record["id"])
        return self._stop_asked

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def handle(number: int, frame: object) -> None:
            self._stop_at_once = self._stop_asked and number == signal.SIGINT
            self._stop_asked = True

        is_main = threading.current_thread() is threading.main_thread()  # A reactor uses other threads.
        caught = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
        before = {
            each: signal.signal(each, handle) for each in caught if signal.getsignal(each) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _end(self) -> dict[str, Any]:
        result = self._outcome
        result.seconds = time.time() - self._record["began"]
        result.log = (
            self._progress.log_path if os.path.exists(self._progress.log_path) and result.cluster else None
        )
        data = result.data()
        for heading, items in data["notes"].items():
            self._progress.log("\n  ".join([f"{heading}:", *items]))
        self._progress.log(data["summary"])
        self._record["result"] = result.result
        if self._has_begun or result.result == outcome.DONE:
            self._save()
            self._publish()
        else:
            self._journal.forget(self._record["id"])
        self._journal.tidy()
        if not result.test:
            self._fire("end", result=result.result, cause=data["cause"])
        return data

    def _save(self) -> None:
        if self._has_lock:
            with contextlib.suppress(OSError):  # A full disk must not leave a node half changed.
                self._journal.save(self._record)

    def _publish(self) -> None:
        """Tell the cluster how the run stands, for its metrics. No failure of that concerns the run."""
        if self._scraped and self._has_lock and not self._stop_at_once:
            asked = request(publish, operation=self._record["operation"], result=self._record["result"])
            step = states.step_pillar(asked)
            with contextlib.suppress(*EXPECTED):
                self._minions.apply(
                    self._scraped, [states.STEP_SLS], step, waiting.quiet, test=False, concurrent=True
                )

    def _fire(self, kind: str, **data: Any) -> None:
        record = self._record
        common = {"operation": record["operation"], "cluster": record["cluster"], "user": record["user"]}
        self._minions.fire(f"kubernetes/operation/{record['id']}/{kind}", {**common, **data})


def _typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)

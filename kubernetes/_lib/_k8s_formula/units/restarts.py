"""Restarts the units of one state run so that a green run means a working node.

A unit that has run before is on trial after a restart. If one fails its trial, all the units of the run go
back to the files with which they last worked, because the cause may be in any of them, and because half of a
change, such as one program of a new release, has never been tried. The run then changes no further unit.
"""

from __future__ import annotations

import contextlib
from typing import Callable, Iterator, Mapping, Sequence

from _k8s_formula import migrations
from _k8s_formula.core import durations
from _k8s_formula.core.errors import EXPECTED, FormulaError, Refused
from _k8s_formula.core.parts import Part, Unit
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import probes, running, systemd, trials, undo, working
from _k8s_formula.units.systemd import Crashing, NotReady, UnitError
from _k8s_formula.units.taking_turns import Turns
from _k8s_formula.units.trials import Trial
from _k8s_formula.units.working import Kept

_ETCD, _API_SERVER = "etcd", "kube-apiserver"
_START_SECONDS = 120
_DOUBTFUL_START_SECONDS = 15


class Restarts:
    """The restarts of one state run. `parts` returns the parts of the run, in the order of plan.PARTS."""

    def __init__(self, node: Node, parts: Callable[[], Sequence[Part]]) -> None:
        self.node = node
        self.turns = Turns(node)
        self.undone: dict[str, list[str]] = {}
        self._parts = parts
        self._has_begun = False
        self._halted = False
        self._api_server_is_paused = False
        self._on_trial: dict[str, Trial] = {}
        self._kept: dict[str, Mapping[str, str] | None] = {}

    def before_files(self, name: str, part: Part, leftovers: Mapping[str, str]) -> None:
        """Prepare for the change of a part's files, or refuse it. `leftovers` is what will be pruned."""
        if not self._has_begun:
            self._has_begun = True
            self._keep_what_works()
        if self._halted or self.turns.apply:
            retiring = [Unit(unit) for unit, action in leftovers.items() if action == "stopped"]
            changing = [
                unit for unit in part.units if self._is_known(unit) and self._would_change(unit, part)
            ]
            for unit in (*retiring, *changing):
                with self._stopping_if_refused():
                    self._require_no_failure(unit)
                    if systemd.is_ready(unit):
                        self.turns.take()
        if leftovers:
            trials.record_pruned(name, leftovers)

    def changes(self, unit: Unit, pending: Sequence[str], status: Mapping[str, str] | None) -> dict[str, str]:
        """Return what must be done to a unit. The arguments are those of `systemd.changes`."""
        if unit.name == _API_SERVER and self._api_server_is_paused:
            as_before = {**systemd.statuses([unit])[unit.name], "ActiveState": "active"}
            for_etcd = {"service": "restarted", "because of": "the restart of etcd"}
            return {**for_etcd, **systemd.changes(unit, pending, as_before)}
        found, trial = systemd.changes(unit, pending, status), trials.of(unit.name)
        if trial and trial.restarting and found.get("service", "reloaded") == "reloaded":
            found.update({"service": "restarted", "because of": "a restart that was interrupted"})
        return found

    def rehearse(self, unit: Unit, changes: Mapping[str, str]) -> None:
        """Note in a dry run how the changes of a unit would affect a later one."""
        self._api_server_is_paused |= self._must_pause_api_server(unit, changes)

    def run(self, unit: Unit, changes: Mapping[str, str]) -> None:
        """Carry out the changes of a unit. etcd and the API server must be ready before the run goes on."""
        for file in (file for part in self._parts() for file in part.files):
            if file.settings and file.path in unit.reads:
                running.remember(unit.name, file, lambda: working.digests(unit))
        trial = trials.of(unit.name)
        if "service" not in changes or not (trial or self._needs_trial(unit, changes)):
            systemd.run(unit, changes)
        else:
            trial = self._begin_trial(unit, changes)
            with self._undoing_if_failed():
                self._restart(unit, changes, trial)
        if trial:
            self._on_trial[unit.name] = trial
            if unit.name in (_ETCD, _API_SERVER):
                with self._undoing_if_failed():
                    self._wait_for_start(unit, trial)

    def prove(self, units: Sequence[Unit], timeout: float, known: Mapping[str, Mapping[str, str]]) -> None:
        """Wait until the units are ready and those on trial have passed it, and keep their files.

        `known` holds those entries of `systemd.statuses` that are still current.
        """
        tried = [unit for unit in self._units() if unit.name in self._on_trial]
        with self._undoing_if_failed():
            self._resume_api_server()  # A failure may have kept its own state from doing that.
            systemd.wait_until_ready(tried, timeout)
            checks = {name: trial.checks for name, trial in self._on_trial.items()}
            probes.watch(self.node, tried, checks, durations.seconds(self.node.common.min_ready_time))
        for unit in tried:
            self._pass(unit)
        self.turns.succeed()
        if not self._halted and not any(trials.of(unit.name) for unit in self._units()):
            undo.forget_retired_units()
        probes.watch_untried(self.node, [unit for unit in units if unit not in tried], timeout, known)
        for unit in units:
            if not self._is_kept(unit):
                working.keep(unit)
        self._keep_other_units()

    def _keep_other_units(self) -> None:
        """Copy the files of the working units that no part of this run lists, such as etcd's claim."""
        for unit in self._other_units():
            is_unkept = not trials.of(unit.name) and not self._is_kept(unit)
            if is_unkept and systemd.is_ready(unit) and not probes.awaits_election(self.node, unit):
                working.keep(unit)

    def _keep_what_works(self) -> None:
        """Copy the files that an older formula, a renewal or a killed run has left working."""
        self._keep_other_units()
        for unit in filter(self._is_known, self._units()):
            systemd.distrust_changed_files(migrations.without_restart(unit, self._parts()))
            trial = trials.of(unit.name)
            if (self._is_kept(unit) and not trial) or (trial and trial.restarting):
                continue
            runs_well = systemd.runs_its_files(unit) and systemd.is_ready(unit)
            if runs_well and (
                self._has_outlasted(unit, trial) if trial else not probes.awaits_election(self.node, unit)
            ):
                self._pass(unit)

    def _is_kept(self, unit: Unit) -> bool:
        """Return whether the copy is that of the unit's last start. A run reads a current copy only once."""
        started = systemd.recorded(unit)
        if self._kept.get(unit.name) != started:
            self._kept[unit.name] = working.started_with(unit.name)
        return self._kept[unit.name] == started

    def _has_outlasted(self, unit: Unit, trial: Trial) -> bool:
        status = systemd.statuses([unit])[unit.name]
        if systemd.uptime(status) < durations.seconds(self.node.common.min_ready_time):
            return False
        return not probes.work_fault(self.node, unit.name, trial.checks, systemd.start_time(status))

    def _needs_trial(self, unit: Unit, changes: Mapping[str, str]) -> bool:
        if changes["service"] == "started":
            return bool(working.changed(working.files(unit.name)))
        return self._is_known(unit)

    def _begin_trial(self, unit: Unit, changes: Mapping[str, str]) -> Trial:
        is_paused = unit.name == _API_SERVER and self._api_server_is_paused
        if is_paused or systemd.is_ready(unit):
            with self._stopping_if_refused():
                if not is_paused:
                    self._require_no_failure(unit)
                self.turns.begin_restart(unit.name, working.digest_of_change(unit))
        if self._must_pause_api_server(unit, changes):
            # It asks only this etcd member, so its requests would fail. A shutdown sends them elsewhere.
            self._record_trial(self._unit(_API_SERVER))
            self._api_server_is_paused = True
        return self._record_trial(unit)

    def _record_trial(self, unit: Unit) -> Trial:
        trial = trials.of(unit.name)
        if not trial or not trial.was_ready:
            is_ready = systemd.is_ready(unit)
            trial = Trial(is_ready, probes.due_checks(self.node, unit.name, is_ready))
        self._on_trial[unit.name] = trial
        trials.record(unit.name, trial._replace(restarting=True))
        return trial

    def _restart(self, unit: Unit, changes: Mapping[str, str], trial: Trial) -> None:
        if unit.name == _ETCD and self._api_server_is_paused:
            systemd.stop(_API_SERVER)
        if unit.name == _API_SERVER:
            self._api_server_is_paused = False
        systemd.run(unit, changes)
        trials.record(unit.name, trial._replace(restarting=False))

    def _resume_api_server(self) -> None:
        if self._api_server_is_paused:
            self._restart(self._unit(_API_SERVER), {"service": "started"}, self._on_trial[_API_SERVER])

    def _wait_for_start(self, unit: Unit, trial: Trial) -> None:
        try:
            systemd.wait_until_ready([unit], _START_SECONDS if trial.was_ready else _DOUBTFUL_START_SECONDS)
        except NotReady as error:  # A unit that was down may need later states, or the other masters.
            if trial.was_ready or isinstance(error, Crashing):
                raise

    def _pass(self, unit: Unit) -> None:
        working.keep(unit)
        trials.end(unit.name)
        self._on_trial.pop(unit.name, None)

    def _require_no_failure(self, unit: Unit) -> None:
        if self._halted:
            raise Refused(f"{unit.name} was left as it is, because an earlier change in this run has failed.")

    @contextlib.contextmanager
    def _stopping_if_refused(self) -> Iterator[None]:
        """If a restart may not happen, put back the files that no unit has read yet, as a reboot would."""
        try:
            yield
        except FormulaError:
            self._halted = True
            undo.revive_retired_units()
            is_paused = self._api_server_is_paused
            for unit in self._units():
                if unit.name not in self._on_trial or (is_paused and unit.name == _API_SERVER):
                    self._put_back(unit, working.files(unit.name), is_culprit=False)
            self._put_back_other_programs()
            self._resume_api_server()
            raise

    @contextlib.contextmanager
    def _undoing_if_failed(self) -> Iterator[None]:
        try:
            yield
        except UnitError as error:
            self._halted = True
            culprit = self._on_trial.get(error.unit)
            # A unit that did not work before either, and still runs, may only be waiting for the others.
            is_waiting = culprit and not (culprit.was_ready or culprit.checks) and type(error) is NotReady
            notes = [] if is_waiting else self._undo(error.unit)
            self._on_trial.clear()
            self.turns.fail(error.unit)
            raise FormulaError("\n".join([str(error), *notes])) from None

    def _undo(self, culprit: str) -> list[str]:
        """Put back the files of all units, restart those on trial, and return sentences for the user."""
        notes, restarting = undo.revive_retired_units(), set()
        self._put_back_other_programs()
        for unit in self._units():
            # A killed run may have left a trial, and this failure keeps the unit's own state from running.
            if unit.name not in self._on_trial and (left := trials.of(unit.name)):
                self._on_trial[unit.name] = left
                restarting.update([unit.name] if left.restarting else [])
            trial, copy = self._on_trial.get(unit.name), working.files(unit.name)
            if trial and (obstacle := undo.obstacle(unit, copy)):
                notes.append(f"The change of {unit.name} was not undone, because {obstacle}.")
                continue
            if trial:
                trials.record(unit.name, trial._replace(restarting=True))
            notes += self._put_back(unit, copy, is_culprit=unit.name == culprit)
            # Another unit may have put back a file that this one reads too.
            if trial and (unit.name in (culprit, *restarting) or not systemd.runs_its_files(unit)):
                restarting.add(unit.name)
            elif trial:
                trials.record(unit.name, trial._replace(restarting=False))
        self._api_server_is_paused |= (
            self.turns.apply and _ETCD in restarting and _API_SERVER in self._on_trial
        )
        restarting.update([_API_SERVER] if self._api_server_is_paused else [])
        return notes + self._restart_again([unit for unit in self._units() if unit.name in restarting])

    def _restart_again(self, units: Sequence[Unit]) -> list[str]:
        notes, works = [], []
        checks = {name: trial.checks for name, trial in self._on_trial.items()}
        for planned in units:
            # The start must record the files that the earlier flags name, or the next copy would lack them.
            unit = planned._replace(reads=[*planned.reads, *working.files(planned.name)])
            reloads = unit.reloads and systemd.changes(unit).get("service") == "reloaded"
            try:
                self._restart(
                    unit, {"service": "reloaded" if reloads else "restarted"}, self._on_trial[unit.name]
                )
                systemd.wait_until_ready([unit], _START_SECONDS / 2)
            except EXPECTED as error:
                notes.append(undo.failure(error))
            else:
                works.append(unit)
                self._pass(unit)
        try:
            probes.watch(self.node, [] if notes else works, checks, 0)
        except UnitError as error:
            notes.append(undo.failure(error))
        names = ", ".join(unit.name for unit in works if unit.name in self.undone)
        done = f"The change was undone. These units run again with their earlier files: {names}."
        return [done, *notes] if names else notes

    def _put_back(self, unit: Unit, copy: Mapping[str, Kept], *, is_culprit: bool) -> list[str]:
        if undo.obstacle(unit, copy):
            return []
        undone = undo.put_back(unit, copy, self._parts(), is_culprit=is_culprit)
        if undone.paths:
            self.undone[unit.name] = undone.paths
        return undone.notes

    def _put_back_other_programs(self) -> None:
        for unit in self._other_units():
            if paths := undo.put_back_programs(unit):
                self.undone[unit.name] = paths

    def _must_pause_api_server(self, unit: Unit, changes: Mapping[str, str]) -> bool:
        restarts_etcd = unit.name == _ETCD and changes.get("service") == "restarted"
        return restarts_etcd and self.turns.apply and systemd.is_ready(self._unit(_API_SERVER))

    def _is_known(self, unit: Unit) -> bool:
        # A package starts containerd on a new node. These two may be those of Mirantis' formula.
        return unit.name in (_API_SERVER, "kubelet") or running.has_started(self.node.facts, unit.name)

    def _would_change(self, unit: Unit, part: Part) -> bool:
        return any(
            (self.node.facts.read(file.path) or "").split() != file.contents.split()
            for file in part.files
            if file.path in unit.reads and not file.source
        )

    def _units(self) -> list[Unit]:
        return [unit for part in self._parts() for unit in part.units]

    def _other_units(self) -> list[Unit]:
        ours = [unit.name for unit in self._units()]
        return [unit for unit in systemd.started_units() if unit.name not in ours]

    def _unit(self, name: str) -> Unit:
        return next(unit for unit in self._units() if unit.name == name)

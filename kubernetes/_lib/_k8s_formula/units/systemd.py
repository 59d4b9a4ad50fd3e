"""Starts, restarts and stops systemd units.

Each start writes a record of the files that the unit read. A unit restarts when a file differs from that
record, so a Salt run that is killed after it has changed a file does not lose the restart.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import socket
import stat
import time
import urllib.parse
from pathlib import Path
from typing import Collection, Mapping, Sequence

import requests

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import disk, http, programs, records, waiting
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.paths import STATE
from _k8s_formula.units import journal

_PROPERTIES = (
    "LoadState,ActiveState,SubState,UnitFileState,NeedDaemonReload,NRestarts,ActiveEnterTimestampMonotonic,"
    "FragmentPath"
)
_LARGEST_HASHED_BYTES = 1 << 20
_CRASH_LOOP_RESTARTS = 3
_STEADY_SECONDS = 1.5
_NOT_INSTALLED = 5  # an exit status of systemctl


class UnitError(FormulaError):
    """systemctl failed, or a unit did not become ready."""

    def __init__(self, unit: str, message: str) -> None:
        super().__init__(message)
        self.unit = unit


class NotReady(UnitError):
    """A unit does not work. `fault` says how, and the message adds the end of the unit's journal."""

    def __init__(self, unit: str, fault: str = "does not come up") -> None:
        lines = journal.last_failure(unit) if isinstance(self, Crashing) else journal.end(unit)
        super().__init__(unit, f"{unit} {fault}. Its journal ends:\n{lines}")


class Crashing(NotReady):
    """A unit has failed or keeps restarting, so it is of no use to wait for it."""


def statuses(units: Sequence[Unit]) -> dict[str, dict[str, str]]:
    """Return systemd's properties of each unit by its name, with one call of systemctl."""
    names = [unit.name for unit in units]
    return dict(zip(names, _status(*names))) if names else {}


def changes(
    unit: Unit, pending: Collection[str] = (), status: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Return what must be done so that a unit is enabled and runs with its current files.

    `pending` holds the paths that a test run would have changed by this point. `status` is the unit's entry
    from `statuses`, if that is still current.
    """
    status = status or _status(unit.name)[0]
    result = {} if status["UnitFileState"] in ("enabled", "static") else {"boot": "enabled"}
    if status["ActiveState"] != "active":
        return {**result, "service": "started"}
    before, now = recorded(unit), _fingerprints(unit)
    counted = [path for path in now if path not in unit.unaffected_by]
    changed = sorted(path for path in counted if path in pending or before.get(path) != now[path])
    changed += [path for path in before if path not in now and _is_going(path, before[path], pending)]
    action = "reloaded" if set(changed) <= set(unit.reloads) else "restarted"
    return {**result, "service": action, "because of": ", ".join(changed)} if changed else result


def _is_going(path: str, fingerprint: str, pending: Collection[str]) -> bool:
    """Return whether a file that a unit started with, and no longer reads, has been or would be removed."""
    return fingerprint != "absent" and (path in pending or not os.path.exists(path))


def run(unit: Unit, planned: Mapping[str, str]) -> None:
    """Carry out the changes that `changes` returned, and record the files that the unit has read."""
    if "service" not in planned:
        _record_harmless_changes(unit)
    if not planned:
        return
    status = _status(unit.name)[0]
    is_new = "boot" in planned and status["ActiveState"] == "inactive"
    if "service" in planned:
        # A daemon-reload is slow, and systemd reads the file of a new unit without one.
        is_stale = status["NeedDaemonReload"] == "yes" and not is_new
        # systemd does not notice by itself that a file of ours has taken the place of a package's.
        own_file = f"/etc/systemd/system/{unit.name}.service"
        is_replaced = own_file in unit.reads and status.get("FragmentPath", own_file) != own_file
        if status["LoadState"] != "loaded" or is_stale or is_replaced:
            reload()
        fingerprints = _fingerprints(unit)
        try:
            _systemctl("reload" if planned["service"] == "reloaded" else "restart", unit.name)
        except UnitError as error:
            raise UnitError(unit.name, f"{error}\n{journal.last_failure(unit.name)}") from None
        disk.write(_record_path(unit.name), json.dumps(fingerprints))
    if "boot" in planned:
        _systemctl("enable", *(["--no-reload"] if is_new else []), unit.name)


def reload() -> None:
    """Make systemd read its unit files again.

    Call this once after new units have been enabled. Until then, systemd before 255 reports them as
    disabled.
    """
    _systemctl("daemon-reload")


def retire(name: str) -> None:
    """Stop and disable a unit if it is installed, and delete the record of its last start."""
    if _status(name)[0]["LoadState"] != "not-found":
        _systemctl("disable", "--now", name)
    Path(_record_path(name)).unlink(missing_ok=True)


def stop(*units: str) -> None:
    """Stop units, and leave them enabled. A unit that is not installed counts as stopped."""
    for unit in units:
        _systemctl("stop", unit, allowed_status=_NOT_INSTALLED)


def kill(unit: str) -> None:
    """Stop a unit with SIGKILL, because its orderly shutdown would wait for an etcd that is down."""
    programs.run("systemctl", "kill", "--signal=KILL", unit, check=False)
    stop(unit)


def started_units() -> list[Unit]:
    """Return the units that the formula has started, each with the files that it read."""
    files = sorted(Path(STATE, "started").glob("*.json"))
    return [Unit(file.stem, list(records.load(file) or ())) for file in files]


def wait_until_ready(units: Sequence[Unit], timeout: float) -> None:
    """Wait until every unit is ready.

    A unit that has failed, keeps restarting or is not ready in time raises NotReady.
    """
    unready = list(units)
    restarts_at_first: dict[str, int] = {}

    def all_are_ready() -> bool:
        for unit, status in list(zip(unready, _status(*(unit.name for unit in unready)))):
            restarts = int(status.get("NRestarts") or 0)
            crashes = restarts - restarts_at_first.setdefault(unit.name, restarts)
            if is_ready(unit, status):
                unready.remove(unit)
            elif crashes >= _CRASH_LOOP_RESTARTS or status["ActiveState"] == "failed":
                raise Crashing(unit.name)
        return not unready

    if unready and not waiting.until(all_are_ready, timeout):
        raise NotReady(unready[0].name)


def fault(status: Mapping[str, str]) -> str | None:
    """Say what is wrong with a unit that should be running, given its entry from `statuses`."""
    if status["ActiveState"] not in ("active", "reloading"):
        return f"is {status['ActiveState']} ({status['SubState']})"
    if int(status.get("NRestarts") or 0) and not _is_steady(status):
        return "has just crashed and restarted"
    return "is disabled, so it will not start at boot" if status["UnitFileState"] == "disabled" else None


def is_ready(unit: Unit, status: Mapping[str, str] | None = None) -> bool:
    """Return whether a unit runs and answers. `status` is its entry from `statuses`, if that is current."""
    status = status or _status(unit.name)[0]
    if status["ActiveState"] != "active":
        return False
    return _answers(unit.ready) if unit.ready else _is_steady(status)


def runs_its_files(unit: Unit) -> bool:
    """Return whether a unit was last started with the files that are on disk."""
    before = recorded(unit)
    return bool(before) and all(_fingerprint(path) == before[path] for path in before)


def distrust_changed_files(unit: Unit) -> None:
    """Make a unit restart if a file has changed since its start, even if that file is now mended.

    systemd may have restarted the unit in between, and it would then run with the changed file.
    """
    before = recorded(unit)
    # The old fingerprint stays in the text, because that of a program tells which release has run.
    now = {
        path: digest
        if digest.startswith("changed") or path in unit.unaffected_by or _fingerprint(path) == digest
        else f"changed {digest}"
        for path, digest in before.items()
    }
    if now != before:
        disk.write(_record_path(unit.name), json.dumps(now))


def uptime(status: Mapping[str, str]) -> float:
    """Return the seconds since a unit last started, given its entry from `statuses`."""
    return time.monotonic() - int(status["ActiveEnterTimestampMonotonic"]) / 1e6


def start_time(status: Mapping[str, str]) -> float:
    """Return when a unit last started, in seconds since the epoch, given its entry from `statuses`."""
    return time.time() - uptime(status)


def program_of(name: str) -> str:
    """Return the path of the program that a unit runs now. It names no program if the unit is down."""
    return os.path.realpath(f"/proc/{_systemctl('show', '--property=MainPID', '--value', name).strip()}/exe")


def _is_steady(status: Mapping[str, str]) -> bool:
    # A program in a crash loop is active for a moment each time. Timers and sockets are not "running".
    return status["SubState"] != "running" or uptime(status) >= _STEADY_SECONDS


def _answers(address: str) -> bool:
    """Return whether a tcp:// or http:// address, or the API server in a kubeconfig, answers."""
    url = urllib.parse.urlsplit(address)
    try:
        if url.scheme == "tcp":
            socket.create_connection((url.hostname, url.port or 0), timeout=2).close()
        elif url.scheme == "http":
            with contextlib.closing(http.ClusterSession()) as session:
                session.send(requests.Request("GET", address), 2).raise_for_status()
        else:
            return Client(address).ready()
    except (OSError, ApiError):
        return False
    return True


def _fingerprints(unit: Unit) -> dict[str, str]:
    return {path: _fingerprint(path) for path in unit.reads}


def _fingerprint(path: str) -> str:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    if not stat.S_ISREG(status.st_mode):  # A directory cannot be read, and a pipe would block.
        return "no regular file"
    if status.st_size > _LARGEST_HASHED_BYTES:  # Hashing a program on every run would be slow.
        return f"{os.path.realpath(path)} {status.st_size} {status.st_mtime_ns}"
    with open(path, "rb", buffering=0) as file:
        return hashlib.sha256(file.read()).hexdigest()


def recorded(unit: Unit) -> dict[str, str]:
    """Return the files that a unit started with. If its record is damaged, a restart writes a new one."""
    return records.load(_record_path(unit.name)) or {}


def _record_harmless_changes(unit: Unit) -> None:
    before, now = recorded(unit), {path: _fingerprint(path) for path in unit.unaffected_by}
    if before and {**before, **now} != before:
        disk.write(_record_path(unit.name), json.dumps({**before, **now}))


def _record_path(name: str) -> str:
    return f"{STATE}/started/{name}.json"


def _status(*names: str) -> list[dict[str, str]]:
    blocks = _systemctl("show", f"--property={_PROPERTIES}", *names).strip().split("\n\n")
    return [
        {"UnitFileState": "", **dict(line.split("=", 1) for line in block.splitlines())} for block in blocks
    ]


def _systemctl(*arguments: str, allowed_status: int = 0) -> str:
    done = programs.run("systemctl", *arguments, check=False)
    if done.status not in (0, allowed_status):
        raise UnitError(arguments[-1], f"systemctl {' '.join(arguments)} failed: {done.stderr.strip()}")
    return done.stdout

"""Runs units. What each read at its last start is on disk, so a killed run loses no restart."""

from __future__ import annotations

import hashlib
import json
import os
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Collection, Mapping, Sequence

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import disk
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.paths import STATE

_PROPERTIES = (
    "LoadState,ActiveState,SubState,UnitFileState,NeedDaemonReload,NRestarts,ActiveEnterTimestampMonotonic"
)
_SMALL = 1 << 20
_CRASH_LOOP = 3
_PATIENCE = 30
_STEADY_SECONDS = 1.5


class UnitError(FormulaError):
    pass


def changes(unit: Unit, pending: Collection[str] = ()) -> dict[str, str]:
    """What `run` would do. `pending` are paths that a dry run has yet to change."""
    status = _status(unit.name)[0]
    result = {} if status["UnitFileState"] in ("enabled", "static") else {"boot": "enabled"}
    if status["ActiveState"] != "active":
        return {**result, "service": "started"}
    before, now = _stamp(unit), _fingerprints(unit)
    changed = sorted(path for path in now if path in pending or before.get(path) != now[path])
    action = "reloaded" if set(changed) <= set(unit.reloads) else "restarted"
    return {**result, "service": action, "because of": ", ".join(changed)} if changed else result


def run(unit: Unit, planned: Mapping[str, str]) -> None:
    """A reload takes long, and a new unit needs none: systemd reads its file when it is first named."""
    if not planned:
        return
    status = _status(unit.name)[0]
    is_new = "boot" in planned and status["ActiveState"] == "inactive"
    if "service" in planned:
        if status["LoadState"] != "loaded" or (status["NeedDaemonReload"] == "yes" and not is_new):
            reload()
        if is_new:
            _wait_a_while(unit.first_waits_for)
        fingerprints = _fingerprints(unit)
        _systemctl("reload" if planned["service"] == "reloaded" else "restart", unit.name)
        disk.write(_stamp_path(unit.name), json.dumps(fingerprints))
    if "boot" in planned:
        _systemctl("enable", *(["--no-reload"] if is_new else []), unit.name)


def reload() -> None:
    """Due once after a run has enabled new units: until then systemd before 255 reports them disabled."""
    _systemctl("daemon-reload")


def retire(name: str) -> None:
    if _status(name)[0]["LoadState"] != "not-found":
        _systemctl("disable", "--now", name)
    Path(_stamp_path(name)).unlink(missing_ok=True)


def wait_until_ready(units: Sequence[Unit], timeout: float) -> None:
    """Raises UnitError, with the end of its journal, for a unit that keeps failing or never answers."""
    deadline = time.monotonic() + timeout
    waiting = list(units)
    first_count: dict[str, int] = {}
    while waiting:
        still = []
        statuses = _status(*(unit.name for unit in waiting))
        for unit, status in zip(waiting, statuses):
            restarts = int(status.get("NRestarts") or 0)
            crashes = restarts - first_count.setdefault(unit.name, restarts)
            if status["ActiveState"] == "active" and (_answers(unit.ready) if unit.ready else _stays(status)):
                continue
            if crashes >= _CRASH_LOOP or status["ActiveState"] == "failed" or time.monotonic() > deadline:
                raise UnitError(f"{unit.name} does not come up. Its journal ends:\n{_journal(unit.name)}")
            still.append(unit)
        waiting = still
        time.sleep(0.2 if waiting else 0)


def _stays(status: Mapping[str, str]) -> bool:
    """A program in a crash loop is active too, for a moment each time. A timer is not "running"."""
    age = time.monotonic() - int(status["ActiveEnterTimestampMonotonic"]) / 1e6
    return status["SubState"] != "running" or age >= _STEADY_SECONDS


def _wait_a_while(address: str | None) -> None:
    """A program that starts too early backs off, and is then later than one that waited."""
    deadline = time.monotonic() + _PATIENCE
    while not _answers(address) and time.monotonic() < deadline:
        time.sleep(0.2)


def _answers(address: str | None) -> bool:
    if not address:
        return True
    url = urllib.parse.urlsplit(address)
    try:
        if url.scheme == "tcp":
            socket.create_connection((url.hostname, url.port or 0), timeout=2).close()
        elif url.scheme == "http":
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=2).close()
        else:
            return Client(address).ready()
    except (OSError, ApiError):
        return False
    return True


def _fingerprints(unit: Unit) -> dict[str, str]:
    return {path: _fingerprint(Path(path)) for path in unit.reads}


def _fingerprint(file: Path) -> str:
    if not file.exists():
        return "absent"
    status = file.stat()
    if status.st_size > _SMALL:  # a program: hashing it on every run would be slow
        return f"{os.path.realpath(file)} {status.st_size} {status.st_mtime_ns}"
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _stamp(unit: Unit) -> dict[str, str]:
    file = Path(_stamp_path(unit.name))
    return dict(json.loads(file.read_text())) if file.exists() else {}


def _stamp_path(name: str) -> str:
    return f"{STATE}/started/{name}.json"


def _status(*names: str) -> list[dict[str, str]]:
    blocks = _systemctl("show", f"--property={_PROPERTIES}", *names).strip().split("\n\n")
    return [
        {"UnitFileState": "", **dict(line.split("=", 1) for line in block.splitlines())} for block in blocks
    ]


def _journal(name: str) -> str:
    command = ["journalctl", "--unit", name, "--lines", "12", "--output", "cat", "--no-pager"]
    lines = subprocess.run(
        command, capture_output=True, text=True, errors="replace", check=False
    ).stdout.splitlines()
    return "\n".join(line[:400] for line in lines)


def _systemctl(*arguments: str) -> str:
    answer = subprocess.run(["systemctl", *arguments], capture_output=True, text=True, check=False)
    if answer.returncode:
        raise UnitError(f"systemctl {' '.join(arguments)} failed: {answer.stderr.strip()}")
    return answer.stdout


def stop(*units: str) -> None:
    """They stay enabled. One that is not installed counts as stopped."""
    for unit in units:
        answer = subprocess.run(["systemctl", "stop", unit], capture_output=True, text=True, check=False)
        if answer.returncode not in (0, 5):
            raise UnitError(f"systemctl stop {unit} failed: {answer.stderr.strip()}")


def kill(unit: str) -> None:
    """For a program whose orderly end would wait for an etcd that is gone."""
    subprocess.run(["systemctl", "kill", "--signal=KILL", unit], capture_output=True, check=False)
    stop(unit)

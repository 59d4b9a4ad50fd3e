"""Copies verified snapshots to another place with rclone, which encrypts them, and fetches them back."""

from __future__ import annotations

import json
import os
import re
import time
from typing import Any, Mapping, NamedTuple

from _k8s_formula.core import disk, programs, records
from _k8s_formula.core.errors import FormulaError, Refused
from _k8s_formula.etcd import snapshots

_SECONDS = 1800
_OBSCURED_HYPHEN = 23  # the length of the answer from an rclone that does not read its standard input
_NAME = re.compile(r"(?:.*/)?etcd-[0-9T.]+Z-(.+)\.db")


class Place(NamedTuple):
    """Where a master's copies go. The file that holds these fields is secret."""

    remote: Mapping[str, str]  # the options of an rclone remote
    path: str
    password: str
    keep: int
    master: str  # Each master has a folder of its own.
    proxy: Mapping[str, str]
    metrics_file: str


class CopyError(FormulaError):
    """rclone failed. The message holds no secret."""


def send(place: Place, directory: str) -> list[str]:
    """Copy the snapshots that the place lacks, and delete the oldest there. Record the outcome either way."""
    try:
        sent = _send(place, directory)
    except (OSError, FormulaError) as cause:
        _record(place, directory, str(cause))
        raise
    _record(place, directory, None)
    return sent


def last_outcome(directory: str) -> dict[str, Any]:
    """Return the `error` of the last attempt to copy, and the time when one last `succeeded`."""
    return records.load(f"{directory}/copies.json") or {}


def listed(place: Place, folder: str = "") -> list[str]:
    """Return the path of each whole copy below the place or one of its folders, oldest first."""
    files = _rclone(
        place, "lsf", "--recursive", "--files-only", f"copies:{folder}", absent_is_empty=True
    ).split("\n")
    whole = (name for name in files if _NAME.fullmatch(name) and f"{name}.json" in files)
    return sorted(whole, key=os.path.basename)


def chosen(place: Place, name: str | None) -> str:
    """Return the path of the copy with this file name, or of the newest of any master."""
    found = listed(place)
    matching = [path for path in found if not name or name in (path, os.path.basename(path))]
    if not matching:
        known = f"The newest are {', '.join(found[-5:])}" if found else "Check master:backup:copy_to."
        raise Refused(f"{place.path} has no copy{f' named {name}' if name else ''}. {known}")
    return matching[-1]


def fetch_chosen(place: Place, name: str | None, directory: str) -> str:
    """Fetch the copy that `chosen` finds. One without a name must be what a restore here would then take."""
    path = chosen(place, name)
    here = [os.path.basename(item["path"]) for item in snapshots.proven(directory)]
    if not name and here and here[-1] > os.path.basename(path):
        raise Refused(f"{here[-1]} on this master is newer than the copy {path}; name the one to restore.")
    return fetch(place, path, directory)


def fetch(place: Place, path: str, directory: str) -> str:
    """Put a copy and its metadata into the backup directory, and return its path there."""
    os.makedirs(directory, 0o700, exist_ok=True)
    target = f"{directory}/{os.path.basename(path)}"
    for suffix in ("", ".json"):
        _rclone(place, "copyto", f"copies:{path}{suffix}", f"{target}{suffix}")
        os.chmod(f"{target}{suffix}", 0o600)
    return target


def _send(place: Place, directory: str) -> list[str]:
    there = listed(place, place.master)
    here = [os.path.basename(item["path"]) for item in snapshots.proven(directory)]
    # What is missing here stays there, since this master may have lost its disk.
    by_label: dict[str, list[str]] = {}
    for name in sorted({*there, *here}):
        by_label.setdefault(_NAME.sub(r"\1", name), []).append(name)
    kept = {name for names in by_label.values() for name in names[-place.keep :]}
    sent = sorted(kept.difference(there))
    for name in sent:
        for file in (name, f"{name}.json"):  # A copy counts once it has its metadata.
            _rclone(place, "copyto", f"{directory}/{file}", f"copies:{place.master}/{file}")
    for name in sorted(set(there) - kept):
        for file in (f"{name}.json", name):
            _rclone(place, "deletefile", f"copies:{place.master}/{file}")
    return sent


def _record(place: Place, directory: str, error: str | None) -> None:
    succeeded = last_outcome(directory).get("succeeded", 0) if error else int(time.time())
    disk.write(f"{directory}/copies.json", json.dumps({"error": error, "succeeded": succeeded}))
    gauges = {"failed": int(bool(error)), "last_success_timestamp_seconds": succeeded}
    lines = (
        f"# TYPE kubernetes_backup_copy_{name} gauge\nkubernetes_backup_copy_{name} {value}\n"
        for name, value in gauges.items()
    )
    disk.write(place.metrics_file, "".join(lines), 0o644)


def _rclone(place: Place, *arguments: str, absent_is_empty: bool = False) -> str:
    """Run rclone with its whole configuration in the environment, so that no command line shows a secret."""
    base = {
        "PATH": os.defpath + ":/usr/local/bin",
        "HOME": "/root",
        "RCLONE_CONFIG": "/dev/null",
        **place.proxy,
    }
    obscured = programs.run("rclone", "obscure", "-", stdin=place.password, env=base).stdout.strip()
    if len(obscured) <= _OBSCURED_HYPHEN and len(place.password) > 1:
        raise CopyError(
            'rclone would encrypt with "-" in place of the password; install rclone 1.53 or later'
        )
    crypt = {
        "type": "crypt",
        "remote": f"place:{place.path}",
        "password": obscured,
        "filename_encryption": "off",
    }
    remotes = {"PLACE": place.remote, "COPIES": crypt}
    env = {
        f"RCLONE_CONFIG_{name}_{key.upper()}": value
        for name in remotes
        for key, value in remotes[name].items()
    }
    patience = ("--retries=1", "--low-level-retries=2", "--contimeout=15s")
    done = programs.run("rclone", *patience, *arguments, env={**base, **env}, timeout=_SECONDS, check=False)
    if done.status == 0 or (done.status == 3 and absent_is_empty):
        return done.stdout
    cause = (done.stderr.strip().splitlines() or [f"status {done.status}"])[-1]
    secrets = [
        value for key, value in place.remote.items() if re.search("key|secret|pass|token|url|cred", key)
    ]
    for secret in filter(None, (*secrets, place.password, obscured)):
        cause = cause.replace(secret, "<masked>")
    raise CopyError(f"rclone {arguments[0]} failed: {re.sub('(?<=://)[^/ ]*@', '', cause)[:400]}")

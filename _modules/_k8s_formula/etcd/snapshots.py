"""Takes snapshots of etcd, verifies them, and deletes old ones.

A snapshot gets its file name only after a trial restore has succeeded. A JSON file beside it holds its
metadata, such as its hash and its revision.
"""

from __future__ import annotations

import contextlib
import datetime
import fcntl
import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Sequence

from _k8s_formula.core import disk, programs, records
from _k8s_formula.core.programs import ProgramError
from _k8s_formula.etcd.client import Etcd, EtcdError, Tls

SCHEDULED = "scheduled"
_TOOL_SECONDS = 1800
_HASH_BYTES = 32


class Backups(NamedTuple):
    """The backup settings of a master. maintenance.json stores them under these field names."""

    directory: str
    keep: int  # how many snapshots of each label are kept
    interval: float  # seconds
    programs: str  # the directory that holds etcdctl and etcdutl
    url: str
    tls: Sequence[str]  # the fields of Tls
    encryption_keys: Sequence[str]  # the names of the keys, never the keys themselves


def take(backups: Backups, label: str = SCHEDULED) -> dict[str, Any]:
    """Take and verify a snapshot, then delete the oldest ones with its label, and return its metadata."""
    tls = Tls(*backups.tls)
    Etcd([backups.url], tls).member_list()  # A member without a quorum would give stale data.
    with _locked_work_directory(backups.directory) as work:
        taken, draft = datetime.datetime.now(datetime.timezone.utc), f"{work}/snapshot.db"
        access = [f"--endpoints={backups.url}", f"--cacert={tls.ca}"]
        access += [f"--cert={tls.certificate}", f"--key={tls.key}"]
        _run_tool(f"{backups.programs}/etcdctl", *access, "snapshot", "save", draft)
        path = f"{backups.directory}/etcd-{taken:%Y%m%dT%H%M%S.%f}Z-{label}.db"
        metadata = {
            "label": label,
            "taken": taken.isoformat(timespec="seconds"),
            **restore(backups.programs, draft, f"{work}/trial"),
            "size": os.path.getsize(draft),
            "sha256": sha256(draft),
            "encryption_keys": list(backups.encryption_keys),
        }
        os.replace(draft, path)
        disk.write(f"{path}.json", json.dumps(metadata, indent=2) + "\n")
        for old in [item for item in proven(backups.directory) if item["label"] == label][: -backups.keep]:
            if old["path"] != path:  # The new one sorts early if the clock was set back.
                os.unlink(old["path"])
                os.unlink(f"{old['path']}.json")
    return {"path": path, **metadata}


def is_due(backups: Backups, now: float) -> bool:
    """Return whether the current interval has no scheduled snapshot yet.

    Intervals are counted from the Unix epoch, so that a late snapshot does not delay the next one.
    """
    times = (item["taken"] for item in proven(backups.directory) if item["label"] == SCHEDULED)
    covered = {datetime.datetime.fromisoformat(taken).timestamp() // backups.interval for taken in times}
    return now // backups.interval not in covered


def proven(directory: str) -> list[dict[str, Any]]:
    """Return the metadata of the verified snapshots in a directory, oldest first."""
    found = (metadata_of(str(file)) for file in sorted(Path(directory).glob("etcd-*.db")))
    return [metadata for metadata in found if metadata]


def chosen(directory: str, name: str | None) -> str:
    """Return the path of the snapshot with this path or file name, or of the newest if there is no name."""
    known = [name] if name else [metadata["path"] for metadata in proven(directory)]
    if not known:
        raise EtcdError(f"There is no verified snapshot in {directory}; name the snapshot file to restore")
    return known[-1] if "/" in known[-1] else f"{directory}/{known[-1]}"


def metadata_of(snapshot: str) -> dict[str, Any] | None:
    """Return a snapshot's metadata and path, or None if its JSON file is missing or damaged."""
    metadata = records.load(f"{snapshot}.json", sha256=str)
    return {**metadata, "path": snapshot} if metadata else None


def restore(tools: str, snapshot: str, into: str, *flags: str) -> dict[str, int]:
    """Build a data directory from a snapshot, and return its revision and its number of keys.

    etcdutl checks the snapshot's hash as it restores it, and then reads every page of the new database.
    """
    _run_tool(f"{tools}/etcdutl", "snapshot", "restore", snapshot, f"--data-dir={into}", *flags)
    status = _run_tool(f"{tools}/etcdutl", "snapshot", "status", f"{into}/member/snap/db", "--write-out=json")
    found = json.loads(status)
    return {"revision": found["revision"], "keys": found["totalKey"]}


def sha256(path: str, without_last: int = 0) -> str:
    """Return the SHA-256 digest of a file, leaving out its last `without_last` bytes."""
    digest, size = hashlib.sha256(), max(os.path.getsize(path) - without_last, 0)
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(min(1 << 20, size - file.tell())), b""):
            digest.update(chunk)
    return digest.hexdigest()


def ends_in_its_hash(snapshot: str) -> bool:
    """Return whether a file ends with the digest of the rest of it, as a complete snapshot does."""
    with open(snapshot, "rb") as file:
        file.seek(max(os.path.getsize(snapshot) - _HASH_BYTES, 0))
        return file.read().hex() == sha256(snapshot, without_last=_HASH_BYTES)


@contextlib.contextmanager
def _locked_work_directory(directory: str) -> Iterator[str]:
    """Yield an empty private directory, and hold a lock so that one snapshot is taken at a time."""
    os.makedirs(directory, 0o700, exist_ok=True)
    work = f"{directory}/.unproven"
    with open(f"{directory}/.lock", "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(work, ignore_errors=True)
        os.mkdir(work, 0o700)
        try:
            yield work
        finally:
            shutil.rmtree(work)


def _run_tool(*command: str) -> str:
    """Run etcdctl or etcdutl with no environment, because a flag and its ETCDCTL_ variable conflict."""
    name = os.path.basename(command[0])
    try:
        done = programs.run(*command, env={}, timeout=_TOOL_SECONDS, check=False)
    except ProgramError as timeout:
        raise EtcdError(str(timeout)) from None
    if done.status:
        lines = done.stderr.strip().splitlines() or [f"status {done.status}"]
        cause = next((line for line in lines if line.startswith(("Error:", "panic:"))), lines[-1])
        raise EtcdError(f"{name} failed: {cause[:400]}")
    return done.stdout

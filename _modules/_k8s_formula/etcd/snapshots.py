"""Snapshots of etcd. Each gets its name only after a trial restore, and has a proof beside it."""

from __future__ import annotations

import contextlib
import datetime
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Sequence

from _k8s_formula.core import disk
from _k8s_formula.etcd.client import Etcd, EtcdError, Tls

SCHEDULED = "scheduled"
_TOOL_SECONDS = 1800
_HASH_BYTES = 32


class Backups(NamedTuple):
    directory: str
    keep: int  # of each label
    interval: float  # seconds
    programs: str  # the folder of etcdctl and etcdutl
    url: str
    tls: Sequence[str]
    encryption_keys: Sequence[str]  # names only


def take(backups: Backups, label: str = SCHEDULED) -> dict[str, Any]:
    """Take a snapshot, prove it, and only then drop the oldest of its label. Returns the proof."""
    tls = Tls(*backups.tls)
    Etcd([backups.url], tls).member_list()  # a member that is cut off would hand out the past
    with _workshop(backups.directory) as folder:
        taken, draft = datetime.datetime.now(datetime.timezone.utc), f"{folder}/snapshot.db"
        access = [f"--endpoints={backups.url}", f"--cacert={tls.ca}"]
        access += [f"--cert={tls.certificate}", f"--key={tls.key}"]
        _tool(f"{backups.programs}/etcdctl", *access, "snapshot", "save", draft)
        path = f"{backups.directory}/etcd-{taken:%Y%m%dT%H%M%S.%f}Z-{label}.db"
        proof = {
            "label": label,
            "taken": taken.isoformat(timespec="seconds"),
            **restore(backups.programs, draft, f"{folder}/trial"),
            "size": os.path.getsize(draft),
            "sha256": sha256(draft),
            "encryption_keys": list(backups.encryption_keys),
        }
        os.replace(draft, path)
        disk.write(f"{path}.json", json.dumps(proof, indent=2) + "\n")
        for old in [item for item in proven(backups.directory) if item["label"] == label][: -backups.keep]:
            if old["path"] != path:  # it is not the last if the clock was set back
                os.unlink(old["path"])
                os.unlink(f"{old['path']}.json")
    return {"path": path, **proof}


def is_due(backups: Backups, now: float) -> bool:
    """Intervals are counted from a fixed origin, so that a late snapshot does not delay the next."""
    times = (item["taken"] for item in proven(backups.directory) if item["label"] == SCHEDULED)
    covered = {datetime.datetime.fromisoformat(taken).timestamp() // backups.interval for taken in times}
    return now // backups.interval not in covered


def proven(directory: str) -> list[dict[str, Any]]:
    """The proofs of the snapshots in a directory, oldest first."""
    proofs = (proof_of(str(file)) for file in sorted(Path(directory).glob("etcd-*.db")))
    return [proof for proof in proofs if proof]


def chosen(directory: str, name: str | None) -> str:
    """The path of the snapshot that the user names by path or file name, or of the newest."""
    known = [name] if name else [proof["path"] for proof in proven(directory)]
    if not known:
        raise EtcdError(f"There is no proven snapshot in {directory}")
    return known[-1] if "/" in known[-1] else f"{directory}/{known[-1]}"


def proof_of(snapshot: str) -> dict[str, Any] | None:
    try:
        return {**json.loads(Path(f"{snapshot}.json").read_text()), "path": snapshot}
    except (FileNotFoundError, ValueError):
        return None


def restore(programs: str, snapshot: str, into: str, *flags: str) -> dict[str, int]:
    """Build a data directory. That checks the snapshot's hash; then every page of the result is read."""
    _tool(f"{programs}/etcdutl", "snapshot", "restore", snapshot, f"--data-dir={into}", *flags)
    status = _tool(f"{programs}/etcdutl", "snapshot", "status", f"{into}/member/snap/db", "--write-out=json")
    found = json.loads(status)
    return {"revision": found["revision"], "keys": found["totalKey"]}


def sha256(path: str, without_last: int = 0) -> str:
    digest, size = hashlib.sha256(), max(os.path.getsize(path) - without_last, 0)
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(min(1 << 20, size - file.tell())), b""):
            digest.update(chunk)
    return digest.hexdigest()


def ends_in_its_hash(snapshot: str) -> bool:
    with open(snapshot, "rb") as file:
        file.seek(max(os.path.getsize(snapshot) - _HASH_BYTES, 0))
        return file.read().hex() == sha256(snapshot, without_last=_HASH_BYTES)


@contextlib.contextmanager
def _workshop(directory: str) -> Iterator[str]:
    """An empty private folder, for one snapshot at a time."""
    os.makedirs(directory, 0o700, exist_ok=True)
    folder = f"{directory}/.unproven"
    with open(f"{directory}/.lock", "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(folder, ignore_errors=True)
        os.mkdir(folder, 0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


def _tool(*command: str) -> str:
    """With no environment: etcdctl refuses a flag that an ETCDCTL_ variable also sets."""
    name = os.path.basename(command[0])
    try:
        done = subprocess.run(
            command, env={}, capture_output=True, text=True, timeout=_TOOL_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise EtcdError(f"{name} did not finish in {_TOOL_SECONDS} seconds") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"status {done.returncode}"]
        cause = next((line for line in lines if line.startswith(("Error:", "panic:"))), lines[-1])
        raise EtcdError(f"{name} failed: {cause[:400]}")
    return done.stdout

"""Takes snapshots of etcd, verifies them, and deletes old ones.

A snapshot gets its file name only after a trial restore has succeeded. A JSON file beside it holds its
metadata, such as its hash, its revision, the cluster's identity and etcd's cluster ID.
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
from typing import Any, Collection, Iterable, Iterator, Mapping, NamedTuple, Sequence

from _k8s_formula.core import disk, programs, records
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.programs import ProgramError
from _k8s_formula.etcd import database
from _k8s_formula.etcd.client import Etcd, EtcdError, Tls
from _k8s_formula.host import facts, upgrades

SCHEDULED = "scheduled"
UPGRADE = "upgrade"
UNKNOWN = "unknown"  # stands for the cluster of a backup that does not show its own
_TOOL_SECONDS = 1800
_HASH_BYTES = 32
_ANY_ETCDCTL = {"PATH": "/usr/local/bin:/usr/bin", "ETCDCTL_API": "3"}  # Before 3.4, the default API is 2.


class Backups(NamedTuple):
    """The backup settings of a master. maintenance.json stores them under these field names."""

    directory: str
    keep: int  # how many snapshots of each label are kept
    interval: float  # seconds
    programs: str  # the directory that holds etcdctl and etcdutl
    url: str
    tls: Sequence[str]  # the fields of Tls
    encryption_keys: Sequence[str] | None  # the names of the keys, or None if the site configures its own
    keep_daily: int = 0  # for how many days the last scheduled snapshot is kept too


def take(backups: Backups, label: str = SCHEDULED) -> dict[str, Any]:
    """Take and verify a snapshot, delete the expired ones of its kind, and return its metadata."""
    tls = Tls(*backups.tls)
    etcd = Etcd([backups.url], tls)
    _require_no_corruption(etcd)
    history = etcd.member_list().cluster  # A member without a quorum would give stale data.
    with _locked_work_directory(backups.directory) as work:
        taken, draft = datetime.datetime.now(datetime.timezone.utc), f"{work}/snapshot.db"
        access = [f"--endpoints={backups.url}", f"--cacert={tls.ca}"]
        access += [f"--cert={tls.certificate}", f"--key={tls.key}"]
        _run_tool(f"{backups.programs}/etcdctl", *access, "snapshot", "save", draft)
        path = f"{backups.directory}/etcd-{taken:%Y%m%dT%H%M%S.%f}Z-{label}.db"
        totals, contents = restore(backups.programs, draft, f"{work}/trial"), database.read(draft)
        metadata: dict[str, Any] = {
            "label": label,
            "taken": taken.isoformat(timespec="seconds"),
            "cluster": contents.cluster or UNKNOWN,
            "history": f"{int(history):x}",
            "release": facts.installed_version(upgrades.load()),
            "etcd": etcd.status()["version"],
            "objects": contents.objects,
            **totals,
            "size": os.path.getsize(draft),
            "sha256": sha256(draft),
            "encryption_keys": list(contents.encryption_keys),
        }
        _require_no_corruption(etcd)
        os.replace(draft, path)
        disk.write(f"{path}.json", as_stored(metadata))
        alike = [
            item["path"]
            for item in described(backups.directory)
            if (item["cluster"], item["label"]) == (metadata["cluster"], label)
        ]
        for old in expired(alike, backups.keep, backups.keep_daily):
            if old != path:  # The new one sorts early if the clock was set back.
                os.unlink(old)
                os.unlink(f"{old}.json")
    return {"path": path, **metadata}


def take_outside(flags: Mapping[str, Any], directory: str) -> None:
    """Take and verify a snapshot of an etcd that the formula does not run, with that etcd's own etcdctl.

    `flags` are those with which the API server reaches it. Only that etcd's tools can restore the file.
    """
    names = {"cacert": "etcd-cafile", "cert": "etcd-certfile", "key": "etcd-keyfile"}
    tls = [f"--{ours}={flags[theirs]}" for ours, theirs in names.items() if flags.get(theirs)]
    causes = []
    with _locked_work_directory(directory) as work:
        draft = f"{work}/snapshot.db"
        for url in flags["etcd-servers"]:
            try:
                _run_tool("etcdctl", f"--endpoints={url}", *tls, "snapshot", "save", draft, env=_ANY_ETCDCTL)
                if not ends_in_its_hash(draft):
                    raise EtcdError("the snapshot does not end in its own hash")
            except EtcdError as cause:
                causes.append(f"{url}: {cause}")
            else:
                os.replace(
                    draft, f"{directory}/outside-etcd-at-{facts.installed_version(upgrades.load())}.db"
                )
                return
    raise Refused(f"Nothing was upgraded, because no snapshot of etcd could be taken: {'; '.join(causes)}")


def precedes_upgrade(label: str) -> bool:
    """Return whether a snapshot with this label was taken while all masters still ran one release."""
    return label == UPGRADE or label.startswith("before-")


def _require_no_corruption(etcd: Etcd) -> None:
    if any("CORRUPT" in error for error in etcd.status().get("errors", ())):
        raise Refused("No snapshot is taken while etcd has the alarm CORRUPT, because it could be damaged")


def expired(paths: Iterable[str], keep: int, keep_daily: int) -> list[str]:
    """Return the snapshots to delete, among some that have the same cluster and the same label."""
    ordered = sorted(paths, key=os.path.basename)
    scheduled = (path for path in ordered if path.endswith(f"Z-{SCHEDULED}.db"))
    last_of_day = {os.path.basename(path).partition("T")[0]: path for path in scheduled}
    daily = list(last_of_day.values())[::-1][:keep_daily]
    return [path for path in ordered[:-keep] if path not in daily]


def is_due(backups: Backups, now: float) -> bool:
    """Return whether the current interval has no scheduled snapshot yet that the present keys can read.

    Intervals are counted from the Unix epoch, so that a late snapshot does not delay the next one.
    """
    keys = backups.encryption_keys
    times = (
        item["taken"]
        for item in proven(backups.directory)
        if item["label"] == SCHEDULED and (keys is None or set(item["encryption_keys"]) <= set(keys))
    )
    covered = {datetime.datetime.fromisoformat(taken).timestamp() // backups.interval for taken in times}
    return now // backups.interval not in covered


def proven(directory: str) -> list[dict[str, Any]]:
    """Return the metadata of the verified snapshots in a directory as it is stored, oldest first."""
    found = (metadata_of(str(file)) for file in sorted(Path(directory).glob("etcd-*.db")))
    return [metadata for metadata in found if metadata]


def described(directory: str) -> list[dict[str, Any]]:
    """Return what `describe` says of each verified snapshot in a directory, oldest first."""
    return [describe(item["path"]) for item in proven(directory)]


def describe(snapshot: str) -> dict[str, Any]:
    """Return a snapshot's metadata. What an older formula left out, or a lost file held, is read from it."""
    metadata = metadata_of(snapshot) or {"path": snapshot, "taken": None}
    if "cluster" in metadata:
        return metadata
    found: dict[str, Any] = {"cluster": UNKNOWN, "history": None, "release": None, "objects": None}
    with contextlib.suppress(EtcdError):
        contents = database.read(snapshot)
        found.update(
            cluster=contents.cluster or UNKNOWN, objects=contents.objects, revision=contents.revision
        )
    return {**found, **metadata}


def newest_by_cluster(
    found: Iterable[Mapping[str, Any]], ignored: Collection[str] = ()
) -> dict[str, Mapping[str, Any]]:
    """Return the newest of these snapshots for each cluster that is not ignored."""
    ordered = sorted(found, key=lambda item: os.path.basename(item["path"]))
    return {item["cluster"]: item for item in ordered if item["cluster"] not in ignored}


def default(
    found: Sequence[Mapping[str, Any]], own: str | None, ignored: Collection[str]
) -> Mapping[str, Any]:
    """Return the snapshot that a restore takes if none is named, or refuse to choose between clusters.

    `found` is in order of age, and `own` is the cluster that this master belongs to.
    """
    candidates = [item for item in found if item["cluster"] not in ignored]
    if not candidates:
        raise Refused(
            "Every snapshot is of a cluster in master:backup:ignore_clusters; name the one to restore"
        )
    newest, by_cluster = candidates[-1], newest_by_cluster(candidates)
    # Within a cluster the revision only rises, so a higher one in an older snapshot gives another away.
    is_mixed = any(
        item["cluster"] == UNKNOWN and item.get("revision", 0) > newest.get("revision", 0)
        for item in candidates
    )
    is_mixed = is_mixed or (newest["cluster"] == UNKNOWN and len(by_cluster) > 1)
    if is_mixed or len({*by_cluster, own} - {None, UNKNOWN, *ignored}) > 1:
        choices = "; ".join(f"{item['path']} of the cluster {name}" for name, item in by_cluster.items())
        one = f"the cluster {own}, which this master is in" if own else "one cluster"
        raise Refused(
            f"The snapshots are not all of {one}, so name the one to restore. The newest are {choices}. "
            "`salt-run k8s.snapshots` lists them all"
        )
    return newest


def missing_keys(snapshot: str, names: Collection[str] | None) -> list[str]:
    """Return the encryption keys that a snapshot needs and that are not among `names`, if those are known."""
    return (
        [] if names is None else [key for key in database.read(snapshot).encryption_keys if key not in names]
    )


def metadata_of(snapshot: str) -> dict[str, Any] | None:
    """Return a snapshot's metadata and path, or None if its JSON file is missing or damaged."""
    metadata = records.load(f"{snapshot}.json", sha256=str)
    return {**metadata, "path": snapshot} if metadata else None


def as_stored(metadata: Mapping[str, Any]) -> str:
    """Return the text of the JSON file beside a snapshot."""
    return json.dumps({key: value for key, value in metadata.items() if key != "path"}, indent=2) + "\n"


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


def _run_tool(*command: str, env: Mapping[str, str] | None = None) -> str:
    """Run etcdctl or etcdutl without the job's environment: a flag conflicts with its ETCDCTL_ variable."""
    name = os.path.basename(command[0])
    try:
        done = programs.run(*command, env=dict(env or {}), timeout=_TOOL_SECONDS, check=False)
    except ProgramError as timeout:
        raise EtcdError(str(timeout)) from None
    if done.status:
        lines = done.stderr.strip().splitlines() or [f"status {done.status}"]
        cause = next((line for line in lines if line.startswith(("Error:", "panic:"))), lines[-1])
        raise EtcdError(f"{name} failed: {cause[:400]}")
    return done.stdout

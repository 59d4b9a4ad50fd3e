"""Copies verified snapshots to another place with rclone, which encrypts them, and fetches them back."""

from __future__ import annotations

import contextlib
import json
import os
import re
import tempfile
import time
from typing import Any, Callable, Container, Iterator, Mapping, NamedTuple

from _k8s_formula.core import disk, programs, records
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.paths import KEPT_BUNDLE
from _k8s_formula.etcd import snapshots

_SECONDS = 1800
_ABSENT = 3  # rclone's exit status for a folder that does not exist
_OBSCURED_HYPHEN = 23  # the length of the answer from an rclone that does not read its standard input
_LOG_TIME = re.compile(r"^[0-9/]{10} [0-9:]{8} ", re.MULTILINE)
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
    keep_daily: int = 0
    sends_bundle: bool = False  # whether this master has made its own keys, so that the pillar lacks them


class CopyError(FormulaError):
    """rclone failed. The message holds no secret."""


def send(place: Place, directory: str) -> list[str]:
    """Copy the snapshots that the place lacks, and delete the expired ones. Record the outcome either way."""
    try:
        there = _migrated(place, directory)
        sent = _send(place, directory, there)
    except (OSError, FormulaError) as cause:
        _record(place, directory, str(cause))
        raise
    newest = snapshots.newest_by_cluster(there).values()
    _record(place, directory, None, [{**item, "path": f"{place.path}/{item['path']}"} for item in newest])
    return sent


def last_outcome(directory: str) -> dict[str, Any]:
    """Return the `error` of the last attempt to copy, and the time when one last `succeeded`.

    `newest` has the metadata of the newest copy of each cluster that this master's folder had then.
    """
    return records.load(f"{directory}/copies.json") or {}


def listed(place: Place, folder: str = "") -> list[str]:
    """Return the path of each whole copy in the place or in one of its folders, oldest first."""
    files = _files(place, folder)
    whole = (name for name in files if _NAME.fullmatch(name) and f"{name}.json" in files)
    return sorted(whole, key=os.path.basename)


def described(place: Place) -> list[dict[str, Any]]:
    """Return the metadata of the copies that `listed` finds. Some may have no more than a `path`."""
    return [{"cluster": snapshots.UNKNOWN, **item} for item in _stored(place, "")]


def fetch(place: Place, path: str, directory: str) -> str:
    """Put a copy and its metadata into the backup directory, and return its path there."""
    os.makedirs(directory, 0o700, exist_ok=True)
    target = f"{directory}/{os.path.basename(path)}"
    for suffix in ("", ".json"):
        _rclone(place, "copyto", f"copies:{path}{suffix}", f"{target}{suffix}")
        os.chmod(f"{target}{suffix}", 0o600)
    return target


def fetch_bundles(place: Place, is_wanted: Callable[[Any], bool], directory: str) -> None:
    """Put the secrets bundles that are wanted into the backup directory."""
    for text in _bundles(place, ""):
        if is_wanted(bundle := json.loads(text)):
            disk.write(f"{directory}/secrets-{key_names(bundle)[0]}.json", text)


def key_names(bundle: Mapping[str, Any] | None) -> list[str]:
    """Return the names of the encryption keys in a secrets bundle."""
    return [key["name"] for key in (bundle or {}).get("masters", {}).get("encryption_keys", ())]


def _bundles(place: Place, folder: str, prefix: str = "") -> Iterator[str]:
    """Yield the bundles that the present password can read. A file is named after one of its keys."""
    for path in _files(place, folder):
        if os.path.basename(path).startswith(f"secrets-{prefix}"):
            with contextlib.suppress(CopyError):
                yield _rclone(place, "cat", f"copies:{path}")


def _files(place: Place, folder: str) -> list[str]:
    found = _rclone(place, "lsf", "--recursive", "--files-only", f"copies:{folder}", allowed=[_ABSENT])
    return [os.path.join(folder, name) for name in found.splitlines()]


def _stored(place: Place, folder: str) -> list[dict[str, Any]]:
    if not (paths := listed(place, folder)):
        return []
    with tempfile.TemporaryDirectory() as work:
        # This fails for the copies under a former password, and still fetches the others.
        _rclone(
            place, "copy", "--include=*.db.json", f"copies:{folder}", f"{work}/{folder}", allowed=range(9)
        )
        return [{**(snapshots.metadata_of(f"{work}/{path}") or {}), "path": path} for path in paths]


def _migrated(place: Place, directory: str) -> list[dict[str, Any]]:
    """Return the metadata of this master's copies, after adding the cluster to that of an older formula."""
    os.makedirs(directory, 0o700, exist_ok=True)
    here = {os.path.basename(item["path"]): item for item in snapshots.described(directory)}
    there = _stored(place, place.master)
    for item in there:
        if "sha256" in item and "cluster" not in item:
            # A copy that is damaged, or in cold storage, must not hold up the new ones.
            with contextlib.suppress(CopyError), tempfile.TemporaryDirectory(
                dir=directory, prefix=".migration-"
            ) as work:
                path, name = item["path"], os.path.basename(item["path"])
                item.update(here.get(name) or snapshots.describe(fetch(place, path, work)), path=path)
                disk.write(f"{work}/{name}.json", snapshots.as_stored(item))
                _upload(place, f"{work}/{name}.json", f"{path}.json")
    return [item for item in there if "cluster" in item]  # What cannot be read is never deleted.


def _send(place: Place, directory: str, there: list[dict[str, Any]]) -> list[str]:
    present = {os.path.basename(item["path"]) for item in there}
    here = {os.path.basename(item["path"]): item for item in snapshots.described(directory)}
    # What is missing here stays there, since this master may have lost its disk.
    alike: dict[tuple[str, str], set[str]] = {}
    for item in (*there, *here.values()):
        alike.setdefault((item["cluster"], item["label"]), set()).add(os.path.basename(item["path"]))
    ours = {item["cluster"] for item in here.values()}
    expired = {
        name
        for (cluster, _), names in alike.items()
        for name in (snapshots.expired(names, place.keep, place.keep_daily) if cluster in ours else ())
    }
    for key in key_names(records.load(KEPT_BUNDLE)) if place.sends_bundle and here else ():
        # A bundle under a former password stays, for the copies under that password.
        if not any(_bundles(place, place.master, f"{key}.")):
            _upload(place, KEPT_BUNDLE, f"{place.master}/secrets-{key}.{time.time_ns()}.json")
    due = sorted(here.keys() - present - expired)
    damaged = [name for name in due if snapshots.sha256(f"{directory}/{name}") != here[name]["sha256"]]
    for name in (name for name in due if name not in damaged):
        for file in (name, f"{name}.json"):  # A copy counts once it has its metadata.
            _upload(place, f"{directory}/{file}", f"{place.master}/{file}")
    if damaged:
        raise CopyError(f"{directory}/{damaged[0]} is damaged, so it was not copied; delete it")
    for name in sorted(present & expired):
        for file in (f"{name}.json", name):
            _rclone(place, "deletefile", f"copies:{place.master}/{file}")
    return due


def _upload(place: Place, file: str, path: str) -> None:
    """Left to itself, rclone first creates the bucket, which a key for that one bucket may not do."""
    existing = place._replace(
        remote={"no_check_bucket": "true", "no_check_container": "true", **place.remote}
    )
    command = ("copyto", "--ignore-times", file, f"copies:{path}")
    try:
        _rclone(existing, *command)
    except CopyError as failure:
        try:  # Each backend has its own words for a bucket that is missing.
            _rclone(place, "mkdir", "copies:")
        except CopyError:
            raise failure from None
        _rclone(existing, *command)


def _record(place: Place, directory: str, error: str | None, newest: list[Any] | None = None) -> None:
    before = last_outcome(directory)
    succeeded = before.get("succeeded", 0) if error else int(time.time())
    newest = before.get("newest", []) if newest is None else newest
    disk.write(
        f"{directory}/copies.json", json.dumps({"error": error, "succeeded": succeeded, "newest": newest})
    )
    gauges = {"failed": int(bool(error)), "last_success_timestamp_seconds": succeeded}
    lines = (
        f"# TYPE kubernetes_backup_copy_{name} gauge\nkubernetes_backup_copy_{name} {value}\n"
        for name, value in gauges.items()
    )
    disk.write(place.metrics_file, "".join(lines), 0o644)


def _rclone(place: Place, *arguments: str, allowed: Container[int] = ()) -> str:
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
    if done.status == 0 or done.status in allowed:
        return done.stdout
    cause = _LOG_TIME.split(done.stderr)[-1].strip() or f"status {done.status}"  # It may have several lines.
    secrets = [
        value for key, value in place.remote.items() if re.search("key|secret|pass|token|url|cred", key)
    ]
    for secret in filter(None, (*secrets, place.password, obscured)):
        cause = cause.replace(secret, "<masked>")
    cause = re.sub("(?<=://)[^/ ]*@", "", " ".join(cause.split()))
    # Some versions put the cause before the request's long IDs, and others after them.
    shown = cause if len(cause) <= 500 else f"{cause[:250]} ... {cause[-250:]}"
    raise CopyError(f"rclone {arguments[0]} failed: {shown}")

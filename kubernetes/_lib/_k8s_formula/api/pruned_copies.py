"""Keeps an encrypted copy of each object that this master prunes, and creates objects from the copies."""

from __future__ import annotations

import contextlib
import fcntl
import fnmatch
import hashlib
import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from cryptography.fernet import Fernet, InvalidToken

from _k8s_formula.api import object_data, writing
from _k8s_formula.api.client import ApiError, Client, Outcome
from _k8s_formula.api.object_data import CRD, SET_LABEL, ObjectKey
from _k8s_formula.api.writing import Target
from _k8s_formula.core import disk, waiting
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import CONFIG, STATE

DIRECTORY = f"{STATE}/pruned"
# The key is kept apart from the copies. The cluster's keys would not do: they may be rotated, or missing.
KEY_FILE = f"{CONFIG}/pruned.key"
_DEFINITION_SECONDS = 10
_PAUSE_SECONDS = 60  # Objects pruned at most this far apart count as pruned together.
_JOB_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")


class Copy(NamedTuple):
    """An object as it was when it was pruned from the set `set_name`."""

    key: ObjectKey
    set_name: str
    body: Object
    time: float


class Copies(NamedTuple):
    """The directory of copies, each of which is kept for `seconds`."""

    seconds: float
    directory: str
    key_file: str

    def save(self, key: ObjectKey, set_name: str, live: Object) -> None:
        """Keep a copy of an object, in place of an earlier one. A replaced join token must not come back."""
        if key.is_join_token():
            return
        os.makedirs(self.directory, 0o700, exist_ok=True)
        name = hashlib.sha256("/".join(key).encode()).hexdigest()[:32]
        text = json.dumps({"key": key, "set": set_name, "object": live})
        disk.write(f"{self.directory}/{name}.enc", self._cipher().encrypt(text.encode()))
        Path(self.directory, f"{name}.json").unlink(missing_ok=True)

    def expire(self) -> None:
        """Delete the copies that are old enough, and encrypt those that an older formula has left."""
        for file in Path(self.directory).glob("*"):
            with contextlib.suppress(FileNotFoundError):
                saved = file.stat().st_mtime
                if time.time() - saved > self.seconds:
                    file.unlink()
                elif file.suffix == ".json":
                    encrypted = str(file.with_suffix(".enc"))
                    disk.write(encrypted, self._cipher().encrypt(file.read_bytes()))
                    os.utime(encrypted, (saved, saved))
                    file.unlink()

    def read(self) -> tuple[list[Copy], list[str]]:
        """Return the copies in the order of creation, and a message for each damaged file."""
        copies, problems = [], []
        for file in Path(self.directory).glob("[!.]*"):
            try:
                text = file.read_bytes()
                if file.suffix != ".json":
                    text = Fernet(Path(self.key_file).read_bytes()).decrypt(text)
                saved = json.loads(text)
                copies.append(
                    Copy(ObjectKey(*saved["key"]), saved["set"], saved["object"], file.stat().st_mtime)
                )
            except (ValueError, LookupError, TypeError, InvalidToken, FileNotFoundError):
                problems.append(f"The copy {file} is damaged, or its key {self.key_file} is lost. Delete it.")
        copies = [copy for copy in copies if time.time() - copy.time <= self.seconds]
        return sorted(copies, key=lambda copy: (copy.key.stage(), copy.key)), problems

    def _cipher(self) -> Fernet:
        """Make the key if there is no usable one. A state run and the addon manager may both get here."""
        folder = os.open(self.directory, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            with contextlib.suppress(FileNotFoundError, ValueError):
                return Fernet(Path(self.key_file).read_bytes())
            key = Fernet.generate_key()
            disk.write(self.key_file, key)
            return Fernet(key)
        finally:
            os.close(folder)


def selected(copies: list[Copy], pattern: str | None) -> list[Copy]:
    """Return the copies that match `pattern`, or else the latest, with their namespaces and definitions."""
    if pattern:
        keys = {copy.key for copy in copies if matches(pattern, copy.set_name, copy.key)}
    else:
        times = sorted((copy.time for copy in copies), reverse=True)
        start = next((late for late, early in zip(times, times[1:]) if late - early > _PAUSE_SECONDS), 0)
        keys = {copy.key for copy in copies if copy.time >= start}
    return [copy for copy in copies if copy.key in keys or any(needs(key, copy.key) for key in keys)]


def matches(pattern: str, set_name: str, key: ObjectKey) -> bool:
    """Return whether `pattern` is the name of an object's set, or a glob for its Kind/namespace/name."""
    return pattern == set_name or fnmatch.fnmatchcase(str(key), pattern)


def needs(key: ObjectKey, other: ObjectKey) -> bool:
    """Return whether `other` is the namespace of an object, or a definition of its API group."""
    if other.kind == "Namespace":
        return key.namespace == other.name
    return other.kind == CRD and other.name.partition(".")[2] == key.group


def restore(client: Client, copies: list[Copy], test: bool) -> Outcome:
    """Create the objects that do not exist. They belong to no set until one declares them again."""
    outcome = Outcome({}, [])
    created: list[ObjectKey] = []
    for key, _, saved, _ in copies:
        needed = {other.kind for other in created if needs(key, other)}
        try:
            if (test and needed) or _create(client, key, saved, test, CRD in needed):
                created.append(key)
                outcome.changes[str(key)] = "created"
        except ApiError as error:
            outcome.errors.append(str(error))
    return outcome


def _create(client: Client, key: ObjectKey, saved: Object, test: bool, is_new_kind: bool) -> bool:
    """Create an object unless it exists, and return whether it was missing."""
    api_version = saved["apiVersion"]

    def is_served() -> bool:
        client.rediscover()
        return key.kind in client.resources(api_version)

    if is_new_kind:
        waiting.until(is_served, _DEFINITION_SECONDS, pause=0.1)
    resource = client.resources(api_version).get(key.kind)
    if resource is None:
        raise ApiError(404, f"{key}: the server has no {key.kind} in {api_version}")
    target = Target(key, resource, _as_new(saved))
    try:
        if live := client.find(target.path()):
            if "deletionTimestamp" in live["metadata"]:
                raise ApiError(404, "it is still being deleted; try again when it is gone")
            return False
        # The admission policy allows such a Service only with the label of a set.
        needs_label = key.kind == "Service" and saved["spec"].get("externalIPs")
        if needs_label:
            target.body["metadata"].setdefault("labels", {})[SET_LABEL] = "undeleted"
        try:
            writing.write(client, target, None, test)
        except ApiError as error:
            if key.kind != "Service" or error.status != 422:
                raise
            writing.write(client, target._replace(body=_without_addresses(target.body)), None, test)
        if needs_label and not test:
            client.patch(target.path(), {"metadata": {"labels": {SET_LABEL: None}}})
    except ApiError as error:
        raise ApiError(error.status, writing.explain(target, error)) from None
    return True


def _as_new(saved: Object) -> Object:
    """Return a saved object without the set's label, and without what only the deleted object could have."""
    body = object_data.declared(saved)
    metadata = body["metadata"]
    metadata.setdefault("annotations", {})
    metadata.pop("ownerReferences", None)
    for label in (SET_LABEL, *_JOB_LABELS):
        metadata.get("labels", {}).pop(label, None)
    if (body["apiVersion"], body["kind"]) == ("batch/v1", "Job") and not body["spec"].get("manualSelector"):
        body["spec"].pop("selector", None)
        for label in _JOB_LABELS:
            body["spec"]["template"].get("metadata", {}).get("labels", {}).pop(label, None)
    if body["kind"] == "ServiceAccount":  # Its generated tokens were deleted with it.
        token = f"{metadata['name']}-token-"
        body["secrets"] = [
            each for each in body.get("secrets", ()) if not each.get("name", "").startswith(token)
        ]
    return body


def _without_addresses(service: Object) -> Object:
    """Return a Service without its cluster IP and node ports, which another Service may have by now."""
    allocated = ("clusterIP", "clusterIPs", "healthCheckNodePort")
    spec = {
        name: value for name, value in service["spec"].items() if name not in allocated or value == "None"
    }
    spec["ports"] = [
        {name: value for name, value in port.items() if name != "nodePort"} for port in spec.get("ports", ())
    ]
    return {**service, "spec": spec}

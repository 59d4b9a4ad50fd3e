"""A lock that lets one master at a time restart its units, and tells the others how that went.

The lock is a ConfigMap, which every release of Kubernetes has, and which works with an etcd that the formula
does not run. Its holder rewrites it every few seconds. Another master takes it over once it has watched it
stay the same for a while, so the masters' clocks need not agree for that.
"""

from __future__ import annotations

import contextlib
import json
import threading
import time
from typing import Callable, Dict, Mapping, NamedTuple, Sequence, TypeVar

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.inventory import CONFIG_MAPS
from _k8s_formula.core import records, waiting
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Object

NAME = "salt-formula-kubernetes-turn"
_ATTEMPT = "attempt."  # The name of a master follows this in a key of the ConfigMap.

_RENEW_SECONDS = 3
_ABANDONED_SECONDS = 30
_ANSWER_SECONDS = 5
_OUTAGE_SECONDS = 20
_LONGEST_WAIT_SECONDS = 1800
_HEAD_START_SECONDS = 20
_REMEMBERED_SECONDS = 3600

_Data = Dict[str, str]
_Result = TypeVar("_Result")


class Attempt(NamedTuple):
    """A master's change that has not proved to work, because it failed or its run was killed."""

    time: float
    changes: Mapping[str, str]  # a digest of each unit's change, by the name of the unit
    failed: bool = False


class Turn:
    """The lock, as the master `name` uses it. Each request goes to the first of `clients` that answers."""

    def __init__(self, clients: Sequence[Client], name: str) -> None:
        self._clients = list(clients)
        self._name = name
        self._editing = threading.Lock()
        self._over = threading.Event()
        self._version_seen: tuple[str, float] | None = None

    def take(self) -> dict[str, Attempt]:
        """Wait for the lock, and return the attempts of the other masters by name.

        Raise ApiError if the cluster cannot store the lock.
        """
        # If one command applies a failed change again, the master that it failed on should be the first.
        waiting.until(self._may_go_first, _HEAD_START_SECONDS, pause=1)
        if not waiting.until(self._try_to_take, _LONGEST_WAIT_SECONDS, pause=1):
            holder = self._read().get("data", {}).get("holder")
            raise Refused(
                f"Masters restart their units one at a time, and {holder} has not finished in "
                f"{_LONGEST_WAIT_SECONDS // 60} minutes. Check the Salt job on {holder}, and apply again."
            )
        attempts = self._attempts_of_others()
        threading.Thread(target=self._renew, args=[threading.current_thread()], daemon=True).start()
        return attempts

    def announce(self, attempt: Attempt) -> None:
        """Publish this master's attempt."""
        self._edit(lambda data: {**data, _ATTEMPT + self._name: json.dumps(attempt._asdict())})

    def end(self, *, withdraw: bool) -> None:
        """Release the lock, if this master holds it. With `withdraw`, also take back its attempt."""
        self._over.set()

        def without_ours(data: _Data) -> _Data:
            ours = ["holder", "renewed"] if data.get("holder") == self._name else []
            ours += [_ATTEMPT + self._name] if withdraw else []
            stale = [key for key in data if key.startswith(_ATTEMPT) and not _attempt(data[key])]
            return {key: value for key, value in data.items() if key not in (*ours, *stale)}

        self._edit(without_ours)

    def _may_go_first(self) -> bool:
        data = self._retried(self._read).get("data", {})
        return bool(_attempt(data.get(_ATTEMPT + self._name))) or not self._attempts_of_others()

    def _attempts_of_others(self) -> dict[str, Attempt]:
        data = self._retried(self._read).get("data", {})
        found = {key[len(_ATTEMPT) :]: _attempt(data[key]) for key in data if key.startswith(_ATTEMPT)}
        return {name: attempt for name, attempt in found.items() if attempt and name != self._name}

    def _try_to_take(self) -> bool:
        def ours_if_free(data: _Data) -> _Data:
            is_free = data.get("holder", self._name) == self._name or self._is_abandoned(data)
            return self._held(data) if is_free else data

        try:
            return self._edit(ours_if_free).get("holder") == self._name
        except ApiError as error:
            if error.status or not self._version_seen:
                raise
            return False  # The holder may be restarting what the API needs.

    def _is_abandoned(self, data: _Data) -> bool:
        version = f"{data['holder']} {data.get('renewed')}"
        if not self._version_seen or self._version_seen[0] != version:
            self._version_seen = version, time.monotonic()
        return time.monotonic() - self._version_seen[1] > _ABANDONED_SECONDS

    def _held(self, data: _Data) -> _Data:
        return {**data, "holder": self._name, "renewed": f"{time.time():.3f}"}

    def _renew(self, job: threading.Thread) -> None:
        # A minion without multiprocessing outlives its jobs, and a job may end before its last state.
        while not self._over.wait(_RENEW_SECONDS) and job.is_alive():
            with contextlib.suppress(ApiError):
                self._edit(lambda data: self._held(data) if data.get("holder") == self._name else data)

    def _edit(self, change: Callable[[_Data], _Data]) -> _Data:
        """Change the data unless someone else changes it meanwhile, and return the new data."""

        def attempt() -> _Data:
            with self._editing:
                stored = self._read()
                data = change(stored.get("data", {}))
                if data != stored.get("data", {}):
                    self._write(stored, data)
                return data

        return self._retried(attempt)

    def _retried(self, action: Callable[[], _Result]) -> _Result:
        return waiting.retry(action, ApiError, _OUTAGE_SECONDS, pause=0.5)

    def _read(self) -> Object:
        try:
            return self._request("GET", f"{CONFIG_MAPS}/{NAME}")
        except ApiError as error:
            if error.status == 404:
                return {}
            if self._version_seen:  # The holder could not renew the lock either.
                self._version_seen = self._version_seen[0], time.monotonic()
                raise ApiError(0, error.message) from None
            raise

    def _write(self, stored: Object, data: _Data) -> None:
        if not stored:
            self._request("POST", CONFIG_MAPS, {"metadata": {"name": NAME}, "data": data})
        elif data:
            self._request("PUT", f"{CONFIG_MAPS}/{NAME}", {**stored, "data": data})
        else:
            unchanged = {key: stored["metadata"][key] for key in ("uid", "resourceVersion")}
            self._request("DELETE", f"{CONFIG_MAPS}/{NAME}", {"preconditions": unchanged})

    def _request(self, method: str, path: str, body: Object | None = None) -> Object:
        client = self._clients[0]
        try:
            return client.request(method, path, body, timeout=_ANSWER_SECONDS).json()
        except ApiError as error:
            if error.status not in (404, 409):
                self._clients = [*self._clients[1:], client]
            raise


def _attempt(text: str | None) -> Attempt | None:
    """Return the attempt in a value of the ConfigMap, unless it is damaged or too old to matter."""
    found = records.parse(text, time=float, changes=dict, failed=bool)
    if not found or time.time() - found["time"] > _REMEMBERED_SECONDS:
        return None
    return Attempt(found["time"], found["changes"], found["failed"])

"""List-and-watch: how the daemons keep a current view of the cluster's objects."""

from __future__ import annotations

import json
import logging
import threading
import time
from typing import Any, Callable

from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core.parts import Object

log = logging.getLogger(__name__)

WATCH_SECONDS = 120  # also how long a connection that died silently can go unnoticed


def follow(
    client: Client,
    group: str,
    kind: str,
    changed: threading.Event,
    view: Callable[[Object], Object | None],
    **query: Any,
) -> Follower:
    """Keep `view` of each object of a cluster-wide kind, and set `changed` when one differs."""
    follower = Follower(client, group, kind, changed, view, query)
    follower.start()
    return follower


class Follower(threading.Thread):
    """A cache that a list and a watch keep current. Through an outage it holds what it last saw."""

    def __init__(
        self,
        client: Client,
        group: str,
        kind: str,
        changed: threading.Event,
        view: Callable[[Object], Object | None],
        query: Object,
    ) -> None:
        super().__init__(name=f"follow {kind}", daemon=True)
        self._client, self._group, self._kind = client, group, kind
        self._changed, self._view, self._query = changed, view, query
        self._items: dict[str, Object] | None = None
        self._stopped = False

    def stop(self) -> None:
        """End the thread with its current watch."""
        self._stopped = True

    def items(self) -> dict[str, Object] | None:
        """The views by name, or None before the first list."""
        return None if self._items is None else self._items.copy()

    def run(self) -> None:
        failures, reported = 0, ""
        while not self._stopped:
            try:
                path, version = self._list()
                failures, reported = 0, ""
                while not self._stopped:
                    version = self._watch(path, version)
                    time.sleep(0.1)  # a server that is shutting down ends each watch at once
            except Exception as error:  # whatever broke, a new list is the cure
                if str(error) != reported:
                    reported = str(error)
                    log.warning("cannot follow %s objects: %s", self._kind, reported)
                self._client.rediscover()
                failures += 1
                # Eager while a cluster comes up, gentle on one that stays down.
                time.sleep(0.2 if failures < 1500 else 2)

    def _list(self) -> tuple[str, str]:
        resource = self._client.preferred(self._group, self._kind)
        if resource is None:
            raise ApiError(404, "the server does not have them")
        listing = self._client.get(resource.path(), **self._query)
        views = {item["metadata"]["name"]: self._view(item) for item in listing.get("items") or ()}
        self._items = {name: view for name, view in views.items() if view is not None}
        self._changed.set()
        return resource.path(), listing["metadata"]["resourceVersion"]

    def _watch(self, path: str, version: str) -> str:
        assert self._items is not None
        query = {**self._query, "watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        query["timeoutSeconds"] = WATCH_SECONDS
        with self._client.request(
            "GET", path, query=query, timeout=WATCH_SECONDS + 10, stream=True
        ) as events:
            for line in filter(None, events.iter_lines(chunk_size=None)):
                event = json.loads(line)
                item = event["object"]
                if event["type"] == "ERROR":
                    raise ApiError(item["code"], item["message"])
                version = item["metadata"]["resourceVersion"]
                if event["type"] == "BOOKMARK":
                    continue
                name = item["metadata"]["name"]
                view = None if event["type"] == "DELETED" else self._view(item)
                if view != self._items.get(name):
                    if view is None:
                        del self._items[name]
                    else:
                        self._items[name] = view
                    self._changed.set()
        return version

"""The one way that objects reach the API: a named set is applied, and what left it is pruned."""

from __future__ import annotations

import fcntl
import itertools
import logging
import os
import re
import time
from typing import Any, Iterable, Mapping

from _k8s_formula.api import inventory, manifest_files, object_data, pruning, writing
from _k8s_formula.api.client import ApiError, Client, Outcome, Resource
from _k8s_formula.api.inventory import Inventory
from _k8s_formula.api.object_data import CRD, DIGEST, SET_LABEL, ObjectKey
from _k8s_formula.api.writing import Target
from _k8s_formula.core.parts import Object

log = logging.getLogger(__name__)

LOCK = "/run/kube-addon-manager.lock"
RETRY_SECONDS = 10
ESTABLISH_SECONDS = 30

# Only for a preview: a server is asked instead.
_CLUSTER_WIDE = re.compile(
    f"Namespace|Node|PersistentVolume|{CRD}|APIService|PodSecurityPolicy|CSIDriver|FlowSchema"
    "|Cluster.*|.*Class|.*WebhookConfiguration|.*AdmissionPolicy(Binding)?"
)


def sync(
    client: Client,
    set_name: str,
    holder: str,
    objects: Iterable[Object],
    test: bool = False,
    *,
    complete: bool = True,
    namespaces: Iterable[str] = (),
) -> Outcome:
    """Make the cluster hold `objects` as the set that the master `holder` declares.

    Unless the list is `complete`, nothing new is pruned. A test run takes `namespaces` as present: they
    are those that another set creates earlier in the real run.
    """
    run = _Run(client, set_name, holder, test, set(namespaces))
    try:
        run.sync(objects, complete)
    except ApiError as error:
        run.outcome.errors.append(str(error))
    return run.outcome


def sync_directory(
    client: Client,
    holder: str,
    path: str,
    overrides: Mapping[str, str | None] | None = None,
    test: bool = False,
    *,
    namespaces: Iterable[str] = (),
    lock: str = LOCK,
) -> Outcome:
    """Sync the manifests below `path` as the set "addons", taking turns with whoever else does so here."""

    def run() -> Outcome:
        objects, problems = manifest_files.read(path, overrides)
        outcome = sync(client, "addons", holder, objects, test, complete=not problems, namespaces=namespaces)
        return Outcome(outcome.changes, problems + outcome.errors)

    if test:
        return run()
    with open(lock, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        return run()


def read_directory(path: str, overrides: Mapping[str, str | None] | None = None) -> list[Object]:
    """The objects below `path`. A file that cannot be read is logged and left out."""
    objects, problems = manifest_files.read(path, overrides)
    for problem in problems:
        log.warning("%s", problem)
    return objects


def preview(objects: Iterable[Object]) -> dict[str, Any]:
    """The changes that `sync` will make to a cluster that does not exist yet."""
    objects = list(objects)
    custom = _custom_resources(objects)
    changes = {}
    for item in objects:
        resource = custom.get((item["apiVersion"], item["kind"]))
        namespaced = resource.namespaced if resource else not _CLUSTER_WIDE.fullmatch(item["kind"])
        changes[str(object_data.key_of(item, namespaced))] = "created"
    return changes


def delete(client: Client, objects: Iterable[Object], test: bool = False) -> Outcome:
    """Remove these objects, whoever made them and whatever they hold."""
    outcome = Outcome({}, [])
    for item in objects:
        key = object_data.key_of(item, namespaced=False)
        if key.kind == "Namespace" and key.name in pruning.SYSTEM_NAMESPACES:
            outcome.errors.append(f"{key}: it belongs to Kubernetes, and is not deleted")
            continue
        try:
            if resource := pruning.locate(client, key):
                key = object_data.key_of(item, resource.namespaced)
                path = resource.path(key.namespace, key.name)
                live = client.find(path)
                if live and not pruning.is_leaving(live) and (test or client.delete(path)):
                    outcome.changes[str(key)] = "deleted"
        except ApiError as error:
            outcome.errors.append(f"{key}: {error}")
    return outcome


def forget(client: Client, holder: str, test: bool = False) -> Outcome:
    """Drop the inventories of a master that is gone, so that they no longer hold the others back."""
    try:
        names = [each.name() for each in inventory.read(client) if each.holder == holder]
    except ApiError as error:
        return Outcome({}, [str(error)])
    config_map = {"apiVersion": "v1", "kind": "ConfigMap"}
    objects = [{**config_map, "metadata": {"namespace": "kube-system", "name": name}} for name in names]
    return delete(client, objects, test)


def _custom_resources(objects: list[Object]) -> dict[tuple[str, str], Resource]:
    """What the definitions among `objects` will serve, by API version and kind."""
    resources = {}
    for item in (item for item in objects if item["kind"] == CRD):
        try:
            spec = item["spec"]
            kind, plural = spec["names"]["kind"], spec["names"]["plural"]
            for version in [each["name"] for each in spec.get("versions", ())] or [spec["version"]]:
                resource = Resource(
                    f"{spec['group']}/{version}", kind, plural, spec.get("scope") != "Cluster"
                )
                resources[resource.api_version, kind] = resource
        except (LookupError, TypeError):
            continue  # the server will say what is wrong with it
    return resources


class _Run:
    def __init__(self, client: Client, set_name: str, holder: str, test: bool, namespaces: set[str]) -> None:
        self.client, self.test, self.namespaces = client, test, namespaces
        self.outcome = Outcome({}, [])
        self.mine = Inventory(set_name, holder, {}, frozenset())
        self.others: list[Inventory] = []
        self.custom: dict[tuple[str, str], Resource] = {}
        self.live: dict[ObjectKey, Object] = {}
        self.failed: dict[ObjectKey, tuple[Target, ApiError]] = {}

    def sync(self, objects: Iterable[Object], complete: bool) -> None:
        bodies = []
        for item in objects:
            try:
                bodies.append(object_data.declared(item))
            except ValueError as error:
                self.outcome.errors.append(str(error))
                complete = False
        targets = self._resolve(bodies)
        digests = self._stamp(targets)
        # Before the inventories: whoever wrote what we see here has published by then.
        self._list_live(targets)
        published = self._read_inventories()

        # A mistyped kind or API version must not cost the object that was meant.
        resolved = {id(target.body) for target in targets}
        doubtful = {body["metadata"]["name"] for body in bodies if id(body) not in resolved}
        for key, entry in published.entries.items():
            if not complete or key.name in doubtful:
                digests.setdefault(key, entry.digest)
        self.mine = inventory.revised(published, self._rivals(), digests)
        if self.mine != published and not self.test:
            inventory.publish(self.client, self.mine)
            # Of two masters that drop an object at once, at least one now sees that the other did too.
            self._read_inventories()

        rivals = self._rivals()
        newest = [target for target in targets if inventory.is_newest(target.key, self.mine, rivals)]
        for _, stage in itertools.groupby(newest, key=lambda target: target.key.stage()):
            self._write_stage(list(stage))
        try:
            self._prune()
        finally:
            self.outcome.errors.extend(writing.explain(*failure) for failure in self.failed.values())

    def _resolve(self, bodies: list[Object]) -> list[Target]:
        self.custom = _custom_resources(bodies)
        targets: dict[ObjectKey, Target] = {}
        for body in bodies:
            api_version, kind, metadata = body["apiVersion"], body["kind"], body["metadata"]
            try:
                resource = self.custom.get((api_version, kind)) or self.client.resources(api_version).get(
                    kind
                )
                if resource is None:
                    raise ApiError(404, f"the server has no {kind} in {api_version}")
            except ApiError as error:
                if error.status in (0, 401):
                    raise
                self.outcome.errors.append(f"{kind}/{metadata['name']}: {error}")
                continue
            key = object_data.key_of(body, resource.namespaced)
            metadata.pop("namespace", None)
            if key.namespace:
                metadata["namespace"] = key.namespace
            metadata.setdefault("labels", {})[SET_LABEL] = self.mine.set_name
            metadata.setdefault("annotations", {})
            if targets.setdefault(key, Target(key, resource, body)).body != body:
                self.outcome.errors.append(f"{key}: it is declared twice, differently; the first one counts")
        return sorted(targets.values(), key=lambda target: target.key.stage())

    def _stamp(self, targets: list[Target]) -> dict[ObjectKey, str]:
        has_secrets = any(target.key.kind == "Secret" for target in targets)
        secret = inventory.digest_key(self.client, self.test) if has_secrets else b""
        digests = {}
        for key, _, body in targets:
            digests[key] = inventory.digest(body, secret if key.kind == "Secret" else b"")
            body["metadata"]["annotations"][DIGEST] = digests[key]
        return digests

    def _list_live(self, targets: list[Target]) -> None:
        for resource, key in {target.resource: target.key for target in targets}.items():
            try:
                items = self.client.list(resource.path(), labelSelector=f"{SET_LABEL}={self.mine.set_name}")
            except ApiError as error:
                if error.status in (0, 401):
                    raise
                continue  # each of its objects will meet the error, or is about to get its definition
            for item in items:
                metadata = item["metadata"]
                self.live[key._replace(namespace=metadata.get("namespace", ""), name=metadata["name"])] = item

    def _read_inventories(self) -> Inventory:
        """Keep the others', and give our own."""
        inventories = {each.name(): each for each in inventory.read(self.client)}
        mine = inventories.pop(self.mine.name(), self.mine)
        self.others = list(inventories.values())
        return mine

    def _rivals(self) -> list[Inventory]:
        return [each for each in self.others if each.set_name == self.mine.set_name]

    def _write_stage(self, targets: list[Target]) -> None:
        for target in targets:
            self._attempt(target)
        deadline = time.monotonic() + RETRY_SECONDS
        while not self.test and time.monotonic() < deadline and any(map(self._may_pass_soon, targets)):
            time.sleep(0.25)
            for target in filter(self._may_pass_soon, targets):
                self._attempt(target)
        for target in targets:
            if target.key.kind == CRD and str(target.key) in self.outcome.changes and not self.test:
                self._wait_until_established(target)

    def _may_pass_soon(self, target: Target) -> bool:
        if target.key not in self.failed:
            return False
        error = self.failed[target.key][1]
        if error.status == 404:
            being_recreated = error.details.get("kind") == target.resource.plural  # by another master
            return being_recreated or self._awaits_definition(target, error)
        webhook_down = error.status == 500 and "failed calling" in error.message
        return webhook_down or error.status in (409, 429, 503)

    def _awaits_definition(self, target: Target, error: ApiError) -> bool:
        return (
            target.resource in self.custom.values()
            and error.details.get("kind") != "namespaces"
            and not any(key.kind == CRD and key.name.endswith(target.key.group) for key in self.failed)
        )

    def _attempt(self, target: Target) -> None:
        self.failed.pop(target.key, None)
        try:
            if change := self._write(target):
                self.outcome.changes[str(target.key)] = change
        except ApiError as error:
            if error.status == 0:
                raise
            self.failed[target.key] = (target, error)

    def _write(self, target: Target) -> str | Object:
        key = target.key
        live = self.live.pop(key, None) or self.client.find(target.path())
        if live and object_data.label(target.body, "addonmanager.kubernetes.io/mode") == "EnsureExists":
            return {}
        if live and self._belongs_to_another_set(target, live):
            return {}
        try:
            return writing.write(self.client, target, live, self.test)
        except ApiError as error:
            if not self.test or error.status != 404:
                raise
            # A dry run does not make what later objects need.
            if not self._awaits_definition(target, error):
                if (
                    key.namespace not in self.namespaces
                    and f"Namespace/{key.namespace}" not in self.outcome.changes
                ):
                    raise
                writing.validate(self.client, target, "default")
            return "created"

    def _belongs_to_another_set(self, target: Target, live: Object) -> bool:
        """Two sets may declare an object, a namespace say, as long as they agree. The first keeps it."""
        owner = object_data.label(live, SET_LABEL)
        if owner == self.mine.set_name or not any(
            each.set_name == owner and target.key in each.entries for each in self.others
        ):
            return False
        wanted = object_data.declared(target.body)
        wanted["metadata"]["labels"][SET_LABEL] = owner
        if not object_data.holds(
            wanted, {**live, "apiVersion": wanted["apiVersion"], "kind": wanted["kind"]}
        ):
            raise ApiError(422, f'the set "{owner}" declares it too, differently')
        return True

    def _wait_until_established(self, target: Target) -> None:
        deadline = time.monotonic() + ESTABLISH_SECONDS
        while True:
            conditions = self.client.get(target.path()).get("status", {}).get("conditions") or ()
            states = {condition["type"]: condition["status"] for condition in conditions}
            if states.get("Established") == "True":
                self.client.rediscover()
                return
            if states.get("NamesAccepted") == "False" or time.monotonic() > deadline:
                reasons = "; ".join(condition.get("message", "") for condition in conditions)
                self.failed[target.key] = (target, ApiError(422, f"it is not established: {reasons}"))
                return
            time.sleep(0.02)

    def _prune(self) -> None:
        # While another master lists an object our tombstone stays: that master may be forgotten one day.
        unlisted = [
            key for key in self.mine.tombstones if not any(key in each.entries for each in self.others)
        ]
        settled = pruning.prune(self.client, self.mine.set_name, unlisted, self.test, self.outcome)
        if settled and not self.test:
            inventory.publish(self.client, self.mine._replace(tombstones=self.mine.tombstones - settled))
        deleted = {key.kind for key in settled if str(key) in self.outcome.changes}
        # What went may have been in the way: a dead webhook, or a Service with the same address.
        for target, error in list(self.failed.values()) if deleted else ():
            if not self.test:
                self._attempt(target)
            elif "Service" in deleted and "already allocated" in error.message:
                del self.failed[target.key]
                self.outcome.changes[str(target.key)] = "created"

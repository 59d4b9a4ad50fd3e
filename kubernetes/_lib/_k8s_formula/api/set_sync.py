"""Carries out one sync of a set of objects: it updates the inventory, writes the objects, and prunes."""

from __future__ import annotations

import itertools
from typing import Callable, Iterable, TypeVar

from _k8s_formula.api import admission, brake, inventory, object_data, pruning, writing
from _k8s_formula.api.brake import Brake, Directory, Listed
from _k8s_formula.api.client import ApiError, Client, Outcome, Resource
from _k8s_formula.api.inventory import Inventory
from _k8s_formula.api.object_data import CRD, DIGEST, SET_LABEL, Change, ObjectKey
from _k8s_formula.api.writing import Target
from _k8s_formula.core import waiting
from _k8s_formula.core.parts import Object

_Item = TypeVar("_Item")
RETRY_SECONDS = 10
ESTABLISH_SECONDS = 30


def custom_resources(objects: list[Object]) -> dict[tuple[str, str], Resource]:
    """Return the resources that the CustomResourceDefinitions define, by API version and kind."""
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
            continue  # The server reports what is wrong with it.
    return resources


class SetSync:
    """One sync of one set by the master `holder`. Its changes and errors collect in `outcome`."""

    def __init__(
        self,
        client: Client,
        set_name: str,
        holder: str,
        test: bool,
        namespaces: set[str],
        source: Listed | Directory,
        settings: Brake | None,
    ) -> None:
        self.source, self.brake = source, settings
        self.client, self.test, self.namespaces = client, test, namespaces
        self.outcome = Outcome({}, [])
        self.pruner = pruning.Pruner(
            client, set_name, test, self.outcome, settings.copies() if settings else None
        )
        self.targets: list[Target] = []
        self.mine = Inventory(set_name, holder, {}, frozenset())
        self.others: list[Inventory] = []
        self.custom: dict[tuple[str, str], Resource] = {}
        self.current: set[ObjectKey] = set()  # the listed objects that need no write
        self.live: dict[ObjectKey, Object] = {}  # the other listed objects
        self.failed: dict[ObjectKey, tuple[Target, ApiError]] = {}

    def sync(self, objects: Iterable[Object], complete: bool) -> None:
        """Apply the objects, and prune the rest of the set. A refused object does not stop the others."""
        bodies = []
        for item in objects:
            try:
                bodies.append(object_data.declared(item))
            except ValueError as error:
                self.outcome.errors.append(str(error))
                complete = False
        targets = self.targets = self._resolve(bodies)
        inventory.check_count(self.mine.set_name, len(targets))
        digests = self._annotate_with_digests(targets)
        # A master publishes its inventory before it writes objects. Reading in the opposite order
        # means that the inventories account for every object that is listed here.
        # A list may be refused. Either its definition is yet to be created, or each write reports the error.
        _refusals(self._list, {target.resource for target in targets})
        published = self._read_inventories()

        # A mistyped kind or API version must not get the existing object of that name pruned.
        resolved = {id(target.body) for target in targets}
        unresolved = {body["metadata"]["name"] for body in bodies if id(body) not in resolved}
        for key, entry in published.entries.items():
            if not complete or key.name in unresolved:
                digests.setdefault(key, entry.digest)
        self.mine = inventory.revised(published, self._peers(), digests, self.source.origins())
        if self.mine != published:
            inventory.stored_form(self.mine)  # A dry run must refuse a set that is too large, too.
            self._publish()
            # If two masters drop an object at the same time, at least one sees here that both did.
            self._read_inventories()

        peers = self._peers()
        newest = [target for target in targets if inventory.is_newest(target.key, self.mine, peers)]
        for _, stage in itertools.groupby(newest, key=lambda target: target.key.stage()):
            self._write_stage(list(stage))
        try:
            self._prune()
        finally:
            self.outcome.errors.extend(writing.explain(*failure) for failure in self.failed.values())

    def _resolve(self, bodies: list[Object]) -> list[Target]:
        """Find each object's resource, label it as part of the set, and sort the objects for creation."""
        self.custom = custom_resources(bodies)
        others = {(body["apiVersion"], body["kind"]) for body in bodies} - self.custom.keys()
        refusals = _refusals(self.client.resources, {api_version for api_version, _ in others})
        targets: dict[ObjectKey, Target] = {}
        for body in bodies:
            api_version, kind, metadata = body["apiVersion"], body["kind"], body["metadata"]
            resource = self.custom.get((api_version, kind))
            if not resource and api_version not in refusals:
                resource = self.client.resources(api_version).get(kind)
            if not resource:
                cause = refusals.get(api_version, f"the server has no {kind} in {api_version}")
                self.outcome.errors.append(f"{kind}/{metadata['name']}: {cause}")
                continue
            key = object_data.key_of(body, resource.namespaced)
            metadata.pop("namespace", None)
            if key.namespace:
                metadata["namespace"] = key.namespace
            metadata.setdefault("labels", {})[SET_LABEL] = self.mine.set_name
            metadata.setdefault("annotations", {})
            if targets.setdefault(key, Target(key, resource, body)).body != body:
                self.outcome.errors.append(
                    f"{key}: it has two different declarations, and only the first is applied"
                )
        return sorted(targets.values(), key=lambda target: target.key.stage())

    def _annotate_with_digests(self, targets: list[Target]) -> dict[ObjectKey, str]:
        has_secrets = any(target.key.kind == "Secret" for target in targets)
        secret = inventory.digest_key(self.client, self.test) if has_secrets else b""
        digests = {}
        for key, _, body in targets:
            digests[key] = inventory.digest(body, secret if key.kind == "Secret" else b"")
            body["metadata"]["annotations"][DIGEST] = digests[key]
        return digests

    def _list(self, resource: Resource) -> None:
        wanted = {target.key: target for target in self.targets if target.resource == resource}
        for item in self.client.list(resource.path(), labelSelector=f"{SET_LABEL}={self.mine.set_name}"):
            metadata = item["metadata"]
            key = next(iter(wanted))._replace(namespace=metadata.get("namespace", ""), name=metadata["name"])
            for owner in metadata.get("managedFields", ()):
                owner.pop("fieldsV1", None)  # These are half of an object's size, and nothing reads them.
            if key in wanted and writing.is_current(wanted[key], item):
                self.current.add(key)
            elif key in wanted:  # Another object of the kind may be declared in another API version.
                self.live[key] = item

    def _read_inventories(self) -> Inventory:
        """Read all inventories. Return this master's for this set, and keep the rest in `others`."""
        inventories = {each.name(): each for each in inventory.read(self.client)}
        mine = inventories.pop(self.mine.name(), self.mine)
        self.others = list(inventories.values())
        return mine

    def _peers(self) -> list[Inventory]:
        """Return the other masters' inventories of this set."""
        return [each for each in self.others if each.set_name == self.mine.set_name]

    def _write_stage(self, targets: list[Target]) -> None:
        for target in targets:
            self._attempt(target)
        if not self.test:
            waiting.until(lambda: self._retry_transient_errors(targets), RETRY_SECONDS, pause=0.25)
        for target in targets:
            if target.key.kind == CRD and str(target.key) in self.outcome.changes and not self.test:
                self._wait_until_established(target)

    def _retry_transient_errors(self, targets: list[Target]) -> bool:
        """Write the objects with a transient error again, and return whether no such error is left."""
        for target in filter(self._has_transient_error, targets):
            self._attempt(target)
        return not any(map(self._has_transient_error, targets))

    def _has_transient_error(self, target: Target) -> bool:
        """Return whether the last write of an object failed in a way that may soon pass."""
        if target.key not in self.failed:
            return False
        error = self.failed[target.key][1]
        if error.status == 404:
            being_recreated = error.details.get("kind") == target.resource.plural  # by another master
            return being_recreated or self._awaits_definition(target, error)
        webhook_down = error.status == 500 and "failed calling" in error.message
        return webhook_down or error.status in (409, 429, 503) or self.pruner.has_lifted(error)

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

    def _write(self, target: Target) -> Change:
        if (key := target.key) in self.current:
            return {}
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
            # A dry run creates neither the namespace nor the definition that this object needs.
            if not self._awaits_definition(target, error):
                if (
                    key.namespace not in self.namespaces
                    and f"Namespace/{key.namespace}" not in self.outcome.changes
                ):
                    raise
                writing.validate(self.client, target, "default")
            return "created"

    def _belongs_to_another_set(self, target: Target, live: Object) -> bool:
        """Return whether another set owns the object, and raise ApiError if it declares it differently.

        Two sets may declare the same object, such as a namespace. The set that created it keeps it.
        """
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
            raise ApiError(422, f'the set "{owner}" declares it too, with different contents')
        return True

    def _wait_until_established(self, target: Target) -> None:
        conditions: list[Object] = []

        def has(condition: str, status: str) -> bool:
            return any((each["type"], each["status"]) == (condition, status) for each in conditions)

        def is_decided() -> bool:
            conditions[:] = self.client.get(target.path()).get("status", {}).get("conditions") or ()
            return has("Established", "True") or has("NamesAccepted", "False")

        waiting.until(is_decided, ESTABLISH_SECONDS, pause=0.02)
        if has("Established", "True"):
            self.client.rediscover()
        else:
            reasons = "; ".join(condition.get("message", "") for condition in conditions)
            self.failed[target.key] = (target, ApiError(422, f"it is not established: {reasons}"))

    def _publish(self) -> None:
        """Publish the inventory, after clearing away any webhook of this set that refuses it."""
        if not self.test:
            waiting.retry(
                lambda: inventory.publish(self.client, self.mine),
                ApiError,
                admission.LAG_SECONDS,
                pause=0.1,
                only_if=self._clear_the_way,
            )
        elif self.client.minor >= writing.DRY_RUN_SINCE and any(map(_admits, self.mine.tombstones)):
            try:
                inventory.publish(self.client, self.mine, test=True)
            except ApiError as error:
                self._clear_the_way(error)

    def _clear_the_way(self, error: ApiError) -> bool:
        """Prune or update the set's webhook or policy that an error names. Return whether there is one.

        Neither the brake nor another master's inventory holds it back: while it refuses the inventories, no
        master can record that it has dropped it.
        """
        if not admission.is_refusal(error):
            return False
        for key in filter(_admits, self.mine.tombstones):
            if (found := self.pruner.find(key)) and admission.is_cause(found[1], error):
                self.pruner.prune([key])
        for target in self.targets:
            live = self.live.get(target.key)
            if _admits(target.key) and live and admission.is_cause(live, error) and not self.test:
                self._attempt(target)
        updated = any(_admits(each.key) and str(each.key) in self.outcome.changes for each in self.targets)
        return updated or self.pruner.has_lifted(error)

    def _prune(self) -> None:
        # An object that another inventory lists is not pruned. Its tombstone stays, so that it is
        # pruned later if that master is removed.
        unlisted = {
            key for key in self.mine.tombstones if not any(key in each.entries for each in self.others)
        }
        held = self._held_back(unlisted)
        finished = self.pruner.prune(unlisted - held.keys())
        self.outcome.errors.extend(brake.explain(self.mine.set_name, held))
        still_held = {key: reason for key, reason in self.mine.held.items() if key not in unlisted}
        before = self.mine
        self.mine = inventory.with_tombstones(
            before._replace(held={**still_held, **held}), before.tombstones - finished
        )
        if self.mine != before and not self.test:
            self._publish()
        self._retry_after_pruning()

    def _held_back(self, keys: set[ObjectKey]) -> dict[ObjectKey, str]:
        if not keys or not self.brake or not self.brake.brake:
            return {}
        verdict = self.source.judge(keys, self.mine.origins, not self.mine.entries)
        before = {key: reason for each in (*self._peers(), self.mine) for key, reason in each.held.items()}
        unasked = keys.difference(verdict.asked, self.pruner.deleted)
        doomed = self.pruner.doomed(keys - self.pruner.deleted.keys()) if unasked else {}
        return brake.held_back(doomed, verdict, before, self.brake.limit)

    def _retry_after_pruning(self) -> None:
        """A pruned object may have caused a failure: a dead webhook, or a Service with the same address."""
        deleted = {key.kind for key in self.pruner.deleted}
        for target, error in list(self.failed.values()) if deleted else ():
            if not self.test:
                self._attempt(target)
            elif "Service" in deleted and "already allocated" in error.message:
                del self.failed[target.key]
                self.outcome.changes[str(target.key)] = "created"
            elif self.pruner.has_lifted(error):
                del self.failed[target.key]
                self.outcome.changes[str(target.key)] = (
                    "updated" if self.client.find(target.path()) else "created"
                )
        if not self.test and deleted.intersection(admission.KINDS):
            targets = [target for target, _ in self.failed.values()]
            waiting.until(lambda: self._retry_transient_errors(targets), RETRY_SECONDS, pause=0.25)


def _refusals(request: Callable[[_Item], object], items: Iterable[_Item]) -> dict[_Item, ApiError]:
    """Make a request for each item, and return those that are refused. Raise if none can succeed."""

    def refusal(item: _Item) -> ApiError | None:
        try:
            request(item)
        except ApiError as error:
            if error.status in (0, 401):
                raise
            return error
        return None

    return {item: error for item, error in waiting.side_by_side(refusal, items) if error}


def _admits(key: ObjectKey) -> bool:
    return key.kind in admission.KINDS

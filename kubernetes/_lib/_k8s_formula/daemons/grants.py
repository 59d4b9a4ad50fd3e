"""Grants certificates, role labels and taints to the nodes, in rounds that each write the ledger once.

etcd keeps a whole copy of the ledger for every write. So a round decides on all that is pending, stores its
grants together, and only then acts on them. If another master has written in the meantime, the write fails
and the round is decided again, so no two masters grant the same name or address.
"""

from __future__ import annotations

import collections
import contextlib
import logging
import time
from typing import Iterator, Mapping

from _k8s_formula.api import join_tokens, node_labels, roster
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.join_tokens import MINION_GROUP
from _k8s_formula.api.ledger import Ledger
from _k8s_formula.api.node_labels import NODES, Labels, Plan
from _k8s_formula.api.roster import Roster
from _k8s_formula.core import limits
from _k8s_formula.core.parts import Object
from _k8s_formula.daemons import approval
from _k8s_formula.daemons.approval import APPROVE, DENY, WAIT, Policy, RegisteredNode, Request, Verdict

log = logging.getLogger(__name__)

# A master pauses after a write for as long as the ledger's size takes at this rate. So nodes that join one
# after another share writes, and etcd grows with the time that they take, not with their number squared.
BYTES_PER_SECOND = 32_000
_RETRY_SECONDS = 0.1


class _Holders:
    """The registered nodes, indexed by the names and addresses that they report or have been granted."""

    def __init__(self, client: Client, ledger: Ledger, cached: Mapping[str, Object]) -> None:
        self._client, self._ledger = client, ledger
        self.nodes: dict[str, Object] = {}
        self._known: dict[str, RegisteredNode] = {}
        self._index: dict[str, set[str]] = collections.defaultdict(set)
        for node in cached.values():
            self.note(node)
        # The cache can lag behind a node to which another master has granted something.
        for name in ledger.names():
            if name not in cached or not ledger.knows(cached[name]):
                self.refresh(name)

    def note(self, node: Object) -> None:
        """Take in a node, and its present record in the ledger."""
        name = node["metadata"]["name"]
        self.nodes[name] = node
        known = self._known[name] = approval.node_of(node, self._ledger.entry(node))
        for each in (name, *known.claimed, *known.granted):
            self._index[each].add(name)

    def refresh(self, name: str) -> None:
        """Read a node from the server."""
        self.nodes.pop(name, None)
        if node := self._client.find(f"{NODES}/{name}"):
            self.note(node_labels.view(node))

    def concerned(self, request: Request) -> dict[str, RegisteredNode]:
        """Return the nodes that have any name or address in a request."""
        asked = (request.node, *request.names, *request.addresses)
        names = {name for each in asked for name in self._index.get(each, ()) if name in self.nodes}
        return {name: self._known[name] for name in sorted(names)}


class Granter:
    """The rounds of the addon manager on `master`. `labels` holds its pillar's labels, by node."""

    def __init__(self, client: Client, master: str, policy: Policy, labels: Mapping[str, Labels]) -> None:
        self._client, self._master, self._policy, self._labels = client, master, policy, labels
        self._waiting_since: dict[str, float] = {}
        self._next_write = 0.0
        self._failures: list[ApiError] = []

    def step(self, nodes: Mapping[str, Object], requests: Mapping[str, Object]) -> float | None:
        """Act on the cached nodes and undecided requests. Return the seconds until the next step is due."""
        now, self._failures = time.monotonic(), []
        self._waiting_since = {name: self._waiting_since.get(name, now) for name in requests}
        listed = roster.read(self._client)
        self._delete_removed(nodes, listed)
        clients: list[tuple[Object, Request]] = []
        servers: list[tuple[Object, Request]] = []
        for item in requests.values():
            if join_tokens.is_introduction(item):
                self._welcome(item, is_new=self._waiting_since[item["metadata"]["name"]] == now)
                continue
            request = approval.read(item["spec"])
            if isinstance(request, Verdict):
                self._answer(item, request)
            else:
                (servers if request.serving else clients).append((item, request))

        if clients:  # A client certificate is not recorded, so it never waits for a write.
            ledger = Ledger(self._client)
            for item, request in clients:
                with self._for_one_node():
                    self._answer(item, self._client_verdict(ledger, listed, len(nodes), item, request))
        pause = self._next_write - time.monotonic()
        is_done = pause <= 0 and self._round(nodes, servers)
        if self._failures:
            raise self._failures[0]
        if not is_done:
            return pause if pause > 0 else _RETRY_SECONDS
        recent = any(now - since <= approval.STATUS_SECONDS for since in self._waiting_since.values())
        return approval.STATUS_SECONDS if recent else None

    def _delete_removed(self, nodes: Mapping[str, Object], listed: Roster) -> None:
        for name in listed.removed.keys() & nodes.keys():
            with self._for_one_node():
                if self._client.delete(f"{NODES}/{name}", nodes[name]["metadata"]["uid"]):
                    log.warning("deleted the Node: %s", roster.was_removed(name))

    def _welcome(self, introduction: Object, is_new: bool) -> None:
        with self._for_one_node(404, 409):  # Another master has been quicker.
            if not join_tokens.answer(self._client, introduction, self._policy.join_keys) and is_new:
                log.warning(
                    "%s: the minion's join token is not from this master's key; apply the formula to both",
                    introduction["metadata"]["name"],
                )

    def _client_verdict(
        self, ledger: Ledger, listed: Roster, registered: int, item: Object, request: Request
    ) -> Verdict:
        minion = None
        if MINION_GROUP in (item["spec"].get("groups") or ()):
            minion = join_tokens.holder(self._client, item["spec"]["username"], self._policy.join_keys)
            if not minion:  # The kubelet asks again, and another master may have the key by then.
                return Verdict(DENY, "its join token has expired, or is not from the present join key")
        if listed.bars(request.node, minion):
            return Verdict(DENY, roster.was_removed(request.node))
        own, known = listed.names_of(minion) if minion else [], {}
        for name in {request.node, *own, *ledger.holders(request.node)}:
            if node := self._client.find(f"{NODES}/{name}"):
                if name == request.node and (
                    found := approval.decide_expired(item, request, self._policy, node)
                ):
                    return found
                known[name] = approval.node_of(node, ledger.entry(node))
        verdict = approval.decide(item["spec"], request, self._policy, known, age=0)
        if verdict.action != APPROVE:
            return verdict
        if minion and (objection := approval.objection_to_minion(minion, request.node, own, known)):
            return Verdict(DENY, objection)
        if request.node not in known and registered >= limits.MAX_NODES:
            return Verdict(DENY, limits.FULL_CLUSTER)
        return verdict

    def _round(self, nodes: Mapping[str, Object], requests: list[tuple[Object, Request]]) -> bool:
        """Decide, record and act. Return False if a node had changed before it could be labelled."""
        ledger = Ledger(self._client)

        def decide() -> tuple[list[tuple[Object, Verdict]], list[tuple[Object, Plan]]]:
            for name in ledger.names():
                if name not in nodes and self._client.find(f"{NODES}/{name}") is None:
                    ledger.erase(name)
            verdicts, changes = list(self._serving_verdicts(ledger, nodes, requests)), []
            for name, node in nodes.items():
                with self._for_one_node():
                    pillar = self._labels.get(name) or {}
                    if change := node_labels.prepare(self._client, ledger, node, self._master, pillar):
                        changes.append(change)
            return verdicts, changes

        verdicts, changes = ledger.transact(decide)
        self._next_write = time.monotonic() + ledger.written / BYTES_PER_SECOND
        for item, verdict in verdicts:
            self._answer(item, verdict)
        return all([self._label(node, planned) for node, planned in changes])  # noqa: C419

    def _serving_verdicts(
        self, ledger: Ledger, nodes: Mapping[str, Object], requests: list[tuple[Object, Request]]
    ) -> Iterator[tuple[Object, Verdict]]:
        """Yield the verdict on each request, and note what it grants in the ledger."""
        if not requests:
            return
        holders = _Holders(self._client, ledger, nodes)
        for item, request in requests:
            with self._for_one_node():
                holders.refresh(request.node)  # The cache can lag behind a node that has just registered.
                age = time.monotonic() - self._waiting_since[item["metadata"]["name"]]
                verdict = approval.decide(
                    item["spec"], request, self._policy, holders.concerned(request), age
                )
                if verdict.grants:
                    node = holders.nodes[request.node]
                    ledger.record(node, {**ledger.entry(node), "addresses": list(verdict.grants)})
                    holders.note(node)
                yield item, verdict

    def _answer(self, item: Object, verdict: Verdict) -> None:
        name = item["metadata"]["name"]
        if verdict.action == WAIT:
            log.debug("certificate request %s waits: %s", name, verdict.reason)
        if verdict.action not in (APPROVE, DENY):
            return
        resource = self._client.preferred(*join_tokens.REQUESTS)
        if resource is None:
            raise ApiError(404, "the API server does not serve CertificateSigningRequest objects")
        condition = {
            "type": verdict.action,
            "status": "True",
            "reason": "SaltFormula",
            "message": verdict.reason,
        }
        body = {**item, "apiVersion": resource.api_version, "status": {"conditions": [condition]}}
        # After a conflict, either another master has decided, or the watch will deliver the changed request.
        with self._for_one_node(404, 409):
            self._client.replace(f"{resource.path(name=name)}/approval", body)
            log.info("%s certificate request %s: %s", verdict.action, name, verdict.reason)

    def _label(self, node: Object, planned: Plan) -> bool:
        with self._for_one_node(404, 409):
            node_labels.patch(self._client, node, planned.labels, planned.taints)
            if planned.labels:
                log.info("node %s: labels %s", node["metadata"]["name"], planned.labels)
            if planned.taints is not None:
                log.info("node %s: taints %s", node["metadata"]["name"], planned.taints)
            return True
        return False

    @contextlib.contextmanager
    def _for_one_node(self, *harmless: int) -> Iterator[None]:
        """Keep an error with one node until the end of the step, so that it does not hold up the others."""
        try:
            yield
        except ApiError as error:
            if error.status == 0:  # The API server did not answer.
                raise
            if error.status not in harmless:
                self._failures.append(error)

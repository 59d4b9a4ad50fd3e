"""The addon manager, which runs on every master as the unit kube-addon-manager.

It does the work that cannot wait for a Salt run. It applies the addon directory, approves or denies the
kubelets' certificate requests, and sets the labels and taints that nodes ask for. The masters do this side
by side, without electing a leader.
"""

from __future__ import annotations

import functools
import logging
import os
import threading
import time
from typing import Any, Callable, Iterator, TypedDict

from _k8s_formula.api import apply, manifest_files, node_labels
from _k8s_formula.api.brake import Brake
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.ledger import Ledger
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.api.watch import follow
from _k8s_formula.core.parts import Object
from _k8s_formula.daemons import approval, dns_spread, loop
from _k8s_formula.daemons.approval import APPROVE, DENY, WAIT, Policy, PolicyConfig, Verdict
from _k8s_formula.daemons.loop import Task

log = logging.getLogger(__name__)

ADDON_SECONDS = 30  # how often the addon directory is applied
QUIET_SECONDS = 10  # how long the directory must be unchanged before that
REQUESTS = ("certificates.k8s.io", "CertificateSigningRequest")


class _RequiredConfig(TypedDict):
    node: str  # the name of this master
    kubeconfig: str


class AddonManagerConfig(_RequiredConfig, PolicyConfig, total=False):
    """The contents of /etc/kubernetes/addon-manager.json."""

    addons: str  # the addon directory
    lock: str  # the file that is locked while that directory is applied
    pruning: dict[str, Any]  # the fields of Brake that differ from their defaults
    approve: bool  # whether to decide on the kubelets' certificate requests
    labels: dict[str, dict[str, str | None]]  # master:label, by node; None removes a label


class _Addons:
    """The task that applies the addon directory."""

    def __init__(self, config: AddonManagerConfig) -> None:
        self.client = Client(config["kubeconfig"])
        self.master, self.path = config["node"], config["addons"]
        self.lock = config.get("lock", apply.LOCK)
        self.brake = Brake(**config.get("pruning", {}))
        self.reported: list[str] = []
        self.spreader = dns_spread.Spreader()

    def step(self) -> float:
        self.brake.copies().expire()
        if not self.client.ready():
            return 1
        if not os.path.isdir(self.path):
            return QUIET_SECONDS  # A directory that is not written yet must not prune every addon.
        age = time.time() - manifest_files.last_change(self.path)
        if abs(age) < QUIET_SECONDS:
            # A Salt run is writing the directory. That run will apply it, and report the changes.
            return QUIET_SECONDS - age
        self.client.rediscover()
        outcome = apply.sync_directory(
            self.client, self.master, self.path, lock=self.lock, settings=self.brake
        )
        for name, change in outcome.changes.items():
            log.info("%s: %s", name, change if isinstance(change, str) else f"changed {', '.join(change)}")
        for error in outcome.errors:
            if error not in self.reported:
                log.error("%s", error)
        self.reported = outcome.errors
        self.spreader.step(self.client)
        return ADDON_SECONDS


class _Nodes:
    """The task for certificate requests and labels. They share a task because both write the ledger."""

    def __init__(self, config: AddonManagerConfig, wake: threading.Event) -> None:
        self.client = Client(config["kubeconfig"])
        self.master = config["node"]
        self.pillar_labels = config.get("labels") or {}
        self.policy = Policy(config)
        self.nodes = follow(self.client, "", "Node", wake, node_labels.view)
        self.requests = follow(self.client, *REQUESTS, wake, _undecided) if config.get("approve") else None
        self.waiting_since: dict[str, float] = {}

    def step(self) -> float | None:
        nodes = self.nodes.items()
        if nodes is None:
            return None
        ledger = Ledger(self.client)
        requests = (self.requests.items() if self.requests else None) or {}
        now = time.monotonic()
        self.waiting_since = {name: self.waiting_since.get(name, now) for name in requests}
        actions: list[Callable[[], object]] = [
            *(functools.partial(self._answer, ledger, nodes, request) for request in requests.values()),
            *(functools.partial(self._label, ledger, node) for node in nodes.values()),
            *(functools.partial(self._erase, ledger, name) for name in ledger.names() if name not in nodes),
        ]
        failures = []
        for action in actions:
            try:
                ledger.transact(action)
            except ApiError as error:  # An error with one node must not hold up the others.
                if error.status == 0:  # The API server did not answer.
                    raise
                failures.append(error)
        if failures:
            raise failures[0]
        recent = any(now - since <= approval.STATUS_SECONDS for since in self.waiting_since.values())
        return approval.STATUS_SECONDS if recent else None

    def _answer(self, ledger: Ledger, nodes: dict[str, Object], item: Object) -> None:
        name = item["metadata"]["name"]
        verdict = self._verdict(ledger, nodes, item)
        if verdict.action == WAIT:
            log.debug("certificate request %s waits: %s", name, verdict.reason)
        if verdict.action not in (APPROVE, DENY):
            return
        resource = self.client.preferred(*REQUESTS)
        if resource is None:
            raise ApiError(404, "the API server does not serve CertificateSigningRequest objects")
        condition = {
            "type": verdict.action,
            "status": "True",
            "reason": "SaltFormula",
            "message": verdict.reason,
        }
        body = {**item, "apiVersion": resource.api_version, "status": {"conditions": [condition]}}
        try:
            self.client.replace(f"{resource.path(name=name)}/approval", body)
        except ApiError as error:
            # Either another master has decided first, or the watch will deliver the changed request.
            if error.status not in (404, 409):
                raise
        else:
            log.info("%s certificate request %s: %s", verdict.action, name, verdict.reason)

    def _verdict(self, ledger: Ledger, nodes: dict[str, Object], item: Object) -> Verdict:
        request = approval.read(item["spec"])
        if isinstance(request, Verdict):
            return request
        # The cache can lag behind a node that has just registered, or a grant by another master.
        current = dict(nodes)
        for name in {request.node, *(name for name in ledger.names() if name not in nodes)}:
            current.pop(name, None)
            if node := self.client.find(f"{NODES}/{name}"):
                current[name] = node
        known = {name: approval.node_of(node, ledger.entry(node)) for name, node in current.items()}
        age = time.monotonic() - self.waiting_since[item["metadata"]["name"]]
        verdict = approval.decide(item["spec"], request, self.policy, known, age)
        if verdict.grants:
            node = current[request.node]
            ledger.record(node, {**ledger.entry(node), "addresses": list(verdict.grants)})
        return verdict

    def _label(self, ledger: Ledger, node: Object) -> None:
        name = node["metadata"]["name"]
        done = node_labels.reconcile(
            self.client, ledger, node, self.master, self.pillar_labels.get(name) or {}
        )
        if done and done.labels:
            log.info("node %s: labels %s", name, done.labels)
        if done and done.taints is not None:
            log.info("node %s: taints %s", name, done.taints)

    def _erase(self, ledger: Ledger, name: str) -> None:
        if name in ledger.names() and self.client.find(f"{NODES}/{name}") is None:
            ledger.erase(name)


def _undecided(request: Object) -> Object | None:
    return None if request.get("status", {}).get("conditions") else request


def _tasks(config: AddonManagerConfig) -> Iterator[Task]:
    wake = threading.Event()
    yield Task("nodes", _Nodes(config, wake).step, wake)
    if config.get("addons"):
        yield Task("addons", _Addons(config).step, threading.Event())


def main() -> None:
    """Run the addon manager."""
    loop.serve(_tasks)

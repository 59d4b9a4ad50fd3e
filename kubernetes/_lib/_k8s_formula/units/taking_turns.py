"""Decides when a master may restart a unit: in its turn, and only if the other masters can stand in.

A turn is a master's hold on the cluster-wide lock for restarts.
"""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from _k8s_formula.api import draining
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.turns import Attempt, Turn
from _k8s_formula.core import disk, waiting
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import ADMIN_KUBECONFIG, STATE
from _k8s_formula.credentials import api_servers
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.pillar.node import Node

# While this file exists, the cluster may hold an attempt of this master. Other runs need not ask.
_ANNOUNCED = f"{STATE}/turn-announced"
_RECOVERY_SECONDS = 60


class Turns:
    """The turn of one node in one state run. A worker and a lone master never wait."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.apply = node.is_master and len(node.masters) > 1
        self.warnings: list[str] = []
        self._began = time.time()
        self._turn: Turn | None = None
        self._asked = False
        self._has_failed = False
        self._others: dict[str, Attempt] = {}
        self._changes: dict[str, str] = {}

    def take(self) -> None:
        """Wait for this master's turn. Refuse if another master has failed since this run began."""
        if self.apply and not self._asked:
            self._asked = True
            self._wait_for_turn()
        for master, attempt in self._others.items():
            if attempt.time >= self._began:
                raise _refusal(master, attempt, "A change")

    def begin_restart(self, unit: str, change: str) -> None:
        """Take the turn, and tell the other masters of a restart. `change` is a digest of what is new."""
        self.take()
        if not self._turn:
            return
        for master, attempt in self._others.items():
            if attempt.changes.get(unit) == change:
                raise _refusal(master, attempt, f"The same change of {unit}")
        if unit == "etcd":
            self._require_spare_member()
        if unit in ("etcd", "kube-apiserver") and not waiting.until(self._is_relieved, _RECOVERY_SECONDS, 1):
            self.warnings.append("No other API server was ready, so the API was down during this restart.")
        self._changes[unit] = change
        disk.write(_ANNOUNCED, "")
        self._turn.announce(Attempt(time.time(), self._changes))

    def succeed(self) -> None:
        """End the turn, and withdraw the attempt of this run or of an earlier one, unless one has failed."""
        if self._has_failed:
            return
        if self._turn or os.path.exists(_ANNOUNCED):
            with contextlib.suppress(ApiError):  # The turn expires, and the next run withdraws the attempt.
                (self._turn or self._new_turn()).end(withdraw=True)
                Path(_ANNOUNCED).unlink(missing_ok=True)
        self._turn, self._asked, self._changes = None, False, {}

    def fail(self, unit: str) -> None:
        """End the turn, and tell the other masters that the change of a unit has failed."""
        if self._turn:
            changes = {unit: self._changes[unit]} if unit in self._changes else self._changes
            with contextlib.suppress(ApiError):  # The turn expires, and the announced attempt stays.
                self._turn.announce(Attempt(time.time(), changes, failed=True))
                self._turn.end(withdraw=False)
        self._turn, self._has_failed = None, True

    def _wait_for_turn(self) -> None:
        try:
            api_servers.admin(self.node)
        except ApiError:
            return  # Without a working API there is nothing to protect, and this run may be the repair.
        turn = self._new_turn()
        try:
            attempts = turn.take()
        except ApiError as error:
            self.warnings.append(
                "This master went ahead without the lock that makes masters restart one at a time, "
                f"because the cluster could not store it: {error}"
            )
            return
        self._turn = turn
        self._others = {name: attempt for name, attempt in attempts.items() if name in self.node.masters}

    def _new_turn(self) -> Turn:
        return Turn([Client(ADMIN_KUBECONFIG, url) for url in api_servers.urls(self.node)], self.node.name)

    def _require_spare_member(self) -> None:
        local = etcd_unit.local_member(self.node)
        etcd = local.etcd()

        def require_quorum_without_us() -> None:
            voters = [member for member in etcd.member_list().members if not member.learner]
            others = [member for member in voters if member.peer_url != local.peer_url]
            down = [str(member) for member in others if not etcd.at(member).has_quorum()]
            if down and len(others) - len(down) <= len(voters) // 2:
                raise Refused(
                    "etcd was not restarted, because it would lose its quorum while these members are down: "
                    f"{', '.join(down)}. Repair or remove them first."
                )

        waiting.retry(require_quorum_without_us, (Refused, EtcdError), _RECOVERY_SECONDS, pause=1)

    def _is_relieved(self) -> bool:
        """Return whether another API server is ready, or no other master has joined the cluster yet."""
        others = {name: address for name, address in self.node.masters.items() if name != self.node.name}
        urls = [f"https://{endpoint(address, self.node.api_port)}" for address in others.values()]
        if any(Client(ADMIN_KUBECONFIG, url).ready() for url in urls):
            return True
        try:
            return not any(Client(ADMIN_KUBECONFIG).find(draining.node_path(name)) for name in others)
        except ApiError:
            return False


def _refusal(master: str, attempt: Attempt, change: str) -> Refused:
    outcome = f"failed on {master}" if attempt.failed else f"was interrupted on {master}"
    return Refused(
        f"{change} {outcome}, so this master did not try it. Read the output of {master}, "
        "correct the cause, and apply the formula to all masters again."
    )

"""Work on the formula's etcd from one of its masters."""

from __future__ import annotations

import contextlib
import re
from typing import Any, Iterator

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.base import etcd_unit
from _k8s_formula.components import maintenance
from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import restore
from _k8s_formula.etcd import snapshots as etcd_snapshots
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.host import systemd
from _k8s_formula.host.systemd import UnitError
from _k8s_formula.pillar.node import Node


@minion.command
def members() -> list[dict[str, Any]]:
    """The members and their health.

    CLI example: ``salt ctl01 k8s_etcd_admin.members``
    """
    with _master() as node:
        return etcd_unit.cluster(node).health()


@minion.command
def remove(name: str, confirm: bool = False, test: bool = False) -> str:
    """Remove the member of exactly this name or peer URL, unless that would cost the quorum.

    CLI example: ``salt ctl01 k8s_etcd_admin.remove ctl03 confirm=True``
    """
    with _master() as node:
        _require(confirm is True or test)
        etcd = etcd_unit.cluster(node)
        removed = etcd.remove(str(name).lower(), test)
        if not removed:
            return (
                f"{name} is no member; there are {', '.join(sorted(map(str, etcd.member_list().members)))}."
            )
        return f"{'Would remove' if test else 'Removed'} {removed}."


@minion.command
def snapshot(label: str = "manual") -> dict[str, Any]:
    """Take a snapshot now and prove it. Retention counts each label by itself.

    CLI example: ``salt ctl01 k8s_etcd_admin.snapshot``
    """
    with _master() as node:
        if not re.fullmatch("[-A-Za-z0-9_.]{1,63}", str(label)):
            raise Refused("A label is up to 63 letters, digits, dots, dashes and underscores")
        return etcd_snapshots.take(maintenance.backups(node), str(label))


@minion.command
def snapshots() -> list[dict[str, Any]]:
    """This master's proven snapshots, oldest first.

    CLI example: ``salt 'ctl*' k8s_etcd_admin.snapshots``
    """
    with _master() as node:
        return etcd_snapshots.proven(node.master.backup.directory)


@minion.command
def restore_stage(snapshot: str | None = None) -> dict[str, Any]:
    """A step of kubernetes.orchestrate.restore: build new data from this snapshot, or from the newest."""
    with _master() as node:
        path = etcd_snapshots.chosen(node.master.backup.directory, snapshot)
        keys = maintenance.encryption_key_names(node)
        return restore.stage(etcd_unit.local_member(node), etcd_unit.PROGRAMS, path, keys)


@minion.command
def restore_vacate(confirm: bool = False) -> str:
    """A step of kubernetes.orchestrate.restore: stop etcd and all that caches it, and set its data aside."""
    with _master() as node:
        _require(confirm is True)
        for unit in ("kube-scheduler", "kube-controller-manager", "kube-apiserver"):
            systemd.kill(unit)
        systemd.stop("etcd")
        kept = restore.vacate(etcd_unit.local_member(node))
        return f"The old data is kept in {kept}." if kept else "There was no data."


@minion.command
def restore_install(confirm: bool = False) -> str:
    """A step of kubernetes.orchestrate.restore: make the staged data this master's."""
    with _master() as node:
        _require(confirm is True)
        restore.install(etcd_unit.local_member(node))
        return "The snapshot is in place."


def _require(confirmed: bool) -> None:
    if not confirmed:
        raise Refused("Nothing was done; this needs confirm=True")


@contextlib.contextmanager
def _master() -> Iterator[Node]:
    """Turns what the world can cause into a message without a traceback."""
    node = minion.valid_node()
    if not node.runs_etcd:
        raise Refused(f"The formula runs no etcd on {node.name}.")
    try:
        yield node
    except (OSError, EtcdError, UnitError) as cause:
        raise Refused(str(cause)) from None

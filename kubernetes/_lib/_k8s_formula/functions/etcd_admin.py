"""The functions of the execution module k8s_etcd_admin, which has their documentation."""

from __future__ import annotations

import re
from typing import Any

from _k8s_formula import minion
from _k8s_formula.components import maintenance
from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import copies as etcd_copies
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.etcd import snapshots as etcd_snapshots
from _k8s_formula.operations import restore
from _k8s_formula.pillar.node import Node


def members() -> list[dict[str, Any]]:
    return etcd_unit.cluster(_etcd_master()).health()


def remove(name: str, confirm: bool = False, test: bool = False) -> str:
    node = _etcd_master()
    _require_confirmation(confirm is True or test)
    etcd = etcd_unit.cluster(node)
    removed = etcd.remove(str(name).lower(), test)
    if not removed:
        names = sorted(map(str, etcd.member_list().members))
        return f"{name} is not a member of etcd. The members are {', '.join(names)}."
    return f"{'Would remove' if test else 'Removed'} {removed}."


def snapshot(label: str = "manual") -> dict[str, Any]:
    node = _etcd_master()
    if not re.fullmatch("[-A-Za-z0-9_.]{1,63}", str(label)):
        raise Refused("A label must consist of 1 to 63 letters, digits, dots, dashes and underscores")
    return etcd_snapshots.take(maintenance.backups(node), str(label))


def snapshots() -> list[dict[str, Any]]:
    return etcd_snapshots.described(_etcd_master().master.backup.directory)


def copies(detail: bool = False) -> list[Any]:
    place = restore.copy_place(_etcd_master())
    return etcd_copies.described(place) if detail else etcd_copies.listed(place)


def restore_fetch(snapshot: str | None = None) -> str:
    return restore.fetch(_etcd_master(), snapshot)


def restore_stage(snapshot: str | None = None) -> dict[str, Any]:
    return restore.stage(_etcd_master(), snapshot)


def restore_vacate(confirm: bool = False) -> str:
    node = _etcd_master()
    _require_confirmation(confirm is True)
    kept = restore.vacate(node)
    return f"The old data is kept in {kept}." if kept else "There was no old data to keep."


def restore_install(confirm: bool = False) -> str:
    node = _etcd_master()
    _require_confirmation(confirm is True)
    restore.install(node)
    return "The snapshot is in place."


def _require_confirmation(confirmed: bool) -> None:
    if not confirmed:
        raise Refused("Nothing was done, because this function needs confirm=True")


def _etcd_master() -> Node:
    node = minion.valid_node()
    if not node.runs_etcd:
        raise Refused(f"The formula runs no etcd on {node.name}.")
    return node

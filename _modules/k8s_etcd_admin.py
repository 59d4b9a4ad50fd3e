"""Administers the etcd cluster that the formula runs. Call these functions on a master."""

from __future__ import annotations

import re
from typing import Any

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.base import etcd_unit
from _k8s_formula.components import maintenance
from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import copies as etcd_copies
from _k8s_formula.etcd import snapshots as etcd_snapshots
from _k8s_formula.operations import restore
from _k8s_formula.pillar.node import Node

__load__ = (
    "members",
    "remove",
    "snapshot",
    "snapshots",
    "copies",
    "restore_fetch",
    "restore_stage",
    "restore_vacate",
    "restore_install",
)


@minion.command
def members() -> list[dict[str, Any]]:
    """Return the members of etcd, each with its health.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_etcd_admin.members
    """
    node = _etcd_master()
    return etcd_unit.cluster(node).health()


@minion.command
def remove(name: str, confirm: bool = False, test: bool = False) -> str:
    """Remove a member from etcd, unless etcd would then lose its quorum.

    ``name`` is the member's exact name or peer URL. Nothing is removed without ``confirm=True``. With
    ``test=True`` the function only says what it would do.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_etcd_admin.remove ctl03 confirm=True
    """
    node = _etcd_master()
    _require_confirmation(confirm is True or test)
    etcd = etcd_unit.cluster(node)
    removed = etcd.remove(str(name).lower(), test)
    if not removed:
        names = sorted(map(str, etcd.member_list().members))
        return f"{name} is not a member of etcd. The members are {', '.join(names)}."
    return f"{'Would remove' if test else 'Removed'} {removed}."


@minion.command
def snapshot(label: str = "manual") -> dict[str, Any]:
    """Take a snapshot of etcd, verify it with a trial restore, and return its metadata.

    ``label`` becomes part of the file name. ``master:backup:keep`` applies to each label separately, so
    scheduled snapshots never replace manual ones.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_etcd_admin.snapshot label=before-maintenance
    """
    node = _etcd_master()
    if not re.fullmatch("[-A-Za-z0-9_.]{1,63}", str(label)):
        raise Refused("A label must consist of 1 to 63 letters, digits, dots, dashes and underscores")
    return etcd_snapshots.take(maintenance.backups(node), str(label))


@minion.command
def snapshots() -> list[dict[str, Any]]:
    """Return the metadata of the verified snapshots on this master, oldest first.

    CLI Example:

    .. code-block:: bash

        salt 'ctl*' k8s_etcd_admin.snapshots
    """
    node = _etcd_master()
    return etcd_snapshots.described(node.master.backup.directory)


@minion.command
def copies(detail: bool = False) -> list[Any]:
    """Return the copies of all masters' snapshots in master:backup:copy_to, oldest first.

    With ``detail=True``, each is given by its metadata in place of its path.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_etcd_admin.copies
    """
    place = restore.copy_place(_etcd_master())
    return etcd_copies.described(place) if detail else etcd_copies.listed(place)


@minion.command
def restore_fetch(snapshot: str | None = None) -> str:
    """Fetch a copy from master:backup:copy_to into the backup directory, and return its path.

    This is a step of ``salt-run k8s.restore``. ``snapshot`` is a file name. The default is the newest.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_etcd_admin.restore_fetch
    """
    return restore.fetch(_etcd_master(), snapshot)


@minion.command
def restore_stage(snapshot: str | None = None) -> dict[str, Any]:
    """Build new etcd data from a snapshot, and leave the running etcd alone.

    This is a step of ``salt-run k8s.restore``. ``snapshot`` is a path, or a file name in the backup
    directory. The default is the newest verified snapshot.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_etcd_admin.restore_stage snapshot=/root/etcd.db
    """
    return restore.stage(_etcd_master(), snapshot)


@minion.command
def restore_vacate(confirm: bool = False) -> str:
    """Stop etcd, the control plane and the kubelet, and move etcd's data aside.

    This is a step of ``salt-run k8s.restore``. It does nothing without ``confirm=True``.

    CLI Example:

    .. code-block:: bash

        salt 'ctl*' k8s_etcd_admin.restore_vacate confirm=True
    """
    node = _etcd_master()
    _require_confirmation(confirm is True)
    kept = restore.vacate(node)
    return f"The old data is kept in {kept}." if kept else "There was no old data to keep."


@minion.command
def restore_install(confirm: bool = False) -> str:
    """Make the data that ``restore_stage`` built this master's etcd data.

    This is a step of ``salt-run k8s.restore``. It does nothing without ``confirm=True``.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_etcd_admin.restore_install confirm=True
    """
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

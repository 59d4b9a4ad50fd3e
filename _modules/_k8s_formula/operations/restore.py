"""The steps of k8s.restore that run on a master. The others are functions of k8s_etcd_admin."""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.base import etcd_unit
from _k8s_formula.components import maintenance
from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import restore, snapshots
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.steps import StepContext


def check_snapshot(context: StepContext, snapshot: str | None, masters: Sequence[str]) -> Changes:
    """Refuse unless the snapshot on this master can be restored to `masters`."""
    node, local = context.node, etcd_unit.local_member(context.node)
    if not node.runs_etcd:
        raise Refused(f"The formula runs no etcd on {node.name}.")
    path = snapshots.chosen(node.master.backup.directory, snapshot)
    restore.inspect(local, path, maintenance.encryption_key_names(node))
    restore.require_stopped(local, but=masters)
    return {"Snapshot to restore": f"{node.name}:{path}"}

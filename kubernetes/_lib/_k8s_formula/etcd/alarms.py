"""Explains etcd's alarms, and says when its database is close to raising one."""

from __future__ import annotations

import re
from typing import Any, Iterable, Mapping

from _k8s_formula.etcd.client import Etcd, EtcdError

DEFAULT_QUOTA = 2 << 30
_NEARLY_FULL = 0.9
_RUNBOOK = "as docs/runbooks/status.rst describes"
_CURES = {
    "NOSPACE": "its database has reached its quota. Compact and defragment it, or raise "
    "kubernetes:master:etcd:daemon_opts:quota-backend-bytes, and then run `etcdctl alarm disarm`",
    "CORRUPT": "the data of a member differs from that of the others. Replace that member's data or restore "
    "a snapshot, and then run `etcdctl alarm disarm`",
}


def ask(etcd: Etcd) -> list[str] | None:
    """Return a message for each alarm of the cluster, with one request, or None if etcd does not answer."""
    try:
        return explained(etcd.status().get("errors", ()))
    except EtcdError:
        return None


def explained(errors: Iterable[str]) -> list[str]:
    """Return one message for each kind of alarm among the errors in the status of etcd's members."""
    kinds = sorted(set(re.findall(r"alarm:\s*([A-Z]+)", " ".join(errors))))
    return [
        f"etcd has the alarm {kind} and refuses writes, because "
        f"{_CURES.get(kind, 'of a fault that its journal names. Correct that')}, {_RUNBOOK}"
        for kind in kinds
    ]


def space(member: Mapping[str, Any]) -> str:
    """Say how much of its quota the database of a member takes."""
    return f"{member['size'] / 2**20:.0f} of {member['quota'] / 2**20:.0f} MiB"


def nearly_full(members: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Return a message for each member whose database is about to reach its quota."""
    return [
        f"the etcd member {name} uses {space(row)}, and refuses writes once it is full; make room {_RUNBOOK}"
        for name, row in members.items()
        if row.get("size") and 0 < row["quota"] * _NEARLY_FULL <= row["size"]
    ]

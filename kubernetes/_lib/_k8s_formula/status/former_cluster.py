"""Finds signs that the masters had another cluster, both before a new one is created and afterwards."""

from __future__ import annotations

import contextlib
import glob
import os
from pathlib import Path
from typing import Any, Iterable, Mapping

from _k8s_formula.api import identity
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.components import maintenance
from _k8s_formula.core import durations
from _k8s_formula.core.errors import EXPECTED, Refused
from _k8s_formula.core.paths import KUBELET_HELD
from _k8s_formula.credentials import api_servers, secrets_bundle
from _k8s_formula.etcd import copies, snapshots
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running

_RESTORE = "salt-run k8s.restore"
_RUNBOOK = "docs/runbooks/backup.rst"


def require_none(node: Node, warnings: list[str]) -> None:
    """Refuse to create a cluster if a snapshot, a copy or another master shows that there has been one."""
    _require_no_other_master(node)
    found = [*map(snapshots.describe, sorted(glob.glob(f"{glob.escape(node.master.backup.directory)}/*.db")))]
    if place := maintenance.copy_place(node):
        try:
            found += [{**item, "path": f"{place.path}/{item['path']}"} for item in copies.described(place)]
        except EXPECTED as error:  # The place may come later. If it has copies, `problems` then reports them.
            warnings.append(f"{place.path} was not searched for the copies of an earlier cluster: {error}")
    if earlier := _newest_of_each(node, found):
        where = "; ".join(f"{item['path']} belongs to the cluster {name}" for name, item in earlier.items())
        raise Refused(
            f"No new, empty cluster is created, because there is a backup of an earlier one: {where}. "
            f"Bring it back with `{_RESTORE}`. To start afresh on purpose, add {', '.join(earlier)} to "
            f"kubernetes:master:backup:ignore_clusters (see {_RUNBOOK})"
        )


def _require_no_other_master(node: Node) -> None:
    """Make sure that a master whose pillar lists no other is alone, and has not just lost the list."""
    if len(node.masters) > 1 or secrets_bundle.is_kept(node):
        return
    if node.trust == "own" and not node.common.masters and not node.pool.apiserver.host:
        raise Refused(
            f"No new cluster is created, because {node.name} has a secrets bundle that other masters may be "
            "using, and kubernetes:common:masters is not in its pillar. List the masters there, even if this "
            "is the only one"
        )
    clients = api_servers.listening(node)
    if not running.has_started(node.facts, "kube-apiserver") and any(map(Client.ready, clients)):
        raise Refused(
            f"No new cluster is created, because one already answers at {node.api_url}. "
            "List its masters in kubernetes:common:masters"
        )


def release_kubelet(node: Node) -> None:
    """Start a kubelet that was stopped for meeting another cluster, if its own cluster answers again."""
    if os.path.exists(KUBELET_HELD):
        from _k8s_formula.daemons import own_cluster

        with contextlib.suppress(ApiError):
            own_cluster.check_identity(Client(running.KUBELET_KUBECONFIG), node.name)


def held_kubelet() -> list[str]:
    """Return the reason why this node's kubelet is kept from running, if it is."""
    try:
        reason = Path(KUBELET_HELD).read_text()
    except FileNotFoundError:
        return []
    return [
        f"{reason}. Its kubelet stays stopped, so that its pods keep running. Bring its cluster back with "
        f"`{_RESTORE}`, or erase the node with kubernetes.clean so that it joins the new one (see {_RUNBOOK})"
    ]


def problems(node: Node, client: Client) -> list[str]:
    """Return the signs that this master's cluster was created in the place of an earlier one."""
    found = []
    if names := identity.strangers(client):
        found.append(
            f"Nodes of another cluster are calling this one: {', '.join(names)}. Bring their cluster back "
            f"with `{_RESTORE}`, or erase them with kubernetes.clean and apply the formula to them "
            f"(see {_RUNBOOK})"
        )
    directory = node.master.backup.directory
    copied = copies.last_outcome(directory).get("newest", ()) if maintenance.copy_place(node) else ()
    known = [*snapshots.proven(directory), *copied]
    known = [item for item in known if item.get("cluster", snapshots.UNKNOWN) != snapshots.UNKNOWN]
    if node.runs_etcd and (backups := _newest_of_each(node, known)):
        own = identity.served(client)
        created = durations.since_epoch(own.created)
        found += [
            f"This cluster was created after the cluster {name}, whose backup is {item['path']}. Bring that "
            f"one back with `{_RESTORE}`, or add {name} to kubernetes:master:backup:ignore_clusters "
            f"(see {_RUNBOOK})"
            for name, item in backups.items()
            if name != own.cluster and durations.since_epoch(item["taken"]) < created
        ]
    return found


def _newest_of_each(node: Node, backups: Iterable[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    return snapshots.newest_by_cluster(backups, node.master.backup.ignore_clusters)

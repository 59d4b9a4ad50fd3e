"""The steps of k8s.rollback that run on a node."""

from __future__ import annotations

import base64
import collections
import contextlib
from typing import Any, Mapping, Sequence

from _k8s_formula.components import release_change
from _k8s_formula.core.errors import refuse_if_any
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.wording import listed
from _k8s_formula.credentials import encryption
from _k8s_formula.etcd import etcd_unit, snapshots
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.host import upgrades
from _k8s_formula.host.upgrades import Releases, Upgrade
from _k8s_formula.operations import restore, steps, survey
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.steps import StepContext
from _k8s_formula.operations.survey import NodeDescription
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import systemd

_NOT_THE_USERS = ("events", "leases", "masterleases", "peerserverleases", "ranges")


class UpgradedNode(NodeDescription):
    """What a node reports to a rollback."""

    upgrade: Upgrade
    named: Releases  # what its pillar names
    kubelet: str | None  # the release of its kubelet's program
    is_up: bool  # whether its kubelet runs and, on a master, its API server is ready
    snapshots: list[dict[str, Any]]  # those from just before an upgrade of its cluster, oldest first


def describe(context: StepContext) -> Mapping[str, Any]:
    """Return this node's description, which is empty if the minion is not a node."""
    node, found = context.node, survey.describe(context)
    if not found:
        return {}
    taken = snapshots.proven(node.master.backup.directory) if node.runs_etcd else []
    return {
        **found,
        "upgrade": node.facts.upgrade,
        "named": node.pillars_releases,
        "kubelet": node.facts.kubelet_version or node.facts.installed_version,
        "is_up": systemd.is_ready(Unit("kubelet")) and found["serving"] == node.is_master,
        "snapshots": [
            item
            for item in taken
            if snapshots.precedes_upgrade(item["label"]) and item.get("cluster") == found["identity"]
        ],
    }


def check_pillar(context: StepContext) -> Changes:
    """Refuse if the pillar has errors at the release of the job's waypoint."""
    refuse_if_any([f"{context.node.name}: {error}" for error in context.node.findings.errors])
    return {}


def losses(context: StepContext, snapshot: str) -> Changes:
    """Say what a return to a snapshot would lose. The objects are counted only if etcd answers."""
    node, metadata = context.node, restore.inspect(context.node, snapshot)
    lost = [f"every change since {metadata['taken']}, when {node.name}:{snapshot} was taken"]
    with contextlib.suppress(EtcdError):
        if counts := _written_since(node, metadata["revision"]).most_common():
            kinds = listed((f"{kind} ({count})" for kind, count in counts), 8)
            lost.append(f"these kinds of objects were created or changed since then: {kinds}")
    return {"Lost": lost}


def prepare(context: StepContext, staying: Sequence[str]) -> Changes:
    """Download the earlier programs. A node in `staying` was not upgraded, and only records the rollback."""
    node = context.node
    if node.name not in staying:
        return steps.download(context)
    if node.facts.installed_version:
        upgrades.save(release_change.taken_back(node, release_change.running(node)))
    return {}


def stop(context: StepContext, snapshot: str) -> Changes:
    """Stop what is newer than the snapshot. From now on, any state run starts the earlier release."""
    node = context.node
    changes = restore.stop_control_plane(context) if node.is_master else {}
    systemd.stop("kubelet")
    back: Releases = {"version": node.release.version, "etcd": node.etcd_version if node.runs_etcd else None}
    upgrades.save({**release_change.taken_back(node, back), "snapshot": snapshot, "restored": False})
    return changes


def put_in_place(context: StepContext) -> Changes:
    """Make the snapshot this master's data, and record that, so that no later run restores it again."""
    restore.install(context.node)
    upgrades.save({**context.node.facts.upgrade, "restored": True})
    return {}


def _written_since(node: Node, revision: int) -> collections.Counter[str]:
    prefix = encryption.etcd_prefix(node).rstrip("/")
    start, end = (base64.b64encode(f"{prefix}{last}".encode()).decode() for last in "/0")
    body = {"key": start, "range_end": end, "keys_only": True, "min_mod_revision": revision + 1}
    rows = etcd_unit.cluster(node).call("kv/range", body, timeout=60).get("kvs", ())
    paths = (base64.b64decode(row["key"]).decode()[len(prefix) + 1 :].split("/") for row in rows)
    kinds = (path[1] if "." in path[0] else path[0].replace("minions", "nodes") for path in paths)
    return collections.Counter(kind for kind in kinds if kind not in _NOT_THE_USERS)

"""Taking a node out of its cluster. `me` is where a step runs: a master that stays, or the node."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from _k8s_formula.api import apply, draining
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.base import encryption, etcd_unit
from _k8s_formula.core import disk, durations
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import STATE
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.etcd.membership import LocalMember
from _k8s_formula.host import systemd
from _k8s_formula.operations import cleanup
from _k8s_formula.pillar.node import Node

_MEMBER = f"{STATE}/etcd-member.json"
_DISMISSED = f"{STATE}/etcd-dismissed.json"  # the record of the member that was removed


def vacate(me: Node, client: Client, name: str, reachable: bool, options: Any, test: bool) -> Object:
    """Refuses unless the whole removal can succeed, and then drains the node."""
    live = client.find(draining.node_path(name))
    if not remove(me, client, name, test=True) and not reachable:
        known = ", ".join(node["metadata"]["name"] for node in client.list(NODES))
        raise Refused(f"The cluster has nothing of {name}; its nodes are {known}.")
    if not live:
        return {}
    alive = draining.is_ready(live)
    if alive and not reachable:
        cure = (
            "Repair its minion, keep its pillar until it is removed, or switch it off and wait for NotReady"
        )
        raise Refused(f"{name} is Ready, but Salt cannot reach it to stop it. {cure}.")
    if not (alive and options.drain):
        return {}  # the pods of a dead node are lost already, and no budget can save them
    if lasting := draining.obstacles(client, [name], options.force).lasting:
        raise Refused("\n".join(lasting))
    if test:
        return {
            "drained": name,
            "evicted": sorted(map(draining.full_name, draining.evictable_pods(client, [name]))),
        }
    return {
        "drained": name,
        "evicted": draining.drain(client, [name], durations.seconds(options.timeout)),
    }


def stop(me: Node, test: bool) -> Object:
    """All but etcd, whose vote is still needed. Pods too: their successors will want their volumes."""
    stopped = _retire([unit for unit in cleanup.units() if unit not in cleanup.ETCD_UNITS], test)
    containers = cleanup.containers_on(me)
    if not test:
        cleanup.remove_containers(me, containers)
    return {**stopped, "containers": "removed"} if containers else stopped


def remove(me: Node, client: Client, name: str, test: bool) -> Object:
    """The Node goes last, so that an interrupted removal stays in sight."""
    changes: Object = {}
    if me.runs_etcd and _remove_member(etcd_unit.local_member(me), name, test):
        changes[f"etcd member {name}"] = "removed"
        if not test:
            client.wait_ready(60)
    outcome = apply.forget(client, name, test)
    if outcome.errors:
        raise Refused("\n".join(outcome.errors))
    changes.update(outcome.changes)
    for label, path in (
        (f"ConfigMap/kube-system/{encryption.record_name(name)}", encryption.record_path(name)),
        (f"Node/{name}", draining.node_path(name)),
    ):
        if client.find(path) if test else client.delete(path):
            changes[label] = "deleted"
    return changes


def _remove_member(local: LocalMember, name: str, test: bool) -> bool:
    etcd = local.etcd()
    unstarted = [each.peer_url for each in etcd.member_list().members if not each.name]
    return bool(etcd.remove(next((url for url in unstarted if local.name_at(url) == name), name), test))


def dismiss(me: Node, test: bool) -> Object:
    record = me.facts.read(_MEMBER)
    if not record:
        return {}
    if not test:
        disk.write(_DISMISSED, record)
    return _retire(list(cleanup.ETCD_UNITS), test)


def require_no_member(me: Node) -> None:
    """Refuses unless this node's etcd data is known to be no member's."""
    record = me.facts.read(_MEMBER)
    data_dir = json.loads(record or "{}").get("data_dir", me.master.etcd.data_dir)
    has_data = (record or me.runs_etcd) and me.facts.exists(f"{data_dir}/member")
    if not has_data or (record and record == me.facts.read(_DISMISSED)):
        return
    own_id = json.loads(record or "{}").get("member")  # not the name: the pillar that gave it may be gone
    with contextlib.suppress(EtcdError):
        if own_id and own_id not in [member.id for member in etcd_unit.cluster(me).member_list().members]:
            return
    raise Refused(
        f"{me.name} holds data of an etcd member, and erasing it could cost the quorum or the cluster. "
        "Run kubernetes.orchestrate.remove_node first or, to give up the cluster, set destroy_cluster."
    )


def _retire(units: list[str], test: bool) -> Object:
    running = cleanup.in_service(units)
    for unit in () if test else running:
        systemd.retire(unit)
    return dict.fromkeys(running, "stopped")

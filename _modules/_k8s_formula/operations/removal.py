"""Takes a node out of its cluster.

In each function, `me` is the node on which the step runs. That is a master that stays for `drain` and
`remove`, and the node that leaves for the others.
"""

from __future__ import annotations

import contextlib

from _k8s_formula.api import apply, draining
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.base import encryption, etcd_unit
from _k8s_formula.core import disk, durations, records
from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.core.paths import STATE
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.etcd.membership import LocalMember
from _k8s_formula.host import systemd, working
from _k8s_formula.operations import cleanup
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.options import DrainOptions
from _k8s_formula.pillar.node import Node

_MEMBER = f"{STATE}/etcd-member.json"
_REMOVED_MEMBER = f"{STATE}/etcd-dismissed.json"  # a copy of _MEMBER, made once that member is removed


def drain(me: Node, client: Client, name: str, reachable: bool, options: DrainOptions, test: bool) -> Changes:
    """Drain the node `name`, after checking that the whole removal can succeed.

    `reachable` says whether its minion answers.
    """
    live = client.find(draining.node_path(name))
    if not remove(me, client, name, test=True) and not reachable:
        known = ", ".join(node["metadata"]["name"] for node in client.list(NODES))
        raise Refused(f"The cluster has no node named {name}; its nodes are {known}.")
    if not live:
        return {}
    alive = draining.is_ready(live)
    if alive and not reachable:
        raise Refused(
            f"{name} is Ready, but Salt cannot reach it to stop it. Repair its minion and keep its pillar "
            "until it is removed, or switch it off and wait until it is NotReady."
        )
    if not (alive and options.drain):
        return {}  # The pods of a dead node are down already, so no disruption budget applies.
    pods = draining.vacate(client, [name], durations.seconds(options.timeout), force=options.force, test=test)
    return {"drained": name, "evicted": pods}


def stop(me: Node, test: bool) -> Changes:
    """Stop this node's containers and all its Kubernetes services except etcd.

    The containers must release their volumes for the pods that replace them. The etcd member keeps running,
    because the quorum may need its vote to remove it.
    """
    stopped = _stop_units([unit for unit in cleanup.units() if unit not in cleanup.ETCD_UNITS], test)
    containers = cleanup.containers_on(me)
    if not test:
        cleanup.remove_containers(me, containers)
    return {**stopped, "containers": "removed"} if containers else stopped


def remove(me: Node, client: Client, name: str, test: bool) -> Changes:
    """Remove a node's etcd member, its records in the cluster, and its Node object.

    The Node object goes last, so that `kubectl get nodes` still shows a node whose removal was interrupted.
    """
    changes: Changes = {}
    if me.runs_etcd and _remove_member(etcd_unit.local_member(me), name, test):
        changes[f"etcd member {name}"] = "removed"
        if not test:
            client.wait_ready(60)
    outcome = apply.forget(client, name, test)
    refuse_if_any(outcome.errors)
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


def stop_etcd(me: Node, test: bool) -> Changes:
    """Stop this node's etcd, and record that its member has been removed from the cluster."""
    record = me.facts.read(_MEMBER)
    if record is None:
        return {}
    if not test:
        disk.write(_REMOVED_MEMBER, record)
    return _stop_units(list(cleanup.ETCD_UNITS), test)


def require_no_member(me: Node) -> None:
    """Refuse if this node has etcd data that may belong to a current member of the cluster."""
    record = me.facts.read(_MEMBER)
    fields = records.parse(record) or {}
    data_dir = fields.get("data_dir", me.master.etcd.data_dir)
    has_data = (record is not None or me.runs_etcd) and me.facts.exists(f"{data_dir}/member")
    if not has_data or (record is not None and record == me.facts.read(_REMOVED_MEMBER)):
        return
    # The member is found by its ID, because the pillar that gave it its name may be gone.
    own_id = fields.get("member")
    with contextlib.suppress(EtcdError):
        if own_id and own_id not in [member.id for member in etcd_unit.cluster(me).member_list().members]:
            return
    raise Refused(
        f"{me.name} holds data of an etcd member, and erasing it could cost the quorum or the cluster. "
        "Run kubernetes.orchestrate.remove_node first. To erase the whole cluster, "
        "set the option destroy_cluster."
    )


def _stop_units(units: list[str], test: bool) -> Changes:
    running = cleanup.in_service(units)
    for unit in () if test else running:
        systemd.retire(unit)
        working.forget(unit)
    return dict.fromkeys(running, "stopped")

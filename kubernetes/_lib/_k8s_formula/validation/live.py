"""Runs the checks that start a program or send requests to the cluster.

No other check does either. These run only when the pillar asks for a change that depends on the answer,
so a run with nothing to change pays nothing for them. The exception is a master that deploys Virtlet.
"""

from __future__ import annotations

import contextlib

from _k8s_formula.api import skew
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import releases
from _k8s_formula.credentials import api_servers, encryption
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.pillar.node import Node
from _k8s_formula.validation import (
    bundle,
    flag_check,
    founding,
    joining,
    ports,
    reachability,
    release_range,
    waypoint,
    workers,
)


def check(node: Node) -> None:
    """Add to a node's findings the changes that the running cluster would not survive."""
    if not node.is_node or not release_range.is_known(node):
        return
    if node.is_master and not node.findings.has_error("secrets"):
        _check_encryption_keys(node)
    if node.facts.may_connect and not node.facts.noservices and not node.findings.errors:
        founding.check_live(node)
        ports.check(node)
        reachability.check(node)
        workers.check_live(node)
        joining.check_room(node)
        joining.check_not_removed(node)
        bundle.warn_of_shared_token(node)
    if not node.findings.errors:
        _check_version_skew(node)
        _check_stopped_for_rollback(node)
    if not node.facts.noservices and not node.findings.errors:
        flag_check.check(node)


def _check_encryption_keys(node: Node) -> None:
    """Refuse a list of keys with which some master could no longer read some Secret."""
    old, new = encryption.installed(node), encryption.wanted(node)
    if old is None or old == new or (old and old == new[: len(old)]):
        return  # Adding keys at the end of the list is always safe.
    try:
        faults = _encryption_faults(node, old, new)
    except (ApiError, EtcdError) as error:
        # Assume the worst: that no other master has a new key, and that every old one is in use.
        others = {name: old for name in node.masters if name != node.name and old}
        names = [encryption.name_of(each) for each in old]
        faults = [
            f"{fault} (the cluster cannot be asked: {error})"
            for fault in encryption.faults(old, new, others, lambda: names)
        ]
    for fault in faults:
        node.findings.error("secrets:masters:encryption_keys", fault)


def _encryption_faults(node: Node, old: list[str], new: list[str]) -> list[str]:
    """Ask the cluster which keys its masters and Secrets use, and return what speaks against the change."""
    clients = api_servers.listening(node)
    client = api_servers.first_ready(clients) if old else next(filter(Client.ready, clients), None)
    if not client:
        raise ApiError(0, "no API server is ready")
    # A master that has published no keys is new, or has not had its states applied yet.
    others = {**({name: [] for name in node.masters} if old else {}), **encryption.published(client)}
    others.pop(node.name, None)

    def stored() -> set[str]:
        etcd = etcd_unit.cluster(node) if node.runs_etcd and old else None
        return encryption.keys_in_use(client, etcd, encryption.etcd_prefix(node))

    return list(encryption.faults(old, new, others, stored))


def _check_version_skew(node: Node) -> None:
    """Refuse a node's first or next minor release if it breaks the Kubernetes version skew policy."""
    installed, wanted = node.facts.installed_version, node.release.version
    if installed and releases.numbers(installed)[1] == node.release.minor:
        return
    if node.foreign("kubernetes_step:dry_run") or node.goes_back or node.held:
        return  # An operation plans the order that keeps the policy, and a held node does not move.
    clients = api_servers.listening(node)
    served = skew.served(clients)
    if node.is_master:
        kubelets: dict[str, str] = {}
        for client in clients:
            with contextlib.suppress(ApiError):
                kubelets = kubelets or skew.kubelets(client)
        kubelets.pop(node.name, None)
        faults = skew.control_plane_faults(wanted, served, kubelets)
        is_first = served and all(releases.numbers(each)[1] < node.release.minor for each in served)
        if is_first and not installed and not node.foreign(waypoint.MOVES):
            faults.append(f"a new master may not be newer than all API servers, which run {served[0]}")
    else:
        faults = list(filter(None, (skew.kubelet_fault(wanted, version) for version in served)))
    for fault in faults:
        advice = "`salt-run k8s.upgrade` upgrades the nodes in the right order"
        node.findings.error(release_range.key(node), f"breaks the skew policy: {fault}; {advice}")


def _check_stopped_for_rollback(node: Node) -> None:
    """Keep a master that a rollback has stopped from joining others that still have the newer data."""
    is_plain_run = node.goes_back and not node.foreign(waypoint.KEY)
    if not (is_plain_run and "snapshot" in node.facts.upgrade and etcd_unit.lacks_data(node)):
        return
    served = skew.served(api_servers.listening(node))
    if newer := [each for each in served if releases.numbers(each)[1] > node.release.minor]:
        cause = f"a rollback has stopped this master, while another still runs {newer[0]}"
        node.findings.error(release_range.key(node), f"{cause}; finish it with `salt-run k8s.rollback`")

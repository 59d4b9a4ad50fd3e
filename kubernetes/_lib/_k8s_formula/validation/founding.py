"""Refuses what a running cluster cannot change: its ranges, a node's name, and where its data lives.

Each check compares what a unit was last started with to what it would get now, so it makes no difference
whether the value comes from a key, an older spelling or a raw flag.
"""

from __future__ import annotations

import ipaddress
import os
import urllib.parse
from typing import Any, Callable, Sequence

from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.api.client import ApiError
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.containers import runtime
from _k8s_formula.core import formats
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.credentials import api_servers, encryption
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running

RUNBOOK = "docs/runbooks/fixed-settings.rst"
REJOIN = "remove the node, erase it with kubernetes.clean, let it in with k8s.admit, and apply the state"
_NEW_CLUSTER = "erase every node with kubernetes.clean and build a new cluster"
_AGENT = ("kube-node-agent", f"{CONFIG}/node-agent.json")
_KUBELET_DIRECTORIES = {"root-dir": "/var/lib/kubelet", "cert-dir": "/var/lib/kubelet/pki"}


def check(node: Node) -> None:
    """Add to the findings each setting that differs from what the node runs with, and must not."""
    if running.has_joined(node.facts, node.is_master):
        _check_name(node)
        _check_kubelet_directories(node)
    if node.is_master:
        _check_service_ranges(node)
        _check_pod_ranges(node)
        _check_etcd_prefix(node)
        _check_etcd_servers(node)
        _check_etcd_directory(node)


def check_live(node: Node) -> None:
    """Refuse other ranges on a worker, unless the cluster confirms that they correct the worker's pillar."""
    if node.is_master or not running.has_joined(node.facts, is_master=False):
        return
    old, new = _pod_ranges_in_use(node), pod_networks.known_pod_ranges(node)
    is_changed = _differ(old, new) and pod_networks.allocates_node_ranges(node)
    if is_changed and not _confirms(node, NODES, lambda item: _fits(item, new)):
        _refuse(node, _pods_key(node), ",".join(new), old, _NEW_CLUSTER)

    # All that a worker takes from the Service range is the address of the cluster's DNS.
    kubelet = node.own.kubelet
    if (
        node.addons.dns.server
        or "clusterDNS" in kubelet.configuration
        or "cluster-dns" in kubelet.daemon_opts
    ):
        return
    dns = running.field(node.facts, "kubelet", runtime.KUBELET_CONFIGURATION, "clusterDNS", 0)
    if dns not in (None, node.dns_address) and not _confirms(
        node,
        "/api/v1/namespaces/default/services",
        lambda item: (
            item["metadata"]["name"] != "kubernetes" or item["spec"]["clusterIP"] == node.api_service_address
        ),
    ):
        old = f"a range that has its DNS at {dns}"
        _refuse(node, "common:service_addresses", ",".join(node.service_ranges), old, _NEW_CLUSTER)


def _refuse(node: Node, key: str, new: str, old: str, way_out: str) -> None:
    node.findings.error(
        key,
        f"gives {new}, but this node runs with {old}, and a running cluster cannot change that; "
        f"put the former value back, or {way_out} (see {RUNBOOK})",
    )


def _check_name(node: Node) -> None:
    raw = node.own.kubelet.daemon_opts.get("hostname-override")
    old = running.flags(node.facts, "kubelet").get("hostname-override")
    if not old and not raw:
        old = running.field(node.facts, *_AGENT, "node")
    new = raw or node.name
    if old and str(old).lower() != new.lower():
        key = "kubelet:daemon_opts:hostname-override" if raw else "host:name"
        _refuse(node, f"{_branch(node, key)}:{key}", f"the name {new}", old, REJOIN)


def _check_kubelet_directories(node: Node) -> None:
    flags = running.flags(node.facts, "kubelet")
    for flag, default in _KUBELET_DIRECTORIES.items() if flags else ():
        if flag == "cert-dir" and "bootstrap-kubeconfig" not in flags:
            continue  # Only a kubelet that requests its certificates depends on what it keeps there.
        old, new = flags.get(flag) or default, node.own.kubelet.daemon_opts.get(flag) or default
        if os.path.realpath(old) != os.path.realpath(new):
            key = f"kubelet:daemon_opts:{flag}"
            _refuse(node, f"{_branch(node, key)}:{key}", new, old, REJOIN)


def _branch(node: Node, key: str) -> str:
    """Return the role whose branch sets a key that both roles share, or else the node's role."""
    of_pool, of_master = (formats.below(role, *key.split(":")) for role in (node.pool, node.master))
    return "pool" if of_pool and not of_master else node.role


def _check_service_ranges(node: Node) -> None:
    flag, master = "service-cluster-ip-range", node.master
    own_key = "master:service_addresses" if master.service_addresses else "common:service_addresses"
    for unit, branch, opts in (
        ("kube-apiserver", "apiserver", master.apiserver.daemon_opts),
        ("kube-controller-manager", "controller_manager", master.controller_manager.daemon_opts),
    ):
        old, raw = running.flags(node.facts, unit).get(flag, ""), opts.get(flag)
        new = raw.split(",") if raw else node.service_ranges
        # The controller manager may always be brought into line with the API server.
        served = running.flags(node.facts, "kube-apiserver").get(flag, old)
        if _differ(old, new) and _differ(served, new):
            key = f"master:{branch}:daemon_opts:{flag}" if raw else own_key
            _refuse(node, key, ",".join(new), served, _NEW_CLUSTER)


def _check_pod_ranges(node: Node) -> None:
    allocated = running.flags(node.facts, "kube-controller-manager").get("cluster-cidr", "")
    raw = node.master.controller_manager.daemon_opts.get("cluster-cidr")
    known = pod_networks.known_pod_ranges(node)
    if raw:
        old = allocated or _pod_ranges_in_use(node)
        if _differ(old, raw.split(",")):
            _refuse(node, "master:controller_manager:daemon_opts:cluster-cidr", raw, old, _NEW_CLUSTER)
    elif allocated and pod_networks.allocates_node_ranges(node):
        if _differ(allocated, node.pod_ranges):
            _refuse(node, _pods_key(node), ",".join(node.pod_ranges), allocated, _NEW_CLUSTER)
        return
    old = _pod_ranges_in_use(node)
    if _differ(old, known) and _differ(allocated or old, known):
        _refuse(node, _pods_key(node), ",".join(known), allocated or old, _NEW_CLUSTER)


def _pod_ranges_in_use(node: Node) -> str:
    """Return the pod ranges of the bridge network, or else those of kube-proxy if they are the formula's."""
    facts, proxy = node.facts, node.pool.proxy
    if bridge := running.field(facts, *_AGENT, "bridge", "pod_ranges"):
        return ",".join(map(str, bridge))
    if "cluster-cidr" in proxy.daemon_opts or "clusterCIDR" in proxy.configuration:
        return ""
    configured = running.field(facts, "kube-proxy", f"{CONFIG}/kube-proxy.yaml", "clusterCIDR")
    old = str(configured or running.flags(facts, "kube-proxy").get("cluster-cidr", ""))
    # A wider range than the pods' is most likely one that the pillar used to give to kube-proxy alone.
    return "" if _covers(old, pod_networks.known_pod_ranges(node)) else old


def _covers(old: str, new: Sequence[str]) -> bool:
    """Return whether each new range lies within the old one in the same position."""
    wide = _networks(old.split(","))
    return bool(wide) and len(wide) == len(new) and _fits({"spec": {"podCIDRs": list(new)}}, wide)


def _pods_key(node: Node) -> str:
    flannel = node.network.flannel
    name = "flannel:private_ip_range" if flannel.enabled and flannel.private_ip_range else "pod_addresses"
    return f"{_branch(node, f'network:{name}')}:network:{name}"


def _differ(old: str, new: Sequence[str]) -> bool:
    """Return whether two lists of ranges are both known, and are not the same."""
    before, after = _networks(old.split(",")), _networks(new)
    return bool(before and after) and before != after


def _networks(ranges: Sequence[str]) -> list[str]:
    """Return the ranges in their canonical spelling, or none if one of them is malformed."""
    try:
        return [str(ipaddress.ip_network(item.strip(), strict=False)) for item in ranges]
    except ValueError:
        return []


def _fits(registered: Any, ranges: Sequence[str]) -> bool:
    """Return whether a Node object has no part of the pod ranges yet, or one part of each of these."""
    spec = registered.get("spec", {})
    parts = list(filter(None, spec.get("podCIDRs") or [spec.get("podCIDR")]))
    return len(parts) in (0, len(ranges)) and all(
        ipaddress.ip_network(part)[end] in ipaddress.ip_network(whole)
        for part, whole in zip(parts, ranges)
        for end in (0, -1)
    )


def _confirms(node: Node, path: str, agrees: Callable[[Any], bool]) -> bool:
    """Return whether an API server answers, and every object that it lists at a path agrees."""
    try:
        client = api_servers.first_ready(api_servers.listening(node))
        return client is not None and all(map(agrees, client.list(path)))
    except ApiError:
        return False


def _check_etcd_prefix(node: Node) -> None:
    flags = running.flags(node.facts, "kube-apiserver")
    old, new = "/" + (flags.get("etcd-prefix") or "registry").strip("/"), encryption.etcd_prefix(node)
    if flags and old != new:
        _refuse(node, "master:apiserver:daemon_opts:etcd-prefix", new, old, _NEW_CLUSTER)


def _check_etcd_servers(node: Node) -> None:
    """Refuse a move between the formula's etcd and another. The members of an external etcd may change."""
    old = running.flags(node.facts, "kube-apiserver").get("etcd-servers")
    if not old:
        return
    raw = node.master.apiserver.daemon_opts.get("etcd-servers")
    new = raw or ",".join(etcd_unit.client_flags(node)["etcd-servers"])
    ours = {"127.0.0.1", "localhost", *node.masters, *node.masters.values()}
    has_started = running.has_started(node.facts, "etcd")
    has_member = has_started or node.facts.exists(f"{node.master.etcd.data_dir}/member/wal")
    was_ours = has_member and bool(ours & _hosts(old))
    if old != new and was_ours != (node.runs_etcd and bool(ours & _hosts(new))):
        if was_ours and not has_started:
            return  # The data is that of the etcd formula, which may use the same directory.
        key = "master:etcd:members" if node.master.etcd.managed is None else "master:etcd:managed"
        key = "master:apiserver:daemon_opts:etcd-servers" if raw else key
        _refuse(node, key, f"the etcd at {new}", f"the one at {old}", _NEW_CLUSTER)


def _hosts(urls: str) -> set[str | None]:
    try:
        return {urllib.parse.urlsplit(url).hostname for url in urls.split(",")}
    except ValueError:
        return set()


def _check_etcd_directory(node: Node) -> None:
    """Refuse another directory while the data that etcd runs with is still in the former one."""
    key, new = "master:etcd:data_dir", node.master.etcd.data_dir
    old = running.flags(node.facts, "etcd").get("data-dir", new)
    is_left_behind = os.path.realpath(old) != os.path.realpath(new) and node.facts.exists(f"{old}/member/wal")
    if node.runs_etcd and is_left_behind and not node.findings.has_error(key):
        _refuse(node, key, new, old, f"stop etcd and move {old}/member there first")

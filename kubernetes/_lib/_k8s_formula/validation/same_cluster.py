"""Refuses a pillar that would move a node to another cluster, or leave a master's keys on a worker."""

from __future__ import annotations

import urllib.parse

from _k8s_formula.core.paths import ADMIN_KUBECONFIG, CONFIG, KEPT_BUNDLE
from _k8s_formula.credentials import pki_paths
from _k8s_formula.pillar.node import BALANCER_PORT, Node
from _k8s_formula.units import running
from _k8s_formula.validation.founding import REJOIN, RUNBOOK

_KUBEADM_CA = f"{CONFIG}/pki/ca.crt"
_KUBEADM_FILES = ("manifests/kube-apiserver.yaml", "manifests/etcd.yaml", "kubelet.conf")


def check(node: Node) -> None:
    """Add to the findings what the node's files say against the role and the cluster in its pillar."""
    _check_kubeadm(node)
    if not node.is_master:
        _check_former_master(node)
    if running.has_joined(node.facts, node.is_master):
        _check_ca(node)
        if node.runs_etcd and not running.has_started(node.facts, "kube-apiserver"):
            _check_new_master(node)


def api_servers_in_use(node: Node) -> set[str]:
    """Return the URL at which the kubelet reaches the API, or those behind the node's own load balancer."""
    server = running.cluster_field(node.facts, "server")
    if server != f"https://127.0.0.1:{BALANCER_PORT}":
        return {server} if server else set()
    return {f"https://{each}" for each in running.setting(node.facts, "kube-apiserver-proxy", "servers")}


def _check_kubeadm(node: Node) -> None:
    if not node.facts.exists(_KUBEADM_CA) or running.has_started(node.facts, "kubelet"):
        return
    if node.foreign("kubernetes_step:adopting"):
        return
    if found := [name for name in _KUBEADM_FILES if node.facts.exists(f"{CONFIG}/{name}")]:
        node.findings.error(
            f"{node.role}:enabled",
            f"is true on a node that kubeadm has set up: it has {_KUBEADM_CA} and {CONFIG}/{found[0]}. "
            "A state run would break the node; adopt the cluster with `salt-run k8s.adopt` "
            "(see docs/runbooks/adopt-kubeadm.rst), or run `kubeadm reset` first",
        )


def _check_former_master(node: Node) -> None:
    if node.facts.noservices:
        return
    units = [
        f"the unit {name}" for name in ("etcd", "kube-apiserver") if running.has_started(node.facts, name)
    ]
    keys = [KEPT_BUNDLE, ADMIN_KUBECONFIG, pki_paths.SERVICE_ACCOUNT_KEY, f"{pki_paths.ETCD_CA}.key"]
    keys += [f"{node.ca_file[: -len('.crt')]}.key"] if node.trust == "own" else []
    if held := [*units, *filter(node.facts.exists, keys)]:
        node.findings.error(
            "master:enabled",
            f"is not true, but this node holds what only a master may: {', '.join(held)}; "
            f"give it a master's pillar again, or {REJOIN} (see {RUNBOOK})",
        )


def _check_ca(node: Node) -> None:
    """Refuse another CA under another file name. bundle.py refuses one under the same name."""
    path = running.cluster_field(node.facts, "certificate-authority")
    if not path or path == node.ca_file:
        return
    cluster = node.secrets.cluster if node.trust == "own" else None
    new = cluster.ca_crt if cluster else node.facts.read(node.ca_file)
    if new and (node.facts.read(path) or "").strip() not in new:
        node.findings.error(
            f"{node.role}:ca",
            f"gives the CA of another cluster than the one in {path}, which this node has joined; "
            f"put the former value back, or {REJOIN} (see {RUNBOOK})",
        )


def _check_new_master(node: Node) -> None:
    """Let a worker become a master only beside the masters that it has. Alone, it would create a cluster."""
    others = {address for name, address in node.masters.items() if name != node.name}
    known = {str(urllib.parse.urlsplit(url).hostname) for url in api_servers_in_use(node)}
    if not others or (known and not known & {*others, node.pool.apiserver.host}):
        node.findings.error(
            "master:enabled",
            f"would create a second cluster on a worker that has joined {', '.join(sorted(known)) or 'one'}; "
            "give it a worker's pillar, list its cluster's masters in kubernetes:common:masters too, "
            f"or {REJOIN} (see {RUNBOOK})",
        )

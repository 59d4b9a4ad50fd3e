"""Checks of the pillar against the credentials and software that a node has, before anything changes."""

from __future__ import annotations

import contextlib
import re
import subprocess
from typing import Callable

from _k8s_formula.api import skew
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.base import api_servers, encryption, etcd_unit, secrets_bundle
from _k8s_formula.core import releases
from _k8s_formula.core.paths import ENCRYPTION, SSL
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.host import pki
from _k8s_formula.pillar.node import Node

_MAKE_BUNDLE = "k8s_pki.secrets makes a bundle"


def check(node: Node) -> None:
    if node.secrets.masters and not node.is_master:
        node.findings.error(
            "secrets:masters", "holds the CA keys, and this node is no master; fix the pillar's top file"
        )
    if node.trust == "own" and _bundle_is_whole(node):
        _bundle_is_in_use(node)
    if node.is_master and not _has_errors(node, "secrets"):
        _encryption_keys(node)
    _upgrade(node)
    etcd_unit.check(node)
    if not node.findings.errors:
        _skew(node)
    if not node.facts.noservices:
        _swap(node)
        _containerd(node)


def _has_errors(node: Node, key: str) -> bool:
    return any(message.startswith(f"kubernetes:{key}") for message in node.findings.errors)


def _bundle_is_whole(node: Node) -> bool:
    cluster, masters, error = node.secrets.cluster, node.secrets.masters, node.findings.error
    if not cluster:
        error("secrets:cluster", f"is missing; {_MAKE_BUNDLE}, and every node needs its cluster.sls")
    if node.is_master and not masters:
        error("secrets:masters", f"is missing; {_MAKE_BUNDLE}, and every master needs its masters.sls")
    if _has_errors(node, "secrets"):
        return False
    if cluster.join_token[:6] == cluster.kube_proxy_token[:6]:
        error("secrets:cluster:join_token", "must not start with the same six characters as kube_proxy_token")
    _readable(node, "cluster:ca_crt", pki.load, cluster.ca_crt)
    is_known = secrets_bundle.is_kept(node) or node.facts.exists(f"{SSL}/service-account.key")
    if masters and not is_known:  # an RSA key is slow to load
        _readable(node, "masters:service_account_key", pki.load_key, masters.service_account_key)
    pairs = (
        {
            "ca_key": cluster.ca_crt,
            "etcd_ca_key": masters.etcd_ca_crt,
            "front_proxy_ca_key": masters.front_proxy_ca_crt,
        }
        if masters
        else {}
    )
    for key, certificate in pairs.items():
        try:
            if not pki.belong_together(certificate, masters[key]):
                error(
                    f"secrets:masters:{key}",
                    "is not the key of its certificate; are the two files of one bundle?",
                )
        except ValueError:
            error(f"secrets:masters:{key}", "or its certificate cannot be read")
    return True


def _readable(node: Node, key: str, load: Callable[[str], object], block: str) -> None:
    try:
        load(block)
    except ValueError:
        node.findings.error(f"secrets:{key}", "cannot be read; was it cut or edited?")


def _bundle_is_in_use(node: Node) -> None:
    """A file may gain blocks, but never lose the one in use."""
    in_use = {"cluster:ca_crt": (node.ca_file, node.secrets.cluster.ca_crt)}
    masters = node.secrets.masters
    if masters:
        in_use["masters:etcd_ca_crt"] = (f"{SSL}/etcd/ca.crt", masters.etcd_ca_crt)
        in_use["masters:front_proxy_ca_crt"] = (f"{SSL}/front-proxy-ca.crt", masters.front_proxy_ca_crt)
        in_use["masters:service_account_key"] = (f"{SSL}/service-account.key", masters.service_account_key)
    for key, (path, wanted) in in_use.items():
        if (node.facts.read(path) or "").strip() not in wanted:
            cure = "restore the bundle that this cluster was made with (a lone master: k8s_pki.export)"
            node.findings.error(f"secrets:{key}", f"would replace {path}, which is in use; {cure}")


def _encryption_keys(node: Node) -> None:
    """The cluster is asked only when a list changes by more than a key at its end."""
    key, old, new = "secrets:masters:encryption_keys", encryption.installed(node), encryption.wanted(node)
    if old is None:
        if new or ENCRYPTION not in node.master.apiserver.daemon_opts.values():
            cure = "move it elsewhere, and name it in master:apiserver:daemon_opts:encryption-provider-config"
            node.findings.error(key, f"{ENCRYPTION} is not the formula's, and Secrets may need it; {cure}")
        return
    if old == new or (old and old == new[: len(old)]):
        return
    try:
        faults = _key_faults(node, old, new)
    except (ApiError, EtcdError) as error:
        # Assume the worst: that no other master has a new key, and that every old one is in use.
        others = {name: old for name in node.masters if name != node.name and old}
        names = [encryption.name_of(each) for each in old]
        faults = [
            f"{fault} (the cluster cannot be asked: {error})"
            for fault in encryption.faults(old, new, others, lambda: names)
        ]
    for fault in faults:
        node.findings.error(key, fault)


def _key_faults(node: Node, old: list[str], new: list[str]) -> list[str]:
    with api_servers.listening(node) as clients:
        client = api_servers.first_ready(clients) if old else next(filter(Client.ready, clients), None)
        if not client:
            raise ApiError(0, "no API server is ready")
        # A master that has published nothing is new, or has yet to be applied.
        others = {**({name: [] for name in node.masters} if old else {}), **encryption.published(client)}
        others.pop(node.name, None)

        def stored() -> set[str]:
            etcd = etcd_unit.cluster(node) if node.runs_etcd and old else None
            return encryption.keys_in_use(client, etcd, encryption.etcd_prefix(node))

        return list(encryption.faults(old, new, others, stored))


def _skew(node: Node) -> None:
    """The cluster is asked only when the node is about to get another minor release, or its first."""
    installed, wanted = node.facts.installed_version, node.release.version
    if installed and releases.numbers(installed)[1] == node.release.minor:
        return
    if not node.is_master and node.foreign("kubernetes_step:dry_run"):
        return  # the dry run of a rollout, which brings the API servers there first
    with api_servers.listening(node) as clients:
        served = skew.served(clients)
        if node.is_master:
            kubelets: dict[str, str] = {}
            for client in clients:
                with contextlib.suppress(ApiError):
                    kubelets = kubelets or skew.kubelets(client)
            kubelets.pop(node.name, None)
            faults = skew.control_plane_faults(wanted, served, kubelets)
        else:
            faults = list(filter(None, (skew.kubelet_fault(wanted, version) for version in served)))
    for fault in faults:
        cure = "kubernetes.orchestrate.upgrade keeps the order"
        node.findings.error(node.version_key or "common:version", f"breaks the skew policy: {fault}; {cure}")


def _upgrade(node: Node) -> None:
    installed = node.facts.installed_version
    if not installed:
        return
    running, key = releases.numbers(installed)[1], node.version_key or "common:version"
    if node.release.minor > running + 1:
        node.findings.error(
            key, f"skips a minor release: the node runs {installed}; go to 1.{running + 1} first"
        )
    if node.release.minor < running and node.is_master:
        node.findings.error(
            key, f"would downgrade a master from {installed}, which Kubernetes does not support"
        )


def _swap(node: Node) -> None:
    if node.facts.swap and node.own.kubelet.fail_on_swap:
        cause = "swap is on; turn it off, in /etc/fstab too, or set this to false"
        node.findings.error(f"{node.role}:kubelet:fail_on_swap", cause)


def _containerd(node: Node) -> None:
    """Asked only when the kubelet is about to change: the answer takes a twentieth of a second."""
    facts = node.facts
    changes = facts.installed_version != node.release.version
    if (
        changes
        and node.release.has("cri-v1 only")
        and not node.common.containerd.package
        and facts.has_command("containerd")
    ):
        answer = subprocess.run(
            ["containerd", "--version"], capture_output=True, text=True, check=False
        ).stdout
        found = re.search(r" v?([0-9]+\.[0-9]+)", answer)
        if found and releases.numbers(found[1]) < (1, 6):
            cause = f"containerd {found[1]} lacks CRI v1, which kubelets need from 1.26; name 1.6 or later"
            node.findings.error("common:containerd:package", cause)

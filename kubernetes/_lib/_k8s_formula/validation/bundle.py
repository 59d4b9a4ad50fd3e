"""Checks the secrets bundle: that it is whole, and that it replaces no key that the node is using."""

from __future__ import annotations

from typing import Callable

from _k8s_formula.core.paths import ENCRYPTION
from _k8s_formula.credentials import encryption, pki, pki_paths, secrets_bundle
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running

_MAKE_BUNDLE = "k8s_pki.secrets makes a bundle"


def check(node: Node) -> None:
    """Add what is wrong with kubernetes:secrets to the node's findings."""
    if node.secrets.masters and not node.is_master:
        cause = "holds the CA keys, and this node is not a master; fix the pillar's top file"
        node.findings.error("secrets:masters", cause)
    if node.trust == "own":
        _check_both_halves(node)
        if not node.findings.has_error("secrets"):
            _check_cluster_half(node)
            _check_masters_half(node)
    if node.is_master and not node.findings.has_error("secrets"):
        _check_encryption_file(node)


def warn_of_shared_token(node: Node) -> None:
    """Tell the masters of a running cluster that its bundle has one join token for all workers."""
    masters = node.secrets.masters
    if node.trust == "own" and masters and not masters.join_key and not secrets_bundle.is_kept(node):
        node.findings.warn(
            "secrets:cluster:join_token",
            "is the same on all workers, so each can join under any free name; rotate it, which gives "
            "each minion its own (see docs/runbooks/keys.rst)",
        )


def _check_both_halves(node: Node) -> None:
    error = node.findings.error
    if not node.secrets.cluster:
        error("secrets:cluster", f"is missing; {_MAKE_BUNDLE}, and every node needs its cluster.sls")
    if node.is_master and not node.secrets.masters:
        error("secrets:masters", f"is missing; {_MAKE_BUNDLE}, and every master needs its masters.sls")


def _check_cluster_half(node: Node) -> None:
    cluster = secrets_bundle.cluster(node)
    if not cluster.join_token and not node.is_master:
        cause = "is missing; the bundle's cluster.sls gives each minion its own, or see k8s_pki.join_token"
        node.findings.error("secrets:cluster:join_token", cause)
    if (cluster.join_token or "")[:6] == cluster.kube_proxy_token[:6]:  # These name the token's Secret.
        cause = "must not start with the same six characters as kube_proxy_token"
        node.findings.error("secrets:cluster:join_token", cause)
    _check_readable(node, "cluster:ca_crt", pki.load, cluster.ca_crt)
    if node.is_master or not running.waits_to_join(node.facts):
        standby = cluster.rotation.standby_ca_crt if cluster.rotation else None
        _check_not_replaced(node, "cluster:ca_crt", node.ca_file, cluster.ca_crt, standby)


def _check_masters_half(node: Node) -> None:
    masters = node.secrets.masters
    if not masters:
        return
    signing_key = pki_paths.SERVICE_ACCOUNT_KEY
    # An RSA key is slow to load, so only one that is new to the node is tried.
    if not secrets_bundle.is_kept(node) and not node.facts.exists(signing_key):
        _check_readable(node, "masters:service_account_key", pki.load_key, masters.service_account_key)
    _check_pair(node, "masters:ca_key", secrets_bundle.cluster(node).ca_crt, masters.ca_key)
    _check_pair(node, "masters:etcd_ca_key", masters.etcd_ca_crt, masters.etcd_ca_key)
    _check_pair(node, "masters:front_proxy_ca_key", masters.front_proxy_ca_crt, masters.front_proxy_ca_key)
    if kubelet_ca := secrets_bundle.cluster(node).kubelet_ca_crt:
        _check_pair(node, "masters:kubelet_ca_key", kubelet_ca, masters.kubelet_ca_key or "")
    for key, path, wanted in (
        ("masters:etcd_ca_crt", f"{pki_paths.ETCD_CA}.crt", masters.etcd_ca_crt),
        ("masters:front_proxy_ca_crt", f"{pki_paths.FRONT_PROXY_CA}.crt", masters.front_proxy_ca_crt),
        ("masters:service_account_key", signing_key, masters.service_account_key),
    ):
        _check_not_replaced(node, key, path, wanted, masters.standby[key.partition(":")[2]])


def _check_readable(node: Node, key: str, load: Callable[[str], object], block: str) -> None:
    try:
        load(block)
    except ValueError:
        node.findings.error(f"secrets:{key}", "cannot be read; was it cut short or edited?")


def _check_pair(node: Node, key: str, certificate: str, private_key: str) -> None:
    try:
        if not pki.belong_together(certificate, private_key):
            cause = "is not the key of its certificate; are cluster.sls and masters.sls from the same bundle?"
            node.findings.error(f"secrets:{key}", cause)
    except ValueError:
        node.findings.error(f"secrets:{key}", "or its certificate cannot be read")


def _check_not_replaced(node: Node, key: str, path: str, wanted: str, standby: str | None) -> None:
    """Refuse to remove the certificate or key in use, which is the first in its file, or to skip a phase."""
    text = (node.facts.read(path) or "").strip()
    in_use = next(iter(pki.blocks(text)), text)
    if in_use in wanted:
        return
    if in_use in (standby or ""):
        is_key = path.endswith(".key")
        accepted = (node.facts.read(pki_paths.STANDBY_SIGNING_KEY) or "") if is_key else text
        if node.is_master and (pki.public_key(wanted) if is_key else wanted).strip() not in accepted:
            cause = "is in use in the pillar, but this master does not trust it yet"
            node.findings.error(f"secrets:{key}", f"{cause}; apply the rotation's phase trust first")
    else:
        advice = "restore the bundle that this cluster was made with (on a single master, run k8s_pki.export)"
        advice += ", or erase the node with kubernetes.clean to move it to another cluster"
        node.findings.error(f"secrets:{key}", f"would replace {path}, which is in use; {advice}")


def _check_encryption_file(node: Node) -> None:
    """Refuse to overwrite or delete an encryption configuration that the formula did not write."""
    is_named = ENCRYPTION in node.master.apiserver.daemon_opts.values()
    if encryption.installed(node) is None and (encryption.wanted(node) or not is_named):
        advice = "move it elsewhere, and name it in master:apiserver:daemon_opts:encryption-provider-config"
        cause = f"{ENCRYPTION} is not the formula's, and Secrets may need it; {advice}"
        node.findings.error("secrets:masters:encryption_keys", cause)

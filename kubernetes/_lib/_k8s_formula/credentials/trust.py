"""Gives the components their certificates, keys and kubeconfig files, whichever source those come from.

``common:trust`` names the source. With ``own`` it is the secrets bundle (own_trust.py), and with ``mcp`` it
is salt.minion.cert (mcp/mcp_trust.py). `TrustSource` lists everything in which the two differ, and `source`
chooses between them.
"""

from __future__ import annotations

from typing import Protocol, Sequence

from _k8s_formula.core import formats, kubeconfigs
from _k8s_formula.core.parts import File, Link, Part, join
from _k8s_formula.core.paths import ADMIN_KUBECONFIG, CONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials.own_trust import OwnTrust
from _k8s_formula.mcp.mcp_trust import McpTrust
from _k8s_formula.pillar.node import Node

_ROOT_KUBECONFIG = f"{CONFIG}/root.kubeconfig"


class TrustSource(Protocol):
    """What a source of trust gives one node. A certificate is named by its path without `.crt` or `.key`."""

    # TLS. None leaves the choice to the program.
    cipher_suites: Sequence[str] | None
    kubelet_tls_min_version: str | None

    # The API server
    service_account_key: str  # the file with the key that signs service account tokens
    apiserver_kubelet_client: str  # the certificate with which it calls the kubelets
    verifies_kubelets: bool  # whether it checks the kubelets' serving certificates
    restricts_nodes: bool  # whether the NodeRestriction admission plugin can be on
    insecure_port: int  # 0 means closed
    has_front_proxy: bool  # where master:auth:proxy:enabled is unset
    front_proxy_ca_file: str
    front_proxy_user: str  # the common name in the front proxy's certificate

    # The cluster
    signing_key: str | None  # the file with the CA's key, if the cluster signs the kubelets' certificates
    role_bindings: Sequence[tuple[str, str, str, str]]  # name, ClusterRole, subject's kind, subject's name
    kube_proxy_subject: tuple[str, str]  # the kind and name under which RBAC knows kube-proxy

    # The kubelet
    kubelet_joins: bool  # whether it requests and renews its certificates itself (TLS bootstrapping)
    kubelet_server: str | None  # its serving certificate, if the formula issues one
    kubelet_read_only_port: int  # 0 means closed

    def part(self, files: Files) -> Part:
        """Return the keys and certificates that the formula puts on the node."""

    def credential(self, who: str, files: Files | None = None) -> dict[str, str]:
        """Return the `user` entry of a kubeconfig. `who` is (exported-)admin, join, kubelet or kube-*."""

    def credential_files(self, who: str) -> list[str]:
        """Return the files behind that credential whose change needs a restart of the program."""

    def bootstrap_tokens(self) -> dict[str, str]:
        """Return the bootstrap tokens that the cluster accepts, each with the group that it logs in to."""

    def admin_token_rows(self, files: Files) -> list[Sequence[str]]:
        """Return the rows that the API server's static token file needs for the administrator."""

    def temporary_login(self, folder: str) -> tuple[str, dict[str, str]]:
        """Return a CA file and a credential that need no file of the formula. New files go in `folder`."""


def source(node: Node) -> TrustSource:
    """Return the node's source of trust."""
    return McpTrust(node) if node.trust == "mcp" else OwnTrust(node)


def part(node: Node, files: Files) -> Part:
    """Return the node's keys and certificates and, on a master, the administrator's kubeconfig files."""
    keys = source(node).part(files)
    if not node.is_master:
        return keys
    admin = kubeconfig(node, ADMIN_KUBECONFIG, node.local_api_url, "admin", files)
    # Root gets a copy, so that `kubectl config` cannot point the formula at another cluster.
    copy = admin._replace(path=_ROOT_KUBECONFIG, secret=True)
    return join(keys, Part(files=[admin, copy], links=[Link("/root/.kube/config", _ROOT_KUBECONFIG)]))


def joins(node: Node) -> bool:
    """Return whether the kubelet requests and renews its certificates itself."""
    return source(node).kubelet_joins


def credential(node: Node, who: str, files: Files | None = None) -> dict[str, str]:
    """Return the `user` entry of a kubeconfig. `who` is (exported-)admin, join, kubelet or kube-*."""
    return source(node).credential(who, files)


def credential_files(node: Node, who: str) -> list[str]:
    """Return the files that a kubeconfig refers to, and whose change needs a restart of the program."""
    return [node.ca_file, *source(node).credential_files(who)]


def kubeconfig(node: Node, path: str, server: str, who: str, files: Files | None = None) -> File:
    """Return a kubeconfig file with which `who` logs in to `server`. One that holds a token is secret."""
    user = credential(node, who, files)
    contents = formats.as_yaml(kubeconfigs.build(node.common.cluster_name, server, node.ca_file, who, user))
    return File(path, contents, secret="token" in user)


def kubeconfig_path(who: str) -> str:
    """Return the path of a program's kubeconfig, such as /etc/kubernetes/proxy.kubeconfig for kube-proxy."""
    return f"{CONFIG}/{who.replace('kube-', '')}.kubeconfig"

"""The source of trust for ``common:trust: own``, in which every credential comes from the secrets bundle.

A master holds the CA keys and issues its own certificates. A worker holds no CA key. Its kubelet requests
its certificates with its own join token, and its kube-proxy logs in with a token that all nodes share.
"""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.api.join_tokens import JOIN_GROUP
from _k8s_formula.core import disk, formats, kubeconfigs
from _k8s_formula.core.parts import Certificate, File, Part
from _k8s_formula.core.paths import KEPT_BUNDLE, SSL
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import pki, pki_paths, secrets_bundle
from _k8s_formula.credentials.pki_paths import ETCD_CA, FRONT_PROXY_CA
from _k8s_formula.mcp import mcp_trust
from _k8s_formula.pillar.node import Node

_KUBE_PROXY_GROUP = "system:bootstrappers:kube-proxy"
_APISERVER_USER = "kube-apiserver-kubelet-client"
_CIPHER_SUITES = tuple(
    f"TLS_ECDHE_{key}_WITH_{cipher}"
    for key in ("ECDSA", "RSA")
    for cipher in ("AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305")
)


class OwnTrust:
    """What the secrets bundle gives a node. `trust.TrustSource` explains each attribute."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._ca = node.ca_file[: -len(".crt")]
        # RBAC gives this user its rights, so they can be taken away. Those of system:masters cannot.
        self._exported_admin = f"salt-formula-kubernetes:admin-{node.master.admin.generation}"

        self.cipher_suites: Sequence[str] | None = _CIPHER_SUITES
        self.kubelet_tls_min_version: str | None = "VersionTLS12"

        self.service_account_key = pki_paths.SERVICE_ACCOUNT_KEY
        self.apiserver_kubelet_client = pki_paths.APISERVER_KUBELET_CLIENT
        self.verifies_kubelets = True
        self.restricts_nodes = True
        self.insecure_port = mcp_trust.insecure_port(node)
        self.has_front_proxy = True
        self.front_proxy_ca_file = f"{FRONT_PROXY_CA}.crt"
        self.front_proxy_user = "front-proxy-client"

        self.signing_key: str | None = f"{self._ca}.key"
        self.role_bindings: Sequence[tuple[str, str, str, str]] = [
            ("join", "system:node-bootstrapper", "Group", JOIN_GROUP),
            ("kube-proxy", "system:node-proxier", "Group", _KUBE_PROXY_GROUP),
            ("kubelet-api", "system:kubelet-api-admin", "User", _APISERVER_USER),
            ("admin", "cluster-admin", "User", self._exported_admin),
        ]
        self.kube_proxy_subject = ("Group", _KUBE_PROXY_GROUP)

        self.kubelet_joins = not node.is_master
        self.kubelet_server = pki_paths.KUBELET_SERVER if node.is_master else None
        self.kubelet_read_only_port = 0

    def part(self, files: Files) -> Part:
        """Return the CA certificate and, on a master, the CA keys and the certificates to issue."""
        node = self._node
        cas = [File(node.ca_file, secrets_bundle.trusted_cas(node), mode="0644")]
        if server_cas(node) != node.ca_file:
            cas.append(
                File(server_cas(node), secrets_bundle.trusted_cas(node, with_chains=True), mode="0644")
            )
        if not node.is_master:
            return Part(files=cas)
        kept = []
        if secrets_bundle.is_kept(node):
            kept.append(
                File(KEPT_BUNDLE, formats.as_json(secrets_bundle.as_generated(node.secrets)), secret=True)
            )
        return Part(files=[*kept, *cas, *self._master_files()], certificates=self._certificates())

    def credential(self, who: str, files: Files | None = None) -> dict[str, str]:
        """Return a bootstrap token for join and kube-proxy, and a client certificate for the others."""
        if who == "join":
            return {"token": secrets_bundle.cluster(self._node).join_token or ""}
        if who == "kube-proxy":
            return {"token": secrets_bundle.cluster(self._node).kube_proxy_token}
        if who == "kubelet" and self.kubelet_joins:
            return dict.fromkeys(("client-certificate", "client-key"), pki_paths.KUBELET_ROTATED)
        admins = {"admin": pki_paths.ADMIN, "exported-admin": pki_paths.EXPORTED_ADMIN}
        return kubeconfigs.certificate(admins.get(who, f"{SSL}/{who}-client"))

    def credential_files(self, who: str) -> list[str]:
        """Return the client certificate and its key, except those that the kubelet renews while it runs."""
        paths = [value for name, value in self.credential(who).items() if name != "token"]
        return [path for path in paths if path != pki_paths.KUBELET_ROTATED]

    def bootstrap_tokens(self) -> dict[str, str]:
        """Return the tokens that all workers share, also those on standby, each with its group."""
        own, masters = secrets_bundle.cluster(self._node), secrets_bundle.masters(self._node)
        tokens = (
            (None if masters.join_key else own.join_token, JOIN_GROUP),
            (own.kube_proxy_token, _KUBE_PROXY_GROUP),
            (masters.standby.join_token, JOIN_GROUP),
            (masters.standby.kube_proxy_token, _KUBE_PROXY_GROUP),
        )
        return {token: group for token, group in tokens if token}

    def admin_token_rows(self, files: Files) -> list[Sequence[str]]:
        """Return no rows, because the administrator has a client certificate."""
        return []

    def temporary_login(self, folder: str) -> tuple[str, dict[str, str]]:
        """Return an administrator's certificate for an hour on a master, or else kube-proxy's token."""
        ca, admin = f"{folder}/ca", f"{folder}/admin"
        disk.write(f"{ca}.crt", secrets_bundle.trusted_cas(self._node))
        if not self._node.is_master:
            return f"{ca}.crt", self.credential("kube-proxy")
        disk.write(f"{ca}.key", secrets_bundle.masters(self._node).ca_key)
        pki.issue(Certificate(admin, ca, "admin", ["system:masters"], lifetime="1h"))
        return f"{ca}.crt", kubeconfigs.certificate(admin)

    def _master_files(self) -> list[File]:
        bundle = secrets_bundle.masters(self._node)
        files = [
            File(f"{self._ca}.key", bundle.ca_key, secret=True),
            File(
                f"{FRONT_PROXY_CA}.crt", bundle.front_proxy_ca_crt + (bundle.standby.front_proxy_ca_crt or "")
            ),
            File(f"{FRONT_PROXY_CA}.key", bundle.front_proxy_ca_key, secret=True),
            File(self.service_account_key, bundle.service_account_key, secret=True),
        ]
        node = self._node
        if signs_for_kubelets_apart(node):
            files += [
                File(f"{pki_paths.KUBELET_CA}.crt", secrets_bundle.cluster(node).kubelet_ca_crt or ""),
                File(f"{pki_paths.KUBELET_CA}.key", bundle.kubelet_ca_key or "", secret=True),
            ]
        if others := secrets_bundle.kubelet_cas(node):
            files += [
                File(kubelet_cas(node), secrets_bundle.trusted_cas(node) + others),
                File(pod_cas(node), secrets_bundle.trusted_cas(node, with_chains=True) + others),
            ]
        if node.runs_etcd:
            files += [
                File(f"{ETCD_CA}.crt", bundle.etcd_ca_crt + (bundle.standby.etcd_ca_crt or "")),
                File(f"{ETCD_CA}.key", bundle.etcd_ca_key, secret=True),
            ]
        return files

    def _certificates(self) -> list[Certificate]:
        node, ca = self._node, self._ca
        cross = secrets_bundle.masters(node).ca_cross_crt or ""
        node_names = [node.name, *node.addresses]
        certificates = [
            Certificate(
                pki_paths.SERVER, ca, "kube-apiserver", hosts=api_names(node), client=False, chain=cross
            ),
            Certificate(pki_paths.ADMIN, ca, "admin", ["system:masters"]),
            Certificate(pki_paths.EXPORTED_ADMIN, ca, self._exported_admin),
            Certificate(self.apiserver_kubelet_client, ca, _APISERVER_USER),
            Certificate(pki_paths.FRONT_PROXY_CLIENT, FRONT_PROXY_CA, self.front_proxy_user),
            Certificate(f"{SSL}/kube-controller-manager-client", ca, "system:kube-controller-manager"),
            Certificate(f"{SSL}/kube-scheduler-client", ca, "system:kube-scheduler"),
            Certificate(pki_paths.KUBELET_CLIENT, ca, f"system:node:{node.name}", ["system:nodes"]),
            Certificate(pki_paths.KUBELET_SERVER, ca, node.name, hosts=node_names, client=False),
        ]
        if node.runs_etcd:
            member_names = [node.name, node.api_address, "127.0.0.1"]
            certificates += [
                Certificate(pki_paths.ETCD_MEMBER, ETCD_CA, node.name, hosts=member_names),
                Certificate(pki_paths.ETCD_CLIENT, ETCD_CA, "kube-apiserver"),
            ]
        return [item._replace(lifetime=node.master.certificates.lifetime) for item in certificates]


def server_cas(node: Node) -> str:
    """Return the CA file for programs that need the whole chain, up to a root, to verify the API server."""
    own = node.secrets.cluster if node.trust == "own" else None
    has_chain = own and (own.ca_chain or (own.rotation and own.rotation.standby_ca_chain))
    return f"{SSL}/ca-chain.pem" if has_chain else node.ca_file


def kubelet_cas(node: Node) -> str:
    """Return the file with which the API server verifies the kubelets."""
    return f"{SSL}/kubelet-cas.pem" if secrets_bundle.kubelet_cas(node) else node.ca_file


def pod_cas(node: Node) -> str:
    """Return the file with which pods verify the API server and, as metrics-server does, the kubelets."""
    return f"{SSL}/pod-cas.pem" if secrets_bundle.kubelet_cas(node) else server_cas(node)


def signs_for_kubelets_apart(node: Node) -> bool:
    """Return whether the kubelets' serving certificates come from a CA of their own."""
    own = node.secrets.cluster if node.trust == "own" else None
    return bool(own and own.kubelet_ca_crt) and node.release.has("a CA for each signer")


def api_names(node: Node) -> list[str]:
    """Return every name and address under which clients reach this master's API server."""
    apiserver, service = node.master.apiserver, "kubernetes.default.svc"
    names = [
        *("kubernetes", "kubernetes.default", service, f"{service}.{node.dns_domain}"),
        *("localhost", "127.0.0.1"),
        *(node.name, node.api_address, *node.addresses, node.api_service_address),
        *(apiserver.vip_address, node.pool.apiserver.host, *apiserver.alt_names),
    ]
    return sorted({name for name in names if name})

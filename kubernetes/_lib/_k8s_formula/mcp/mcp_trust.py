"""The source of trust for ``common:trust: mcp``, in which salt.minion.cert provides the certificates.

The formula issues no certificate here. It copies the API server's certificate from the salt master's file
server, and the key of that certificate also signs the service account tokens.
"""

from __future__ import annotations

import hmac
import ipaddress
from typing import Sequence

from _k8s_formula.core import kubeconfigs
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import File, Part
from _k8s_formula.core.paths import SSL
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import pki_paths
from _k8s_formula.mcp import conventions, inherited
from _k8s_formula.mcp.spellings import Tree
from _k8s_formula.pillar.node import Node

SERVER_KEY = f"{pki_paths.SERVER}.key"
_FRONT_PROXY_CERTIFICATE = f"{pki_paths.FRONT_PROXY_CLIENT}.crt"


class McpTrust:
    """What an MCP model's certificates give a node. `trust.TrustSource` explains each attribute."""

    def __init__(self, node: Node) -> None:
        self._node = node

        self.cipher_suites: Sequence[str] | None = None
        self.kubelet_tls_min_version: str | None = None

        self.service_account_key = SERVER_KEY
        self.apiserver_kubelet_client = _node_certificate(node)
        self.verifies_kubelets = _has_kubelet_serving_certificate(node)
        # CNI-Genie annotates pods with the kubelet's certificate, which NodeRestriction forbids.
        self.restricts_nodes = not node.network.genie.enabled
        self.insecure_port = insecure_port(node)
        self.has_front_proxy = _has_front_proxy(node)
        self.front_proxy_ca_file = node.ca_file
        self.front_proxy_user = "system:kube-controller-manager"

        self.signing_key: str | None = None
        # Each API server calls the kubelets with the node certificate of its master.
        self.role_bindings: Sequence[tuple[str, str, str, str]] = [
            (f"kubelet-api:{node.name}", "system:kubelet-api-admin", "User", f"system:node:{node.name}")
        ]
        self.kube_proxy_subject = ("User", "system:kube-proxy")

        self.kubelet_joins = False
        self.kubelet_server: str | None = None
        self.kubelet_read_only_port = _read_only_port(node)

    def part(self, files: Files) -> Part:
        """Return the API server's certificate and key, once the salt master has issued them.

        Their absence is no error here, because `kubernetes.pool` may be applied to a master before that.
        """
        node, own = self._node, self._node.secrets.cluster
        both = []
        if node.leaving_mcp and own and own.rotation:
            both.append(File(node.ca_file, f"{own.rotation.standby_ca_crt}{own.ca_crt}", mode="0644"))
        if not (node.is_master and _key_on_file_server(node, files)):
            return Part(files=both)
        # haproxy terminates TLS with the same certificate.
        groups = node.facts.read("/etc/group") or ""
        shared = node.foreign("haproxy:proxy:enabled") and "\nhaproxy:" in groups
        copies = [
            File(
                f"{pki_paths.SERVER}.{extension}",
                source=_file_server_url(node, extension),
                mode="0640" if shared else "0600",
                group="haproxy" if shared else "root",
                secret=True,
            )
            for extension in ("crt", "key", "pem")
        ]
        return Part(files=[*both, *copies])

    def credential(self, who: str, files: Files | None = None) -> dict[str, str]:
        """Return a token for the administrator, and the model's client certificate for the others."""
        if who.endswith("admin"):
            token = admin_token(self._node, files)
            return {"token": token} if token else {}
        path = _node_certificate(self._node) if who == "kubelet" else f"{SSL}/{who}-client"
        return kubeconfigs.certificate(path)

    def credential_files(self, who: str) -> list[str]:
        """Return the client certificate and its key, or the key that the administrator's token comes from."""
        return [SERVER_KEY] if who.endswith("admin") else list(self.credential(who).values())

    def bootstrap_tokens(self) -> dict[str, str]:
        """Return no tokens, because every node already has its certificates."""
        return {}

    def admin_token_rows(self, files: Files) -> list[Sequence[str]]:
        """Return the row of the administrator's token. Refuse if a real node has no key to derive it from."""
        node = self._node
        if token := admin_token(node, files):
            return [(token, inherited.ADMIN_USER, inherited.ADMIN_USER, "system:masters")]
        if node.facts.on_disk and not node.facts.noservices:
            raise Refused(
                f"kubernetes:master:cert_source: {_file_server_url(node, 'key')} is not on the file server; "
                "apply salt.minion.cert on the salt master first"
            )
        return []

    def temporary_login(self, folder: str) -> tuple[str, dict[str, str]]:
        """Return the administrator's token on a master, or else kube-proxy's certificate."""
        return self._node.ca_file, self.credential("admin" if self._node.is_master else "kube-proxy")


def admin_token(node: Node, files: Files | None = None) -> str | None:
    """Return the token with which root and the formula log in, or None while there is no server key.

    MCP issues no administrator's certificate, and the model's own admin token is not safe, because reclass
    shows every _param to every minion. This token is derived from the API server's key, so all masters
    agree on it. It grants nothing new, since whoever holds that key can already sign any token.
    """
    return derived_secret(node, inherited.ADMIN_USER, files)


def derived_secret(node: Node, purpose: str, files: Files | None) -> str | None:
    """Return a secret that all masters work out alike, or None while there is no key to derive it from."""
    if node.trust == "mcp":
        key = (files and _key_on_file_server(node, files)) or node.facts.read(SERVER_KEY)
    else:
        key = node.secrets.masters.service_account_key if node.secrets.masters else None
    return hmac.new(key.strip().encode(), purpose.encode(), "sha256").hexdigest() if key else None


def default_authorization(node: Node) -> list[str]:
    """Return the API server's authorization modes for a pillar that names none."""
    # The Node authorizer does not know a kubelet by the certificate of a model from before 2018.
    kubelet = str(node.foreign("salt:minion:cert:k8s_client:common_name") or "system:node:")
    is_needed = inherited.allows_everything(node.facts) or not kubelet.startswith("system:node:")
    return ["AlwaysAllow"] if is_needed else ["Node", "RBAC"]


def insecure_port(node: Node) -> int:
    """Return the API server's port without TLS, or 0. OpenContrail's controller knows no other."""
    port = node.master.apiserver.insecure_port
    if port is None and node.trust == "mcp":
        port = inherited.insecure_port(node.facts) or None
    is_of_mcp = node.trust == "mcp" or conventions.is_mcp(node.conventions)
    if port is None and is_of_mcp and node.network.opencontrail.enabled:
        port = inherited.INSECURE_PORT
    return port if port and node.release.has("insecure port") else 0


def check(node: Node) -> None:
    """Warn about each point on which the pillar is less secure than the formula's defaults."""
    if insecure_port(node) and node.is_master:
        address = node.master.apiserver.insecure_address
        who = "every process on a master" if ipaddress.ip_address(address).is_loopback else "the network"
        node.findings.warn(
            "master:apiserver:insecure_port",
            f"gives {who} full access without a credential; set it to 0 to close the port",
        )
    if node.leaving_mcp:
        _check_move(node)
    if node.trust != "mcp":
        return
    if _read_only_port(node):
        node.findings.warn(
            f"{node.role}:kubelet:configuration:readOnlyPort",
            "is open, and shows the node's pods to anyone; set it to 0 to close the port",
        )
    if node.is_master:
        _check_master(node)


def _check_move(node: Node) -> None:
    """Refuse a move to the secrets bundle that the model would undo, or that would change who may do what."""
    error = node.findings.error
    if node.common.trust == "mcp":
        error("common:trust", "must not be mcp while the cluster moves to its secrets bundle; set it to own")
    if f"{SSL}/" in str(node.foreign("salt:minion:cert")):
        cause = f"salt.minion.cert would overwrite the formula's files in {SSL}"
        error("secrets:cluster:rotation", f"{cause}; remove those certificates from this node's model")
    if f"{SSL}/" in str(node.foreign("haproxy:proxy:listen")):
        cause = f"haproxy terminates TLS with a certificate in {SSL}, which the rotation removes"
        error("secrets:cluster:rotation", f"{cause}; make it pass TCP through to the API servers")
    if node.is_master and not {"Node", "RBAC"} <= set(node.authorization_modes):
        error("master:auth:mode", "must include Node and RBAC before the cluster moves to a secrets bundle")


def _check_master(node: Node) -> None:
    source, warn = McpTrust(node), node.findings.warn
    if not (node.secrets.masters and node.secrets.masters.encryption_keys):
        warn(
            "secrets:masters:encryption_keys",
            "is unset, so Secrets are not encrypted at rest; set kubernetes:common:trust to mcp, "
            "then give the masters the masters.sls that k8s_pki.secrets writes",
        )
    if not node.master.auth.mode and "AlwaysAllow" in node.authorization_modes:
        warn(
            "master:auth:mode",
            "is unset, so this master keeps AlwaysAllow, but a new master may get Node and RBAC; "
            "set it, so that all masters agree",
        )
    if not source.verifies_kubelets:
        warn(
            "master:kubelet:configuration:tlsCertFile",
            "is unset, so the API server does not verify the kubelets; "
            "give every node a serving certificate for its address from the cluster's CA",
        )
    proxy = node.master.auth.proxy
    if (source.has_front_proxy if proxy.enabled is None else proxy.enabled) and not proxy.ca_file:
        warn(
            "master:auth:proxy:ca_file",
            f"is unset, so any {source.front_proxy_user} certificate can act as any user, and MCP issues "
            "one to the workers; give the front proxy a CA of its own",
        )
    if "Node" in node.authorization_modes and not source.restricts_nodes:
        warn(
            "master:network:genie:enabled",
            "keeps the NodeRestriction admission plugin off, because CNI-Genie patches pods "
            "with the kubelet's certificate",
        )


def _node_certificate(node: Node) -> str:
    """Return the kubelet's client certificate. Late models issue a second one, for the node's full name."""
    by_fqdn = "." in node.name and node.name != node.own.host.name
    return f"{pki_paths.KUBELET_CLIENT}-fqdn" if by_fqdn else pki_paths.KUBELET_CLIENT


def _has_front_proxy(node: Node) -> bool:
    """Late models issue a certificate for the front proxy, but to the workers too, so it is off if unused."""
    is_needed = any(node.addons[name]["enabled"] for name in ("metrics-server", "kubevirt"))
    if not (is_needed or node.master.auth.proxy.ca_file or inherited.has_front_proxy(node.facts)):
        return False
    if node.facts.on_disk and not node.facts.noservices:
        return node.facts.exists(node.master.auth.proxy.client_cert or _FRONT_PROXY_CERTIFICATE)
    return node.release.minor >= 13


def _has_kubelet_serving_certificate(node: Node) -> bool:
    """A model that gives the masters' kubelets a serving certificate is assumed to give every node one."""
    kubelet = node.own.kubelet
    return bool(kubelet.configuration.get("tlsCertFile") or kubelet.daemon_opts.get("tls-cert-file"))


def _read_only_port(node: Node) -> int:
    """Return the kubelet's read-only port. MCP's Telegraf needs it, because it has no credential."""
    kubelet = node.own.kubelet
    given = kubelet.daemon_opts.get("read-only-port") or kubelet.configuration.get("readOnlyPort")
    if str(given).isdecimal():
        return int(str(given))
    needed = inherited.READ_ONLY_PORT if Tree(node.pillar).is_on("telegraf:agent:enabled") else 0
    return inherited.read_only_port(node.facts) or needed


def _file_server_url(node: Node, extension: str) -> str:
    return f"salt://{node.master.cert_source.strip('/')}/kubernetes-server.{extension}"


def _key_on_file_server(node: Node, files: Files) -> str | None:
    try:
        return None if node.facts.noservices else files.read(_file_server_url(node, "key"))
    except FileNotFoundError:
        return None

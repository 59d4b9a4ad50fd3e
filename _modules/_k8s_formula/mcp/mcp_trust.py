"""Trust in an MCP model: salt.minion.cert provides the certificates, and the server key signs tokens."""

from __future__ import annotations

import hmac
import ipaddress

from _k8s_formula.core import kubeconfigs
from _k8s_formula.core.parts import File
from _k8s_formula.core.paths import SSL
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node

ADMIN_USER = "kubernetes-admin"
FRONT_PROXY_USER = "system:kube-controller-manager"
SERVER_KEY = f"{SSL}/kubernetes-server.key"
_FRONT_PROXY_CERTIFICATE = f"{SSL}/kube-aggregator-proxy-client.crt"


def server_files(node: Node, files: Files) -> list[File]:
    """None until the salt master has issued them: `kubernetes.pool` may come first."""
    if not _served_key(node, files):
        return []
    # haproxy ends TLS with the same certificate.
    shared = node.foreign("haproxy:proxy:enabled") and "\nhaproxy:" in (node.facts.read("/etc/group") or "")
    return [
        File(
            f"{SSL}/kubernetes-server.{ending}",
            source=source(node, ending),
            mode="0640" if shared else "0600",
            group="haproxy" if shared else "root",
            secret=True,
        )
        for ending in ("crt", "key", "pem")
    ]


def source(node: Node, ending: str) -> str:
    return f"salt://{node.master.cert_source.strip('/')}/kubernetes-server.{ending}"


def admin_token(node: Node, files: Files | None = None) -> str | None:
    """Root's and the formula's credential: MCP issues no administrator's certificate.

    The model's admin token will not do, since reclass shows every _param to every minion. This one follows
    from the server key, so all masters agree on it; and who holds that key can sign any token already.
    """
    key = (files and _served_key(node, files)) or node.facts.read(SERVER_KEY)
    return hmac.new(key.strip().encode(), ADMIN_USER.encode(), "sha256").hexdigest() if key else None


def credential(node: Node, who: str, files: Files | None = None) -> dict[str, str]:
    if who == "admin":
        token = admin_token(node, files)
        return {"token": token} if token else {}
    return kubeconfigs.certificate(kubelet_client(node) if who == "kubelet" else f"{SSL}/{who}-client")


def kubelet_client(node: Node) -> str:
    """The certificate that bears the node's name."""
    by_fqdn = "." in node.name and node.name != node.own.host.name
    return f"{SSL}/kubelet-client-fqdn" if by_fqdn else f"{SSL}/kubelet-client"


def has_front_proxy(node: Node) -> bool:
    """Late models issue its certificate, and have it on without saying so."""
    if node.facts.on_disk and not node.facts.noservices:
        return node.facts.exists(node.master.auth.proxy.client_cert or _FRONT_PROXY_CERTIFICATE)
    return node.release.minor >= 13


def verifies_kubelets(node: Node) -> bool:
    """A model that gives its masters' kubelets a serving certificate is taken to give every node one."""
    kubelet = node.own.kubelet
    return bool(kubelet.configuration.get("tlsCertFile") or kubelet.daemon_opts.get("tls-cert-file"))


def restricts_nodes(node: Node) -> bool:
    """CNI-Genie annotates pods with the kubelet's certificate, which NodeRestriction forbids."""
    return not node.network.get("genie", {}).get("enabled")


def read_only_port(node: Node) -> int:
    """MCP's Telegraf reads it."""
    kubelet = node.own.kubelet
    given = kubelet.daemon_opts.get("read-only-port") or kubelet.configuration.get("readOnlyPort", 10255)
    return int(given) if str(given).isdecimal() else 10255


def insecure_port(node: Node) -> int:
    given = node.master.apiserver.insecure_port
    wanted = (8080 if node.trust == "mcp" else 0) if given is None else given
    return int(wanted) if node.release.has("insecure port") else 0


def check(node: Node) -> None:
    """Says where the model is weaker than the formula's defaults."""
    warn = node.findings.warn
    if insecure_port(node) and node.is_master:
        address = node.master.apiserver.insecure_address
        who = "every process on a master" if ipaddress.ip_address(address).is_loopback else "the network"
        warn("master:apiserver:insecure_port", f"gives {who} full access without a credential; 0 closes it")
    if node.trust != "mcp":
        return
    if read_only_port(node):
        cause = "is open, as in MCP, and shows pods to anyone; 0 closes it"
        warn(f"{node.role}:kubelet:configuration:readOnlyPort", cause)
    if not node.is_master:
        return
    if not (node.secrets.masters and node.secrets.masters.encryption_keys):
        cure = "set kubernetes:common:trust to mcp, then give the masters the masters.sls of k8s_pki.secrets"
        warn("secrets:masters:encryption_keys", f"is unset, so Secrets are not encrypted at rest; {cure}")
    if not verifies_kubelets(node):
        cure = "give every node a serving certificate from the cluster's CA, with its address"
        warn("master:kubelet:configuration:tlsCertFile", f"is unset, so kubelets are not verified; {cure}")
    proxy = node.master.auth.proxy
    if (has_front_proxy(node) if proxy.enabled is None else proxy.enabled) and not proxy.ca_file:
        cause = f"any {FRONT_PROXY_USER} certificate can speak as any user, and MCP gives workers one"
        warn("master:auth:proxy:ca_file", f"is unset, so {cause}")
    if "Node" in node.authorization_modes and not restricts_nodes(node):
        warn("master:network:genie:enabled", "keeps NodeRestriction off: Genie patches pods as the node")


def _served_key(node: Node, files: Files) -> str | None:
    try:
        return None if node.facts.noservices else files.read(source(node, "key"))
    except FileNotFoundError:
        return None

"""The certificates, keys and kubeconfig files of a node. Both sources of trust use the same paths."""

from __future__ import annotations

from _k8s_formula.base.secrets_bundle import is_kept
from _k8s_formula.core import formats, kubeconfigs
from _k8s_formula.core.parts import Certificate, File, Link, Part, join
from _k8s_formula.core.paths import ADMIN_KUBECONFIG, CONFIG, KEPT_BUNDLE, SSL
from _k8s_formula.core.templates import Files
from _k8s_formula.mcp import mcp_trust
from _k8s_formula.pillar.node import Node

SERVER = f"{SSL}/kubernetes-server"
KUBELET_CLIENT = f"{SSL}/kubelet-client"
KUBELET_SERVER = f"{SSL}/kubelet-server"
KUBELET_ROTATED = "/var/lib/kubelet/pki/kubelet-client-current.pem"
APISERVER_KUBELET_CLIENT = f"{SSL}/apiserver-kubelet-client"
FRONT_PROXY_CA = f"{SSL}/front-proxy-ca"
FRONT_PROXY_CLIENT = f"{SSL}/kube-aggregator-proxy-client"
SERVICE_ACCOUNT_KEY = f"{SSL}/service-account.key"
ADMIN = f"{SSL}/admin"
ROOT_KUBECONFIG = f"{CONFIG}/root.kubeconfig"
ETCD_CA = f"{SSL}/etcd/ca"
ETCD_MEMBER = f"{SSL}/etcd/member"
ETCD_CLIENT = f"{SSL}/etcd/client"

JOIN_GROUP = "system:bootstrappers:nodes"
KUBE_PROXY_GROUP = "system:bootstrappers:kube-proxy"
APISERVER_USER = "kube-apiserver-kubelet-client"
CIPHER_SUITES = tuple(
    f"TLS_ECDHE_{key}_WITH_{cipher}"
    for key in ("ECDSA", "RSA")
    for cipher in ("AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305")
)


def part(node: Node, files: Files) -> Part:
    if not node.is_master:
        return _own_worker(node) if node.trust == "own" else Part()
    held = _own_master(node) if node.trust == "own" else Part(files=mcp_trust.server_files(node, files))
    admin = kubeconfig(node, ADMIN_KUBECONFIG, node.local_api_url, "admin", files)
    # A copy, so that root's `kubectl config` cannot point the formula at another cluster.
    roots = admin._replace(path=ROOT_KUBECONFIG, secret=True)
    return join(held, Part(files=[admin, roots], links=[Link("/root/.kube/config", ROOT_KUBECONFIG)]))


def joins(node: Node) -> bool:
    """Whether the kubelet obtains and renews its certificates itself."""
    return node.trust == "own" and not node.is_master


def kubeconfig(node: Node, path: str, server: str, who: str, files: Files | None = None) -> File:
    user = credential(node, who, files)
    contents = formats.as_yaml(kubeconfigs.build(node.common.cluster_name, server, node.ca_file, who, user))
    return File(path, contents, secret="token" in user)


def credential(node: Node, who: str, files: Files | None = None) -> dict[str, str]:
    """The `user` of a kubeconfig for admin, join, kubelet or a kube-* program."""
    if node.trust == "mcp":
        return mcp_trust.credential(node, who, files)
    if who in ("join", "kube-proxy"):
        return {"token": node.secrets.cluster["join_token" if who == "join" else "kube_proxy_token"]}
    if who == "kubelet" and joins(node):
        return {"client-certificate": KUBELET_ROTATED, "client-key": KUBELET_ROTATED}
    return kubeconfigs.certificate(ADMIN if who == "admin" else f"{SSL}/{who}-client")


def credential_files(node: Node, who: str) -> list[str]:
    """The files behind a kubeconfig whose change needs a restart."""
    if (node.trust, who) == ("mcp", "admin"):
        return [node.ca_file, mcp_trust.SERVER_KEY]
    paths = [path for name, path in credential(node, who).items() if name != "token"]
    return [node.ca_file, *(path for path in paths if path != KUBELET_ROTATED)]


def api_names(node: Node) -> list[str]:
    """Every name and address under which this master's API server is reached."""
    apiserver = node.master.apiserver
    service = "kubernetes.default.svc"
    names = [
        *(
            "kubernetes",
            "kubernetes.default",
            service,
            f"{service}.{node.dns_domain}",
            "localhost",
            "127.0.0.1",
        ),
        *(node.name, node.api_address, *node.addresses, node.api_service_address),
        *(apiserver.vip_address, node.pool.apiserver.host, *apiserver.alt_names),
    ]
    return sorted({name for name in names if name})


def _own_worker(node: Node) -> Part:
    return Part(files=[File(node.ca_file, node.secrets.cluster.ca_crt, mode="0644")])


def _own_master(node: Node) -> Part:
    keys = node.secrets.masters
    ca = node.ca_file[: -len(".crt")]
    files = [
        *([File(KEPT_BUNDLE, formats.as_json(node.secrets), secret=True)] if is_kept(node) else []),
        *_own_worker(node).files,
        File(f"{ca}.key", keys.ca_key, secret=True),
        File(f"{FRONT_PROXY_CA}.crt", keys.front_proxy_ca_crt),
        File(f"{FRONT_PROXY_CA}.key", keys.front_proxy_ca_key, secret=True),
        File(SERVICE_ACCOUNT_KEY, keys.service_account_key, secret=True),
    ]
    certificates = [
        Certificate(SERVER, ca, "kube-apiserver", hosts=api_names(node), client=False),
        Certificate(ADMIN, ca, "admin", ["system:masters"]),
        Certificate(APISERVER_KUBELET_CLIENT, ca, APISERVER_USER),
        Certificate(FRONT_PROXY_CLIENT, FRONT_PROXY_CA, "front-proxy-client"),
        Certificate(f"{SSL}/kube-controller-manager-client", ca, "system:kube-controller-manager"),
        Certificate(f"{SSL}/kube-scheduler-client", ca, "system:kube-scheduler"),
        Certificate(KUBELET_CLIENT, ca, f"system:node:{node.name}", ["system:nodes"]),
        Certificate(KUBELET_SERVER, ca, node.name, hosts=[node.name, *node.addresses], client=False),
    ]
    if node.runs_etcd:
        files += [
            File(f"{ETCD_CA}.crt", keys.etcd_ca_crt),
            File(f"{ETCD_CA}.key", keys.etcd_ca_key, secret=True),
        ]
        certificates += [
            Certificate(ETCD_MEMBER, ETCD_CA, node.name, hosts=[node.name, node.api_address, "127.0.0.1"]),
            Certificate(ETCD_CLIENT, ETCD_CA, "kube-apiserver"),
        ]
    lifetime = node.master.certificates.lifetime
    return Part(files=files, certificates=[item._replace(lifetime=lifetime) for item in certificates])


def kubeconfig_path(who: str) -> str:
    return f"{CONFIG}/{who.replace('kube-', '')}.kubeconfig"

"""kube-apiserver, with its files for encryption, audit and static users."""

from __future__ import annotations

import csv
import io
from typing import Any, Sequence

from _k8s_formula.addons import catalog
from _k8s_formula.base import etcd_unit, trust, units
from _k8s_formula.core import formats
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import File, Part
from _k8s_formula.core.paths import ADMIN_KUBECONFIG, CONFIG, ENCRYPTION
from _k8s_formula.core.templates import Files
from _k8s_formula.mcp import mcp_trust
from _k8s_formula.pillar.node import Node

_AUDIT_POLICY = f"{CONFIG}/audit-policy.yaml"
_LOGS = "/var/log/kubernetes"
_AUDIT_RULES = (
    {
        "level": "None",
        "resources": [{"group": "coordination.k8s.io"}, {"group": "", "resources": ["events"]}],
    },
    {"level": "None", "nonResourceURLs": ["/healthz*", "/readyz*", "/livez*", "/version"]},
    {"level": "Metadata", "resources": [{"group": "", "resources": ["secrets"]}]},
    {"level": "None", "verbs": ["get", "list", "watch"], "userGroups": ["system:nodes"]},
    {"level": "None", "users": ["system:apiserver"]},
    {"level": "Metadata"},  # never a body: it could hold a secret
)


def part(node: Node, files: Files) -> Part:
    flags = {**_serving(node), **etcd_unit.client_flags(node), **_identity(node), **_front_proxy(node)}
    config: list[File] = []
    for feature_flags, feature_files in (_static_users(node, files), _encryption(node), _audit(node)):
        flags.update(feature_flags)
        config += feature_files
    flags.update(catalog.program_flags(node, "kube-apiserver"))
    keys = [
        value
        for value in flags.values()
        if isinstance(value, str) and value.endswith((".crt", ".key", ".pem"))
    ]
    return units.component(
        node,
        files,
        "kube-apiserver",
        flags,
        _with_node_restriction(node, node.master.apiserver.daemon_opts),
        config=config,
        reads=keys,
        after=["etcd.service"],
        service=[("ExecStartPre", f"/bin/mkdir -p {_LOGS}")],  # 1.22 to 1.24 do not make it themselves
        ready=ADMIN_KUBECONFIG,
    )


def signing_key(node: Node) -> str:
    return trust.SERVICE_ACCOUNT_KEY if node.trust == "own" else f"{trust.SERVER}.key"


def _serving(node: Node) -> dict[str, Any]:
    apiserver = node.master.apiserver
    reconciler, insecure_port = apiserver["endpoint-reconciler"], mcp_trust.insecure_port(node)
    return {
        "advertise-address": node.api_address,
        "bind-address": apiserver.bind_address,
        "secure-port": apiserver.secure_port,
        "insecure-port": insecure_port,
        "insecure-bind-address": apiserver.insecure_address if insecure_port else None,
        "tls-cert-file": f"{trust.SERVER}.crt",
        "tls-private-key-file": f"{trust.SERVER}.key",
        "tls-min-version": "VersionTLS12",
        "tls-cipher-suites": trust.CIPHER_SUITES if node.trust == "own" else None,
        "service-cluster-ip-range": node.service_ranges,
        "service-node-port-range": apiserver.node_port_range,
        "endpoint-reconciler-type": reconciler,
        "apiserver-count": apiserver.count if reconciler == "master-count" else None,
        "allow-privileged": node.own.kubelet.allow_privileged,
        "profiling": False,
        # /readyz fails meanwhile, so balancers turn away first. A lone master too: growing restarts nothing.
        "shutdown-delay-duration": "3s",
        "shutdown-watch-termination-grace-period": "2s",  # or open watches hold a restart for a minute
    }


def _identity(node: Node) -> dict[str, Any]:
    own = node.trust == "own"
    kubelet_client = trust.APISERVER_KUBELET_CLIENT if own else mcp_trust.kubelet_client(node)
    return {
        "anonymous-auth": node.master.auth.anonymous.enabled,
        "authorization-mode": node.authorization_modes,
        "client-ca-file": node.master.auth.ssl.ca_file or node.ca_file,
        "enable-bootstrap-token-auth": own or None,
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": signing_key(node),
        "service-account-signing-key-file": signing_key(node),
        "kubelet-client-certificate": f"{kubelet_client}.crt",
        "kubelet-client-key": f"{kubelet_client}.key",
        "kubelet-certificate-authority": node.ca_file if own or mcp_trust.verifies_kubelets(node) else None,
        "kubelet-preferred-address-types": "InternalIP,Hostname,ExternalIP",
    }


def _with_node_restriction(node: Node, opts: dict[str, Any]) -> dict[str, Any]:
    """The user's flags. Naming other admission plugins does not drop this one; disabling it does."""
    if (
        "Node" not in node.authorization_modes
        or (node.trust == "mcp" and not mcp_trust.restricts_nodes(node))
        or "NodeRestriction" in (opts.get("disable-admission-plugins") or "")
        or "admission-control" in opts  # the whole list, which excludes the other two flags
    ):
        return opts
    given = filter(None, (opts.get("enable-admission-plugins") or "").split(","))
    return {**opts, "enable-admission-plugins": [*dict.fromkeys([*given, "NodeRestriction"])]}


def _front_proxy(node: Node) -> dict[str, Any]:
    proxy = node.master.auth.proxy
    own = node.trust == "own"
    if not (own or mcp_trust.has_front_proxy(node) if proxy.enabled is None else proxy.enabled):
        return {}
    return {
        "requestheader-client-ca-file": proxy.ca_file
        or (f"{trust.FRONT_PROXY_CA}.crt" if own else node.ca_file),
        # With a shared CA and no name here, any node could speak as any user.
        "requestheader-allowed-names": "front-proxy-client" if own else mcp_trust.FRONT_PROXY_USER,
        "requestheader-username-headers": proxy.header.user,
        "requestheader-group-headers": proxy.header.group,
        "requestheader-extra-headers-prefix": proxy.header.extra,
        "proxy-client-cert-file": proxy.client_cert or f"{trust.FRONT_PROXY_CLIENT}.crt",
        "proxy-client-key-file": proxy.client_key or f"{trust.FRONT_PROXY_CLIENT}.key",
    }


def _static_users(node: Node, files: Files) -> tuple[dict[str, Any], list[File]]:
    auth, admin = node.master.auth, node.master.admin
    tokens: list[Sequence[str]] = [
        _token_row(name, token) for name, token in node.master.token.items() if token
    ]
    tokens += [_user_row(user.token, key, user) for key, user in auth.token.user.items()]
    tokens = [*(tokens if auth.token.enabled else ()), *_admin_rows(node, files)]
    passwords: list[Sequence[str]] = (
        [(admin.password, admin.username, "admin")] if admin.username and admin.password else []
    )
    passwords += [_user_row(user.password, key, user) for key, user in auth.basic.user.items()]
    flags: dict[str, Any] = {}
    written = []
    if tokens:
        flags["token-auth-file"] = auth.token.file
        written.append(_csv(auth.token.file, tokens))
    if passwords and auth.basic.enabled and node.release.has("basic auth"):
        flags["basic-auth-file"] = auth.basic.file
        written.append(_csv(auth.basic.file, passwords))
    return flags, written


def _admin_rows(node: Node, files: Files) -> list[Sequence[str]]:
    token = mcp_trust.admin_token(node, files) if node.trust == "mcp" else None
    if node.trust == "mcp" and not token and node.facts.on_disk and not node.facts.noservices:
        raise Refused(
            f"kubernetes:master:cert_source: {mcp_trust.source(node, 'key')} is not on the file server; "
            "apply salt.minion.cert on the salt master first"
        )
    return [(token, mcp_trust.ADMIN_USER, mcp_trust.ADMIN_USER, "system:masters")] if token else []


def _token_row(name: str, token: str) -> Sequence[str]:
    user = name if name in ("admin", "kubelet", "kube_proxy") else f"system:{name}"
    return (token, user, user)


def _user_row(credential: str, key: str, user: Any) -> Sequence[str]:
    name = user.name or key
    return (credential, name, user.uid or name, *([",".join(user.groups)] if user.groups else []))


def _csv(path: str, rows: Sequence[Sequence[str]]) -> File:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(sorted(rows, key=lambda row: row[1]))
    return File(path, text.getvalue(), secret=True)


def _encryption(node: Node) -> tuple[dict[str, Any], list[File]]:
    keys = node.secrets.masters.encryption_keys if node.secrets.masters else []
    if not keys:
        return {}, []
    version, kind = node.release["api EncryptionConfiguration"].split()
    providers = [{"secretbox": {"keys": keys}}, {"identity": {}}]
    config = {
        "apiVersion": version,
        "kind": kind,
        "resources": [{"resources": ["secrets"], "providers": providers}],
    }
    flags = dict.fromkeys(
        ("encryption-provider-config", "experimental-encryption-provider-config"), ENCRYPTION
    )
    return dict(flags), [File(ENCRYPTION, formats.as_yaml(config), secret=True)]


def _audit(node: Node) -> tuple[dict[str, Any], list[File]]:
    audit = node.master.audit
    if not audit.enabled:
        return {}, []
    policy = {
        "apiVersion": node.release["api audit Policy"],
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [*audit.rules, *_AUDIT_RULES],
    }
    flags = {
        "audit-policy-file": _AUDIT_POLICY,
        "audit-log-path": f"{_LOGS}/audit.log",
        "audit-log-maxage": 30,
        "audit-log-maxbackup": 10,
        "audit-log-maxsize": 100,
    }
    return flags, [File(_AUDIT_POLICY, formats.as_yaml(policy))]

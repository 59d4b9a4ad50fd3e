"""Decides kube-apiserver's flags and unit, and its files for encryption, auditing and static users."""

from __future__ import annotations

import csv
import io
from typing import Any, Sequence

from _k8s_formula.addons import catalog, external_ips, pod_security
from _k8s_formula.components import single_sign_on
from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Part
from _k8s_formula.core.paths import ADMIN_KUBECONFIG, ADOPTION, CONFIG, ENCRYPTION
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import access_files, own_trust, pki, pki_paths, secrets_bundle, trust
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.program_options import with_gates
from _k8s_formula.pillar.schema.authentication import PasswordUser, TokenUser
from _k8s_formula.units import unit_files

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
    {"level": "Metadata"},  # a body is never logged, because it could hold a secret
)


def part(node: Node, files: Files) -> Part:
    """Return the API server's files and unit. It restarts when a certificate or key in its flags changes."""
    flags = {**_serving(node), **etcd_unit.client_flags(node), **_authentication(node), **_front_proxy(node)}
    config = unit_files.given(node.master.apiserver.files)
    for feature_flags, feature_files in (
        _static_users(node, files),
        _encryption(node),
        _audit(node),
        _standby_signing_key(node),
        single_sign_on.apiserver_settings(node),
        pod_security.apiserver_settings(node),
    ):
        flags.update(feature_flags)
        config += feature_files
    flags.update(catalog.program_flags(node, "kube-apiserver"))
    superseded = _superseded(node)
    flags.update(dict.fromkeys(superseded))
    # An empty value stands for the formula's, so it goes too. --anonymous-auth alone would mean true.
    opts = {
        flag: value
        for flag, value in node.master.apiserver.daemon_opts.items()
        if value is not None or flag not in superseded
    }
    certificates_and_keys = [
        value
        for value in flags.values()
        if isinstance(value, str) and value.endswith((".crt", ".key", ".pem")) and value.startswith("/")
    ]
    return unit_files.component(
        node,
        files,
        "kube-apiserver",
        flags,
        with_gates(node.common.feature_gates, _with_admission_plugins(node, opts)),
        config=config,
        reads=certificates_and_keys,
        after=["etcd.service"],
        service=[
            ("ExecStartPre", f"/bin/mkdir -p {_LOGS}"),  # 1.22 to 1.24 do not create it themselves
            *_anonymous_guard(node),
        ],
        ready=ADMIN_KUBECONFIG,
    )


def _serving(node: Node) -> dict[str, Any]:
    apiserver, source = node.master.apiserver, trust.source(node)
    emulation = unit_files.emulation_flags(node)
    return {
        **emulation,
        # The newer controllers may use only the newest version of an API that is served.
        "emulation-forward-compatible": any(emulation.values()) or None,
        "advertise-address": node.api_address,
        "bind-address": apiserver.bind_address,
        "secure-port": apiserver.secure_port,
        "insecure-port": source.insecure_port,
        "insecure-bind-address": apiserver.insecure_address if source.insecure_port else None,
        "tls-cert-file": f"{pki_paths.SERVER}.crt",
        "tls-private-key-file": f"{pki_paths.SERVER}.key",
        "tls-min-version": "VersionTLS12",
        "tls-cipher-suites": source.cipher_suites,
        "service-cluster-ip-range": node.service_ranges,
        "service-node-port-range": apiserver.node_port_range,
        "endpoint-reconciler-type": apiserver.endpoint_reconciler,
        "apiserver-count": apiserver.count if apiserver.endpoint_reconciler == "master-count" else None,
        "allow-privileged": node.own.kubelet.allow_privileged,
        "profiling": False,
        # /readyz fails during this delay, so load balancers stop sending requests first. A single master
        # has the flag too, so that adding masters does not restart its API server.
        "shutdown-delay-duration": "3s",
        "shutdown-watch-termination-grace-period": "2s",  # else open watches delay a restart by a minute
    }


def _authentication(node: Node) -> dict[str, Any]:
    source = trust.source(node)
    # The kubelets of kubeadm and of MCP sign their own serving certificates.
    is_mixed = node.facts.exists(ADOPTION) or node.leaving_mcp == "reissue"
    verifies_kubelets = source.verifies_kubelets and not is_mixed
    return {
        "anonymous-auth": node.master.auth.anonymous.enabled,
        "authorization-mode": node.authorization_modes,
        "client-ca-file": node.master.auth.ssl.ca_file or node.ca_file,
        "enable-bootstrap-token-auth": bool(source.bootstrap_tokens()) or None,
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": source.service_account_key,
        "service-account-signing-key-file": source.service_account_key,
        "kubelet-client-certificate": f"{source.apiserver_kubelet_client}.crt",
        "kubelet-client-key": f"{source.apiserver_kubelet_client}.key",
        "kubelet-certificate-authority": own_trust.kubelet_cas(node) if verifies_kubelets else None,
        "kubelet-preferred-address-types": "InternalIP,Hostname,ExternalIP",
    }


def _superseded(node: Node) -> list[str]:
    """Return the formula's flags that the API server refuses beside one of the pillar's."""
    opts = node.master.apiserver.daemon_opts
    flags = ["authorization-mode"] if opts.get("authorization-config") else []
    if access_files.anonymous(node) is not None:
        flags.append("anonymous-auth")
    if opts.get("service-account-signing-endpoint"):
        flags += ["service-account-key-file", "service-account-signing-key-file"]
    return flags


def _anonymous_guard(node: Node) -> list[tuple[str, str]]:
    """Keep the API server from starting if the file that stands in for --anonymous-auth has lost its field.

    With neither the flag nor the field, it would let anonymous requests in.
    """
    if access_files.anonymous(node) is None:
        return []
    path = formats.inline(node.master.apiserver.daemon_opts["authentication-config"])
    path = path.replace("%", "%%").replace("$", "$$")
    return [("ExecStartPre", f'/bin/grep -Eq "^[^#]*anonymous[^a-zA-Z0-9]*:" {path}')]


def _with_admission_plugins(node: Node, opts: dict[str, Any]) -> dict[str, Any]:
    """Return the pillar's flags with the formula's admission plugins, except those that they disable."""
    restricts_nodes = "Node" in node.authorization_modes and trust.source(node).restricts_nodes
    ours = [*(["NodeRestriction"] if restricts_nodes else []), *external_ips.plugins(node)]
    ours = [name for name in ours if name not in (opts.get("disable-admission-plugins") or "")]
    # That flag gives the whole list, and cannot be combined with the other two.
    if not ours or "admission-control" in opts:
        return opts
    given = filter(None, (opts.get("enable-admission-plugins") or "").split(","))
    return {**opts, "enable-admission-plugins": [*dict.fromkeys([*given, *ours])]}


def _front_proxy(node: Node) -> dict[str, Any]:
    proxy, source = node.master.auth.proxy, trust.source(node)
    if not (source.has_front_proxy if proxy.enabled is None else proxy.enabled):
        return {}
    return {
        "requestheader-client-ca-file": proxy.ca_file or source.front_proxy_ca_file,
        # Without a name here, every certificate from that CA could act as any user.
        "requestheader-allowed-names": source.front_proxy_user,
        "requestheader-username-headers": proxy.header.user,
        "requestheader-group-headers": proxy.header.group,
        "requestheader-extra-headers-prefix": proxy.header.extra,
        "proxy-client-cert-file": proxy.client_cert or f"{pki_paths.FRONT_PROXY_CLIENT}.crt",
        "proxy-client-key-file": proxy.client_key or f"{pki_paths.FRONT_PROXY_CLIENT}.key",
    }


def _static_users(node: Node, files: Files) -> tuple[dict[str, Any], list[File]]:
    auth, admin = node.master.auth, node.master.admin
    tokens: list[Sequence[str]] = [
        _token_row(name, token) for name, token in node.master.token.items() if token
    ]
    tokens += [_user_row(user.token, key, user) for key, user in auth.token.user.items()]
    tokens = [*(tokens if auth.token.enabled else ()), *trust.source(node).admin_token_rows(files)]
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


def _token_row(name: str, token: str) -> Sequence[str]:
    user = name if name in ("admin", "kubelet", "kube_proxy") else f"system:{name}"
    return (token, user, user)


def _user_row(credential: str, key: str, user: TokenUser | PasswordUser) -> Sequence[str]:
    name = user.name or key
    return (credential, name, user.uid or name, *([",".join(user.groups)] if user.groups else []))


def _csv(path: str, rows: Sequence[Sequence[str]]) -> File:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(sorted(rows, key=lambda row: row[1]))
    return File(path, text.getvalue(), secret=True)


def _encryption(node: Node) -> tuple[dict[str, Any], list[File]]:
    keys = secrets_bundle.encryption_keys(node)
    if not keys:
        return {}, []
    version, kind = node.release["api EncryptionConfiguration"].split()
    providers = [{"secretbox": {"keys": keys}}, {"identity": {}}]
    # The other API servers may not be able to read yet what this one encrypts.
    if node.facts.exists(ADOPTION) or node.leaving_mcp == "trust":
        providers.reverse()
    config = {
        "apiVersion": version,
        "kind": kind,
        "resources": [{"resources": ["secrets"], "providers": providers}],
    }
    flags = {"encryption-provider-config": ENCRYPTION, "experimental-encryption-provider-config": ENCRYPTION}
    return flags, [File(ENCRYPTION, formats.as_yaml(config), secret=True)]


def _standby_signing_key(node: Node) -> tuple[dict[str, Any], list[File]]:
    keys = node.secrets.masters
    key = keys and (
        keys.service_account_key if node.leaving_mcp == "trust" else keys.standby.service_account_key
    )
    if not isinstance(key, str):
        return {}, []
    file = File(pki_paths.STANDBY_SIGNING_KEY, pki.public_key(key))
    return {"service-account-key-file": [trust.source(node).service_account_key, file.path]}, [file]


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

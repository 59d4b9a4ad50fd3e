"""Declares the pillar keys of the secrets bundle."""

from __future__ import annotations

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, Section

_bootstrap_token = t.pattern(
    r"[a-z0-9]{6}\.[a-z0-9]{16}",
    "must be a bootstrap token: 6 lower-case letters or digits, a dot, and 16 more",
)
_join_key = t.pattern(r"[a-z0-9]{52}", "must be 52 lower-case letters or digits")
_aes_key = t.pattern(r"[A-Za-z0-9+/]{43}=", "must be 32 bytes in base64")


class Rotation(Section):
    """The bundle has this branch while a rotation is under way. k8s_pki.rotate writes it."""

    phase = Key(
        t.one_of("trust", "reissue", "revert", "drop"), "The rotation is in this phase.", required=True
    )
    of = Key(t.words, "These credentials are being replaced.", [])
    from_mcp = Key(
        t.boolean, "The rotation moves the cluster from the certificates of MCP to this bundle.", False
    )
    since = Key(t.integer, "The active credentials took effect at this time, in seconds since 1970.")
    signing_key_id = Key(t.line, "The key that now signs service account tokens has this ID.")
    standby_ca_crt = Key(t.pem, "Nodes also trust this CA during the rotation.")
    standby_ca_chain = Key(t.pem, "These CAs issued standby_ca_crt.")


class ClusterSecrets(Section):
    """Every node needs this half of the bundle, which is the file cluster.sls."""

    format = Key(t.one_of("1"), "This is the version of the bundle's format.", "1")
    ca_crt = Key(t.pem, "This is the certificate of the cluster's CA.", required=True, cluster_wide=True)
    ca_chain = Key(t.pem, "If the cluster's CA is an intermediate, these are the CAs above it.")
    rotation = Group(Rotation, optional=True)
    kubelet_ca_crt = Key(
        t.pem, "If you supplied the cluster's CA, this CA signs the kubelets' serving certificates."
    )
    join_token = Key(
        _bootstrap_token,
        "A worker requests its first certificate with this token, which the file derives from its minion ID.",
        secret=True,
    )
    kube_proxy_token = Key(
        _bootstrap_token, "kube-proxy logs in to the API server with this token.", required=True, secret=True
    )


class EncryptionKey(Section):
    name = Key(t.file_name, "The API server stores this name with each encrypted Secret.", required=True)
    secret = Key(_aes_key, "This is the encryption key itself.", required=True, secret=True)


class Standby(Section):
    """The cluster also accepts these credentials: the new ones early in a rotation, then the old ones."""

    ca_crt = Key(t.pem, "This is the standby certificate of the cluster's CA.")
    ca_chain = Key(t.pem, "These CAs issued ca_crt.")
    ca_key = Key(t.pem, "This is the private key of ca_crt.", secret=True)
    ca_cross_crt = Key(t.pem, "This is the same CA as ca_crt, signed by the CA that it replaces.")
    etcd_ca_crt = Key(t.pem, "This is the standby certificate of etcd's CA.")
    etcd_ca_key = Key(t.pem, "This is the private key of etcd_ca_crt.", secret=True)
    front_proxy_ca_crt = Key(t.pem, "This is the standby certificate of the front proxy's CA.")
    front_proxy_ca_key = Key(t.pem, "This is the private key of front_proxy_ca_crt.", secret=True)
    service_account_key = Key(t.pem, "Tokens that this key has signed are valid too.", secret=True)
    kubelet_ca_crt = Key(t.pem, "This is the standby certificate of the kubelets' CA.")
    kubelet_ca_key = Key(t.pem, "This is the private key of kubelet_ca_crt.", secret=True)
    join_key = Key(_join_key, "The join tokens that come from this key are valid too.", secret=True)
    join_token = Key(_bootstrap_token, "This join token, which all workers share, is valid too.", secret=True)
    kube_proxy_token = Key(_bootstrap_token, "This token of kube-proxy is valid too.", secret=True)


class MasterSecrets(Section):
    """Only masters may have this half of the bundle, which is the file masters.sls."""

    ca_key = Key(t.pem, "This is the private key of the cluster's CA.", required=True, secret=True)
    ca_cross_crt = Key(t.pem, "With this certificate, a client that knows only the former CA trusts the API.")
    etcd_ca_crt = Key(t.pem, "This is the certificate of etcd's CA.", required=True, cluster_wide=True)
    etcd_ca_key = Key(t.pem, "This is the private key of etcd's CA.", required=True, secret=True)
    front_proxy_ca_crt = Key(t.pem, "This is the certificate of the front proxy's CA.", required=True)
    front_proxy_ca_key = Key(
        t.pem, "This is the private key of the front proxy's CA.", required=True, secret=True
    )
    service_account_key = Key(
        t.pem, "This private key signs the tokens of service accounts.", required=True, secret=True
    )
    kubelet_ca_key = Key(t.pem, "This is the private key of the kubelets' CA.", secret=True)
    join_key = Key(
        _join_key,
        "Each minion's join token comes from this key. Without it, all workers share one token.",
        secret=True,
    )
    encryption_keys = ListOf(
        Group(EncryptionKey), "The first of these keys encrypts Secrets at rest, and all of them decrypt."
    )
    standby = Group(Standby)


class Secrets(Section):
    """The secrets bundle holds the cluster's CAs, tokens and keys. ``k8s_pki.secrets`` generates it."""

    cluster = Group(ClusterSecrets, optional=True)
    masters = Group(MasterSecrets, optional=True)


SECRETS = Group(Secrets)

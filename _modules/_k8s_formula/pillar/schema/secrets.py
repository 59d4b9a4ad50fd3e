"""Declares the pillar keys of the secrets bundle."""

from __future__ import annotations

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, Section

_bootstrap_token = t.pattern(
    r"[a-z0-9]{6}\.[a-z0-9]{16}",
    "must be a bootstrap token: 6 lower-case letters or digits, a dot, and 16 more",
)
_aes_key = t.pattern(r"[A-Za-z0-9+/]{43}=", "must be 32 bytes in base64")


class ClusterSecrets(Section):
    """Every node needs this half of the bundle, which is the file cluster.sls."""

    format = Key(t.one_of("1"), "The bundle has this version of the layout.", "1")
    ca_crt = Key(t.pem, "This is the certificate of the cluster's CA.", required=True, cluster_wide=True)
    join_token = Key(
        _bootstrap_token,
        "A new kubelet requests its first certificate with this token.",
        required=True,
        secret=True,
    )
    kube_proxy_token = Key(
        _bootstrap_token, "kube-proxy logs in to the API server with this token.", required=True, secret=True
    )


class EncryptionKey(Section):
    """A key that encrypts Secrets at rest."""

    name = Key(t.file_name, "The API server stores this name with what the key encrypts.", required=True)
    secret = Key(_aes_key, "This is the encryption key itself.", required=True, secret=True)


class MasterSecrets(Section):
    """Only masters may have this half of the bundle, which is the file masters.sls."""

    ca_key = Key(t.pem, "This is the private key of the cluster's CA.", required=True, secret=True)
    etcd_ca_crt = Key(t.pem, "This is the certificate of etcd's CA.", required=True, cluster_wide=True)
    etcd_ca_key = Key(t.pem, "This is the private key of etcd's CA.", required=True, secret=True)
    front_proxy_ca_crt = Key(t.pem, "This is the certificate of the front proxy's CA.", required=True)
    front_proxy_ca_key = Key(
        t.pem, "This is the private key of the front proxy's CA.", required=True, secret=True
    )
    service_account_key = Key(
        t.pem, "This private key signs the tokens of service accounts.", required=True, secret=True
    )
    encryption_keys = ListOf(
        Group(EncryptionKey), "The first of these keys encrypts Secrets at rest, and all of them decrypt."
    )


class Secrets(Section):
    """The secrets bundle holds the cluster's CAs, tokens and keys. ``k8s_pki.secrets`` generates it."""

    cluster = Group(ClusterSecrets, optional=True)
    masters = Group(MasterSecrets, optional=True)


SECRETS = Group(Secrets)

"""Declares the pillar keys that say how the API server authenticates and authorizes its clients."""

from __future__ import annotations

from typing import Any

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key, MapOf, Section
from _k8s_formula.pillar.schema.people import Oidc


@t.described("a list of names, or names separated by commas")
def group_names(value: Any) -> list[str]:
    """Return the names of groups, which may contain spaces."""
    if isinstance(value, list) and any("," in name for name in t.lines(value)):
        raise Invalid("has a name with a comma, which the API server would read as two groups")
    return [name.strip() for item in t.lines(value) for name in item.split(",") if name.strip()]


class AnonymousAuth(Section):
    """Requests without credentials."""

    enabled = Key(t.boolean, "The API server accepts requests that have no credentials.", False)


class StaticUser(Section):
    """A user in one of the API server's credential files."""

    name = Key(t.line, "The user has this name. By default it is the key of the entry.")
    uid = Key(t.line, "The user has this ID. By default it is the user's name.")
    groups = Key(group_names, "The user belongs to these groups.", [])


class TokenUser(StaticUser):
    """A user with a static token."""

    token = Key(t.credential, "The user logs in with this token.", required=True, secret=True)


class TokenAuth(Section):
    """Authentication with static tokens."""

    enabled = Key(t.boolean, "The API server accepts the tokens given here and in master:token.", True)
    file = Key(t.path, "The tokens are written to this file.", "/srv/kubernetes/known_tokens.csv")
    user = MapOf(Group(TokenUser), names=t.line)


class PasswordUser(StaticUser):
    """A user with a password."""

    password = Key(t.credential, "The user logs in with this password.", required=True, secret=True)


class BasicAuth(Section):
    """Authentication with passwords."""

    enabled = Key(t.boolean, "Before Kubernetes 1.19, the API server accepts passwords.", True)
    file = Key(t.path, "The passwords are written to this file.", "/srv/kubernetes/basic_auth.csv")
    user = MapOf(Group(PasswordUser), names=t.line)


class CertificateAuth(Section):
    """Authentication with client certificates."""

    enabled = Key(
        t.boolean, "The API server accepts client certificates. Nodes need them, so false is an error.", True
    )
    ca_file = Key(
        t.path, "Client certificates must come from a CA in this file. By default it is the cluster's CA."
    )


class FrontProxyHeaders(Section):
    """The HTTP headers in which the front proxy passes a user on."""

    user = Key(t.line, "The front proxy passes the user's name in this header.", "X-Remote-User")
    group = Key(t.line, "The front proxy passes the user's groups in this header.", "X-Remote-Group")
    extra = Key(
        t.line, "Headers that start with this prefix hold extra attributes of the user.", "X-Remote-Extra-"
    )


class FrontProxy(Section):
    """The API server acts as a front proxy for aggregated APIs, such as that of metrics-server."""

    enabled = Key(
        t.boolean,
        "The API server proxies aggregated APIs. The default is true. If common:trust is mcp, it is true "
        "only if the API server already proxies them, an addon needs it, or ca_file is set.",
    )
    ca_file = Key(t.path, "The front proxy's certificate must come from the CA in this file.")
    client_cert = Key(t.path, "The front proxy presents the certificate in this file.")
    client_key = Key(t.path, "This file holds the private key of the front proxy's certificate.")
    header = Group(FrontProxyHeaders)


class Auth(Section):
    """By default the API server authorizes requests with Node and RBAC, and refuses anonymous ones.

    Example::

        kubernetes:
          master:
            auth:
              mode: Node,RBAC
              token:
                user:
                  deployer:
                    token: replace-with-a-long-random-token
                    groups: [deployers]
    """

    mode = Key(
        t.words,
        "The API server uses these authorization modes. The default is Node,RBAC. If common:trust is mcp, a "
        "master that already runs with AlwaysAllow keeps it.",
    )
    anonymous = Group(AnonymousAuth)
    token = Group(TokenAuth)
    basic = Group(BasicAuth)
    ssl = Group(CertificateAuth)
    proxy = Group(FrontProxy)
    oidc = Group(Oidc, optional=True)


class Admin(Section):
    """The administrator's credentials. MCP models set the password."""

    generation = Key(
        t.integer, "Raise this number to revoke every copy of admin-kube-config.", 1, cluster_wide=True
    )
    username = Key(t.line, "Before Kubernetes 1.19, the administrator can log in with this name.")
    password = Key(
        t.credential, "Before Kubernetes 1.19, the administrator can log in with this password.", secret=True
    )


def _static_token(user: str) -> Key[str | None]:
    return Key(t.credential, f"This token authenticates the user {user}.", secret=True, cluster_wide=True)


class StaticTokens(Section):
    """MCP models give a static token to each of these users. Other pillars need none of them.

    Example::

        kubernetes:
          master:
            token:
              monitoring: replace-with-a-long-random-token
    """

    admin = _static_token("admin")
    kubelet = _static_token("kubelet")
    kube_proxy = _static_token("kube_proxy")
    scheduler = _static_token("system:scheduler")
    controller_manager = _static_token("system:controller_manager")
    dns = _static_token("system:dns")
    logging = _static_token("system:logging")
    monitoring = _static_token("system:monitoring")

"""Declares the pillar keys for single sign-on, and for what people's pods may do."""

from __future__ import annotations

from typing import Any

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, MapOf, Section

security_level = t.one_of("privileged", "baseline", "restricted")
_issuer = t.pattern(r"https://[^\s@?#]+", "must be an https URL without a login, ? or #")
_role = t.pattern(r"[^\s/%]+", "must be the name of a ClusterRole")
_policy_version = t.pattern(r"latest|v1\.(0|[1-9][0-9]*)", "must be latest, or a release such as v1.34")


@t.described("a list of names")
def _labels(value: Any) -> list[str]:
    return [t.dns_label(word) for word in t.words(value)]


class OidcGroup(Section):
    """The members of the provider's group with this name get these roles."""

    cluster_role = Key(_role, "The members have this ClusterRole, such as view, in the whole cluster.")
    namespaces = MapOf(
        Key(_role, "The members have this ClusterRole, such as edit, in this namespace.", required=True),
        names=t.dns_label,
    )


class Oidc(Section):
    """People log in with an ID token from an OpenID Connect provider, which the masters must reach directly.

    Example::

        kubernetes:
          master:
            namespace:
              shop: {enabled: true}
            auth:
              oidc:
                issuer_url: https://login.example.org
                client_id: kubernetes
                username_claim: email
                groups:
                  shop-team:
                    namespaces: {shop: edit}
    """

    issuer_url = Key(_issuer, "The provider has this address, exactly as its tokens name it.", required=True)
    client_id = Key(t.line, "The tokens must be issued to this client.", required=True)
    ca = Key(t.pem, "The provider's certificate comes from this CA. By default the machine's CAs are used.")
    username_claim = Key(t.line, "This claim holds the user's name.", "sub")
    groups_claim = Key(
        t.line,
        "This claim holds the user's groups. An empty text turns groups off.",
        "groups",
        may_be_empty=True,
    )
    prefix = Key(
        t.line,
        "This is put before the names of users and groups, so that none can pose as a built-in one.",
        "oidc:",
        may_be_empty=True,
    )
    required_claims = MapOf(
        Key(t.flag_value, "A token must have this claim with this value.", required=True), names=t.line
    )
    signing_algorithms = Key(
        t.words, "The tokens are signed with one of these algorithms. The default is RS256."
    )
    groups = MapOf(Group(OidcGroup), names=t.line)


@t.described("a list of IP addresses")
def external_addresses(value: Any) -> list[str]:
    """Return the addresses that any Service may have in externalIPs."""
    return sorted({t.machine_address(word) for word in t.words(value)})


class PodSecurityExemptions(Section):
    """Exempt pods are not checked. Pods in kube-system are always exempt."""

    namespaces = Key(_labels, "Pods in these namespaces are exempt.", [])
    usernames = Key(t.lines, "Pods that these users create are exempt.", [])
    runtime_classes = Key(_labels, "Pods with these RuntimeClasses are exempt.", [])


class PodSecurity(Section):
    """These Pod Security Standards apply in every namespace that has no label of its own for them.

    Example::

        kubernetes:
          master:
            pod_security:
              enforce: restricted
              exemptions:
                namespaces: [monitoring]
    """

    enforce = Key(security_level, "A pod that does not meet this level is rejected.", "baseline")
    warn = Key(
        security_level,
        "A pod that does not meet this level causes a warning. The default is the level of enforce.",
    )
    audit = Key(
        security_level,
        "A pod that does not meet this level is noted in the audit log. The default is the level of enforce.",
    )
    version = Key(_policy_version, "The levels are defined as in this release of Kubernetes.", "latest")
    exemptions = Group(PodSecurityExemptions)

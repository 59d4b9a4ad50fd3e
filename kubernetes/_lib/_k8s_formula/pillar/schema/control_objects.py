"""Declares the roles, priority classes, ConfigMaps and Secrets of kubernetes:control."""

from __future__ import annotations

import re
from typing import Any

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key, ListOf, MapOf, Section, Unread

# These become parts of paths, so neither accepts a slash or the names . and ..
entry_name = t.pattern(r"\w[-\w.:@]{0,199}", "must be a name of up to 200 letters, digits and - _ . : @")
data_key = t.pattern(
    r"(?a)(?!\.\.|\.$)[-\w.]{1,200}", "must be a name of up to 200 letters, digits and - _ ."
)
_rule = t.fields(
    apiGroups=t.lines, resources=t.lines, resourceNames=t.lines, nonResourceURLs=t.lines, verbs=t.lines
)


@t.described("text")
def scalar(value: Any) -> str:
    """Return text. An unquoted true or false is taken as that word."""
    return str(value).lower() if isinstance(value, bool) else t.text(value)


@t.described("text")
def _secret_text(value: Any) -> str:
    t.credential(value)  # refuses a number, which YAML may have changed
    return t.text(value)


@t.described("a whole number up to 1000000000")
def _priority(value: Any) -> int:
    word = t.line(value)
    if not re.fullmatch("-?[0-9]{1,10}", word) or not -(2**31) <= int(word) <= 10**9:
        raise Invalid("must be a whole number from -2147483648 to 1000000000")
    return int(word)


def enabled_unless_mcp(effect: str) -> Key[bool | None]:
    """Declare an `enabled` key whose default is true, except in an MCP model."""
    return Key(t.boolean, f"{effect} if this is true. The default is true, but false in an MCP model.")


class Subject(Section):
    kind = Key(t.one_of("User", "Group", "ServiceAccount"), "The subject is of this kind.", required=True)
    name = Key(t.line, "The subject has this name. The default is the entry's key.")
    namespace = Key(
        t.dns_label, "A service account is in this namespace. The default is the binding's namespace."
    )


class RoleBinding(Section):
    name = Key(entry_name, "The binding has this name. The default is the entry's key.")
    kind = Key(
        t.one_of("RoleBinding", "ClusterRoleBinding"),
        "The binding is of this kind. With a namespace, it is always a RoleBinding.",
    )
    namespace = Key(t.dns_label, "The binding goes in this namespace. The default is the role's namespace.")
    subject = MapOf(
        Group(Subject), "The binding grants the role to these users, groups and service accounts."
    )


class RbacRole(Section):
    """Each entry gives a Role or ClusterRole, and its bindings.

    An entry without ``rules`` only binds a role that already exists, such as ``view``.

    Example::

        kubernetes:
          master:
            enabled: true
          control:
            role:
              reader:
                namespace: default
                rules:
                  - {apiGroups: [''], resources: [pods], verbs: [get, list]}
                binding:
                  readers:
                    subject:
                      ada: {kind: User}
    """

    enabled = Key(
        t.boolean,
        "If this is false, the bindings are deleted, and so is the role if the entry has rules.",
        True,
    )
    name = Key(entry_name, "The role has this name. The default is the entry's key.")
    kind = Key(
        t.one_of("Role", "ClusterRole"), "The role is of this kind. With a namespace, it is always a Role."
    )
    namespace = Key(t.dns_label, "The role goes in this namespace.")
    rules = ListOf(Key(_rule, "The role allows what these rules list."))
    binding = MapOf(Group(RoleBinding), names=entry_name)


class PriorityClass(Section):
    """Each entry gives a PriorityClass, which is applied on Kubernetes 1.11 and later.

    Example::

        kubernetes:
          master:
            enabled: true
          control:
            priorityclass:
              urgent:
                priority_value: 1000
                description: For pods that serve customers
    """

    name = Key(t.dns_name, "The class has this name. The default is the entry's key.")
    priority_value = Key(_priority, "Pods of the class have this priority.", required=True)
    is_default = Key(t.boolean, "If this is true, pods that name no class get this one.", False)
    description = Key(t.text, "This text says what the class is for. The default is its name.")


class Namespaced(Section):
    """These keys are common to all entries whose objects go in a namespace."""

    namespace = Key(t.dns_label, "The entry's objects go in this namespace.", "default")
    create = Key(
        t.boolean,
        "If this is true, the objects are applied to the cluster. Otherwise, only their files are written.",
        False,
    )
    apiVersion = Unread("The API version follows from the Kubernetes release.")


class ConfigMap(Namespaced):
    """Each entry gives a ConfigMap named ``<entry's key>-<version>``.

    Example::

        kubernetes:
          master:
            enabled: true
          control:
            configmap:
              settings:
                create: true
                data:
                  shop.conf: |
                    colour = green
    """

    enabled = Key(t.boolean, "If this is false, the entry gives no ConfigMap.", True)
    version = Key(t.dns_name, "This is added to the ConfigMap's name, after a hyphen.", "1")
    data = MapOf(
        Key(scalar, "The ConfigMap holds this text under this key.", "", secret=True), names=data_key
    )
    pillar = Key(
        t.mapping,
        "For each formula in this map, the files in its meta/config.yml are rendered with the map as their "
        "pillar, and added to the ConfigMap.",
        {},
        secret=True,
    )
    grains = Key(t.mapping, "The files of other formulas are rendered with these grains.", {}, secret=True)


class SecretData(Section):
    type = Key(t.line, "If this is ssl, tls_crt_file and tls_key_file are required.")
    secrets = MapOf(
        Key(
            _secret_text,
            "The Secret holds this text under this key. Do not encode it in base64.",
            "",
            secret=True,
        ),
        names=data_key,
    )
    ca_crt_file = Key(t.path, "The Secret holds this file of the minion as ca.crt.")
    tls_crt_file = Key(t.path, "The Secret holds this file of the minion as tls.crt.")
    tls_key_file = Key(t.path, "The Secret holds this file of the minion as tls.key.")


class Secret(Namespaced):
    """Each entry gives a Secret of the type Opaque, with values from the pillar or files from the minion.

    Example::

        kubernetes:
          master:
            enabled: true
          control:
            secret:
              login:
                create: true
                data:
                  secrets:
                    password: change-me
    """

    enabled = enabled_unless_mcp("The entry gives a Secret")
    data = Group(SecretData)

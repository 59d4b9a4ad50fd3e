"""Issues a short-lived client certificate for a person."""

from __future__ import annotations

import os
import tempfile
import urllib.parse
from typing import Any

from _k8s_formula.base import trust
from _k8s_formula.core import disk, durations, formats, kubeconfigs
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Certificate
from _k8s_formula.host import pki
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.findings import Invalid
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.authentication import group_names

DIRECTORY = "/root/kubeconfigs"
_LONGEST_DAYS = 30
_LONGEST_NAME_BYTES = 64


def write(node: Node, user: Any, groups: Any, ttl: Any) -> str:
    """Write a kubeconfig with a new key and certificate, and return its path."""
    source = trust.source(node)
    if not (node.is_master and source.signing_key and os.path.exists(source.signing_key)):
        raise Refused("Run this on a master that holds the CA's key, which it does with common:trust: own.")
    name, lifetime = _read("user", t.line, user), _read("ttl", t.period, ttl)
    names = [] if groups is None else _read("groups", group_names, groups)
    if durations.seconds(lifetime) > _LONGEST_DAYS * 86400:
        raise Refused(f"ttl must be {_LONGEST_DAYS} days at most, because a certificate cannot be revoked.")
    # The formula and kubeadm bind these to roles that no person should get by accident.
    reserved = {"kubeadm:cluster-admins", *(subject for *_, subject in source.role_bindings)}
    for each in (name, *names):
        if each.lower().startswith("system:") or each in reserved:
            raise Refused(f"{each} is an identity of Kubernetes itself, and is never issued.")
        if not 0 < len(each.encode()) <= _LONGEST_NAME_BYTES:
            raise Refused(f"The name of a user or a group must have from 1 to {_LONGEST_NAME_BYTES} bytes.")
    with tempfile.TemporaryDirectory() as folder:
        ca = source.signing_key[: -len(".key")]
        pki.issue(Certificate(f"{folder}/user", ca, name, sorted(set(names)), lifetime=lifetime))
        login = kubeconfigs.certificate(f"{folder}/user")
        config = kubeconfigs.embedded(
            kubeconfigs.build(node.common.cluster_name, node.outside_api_url, node.ca_file, name, login)
        )
    path = f"{DIRECTORY}/{urllib.parse.quote(name, safe='@')}.kubeconfig"
    disk.write(path, formats.as_yaml(config)[len(formats.HEADER) :])
    return path


def _read(argument: str, kind: Any, value: Any) -> Any:
    try:
        return kind(value)
    except Invalid as cause:
        raise Refused(f"{argument} {cause}.") from None

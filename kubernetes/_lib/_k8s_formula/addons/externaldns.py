"""Defines the addon externaldns, which publishes the names of Services and Ingresses in a DNS zone."""

from __future__ import annotations

import hashlib
import re

from _k8s_formula.addons import coredns_etcd
from _k8s_formula.addons.framework import build
from _k8s_formula.addons.framework.addon import Addon, AddonSection
from _k8s_formula.addons.framework.images import Image
from _k8s_formula.api.completion import KEEPS_FLAG
from _k8s_formula.core.paths import ADDONS
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, MapOf, Section
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import (
    ExternalDns,
    namespace_key,
)

IMAGE = Image(
    "docker.io/mirantis/external-dns:v0.5.9",
    since={
        16: "registry.k8s.io/external-dns/external-dns:v0.9.0",
        21: "registry.k8s.io/external-dns/external-dns:v0.22.0",
    },
    needs={22: (0, 10), 33: (0, 18)},
)

_variable_name = t.pattern("[A-Za-z_][A-Za-z0-9_]*", "must be the name of an environment variable")


def _variables(meaning: str) -> MapOf[str, str | None]:
    value = Key(t.line_or_switch, meaning, secret=True)
    return MapOf(value, names=_variable_name, kinds={"(?i).*(password|secret|token|key).*": t.credential})


class GoogleOptions(Section):
    project = Key(t.line, "The zone is in this Google Cloud project.")
    key = Key(t.credential, "ExternalDNS logs in with this service account key, as JSON text.", secret=True)


class Settings(AddonSection, ExternalDns):
    """ExternalDNS publishes the names of Services and Ingresses, through CoreDNS or a cloud's DNS service.

    Example::

        kubernetes:
          common:
            addons:
              externaldns:
                enabled: true
                domain: apps.example.org
    """

    branch = "common:addons:externaldns"

    namespace = namespace_key()
    policy = Key(
        t.one_of("sync", "upsert-only"),
        "With sync, ExternalDNS also deletes its records. With upsert-only, it never does.",
        "sync",
    )
    owner = Key(
        t.line,
        "This name marks the cluster's records in a shared zone. By default, a running ExternalDNS keeps its "
        "owner, and a new one gets a name that no other cluster has.",
    )
    internal_services = Key(
        t.boolean, "ExternalDNS also publishes ClusterIP Services. By default it does only in an MCP model."
    )
    aws_options = _variables("The provider aws gets this environment variable, such as AWS_ACCESS_KEY_ID.")
    designate_os_options = _variables(
        "The provider designate gets this environment variable, such as OS_AUTH_URL."
    )
    google_options = Group(GoogleOptions)
    webhook_image = Key(t.image, "The Designate webhook runs this image. ExternalDNS needs it from 0.17 on.")


def _needs_webhook(node: Node) -> bool:
    settings = Settings.of(node)
    return settings.provider == "designate" and IMAGE.version(node, settings.image) >= (0, 17)


def _lacks_webhook(node: Node) -> bool:
    return _needs_webhook(node) and not Settings.of(node).webhook_image


def _default_owner(node: Node) -> str:
    """With another owner, ExternalDNS would abandon its records. So the running one counts, by KEEPS_FLAG."""
    written = "\n".join(node.facts.read(path) or "" for path in node.facts.glob(f"{ADDONS}/externaldns/*"))
    if found := re.search(r"(?m)--txt-owner-id=([-\w.]+)['\"]?$", written):
        return found[1]
    bundle, common = node.secrets.cluster, node.common
    traits = bundle.ca_crt if bundle else f"{common.cluster_domain} {node.pool.apiserver.host} {node.masters}"
    return f"k8s-{hashlib.sha256(f'{common.cluster_name} {traits}'.encode()).hexdigest()[:12]}"


def _arguments(node: Node) -> list[str]:
    settings = Settings.of(node)
    provider = settings.provider
    internal = settings.internal_services
    if internal is None:
        internal = node.conventions.externaldns_publishes_internal_services
    zone = coredns_etcd.zone(node) if provider == "coredns" else settings.domain or node.common.cluster_domain
    # Version 0.22 changed the default prefix, and would delete the records of Services annotated before.
    has_new_prefix = IMAGE.version(node, settings.image) >= (0, 22)
    flags = {
        "provider": "webhook" if _needs_webhook(node) else provider,
        "domain-filter": zone,
        "policy": settings.policy,
        "registry": "txt",
        "google-project": settings.google_options.project if provider == "google" else None,
        "annotation-prefix": "external-dns.alpha.kubernetes.io/" if has_new_prefix else None,
        "txt-owner-id": settings.owner or _default_owner(node),
    }
    return [
        "--source=service",
        "--source=ingress",
        *(["--publish-internal-services"] if internal else []),
        *build.arguments({flag: value for flag, value in flags.items() if value}),
    ]


def _values(node: Node) -> dict[str, object]:
    settings = Settings.of(node)
    provider = settings.provider
    variables = {"aws": settings.aws_options, "designate": settings.designate_os_options}.get(provider, {})
    return {
        "image": IMAGE.default(node),
        "arguments": _arguments(node),
        "etcd_url": coredns_etcd.url(node) if provider == "coredns" else None,
        "certificate": coredns_etcd.certificate(node) if provider == "coredns" else None,
        "annotations": {} if settings.owner else {KEEPS_FLAG: "--txt-owner-id"},
        "variables": {name.upper(): value for name, value in variables.items() if value is not None},
        "google_key": settings.google_options.key if provider == "google" else None,
        "webhook_image": settings.webhook_image if _needs_webhook(node) else None,
    }


def _check(node: Node) -> None:
    settings, key, warn = Settings.of(node), Settings.branch, node.findings.warn
    if not settings.enabled:
        return
    IMAGE.warn_if_outdated(node, f"{key}:image", settings.image)
    if _lacks_webhook(node):
        cause = "from 0.17 on it reaches Designate through a webhook"
        warn(f"{key}:webhook_image", f"is unset, so ExternalDNS is not deployed: {cause}")
    if settings.provider == "google" and not settings.google_options.project:
        warn(f"{key}:google_options:project", "is unset, which works only inside Google Cloud")
    if settings.provider == "coredns" and not coredns_etcd.is_enabled(node):
        cause = "is coredns, but ExternalDNS has nowhere to write while coredns:etcd:enabled is false"
        warn(f"{key}:provider", cause)


ADDON = Addon(
    "externaldns",
    keys=Settings.declaration(),
    enabled=lambda node: Settings.of(node).enabled and not _lacks_webhook(node),
    settings=Settings.of,
    templates=lambda node: ["externaldns.yaml"],
    values=_values,
    check_on_masters=_check,
    level="baseline",
)

"""Defines the addon coredns-etcd, which stores the records that ExternalDNS writes for CoreDNS."""

from __future__ import annotations

import hashlib
import ipaddress

from _k8s_formula.addons.framework import build, cluster_dns
from _k8s_formula.addons.framework.addon import Addon, AddonSection
from _k8s_formula.addons.framework.images import Image
from _k8s_formula.api.completion import CERTIFICATE_FOR
from _k8s_formula.core.addresses import endpoint, nth
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import (
    Resources,
    ResourcesGroup,
    quantity,
)

IMAGE = Image("registry.k8s.io/etcd:3.6.5-0")
OPERATOR_IMAGE = Image("quay.io/coreos/etcd-operator:v0.9.3")
OPERATOR_HELPER_IMAGE = Image("docker.io/library/busybox:1.28.0-glibc")

_PORT = 2379
_ADDRESS_INDEX = 15


class Settings(AddonSection):
    """ExternalDNS writes DNS records to this small etcd, and CoreDNS reads them. It is placed like CoreDNS.

    Example::

        kubernetes:
          common:
            addons:
              coredns:
                etcd:
                  enabled: true
                  storage_class: fast
    """

    branch = "common:addons:coredns:etcd"

    enabled = Key(t.boolean, "The formula deploys this etcd. By default it does if ExternalDNS needs it.")
    client_address = Key(
        t.address, "Its Service has this address. The default is the fifteenth of the Service range."
    )
    image = Key(t.image, "etcd runs this image. If it is set, no release uses etcd-operator.")
    resources = ResourcesGroup(Resources)
    storage_class = Key(t.dns_name, "The data is on a volume of this class. Without one, it is in host_path.")
    size = Key(quantity, "That volume has this size.", "1Gi")
    host_path = Key(t.path, "The data is in this directory of the pod's node.", "/var/lib/coredns-etcd")
    operator_image = Key(t.image, "Before 1.16, etcd-operator runs this image.")
    base_image = Key(
        t.image, "etcd-operator starts this image. Give it without a tag.", "quay.io/coreos/etcd"
    )
    version = Key(t.version, "etcd-operator starts this version of etcd.", "3.3.12")


def is_enabled(node: Node) -> bool:
    """Return whether this etcd is deployed."""
    wanted, externaldns = Settings.of(node).enabled, node.addons.externaldns
    return externaldns.enabled and externaldns.provider == "coredns" if wanted is None else wanted


def url(node: Node) -> str:
    """Return the URL at which CoreDNS and ExternalDNS reach this etcd."""
    return f"{'https' if certificate(node) else 'http'}://{endpoint(_address(node), _PORT)}"


def certificate(node: Node) -> dict[str, object] | None:
    """Return the metadata of the Secret with etcd's TLS certificate, or None if etcd runs without TLS.

    etcd and its clients hold the same certificate. Another address gives another Secret, and so new pods.
    """
    if not is_enabled(node) or _uses_operator(node):
        return None
    name = f"coredns-etcd-{hashlib.sha256(_address(node).encode()).hexdigest()[:8]}"
    return {"name": name, "annotations": {CERTIFICATE_FOR: _address(node)}}


def zone(node: Node) -> str:
    """Return the DNS zone whose records are in this etcd."""
    return node.addons.externaldns.domain or node.common.cluster_domain or node.dns_domain


def _address(node: Node) -> str:
    return Settings.of(node).client_address or nth(node.service_ranges[0], _ADDRESS_INDEX)


def _uses_operator(node: Node) -> bool:
    return node.release.has("mcp era") and not Settings.of(node).image


def _settings(node: Node) -> dict[str, object]:
    """Return CoreDNS's namespace and placement, with the image and resources of etcd or its operator."""
    etcd = Settings.of(node)
    shared = {
        key: value for key, value in node.addons.coredns.items() if key not in ("replicas", "resources")
    }
    if _uses_operator(node):
        return {**shared, "image": etcd.operator_image}
    return {**shared, "image": etcd.image, "resources": etcd.resources}


def _values(node: Node) -> dict[str, object]:
    etcd = Settings.of(node)
    return {
        "etcd": etcd,
        "address": _address(node),
        "url": url(node),
        "certificate": certificate(node),
        "any_address": "[::]" if ":" in _address(node) else "0.0.0.0",
        "image": (OPERATOR_IMAGE if _uses_operator(node) else IMAGE).default(node),
        "resources": build.resources(etcd.resources),
        **(_operator_values(node) if _uses_operator(node) else {}),
    }


def _operator_values(node: Node) -> dict[str, object]:
    etcd = Settings.of(node)
    is_old = OPERATOR_IMAGE.version(node, etcd.operator_image) < (0, 7)
    pulled = node.image(f"{etcd.base_image}:v{etcd.version}")  # The operator adds this tag.
    return {
        "repository_field": "baseImage" if is_old else "repository",
        "repository": pulled.rpartition(":")[0],
        "helper_image": node.image(OPERATOR_HELPER_IMAGE.default(node)),
    }


def _check(node: Node) -> None:
    if not is_enabled(node):
        return
    address, warn = ipaddress.ip_address(_address(node)), node.findings.warn
    ranges = [ipaddress.ip_network(item) for item in node.service_ranges]
    inside = any(address in item and item[0] != address != item[-1] for item in ranges)
    if not inside or str(address) in (node.dns_address, node.api_service_address):
        cause = f"{address} must be a free address inside {', '.join(node.service_ranges)}"
        node.findings.error(f"{Settings.branch}:client_address", cause)
    if Settings.of(node).operator_image and not _uses_operator(node):
        cause = "is not used: etcd-operator is archived, so etcd runs without it"
        warn(f"{Settings.branch}:operator_image", cause)
    if _uses_operator(node):
        cause = "is unset, so etcd-operator runs an etcd to which any pod can write"
        advice = f"for one that needs a client certificate, set it to an image such as {IMAGE.default(node)}"
        warn(f"{Settings.branch}:image", f"{cause}; {advice}")
    if not cluster_dns.is_coredns(node):
        warn("common:addons:coredns:enabled", "is off, so nothing serves the records in its etcd")


ADDON = Addon(
    "coredns-etcd",
    keys=Settings.declaration(),
    enabled=is_enabled,
    settings=_settings,
    templates=lambda node: ["operator.yaml" if _uses_operator(node) else "etcd.yaml"],
    values=_values,
    check_on_masters=_check,
)

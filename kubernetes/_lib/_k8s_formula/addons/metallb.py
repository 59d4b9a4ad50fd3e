"""Defines the addon metallb, which gives addresses to Services of the type LoadBalancer."""

from __future__ import annotations

import ipaddress
import re
from typing import Any

from _k8s_formula.addons.framework import images
from _k8s_formula.addons.framework.addon import Addon, AddonSection, Pin, pinned
from _k8s_formula.addons.framework.images import Image
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, Section
from _k8s_formula.pillar.findings import Invalid
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import (
    PodSettings,
    PublishedManifest,
    enabled_key,
    namespace_key,
)

# These are for the formula's own manifest, which is used where no pinned one is.
CONTROLLER_IMAGE = Image("docker.io/metallb/controller:v0.7.3")
SPEAKER_IMAGE = Image("docker.io/metallb/speaker:v0.7.3")

_NAMESPACE = "metallb-system"
_URL = "https://raw.githubusercontent.com/metallb/metallb/v{}/config/manifests/metallb-native.yaml"
_PINS_SINCE = {
    22: Pin(
        _URL.format("0.13.12"),
        "sha256=a5e3b65e073ba8236cc36c283fb33260e764977c7e460d6a462347ccaa91683d",
        _NAMESPACE,
    ),
    30: Pin(
        _URL.format("0.16.1"),
        "sha256=bf25feebb7582ca7df845efd52ffbc2960d6cbf4cfc972f47fded9f788b67f0b",
        _NAMESPACE,
    ),
}


@t.described("a list of address ranges such as 192.0.2.0/28 or 192.0.2.200-192.0.2.220")
def address_pool(value: Any) -> list[str]:
    """Return address ranges, each in CIDR notation or as FIRST-LAST."""
    pools = []
    for word in t.words([t.line(item).replace(" - ", "-") for item in t.listed(value)]):
        if "-" not in word:
            pools.append(t.cidr(word) if "/" in word else str(ipaddress.ip_network(t.address(word))))
            continue
        first, last = (ipaddress.ip_address(t.address(end)) for end in word.split("-", 1))
        if first.version != last.version or int(first) > int(last):
            raise Invalid("must run from a lower to a higher address of one family")
        pools.append(f"{first}-{last}")
    return pools


class Peer(Section):
    """With the protocol bgp, MetalLB announces its addresses to this router."""

    peer_address = Key(t.address, "The router has this address.", required=True, key="peer-address")
    peer_asn = Key(t.as_number, "The router has this AS number.", 64512, key="peer-asn")
    my_asn = Key(t.as_number, "The cluster has this AS number.", 64512, key="my-asn")


class Settings(AddonSection, PodSettings):
    """MetalLB gives addresses to Services of the type LoadBalancer, in a cluster that has no cloud to do so.

    Example::

        kubernetes:
          common:
            addons:
              metallb:
                enabled: true
                addresses: [198.51.100.200-198.51.100.220]
    """

    branch = "common:addons:metallb"

    enabled = enabled_key("MetalLB")
    namespace = namespace_key(_NAMESPACE)
    manifest = Group(PublishedManifest)
    addresses = Key(address_pool, "Services get their addresses from these ranges.", [])
    protocol = Key(t.one_of("layer2", "bgp"), "MetalLB announces the addresses with this protocol.", "layer2")
    peers = ListOf(Group(Peer))
    controller_image = Key(t.image, "The controller runs this image, unless image is set.")
    speaker_image = Key(t.image, "The speaker on each node runs this image.")

    @property
    def given_image(self) -> str | None:
        return self.image or self.controller_image


def _pin(node: Node) -> Pin | None:
    """Return None for a MetalLB before 0.13, which reads a ConfigMap and uses the formula's own manifest."""
    settings, default = Settings.of(node), images.for_release(node, _PINS_SINCE)
    version = images.version_in(settings.given_image)
    if not settings.manifest.source and (not default or (version and version < (0, 13))):
        return None
    return pinned(settings.manifest, default or Pin("", None, _NAMESPACE))


def _values(node: Node) -> dict[str, object]:
    settings = Settings.of(node)
    peers = settings.peers if settings.protocol == "bgp" else []
    pool = {"name": "default", "protocol": settings.protocol, "addresses": settings.addresses}
    return {
        "controller_image": CONTROLLER_IMAGE.default(node),
        "speaker_image": SPEAKER_IMAGE.default(node),
        # A peer is named by its address, so that removing one leaves the sessions of the others alone.
        "peers": {"peer-" + re.sub("[.:]", "-", peer.peer_address).strip("-"): peer for peer in peers},
        "config": {"peers": peers, "address-pools": [pool] if settings.addresses else []},
    }


def _images(node: Node) -> dict[str, str | None]:
    return {"controller": Settings.of(node).given_image, "speaker": Settings.of(node).speaker_image}


def _without_ca_bundles(node: Node, objects: list[Object]) -> list[Object]:
    """Remove the placeholder CA certificates, which would overwrite the ones that the controller sets."""
    for item in objects:
        if item["kind"] == "CustomResourceDefinition":
            webhook = item["spec"].get("conversion", {}).get("webhook", {})
            webhook.get("clientConfig", {}).pop("caBundle", None)
    return objects


def _overlap(*ranges: str) -> bool:
    """Return whether the ranges share an address. Each is an address, a CIDR or FIRST-LAST."""
    ends = [[ipaddress.ip_network(end) for end in each.split("-")] for each in ranges]
    one_family = len({each[0].version for each in ends}) == 1
    return one_family and max(int(each[0][0]) for each in ends) <= min(int(each[-1][-1]) for each in ends)


def _check(node: Node) -> None:
    settings, key, warn = Settings.of(node), Settings.branch, node.findings.warn
    if not node.is_master:
        return
    if not settings.addresses:
        warn(f"{key}:addresses", "is empty, so no Service gets an address until you add a range")
    if (settings.protocol == "bgp") != bool(settings.peers):
        warn(f"{key}:peers", "no BGP session starts unless peers is set and protocol is bgp; set both")
    taken = dict.fromkeys(
        (*pod_networks.known_pod_ranges(node), *node.service_ranges), "a range for pods or Services"
    )
    taken.update({address: f"the master {name}" for name, address in node.masters.items()})
    for pool in settings.addresses:
        for other in (other for other in taken if _overlap(pool, other)):
            node.report_conflict(f"{key}:addresses", f"{pool} overlaps {other}, {taken[other]}")
        taken[pool] = "another range in this list"
    if not _pin(node) and (images.version_in(settings.given_image) or ()) >= (0, 13):
        cause = (
            "is unset, and the formula has no manifest of this MetalLB version for this Kubernetes release"
        )
        warn(f"{key}:manifest:source", cause)


ADDON = Addon(
    "metallb",
    keys=Settings.declaration(),
    enabled=lambda node: Settings.of(node).enabled,
    settings=Settings.of,
    pin=_pin,
    adapt=_without_ca_bundles,
    templates=lambda node: ["pools.yaml" if _pin(node) else "before-0.13.yaml"],
    values=_values,
    images=_images,
    main="controller",
    check=_check,
)

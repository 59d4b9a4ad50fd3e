"""Decides which node holds a pod CIDR that several claim. A kubelet may register with any."""

from __future__ import annotations

import bisect
import functools
import ipaddress
from typing import Iterable, Mapping, NamedTuple

from _k8s_formula.core.parts import Object


class Claim(NamedTuple):
    """When a Node was created, and its pod CIDRs."""

    created: str
    cidrs: tuple[str, ...]


def claim(node: Object) -> Claim:
    """Return what a Node object claims. The API server sets the time, and lets nobody change a CIDR."""
    spec = node.get("spec", {})
    cidrs = spec.get("podCIDRs") or ([spec["podCIDR"]] if spec.get("podCIDR") else [])
    return Claim(node.get("metadata", {}).get("creationTimestamp") or "", tuple(cidrs))


def clashes(claims: Mapping[str, Claim]) -> dict[str, str]:
    """Return each node that has a CIDR which overlaps that of an older node, with the name of that node."""
    held: list[tuple[tuple[int, int], tuple[int, int], str]] = []  # sorted, and with no overlaps
    found = {}
    for name in sorted(claims, key=lambda name: (claims[name].created, name)):
        spans = list(filter(None, map(_span, claims[name].cidrs)))
        for first, last in spans:
            at = bisect.bisect(held, (first, last, name))
            for other_first, other_last, holder in held[max(at - 1, 0) : at + 1]:
                if other_first <= last and first <= other_last:
                    found[name] = holder
        for span in () if name in found else spans:
            bisect.insort(held, (*span, name))
    return found


def problems(nodes: Iterable[Object]) -> list[str]:
    """Return a message for each Node that clashes with an older one."""
    claims = {node["metadata"]["name"]: claim(node) for node in nodes}
    return [
        f"the pod CIDR {','.join(claims[name].cidrs)} of the node {name} overlaps that of the older node "
        f"{holder}; run `kubectl delete node {name}`, and let its kubelet register without a pod CIDR"
        for name, holder in clashes(claims).items()
    ]


@functools.lru_cache(maxsize=16384)
def _span(cidr: str) -> tuple[tuple[int, int], tuple[int, int]] | None:
    """Return the first and the last address, each after its family."""
    try:
        network = ipaddress.ip_network(cidr, strict=False)
    except ValueError:
        return None
    return (network.version, int(network[0])), (network.version, int(network[-1]))

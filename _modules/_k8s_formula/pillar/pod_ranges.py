"""The range of pod addresses, which each network states in a place of its own."""

from __future__ import annotations

import contextlib
import json
from typing import Any, Callable

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid

CALICO_POOL = "etcd:server:setup:calico:value"

Foreign = Callable[[str], Any]


def stated(network: Any, foreign: Foreign) -> list[str]:
    """The cluster's pod range, where the pillar has one. flannel's comes first, as nodes get parts of it."""
    if network.flannel.enabled:
        return list(network.flannel.private_ip_range or network.pod_addresses or [])
    if network.pod_addresses or network.bridge.enabled:
        return list(network.pod_addresses or [])
    if network.opencontrail.enabled:
        return of_opencontrail(network)
    return of_calico(network, foreign) if network.calico.enabled else []


def of_opencontrail(network: Any) -> list[str]:
    contrail = network.opencontrail
    key = "private_ip_range" if contrail.version.startswith("3") else "pod_subnets"
    if key not in contrail.given and network.pod_addresses:
        return list(network.pod_addresses)
    return [contrail[key]] if contrail[key] else []


def of_calico(network: Any, foreign: Foreign) -> list[str]:
    try:
        return list(network.pod_addresses or t.cidrs(calico_pool(foreign).get("cidr")))
    except Invalid:
        return []


def calico_pool(foreign: Foreign) -> dict[str, Any]:
    """MCP states it as JSON in the etcd formula's pillar, which only masters have."""
    pool = foreign(CALICO_POOL)
    with contextlib.suppress(ValueError):
        pool = json.loads(pool) if isinstance(pool, str) else pool
    return pool if isinstance(pool, dict) else {}

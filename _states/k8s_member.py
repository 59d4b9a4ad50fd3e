"""States for a master's membership of etcd. One runs before etcd starts, and one after."""

from __future__ import annotations

from typing import Any

__salt__: dict[str, Any]
__opts__: dict[str, Any]
__running__: dict[str, Any]


def admitted(name: str) -> dict[str, Any]:
    """Ensure that etcd may start: it has data, joins a cluster as a learner, or starts the only cluster."""
    pending = [done.get("name") for done in __running__.values() if done["result"] is None]
    unchanged = all(done["result"] and not done["changes"] for done in __running__.values())
    return {"name": name, **__salt__["k8s_sls.call"]("member.admitted", pending, __opts__["test"], unchanged)}


def voting(name: str) -> dict[str, Any]:
    """Ensure that the member has caught up, and is a voting member at its present address."""
    return {"name": name, **__salt__["k8s_sls.call"]("member.voting", __opts__["test"])}

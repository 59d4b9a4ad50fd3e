"""The states that run the steps of an operation on a node, and that of kubernetes.clean."""

from __future__ import annotations

from typing import Any

__salt__: dict[str, Any]
__opts__: dict[str, Any]
__running__: dict[str, Any]


def step(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Run one step of an operation. The step is told which states have changed or failed so far."""
    before = [
        {
            "name": str(done.get("name")),
            "failed": done["result"] is False,
            "tag": tag,
            "restart": _restart(tag, done),
        }
        for tag, done in __running__.items()
        if done["changes"] or done["result"] is not True
    ]
    result = __salt__["k8s_sls.call"]("steps.run", name, arguments, before, bool(__opts__["test"]))
    return {"name": name, **result}


def cleaned(name: str, options: Any) -> dict[str, Any]:
    """Ensure that nothing of Kubernetes is left on this node."""
    return {**step("removal.clean", {"options": options}), "name": name}


def _restart(tag: str, done: dict[str, Any]) -> str | None:
    """Say why a state starts or restarts a unit, or return None if it does not."""
    if not tag.endswith("_|-running") or done["changes"].get("service") not in ("started", "restarted"):
        return None
    cause = done["changes"].get("because of")
    return f"for {cause}" if cause else "after it has stopped"

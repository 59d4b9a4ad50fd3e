"""The states of the orchestrations, and of kubernetes.clean."""

from __future__ import annotations

from typing import Any

__salt__: dict[str, Any]
__opts__: dict[str, Any]
__running__: dict[str, Any]


def step(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Run one step of an orchestration. The step is told which states have changed or failed so far."""
    before = [
        {"name": str(done.get("name")), "failed": done["result"] is False, "tag": tag}
        for tag, done in __running__.items()
        if done["changes"] or done["result"] is not True
    ]
    return {"name": name, **__salt__["k8s_steps.run"](name, arguments, before, bool(__opts__["test"]))}


def cleaned(name: str, options: Any) -> dict[str, Any]:
    """Ensure that nothing of Kubernetes is left on this node."""
    return {**step("cleaned", {"options": options}), "name": name}

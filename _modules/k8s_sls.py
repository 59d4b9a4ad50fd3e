"""What the sls files ask while they render. It is one module because a minion's first run finds only one.

Nothing secret is returned: Salt logs and caches rendered states.
"""

from __future__ import annotations

import re
from typing import Any

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.base import runtime
from _k8s_formula.components import plan
from _k8s_formula.core import formats

__context__: dict[str, Any]


@minion.command
def node(saltenv: str = "base", synced: bool = False) -> dict[str, bool]:
    """The node's roles. It has none while the pillar has errors, so that nothing but the check runs."""
    minion.use_environment(saltenv)
    __context__["k8s.synced"] = synced or __context__.get("k8s.synced", False)
    settings = minion.node()
    valid = not settings.findings.errors
    return {
        "just_synced": __context__["k8s.synced"],
        "master": valid and settings.is_master,
        "pool": valid and settings.is_pool,
        "services": valid and settings.is_node and not settings.facts.noservices,
    }


@minion.command
def states(name: str, after: list[Any]) -> str:
    """The text of a part's states; none if this node lacks the part."""
    found = part(name)
    template = "salt://kubernetes/part.jinja"
    return minion.files().render(template, name=name, after=after, part=found) if found else ""


@minion.command
def part(name: str) -> dict[str, Any] | None:
    """The names of a part's things, or None if this node lacks the part."""
    if not plan.applies(minion.node(), name):
        return None
    found = plan.in_this_job(name)
    return {
        "packages": [dict([item.split("=", 1)]) if "=" in item else item for item in found.packages],
        "kernel_modules": found.kernel_modules,
        "sysctls": found.sysctls,
        "downloads": bool(found.downloads),
        "files": [
            {
                **file._asdict(),
                "id": re.sub(r"[^-\w./]", "_", file.path),
                "contents": None if file.secret else formats.inline(file.contents),
            }
            for file in found.files
            if not file.bulk
        ],
        "bulk": any(file.bulk for file in found.files),
        "links": [link._asdict() for link in found.links],
        "certificates": [f"{certificate.base}.crt" for certificate in found.certificates],
        "units": [unit.name for unit in found.units],
        "objects": [objects.name for objects in found.objects],
        "problems": found.problems and formats.inline("\n".join(found.problems)),
    }


@minion.command
def image_pulls() -> list[dict[str, Any]]:
    """The commands for pool:images."""
    return runtime.image_pulls(minion.node())

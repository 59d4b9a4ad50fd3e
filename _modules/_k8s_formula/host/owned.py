"""Records the files and units that each part put on the node, and removes those that leave the part."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import Iterable

from _k8s_formula.core import disk
from _k8s_formula.core.parts import Part
from _k8s_formula.core.paths import ADDONS, STATE
from _k8s_formula.host import systemd


def leftovers(name: str, part: Part, *, services: bool) -> dict[str, str]:
    """Return what `prune` would do: "stopped" by the name of a unit, and "removed" by path."""
    before, now = _recorded(name), _contents(part)
    units = {unit: "stopped" for unit in before["units"] if services and unit not in now["units"]}
    gone = set(before["paths"]) - set(now["paths"])
    return {**units, **{path: "removed" for path in sorted(gone) if os.path.lexists(path)}}


def prune(name: str, part: Part, *, services: bool) -> None:
    """Stop the units and remove the paths that have left a part, and update the part's record.

    Without `services` no unit is stopped. The units stay in the record, so that a later run stops them.
    """
    for leftover, action in leftovers(name, part, services=services).items():
        if action == "stopped":
            systemd.retire(leftover)
            continue
        os.unlink(leftover)
        if leftover.startswith(f"{ADDONS}/"):
            with contextlib.suppress(OSError):  # The directory stays while it holds a user's file.
                os.rmdir(os.path.dirname(leftover))
    record = _contents(part) if services else {**_contents(part), "units": _recorded(name)["units"]}
    if record != _recorded(name):
        disk.write(_record_path(name), json.dumps(record))


def remember(name: str, paths: Iterable[str]) -> None:
    """Add paths to a part's record, so that `prune` removes them once the part does not have them."""
    record = _recorded(name)
    if new := set(paths) - set(record["paths"]):
        disk.write(_record_path(name), json.dumps({**record, "paths": sorted({*record["paths"], *new})}))


def _contents(part: Part) -> dict[str, list[str]]:
    paths = [*(file.path for file in part.files), *(link.path for link in part.links), *part.adopted]
    return {"paths": sorted(paths), "units": sorted(unit.name for unit in part.units)}


def _recorded(name: str) -> dict[str, list[str]]:
    file = Path(_record_path(name))
    return dict(json.loads(file.read_text())) if file.exists() else _contents(Part())


def _record_path(name: str) -> str:
    return f"{STATE}/owned/{name}.json"

"""Records the files and units that each part put on the node, and removes those that leave the part."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Collection, Iterable

from _k8s_formula.core import disk, records
from _k8s_formula.core.parts import Part
from _k8s_formula.core.paths import ADDONS, STATE
from _k8s_formula.host.facts import Facts
from _k8s_formula.units import systemd, trials

FIELDS = {"paths": list, "units": list}


def leftovers(name: str, part: Part, *, services: bool, spared: Collection[str] = ()) -> dict[str, str]:
    """Return what `prune` would do: "stopped" by the name of a unit, and "removed" by path.

    The `spared` paths stay, because another part may have them now.

    A damaged record is "rebuilt". Nothing is removed then, because it is not known what the part had.
    """
    if _is_damaged(name):
        return {record_path(name): "rebuilt"}
    before, now = _recorded(name), _contents(part)
    units = {unit: "stopped" for unit in before["units"] if services and unit not in now["units"]}
    gone = set(before["paths"]) - {*now["paths"], *spared}
    return {**units, **{path: "removed" for path in sorted(gone) if os.path.lexists(path)}}


def prune(name: str, part: Part, *, services: bool, spared: Collection[str] = ()) -> None:
    """Stop the units and remove the paths that have left a part, and update the part's record.

    Without `services` no unit is stopped. The units stay in the record, so that a later run stops them.
    """
    if _is_damaged(name):
        disk.write(record_path(name), json.dumps(_contents(part)))
    for leftover, action in leftovers(name, part, services=services, spared=spared).items():
        if action == "stopped":
            systemd.retire(leftover)
            trials.end(leftover)
            continue
        os.unlink(leftover)
        if leftover.startswith(f"{ADDONS}/"):
            with contextlib.suppress(OSError):  # The directory stays while it holds a user's file.
                os.rmdir(os.path.dirname(leftover))
    record = _contents(part) if services else {**_contents(part), "units": _recorded(name)["units"]}
    if record != _recorded(name):
        disk.write(record_path(name), json.dumps(record))


def remember(name: str, paths: Iterable[str], units: Iterable[str] = ()) -> None:
    """Add paths and units to a part's record, so that `prune` removes them once the part lacks them."""
    if _is_damaged(name):  # `prune` rebuilds the record, and reports that.
        return
    before = _recorded(name)
    record = {"paths": sorted({*before["paths"], *paths}), "units": sorted({*before["units"], *units})}
    if record != before:
        disk.write(record_path(name), json.dumps(record))


def has_any(facts: Facts, name: str) -> bool:
    """Return whether an earlier run may have left files or units of a part, which `prune` has to remove."""
    text = facts.read(record_path(name))
    return text is not None and records.parse(text) != _contents(Part())


def _contents(part: Part) -> dict[str, list[str]]:
    paths = [*(file.path for file in part.files), *(link.path for link in part.links), *part.adopted]
    return {"paths": sorted(paths), "units": sorted(unit.name for unit in part.units)}


def _recorded(name: str) -> dict[str, list[str]]:
    return records.load(record_path(name), **FIELDS) or _contents(Part())


def _is_damaged(name: str) -> bool:
    return records.is_damaged(record_path(name), **FIELDS)


def record_path(name: str) -> str:
    """Return the path of a part's record."""
    return f"{STATE}/owned/{name}.json"

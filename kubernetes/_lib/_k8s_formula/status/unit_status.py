"""Reports the health of the systemd units and timers that the formula has installed on this node."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from _k8s_formula.core import records
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.paths import STATE
from _k8s_formula.units import owned, systemd


class State(NamedTuple):
    """What systemd says of a unit, and what is wrong with it."""

    text: str
    fault: str | None


def names() -> list[str]:
    """Return the installed units, with the service that each timer starts.

    They come from the node's records, because the pillar may have changed since the last run.
    """
    found = {file.stem for file in Path(STATE, "started").glob("*.json")}
    for file in Path(STATE, "owned").glob("*.json"):
        found.update((records.load(file, **owned.FIELDS) or {}).get("units", ()))
    return sorted(found | {name.replace(".timer", ".service") for name in found})


def states() -> dict[str, State]:
    """Return the state of each unit."""
    units = names()
    rows = {}
    for name, status in systemd.statuses([Unit(name) for name in units]).items():
        if name.endswith(".service") and name.replace(".service", ".timer") in units:
            fault = "failed when its timer last started it" if status["ActiveState"] == "failed" else None
        else:
            fault = systemd.fault(status)
        rows[name] = State(f"{status['ActiveState']} ({status['SubState']})", fault)
    return rows


def gather(problems: list[str]) -> dict[str, str]:
    """Return the state of each unit as text, and add what is wrong to `problems`."""
    rows = states()
    problems += [
        f"the unit {name} {row.fault}; see `journalctl --unit {name}`"
        for name, row in rows.items()
        if row.fault
    ]
    return {name: row.text for name, row in rows.items()}


def damaged_records() -> list[str]:
    """Return a message for each of the formula's records that is damaged."""
    files = sorted(file for name in ("", "started", "settings") for file in Path(STATE, name).glob("*.json"))
    damaged = [file for file in files if records.is_damaged(file)]
    damaged += [file for file in Path(STATE).glob("owned/*.json") if records.is_damaged(file, **owned.FIELDS)]
    return [f"the record {file} is damaged; apply the formula to this node" for file in damaged]

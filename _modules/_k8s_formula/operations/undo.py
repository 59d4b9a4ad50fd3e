"""Decides which files of a unit may go back to its last working copy, and puts them back."""

from __future__ import annotations

import os
from typing import Collection, Mapping, NamedTuple

from _k8s_formula.core import releases
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.paths import ENCRYPTION
from _k8s_formula.host import systemd, trials, working
from _k8s_formula.host.working import Kept


class Undone(NamedTuple):
    """The paths that were put back, and sentences for the user about the rest."""

    paths: list[str]
    notes: list[str]


def obstacle(unit: Unit, copy: Mapping[str, Kept]) -> str | None:
    """Say why a unit cannot go back to its copy, or return None if it can."""
    if not copy:
        return "the formula has no record of files with which it worked"
    if unit.name == "etcd":
        return _etcd_obstacle(unit, copy)
    if ENCRYPTION in unit.reads and ENCRYPTION not in copy and trials.of(unit.name):
        return "it may have encrypted Secrets that it could not read with its earlier flags"
    return None


def put_back(unit: Unit, copy: Mapping[str, Kept], issued: Collection[str], *, is_culprit: bool) -> Undone:
    """Put back the files of a unit that differ from its copy.

    The encryption keys and the `issued` certificates stay, because data may need the new keys and the old
    certificates may have expired. A file that the pillar only names goes back only if the unit is the one
    that failed, and its newer version is set aside.
    """
    staying = {path for path in (ENCRYPTION, *issued) if os.path.exists(path)}
    staying.update(() if is_culprit else unit.named)
    wanted = [path for path in working.changed(copy) if path not in staying]
    notes = [
        f"The version of {path} that failed is kept as {working.set_aside(path)}."
        for path in wanted
        if path in unit.named and os.path.isfile(path)
    ]
    paths = working.put_back(copy, wanted)
    notes += [f"The earlier {path} no longer exists." for path in wanted if path not in paths]
    return Undone(paths, notes)


def _etcd_obstacle(unit: Unit, copy: Mapping[str, Kept]) -> str | None:
    program = unit.reads[0]
    if program not in copy:
        return "the formula has no record of the program with which it worked"
    old, new = copy[program]["file"], os.path.realpath(program)
    # Only a process of the old program shows that the new one has never opened the data.
    if _minor(old) == _minor(new) or systemd.program_of(unit.name) == old:
        return None
    return (
        f"its data may already be in the format of {_minor(new)}, which {_minor(old)} cannot read. "
        "Correct the cause and apply the formula again, or restore a snapshot"
    )


def _minor(program: str) -> str:
    version = os.path.basename(os.path.dirname(program)).partition("etcd-v")[2]
    return ".".join(map(str, releases.numbers(version)[:2]))

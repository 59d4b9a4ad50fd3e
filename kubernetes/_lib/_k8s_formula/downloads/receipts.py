"""Records where downloaded programs came from, and notices when one of them has changed since.

A program is compared by its size and its modification time, because hashing it on every run would be slow.
"""

from __future__ import annotations

import json
import os
import stat
from pathlib import Path
from typing import Any, Collection, Sequence

from _k8s_formula.core import records
from _k8s_formula.core.parts import File


def file(path: Path, origin: str, hashes: Sequence[str], programs: Sequence[str]) -> File:
    """Return the receipt for the programs in its directory, as they are now."""
    stamps = {program: _stamp((path.parent / program).stat()) for program in programs}
    receipt = {"file": origin, "hashes": hashes, "programs": programs, "stamps": stamps}
    return File(str(path), json.dumps(receipt), "0644")


def read(path: Path, pending: Collection[str] = ()) -> dict[str, Any] | None:
    """Return a receipt, or None if the receipt or one of its programs is missing or damaged.

    `pending` holds the paths that a dry run would have written by this point.
    """
    receipt = records.load(path, file=str, hashes=list, programs=list)
    if receipt and str(path) in pending:
        receipt = json.loads(file(path, receipt["file"], receipt["hashes"], receipt["programs"]).contents)
    if not receipt or not isinstance(stamps := receipt.get("stamps"), dict):
        return None
    is_intact = all(_is_intact(path.parent / name, stamps.get(name)) for name in receipt["programs"])
    return receipt if is_intact else None


def _is_intact(program: Path, stamp: object) -> bool:
    if not program.is_file():
        return False
    found = program.stat()
    return bool(found.st_mode & stat.S_IXUSR) and stamp == _stamp(found)


def _stamp(found: os.stat_result) -> list[int]:
    return [found.st_size, found.st_mtime_ns]

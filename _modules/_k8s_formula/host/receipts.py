"""Records where downloaded programs came from, and notices when one of them has changed since.

A program is compared by its size and its modification time, because hashing it on every run would be slow.
"""

from __future__ import annotations

import json
import os
import stat
import struct
from pathlib import Path
from typing import Any, Sequence

from _k8s_formula.core import disk, records

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"


def write(path: Path, origin: str, hashes: Sequence[str], programs: Sequence[str]) -> None:
    """Write the receipt for programs that have just been installed in its directory."""
    stamps = {program: _stamp((path.parent / program).stat()) for program in programs}
    receipt = {"file": origin, "hashes": hashes, "programs": programs, "stamps": stamps}
    disk.write(str(path), json.dumps(receipt), 0o644)


def read(path: Path) -> dict[str, Any] | None:
    """Return a receipt, or None if the receipt or one of its programs is missing or damaged."""
    receipt = records.load(path, file=str, hashes=list, programs=list)
    if receipt and all(_is_intact(program, path, receipt.get("stamps")) for program in receipt["programs"]):
        return receipt
    return None


def _is_intact(program: str, receipt: Path, stamps: object) -> bool:
    file = receipt.parent / program
    if not file.is_file():
        return False
    found = file.stat()
    if not found.st_mode & stat.S_IXUSR:
        return False
    if isinstance(stamps, dict):
        return bool(stamps.get(program) == _stamp(found))
    # The receipts of earlier releases of the formula have no stamps, but were written after the programs.
    return found.st_mtime_ns <= receipt.stat().st_mtime_ns and found.st_size >= _least_size(file)


def _stamp(found: os.stat_result) -> list[int]:
    return [found.st_size, found.st_mtime_ns]


def _least_size(program: Path) -> int:
    """Return where the last segment of a program ends, according to its ELF header. A script has none."""
    with program.open("rb") as file:
        head = file.read(4096)
    if not head.startswith(_ELF_64_LITTLE_ENDIAN):
        return 1
    try:
        table, size, count = struct.unpack_from("<32xQ14xHH", head)
        segments = [struct.unpack_from("<8xQ16xQ", head, table + index * size) for index in range(count)]
    except (struct.error, OverflowError):
        return 4096
    return max((int(offset + length) for offset, length in segments if length), default=1)

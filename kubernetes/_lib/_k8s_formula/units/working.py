"""Keeps a copy of the files with which each unit last worked, and puts them back.

A copy holds keys and tokens, so only root can read it. A downloaded program is too large to copy. It gets a
hard link beside it, which outlives another download to the same path.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
import stat
from pathlib import Path
from typing import Any, Collection, Mapping, TypedDict

from _k8s_formula.core import disk, records
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.paths import RELEASES, STATE
from _k8s_formula.units import systemd

_LARGEST_KEPT_BYTES = 1 << 20


class Kept(TypedDict):
    """One file of a copy."""

    link: str | None  # what the path points to, if it is a symbolic link
    file: str  # the path without symbolic links
    contents: str  # in base64, or the size and the modification time of a program
    mode: int
    owner: list[int]


def keep(unit: Unit) -> None:
    """Copy the files of a unit that works, unless they have changed since it started."""
    if not systemd.runs_its_files(unit):
        return
    read = [*unit.reads, *systemd.recorded(unit)]  # Today's pillar may lack a file that it started with.
    files = {path: found for path in read if (found := _look_at(path))}
    for program in (found["file"] for found in files.values() if _is_download(found["file"])):
        with contextlib.suppress(PermissionError):  # Not every file system has hard links.
            _hard_link(program, _spare(program))
    copy = {"started": systemd.recorded(unit), "files": files, "checksum": _checksum(files)}
    disk.write(_copy_path(unit.name), json.dumps(copy))


def started_with(name: str) -> dict[str, str] | None:
    """Return the record of the start that a unit's copy belongs to, or None if there is no whole copy."""
    copy = _load(name)
    return copy["started"] if copy else None


def digests(unit: Unit) -> list[str]:
    """Return the digests of the files that a unit has started with, and of those that it may go back to."""
    started = [*systemd.recorded(unit).values(), *(started_with(unit.name) or {}).values()]
    return [str(each).rpartition(" ")[2] for each in started]


def files(name: str) -> dict[str, Kept]:
    """Return the copy of a unit by path. It is empty if the unit has never worked, or the copy is damaged."""
    copy = _load(name)
    return dict(copy["files"]) if copy else {}


def forget(name: str) -> None:
    """Delete the copy of a unit that the node no longer has."""
    Path(_copy_path(name)).unlink(missing_ok=True)


def changed(copy: Mapping[str, Kept]) -> list[str]:
    """Return the paths that differ from a copy."""
    return sorted(path for path, kept in copy.items() if _look_at(path) != kept)


def digest_of_change(unit: Unit) -> str:
    """Return a digest of the lines that differ from the copy. One change gives the same on every node."""
    copy, lines = files(unit.name), set()
    for path in changed(copy):
        lines |= _lines(copy[path]) ^ _lines(_look_at(path))
    return hashlib.sha256(b"\n".join(sorted(lines))).hexdigest()[:16]


def put_back(copy: Mapping[str, Kept], paths: Collection[str]) -> list[str]:
    """Make these paths as they are in a copy. Return those for which that was possible."""
    return [path for path in paths if _put_back(path, copy[path])]


def set_aside(path: str) -> str:
    """Copy a file that is about to be put back, so that nobody loses an edit. Return the copy's path."""
    aside = f"{STATE}/undone{path}"
    disk.write(aside, Path(path).read_bytes())
    return aside


def programs_in(copy: Mapping[str, Kept]) -> list[str]:
    """Return the paths of a copy that lead to a downloaded program."""
    return [path for path, kept in copy.items() if _is_download(kept["file"])]


def _load(name: str) -> dict[str, Any] | None:
    copy = records.load(_copy_path(name), started=dict, files=dict, checksum=str)
    return copy if copy and copy["checksum"] == _checksum(copy["files"]) else None


def _checksum(files: Mapping[str, Kept]) -> str:
    checksum = hashlib.sha256()
    for piece in json.JSONEncoder().iterencode(files):  # A daemon's copy has more than half a megabyte.
        checksum.update(piece.encode())
    return checksum.hexdigest()


def _put_back(path: str, kept: Kept) -> bool:
    file = kept["file"]
    if not _is_download(file):
        disk.write(file, base64.b64decode(kept["contents"]), kept["mode"])
        os.chown(file, *kept["owner"])
    elif _stamp(file) != kept["contents"]:
        if _stamp(_spare(file)) != kept["contents"]:
            return False
        _hard_link(_spare(file), file)
    if kept["link"] is not None:
        disk.link(path, kept["link"])
    return True


def _look_at(path: str) -> Kept | None:
    """Return a file as a copy would hold it, or None for what is not kept, such as a package's program."""
    file = os.path.realpath(path)
    if not os.path.isfile(file):
        return None
    found = os.stat(file)
    if _is_download(file):
        contents = _stamp(file)
    elif found.st_size > _LARGEST_KEPT_BYTES or found.st_mode & stat.S_IXUSR:
        return None
    else:
        contents = base64.b64encode(Path(file).read_bytes()).decode()
    return Kept(
        link=os.readlink(path) if os.path.islink(path) else None,
        file=file,
        contents=contents,
        mode=stat.S_IMODE(found.st_mode),
        owner=[found.st_uid, found.st_gid],
    )


def _lines(kept: Kept | None) -> set[bytes]:
    if not kept:
        return set()
    if _is_download(kept["file"]):  # The modification time is that of the download, so it differs.
        return {f"{kept['file']} {kept['contents'].split()[0]}".encode()}
    contents = base64.b64decode(kept["contents"])
    is_credential = contents.startswith(b"-----BEGIN")  # Each node has its own.
    return set() if is_credential else set(contents.splitlines())


def _is_download(file: str) -> bool:
    return file.startswith(f"{os.path.realpath(RELEASES)}/")


def _stamp(program: str) -> str:
    if not os.path.isfile(program):
        return "absent"
    found = os.stat(program)
    return f"{found.st_size} {found.st_mtime_ns}"


def _spare(program: str) -> str:
    return f"{os.path.dirname(program)}/.{os.path.basename(program)}.working"


def _hard_link(existing: str, path: str) -> None:
    staged = Path(f"{path}.new")
    staged.unlink(missing_ok=True)
    os.link(existing, staged)
    staged.replace(path)
    staged.unlink(missing_ok=True)  # A rename does nothing if both names are the same file already.


def _copy_path(name: str) -> str:
    return f"{STATE}/working/{name}.json"

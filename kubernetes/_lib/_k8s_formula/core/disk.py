"""Writes files and links atomically, so that a killed run or a power cut leaves none half written."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from pathlib import Path
from typing import Iterator


def write(path: str, contents: str | bytes, mode: int = 0o600) -> None:
    """Replace a file. Nobody else can read it before it has its mode."""
    with _staged(path) as staged, open(
        os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
    ) as file:
        file.write(contents.encode() if isinstance(contents, str) else contents)
        file.flush()
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())


def link(path: str, target: str) -> None:
    """Replace a symbolic link."""
    with _staged(path) as staged:
        staged.symlink_to(target)


def difference(path: str, text: str, mode: int = 0o600) -> str | None:
    """Say what `write` would change, without quoting the text. Return None if it would change nothing."""
    try:
        with open(path, "rb", buffering=0) as file:
            contents, found = file.read(), stat.S_IMODE(os.fstat(file.fileno()).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return "created"
    if contents != text.encode():
        return "contents changed"
    return None if found == mode else f"mode set to {mode:04o}"


@contextlib.contextmanager
def _staged(path: str) -> Iterator[Path]:
    """Yield a free name beside `path`, and then rename what was made there. Every error names a path."""
    file = Path(path)
    staged = file.with_name(f".{file.name}.new")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        staged.unlink(missing_ok=True)
        yield staged
        staged.replace(path)
    except OSError as error:
        if error.filename and error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        with contextlib.suppress(OSError):  # Half a file would keep a full disk full.
            staged.unlink()
        raise OSError(error.errno, error.strerror, path) from None

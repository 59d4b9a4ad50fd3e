"""Writes files and links atomically, so that a killed run or a power cut leaves none half written."""

from __future__ import annotations

import os
import stat
from pathlib import Path


def write(path: str, contents: str | bytes, mode: int = 0o600) -> None:
    """Replace a file. Nobody else can read it before it has its mode."""
    staged = _staged(path)
    with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(contents.encode() if isinstance(contents, str) else contents)
        file.flush()
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
    staged.replace(path)


def link(path: str, target: str) -> None:
    """Replace a symbolic link."""
    staged = _staged(path)
    staged.symlink_to(target)
    staged.replace(path)


def difference(path: str, text: str, mode: int = 0o600) -> str | None:
    """Say what `write` would change, without quoting the text. Return None if it would change nothing."""
    file = Path(path)
    if not file.exists():
        return "created"
    if file.read_bytes() != text.encode():
        return "contents changed"
    return None if stat.S_IMODE(file.stat().st_mode) == mode else f"mode set to {mode:04o}"


def _staged(path: str) -> Path:
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    staged = file.with_name(f".{file.name}.new")
    staged.unlink(missing_ok=True)
    return staged

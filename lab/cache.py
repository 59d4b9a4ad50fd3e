"""Directories that are built once and shared by every checkout."""

import fcntl
import hashlib
import inspect
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lab.host import progress

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "salt-formula-kubernetes" / "lab"
USED: set[Path] = set()  # the entries that this process has asked for


@contextmanager
def locked(name: str) -> Iterator[None]:
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    with (CACHE / "locks" / name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, build: Callable[[Path], object], *inputs: object) -> Path:
    """The directory that `build` fills. A change to its source or to `inputs` builds a new one."""
    key = hashlib.sha256(repr((inspect.getsource(build), inputs)).encode()).hexdigest()[:10]
    entry = CACHE / f"{name}-{key}"
    with locked(entry.name):
        if not entry.exists():
            progress(f"Preparing {name} (first time only)")
            draft = entry.with_name(f"{entry.name}.partial")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            build(draft)
            draft.rename(entry)
    USED.add(entry)
    return entry

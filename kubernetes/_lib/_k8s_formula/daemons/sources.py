"""Finds the files of the library that a daemon needs, so that it can run from a copy of its own."""

from __future__ import annotations

import functools
import re
from pathlib import Path

_HOME = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (_k8s_formula[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def sources(module: str, script: str) -> dict[str, str]:
    """Return the text of each file of a daemon, by relative path. `script` is the one to start.

    `module` is in daemons/, unless it names its folder.
    """
    launcher = f"from _k8s_formula.{'' if '.' in module else 'daemons.'}{module} import main\n\nmain()\n"
    found = {script: launcher}
    pending = [*_imported_by(launcher)]
    while pending:
        if (path := pending.pop()) not in found:
            found[path] = _text(path)
            pending += _imported_by(found[path])
    return dict(sorted(found.items()))


@functools.lru_cache(maxsize=None)
def _imported_by(text: str) -> list[str]:
    """Return the files that a text imports. Parsing it would take ten times as long."""
    return [
        path
        for module, names in _IMPORT.findall(text)
        for name in re.findall(r"\w+", names)
        for path in _files_of(f"{module}.{name}")
    ]


@functools.lru_cache(maxsize=None)
def _files_of(name: str) -> list[str]:
    """Return the files that Python reads for a dotted name. It may end with a name inside a module."""
    parents, path = _files_of(name.rpartition(".")[0]) if "." in name else [], name.replace(".", "/")
    if parents and not parents[-1].endswith("/__init__.py"):
        return parents
    return parents + [file for file in (f"{path}.py", f"{path}/__init__.py") if (_HOME / file).is_file()]


@functools.lru_cache(maxsize=None)
def _text(path: str) -> str:
    return (_HOME / path).read_text(encoding="utf-8")

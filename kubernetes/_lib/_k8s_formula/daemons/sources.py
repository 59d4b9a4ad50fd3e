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
        path = pending.pop()
        if path not in found and (text := _text(path)) is not None:
            found[path] = text
            pending += _imported_by(text)
    return dict(sorted(found.items()))


@functools.lru_cache(maxsize=None)
def _imported_by(text: str) -> list[str]:
    """Return every path that the imports may stand for. Parsing the files would take ten times as long."""
    paths = []
    for module, names in _IMPORT.findall(text):
        folder = module.replace(".", "/")
        paths += [f"{folder}.py", f"{folder}/__init__.py"]
        paths += [f"{parent}/__init__.py" for parent in list(Path(folder).parents)[:-1]]
        paths += [f"{folder}/{name}.py" for name in re.findall(r"\b[a-z]\w*", names)]
    return paths


@functools.lru_cache(maxsize=None)
def _text(path: str) -> str | None:
    file = _HOME / path
    return file.read_text(encoding="utf-8") if file.is_file() else None

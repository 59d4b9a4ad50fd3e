"""The library behind the formula's execution modules. docs/code.rst describes its folders.

Salt syncs this folder to the minions, but never loads it, because its name starts with an underscore.
"""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path

# The library imports this one execution module, for its decisions on placement.
_PLACEMENT = "k8s_addons"


def _modification_times() -> dict[str, int]:
    home = Path(__file__).parent
    files = [str(file) for file in home.parent.glob(f"{_PLACEMENT}.py")]
    for folder, subfolders, names in os.walk(home):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        files += [f"{folder}/{name}" for name in names if name.endswith(".py")]
    return {file: os.stat(file).st_mtime_ns for file in files}


def forget_if_updated() -> None:
    """Make Python import the library again if its files have changed since it was imported.

    After a sync Salt reloads an execution module, but not what that module imports. So each execution
    module calls this before it imports anything else of the library.
    """
    # A minion that ran the formula before it had this package may still have the old k8s_addons imported.
    placement_is_older = _PLACEMENT in sys.modules and not hasattr(sys.modules[_PLACEMENT], __name__)
    if placement_is_older or _modification_times() != _AT_IMPORT:
        for name in [name for name in sys.modules if name.partition(".")[0] in (__name__, _PLACEMENT)]:
            del sys.modules[name]
        importlib.invalidate_caches()


_AT_IMPORT = _modification_times()

"""Fetches the formula's library from salt://kubernetes/_lib, and calls it for the sls files and modules.

Salt compares every file of _modules before every highstate of every minion, so the library is not there.
A minion fetches it when it first needs it, and once more after each update of the formula.
"""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import shutil
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any, Iterable, Mapping

import salt.fileclient
from salt.exceptions import CommandExecutionError
from salt.utils.stringutils import to_bytes

__context__: dict[str, Any]
__opts__: dict[str, Any]
__load__ = ("node", "call", "library_fault")

DIGEST = "36334228b207433b"  # of the library that belongs to these modules; `make format` updates it
_FOLDER = "kubernetes/_lib/"
_PACKAGE = "_k8s_formula"
_PLACEMENT = Path(__file__).with_name("k8s_addons.py")


def node(saltenv: str = "base", synced: bool = False) -> Any:
    """Return this minion's roles for map.jinja. The rest of the job takes its files from `saltenv`."""
    __context__["k8s.saltenv"] = saltenv
    return call("sls.node", synced)


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function in the library's folder ``functions``. Only the formula itself uses this."""
    return library("functions", __opts__, _environment()).call(name, args, kwargs)


def library_fault() -> str | None:
    """Say what is wrong if the file server's library is not the one that belongs to these modules."""
    try:
        fetch(__opts__, _environment())
    except CommandExecutionError as error:
        return str(error)
    return None


def library(module: str, opts: Mapping[str, Any], saltenv: str, always_fetch: bool = False) -> ModuleType:
    """Import a module of the library. It is fetched first, unless Salt's cache directory has it."""
    home = Path(__file__).parents[1] / _FOLDER  # It is here if Salt loads this file from a checkout.
    if not home.exists():
        home = Path(opts["cachedir"], "kubernetes-library", DIGEST)
        files = fetch(opts, saltenv) if always_fetch or not home.exists() else {}
        if not home.exists():
            _store(files, home)
    origin = home, _PLACEMENT.stat().st_mtime_ns
    if getattr(sys.modules.get(_PACKAGE), "origin", None) != origin:  # A minion runs on through an update.
        for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
            del sys.modules[name]
        _import(_PLACEMENT.stem, _PLACEMENT)
        _import(_PACKAGE, home / _PACKAGE / "__init__.py").origin = origin
    return importlib.import_module(f"{_PACKAGE}.{module}")


def digest(contents: Iterable[bytes]) -> str:
    """Return the digest of some files. kubernetes/sync.jinja works out the same sum."""
    hashes = sorted(hashlib.sha256(each).hexdigest() for each in contents)
    return hashlib.sha256("".join(hashes).encode()).hexdigest()[:16]


def fetch(opts: Mapping[str, Any], saltenv: str) -> dict[str, bytes]:
    """Return the library's files from the first environment in which they have the digest."""
    faults = []
    with salt.fileclient.get_file_client(opts) as client:
        for environment in dict.fromkeys([saltenv, *client.envs()]):
            paths = [path for path in client.file_list(environment, _FOLDER) if path.endswith(".py")]
            for read in (_first_block, _whole) if paths else ():
                files = {path[len(_FOLDER) :]: read(client, path, environment) for path in paths}
                if digest(files.values()) == DIGEST:
                    return files
            faults += [environment] if paths else []
    if not faults:
        raise CommandExecutionError(f"The file server has no salt://{_FOLDER}; install the whole formula.")
    raise CommandExecutionError(
        f"salt://{_FOLDER} in the environment {faults[0]} does not belong to the module k8s_sls. If you have "
        "edited it, run `make format` in the formula's clone, or undo the edit. If you have updated the "
        "formula, wait 20 seconds, and apply it or run saltutil.sync_modules."
    )


def _first_block(client: Any, path: str, saltenv: str) -> bytes:
    """One request gives a whole file, unless file_buffer_size is very small. Salt's client sends three."""
    request = {"cmd": "_serve_file", "path": path, "saltenv": saltenv, "loc": 0}
    return bytes(to_bytes(client.channel.send(request)["data"]))


def _whole(client: Any, path: str, saltenv: str) -> bytes:
    copy = client.cache_file(f"salt://{path}", saltenv)
    return Path(copy).read_bytes() if copy else b""


def _store(files: Mapping[str, bytes], home: Path) -> None:
    """Put the library in place by a rename, because two jobs may do so at once, and delete older ones."""
    home.parent.mkdir(0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent, prefix=".") as draft:
        for path, contents in files.items():
            file = Path(draft, DIGEST, path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(contents)
        try:
            Path(draft, DIGEST).rename(home)
        except OSError:
            if not home.exists():
                raise
    for older in set(home.parent.glob("[!.]*")) - {home}:
        shutil.rmtree(older, ignore_errors=True)


def _import(name: str, file: Path) -> Any:
    spec: Any = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _environment() -> str:
    return str(__context__.get("k8s.saltenv") or __opts__.get("saltenv") or "base")

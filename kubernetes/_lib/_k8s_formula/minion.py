"""Connects the library to the Salt job in which it runs: its pillar, its grains and its file server."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, Callable, TypeVar, cast

from salt.loader.context import LoaderContext
from salt.utils.data import traverse_dict_and_list

from _k8s_formula import migrations
from _k8s_formula.core import templates
from _k8s_formula.core.errors import EXPECTED, Refused
from _k8s_formula.core.results import StateResult, state_result
from _k8s_formula.core.templates import Files
from _k8s_formula.host import facts
from _k8s_formula.pillar.node import Node
from _k8s_formula.validation import loader

_Value = TypeVar("_Value")
_StateFunction = TypeVar("_StateFunction", bound=Callable[..., StateResult])

# Salt gives these only to the modules that it loads itself. Each stands for that of the current job.
_loader = LoaderContext()
__context__ = _loader.named_context("__context__")
__grains__ = _loader.named_context("__grains__")
__opts__ = _loader.named_context("__opts__")
__pillar__ = _loader.named_context("__pillar__")
__salt__ = _loader.named_context("__salt__")


class _Cache:
    """What a job works out only once. It is dropped when the pillar changes."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree
        found = facts.gather(__grains__, __opts__["cachedir"])
        # Not pillar.get, which masks values from Salt 3008 on.
        self.node = loader.for_a_run(dict(__pillar__), migrations.in_advance(found))
        self.values: dict[str, Any] = {}


def _cache() -> _Cache:
    tree, cache = __pillar__.get("kubernetes"), __context__.get("k8s.cache")
    if not isinstance(cache, _Cache) or (cache.tree is not tree and cache.tree != tree):
        cache = __context__["k8s.cache"] = _Cache(tree)
    cache.tree = tree
    return cache


def node() -> Node:
    """Return this minion's settings, even if its pillar has errors."""
    return _cache().node


def valid_node() -> Node:
    """Return this minion's settings, or refuse if its pillar has errors."""
    if errors := node().findings.errors:
        raise Refused("\n".join(["The pillar has errors:", *errors]))
    return node()


def once(name: str, work_out: Callable[[], _Value]) -> _Value:
    """Return the value of this name. `work_out` is called the first time that the job asks for it."""
    values = _cache().values
    if name not in values:
        values[name] = work_out()
    return cast(_Value, values[name])


def _environment() -> str:
    return str(__context__.get("k8s.saltenv") or __opts__.get("saltenv") or "base")


def files() -> Files:
    """Return the formula's templates, with those that the site overrides for this minion."""
    salt = templates.Salt(__salt__, _environment(), __opts__["cachedir"])
    return once("files", lambda: Files(locate, salt, _overrides()))


def _overrides() -> templates.Overrides:
    tofs = node().settings.tofs
    found = [traverse_dict_and_list(__grains__.value(), grain, []) for grain in tofs.files_switch]
    subfolders = [str(name) for value in found for name in (value if isinstance(value, list) else [value])]
    return templates.Overrides(f"{tofs.path_prefix}/files", [*subfolders, "default"])


def locate(address: str) -> str:
    """Return the local path of a salt:// or file:// address, or "" if there is no such file."""
    if address.startswith("file://"):
        return address[len("file://") :] if Path(address[len("file://") :]).is_file() else ""
    return str(__salt__["cp.cache_file"](address, _environment()) or "")


def fetch_once(*addresses: str) -> None:
    """Make this job's file client remember the salt master's next answers about these files."""

    def remembering(ask: Callable[..., Any]) -> Callable[..., Any]:
        cached = functools.lru_cache(maxsize=None)(ask)
        return lambda path, *args, **kwargs: (cached if path in addresses else ask)(path, *args, **kwargs)

    if client := __context__.get("fileclient"):
        client.get_file, client.hash_file = remembering(client.get_file), remembering(client.hash_file)


def library_faults() -> list[str]:
    """Return a warning if the file server's library is not the one that runs. This fetches every file."""
    if "kubernetes_step" in __pillar__:  # The runner has compared them.
        return []
    return list(filter(None, [__salt__["k8s_sls.library_fault"]()]))


def fail_job() -> None:
    """Give the job a non-zero exit status, although its function returns a result."""
    __context__["retcode"] = 1


def state(function: _StateFunction) -> _StateFunction:
    """Decorate the function behind a state, so that an expected error gives a failed result."""

    @functools.wraps(function)
    def reporting(*args: Any, **kwargs: Any) -> StateResult:
        try:
            return function(*args, **kwargs)
        except EXPECTED as error:
            return state_result({}, test=False, errors=[str(error)])

    return cast(_StateFunction, reporting)

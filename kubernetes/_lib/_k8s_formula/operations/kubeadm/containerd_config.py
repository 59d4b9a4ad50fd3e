"""Reads a site's own settings in containerd's config.toml, and says which pillar key gives each."""

from __future__ import annotations

import collections
import json
import re
from typing import Any, Dict, Iterator, Mapping, Tuple

from _k8s_formula.containers import runtime
from _k8s_formula.core import programs
from _k8s_formula.core.errors import Refused
from _k8s_formula.host.facts import Facts
from _k8s_formula.operations.kubeadm import stock
from _k8s_formula.pillar.node import Node

# Each value by its path in layout 2, which is the one that the formula writes.
Settings = Dict[Tuple[str, ...], Any]

_CRI = ("plugins", "io.containerd.grpc.v1.cri")
_REGISTRY = (*_CRI, "registry")
_RUNC = (*_CRI, "containerd", "runtimes", "runc", "options")
# Where layout 2 has the settings of the plugin io.containerd.cri.v1.images. Later ones have no place there.
_OF_IMAGES = {
    **dict.fromkeys(
        ("snapshotter", "discard_unpacked_layers", "disable_snapshot_annotations"), ("containerd",)
    ),
    **dict.fromkeys(("registry", "image_decryption", "max_concurrent_downloads", "stats_collect_period"), ()),
    **dict.fromkeys(("image_pull_progress_timeout", "image_pull_with_sync_fs"), ()),
}
_DECIDED_ELSEWHERE = ("version", "imports", "SystemdCgroup", "sandbox", "sandbox_image", "disabled_plugins")
_SECRET = re.compile("(?i)auths?|headers?|.*(password|token|secret).*")
_TOKEN = re.compile(
    r"#.*|\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|\"(?:\\.|[^\"\\])*\"|'[^']*'|[][{}=,.]|[^][{}=,.\s\"'#]+"
)


def own_settings(facts: Facts) -> Settings:
    """Return the settings that are neither containerd's defaults nor decided by the formula."""
    text = facts.read(runtime.CONFIG)
    if not text:
        return {}
    defaults = _settings(programs.run("containerd", "config", "default").stdout)
    return {
        path: value
        for path, value in _settings(text).items()
        if value not in ("", [])
        and (value != defaults[path] if path in defaults else value)
        and path[-1] not in _DECIDED_ELSEWHERE
        # containerd finds this runc by itself, and a new node may have its own elsewhere.
        and not (path == (*_RUNC, "BinaryName") and re.fullmatch("/usr/local/s?bin/runc", value))
    }


def pillar(settings: Settings) -> dict[str, Any]:
    """Return the branch common:containerd, without any secret."""
    mirrors = {host: urls for host, urls in _mirrors(settings).items() if "@" not in "".join(urls)}
    plain = {
        path: value
        for path, value in settings.items()
        if path[:3] != _REGISTRY
        and path != (*_CRI, "restrict_oom_score_adj")  # This follows from each machine.
        and not any(map(_SECRET.fullmatch, path))
    }
    return {"mirrors": mirrors, "configuration": stock.nested(plain)}


def files_named(settings: Settings) -> list[str]:
    """Return the files without which containerd would start no pod."""
    return [value for path, value in settings.items() if path[-1] in ("base_runtime_spec", "BinaryName")]


def lost(settings: Settings, node: Node, written: str) -> Iterator[tuple[str, str]]:
    """Yield the name of each setting that the pillar lacks, with advice. A value may be a password."""
    ours, mirrors = _settings(written), node.common.containerd.mirrors
    for host, urls in _mirrors(settings).items():
        given = {url.rstrip("/") for url in mirrors.get(host, ())}
        if not {re.sub("//[^/]*@", "//", url) for url in urls} <= given:
            yield "mirrors", f"has mirrors of {host}; put them in kubernetes:common:containerd:mirrors:{host}"
    for path, value in settings.items():
        if path[:4] == (*_REGISTRY, "mirrors") or ours.get(path) == value:
            continue
        if path[:4] in ((*_REGISTRY, "configs"), (*_REGISTRY, "auths")):
            yield from _lost_of_registry(node, re.sub("^https?://", "", path[4]), path[-1], value)
        elif path == (*_REGISTRY, "config_path"):
            if runtime.HOSTS not in value.split(":"):
                advice = f"copy them to {runtime.HOSTS}, and waive this"
                yield path[-1], f"has the registries' files in {value}; {advice}"
        else:
            key = f"kubernetes:common:containerd:configuration:{':'.join(path)}"
            yield path[-1], f"sets {path[-1]}; put it in {key}"


def _lost_of_registry(node: Node, host: str, name: str, value: Any) -> Iterator[tuple[str, str]]:
    host = "docker.io" if host == "registry-1.docker.io" else host
    given, key = node.common.registries.get(host), f"kubernetes:common:registries:{host}"
    if name in ("username", "password", "auth"):
        if not (given and given.username and (name == "auth" or given[name] == str(value))):
            yield "auth", f"has a login for {host}; put it in {key}, as username and password"
    elif name == "ca_file":
        if not (given and given.ca):
            yield name, f"has a CA for {host}; put the text of {value} in {key}:ca"
    else:
        advice = f"no key gives that, so write {runtime.HOSTS}/{host}/hosts.toml yourself, and waive this"
        yield name, f"sets {name} for {host}; {advice}"


def _mirrors(settings: Settings) -> dict[str, list[str]]:
    def in_full(url: str) -> str:
        scheme = "http" if re.match(r"localhost\b|127\.", url) else "https"
        return (url if "://" in url else f"{scheme}://{url}").rstrip("/")

    return {
        "_default" if path[4] == "*" else path[4]: list(map(in_full, urls))
        for path, urls in settings.items()
        if path[:4] == (*_REGISTRY, "mirrors") and path[-1] == "endpoint"
    }


def _settings(text: str) -> Settings:
    return {_in_layout_2(path): value for path, value in stock.leaves(parse(text)).items()}


def _in_layout_2(path: tuple[str, ...]) -> tuple[str, ...]:
    if path[:2] in (("plugins", "cri"), ("plugins", "io.containerd.cri.v1.runtime")):
        return (*_CRI, *("sandbox_mode" if name == "sandboxer" else name for name in path[2:]))
    if path[:2] == ("plugins", "io.containerd.cri.v1.images") and path[2] in _OF_IMAGES:
        return (*_CRI, *_OF_IMAGES[path[2]], *path[2:])
    return path


def parse(text: str) -> Mapping[str, Any]:
    """Parse TOML. Python's own parser came with 3.11, and Salt 3006 has 3.10."""
    tokens = collections.deque(token for token in _TOKEN.findall(text) if not token.startswith("#"))
    root: dict[str, Any] = {}
    table = root
    try:
        while tokens:
            if not _takes(tokens, "["):
                _assign(tokens, table)
                continue
            is_list = _takes(tokens, "[")
            *above, last = _key(tokens)
            if is_list:
                _below(root, above).setdefault(last, []).append({})
            table = _below(root, [*above, last])
            while _takes(tokens, "]"):
                pass
    except (LookupError, ValueError, AttributeError, TypeError):  # The message could quote a password.
        raise Refused(f"{runtime.CONFIG} cannot be read as TOML.") from None
    return root


def _takes(tokens: collections.deque[str], sign: str) -> bool:
    return bool(tokens and tokens[0] == sign and tokens.popleft())


def _below(table: Any, names: list[str]) -> Any:
    for name in names:
        table = table.setdefault(name, {})
        table = table[-1] if isinstance(table, list) else table
    return table


def _key(tokens: collections.deque[str]) -> list[str]:
    names = [_unquoted(tokens.popleft())]
    return names + _key(tokens) if _takes(tokens, ".") else names


def _assign(tokens: collections.deque[str], table: dict[str, Any]) -> None:
    *above, last = _key(tokens)
    if not _takes(tokens, "="):
        raise ValueError
    _below(table, above)[last] = _value(tokens)


def _value(tokens: collections.deque[str]) -> Any:
    if _takes(tokens, "["):
        items = []
        while not _takes(tokens, "]"):
            items.append(_value(tokens))
            _takes(tokens, ",")
        return items
    if _takes(tokens, "{"):
        table: dict[str, Any] = {}
        while not _takes(tokens, "}"):
            _assign(tokens, table)
            _takes(tokens, ",")
        return table
    if tokens[0][0] in "\"'":
        return _unquoted(tokens.popleft())
    word = ".".join(_key(tokens)).replace("_", "").lstrip("+")
    return int(word, 0) if re.match("0[xob]", word) else json.loads(word)


def _unquoted(token: str) -> str:
    quote = token[:3] if token[:3] in ('"""', "'''") else token[0]
    if quote[0] not in "\"'":
        return token
    inner = re.sub(r"\A\n", "", token[len(quote) : -len(quote)])
    return inner if quote[0] == "'" else str(json.loads(f'"{inner}"', strict=False))

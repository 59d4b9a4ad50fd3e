"""Tells what a node's units were last started with, and so what its cluster was created with.

A unit's start record has the digest of each file that it read. A file that is only data is read again, unless
it has changed since. A file from a template is never parsed: its `settings` are recorded under its digest, so
they stay right when a change is undone, and when something other than a state run restarts the unit.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any, Callable, Collection, Iterable

import yaml

from _k8s_formula.core import disk, formats, records
from _k8s_formula.core.parts import File
from _k8s_formula.core.paths import CONFIG, STATE
from _k8s_formula.host.facts import Facts

KUBELET_KUBECONFIG = f"{CONFIG}/kubelet.kubeconfig"
_JOINED = "/var/lib/kubelet/pki/kubelet-client-current.pem"


def digest(contents: str) -> str:
    """Return the digest that a start record has for a file with this text."""
    return hashlib.sha256(contents.encode()).hexdigest()


def settings_path(unit: str) -> str:
    """Return the path of the record of a unit's settings."""
    return f"{STATE}/settings/{unit}.json"


def record_path(unit: str) -> str:
    """Return the path of the record of a unit's last start."""
    return f"{STATE}/started/{unit}.json"


def has_started(facts: Facts, unit: str) -> bool:
    """Return whether the formula has started a unit on this node."""
    return facts.read(record_path(unit)) is not None


def waits_to_join(facts: Facts) -> bool:
    """Return whether a worker's kubelet has started, but no cluster has given it a certificate yet."""
    return "bootstrap-kubeconfig" in flags(facts, "kubelet") and not facts.exists(_JOINED)


def has_joined(facts: Facts, is_master: bool) -> bool:
    """Return whether a cluster knows this node. With MCP's certificates, a worker counts once it runs."""
    if not has_started(facts, "kubelet"):
        return False
    if facts.exists(_JOINED) or has_started(facts, "kube-apiserver"):
        return True
    return not is_master and not facts.exists(f"{CONFIG}/bootstrap.kubeconfig")


def text(facts: Facts, unit: str, path: str) -> str:
    """Return a file as a unit read it at its last start, or "" if that is not known."""
    record = facts.read(record_path(unit))
    if record is None:
        return ""
    contents = facts.read(path) or ""
    try:
        started = json.loads(record)[path]
    except (ValueError, TypeError, KeyError):
        return contents  # The record of the start is damaged, so the file is all that is left.
    return contents if started == digest(contents) else ""


def remember(unit: str, file: File, in_use: Callable[[], Collection[str]]) -> None:
    """Record the settings in a unit's file. Those of earlier files stay while `in_use` has their digest."""
    known = records.load(settings_path(unit)) or {}
    if list(known.items())[-1:] != [newest := (digest(file.contents), file.settings)]:
        kept = [item for item in known.items() if item[0] in in_use() and item[0] != newest[0]]
        disk.write(settings_path(unit), json.dumps(dict([*kept, newest])))


def setting(facts: Facts, unit: str, name: str) -> list[str]:
    """Return one of the settings that a unit was last started with, or nothing if it is not known."""
    started, known = facts.read(record_path(unit)), records.parse(facts.read(settings_path(unit)))
    if started is None or not known:
        return []
    # If the start record is damaged, the newest settings are the best that is left.
    found = known[next((key for key in known if key in started), list(known)[-1])]
    return list(found.get(name, ())) if isinstance(found, dict) else []


def arguments(facts: Facts, unit: str) -> list[str]:
    """Return the arguments that a unit was last started with, or none if they are not known."""
    return setting(facts, unit, "arguments")


def flags(facts: Facts, unit: str) -> dict[str, str]:
    """Return those of `arguments` that have a value, by the name of their flag."""
    return as_flags(arguments(facts, unit))


def as_flags(words: Iterable[str]) -> dict[str, str]:
    """Return the value of each word such as --v=2, by the name of its flag."""
    return dict(word[2:].split("=", 1) for word in words if "=" in word)


def field(facts: Facts, unit: str, path: str, *keys: str | int) -> Any:
    """Return one value of a YAML or JSON file as a unit read it at its last start, or None."""
    try:
        value = formats.documents(text(facts, unit, path))[0]
        for key in keys:
            value = value[key]
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        return None
    return value


def cluster_field(facts: Facts, name: str) -> str:
    """Return the `server` or the `certificate-authority` that the kubelet was last started with, or ""."""
    return str(field(facts, "kubelet", KUBELET_KUBECONFIG, "clusters", 0, "cluster", name) or "")


def addresses(facts: Facts) -> list[str]:
    """Return the addresses that the kubelet reports as the node's."""
    return setting(facts, "kubelet", "addresses")

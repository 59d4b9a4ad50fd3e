"""Reads YAML, and writes values as JSON, YAML or TOML. A file that is only data needs no template."""

from __future__ import annotations

import functools
import json
import re
from typing import Any, Mapping

import yaml

from _k8s_formula.core import go_yaml

HEADER = "# Managed by salt-formula-kubernetes. Changes are overwritten.\n"
FROM_OVERRIDE = "\n# This file comes from the site's override of a template.\n"

# libyaml is ten times as fast, and optional in PyYAML.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_LIKE_A_NUMBER = re.compile(r"[-+]?(0[oO][0-7_]+|0[xXbB]\w+|[0-9_]*\.?[0-9_]+\.?([eE][-+]?[0-9]+)?)")


def inline(value: Any) -> str:
    """Return a value as one line of JSON that YAML and TOML read as the same value.

    Neither of them joins surrogate pairs, so only the characters that they forbid are escaped.
    """
    plain = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", plain)


def documents(text: str) -> list[Any]:
    """Return the documents of a YAML text, without the empty ones. For a manifest, use `go_yaml`."""
    return [document for document in yaml.load_all(text, _LOADER) if document]


def as_json(value: Any) -> str:
    """Return the text of a JSON file."""
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def as_yaml(*values: Any) -> str:
    """Return the text of a YAML file with one document for each value."""
    plain = json.loads(json.dumps(values))  # PyYAML would write aliases, and tags for our classes.
    return HEADER + str(yaml.dump_all(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=4096))


class _Dumper(_DUMPER):  # type: ignore[misc,valid-type]
    """A dumper that also quotes the strings that only Go reads as a number or boolean, such as 1e3 and y."""


@functools.lru_cache(maxsize=512)
def _style(text: str) -> str | None:
    if _LIKE_A_NUMBER.fullmatch(text) or (text and not isinstance(go_yaml.plain(text), str)):
        return "'"
    return "|" if "\n" in text else None


_Dumper.add_representer(
    str, lambda _, text: yaml.ScalarNode("tag:yaml.org,2002:str", text, style=_style(text))
)


def as_toml(table: Mapping[str, Any]) -> str:
    """Return the text of a TOML file. Keys whose value is None are left out."""
    return HEADER + "".join(_toml_lines(table, ()))


def _toml_lines(table: Mapping[str, Any], path: tuple[str, ...]) -> list[str]:
    tables = {name: value for name, value in table.items() if isinstance(value, Mapping)}
    lines = [
        f"{_toml_key(name)} = {_toml_value(value)}\n"
        for name, value in table.items()
        if name not in tables and value is not None
    ]
    if path and (lines or not tables):
        lines.insert(0, f"\n[{'.'.join(map(_toml_key, path))}]\n")
    for name, value in tables.items():
        lines += _toml_lines(value, (*path, name))
    return lines


def _toml_key(name: str) -> str:
    return name if re.fullmatch("[-A-Za-z0-9_]+", name) else inline(name)


def _toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return (
            "{" + ", ".join(f"{_toml_key(name)} = {_toml_value(item)}" for name, item in value.items()) + "}"
        )
    return f"[{', '.join(map(_toml_value, value))}]" if isinstance(value, list) else inline(value)


def below(value: Any, *path: str) -> Any:
    """Return the value at a path of keys, or None if a step is missing or is not a map."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `overrides` merged in. Maps are merged key by key, and other values replaced."""
    result = dict(base)
    for name, value in overrides.items():
        both_maps = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
        result[name] = merged(result[name], value) if both_maps else value
    return result

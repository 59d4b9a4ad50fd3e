"""Finds and reads the class and node files of a reclass tree, as the Python reclass of an MCP master does."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml


class ModelError(ValueError):
    """A fault of the tree, in words that quote no value."""


class _Dumper(yaml.CSafeDumper):
    """Quotes all text, because reclass-rs reads YAML 1.2, in which 1e3 is a number."""


_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def as_yaml(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=True)


@dataclass(frozen=True)
class Layer:
    """One class or node, as written."""

    file: str
    classes: list[str]
    parameters: dict[Any, Any]
    repeated: tuple[str, ...] = ()  # each key that a mapping has twice, with the line of the later one

    @cached_property
    def values(self) -> dict[str, Any]:
        return dict(leaves(self.parameters))

    @cached_property
    def text(self) -> str:
        """The parameters alone, as a class that reclass-rs accepts."""
        return as_yaml({"parameters": self.parameters})


def bare(key: Any) -> str:
    """Reclass's `~` and `=` are no part of a key."""
    return str(key).lstrip("~=")


def leaves(tree: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value that is no mapping, by its path."""
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{bare(key)}:")
        else:
            yield prefix + bare(key), value


def yaml_files(folder: Path) -> Iterator[Path]:
    """Every YAML file below a folder, which need not exist. A link that leads nowhere is passed over."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        above = {each.resolve() for each in (Path(parent), *Path(parent).parents)} if folders else set()
        folders[:] = sorted(
            name for name in folders if name != ".git" and Path(parent, name).resolve() not in above
        )
        paths = (Path(parent, name) for name in sorted(files) if name.endswith((".yml", ".yaml")))
        yield from (path for path in paths if path.exists())


def classes_in(folder: Path, prefix: tuple[str, ...] = ()) -> dict[str, Path]:
    """The file of each class. An init.yml has the name of its folder."""
    found: dict[str, Path] = {}
    for file in yaml_files(folder):
        parts = (*prefix, *file.relative_to(folder).with_suffix("").parts)
        _add(found, "class", ".".join(parts[:-1] if parts[-1] == "init" else parts), file)
    return found


def nodes_in(folder: Path, composed: bool) -> dict[str, Path]:
    """The file of each node. A composed name includes the folders, unless the first starts with `_`."""
    found: dict[str, Path] = {}
    for file in yaml_files(folder):
        parts = file.relative_to(folder).with_suffix("").parts
        _add(found, "node", ".".join(parts) if composed and not parts[0].startswith("_") else parts[-1], file)
    return found


def _add(found: dict[str, Path], kind: str, name: str, file: Path) -> None:
    if name in found:
        raise ModelError(f"{found[name]} and {file} both define the {kind} {name}; remove one")
    found[name] = file


def document(path: Path, shown: str) -> tuple[Any, tuple[str, ...]]:
    """The contents of a file, and the keys that it repeats. The last of each counts."""
    try:
        loader = yaml.CSafeLoader(path.read_bytes())
        root = loader.get_single_node()
        repeated = tuple(_repeated(root, set()))
        return (root and loader.construct_document(root)) or {}, repeated
    except OSError as error:
        raise ModelError(f"{shown} cannot be read: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f" (line {mark.line + 1})" if mark else ""
        raise ModelError(f"{shown} is not valid YAML{line}") from None


def _repeated(node: yaml.Node | None, seen: set[int]) -> Iterator[str]:
    if id(node) in seen or not isinstance(node, yaml.CollectionNode):
        return
    seen.add(id(node))
    names = set()
    for item in node.value:
        key, value = item if isinstance(node, yaml.MappingNode) else (None, item)
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if (key.tag, key.value) in names:
                yield f"{key.value} (line {key.start_mark.line + 1})"
            names.add((key.tag, key.value))
        yield from _repeated(value, seen)


def parse(path: Path, shown: str) -> Layer:
    contents, repeated = document(path, shown)
    if isinstance(contents, dict):
        classes, parameters = contents.get("classes") or [], contents.get("parameters") or {}
        if isinstance(classes, list) and isinstance(parameters, dict):
            layer = Layer(shown, [str(name) for name in classes], parameters, repeated)
            try:
                _ = layer.values
            except RecursionError:
                raise ModelError(f"{shown} has a YAML anchor that holds itself") from None
            return layer
    raise ModelError(f"{shown} must hold a list `classes` and a mapping `parameters`")

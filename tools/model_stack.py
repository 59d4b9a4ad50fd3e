"""The layers that make up one node, and their compilation by reclass-rs.

reclass-rs tells only the result, or the first error. The layers tell which file said what.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from reclass_rs import Config, Reclass

from tools.model_files import Layer, ModelError, as_yaml, bare

# The innermost reference of a text, unless a backslash escapes it.
REFERENCE = re.compile(r"(?<!\\)\$\{([^${}]+)\}")
# References are followed only this far, since parameters may refer to each other in a circle.
MAX_STEPS = 10

# reclass-rs quotes the value that it stumbles on, which may be a secret. These parts of its errors
# hold only names.
SAFE_ERROR_PARTS = re.compile(
    r"lookup error for reference(?: '\$\{[\w-]+(?::[\w.-]+)+\}')?"
    r"|in parameter '[^']*'"
    r"|(?:In \S+: )?Can't merge [\w:]+ over [\w:]+"
    r"|Detected reference loop with reference paths \[.*\]"
    r"|Error while parsing ref\b"
    r"|invalid type"
)


@dataclass
class Stack:
    """The layers of one node in the order of their merging: the node's own file is last."""

    layers: dict[str, Layer] = field(default_factory=dict)
    includes: list[tuple[str, str]] = field(default_factory=list)
    missing: list[tuple[str, str]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # other formulas' service classes that the tree lacks

    NODE = ""

    def merged(self) -> dict[str, tuple[Any, Layer]]:
        """Each path's last value, with references still in it, and the layer that set it."""
        return {
            path: (value, layer) for layer in self.layers.values() for path, value in layer.values.items()
        }

    def expand(self, name: str, node: Layer) -> str:
        """Fill in the references of a class name from what is merged so far."""

        def lookup(reference: re.Match[str]) -> str:
            path, has_default, default = reference[1].partition("::")
            for layer in (*reversed(self.layers.values()), node):
                if path in layer.values:
                    return str(layer.values[path])
            return default if has_default else reference[0]

        for _ in range(MAX_STEPS if "${" in name else 0):
            name = REFERENCE.sub(lookup, name)
        return name

    def faults(self) -> Iterator[tuple[str, str]]:
        """The kind and message of every missing class and parameter, where reclass-rs stops at the first."""
        for by, name in self.missing:
            yield "missing-class", f"{self.layers[by].file} includes {name}, which does not exist"
        if self.missing:
            return  # The missing class may well be the one that defines the rest.
        merged = self.merged()
        defined = {path.split(":")[1] for path in merged if path.startswith("_param:")}
        for value, layer in merged.values():
            for reference in REFERENCE.findall(str(value)):
                root, _, rest = reference.partition(":")
                name = rest.partition(":")[0]
                # `::` brings a default value.
                if root == "_param" and name not in defined and "::" not in reference:
                    yield "unresolved-param", f"{layer.file} uses _param:{name}, which no class defines"

    def excerpt(self, paths: Iterable[str]) -> "Stack":
        """The same layers with only these branches, and with the values that they refer to."""
        merged, layers = self.merged(), self.layers
        wanted: set[str] = set()
        further = set(paths)
        while further - wanted:
            wanted |= further
            above = {path[: colon.start()] for path in wanted for colon in re.finditer(":", path)}
            layers = {
                name: replace(layer, parameters=_pruned(layer.parameters, wanted, above))
                for name, layer in self.layers.items()
            }
            further = {path for layer in layers.values() for path in _references(layer, merged)}
        return replace(self, layers=layers)

    def compile(self, file: str, options: dict[str, Any]) -> dict[str, Any]:
        """The parameters of a node whose file has this path below nodes/.

        reclass-rs gets copies of the layers, because it refuses some files that the Python reclass reads.
        """
        if self.missing:
            raise ModelError(f"does not compile: the class {self.missing[0][1]} does not exist")
        texts = [layer.text for layer in self.layers.values() if layer.parameters]
        files = {f"classes/c{number}.yml": text for number, text in enumerate(texts)}
        files[f"nodes/{file}"] = as_yaml({"classes": [f"c{number}" for number in range(len(texts))]})
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "classes").mkdir()
            Path(folder, "nodes", file).parent.mkdir(parents=True)
            for name, text in files.items():
                Path(folder, name).write_text(text, "utf-8")
            try:
                with _silenced():
                    reclass = Reclass.from_config(Config.from_dict(folder, options))
                    return dict(reclass.nodeinfo(next(iter(reclass.nodes))).parameters)
            except ValueError as error:
                cause = " ".join(SAFE_ERROR_PARTS.findall(str(error))) or "reclass-rs refuses it"
                raise ModelError(f"does not compile: {cause}") from None


def _pruned(tree: dict[Any, Any], wanted: set[str], above: set[str], prefix: str = "") -> dict[Any, Any]:
    kept = {}
    for key, value in tree.items():
        path = prefix + bare(key)
        if path in wanted or (path in above and not isinstance(value, dict)):  # It may refer to a mapping.
            kept[key] = value
        elif path in above and ((below := _pruned(value, wanted, above, f"{path}:")) or key != bare(key)):
            kept[key] = below
    return kept


def _references(layer: Layer, merged: dict[str, tuple[Any, Layer]]) -> Iterator[str]:
    """The paths that a layer refers to, with those whose names are made of other references."""

    def lookup(reference: re.Match[str]) -> str:
        return str(merged.get(reference[1], ("",))[0])

    for path, value in layer.values.items():
        text = f"{path} {value}"
        for _ in range(MAX_STEPS if "${" in text else 0):
            yield from (reference.partition("::")[0] for reference in REFERENCE.findall(text))
            text = REFERENCE.sub(lookup, text) if re.search(r"\$\{[^}]*\$\{", text) else ""


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """reclass-rs writes warnings that quote values straight to the standard error's descriptor."""
    saved = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)

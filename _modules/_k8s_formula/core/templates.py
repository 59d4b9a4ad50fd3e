"""Finds the formula's templates and renders them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple

import jinja2

from _k8s_formula.core import formats


class Salt(NamedTuple):
    """The Salt job that asks for the files."""

    functions: Mapping[str, Callable[..., Any]]
    saltenv: str
    cachedir: str


class Files:
    """The formula's files and those that the pillar names, wherever they come from."""

    def __init__(self, locate: Callable[[str], str], salt: Salt | None = None) -> None:
        self.locate = locate  # a salt:// address -> a local path, or "" if there is no such file
        self.salt = salt  # None in `make plan`
        self._jinja = jinja2.Environment(
            loader=jinja2.FunctionLoader(
                lambda name: self.read(name if "://" in name else f"salt://kubernetes/files/{name}")
            ),
            bytecode_cache=_bytecode_cache(salt.cachedir) if salt else None,
            extensions=["jinja2.ext.do"],
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self._jinja.filters["tojson"] = formats.inline

    def read(self, address: str) -> str:
        path = self.locate(address)
        if not path:
            raise FileNotFoundError(f"{address} is not on the file server")
        return Path(path).read_text(encoding="utf-8-sig")

    def render(self, template: str, /, **values: Any) -> str:
        """A template below kubernetes/files or at an address, with values in place."""
        return self._jinja.get_template(template).render(values)

    def objects(self, template: str, /, **values: Any) -> list[Any]:
        return formats.documents(self.render(template, **values))


def _bytecode_cache(salt_cache: str) -> jinja2.BytecodeCache:
    """Compiling takes far longer than rendering. Jinja checks each entry against its template's hash."""
    folder = Path(salt_cache, "kubernetes-templates")
    folder.mkdir(mode=0o700, exist_ok=True)
    return jinja2.FileSystemBytecodeCache(str(folder))


def from_tree(root: Path) -> Files:
    """Files of a checkout or a file root, without Salt."""

    def locate(address: str) -> str:
        path = root / address.partition("://")[2]
        return str(path) if path.is_file() else ""

    return Files(locate)

"""Finds the formula's templates, or a site's overrides of them, and renders them."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import jinja2

from _k8s_formula.core import formats, go_yaml
from _k8s_formula.core.errors import FormulaError

_OWN_FOLDER = "kubernetes/files"


class Salt(NamedTuple):
    """The Salt job that asks for the files."""

    functions: Mapping[str, Callable[..., Any]]
    saltenv: str
    cachedir: str


class Overrides(NamedTuple):
    """Where a site keeps its own templates: in `subfolders` of a folder on the file server, in this order."""

    folder: str
    subfolders: Sequence[str]


class Files:
    """The formula's templates, and the files that the pillar names.

    `locate` returns the local path of a salt:// address, or "" if there is no such file. `salt` is None
    where no Salt job runs, as in `make plan`.
    """

    def __init__(
        self, locate: Callable[[str], str], salt: Salt | None = None, overrides: Overrides | None = None
    ) -> None:
        self.locate = locate
        self.salt = salt
        self._overrides = overrides
        self._jinja = jinja2.Environment(
            loader=jinja2.FunctionLoader(lambda name: self.read(self._address(name))),
            bytecode_cache=_bytecode_cache(salt.cachedir) if salt else None,
            extensions=["jinja2.ext.do"],
            undefined=jinja2.StrictUndefined,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self._jinja.filters["tojson"] = formats.inline

    def read(self, address: str) -> str:
        """Return the text of the file at a salt:// or file:// address."""
        path = self.locate(address)
        if not path:
            raise FileNotFoundError(f"{address} is not on the file server")
        return Path(path).read_text(encoding="utf-8-sig")

    def template(self, address: str) -> jinja2.Template:
        """Return a compiled template, from which an sls can import as from a file."""
        return self._jinja.get_template(address)

    def render(self, template: str, /, **values: Any) -> str:
        """Render a template, given by its address or by its path below kubernetes/files."""
        address = self._address(template)
        try:
            return self._jinja.get_template(address).render(values)
        except jinja2.TemplateError as error:
            raise FormulaError(f"The template {address} cannot be rendered: {error}") from None

    def override(self, *names: str) -> str | None:
        """Return the address of the site's override of one of these templates, if it has any."""
        folder, subfolders = self._overrides or ("", ())
        paths = (f"{folder}/{subfolder}/{name}" for subfolder in subfolders for name in names)
        # The salt master caches its list of files, which may so name one that has just been deleted.
        return next(filter(self.locate, (f"salt://{path}" for path in paths if path in self._listed)), None)

    def objects(self, template: str, /, **values: Any) -> list[Any]:
        """Render a manifest, and return its YAML documents."""
        try:
            return go_yaml.documents(self.render(template, **values))
        except go_yaml.Unreadable:
            raise FormulaError(f"The template {self._address(template)} does not give valid YAML") from None

    def _address(self, name: str) -> str:
        return name if "://" in name else self.override(name) or f"salt://{_OWN_FOLDER}/{name}"

    @functools.cached_property
    def _listed(self) -> frozenset[str]:
        """One request for the list is quicker than one for each place where an override could be."""
        if not self.salt or not self._overrides:
            return frozenset()
        return frozenset(self.salt.functions["cp.list_master"](self.salt.saltenv, self._overrides.folder))


def _bytecode_cache(salt_cache: str) -> jinja2.BytecodeCache:
    """Compiling takes far longer than rendering. Jinja checks each entry against its template's hash."""
    folder = Path(salt_cache, "kubernetes-templates")
    folder.mkdir(mode=0o700, exist_ok=True)
    return jinja2.FileSystemBytecodeCache(str(folder))

"""Provides the classes that declare pillar keys and read a pillar against those declarations.

A branch of the pillar is a subclass of `Section`, and each of its keys is an attribute::

    class Kubelet(Section):
        '''The kubelet runs the pods of a node.

        Example::

            kubernetes:
              pool:
                kubelet:
                  fail_on_swap: false
        '''

        fail_on_swap = Key(t.boolean, "The kubelet refuses to start while swap is on.", True)

The one line of a key gives the check of its value, its default, its entry in the pillar reference, and
the type that mypy sees for ``node.own.kubelet.fail_on_swap``.

The pillar reference shows the docstring of a `Section`. The text before ``Example::`` describes the
branch. The indented YAML after it is a pillar that starts at ``kubernetes:``, and a test validates it.
A subclass does not inherit the docstring, and a small branch needs none.

A key's kind is a function that returns the clean value or raises `Invalid`; pillar/types.py has the
common ones. `described` gives a kind its type in a user's words, and a test requires that of every kind::

    @t.described("a port number, or 0")
    def port_or_zero(value: Any) -> int: ...

`t.between`, `t.one_of` and `t.fields` describe themselves. So does `t.pattern`, by what follows "must be".
"""

from __future__ import annotations

import copy
import operator
import re
from collections.abc import Mapping
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    ClassVar,
    Dict,
    Generic,
    Iterator,
    List,
    Literal,
    TypeVar,
    cast,
    overload,
)

from _k8s_formula.pillar.findings import Findings, Invalid, spelling

# A file that declares keys finds all that it needs here.
__all__ = ["Declaration", "Findings", "Group", "Invalid", "Key", "ListOf", "MapOf", "Section", "Unread"]

_Value = TypeVar("_Value", covariant=True)
_Item = TypeVar("_Item")
_Name = TypeVar("_Name")
_Section = TypeVar("_Section", bound="Section")

MASK = "<masked>"
# The message does not quote the key, because it may be a piece of a secret.
_STRAY = "has a stray key without a value; is a space missing after a colon, or a text with a comma unquoted?"


class Section(Dict[str, Any]):
    """The settings of one branch of the pillar: a dictionary by pillar key, with an attribute for each key.

    `given` holds the keys that the pillar set, as opposed to those that have their default.
    """

    declarations: ClassVar[dict[str, Declaration[Any]]] = {}
    given: frozenset[str] = frozenset()

    def __init_subclass__(cls) -> None:
        inherited = [base for base in reversed(cls.__bases__) if issubclass(base, Section)]
        cls.declarations = {key: item for base in inherited for key, item in base.declarations.items()}
        for attribute, declaration in list(vars(cls).items()):
            if isinstance(declaration, Declaration):
                key = declaration.key or attribute
                cls.declarations[key] = declaration
                setattr(cls, attribute, property(operator.itemgetter(key)))


class Declaration(Generic[_Value]):
    """The base of all declarations. A value of None, which YAML gives for an empty branch, counts as unset.

    `key` is the pillar key, for when that cannot be the name of a Python attribute.
    """

    meaning = ""
    key: str | None = None

    if TYPE_CHECKING:  # at run time, Section puts a property in the declaration's place

        def __get__(self, section: Section, owner: type[Section]) -> _Value: ...

    def read(self, value: Any, key: str, findings: Findings) -> _Value:
        """Return the cleaned value. What is wrong with it is added to `findings`, under `key`."""
        raise NotImplementedError

    def masked(self, value: Any) -> Any:
        """Return a value that `read` gave, with every secret in it replaced by MASK."""
        return value

    def walk(self, key: str) -> Iterator[tuple[str, Declaration[Any]]]:
        """Yield this declaration and all those below it, each with its pillar key."""
        yield key, self


class Key(Declaration[_Value]):
    """A key with one value. `kind` returns the clean value or raises Invalid; see pillar/types.py.

    A `secret` value is masked in all output. A `cluster_wide` one must be the same on every node, which the
    model check verifies. An empty text counts as unset, unless the key `may_be_empty`.
    """

    @overload
    def __init__(
        self: Key[_Item],
        kind: Callable[[Any], _Item],
        meaning: str,
        *,
        required: Literal[True],
        secret: bool = ...,
        cluster_wide: bool = ...,
        may_be_empty: bool = ...,
        key: str | None = ...,
    ) -> None: ...

    @overload
    def __init__(
        self: Key[_Item | None],
        kind: Callable[[Any], _Item],
        meaning: str,
        *,
        secret: bool = ...,
        cluster_wide: bool = ...,
        may_be_empty: bool = ...,
        key: str | None = ...,
    ) -> None: ...

    @overload
    def __init__(
        self: Key[_Item],
        kind: Callable[[Any], _Item],
        meaning: str,
        default: object,
        *,
        secret: bool = ...,
        cluster_wide: bool = ...,
        may_be_empty: bool = ...,
        key: str | None = ...,
    ) -> None: ...

    def __init__(
        self,
        kind: Callable[[Any], Any],
        meaning: str,
        default: Any = None,
        *,
        required: bool = False,
        secret: bool = False,
        cluster_wide: bool = False,
        may_be_empty: bool = False,
        key: str | None = None,
    ) -> None:
        self.key = key
        self.kind = kind
        self.meaning = meaning
        self.default = default
        self.required = required
        self.secret = secret
        self.cluster_wide = cluster_wide
        self.may_be_empty = may_be_empty or default == ""

    def read(self, value: Any, key: str, findings: Findings) -> _Value:
        if value is None or (value == "" and not self.may_be_empty):
            if self.required:
                findings.error(key, "is required")
        else:
            try:
                return cast(_Value, self.kind(value))
            except Invalid as cause:
                # A URL with an @ or a query may hold a password.
                hidden = self.secret or isinstance(value, (dict, list)) or re.search("[@?]", str(value))
                shown = "the value" if hidden else repr(value)[:80]
                findings.error(key, f"{shown} {cause}")
        return cast(_Value, None if self.default is None else copy.deepcopy(self.default))

    def masked(self, value: Any) -> Any:
        return MASK if self.secret and value else value


class Unread(Declaration[None]):
    """A key that MCP models carry and that has no effect. It is accepted and left out of the settings."""

    def __init__(self, meaning: str = "Not read.", *, key: str | None = None) -> None:
        self.key = key
        self.meaning = meaning


class Group(Declaration[_Value]):
    """A branch with fixed keys. An `optional` one is None in the settings when the pillar lacks it."""

    @overload
    def __init__(self: Group[_Section], section: type[_Section], *, key: str | None = ...) -> None: ...

    @overload
    def __init__(
        self: Group[_Section | None],
        section: type[_Section],
        *,
        optional: Literal[True],
        key: str | None = ...,
    ) -> None: ...

    def __init__(self, section: type[Section], *, optional: bool = False, key: str | None = None) -> None:
        self.section = section
        self.keys = section.declarations
        self.meaning = section.__doc__ or ""
        self.optional = optional
        self.key = key

    def extended(self, path: str, keys: Mapping[str, Declaration[Any]]) -> Group[_Value]:
        """Return a copy that has further keys in the branch at `path`, such as "common:addons"."""
        name, _, rest = path.partition(":")
        if name:
            branch = self.keys[name]
            assert isinstance(branch, Group)
            keys = {name: branch.extended(rest, keys)}
        extended = copy.copy(self)
        extended.keys = {**self.keys, **keys}
        return extended

    def read(self, value: Any, key: str, findings: Findings) -> _Value:
        if value is None and self.optional:
            return cast(_Value, None)
        given = self._declared(_as_map(value, key, findings), key, findings)
        section = self.section(
            (name, declaration.read(given.get(name), _below(key, name), findings))
            for name, declaration in self.keys.items()
            if not isinstance(declaration, Unread)
        )
        section.given = frozenset(name for name, item in given.items() if item not in (None, ""))
        return cast(_Value, section)

    def _declared(self, value: Mapping[Any, Any], key: str, findings: Findings) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for typed, item in value.items():
            name = typed if typed in self.keys else self._key_spelled_like(typed)
            if name is None and item is None and any(map(_is_secret, self.keys.values())):
                findings.warn(key, _STRAY)
            elif name is None:
                findings.unknown(_below(key, typed), typed, self.keys)
            elif name in given and given[name] != item:
                findings.error(_below(key, name), "is given twice, in two spellings; keep one")
            else:
                given[name] = item
        return given

    def _key_spelled_like(self, typed: Any) -> str | None:
        return next((name for name in self.keys if spelling(name) == spelling(typed)), None)

    def masked(self, value: Any) -> Any:
        return value and {name: self.keys[name].masked(item) for name, item in value.items()}

    def walk(self, key: str) -> Iterator[tuple[str, Declaration[Any]]]:
        yield key, self
        for name, declaration in self.keys.items():
            yield from declaration.walk(_below(key, name))


class MapOf(Declaration[Dict[_Name, _Item]]):
    """A branch whose keys the user chooses. The kind `names` checks and cleans them.

    If `item` is a Key, `kinds` can give it another kind under the names that match a regular expression.
    """

    @overload
    def __init__(self: MapOf[str, _Item], item: Declaration[_Item], meaning: str = ...) -> None: ...

    @overload
    def __init__(
        self,
        item: Declaration[_Item],
        meaning: str = ...,
        *,
        names: Callable[[Any], _Name],
        kinds: Mapping[str, Callable[[Any], Any]] | None = ...,
    ) -> None: ...

    def __init__(
        self,
        item: Declaration[_Item],
        meaning: str = "",
        *,
        names: Callable[[Any], Any] = str,
        kinds: Mapping[str, Callable[[Any], Any]] | None = None,
    ) -> None:
        self.item: Declaration[_Item] = item
        self.meaning = meaning
        self.names = names
        self._by_pattern = {pattern: _with_kind(item, kind) for pattern, kind in (kinds or {}).items()}

    def read(self, value: Any, key: str, findings: Findings) -> dict[_Name, _Item]:
        items: dict[Any, Any] = {}
        for typed, item in _as_map(value, key, findings).items():
            try:
                name = self.names(typed)
            except Invalid as cause:
                if item is None and _is_secret(self.item):
                    findings.error(key, _STRAY)
                else:
                    findings.error(_below(key, typed), f"the name {cause}")
                continue
            if name in items:
                findings.error(_below(key, typed), "is given twice, in two spellings; keep one")
            special = (each for pattern, each in self._by_pattern.items() if re.fullmatch(pattern, name))
            items[name] = next(special, self.item).read(item, _below(key, typed), findings)
        return items

    def masked(self, value: Any) -> Any:
        return {name: self.item.masked(item) for name, item in value.items()}

    def walk(self, key: str) -> Iterator[tuple[str, Declaration[Any]]]:
        yield key, self
        yield from self.item.walk(_below(key, "<name>"))


class ListOf(Declaration[List[_Item]]):
    """A list. One item on its own stands for a list of one, and an empty or refused item is left out."""

    def __init__(self, item: Declaration[_Item | None], meaning: str = "", *, key: str | None = None) -> None:
        self.key = key
        self.item: Declaration[_Item | None] = item
        self.meaning = meaning

    def read(self, value: Any, key: str, findings: Findings) -> list[_Item]:
        items = value if isinstance(value, (list, tuple)) else [value]
        cleaned = (
            self.item.read(item, _below(key, index), findings)
            for index, item in enumerate(items)
            if item not in (None, "", {})
        )
        return [item for item in cleaned if item is not None]

    def masked(self, value: Any) -> Any:
        return [self.item.masked(item) for item in value]

    def walk(self, key: str) -> Iterator[tuple[str, Declaration[Any]]]:
        yield key, self
        yield from self.item.walk(_below(key, "<n>"))


def _as_map(value: Any, key: str, findings: Findings) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if value not in (None, ""):
        found = "a list" if isinstance(value, list) else "a single value"
        findings.error(key, f"must be a map of keys to values, not {found}")
    return {}


def _is_secret(declaration: Declaration[Any]) -> bool:
    return isinstance(declaration, Key) and declaration.secret


def _with_kind(key: Any, kind: Callable[[Any], Any]) -> Declaration[Any]:
    other: Key[Any] = copy.copy(key)
    other.kind = kind
    return other


def _below(key: str, name: Any) -> str:
    return f"{key}:{name}" if key else str(name)

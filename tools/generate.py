"""Writes what follows from the modules: the pillar reference, and the digest by which minions sync."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(CHECKOUT / "_modules"))

from _k8s_formula.addons import catalog
from _k8s_formula.pillar.declarations import (
    Declaration,
    Key,
    Unread,
)

INTRODUCTION = """\
================
Pillar reference
================

.. Written by `make format` from the declarations in _modules/k8s_keys*.py.

Every key is below ``kubernetes``. ``<name>`` stands for a name of your choice, and ``<n>`` for an item of a
list. Keys marked *secret* appear in no output.
"""


def reference() -> str:
    first_seen: dict[int, str] = {}
    pages = [INTRODUCTION]
    for branch, declaration in catalog.PILLAR.keys.items():
        pages.append(f"{branch}\n{'=' * len(branch)}\n")
        pages.append(
            ".. list-table::\n   :header-rows: 1\n\n   * - Key\n     - Type\n     - Default\n     - Meaning"
        )
        pages += [
            f"   * - ``{key}``\n     - {kind}\n     - {default}\n     - {meaning}".replace("- \n", "-\n")
            for key, kind, default, meaning in _rows(branch, declaration, first_seen)
        ]
        pages.append("")
    return "\n".join(pages)


def _rows(branch: str, root: Declaration, first_seen: dict[int, str]) -> Iterator[tuple[str, str, str, str]]:
    """A branch that is declared once and used twice, such as the network, is listed once."""
    skipped = "\0"
    for key, item in root.walk(branch):
        if key.startswith(f"{skipped}:"):
            continue
        meaning = re.sub(r"[*|`]|_\b", r"\\\g<0>", item.meaning)
        if isinstance(item, Key):
            default = (
                "required"
                if item.required
                else ""
                if item.default in (None, {}, [])
                else _shown(item.default)
            )
            yield key, item.kind.__name__.strip("_") + (", *secret*" if item.secret else ""), default, meaning
        elif not isinstance(item, Unread) and first_seen.setdefault(id(item), key) != key:
            skipped = key
            yield key, "", "", f"As ``{first_seen[id(item)]}``."
        elif meaning:
            yield key, "", "", meaning


def _shown(value: object) -> str:
    return f"``{value if isinstance(value, str) and value else json.dumps(value)}``"


def map_jinja() -> str:
    sources = sorted(path for folder in ("_modules", "_states") for path in (CHECKOUT / folder).rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in sources)).hexdigest()
    return re.sub(r"(?<=set digest = ')\w+", digest[:16], (CHECKOUT / "kubernetes/map.jinja").read_text())


def main() -> None:
    for name, text in (("docs/pillar.rst", reference()), ("kubernetes/map.jinja", map_jinja())):
        path = CHECKOUT / name
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{name} is out of date; run `make format`.")


if __name__ == "__main__":
    main()

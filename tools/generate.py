"""Writes what follows from the modules: the pillar reference, and the digest by which minions sync."""

import hashlib
import re
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(CHECKOUT), str(CHECKOUT / "_modules")]

from _k8s_formula.addons import catalog
from tools import reference


def map_jinja() -> str:
    sources = sorted(path for folder in ("_modules", "_states") for path in (CHECKOUT / folder).rglob("*.py"))
    # kubernetes/sync.jinja works out the same sum from the files on a minion.
    hashes = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in sources)
    digest = hashlib.sha256("".join(hashes).encode()).hexdigest()
    return re.sub(r"(?<=set digest = ')\w+", digest[:16], (CHECKOUT / "kubernetes/map.jinja").read_text())


def main() -> None:
    pages = reference.pages(catalog.PILLAR)
    for path in reference.stale_pages(CHECKOUT, pages):
        if "--check" in sys.argv:
            sys.exit(f"{path.relative_to(CHECKOUT)} is no longer part of the reference; run `make format`.")
        path.unlink()
    for name, text in {**pages, "kubernetes/map.jinja": map_jinja()}.items():
        path = CHECKOUT / name
        if "--check" not in sys.argv:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"{name} is out of date; run `make format`.")


if __name__ == "__main__":
    main()

"""Reads the formula's templates from a checkout, for use without Salt."""

from pathlib import Path

from _k8s_formula.core.templates import Files


def from_tree(*roots: Path) -> Files:
    """Return the files below these folders. As with Salt's file_roots, the first that has a file counts."""

    def locate(address: str) -> str:
        paths = (root / address.partition("://")[2] for root in roots)
        return str(next(filter(Path.is_file, paths), ""))

    return Files(locate)

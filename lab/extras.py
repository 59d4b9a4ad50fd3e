"""Further downloads and images for the lab, from the folder that the variable LAB_EXTRAS names.

files/<host>/<path>    is served in place of https://<host>/<path>
images/*.tar           each holds images as `docker save` or `ctr images export` writes them
"""

import json
import os
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab import images


def stage(root: Path) -> None:
    """Put the extras into the mirror's folder, in place of what it has under the same names."""
    for file in _found("files/**/*"):
        served = root / file.relative_to(os.environ["LAB_EXTRAS"])
        served.parent.mkdir(parents=True, exist_ok=True)
        served.unlink(missing_ok=True)  # It may share its data with the cache.
        shutil.copyfile(file, served)
    for archive, image in _images():
        layers = (_read(archive, layer) for layer in image["Layers"])
        images.save(root / "images", _read(archive, image["Config"]), layers, image["RepoTags"])


def missing(*wanted: str) -> list[str]:
    """Those of these image names and https:// addresses that the extras lack."""
    names = [name for _, image in _images() for name in image["RepoTags"]]
    return [each for each in wanted if each not in names and not _found(each.replace("https:/", "files", 1))]


def _found(pattern: str) -> list[Path]:
    folder = os.environ.get("LAB_EXTRAS")
    return sorted(filter(Path.is_file, Path(folder).glob(pattern))) if folder else []


def _images() -> Iterator[tuple[tarfile.TarFile, dict[str, Any]]]:
    for file in _found("images/*.tar"):
        with tarfile.open(file) as archive:
            yield from ((archive, image) for image in json.loads(_read(archive, "manifest.json")))


def _read(archive: tarfile.TarFile, name: str) -> bytes:
    member = archive.extractfile(name)
    return member.read() if member else b""

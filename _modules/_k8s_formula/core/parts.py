"""The words in which decisions are stated. kubernetes/macros.jinja turns each into a Salt state."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

Object = Any  # an API object, as a dict


class File(NamedTuple):
    """A file with `contents`, or a copy of `source`. A secret one never passes through an sls or a diff.

    The `bulk` files of a part share one state, for when they are many or large.
    """

    path: str
    contents: str = ""
    mode: str = "0600"
    secret: bool = False
    source: str = ""
    group: str = "root"
    bulk: bool = False


class Link(NamedTuple):
    path: str
    target: str


class Download(NamedTuple):
    """Programs from one address, checked against `hash` or else against the file at `hash_url`."""

    url: str
    directory: str  # one per version, so that an upgrade never writes over a running program
    links: Mapping[str, str]  # path of a symlink -> file name in the directory
    hash: str | None = None
    hash_url: str | None = None
    archive: bool = False  # a tar archive, searched for those file names
    links_into: str | None = None  # a directory that gets a symlink to every program of the archive
    reports: str | None = None  # the minor release, such as 1.34, that the program must report


class Certificate(NamedTuple):
    """A certificate that a master issues for itself, as `<base>.crt` and `<base>.key`."""

    base: str
    ca: str  # base of the issuer's two files
    name: str
    groups: Sequence[str] = ()
    hosts: Sequence[str] = ()  # any makes it a server certificate
    client: bool = True
    lifetime: str = "8760h"


class Unit(NamedTuple):
    """A systemd unit that runs, and restarts when one of the files that it `reads` changes."""

    name: str
    reads: Sequence[str] = ()
    ready: str | None = None  # asked at the end of the run: an http:// or tcp:// address, or a kubeconfig
    reloads: Sequence[str] = ()  # those of `reads` whose change needs only a reload
    first_waits_for: str | None = None  # like `ready`, but asked for a while before the very first start


class ObjectSet(NamedTuple):
    """A named set of API objects. What leaves the set is pruned; `absent` is deleted whoever made it."""

    name: str
    present: Sequence[Object] = ()
    absent: Sequence[Object] = ()


class Part(NamedTuple):
    """One piece of a node. Files, links and units that leave a part are removed from the node."""

    packages: Sequence[str] = ()
    kernel_modules: Sequence[str] = ()
    sysctls: Sequence[tuple[str, str]] = ()
    downloads: Sequence[Download] = ()
    files: Sequence[File] = ()
    links: Sequence[Link] = ()
    certificates: Sequence[Certificate] = ()
    units: Sequence[Unit] = ()
    objects: Sequence[ObjectSet] = ()
    problems: Sequence[str] = ()  # what could not be decided: a failed state, while the rest goes ahead
    adopted: Sequence[str] = ()  # paths that a pod or a download makes; removed once they leave the part


def join(*parts: Part) -> Part:
    return Part(*([item for field in fields for item in field] for fields in zip(*parts)))

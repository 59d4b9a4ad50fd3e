"""Describes what a node should have: files, downloads, certificates, units and API objects.

A node is made of parts, such as "kubelet" or "etcd". A function decides each part from the settings and
returns these records, and the sls files declare a state for each record.
"""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

Object = Any  # an API object, as a dict


class File(NamedTuple):
    """A file that has `contents`, or is a copy of `source`.

    The text of a `secret` file appears in no sls and no diff. The `bulk` files of a part share one state,
    which is quicker when they are many or large.

    `settings` is the data that a template has placed in the file, such as a program's arguments. It is
    recorded when the unit starts. With a `context`, the sls has Salt render the formula's template.
    """

    path: str
    contents: str = ""
    mode: str = "0600"
    secret: bool = False
    source: str = ""
    group: str = "root"
    bulk: bool = False
    settings: Mapping[str, Sequence[str]] = {}
    context: Mapping[str, Any] = {}


class Link(NamedTuple):
    """A symbolic link."""

    path: str
    target: str


class Download(NamedTuple):
    """Programs to download from one URL. They are checked against `hash`, or else the file at `hash_url`."""

    url: str
    directory: str  # Each version has its own, so that an upgrade never overwrites a running program.
    links: Mapping[str, str]  # Maps the path of each symlink to a file name in the directory.
    hash: str | None = None
    hash_url: str | None = None
    archive: bool = False  # The download is a tar archive that holds those files.
    links_into: str | None = None  # This directory gets a symlink to every program of the archive.
    reports: str | None = None  # The program must report this minor release, such as 1.34.
    any_origin: bool = False  # Programs in the directory stay, even if they came from another URL.


class Certificate(NamedTuple):
    """A certificate that a master issues for itself, as `<base>.crt` and `<base>.key`."""

    base: str
    ca: str  # The path of the issuer's certificate and key, without the suffix.
    name: str
    groups: Sequence[str] = ()
    hosts: Sequence[str] = ()  # With any host, it is also a server certificate.
    client: bool = True
    lifetime: str = "8760h"
    chain: str = ""  # Certificates in PEM format that follow it in its file.


class Unit(NamedTuple):
    """A systemd unit that is kept running, and restarts when one of the files that it `reads` changes.

    `ready` is checked at the end of the run. It is an http:// or tcp:// address that must answer, or a
    kubeconfig whose API server must. A change of a file in `reloads` makes it reload instead of restart.

    `named` are those of `reads` that only the pillar names. `unaffected_by` are those whose change in this
    run means nothing to the running program.
    """

    name: str
    reads: Sequence[str] = ()
    ready: str | None = None
    reloads: Sequence[str] = ()
    named: Sequence[str] = ()
    unaffected_by: Sequence[str] = ()


class ObjectSet(NamedTuple):
    """A named set of API objects.

    An object that is no longer `present` is pruned. Those in `absent` are deleted, whoever created them,
    except a namespace that is in use. Those in `switched_off` are left out on purpose, so pruning them needs
    no confirmation.
    """

    name: str
    present: Sequence[Object] = ()
    absent: Sequence[Object] = ()
    switched_off: Sequence[Object] = ()


class Part(NamedTuple):
    """Everything that one component needs on a node.

    Files, links and units that leave a part are removed from the node. So are the `adopted` paths, which a
    pod or a download creates. `problems` says what could not be decided: that fails one state, and the
    rest of the part is still applied.
    """

    packages: Sequence[str] = ()
    kernel_modules: Sequence[str] = ()
    sysctls: Sequence[tuple[str, str]] = ()
    downloads: Sequence[Download] = ()
    files: Sequence[File] = ()
    links: Sequence[Link] = ()
    certificates: Sequence[Certificate] = ()
    units: Sequence[Unit] = ()
    objects: Sequence[ObjectSet] = ()
    problems: Sequence[str] = ()
    adopted: Sequence[str] = ()


def join(*parts: Part) -> Part:
    """Return one part that holds everything of the given parts."""
    return Part(*([item for field in fields for item in field] for fields in zip(*parts)))

"""Downloads programs and links them into place, but only after they have passed every check.

A receipt beside the programs records where they came from, so that a later run need not download them
again.
"""

from __future__ import annotations

import errno
import hashlib
import os
import re
import shutil
import tarfile
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

import requests

from _k8s_formula.core import checksums, disk, http
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.parts import Download
from _k8s_formula.downloads import receipts, registry
from _k8s_formula.downloads.registry import Access, ImageError
from _k8s_formula.host.facts import reported_version

_CHUNK = 1 << 20
_DIRECT = Access()

# Returns the local path of a salt:// or file:// address, or "" if there is no such file.
Locate = Callable[[str], str]


class DownloadError(FormulaError):
    """A file could not be downloaded, or is not the one that the pillar asks for."""


def name(download: Download) -> str:
    """Return the path by which a download is named in changes: its directory of links, or its first link."""
    return download.links_into or next(iter(download.links))


def shown(url: str) -> str:
    """Return an address without its password and its query string, which may hold a signature."""
    return without_passwords(url).partition("?")[0]


def without_passwords(text: str) -> str:
    """Return a text without the user names and passwords of the addresses in it."""
    return re.sub(r'(?<=://)[^/\s"]*@', "", text)


def changes(download: Download, pending: Sequence[str] = ()) -> dict[str, Any]:
    """Return what `install` would change, by the path of each symlink. See `receipts.read` for `pending`."""
    _require_executable(download.directory)
    programs = _installed(download, pending)
    if programs is None:
        paths = [name(download), *download.links]
        return {path: f"{shown(download.url)} in {download.directory}" for path in paths}
    return {path: f"link to {target}" for path, target in _stale_links(download, programs)}


def is_fetched(download: Download, pending: Sequence[str] = ()) -> bool:
    """Return whether the programs are intact in their directory, whether or not they are linked yet."""
    return _installed(download, pending) is not None


def fetch(downloads: Sequence[Download], locate: Locate, access: Access = _DIRECT) -> None:
    """Download the programs that are missing or damaged. No symlink changes."""
    for download in downloads:
        if not is_fetched(download):
            _fetch(download, locate, access)


def install(
    downloads: Sequence[Download],
    locate: Locate,
    before_links: Callable[[], None] = lambda: None,
    access: Access = _DIRECT,
) -> None:
    """Fetch the programs, and then point the symlinks at them.

    No symlink changes until every download has succeeded, so a failure never leaves a mix of releases.
    `before_links` may still refuse the programs.
    """
    fetch(downloads, locate, access)
    before_links()
    for download in downloads:
        for path, target in _stale_links(download, _installed(download) or []):
            disk.link(path, target)


def _installed(download: Download, pending: Sequence[str] = ()) -> list[str] | None:
    """Return the programs in the receipt, or None if one is damaged or they are from another download."""
    receipt = receipts.read(_receipt(download), pending)
    if not receipt:
        return None
    same = download.hash in receipt["hashes"] if download.hash else receipt["file"] == _origin(download)
    return list(receipt["programs"]) if same or download.any_origin else None


def _require_executable(directory: str) -> None:
    path = Path(os.path.realpath(directory))
    existing = [folder for folder in (path, *path.parents) if folder.exists()]
    if os.statvfs(existing[0]).f_flag & os.ST_NOEXEC:
        mount = next((folder for folder in existing if os.path.ismount(folder)), existing[0])
        raise DownloadError(
            f"The programs in {directory} cannot run, because {mount} is mounted with noexec; "
            f"run `mount -o remount,exec {mount}`, and remove the option from /etc/fstab"
        )


def _fetch(download: Download, locate: Locate, access: Access) -> None:
    try:
        _fetch_and_check(download, locate, access)
    except OSError as cause:  # The error of a write to a full disk has no path.
        advice = "; free some space there" if cause.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        raise DownloadError(
            f"{shown(download.url)} could not be installed in {download.directory} ({cause}){advice}"
        ) from None


def _fetch_and_check(download: Download, locate: Locate, access: Access) -> None:
    is_image = download.url.startswith(registry.SCHEME)  # An image's manifest holds the digests.
    expected = None if is_image else download.hash or published_hash(download, locate, access.proxy)
    stage = Path(f"{download.directory}.partial")
    shutil.rmtree(stage, ignore_errors=True)
    stage.mkdir(parents=True)
    try:
        fetched = stage / (".archive" if download.archive else next(iter(download.links.values())))
        url = download.url
        data = registry.program(url, fetched, access) if is_image else chunks(url, locate, access.proxy)
        hashes = save(download.url, data, fetched, expected)
        programs = _unpack(fetched, download) if download.archive else [fetched.name]
        for program in programs:
            (stage / program).chmod(0o755)
            _check_release(stage / program, download)
        Path(download.directory).mkdir(exist_ok=True)
        for program in programs:
            with (stage / program).open("rb") as file:
                os.fsync(file.fileno())
            (stage / program).replace(f"{download.directory}/{program}")
    except ImageError as cause:
        raise DownloadError(f"{download.url[len(registry.SCHEME) :]} {cause}") from None
    finally:
        shutil.rmtree(stage)
    receipt = receipts.file(_receipt(download), _origin(download), hashes, programs)
    disk.write(receipt.path, receipt.contents, 0o644)


def save(url: str, data: Iterable[bytes], target: Path, expected: str | None) -> list[str]:
    """Write a download to `target`, and return its hashes. Fail if `expected` is not among them."""
    digests = {kind: hashlib.new(kind) for kind in ("sha256", (expected or "sha256").partition("=")[0])}
    with target.open("wb") as file:
        for chunk in data:
            file.write(chunk)
            for digest in digests.values():
                digest.update(chunk)
    hashes = [f"{kind}={digest.hexdigest()}" for kind, digest in digests.items()]
    if expected and expected not in hashes:
        raise DownloadError(f"{shown(url)} has the hash {hashes[-1]}, not {expected}; nothing was installed")
    return hashes


def checksum_url(download: Download) -> str:
    """Return the address of the file that has a download's hash if the pillar has none."""
    path, mark, query = download.url.partition("?")
    return download.hash_url or f"{path}.sha256{mark}{query}"


def published_hash(download: Download, locate: Locate, proxy: Mapping[str, str]) -> str:
    """Return the hash that a download's checksum file lists for it."""
    url = checksum_url(download)
    try:
        text = b"".join(chunks(url, locate, proxy)).decode(errors="replace")
    except DownloadError as cause:
        raise DownloadError(
            f"{cause}; check the version and the mirror, or set the hash in the pillar"
        ) from None
    rows = [row.split() for row in text.splitlines() if row.strip()]
    named = [row for row in rows if row[-1].lstrip("*").rpartition("/")[2] == _file_name(download)]
    candidates = named or (rows if len(rows) == 1 else [])
    digest = checksums.parse(candidates[0][0]) if candidates else None
    if not digest:
        raise DownloadError(
            f"{shown(url)} lists no hash of {_file_name(download)}; set the hash in the pillar"
        )
    return digest


def chunks(url: str, locate: Locate, proxy: Mapping[str, str]) -> Iterator[bytes]:
    """Yield the contents of an http://, https://, salt:// or file:// address, piece by piece."""
    if not url.startswith("http"):
        path = locate(url)
        if not path:
            raise DownloadError(f"{url} was not found")
        with open(path, "rb") as file:
            yield from iter(lambda: file.read(_CHUNK), b"")
        return
    try:
        with http.download_session(proxy) as session, session.get(
            url, stream=True, timeout=(15, 120), headers={"Accept-Encoding": "identity"}
        ) as answer:
            if not answer.ok:
                raise DownloadError(f"{shown(url)} answered {http.refusal(answer)}")
            yield from answer.iter_content(_CHUNK)
    except requests.RequestException as cause:  # Its text may hold the password in the address.
        raise DownloadError(f"{shown(url)} could not be fetched ({http.cause(cause)})") from None


def _unpack(archive: Path, download: Download) -> list[str]:
    """Extract the programs by their base names, so that no path in the archive can lead elsewhere."""
    wanted = set(download.links.values())
    programs = set()
    try:
        with tarfile.open(archive) as members:
            for member in members:
                program = member.name.rpartition("/")[2]
                source = members.extractfile(member) if member.isfile() else None
                if source and (program in wanted or (download.links_into and member.mode & 0o100)):
                    with (archive.parent / program).open("wb") as file:
                        shutil.copyfileobj(source, file, _CHUNK)
                    programs.add(program)
    except tarfile.TarError as cause:
        raise DownloadError(f"{shown(download.url)} is not a tar archive: {cause}") from None
    if wanted - programs or not programs:
        raise DownloadError(
            f"{shown(download.url)} does not contain {', '.join(sorted(wanted - programs)) or 'any program'}"
        )
    return sorted(programs)


def _check_release(program: Path, download: Download) -> None:
    if download.reports:
        version = reported_version(str(program))
        if not (version or "").startswith(f"{download.reports}."):
            raise DownloadError(
                f"{shown(download.url)} reports version {version or 'none'}, but the pillar asks for "
                f"{download.reports}; nothing was installed"
            )


def _stale_links(download: Download, programs: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and the target of each symlink that does not lead to its program yet."""
    into = {f"{download.links_into}/{program}": program for program in programs if download.links_into}
    # A pod network's installer may put its own build of a CNI plugin there. That file is left alone.
    free = {
        path: program for path, program in into.items() if os.path.islink(path) or not os.path.exists(path)
    }
    for path, program in {**free, **download.links}.items():
        target = f"{download.directory}/{program}"
        if not os.path.islink(path) or os.readlink(path) != target:
            yield path, target


def _receipt(download: Download) -> Path:
    return Path(download.directory, f".{os.path.basename(name(download))}.receipt")


def _origin(download: Download) -> str:
    """Return what identifies a download that has no hash in the pillar.

    A file with a published hash is the same on every mirror, so its name is enough. Any other file is
    identified by its whole address.
    """
    return _file_name(download) if download.hash_url else shown(download.url)


def _file_name(download: Download) -> str:
    return shown(download.url).rpartition("/")[2]

"""Downloads one program out of a container image. This needs no container runtime on the node."""

from __future__ import annotations

import contextlib
import hashlib
import json
import platform
import posixpath
import re
import tarfile
import tempfile
from pathlib import Path
from typing import IO, Any, Iterator

import requests

from _k8s_formula.core import http
from _k8s_formula.core.errors import FormulaError

SCHEME = "image+"
_CHUNK = 1 << 20
_PROGRAM_DIRECTORIES = ("", "bin", "usr/local/bin", "usr/bin", "opt/cni/bin")
_MANIFEST_TYPES = (
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
)


class ImageError(FormulaError):
    """An image could not be used. The message continues a sentence that starts with the image's address."""


def in_full(image: str) -> str:
    """Return an image's name with the registry and the tag that Docker's short forms leave out."""
    host, slash, _ = image.partition("/")
    if not slash or not ("." in host or ":" in host or host == "localhost"):
        image = f"docker.io/{image}" if slash else f"docker.io/library/{image}"
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def address(image: str, plain: bool = False) -> str:
    """Return the address of an image's manifest, with SCHEME before it. `plain` means HTTP without TLS."""
    name, _, digest = in_full(image).partition("@")
    host, _, path = name.partition("/")
    repository, _, tag = path.partition(":")
    host = "registry-1.docker.io" if host == "docker.io" else host
    return f"{SCHEME}{'http' if plain else 'https'}://{host}/v2/{repository}/manifests/{digest or tag}"


def program(url: str, target: Path) -> Iterator[bytes]:
    """Yield the contents of the program that has the name of `target`, from the top layer that has it."""
    repository, _, reference = url[len(SCHEME) :].rpartition("/manifests/")
    try:
        with http.download_session() as session:
            for layer in reversed(_layers(session, repository, reference)):
                with tempfile.TemporaryFile(dir=target.parent) as blob:
                    _save_blob(session, f"{repository}/blobs/{layer['digest']}", blob)
                    with tarfile.open(fileobj=blob) as archive:
                        found = _member(archive, target.name)
                        if found:
                            yield from iter(lambda: found.read(_CHUNK), b"")  # noqa: B023
                            return
    except requests.RequestException as cause:
        raise ImageError(f"could not be fetched ({http.cause(cause)})") from None
    except (LookupError, TypeError, ValueError, tarfile.TarError):
        raise ImageError("is not a Docker schema 2 or OCI image with tar layers") from None
    raise ImageError(f"contains no program named {target.name}")


def _layers(session: requests.Session, repository: str, reference: str) -> list[dict[str, Any]]:
    answer = _get(session, f"{repository}/manifests/{reference}")
    digest = reference if ":" in reference else answer.headers.get("Docker-Content-Digest")
    manifest = json.loads(answer.content)
    if digest and manifest["schemaVersion"] == 2:
        _check_digest(digest, hashlib.new(digest.partition(":")[0], answer.content))
    if "manifests" not in manifest:
        return list(manifest["layers"])
    arch = "arm64" if platform.machine() in ("aarch64", "arm64") else "amd64"
    for entry in manifest["manifests"]:
        if (entry["platform"]["os"], entry["platform"]["architecture"]) == ("linux", arch):
            return _layers(session, repository, entry["digest"])
    raise ImageError(f"has no image for linux/{arch}")


def _save_blob(session: requests.Session, url: str, file: IO[bytes]) -> None:
    digest = url.rpartition("/")[2]
    seen = hashlib.new(digest.partition(":")[0])
    with _get(session, url) as answer:
        for chunk in answer.iter_content(_CHUNK):
            file.write(chunk)
            seen.update(chunk)
    _check_digest(digest, seen)
    file.seek(0)


def _check_digest(digest: str, seen: Any) -> None:
    if digest != f"{seen.name}:{seen.hexdigest()}":
        raise ImageError(
            f"has a manifest or layer that does not match its digest {digest}; nothing was installed"
        )


def _member(archive: tarfile.TarFile, name: str) -> IO[bytes] | None:
    paths = {posixpath.join("/", folder, name) for folder in _PROGRAM_DIRECTORIES}
    for member in archive:
        if not member.isdir() and posixpath.normpath(posixpath.join("/", member.name)) in paths:
            with contextlib.suppress(KeyError):  # The member is a link into another layer.
                return archive.extractfile(member)
    return None


def _get(session: requests.Session, url: str) -> requests.Response:
    """Send a GET request, with an anonymous token if the registry asks for one, as most of them do."""
    headers = {"Accept": ", ".join(_MANIFEST_TYPES), "Accept-Encoding": "identity"}
    answer = session.get(url, headers=headers, stream=True, timeout=(15, 120))
    challenge = dict(re.findall(r'(\w+)="([^"]*)"', answer.headers.get("WWW-Authenticate", "")))
    if answer.status_code == 401 and "scope" in challenge:
        granted = session.get(challenge.pop("realm"), params=challenge, timeout=(15, 120))
        if granted.ok:
            token = granted.json().get("token") or granted.json()["access_token"]
            headers["Authorization"] = f"Bearer {token}"
            answer = session.get(url, headers=headers, stream=True, timeout=(15, 120))
    if not answer.ok:
        raise ImageError(f"answered {http.refusal(answer)}")
    return answer

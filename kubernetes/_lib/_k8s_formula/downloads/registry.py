"""Downloads one program out of a container image. This needs no container runtime on the node."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import platform
import posixpath
import re
import tarfile
import tempfile
import urllib.parse
from pathlib import Path
from typing import IO, Any, Iterator, Mapping, NamedTuple, Sequence

import requests

from _k8s_formula.core import http, locations
from _k8s_formula.core.errors import FormulaError

SCHEME = "image+"
_DOCKER_HUB = "registry-1.docker.io"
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


class Login(NamedTuple):
    """What one registry or mirror demands of its clients."""

    user: str | None = None
    password: str | None = None
    ca: str | None = None


class Access(NamedTuple):
    """How a node reaches the outside. The mirrors and logins are by the host name of a registry."""

    proxy: Mapping[str, str] = {}
    mirrors: Mapping[str, Sequence[str]] = {}
    logins: Mapping[str, Login] = {}


def in_full(image: str) -> str:
    """Return an image's name with the registry and the tag that Docker's short forms leave out."""
    host, path = locations.split_image(image)
    return f"{host}/{path}" if ":" in path.rpartition("/")[2] else f"{host}/{path}:latest"


def address(image: str, plain: bool = False) -> str:
    """Return the address of an image's manifest, with SCHEME before it. `plain` means HTTP without TLS."""
    name, _, digest = in_full(image).partition("@")
    host, path = locations.split_image(name)
    repository, _, tag = path.partition(":")
    return (
        f"{SCHEME}{'http' if plain else 'https'}://{server(host)}/v2/{repository}/manifests/{digest or tag}"
    )


def server(host: str) -> str:
    """Return the server that answers for a registry. Only Docker Hub's has another name than its images."""
    return _DOCKER_HUB if host == "docker.io" else host


def host_of(url: str) -> str:
    """Return the registry or mirror at a URL, by the name that it has in the pillar."""
    host = urllib.parse.urlsplit(url).netloc.lower()
    return "docker.io" if host == _DOCKER_HUB else host


def mirrors_of(host: str, mirrors: Mapping[str, Sequence[str]]) -> Sequence[str]:
    """Return the URLs that are tried before a registry."""
    return mirrors.get(host) or mirrors.get("_default") or ()


def api_root(mirror: str) -> str:
    """Return the URL below which a mirror has its repositories. A path with /v2 in it is taken as it is."""
    url = mirror.rstrip("/")
    return url if "/v2/" in urllib.parse.urlsplit(f"{url}/").path else f"{url}/v2"


def program(url: str, target: Path, access: Access) -> Iterator[bytes]:
    """Yield the contents of the program that has the name of `target`, from the top layer that has it.

    Like containerd, this asks the registry's mirrors first, and goes on to the next if one lacks the image.
    """
    origin, _, path = url[len(SCHEME) :].partition("/v2/")
    name, _, reference = path.rpartition("/manifests/")
    host = host_of(origin)
    faults = []
    for root in dict.fromkeys([*map(api_root, mirrors_of(host, access.mirrors)), f"{origin}/v2"]):
        repository = f"{root}/{name}"
        with _session(root, host, access) as session:
            try:
                with _explained():
                    layers = _layers(session, repository, reference)
            except ImageError as error:
                faults.append(f"{error} at the mirror {root}" if host_of(root) != host else str(error))
                continue
            with _explained():
                yield from _from_layers(session, repository, layers, target)
            return
    raise ImageError("; it ".join(faults))


def authorization(root: str, image: str, access: Access) -> str | None:
    """Return the header with which the registry or mirror at `root` hands out an image, if it does."""
    origin, _, path = address(image)[len(SCHEME) :].partition("/v2/")
    with contextlib.suppress(ImageError), _session(root, host_of(origin), access) as session, _explained():
        answer = _get(session, f"{root}/{path}")
        return [*answer.history, answer][0].request.headers.get("Authorization")
    return None


class _Session(NamedTuple):
    """The connection to one registry or mirror."""

    http: requests.Session
    login: requests.auth.HTTPBasicAuth | None
    query: Mapping[str, str]


@contextlib.contextmanager
def _session(root: str, registry: str, access: Access) -> Iterator[_Session]:
    user, password, ca = access.logins.get(host_of(root), Login())
    with http.download_session(access.proxy) as session, tempfile.NamedTemporaryFile("w") as trusted:
        if ca:  # The registry may send its layers from a public server.
            public = (
                session.verify if isinstance(session.verify, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
            )
            trusted.write(f"{Path(public).read_text(encoding='utf-8')}\n{ca}")
            trusted.flush()
            session.verify = trusted.name
        login = requests.auth.HTTPBasicAuth(user.encode(), password.encode()) if user and password else None
        # With this, one mirror can serve several registries.
        yield _Session(session, login, {"ns": registry} if host_of(root) != registry else {})


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except requests.RequestException as cause:
        raise ImageError(f"could not be fetched ({http.cause(cause)})") from None
    except (LookupError, TypeError, ValueError, tarfile.TarError):
        raise ImageError("is not a Docker schema 2 or OCI image with tar layers") from None


def _from_layers(
    session: _Session, repository: str, layers: list[dict[str, Any]], target: Path
) -> Iterator[bytes]:
    for layer in reversed(layers):
        with tempfile.TemporaryFile(dir=target.parent) as blob:
            _save_blob(session, f"{repository}/blobs/{layer['digest']}", blob)
            with tarfile.open(fileobj=blob) as archive:
                if found := _member(archive, target.name):
                    yield from iter(lambda: found.read(_CHUNK), b"")
                    return
    raise ImageError(f"contains no program named {target.name}")


def _layers(session: _Session, repository: str, reference: str) -> list[dict[str, Any]]:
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


def _save_blob(session: _Session, url: str, file: IO[bytes]) -> None:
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


def _get(session: _Session, url: str) -> requests.Response:
    """Send a GET request. Log in or get a token if the registry asks for that, as most always do."""
    headers = {"Accept": ", ".join(_MANIFEST_TYPES), "Accept-Encoding": "identity"}
    get = functools.partial(session.http.get, timeout=(15, 120), verify=session.http.verify)
    ask = functools.partial(get, url, params=session.query, stream=True)
    answer = ask(headers=headers)
    demand = answer.headers.get("WWW-Authenticate", "") if answer.status_code == 401 else ""
    challenge = dict(re.findall(r'(\w+)="([^"]*)"', demand))
    if demand.lower().startswith("bearer"):
        name = re.split("/(?:manifests|blobs)/[^/]*$", url)[0].partition("/v2/")[2]
        challenge.setdefault("scope", f"repository:{name}:pull")
        granted = get(challenge.pop("realm"), params=challenge, auth=session.login)
        if granted.ok:
            token = granted.json().get("token") or granted.json()["access_token"]
            answer = ask(headers={**headers, "Authorization": f"Bearer {token}"})
    elif demand and session.login:
        answer = ask(headers=headers, auth=session.login)
    if not answer.ok:
        advice = "; check its login in kubernetes:common:registries" if answer.status_code == 401 else ""
        raise ImageError(f"answered {http.refusal(answer)}{advice}")
    return answer

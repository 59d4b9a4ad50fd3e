"""Sends requests to the Kubernetes API, and discovers which kinds of objects a server has."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
import tempfile
import time
from typing import IO, Any, Iterator, List, Mapping, NamedTuple
from urllib.parse import quote

import requests
import yaml

from _k8s_formula.api.backoff import Backoff
from _k8s_formula.api.object_data import Change
from _k8s_formula.core import formats, http, waiting
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.parts import Object

ObjectList = List[Object]  # Inside Client, `list` is the name of a method.

MERGE_PATCH = "application/merge-patch+json"
CONNECT_SECONDS = 3
ANSWER_SECONDS = 45  # An admission webhook alone may take 30 seconds.


class ApiError(FormulaError):
    """A request to the API server failed.

    `status` is the HTTP status. It is 0 if there was no usable answer, or if the kubeconfig cannot be read.
    """

    def __init__(self, status: int, message: str, details: Object | None = None) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message
        self.details = details or {}

    def __str__(self) -> str:
        return self.message


@contextlib.contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """End the block quietly if a request fails with one of these HTTP statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


class Outcome(NamedTuple):
    """The changes of a run, keyed by "Kind/namespace/name" or "Kind/name", and its error messages."""

    changes: dict[str, Change]
    errors: list[str]


class Resource(NamedTuple):
    """One kind of object in one API version, as the server's discovery describes it."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace: str = "", name: str = "") -> str:
        """Return the URL path of an object or, without `name`, of the collection."""
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced else ""
        return f"{_root(self.api_version)}{scope}/{self.plural}/{quote(name, safe='')}".rstrip("/")


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class _Connection:
    """An HTTP session with the credentials of a kubeconfig, which is read unless `config` holds its data."""

    def __init__(self, kubeconfig: str, config: Object | None) -> None:
        self._folder = os.path.dirname(kubeconfig)
        self._versions: dict[str, tuple[int, int]] = {}
        self._embedded: list[IO[bytes]] = []
        if config is None:
            self._versions[kubeconfig] = _file_version(kubeconfig)
            with open(kubeconfig, encoding="utf-8") as file:
                (config,) = formats.documents(file.read())
        context = _named(config, "context", config.get("current-context"))
        cluster = _named(config, "cluster", context["cluster"])
        user = _named(config, "user", context["user"])

        self.server: str = cluster["server"]
        ca_file = self._file(cluster, "certificate-authority")
        certificate = self._file(user, "client-certificate")
        pair = (certificate, self._file(user, "client-key") or certificate) if certificate else None
        self.session = http.ClusterSession(ca_file, pair)
        token = user.get("token")
        if token_file := self._file(user, "tokenFile"):
            with open(token_file, encoding="utf-8") as text:
                token = text.read()
        if token:
            self.session.headers["Authorization"] = f"Bearer {str(token).strip()}"

    def is_current(self) -> bool:
        """Return whether the kubeconfig and the files that it names are unchanged."""
        return all(_file_version(path) == version for path, version in self._versions.items())

    def _file(self, section: Mapping[str, Any], key: str) -> str | None:
        """Return a path for a kubeconfig entry, which either names a file or embeds its data."""
        if data := section.get(f"{key}-data"):
            # OpenSSL reads only files. This one has no name, so a crash leaves no key on the disk.
            file = tempfile.TemporaryFile()  # noqa: SIM115
            self._embedded.append(file)
            file.write(base64.b64decode(data))
            file.flush()
            return f"/proc/self/fd/{file.fileno()}"
        if not section.get(key):
            return None
        path: str = os.path.join(self._folder, section[key])
        self._versions[path] = _file_version(path)
        return path


def _file_version(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns


def _named(config: Mapping[str, Any], section: str, name: str | None) -> Mapping[str, Any]:
    found: list[Mapping[str, Any]] = [
        entry[section] for entry in config[f"{section}s"] if not name or entry["name"] == name
    ]
    return found[0]


class Client:
    """A client of one API server. `kubeconfig` is a path or the data, and `server` overrides its address.

    The kubeconfig is first read at the first request, and again whenever it or its certificates change.
    After the server has said that it is busy, the client sends nothing until the pause is over.
    """

    def __init__(
        self, kubeconfig: str | os.PathLike[str] | dict[str, Any], server: str | None = None
    ) -> None:
        self.kubeconfig = "" if isinstance(kubeconfig, dict) else os.fspath(kubeconfig)
        self._data = kubeconfig if isinstance(kubeconfig, dict) else None
        self._server = server
        self._connection: _Connection | None = None
        self._minor: int | None = None
        self._groups: dict[str, list[str]] = {}
        self._resources: dict[str, dict[str, Resource]] = {}
        self._backoff = Backoff()
        self._busy: tuple[float, ApiError] | None = None  # the end of that pause, and the server's answer

    def request(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        query: Mapping[str, Any] | None = None,
        content_type: str = "application/json",
        timeout: float = ANSWER_SECONDS,
        stream: bool = False,
    ) -> requests.Response:
        """Send one request and return the response. Raise ApiError unless it succeeded."""
        self._keep_pause(timeout)
        connection = self._current_connection()
        server = (self._server or connection.server).rstrip("/")
        data = None if body is None else _encoded(body)
        request = requests.Request(
            method, server + path, {"Content-Type": content_type}, data=data, params=query
        )
        try:
            response = connection.session.send(request, (min(CONNECT_SECONDS, timeout), timeout), stream)
        except OSError as error:
            raise ApiError(0, f"no answer from {server}: {http.underlying(error)}") from None
        if response.status_code < 300:
            self._backoff = Backoff()
            return response
        refusal, asked = _error_of(response), http.retry_after(response)
        # An eviction gets 429 from the budget of one pod, which must not hold up the others.
        if (refusal.status == 429 and not path.endswith("/eviction")) or (refusal.status == 503 and asked):
            self._busy = (time.monotonic() + self._backoff.after(refusal.status, asked), refusal)
        raise refusal

    def get(self, path: str, **query: Any) -> Object:
        """Return the object at a path.

        The request is repeated while the server answers 429, as it does until its cache of a resource is
        full.
        """
        return waiting.retry(
            lambda: _parsed(self.request("GET", path, query=query)),
            ApiError,
            ANSWER_SECONDS,
            pause=0.25,
            only_if=lambda error: error.status == 429,
        )

    def find(self, path: str) -> Object | None:
        """Return the object at a path, or None if it does not exist."""
        with ignoring(404):
            return self.get(path)
        return None

    def create(self, path: str, body: Object, **query: Any) -> Object:
        """Create an object in the collection at `path`, and return it as the server stored it."""
        return _parsed(self.request("POST", path, body, query))

    def replace(self, path: str, body: Object, **query: Any) -> Object:
        """Replace an object, and return it as the server stored it."""
        return _parsed(self.request("PUT", path, body, query))

    def patch(self, path: str, body: Object, content_type: str = MERGE_PATCH, **query: Any) -> Object:
        """Patch an object, and return it as the server stored it."""
        return _parsed(self.request("PATCH", path, body, query, content_type))

    def delete(self, path: str, uid: str | None = None) -> bool:
        """Delete an object and its dependents, and return whether it existed.

        With `uid`, a newer object that has the same name is left alone.
        """
        options: Object = {"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
        with ignoring(404, 409):
            self.request("DELETE", path, {**options, "preconditions": {"uid": uid}} if uid else options)
            return True
        return False

    def ready(self) -> bool:
        """Return whether the server is ready and accepts the credentials."""
        try:
            self._require_ready()
        except ApiError:
            return False
        return True

    def wait_ready(self, timeout: float) -> None:
        """Wait until the server is ready. After `timeout` seconds, raise ApiError with the cause."""
        try:
            waiting.retry(self._require_ready, ApiError, timeout, pause=0.1)
        except ApiError as error:
            message = f"the API server is not ready after {timeout:g} s: {error}"
            raise ApiError(error.status, message) from None

    @property
    def minor(self) -> int:
        """Return the minor release that the server behaves as, such as 34 for 1.34.3."""
        if self._minor is None:
            self._minor = int(re.findall(r"\d+", served_release(self.get("/version")))[1])
        return self._minor

    def groups(self) -> dict[str, list[str]]:
        """Return the API versions of each API group, with the preferred version first."""
        if not self._groups:
            self._groups = {
                "": ["v1"],
                **{
                    group["name"]: [version["groupVersion"] for version in group["versions"]]
                    for group in self.get("/apis")["groups"]
                },
            }
        return self._groups

    def resources(self, api_version: str) -> dict[str, Resource]:
        """Return the resources of an API version that can be listed, by kind. It may have none."""
        if api_version not in self._resources:
            self._resources[api_version] = {
                entry["kind"]: Resource(api_version, entry["kind"], entry["name"], entry["namespaced"])
                for entry in (self.find(_root(api_version)) or {}).get("resources") or ()
                if "/" not in entry["name"] and "list" in entry["verbs"]
            }
        return self._resources[api_version]

    def preferred(self, group: str, kind: str) -> Resource | None:
        """Return the resource for a kind in the most preferred version that has it, or None."""
        for api_version in self.groups().get(group, ()) if group else ["v1"]:
            if resource := self.resources(api_version).get(kind):
                return resource
        return None

    def rediscover(self) -> None:
        """Forget the server's release and resources, so that they are requested again."""
        self._minor, self._groups, self._resources = None, {}, {}

    def list(self, path: str, **query: Any) -> ObjectList:
        """Return the objects in the collection at a path."""
        return self.get(path, **query).get("items") or []

    def _keep_pause(self, timeout: float) -> None:
        """Wait while the server is to be left alone. If that takes more than `timeout`, repeat its answer."""
        if not self._busy:
            return
        end, answer = self._busy
        left = end - time.monotonic()
        if left > timeout:
            raise ApiError(answer.status, answer.message, answer.details)
        if left > 0:
            waiting.sleep(left)

    def _require_ready(self) -> None:
        try:
            self.request("GET", "/readyz", timeout=2)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            self.request("GET", "/healthz", timeout=2)  # Releases before 1.16 have no /readyz.

    def _current_connection(self) -> _Connection:
        try:
            if self._connection is None or not self._connection.is_current():
                self._connection = _Connection(self.kubeconfig, self._data)
        except OSError as error:
            raise ApiError(0, f"cannot read {error.filename}: {error.strerror}") from None
        except (yaml.YAMLError, LookupError, TypeError, AttributeError, ValueError):
            # The parser's own message could quote the credentials in the file.
            raise ApiError(0, f"{self.kubeconfig or 'the login'} is not a complete kubeconfig") from None
        return self._connection


def _encoded(body: Object) -> bytes:
    """Return JSON that is also valid YAML, as server-side apply needs.

    YAML allows neither raw control characters nor surrogate pairs.
    """
    text = json.dumps(body, ensure_ascii=False)
    return re.sub("[\x7f-\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _parsed(response: requests.Response) -> Object:
    try:
        answer: Object = json.loads(response.content)
    except ValueError:
        raise ApiError(0, f"the answer from {response.url} is not JSON") from None
    return answer


def _error_of(response: requests.Response) -> ApiError:
    try:
        status = response.json()
        return ApiError(response.status_code, status["message"], status.get("details"))
    except (ValueError, LookupError, TypeError):
        failed_checks = [line for line in response.text.splitlines() if line.startswith("[-]")]
        text = "; ".join(failed_checks) or response.text.strip()[:200]
        return ApiError(response.status_code, f"HTTP {response.status_code}: {text}")


def served_release(version: Object) -> str:
    """Return the release in an answer to /version. An emulated one has no patch number."""
    program, emulated = str(version["gitVersion"]).lstrip("v"), str(version.get("emulationMinor") or "")
    return f"1.{emulated}" if emulated and emulated.rstrip("+") != program.split(".")[1] else program

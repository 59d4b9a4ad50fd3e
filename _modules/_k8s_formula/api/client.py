"""A small client of the Kubernetes API: requests by path, and discovery."""

from __future__ import annotations

import base64
import json
import os
import re
import tempfile
import time
from typing import IO, TYPE_CHECKING, Any, List, NamedTuple
from urllib.parse import quote

import yaml

from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.parts import Object

if TYPE_CHECKING:
    import requests
ObjectList = List[Object]

MERGE_PATCH = "application/merge-patch+json"
CONNECT_SECONDS = 3
ANSWER_SECONDS = 45  # above the 30 s that an admission webhook may take


class ApiError(FormulaError):
    """A refusal by the server, or, with status 0, no answer or no credential to ask with."""

    def __init__(self, status: int, message: str, details: Object | None = None) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message
        self.details = details or {}

    def __str__(self) -> str:
        return self.message


class Outcome(NamedTuple):
    """What a run changed, by "Kind/namespace/name" or "Kind/name", and what failed."""

    changes: dict[str, Any]
    errors: list[str]


class Resource(NamedTuple):
    """Where the server keeps the objects of one kind."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced else ""
        return f"{_root(self.api_version)}{scope}/{self.plural}/{quote(name, safe='')}".rstrip("/")


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class _Login:
    """A session made from a kubeconfig, which knows when the files behind it have changed."""

    def __init__(self, kubeconfig: str) -> None:
        import requests  # here, so that a Salt run which never calls the API does not pay for it

        self._folder = os.path.dirname(kubeconfig)
        self._stamps = {kubeconfig: _stamp(kubeconfig)}
        self._embedded: list[IO[bytes]] = []
        with open(kubeconfig, "rb") as file:
            config = yaml.safe_load(file)
        context = _named(config, "context", config.get("current-context"))
        cluster = _named(config, "cluster", context["cluster"])
        user = _named(config, "user", context["user"])

        self.server: str = cluster["server"]
        self.session = requests.Session()
        self.session.trust_env = False  # no proxies, no .netrc
        self.session.headers["User-Agent"] = "salt-formula-kubernetes"
        self.session.verify = self._file(cluster, "certificate-authority") or True
        if certificate := self._file(user, "client-certificate"):
            self.session.cert = (certificate, self._file(user, "client-key") or certificate)
        token = user.get("token")
        if token_file := self._file(user, "tokenFile"):
            with open(token_file, encoding="utf-8") as text:
                token = text.read()
        if token:
            self.session.headers["Authorization"] = f"Bearer {str(token).strip()}"

    def is_current(self) -> bool:
        return all(_stamp(path) == stamp for path, stamp in self._stamps.items())

    def _file(self, section: Object, key: str) -> str | None:
        if data := section.get(f"{key}-data"):
            # OpenSSL reads only files. One without a name cannot be left behind.
            file = tempfile.TemporaryFile()  # noqa: SIM115
            self._embedded.append(file)
            file.write(base64.b64decode(data))
            file.flush()
            return f"/proc/self/fd/{file.fileno()}"
        if not section.get(key):
            return None
        path: str = os.path.join(self._folder, section[key])
        self._stamps[path] = _stamp(path)
        return path


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns


def _named(config: Object, section: str, name: str | None) -> Object:
    found: ObjectList = [
        entry[section] for entry in config[f"{section}s"] if not name or entry["name"] == name
    ]
    return found[0]


class Client:
    """Talks to one API server. Nothing is read, and nothing fails, before the first request."""

    def __init__(self, kubeconfig_path: str | os.PathLike[str], server: str | None = None) -> None:
        self.kubeconfig = os.fspath(kubeconfig_path)
        self._server = server
        self._login: _Login | None = None
        self._minor: int | None = None
        self._groups: dict[str, list[str]] = {}
        self._resources: dict[str, dict[str, Resource]] = {}

    def request(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        query: Object | None = None,
        content_type: str = "application/json",
        timeout: float = ANSWER_SECONDS,
        stream: bool = False,
    ) -> requests.Response:
        login = self._current_login()
        server = (self._server or login.server).rstrip("/")
        try:
            response = login.session.request(
                method,
                server + path,
                params=query,
                data=None if body is None else _encoded(body),
                headers={"Content-Type": content_type},
                timeout=(min(CONNECT_SECONDS, timeout), timeout),
                stream=stream,
                allow_redirects=False,
            )
        except OSError as error:
            raise ApiError(0, f"no answer from {server}: {_root_cause(error)}") from None
        if response.status_code >= 300:
            raise _refusal(response)
        return response

    def get(self, path: str, **query: Any) -> Object:
        """A server that is still filling its cache for a resource answers 429, and is asked again."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while True:
            try:
                return _parsed(self.request("GET", path, query=query))
            except ApiError as error:
                if error.status != 429 or time.monotonic() > deadline:
                    raise
            time.sleep(0.25)

    def find(self, path: str) -> Object | None:
        """Like get, with None for what does not exist."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def create(self, path: str, body: Object, **query: Any) -> Object:
        return _parsed(self.request("POST", path, body, query))

    def replace(self, path: str, body: Object, **query: Any) -> Object:
        return _parsed(self.request("PUT", path, body, query))

    def patch(self, path: str, body: Object, content_type: str = MERGE_PATCH, **query: Any) -> Object:
        return _parsed(self.request("PATCH", path, body, query, content_type))

    def delete(self, path: str, uid: str | None = None) -> bool:
        """Delete an object with its dependents, and say whether it was there. `uid` spares a successor."""
        options: Object = {"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
        try:
            self.request("DELETE", path, {**options, "preconditions": {"uid": uid}} if uid else options)
        except ApiError as error:
            if error.status in (404, 409):
                return False
            raise
        return True

    def ready(self) -> bool:
        return self._not_ready() is None

    def wait_ready(self, timeout: float) -> None:
        """Return once the server is ready; after `timeout` seconds, raise the reason why it is not."""
        deadline = time.monotonic() + timeout
        while error := self._not_ready():
            if time.monotonic() >= deadline:
                raise ApiError(error.status, f"the API server is not ready after {timeout:g} s: {error}")
            time.sleep(0.1)

    @property
    def minor(self) -> int:
        if self._minor is None:
            self._minor = int(re.findall(r"\d+", self.get("/version")["gitVersion"])[1])
        return self._minor

    def groups(self) -> dict[str, list[str]]:
        """The API versions of each group, the preferred one first."""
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
        """The kinds that can be listed in an API version; none if it is not served."""
        if api_version not in self._resources:
            self._resources[api_version] = {
                entry["kind"]: Resource(api_version, entry["kind"], entry["name"], entry["namespaced"])
                for entry in (self.find(_root(api_version)) or {}).get("resources") or ()
                if "/" not in entry["name"] and "list" in entry["verbs"]
            }
        return self._resources[api_version]

    def preferred(self, group: str, kind: str) -> Resource | None:
        """A kind in the best version that the server has."""
        for api_version in self.groups().get(group, ()) if group else ["v1"]:
            if resource := self.resources(api_version).get(kind):
                return resource
        return None

    def rediscover(self) -> None:
        self._minor, self._groups, self._resources = None, {}, {}

    def list(self, path: str, **query: Any) -> ObjectList:
        return self.get(path, **query).get("items") or []

    def _not_ready(self) -> ApiError | None:
        for path in ("/readyz", "/healthz"):  # the first came with 1.16
            try:
                self.request("GET", path, timeout=2)
            except ApiError as error:
                failure = error
                if error.status not in (403, 404):
                    break
            else:
                return None
        return failure

    def _current_login(self) -> _Login:
        try:
            if self._login is None or not self._login.is_current():
                self._login = _Login(self.kubeconfig)
        except OSError as error:
            raise ApiError(0, f"cannot read {error.filename}: {error.strerror}") from None
        except (yaml.YAMLError, LookupError, TypeError, AttributeError, ValueError):
            # The parser's own message would quote the file, credentials and all.
            raise ApiError(0, f"{self.kubeconfig} is not a complete kubeconfig") from None
        return self._login


def _encoded(body: Object) -> bytes:
    """JSON that is YAML too, as apply needs: YAML allows neither raw control codes nor surrogate pairs."""
    text = json.dumps(body, ensure_ascii=False)
    return re.sub("[\x7f-\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _root_cause(error: BaseException) -> BaseException:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _parsed(response: requests.Response) -> Object:
    try:
        answer: Object = json.loads(response.content)
    except ValueError:
        raise ApiError(0, f"the answer from {response.url} is not JSON") from None
    return answer


def _refusal(response: requests.Response) -> ApiError:
    try:
        status = response.json()
        return ApiError(response.status_code, status["message"], status.get("details"))
    except (ValueError, LookupError, TypeError):
        failed_checks = [line for line in response.text.splitlines() if line.startswith("[-]")]
        text = "; ".join(failed_checks) or response.text.strip()[:200]
        return ApiError(response.status_code, f"HTTP {response.status_code}: {text}")

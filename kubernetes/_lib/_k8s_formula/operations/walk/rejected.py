"""Finds the stored objects and the recent API calls that later Kubernetes releases will reject."""

from __future__ import annotations

import base64
import gzip
import json
import re
import zlib
from typing import Iterator, NamedTuple, Sequence

from _k8s_formula.api.client import Client
from _k8s_formula.api.object_data import LAST_APPLIED
from _k8s_formula.api.writing import MANAGER
from _k8s_formula.core import removals
from _k8s_formula.core.parts import Object
from _k8s_formula.core.releases import numbers
from _k8s_formula.core.removals import Removal
from _k8s_formula.core.wording import listed

_ACCEPT = "Change what is named above, or set the option accept_removed_apis."
_CALLS = re.compile(r"^apiserver_request_(?:total|count)\{(.*)\} ", re.MULTILINE)
_DEPRECATED = re.compile(r"^apiserver_requested_deprecated_apis\{(.*)\} 1$", re.MULTILINE)
_WRITES = {"APPLY", "CREATE", "PATCH", "POST", "PUT", "UPDATE"}
# These writers move to the new version together with the cluster.
_OWN_MANAGERS = re.compile(
    f"kube-(apiserver|controller-manager|scheduler)|kubelet|hyperkube|api-priority.*|{MANAGER}"
)
_MADE_BY_CONTROLLERS = ("EndpointSlice", "Event", "Lease")
# The API server, or a kubelet or kube-proxy that is releases behind, may call these in an old version.
_FOLLOWED_LATE = (
    *_MADE_BY_CONTROLLERS,
    *("CertificateSigningRequest", "CSIDriver", "CSINode", "PriorityClass", "RuntimeClass"),
    *("SubjectAccessReview", "TokenReview", "VolumeAttachment"),
)


class Finding(NamedTuple):
    """Something that Kubernetes 1.`minor` rejects.

    An upgrade that reaches that release is refused once the cluster runs 1.`due`, or never if that is None.
    """

    minor: int
    text: str
    due: int | None

    def __str__(self) -> str:
        return f"1.{self.minor} rejects {self.text}"


def find(servers: Sequence[Client], running: int, goal: int) -> list[Finding]:
    """Return what the minor releases after `running` reject, up to `goal`, from the calls to all servers."""
    ahead = [removal for removal in removals.APIS if running < removal.minor <= goal]
    metrics = "\n".join(server.request("GET", "/metrics").text for server in servers)
    found = [*_calls(metrics, ahead, running), *_objects(servers[0], ahead), *_charts(servers[0], ahead)]
    found += _volumes(servers[0], running, goal)
    return sorted((each for each in found if running < each.minor <= goal), key=lambda each: each[:2])


def refusals(found: Sequence[Finding], running: int, accepted: bool) -> list[str]:
    """Return the findings that stop a cluster which runs 1.`running`, unless the user has accepted them."""
    due = [str(each) for each in found if each.due is not None and each.due <= running]
    return [*due, _ACCEPT] if due and not accepted else []


def blind_spots(running: int) -> list[str]:
    """Return a warning if `find` can miss calls on this minor release."""
    return ["API servers before 1.14 may not report which API versions are called"] if running < 14 else []


def _calls(metrics: str, ahead: Sequence[Removal], running: int) -> Iterator[Finding]:
    verbs: dict[tuple[str, str], set[str]] = {}
    for labels in map(_labels, _CALLS.findall(metrics)):
        verbs.setdefault(_resource(labels), set()).add(labels.get("verb", ""))
    known = {(removal.api_version, removal.plural): removal for removal in ahead}
    # A server also says which release removes an API that it has deprecated.
    announced = {
        _resource(labels): numbers(labels["removed_release"])[1]
        for labels in map(_labels, _DEPRECATED.findall(metrics))
        if labels.get("removed_release")
    }
    for resource in verbs.keys() & {*known, *announced}:
        removal = known.get(resource)
        minor = removal.minor if removal else announced[resource]
        text = f"calls to {'/'.join(resource)} ({', '.join(sorted(verbs[resource]))})"
        # The garbage collector and the namespace controller visit the one version that a group prefers.
        is_visited = not removal or not removal.successor or removal.api_version.startswith("extensions/")
        due = minor - 1
        if removal and removal.kind not in _FOLLOWED_LATE:
            due = min(removal.since + 1, due)  # The control plane may take a release to follow a successor.
        if is_visited and not verbs[resource] & _WRITES:
            yield Finding(minor, f"{text}, perhaps only from the cluster's own controllers", None)
        elif due > running:
            yield Finding(minor, f"{text}, which Kubernetes' own programs may still make", due)
        else:
            yield Finding(minor, f"{text}{_advice(removal)}", due)


def _objects(client: Client, ahead: Sequence[Removal]) -> Iterator[Finding]:
    stored: dict[str, list[Object]] = {}
    for removal in (each for each in ahead if each.kind not in _MADE_BY_CONTROLLERS):
        if removal.kind not in stored:
            stored[removal.kind] = _stored(client, removal)
        items = stored[removal.kind]
        if not removal.successor and items:
            text = f"every {removal.kind}: {listed(map(_name, items), 20)}{_advice(removal)}"
            yield Finding(removal.minor, text, removal.minor - 1)
        elif names := [_name(item) for item in items if removal.api_version in _written_as(item)]:
            # The server converts these. Only the manifests that they came from stop working.
            text = (
                f"the manifests of {removal.api_version} {removal.kind} {listed(names, 20)}{_advice(removal)}"
            )
            yield Finding(removal.minor, text, None)


def _stored(client: Client, removal: Removal) -> list[Object]:
    """List a kind in its newest version, so that this request is not found as a call to the old one."""
    for api_version in filter(None, (removal.successor, removal.api_version)):
        if resource := client.preferred(api_version.partition("/")[0], removal.kind):
            return client.list(resource.path())
    return []


def _written_as(item: Object) -> set[str]:
    """Return the API versions in which clients outside the control plane have written an object."""
    metadata = item["metadata"]
    entries = metadata.get("managedFields") or ()
    versions = {
        entry.get("apiVersion") for entry in entries if not _OWN_MANAGERS.fullmatch(entry.get("manager", ""))
    }
    applied = re.match(r'\{"apiVersion":"([^"]+)"', (metadata.get("annotations") or {}).get(LAST_APPLIED, ""))
    return {*versions, applied[1]} if applied else versions


def _charts(client: Client, ahead: Sequence[Removal]) -> Iterator[Finding]:
    """Helm cannot upgrade a release whose stored manifest has an API version that is no longer served."""
    selector = "owner=helm,status=deployed"
    secrets = client.list("/api/v1/secrets", labelSelector=selector) if ahead else []
    kinds = {
        f"{secret['metadata']['namespace']}/{secret['metadata']['labels'].get('name')}": _kinds_in(secret)
        for secret in secrets
    }
    for removal in ahead:
        if names := [name for name in kinds if (removal.api_version, removal.kind) in kinds[name]]:
            text = f"{removal.api_version} {removal.kind} in the Helm release {listed(names, 20)}"
            yield Finding(removal.minor, f"{text}; upgrade the chart first", removal.minor - 1)


def _kinds_in(secret: Object) -> set[tuple[str, str]]:
    try:
        release = gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"])))
        documents = re.split(r"(?m)^---", json.loads(release)["manifest"])
    except (LookupError, TypeError, ValueError, OSError, EOFError, zlib.error):
        return set()
    heads = (dict(re.findall(r"""(?m)^(apiVersion|kind): *["']?([\w./]+)""", each)) for each in documents)
    return {(head.get("apiVersion", ""), head.get("kind", "")) for head in heads}


def _volumes(client: Client, running: int, goal: int) -> Iterator[Finding]:
    ahead = {field: minor for field, minor in removals.VOLUMES.items() if running < minor <= goal}
    volumes = client.list("/api/v1/persistentvolumes") if ahead else []
    for field, minor in ahead.items():
        if names := [_name(volume) for volume in volumes if field in volume["spec"]]:
            text = f"the {field} PersistentVolume {listed(names, 20)}; move the data to a CSI driver"
            yield Finding(minor, text, minor - 1)


def _advice(removal: Removal | None) -> str:
    return f"; use {removal.successor or 'Pod Security admission'}" if removal else ""


def _labels(text: str) -> dict[str, str]:
    return dict(re.findall(r'(\w+)="([^"]*)"', text))


def _resource(labels: dict[str, str]) -> tuple[str, str]:
    return "/".join(filter(None, (labels.get("group"), labels.get("version")))), labels.get("resource", "")


def _name(item: Object) -> str:
    return "/".join(filter(None, (item["metadata"].get("namespace"), item["metadata"]["name"])))

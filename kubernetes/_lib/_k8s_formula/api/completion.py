"""Completes the addons' objects with what only the running cluster knows.

Each manifest is harmless as it stands in its file, because an older addon manager may apply it first.
"""

from __future__ import annotations

import base64
from typing import Callable, Iterator, Mapping, Sequence

from _k8s_formula.api.client import ApiError, Client, Outcome
from _k8s_formula.core.parts import Object

# No node has this label. A DaemonSet that selects it loses the selector once there is a NetworkPolicy.
AWAITS_POLICY = "salt-formula-kubernetes/awaits-network-policy"
# A Deployment with this annotation keeps the running value of the flag that it names.
KEEPS_FLAG = "salt-formula-kubernetes/keeps-flag"
# The Secrets that have this annotation, and one name, share a key and a certificate for the address in it.
CERTIFICATE_FOR = "salt-formula-kubernetes/certificate-for"
POLICIES = "/apis/networking.k8s.io/v1/networkpolicies"

# Returns a new certificate for an address, and its key.
Issuer = Callable[[str], Sequence[str]]


def before_applying(client: Client, objects: list[Object]) -> None:
    """Carry out AWAITS_POLICY and KEEPS_FLAG on these objects, in place."""
    for item in objects:
        if item["kind"] == "DaemonSet" and AWAITS_POLICY in _selector(item):
            live = client.find(_path(item))
            # It stays after the last policy has gone, because only its pods remove their rules.
            if (live and AWAITS_POLICY not in _selector(live)) or client.list(POLICIES, limit=1):
                del _selector(item)[AWAITS_POLICY]
                if not _selector(item):
                    del _pod(item)["nodeSelector"]
        flag = item["kind"] == "Deployment" and _annotations(item).get(KEEPS_FLAG)
        if flag and (live := client.find(_path(item))):
            running = [word for word in _arguments(live) if word.startswith(f"{flag}=")]
            others = [word for word in _arguments(item) if not word.startswith(f"{flag}=")]
            _pod(item)["containers"][0]["args"] = [*others, *running]


def after_applying(
    client: Client, objects: list[Object], issue: Issuer, test: bool, outcome: Outcome
) -> None:
    """Fill the Secrets that ask for a certificate. An existing one is kept, and no file holds its key."""
    wanted = [item for item in objects if item["kind"] == "Secret" and CERTIFICATE_FOR in _annotations(item)]
    try:
        for name in sorted({item["metadata"]["name"] for item in wanted}):
            paths = sorted({_path(item) for item in wanted if item["metadata"]["name"] == name})
            for metadata in _filled(client, paths, issue, test):
                outcome.changes.setdefault(f"Secret/{metadata['namespace']}/{name}", "got its certificate")
    except ApiError as error:
        if error.status != 409:  # Otherwise another master is doing the same.
            outcome.errors.append(
                f"An addon's certificate could not be stored in its Secret: HTTP {error.status}"
            )


def _filled(client: Client, paths: Sequence[str], issue: Issuer, test: bool) -> Iterator[Object]:
    found = {path: live for path in paths if (live := client.find(path))}
    data = next((live["data"] for live in found.values() if live.get("data")), None)
    for path, live in found.items():
        if live.get("data") and live["data"] == data:
            continue
        if not test:
            if not data:
                pair = zip(("tls.crt", "tls.key"), issue(_annotations(live)[CERTIFICATE_FOR]))
                data = {name: base64.b64encode(text.encode()).decode() for name, text in pair}
            client.patch(
                path, {"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}, "data": data}
            )
        yield live["metadata"]


def _path(item: Object) -> str:
    root, metadata = "/api/v1" if item["kind"] == "Secret" else "/apis/apps/v1", item["metadata"]
    return (
        f"{root}/namespaces/{metadata.get('namespace', 'default')}/{item['kind'].lower()}s/{metadata['name']}"
    )


def _annotations(item: Object) -> Mapping[str, str]:
    return _below(item, "metadata", "annotations")


def _pod(workload: Object) -> Object:
    return _below(workload, "spec", "template", "spec")


def _selector(workload: Object) -> Object:
    return _below(_pod(workload), "nodeSelector")


def _arguments(workload: Object) -> list[str]:
    return list(_pod(workload)["containers"][0].get("args") or ())


def _below(value: Object, *path: str) -> dict[str, Object]:
    """A site's own manifest may be malformed, which is for the API server to report."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}

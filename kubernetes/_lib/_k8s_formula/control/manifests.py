"""Turns each entry of kubernetes:control into API objects, and names their files in /srv/kubernetes.

The function for a branch takes the node, the entry's key in the pillar, and the entry.
"""

from __future__ import annotations

import base64
from typing import Any, Callable, Iterator, Mapping, NamedTuple

from _k8s_formula.control import workloads
from _k8s_formula.control.workloads import api_object, non_empty
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.control_objects import ConfigMap, PriorityClass, RbacRole, Secret, Subject
from _k8s_formula.pillar.schema.control_services import (
    Endpoints,
    Ingress,
    IngressBackend,
    IngressHost,
    Job,
    Workload,
)

RBAC = "rbac.authorization.k8s.io"


class Manifest(NamedTuple):
    """An API object, and the path of its file relative to /srv/kubernetes."""

    path: str
    body: Object
    applied: bool  # False means that only the file is written
    wanted: bool = True  # False means that there is no file, and that the object is deleted


def role(node: Node, key: str, entry: RbacRole) -> Iterator[Manifest]:
    """Yield a role's bindings, and the role itself if the entry has rules."""
    name = entry.name or key
    namespace = entry.namespace or ("default" if entry.kind == "Role" else None)
    kind = "Role" if namespace else "ClusterRole"
    if entry.rules:
        body = api_object(f"{RBAC}/v1", kind, {"name": name, "namespace": namespace}, rules=entry.rules)
        yield Manifest(f"roles/{name}/{name}-role.yml", body, applied=True, wanted=entry.enabled)
    for binding_key, binding in entry.binding.items():
        scope = binding.namespace or namespace or ("default" if binding.kind == "RoleBinding" else None)
        body = api_object(
            f"{RBAC}/v1",
            "RoleBinding" if scope else "ClusterRoleBinding",
            {"name": binding.name or binding_key, "namespace": scope},
            roleRef={"apiGroup": RBAC, "kind": kind, "name": name},
            subjects=[
                _subject(subject_key, subject, scope) for subject_key, subject in binding.subject.items()
            ],
        )
        path = f"roles/{name}/{binding.name or binding_key}-rolebinding.yml"
        yield Manifest(path, body, applied=True, wanted=entry.enabled)


def _subject(key: str, subject: Subject, namespace: str | None) -> Object:
    fields = {"kind": subject.kind, "name": subject.name or key}
    if subject.kind == "ServiceAccount":
        return {**fields, "namespace": subject.namespace or namespace or "default"}
    return {**fields, "apiGroup": RBAC}


def priority_class(node: Node, key: str, entry: PriorityClass) -> Iterator[Manifest]:
    """Yield a PriorityClass, which is applied only if the Kubernetes release has that kind."""
    name = entry.name or key.lower()
    body = api_object(
        node.release["api PriorityClass"],
        "PriorityClass",
        {"name": name},
        value=entry.priority_value,
        globalDefault=entry.is_default,
        description=entry.description or name,
    )
    yield Manifest(f"priorityclasses/{name}.yml", body, node.release.has("priority classes"))


def config_map(
    node: Node, key: str, entry: ConfigMap, other_files: Mapping[str, str] | None = None
) -> Iterator[Manifest]:
    """Yield a ConfigMap with the entry's data, and with `other_files` under any key that the data lacks."""
    if entry.enabled:
        metadata = {"name": f"{key.lower()}-{entry.version}", "namespace": entry.namespace}
        body = api_object("v1", "ConfigMap", metadata, data={**(other_files or {}), **entry.data})
        yield Manifest(f"configmap/{key}.yml", body, entry.create)


def secret(node: Node, key: str, entry: Secret) -> Iterator[Manifest]:
    """Yield a Secret with the entry's values and with the files that it names on the minion."""
    if node.conventions.is_enabled(entry.enabled):
        paths = {
            "ca.crt": entry.data.ca_crt_file,
            "tls.crt": entry.data.tls_crt_file,
            "tls.key": entry.data.tls_key_file,
        }
        values = {
            **entry.data.secrets,
            **{name: node.facts.read(path) for name, path in paths.items() if path},
        }
        data = {
            name: base64.b64encode(text.encode()).decode()
            for name, text in values.items()
            if text is not None
        }
        metadata = {"name": key.lower(), "namespace": entry.namespace}
        body = api_object("v1", "Secret", metadata, type="Opaque", data=data)
        yield Manifest(f"secrets/{entry.namespace}/{key}.yml", body, entry.create)


def endpoints(node: Node, key: str, entry: Endpoints) -> Iterator[Manifest]:
    """Yield an Endpoints object, and its Service if the entry asks for one."""
    folder = entry.cluster or entry.namespace
    if entry.service_enabled:
        body = workloads.service(key, entry, has_selector=False)
        yield Manifest(f"services/{folder}/{entry.service or key}-svc.yml", body, entry.create)
    # Older API servers group the addresses by port, so any other order would differ on every run.
    by_port: dict[tuple[int, str | None], set[str]] = {}
    for subset in entry.subsets:
        by_port.setdefault((subset.port.number, subset.port.name), set()).add(subset.ip)
    subsets = [
        {"addresses": [{"ip": ip} for ip in sorted(addresses)], "ports": [non_empty(port=port, name=name)]}
        for (port, name), addresses in by_port.items()
    ]
    body = api_object("v1", "Endpoints", {"name": key.lower(), "namespace": entry.namespace}, subsets=subsets)
    yield Manifest(f"endpoints/{folder}/{key}.yml", body, entry.create)


def service(node: Node, key: str, entry: Workload) -> Iterator[Manifest]:
    """Yield a workload, and its Service if it has one."""
    if has_service(node, entry):
        path = f"services/{entry.cluster or entry.namespace}/{key}-svc.yml"
        yield Manifest(path, workloads.service(key, entry), entry.create)
    yield Manifest(
        f"{entry.kind.lower()}/{key}-{entry.kind}.yml", workloads.workload(node, key, entry), entry.create
    )


def has_service(node: Node, entry: Workload) -> bool:
    """Return whether a workload gets a Service."""
    return bool(entry.enabled or (entry.ports and node.conventions.is_enabled(entry.enabled)))


def job(node: Node, key: str, entry: Job) -> Iterator[Manifest]:
    """Yield a Job."""
    yield Manifest(f"jobs/{key}-job.yml", workloads.job(node, key, entry), entry.create)


def ingress(node: Node, key: str, entry: Ingress) -> Iterator[Manifest]:
    """Yield an Ingress in the API version that the Kubernetes release serves."""
    if not node.conventions.is_enabled(entry.enabled):
        return
    api_version = node.release["api Ingress"]
    is_v1 = api_version.endswith("/v1")
    annotations = {each.name: each.value for each in entry.annotations}
    if entry.class_name and not is_v1:
        annotations["kubernetes.io/ingress.class"] = entry.class_name
    spec = non_empty(
        ingressClassName=is_v1 and entry.class_name,
        tls=entry.tls and [non_empty(hosts=entry.tls.hosts, secretName=entry.tls.secret_name)],
        rules=[_rule(host, is_v1) for host in entry.rules.hosts],
        **{"defaultBackend" if is_v1 else "backend": entry.backend and _backend(entry.backend, is_v1)},
    )
    metadata = {"name": key.lower(), "namespace": entry.namespace, "annotations": annotations}
    body = api_object(api_version, "Ingress", metadata, spec=spec)
    yield Manifest(f"ingress/{entry.cluster or entry.namespace}/{key}-ingress.yml", body, entry.create)


def _rule(host: IngressHost, is_v1: bool) -> Object:
    # ImplementationSpecific gives a path the meaning that it has in the beta API.
    paths = [
        non_empty(path=path, pathType=is_v1 and "ImplementationSpecific", backend=_backend(backend, is_v1))
        for path, backend in host.paths.items()
    ]
    return non_empty(host=host.name, http=non_empty(paths=paths))


def _backend(backend: IngressBackend, is_v1: bool) -> Object:
    if not is_v1:
        return {"serviceName": backend.service, "servicePort": backend.port}
    port = {"number" if isinstance(backend.port, int) else "name": backend.port}
    return {"service": {"name": backend.service, "port": port}}


# The branches in the order in which they are applied, so that what a pod needs exists before it does.
BRANCHES: Mapping[str, Callable[[Node, str, Any], Iterator[Manifest]]] = {
    "role": role,
    "priorityclass": priority_class,
    "configmap": config_map,
    "secret": secret,
    "endpoints": endpoints,
    "service": service,
    "job": job,
    "ingress": ingress,
}

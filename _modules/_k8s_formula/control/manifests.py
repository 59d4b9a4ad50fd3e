"""What each entry of kubernetes:control stands for: files below /srv/kubernetes, and their objects."""

from __future__ import annotations

import base64
from typing import Any, Callable, Iterator, Mapping, NamedTuple

from _k8s_formula.control import workloads
from _k8s_formula.control.workloads import api_object, present
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar.node import Node

RBAC = "rbac.authorization.k8s.io"
SSL_FILES = {"ca.crt": "ca_crt_file", "tls.crt": "tls_crt_file", "tls.key": "tls_key_file"}


class Manifest(NamedTuple):
    """An object and its file. One that is not `wanted` has no file, and is deleted."""

    path: str
    body: Object
    applied: bool
    wanted: bool = True


def is_on(node: Node, switch: bool | None) -> bool:
    """For switches that were off by default in MCP."""
    return node.conventions.entries_are_enabled if switch is None else switch


def role(node: Node, key: str, item: Any) -> Iterator[Manifest]:
    name = item.name or key
    namespace = item.namespace or ("default" if item.kind == "Role" else None)
    kind = "Role" if namespace else "ClusterRole"
    if item.rules:
        body = api_object(f"{RBAC}/v1", kind, {"name": name, "namespace": namespace}, rules=item.rules)
        yield Manifest(f"roles/{name}/{name}-role.yml", body, True, item.enabled)
    for binding_key, binding in item.binding.items():
        scope = binding.namespace or namespace or ("default" if binding.kind == "RoleBinding" else None)
        body = api_object(
            f"{RBAC}/v1",
            "RoleBinding" if scope else "ClusterRoleBinding",
            {"name": binding.name or binding_key, "namespace": scope},
            roleRef={"apiGroup": RBAC, "kind": kind, "name": name},
            subjects=[_subject(who, subject, scope) for who, subject in binding.subject.items()],
        )
        yield Manifest(f"roles/{name}/{body['metadata']['name']}-rolebinding.yml", body, True, item.enabled)


def _subject(key: str, item: Any, namespace: str | None) -> Object:
    subject = {"kind": item.kind, "name": item.name or key}
    if item.kind == "ServiceAccount":
        return {**subject, "namespace": item.namespace or namespace or "default"}
    return {**subject, "apiGroup": RBAC}


def priority_class(node: Node, key: str, item: Any) -> Iterator[Manifest]:
    name = item.name or key.lower()
    body = api_object(
        node.release["api PriorityClass"],
        "PriorityClass",
        {"name": name},
        value=item.priority_value,
        globalDefault=item.is_default,
        description=item.description or name,
    )
    yield Manifest(f"priorityclasses/{name}.yml", body, node.release.has("priority classes"))


def config_map(node: Node, key: str, item: Any) -> Iterator[Manifest]:
    if item.enabled:
        metadata = {"name": f"{key.lower()}-{item.version}", "namespace": item.namespace}
        body = api_object("v1", "ConfigMap", metadata, data=item.data)
        yield Manifest(f"configmap/{key}.yml", body, item.create)


def secret(node: Node, key: str, item: Any) -> Iterator[Manifest]:
    if is_on(node, item.enabled):
        values = {
            **item.data.secrets,
            **{name: node.facts.read(path) for name, path in ssl_files(item).items()},
        }
        data = {
            name: base64.b64encode(text.encode()).decode()
            for name, text in values.items()
            if text is not None
        }
        metadata = {"name": key.lower(), "namespace": item.namespace}
        body = api_object("v1", "Secret", metadata, type="Opaque", data=data)
        yield Manifest(f"secrets/{item.namespace}/{key}.yml", body, item.create)


def ssl_files(item: Any) -> dict[str, str]:
    """The files on the minion that a secret holds, by its keys."""
    return {name: item.data[key] for name, key in SSL_FILES.items() if item.data[key]}


def endpoints(node: Node, key: str, item: Any) -> Iterator[Manifest]:
    folder = item.cluster or item.namespace
    if item.service_enabled:
        body = workloads.service(key, item, selects=False)
        yield Manifest(f"services/{folder}/{item.service or key}-svc.yml", body, item.create)
    # Older API servers regroup the addresses by port in any case.
    by_port: dict[tuple[int, str | None], set[str]] = {}
    for subset in item.subsets:
        by_port.setdefault((subset.port.number, subset.port.name), set()).add(subset.ip)
    subsets = [
        {"addresses": [{"ip": ip} for ip in sorted(addresses)], "ports": [present(port=port, name=name)]}
        for (port, name), addresses in by_port.items()
    ]
    body = api_object("v1", "Endpoints", {"name": key.lower(), "namespace": item.namespace}, subsets=subsets)
    yield Manifest(f"endpoints/{folder}/{key}.yml", body, item.create)


def service(node: Node, key: str, item: Any) -> Iterator[Manifest]:
    if has_service(node, item):
        path = f"services/{item.cluster or item.namespace}/{key}-svc.yml"
        yield Manifest(path, workloads.service(key, item), item.create)
    yield Manifest(
        f"{item.kind.lower()}/{key}-{item.kind}.yml", workloads.workload(node, key, item), item.create
    )


def has_service(node: Node, item: Any) -> bool:
    return bool(item.enabled or (item.ports and is_on(node, item.enabled)))


def job(node: Node, key: str, item: Any) -> Iterator[Manifest]:
    yield Manifest(f"jobs/{key}-job.yml", workloads.job(node, key, item), item.create)


def ingress(node: Node, key: str, item: Any) -> Iterator[Manifest]:
    if not is_on(node, item.enabled):
        return
    api_version = node.release["api Ingress"]
    is_v1 = api_version.endswith("/v1")
    annotations = {each.name: each.value for each in item.annotations}
    if item.class_name and not is_v1:
        annotations["kubernetes.io/ingress.class"] = item.class_name
    spec = present(
        ingressClassName=is_v1 and item.class_name,
        tls=item.tls and [present(hosts=item.tls.hosts, secretName=item.tls.secret_name)],
        rules=[_rule(host, is_v1) for host in item.rules.hosts],
        **{"defaultBackend" if is_v1 else "backend": item.backend and _backend(item.backend, is_v1)},
    )
    metadata = {"name": key.lower(), "namespace": item.namespace, "annotations": annotations}
    body = api_object(api_version, "Ingress", metadata, spec=spec)
    yield Manifest(f"ingress/{item.cluster or item.namespace}/{key}-ingress.yml", body, item.create)


def _rule(host: Any, is_v1: bool) -> Object:
    # This path type is what a path meant before there were types.
    paths = [
        present(path=path, pathType=is_v1 and "ImplementationSpecific", backend=_backend(backend, is_v1))
        for path, backend in host.paths.items()
    ]
    return present(host=host.name, http=present(paths=paths))


def _backend(item: Any, is_v1: bool) -> Object:
    if not is_v1:
        return {"serviceName": item.service, "servicePort": item.port}
    port = {"number" if isinstance(item.port, int) else "name": item.port}
    return {"service": {"name": item.service, "port": port}}


# By pillar key, in the order of a run: what pods need comes before them.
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

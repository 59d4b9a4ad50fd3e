"""Checks of kubernetes:control: what the API server would refuse halfway through a run, and what is lost."""

from __future__ import annotations

from typing import Any, Iterator

from _k8s_formula.control import manifests, other_formulas
from _k8s_formula.control.manifests import Manifest
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid
from _k8s_formula.pillar.node import Node

_GLUSTERFS_UNTIL = 26
_MOST_DATA = 1 << 20
_VOLUME_NEEDS = {"hostPath": ("path",), "glusterfs": ("endpoints", "path")}
_BY_PRESENCE = "is false, and is read so; MCP's formula turned it on whatever its value"


def check(node: Node) -> None:
    control, seen = node.settings.control, _Seen(node)
    for branch, build in manifests.BRANCHES.items():
        for name, item in control[branch].items():
            key = f"control:{branch}:{name}"
            _CHECKS[branch](node, key, item)
            for manifest in build(node, name, item):
                seen.add(key, manifest)
    if seen.applied and not node.is_master:
        node.findings.warn("control", "is written but not applied: this minion is no master")
    if sum(item.is_default for item in control.priorityclass.values()) > 1:
        node.findings.error("control:priorityclass", "has more than one class with is_default")


class _Seen:
    """Objects so far. Two entries must not claim one file, or apply one object."""

    def __init__(self, node: Node) -> None:
        self.error = node.findings.error
        self.claims = {
            f"Secret/{secret.namespace}/{name}": f"master:registry:secret:{name}"
            for name, secret in node.master.registry.secret.items()
        }
        self.applied = False

    def add(self, key: str, manifest: Manifest) -> None:
        kind, metadata = manifest.body["kind"], manifest.body["metadata"]
        claims = [f"the file {manifest.path}"] if manifest.wanted else []
        if manifest.applied:
            self.applied = True
            claims.append("/".join(filter(None, (kind, metadata.get("namespace"), metadata["name"]))))
        for claim in claims:
            if claim in self.claims:
                self.error(key, f"declares {claim}, and so does kubernetes:{self.claims[claim]}")
            self.claims[claim] = key
        size = sum(len(text.encode()) for text in (manifest.body.get("data") or {}).values())
        if manifest.applied and size * (3 / 4 if kind == "Secret" else 1) > _MOST_DATA:
            self.error(key, f"holds more than the 1 MiB that fits in a {kind}")
        try:
            if "Role" not in kind:
                is_label = kind in ("Service", "Job") or "labels" in metadata
                (t.label_value if is_label else t.dns_name)(metadata["name"])
                (t.dns_label if kind == "Service" else t.dns_name)(metadata["name"])
                if metadata["name"].endswith("."):
                    raise Invalid("must not end with a dot")
                if kind == "PriorityClass" and metadata["name"].startswith("system-"):
                    raise Invalid("is reserved, as are all that start with system-")
        except Invalid as cause:
            self.error(key, f"gives its {kind} the name {metadata['name']!r}, which {cause}")


def _role(node: Node, key: str, item: Any) -> None:
    for name, binding in item.binding.items():
        if item.namespace and binding.namespace not in (None, item.namespace):
            node.findings.error(f"{key}:binding:{name}:namespace", f"must be its role's, {item.namespace}")
        if binding.kind == "ClusterRoleBinding" and (item.namespace or item.kind == "Role"):
            node.findings.error(f"{key}:binding:{name}:kind", "must be RoleBinding for a role in a namespace")
    for index, rule in enumerate(item.rules):
        if not rule.get("verbs"):
            node.findings.error(f"{key}:rules:{index}", "needs verbs")


def _priority_class(node: Node, key: str, item: Any) -> None:
    if not node.release.has("priority classes"):
        node.findings.warn(key, "is written but not applied: priority classes need Kubernetes 1.11")


def _config_map(node: Node, key: str, item: Any) -> None:
    for formula in item.pillar if item.enabled else ():
        if not other_formulas.offers_config(node, formula):
            node.findings.warn(
                f"{key}:pillar:{formula}", f"adds no file: {formula}:_support:config:enabled is off"
            )


def _secret(node: Node, key: str, item: Any) -> None:
    if not manifests.is_on(node, item.enabled):
        return
    for name in manifests.SSL_FILES.values():
        path = item.data[name]
        if not path and name != "ca_crt_file" and (item.data.type or "").lower() == "ssl":
            node.findings.error(f"{key}:data:{name}", "is required for the type ssl")
        if path and node.facts.on_disk and not node.facts.noservices and not node.facts.exists(path):
            node.findings.error(f"{key}:data:{name}", f"{path} is not on this minion; put it there first")


def _endpoints(node: Node, key: str, item: Any) -> None:
    if item.service_enabled:
        _ports(node, key, item)


def _service(node: Node, key: str, item: Any) -> None:
    if manifests.has_service(node, item):
        _ports(node, key, item)
    if item.kind == "PetSet":
        node.findings.warn(f"{key}:kind", "PetSet is an older spelling of StatefulSet")
    _pod(node, key, item)


def _ports(node: Node, key: str, item: Any) -> None:
    if not item.ports and item.cluster_ip != "None":
        node.findings.error(f"{key}:ports", "is required for a Service")
    if len(item.ports) > 1 and len({port.name for port in item.ports} - {None}) < len(item.ports):
        node.findings.error(f"{key}:ports", "has several ports, so each needs a name of its own")
    if len({(port.port, port.protocol) for port in item.ports}) < len(item.ports):
        node.findings.error(f"{key}:ports", "has a port twice")
    if item.cluster_ip == "None" and item.type != "ClusterIP":
        node.findings.error(f"{key}:cluster_ip", f"cannot be None for the type {item.type}")


def _pod(node: Node, key: str, item: Any) -> None:
    error, warn = node.findings.error, node.findings.warn
    if not item.container:
        error(f"{key}:container", "is required")
    _switches(node, key, item)
    for place, container in _containers(key, item):
        _switches(node, place, container)
        if container.tag and ":" in (container.image or "").rpartition("/")[2]:
            error(f"{place}:tag", "is a second tag: the image has one")
        for index, mount in enumerate(container.volumes):
            if mount.name not in item.volume:
                error(f"{place}:volumes:{index}:name", f"{mount.name} is not in kubernetes:{key}:volume")
        for name in ("liveness_probe", "readiness_probe"):
            probe = container[name]
            needed = "command" if probe and probe.type == "exec" else "port"
            if probe and not probe[needed]:
                error(f"{place}:{name}:{needed}", f"is required for the type {probe.type}")
    for name, volume in item.volume.items():
        for needed in _VOLUME_NEEDS.get(volume.type, ()):
            if not volume[needed]:
                error(f"{key}:volume:{name}:{needed}", f"is required for the type {volume.type}")
        if volume.type == "glusterfs" and node.release.minor >= _GLUSTERFS_UNTIL:
            cause = f"no kubelet mounts glusterfs from 1.{_GLUSTERFS_UNTIL} on, so the pods will not start"
            warn(f"{key}:volume:{name}", f"{cause}; mount it on the hosts and use hostPath")


def _containers(key: str, item: Any) -> Iterator[tuple[str, Any]]:
    yield from ((f"{key}:container:{name}", each) for name, each in item.container.items())
    yield from ((f"{key}:init_containers:{index}", each) for index, each in enumerate(item.init_containers))


def _switches(node: Node, key: str, item: Any) -> None:
    for name in (
        ("privileged", "hostNetwork", "host_network", "host_pid")
        if node.conventions.switches_were_on_by_presence
        else ()
    ):
        if name in item.given and not item[name]:
            node.findings.warn(f"{key}:{name}", _BY_PRESENCE)


def _ingress(node: Node, key: str, item: Any) -> None:
    if manifests.is_on(node, item.enabled) and not item.rules.hosts and not item.backend:
        node.findings.error(key, "needs rules:hosts or a backend")


_CHECKS = {
    "role": _role,
    "priorityclass": _priority_class,
    "configmap": _config_map,
    "secret": _secret,
    "endpoints": _endpoints,
    "service": _service,
    "job": _pod,
    "ingress": _ingress,
}

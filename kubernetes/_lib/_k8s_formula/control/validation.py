"""Checks kubernetes:control, so that the API server does not refuse an object halfway through a run."""

from __future__ import annotations

from typing import Any, Callable, Mapping

from _k8s_formula.control import manifests, other_formulas, workloads
from _k8s_formula.control.manifests import Manifest
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid, Section
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.control import Control
from _k8s_formula.pillar.schema.control_objects import ConfigMap, PriorityClass, RbacRole, Secret
from _k8s_formula.pillar.schema.control_pods import Container, Pod, Probe, Volume
from _k8s_formula.pillar.schema.control_services import Endpoints, Ingress, Job, Service, Workload

_MAX_DATA_BYTES = 1 << 20


def check(node: Node, control: Control) -> None:
    """Add what is wrong with kubernetes:control to the node's findings."""
    # The pillar key that declares each file and object. A master's pull secrets are Secrets too.
    declared_by = {
        f"Secret/{secret.namespace}/{name}": f"master:registry:secret:{name}"
        for name, secret in node.master.registry.secret.items()
    }
    applies_any = False
    for branch, build in manifests.BRANCHES.items():
        for name, entry in control[branch].items():
            key = f"control:{branch}:{name}"
            _CHECKS[branch](node, key, entry)
            for manifest in build(node, name, entry):
                applies_any = applies_any or manifest.applied
                _check_unique(node, key, manifest, declared_by)
                _check_size(node, key, manifest)
                _check_name(node, key, manifest.body)
    if applies_any and not node.is_master:
        node.findings.warn("control", "is written but not applied, because this minion is not a master")
    if sum(entry.is_default for entry in control.priorityclass.values()) > 1:
        node.findings.error("control:priorityclass", "has more than one class with is_default; keep one")


def _check_unique(node: Node, key: str, manifest: Manifest, declared_by: dict[str, str]) -> None:
    kind, metadata = manifest.body["kind"], manifest.body["metadata"]
    declared = [f"the file {manifest.path}"] if manifest.wanted else []
    if manifest.applied:
        declared.append("/".join(filter(None, (kind, metadata.get("namespace"), metadata["name"]))))
    for name in declared:
        if name in declared_by:
            node.findings.error(key, f"declares {name}, and so does kubernetes:{declared_by[name]}")
        declared_by[name] = key


def _check_size(node: Node, key: str, manifest: Manifest) -> None:
    kind = manifest.body["kind"]
    size = sum(len(text.encode()) for text in (manifest.body.get("data") or {}).values())
    decoded_size = size * 3 / 4 if kind == "Secret" else size  # a Secret's data is in base64
    if manifest.applied and decoded_size > _MAX_DATA_BYTES:
        node.findings.error(key, f"holds more than the 1 MiB that fits in a {kind}")


def _check_name(node: Node, key: str, body: Object) -> None:
    kind, name = body["kind"], body["metadata"]["name"]
    if "Role" in kind:  # roles and bindings may have almost any name
        return
    try:
        if kind == "Job" or "labels" in body["metadata"]:  # the name is also the value of a label
            t.label_value(name)
        (t.dns_label if kind == "Service" else t.dns_name)(name)
        if name.endswith("."):
            raise Invalid("must not end with a dot")
        if kind == "PriorityClass" and name.startswith("system-"):
            raise Invalid("is reserved, as are all names that start with system-")
    except Invalid as cause:
        node.findings.error(key, f"gives its {kind} the name {name!r}, which {cause}")


def _check_role(node: Node, key: str, role: RbacRole) -> None:
    error = node.findings.error
    for name, binding in role.binding.items():
        if role.namespace and binding.namespace not in (None, role.namespace):
            error(f"{key}:binding:{name}:namespace", f"must be its role's namespace, {role.namespace}")
        if binding.kind == "ClusterRoleBinding" and (role.namespace or role.kind == "Role"):
            error(f"{key}:binding:{name}:kind", "must be RoleBinding for a role in a namespace")
    for index, rule in enumerate(role.rules):
        if not rule.get("verbs"):
            error(f"{key}:rules:{index}", "needs verbs, such as get and list")


def _check_priority_class(node: Node, key: str, priority_class: PriorityClass) -> None:
    if not node.release.has("priority classes"):
        node.findings.warn(key, "is written but not applied, because priority classes need Kubernetes 1.11")


def _check_config_map(node: Node, key: str, config_map: ConfigMap) -> None:
    for formula in config_map.pillar if config_map.enabled else ():
        if not other_formulas.offers_config(node, formula):
            node.findings.warn(
                f"{key}:pillar:{formula}",
                f"adds no file, because {formula}:_support:config:enabled is not true in the minion's pillar",
            )


def _check_secret(node: Node, key: str, secret: Secret) -> None:
    if not node.conventions.is_enabled(secret.enabled):
        return
    data, is_ssl = secret.data, (secret.data.type or "").lower() == "ssl"
    for name, path, is_required in (
        ("ca_crt_file", data.ca_crt_file, False),
        ("tls_crt_file", data.tls_crt_file, is_ssl),
        ("tls_key_file", data.tls_key_file, is_ssl),
    ):
        if is_required and not path:
            node.findings.error(f"{key}:data:{name}", "is required for the type ssl")
        if path and node.facts.on_disk and not node.facts.noservices and not node.facts.exists(path):
            node.findings.error(f"{key}:data:{name}", f"{path} is not on this minion; put it there first")


def _check_endpoints(node: Node, key: str, endpoints: Endpoints) -> None:
    if endpoints.service_enabled:
        _check_service(node, key, endpoints)
        name = key.split(":", 2)[2].lower()
        if (service := workloads.name_of(name, endpoints)) != name:
            node.findings.warn(
                key,
                f"gives the Service {service} and the Endpoints {name}, but a Service uses only the "
                "Endpoints of its own name; remove the keys service and role, or rename the entry",
            )


def _check_workload(node: Node, key: str, workload: Workload) -> None:
    if manifests.has_service(node, workload):
        _check_service(node, key, workload)
    if workload.kind == "PetSet":
        node.findings.warn(f"{key}:kind", "PetSet is an older spelling of StatefulSet")
    _warn_if_false(node, key, workload, hostNetwork=workload.hostNetwork)
    _check_pod(node, key, workload)


def _check_job(node: Node, key: str, job: Job) -> None:
    _warn_if_false(node, key, job, host_network=job.host_network)
    _check_pod(node, key, job)


def _check_service(node: Node, key: str, service: Service) -> None:
    error, ports, is_headless = node.findings.error, service.ports, service.cluster_ip == "None"
    if not ports and not is_headless:
        error(f"{key}:ports", "is required for a Service that is not headless")
    if len(ports) > 1 and len({port.name for port in ports if port.name}) < len(ports):
        error(f"{key}:ports", "has several ports, so each needs a name of its own")
    if len({(port.port, port.protocol) for port in ports}) < len(ports):
        error(f"{key}:ports", "has a port twice with the same protocol; remove one")
    if is_headless and service.type != "ClusterIP":
        error(f"{key}:cluster_ip", f"cannot be None for the type {service.type}")


def _check_pod(node: Node, key: str, pod: Pod) -> None:
    if not pod.container:
        node.findings.error(f"{key}:container", "is required")
    _warn_if_false(node, key, pod, host_pid=pod.host_pid)
    containers: dict[str, Container] = {
        **{f"{key}:container:{name}": container for name, container in pod.container.items()},
        **{f"{key}:init_containers:{index}": each for index, each in enumerate(pod.init_containers)},
    }
    for container_key, container in containers.items():
        _check_container(node, container_key, container)
        for index, mount in enumerate(container.volumes):
            if mount.name not in pod.volume:
                node.findings.error(
                    f"{container_key}:volumes:{index}:name", f"{mount.name} is not in kubernetes:{key}:volume"
                )
    for name, volume in pod.volume.items():
        _check_volume(node, f"{key}:volume:{name}", volume)


def _check_container(node: Node, key: str, container: Container) -> None:
    _warn_if_false(node, key, container, privileged=container.privileged)
    if container.tag and ":" in container.image.rpartition("/")[2]:
        node.findings.error(f"{key}:tag", "is a second tag, because the image already has one; remove either")
    _check_probe(node, f"{key}:liveness_probe", container.liveness_probe)
    _check_probe(node, f"{key}:readiness_probe", container.readiness_probe)


def _check_probe(node: Node, key: str, probe: Probe | None) -> None:
    if probe and probe.type == "exec" and not probe.command:
        node.findings.error(f"{key}:command", "is required for the type exec")
    if probe and probe.type != "exec" and not probe.port:
        node.findings.error(f"{key}:port", f"is required for the type {probe.type}")


def _check_volume(node: Node, key: str, volume: Volume) -> None:
    if volume.type == "glusterfs" and not volume.endpoints:
        node.findings.error(f"{key}:endpoints", "is required for the type glusterfs")
    if volume.type in ("glusterfs", "hostPath") and not volume.path:
        node.findings.error(f"{key}:path", f"is required for the type {volume.type}")
    if volume.type == "glusterfs" and not node.release.has("volume glusterfs"):
        node.findings.warn(
            key,
            f"is a glusterfs volume, which Kubernetes {node.release.version} cannot "
            "mount, so the pods will not start; mount it on the nodes and use hostPath",
        )


def _warn_if_false(node: Node, key: str, section: Section, **values: bool) -> None:
    """Warn about keys that an MCP model sets to false, since Mirantis' formula took that as true."""
    for name, value in values.items():
        if node.conventions.switches_were_on_by_presence and name in section.given and not value:
            node.findings.warn(
                f"{key}:{name}",
                "is false, so it is off, but Mirantis' formula turned it on whatever its value; "
                "set it to true if the pods need it",
            )


def _check_ingress(node: Node, key: str, ingress: Ingress) -> None:
    if node.conventions.is_enabled(ingress.enabled) and not ingress.rules.hosts and not ingress.backend:
        node.findings.error(key, "needs rules:hosts or a backend")


_CHECKS: Mapping[str, Callable[[Node, str, Any], None]] = {
    "role": _check_role,
    "priorityclass": _check_priority_class,
    "configmap": _check_config_map,
    "secret": _check_secret,
    "endpoints": _check_endpoints,
    "service": _check_workload,
    "job": _check_job,
    "ingress": _check_ingress,
}

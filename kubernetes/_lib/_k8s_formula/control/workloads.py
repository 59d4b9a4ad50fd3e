"""Builds the workloads, Services and Jobs of kubernetes:control as API objects."""

from __future__ import annotations

from typing import Any

from _k8s_formula.core.parts import Object
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.control_pods import (
    Affinity,
    AffinitySelector,
    Container,
    Pod,
    Probe,
    SelectorLabel,
    Variable,
    Volume,
    unquoted,
)
from _k8s_formula.pillar.schema.control_services import Job, Service, Workload


def non_empty(**fields: Any) -> Object:
    """Return the fields that are not None, False or an empty list or map. Zero is kept."""
    return {
        name: value for name, value in fields.items() if value is not False and value not in (None, [], {})
    }


def api_object(api_version: str, kind: str, metadata: Object, **fields: Any) -> Object:
    """Return an API object, without the fields that are empty."""
    return {"apiVersion": api_version, "kind": kind, "metadata": non_empty(**metadata), **non_empty(**fields)}


def name_of(key: str, entry: Service) -> str:
    """Return the name of an entry's Service and workload."""
    return "-".join(filter(None, (entry.service or key.lower(), entry.role)))


def workload(node: Node, key: str, entry: Workload) -> Object:
    """Return the Deployment, or other kind of workload, for an entry of control:service."""
    name, kind = name_of(key, entry), "StatefulSet" if entry.kind == "PetSet" else entry.kind
    labels, is_v1 = {"app": name}, kind == "ReplicationController"
    pod = _pod_spec(node, entry, entry.hostNetwork, entry.nodeSelector, config_version="1")
    spec = non_empty(
        replicas=None if kind == "DaemonSet" else entry.replicas,
        serviceName=kind == "StatefulSet" and (entry.service_name or name),
        selector=labels if is_v1 else {"matchLabels": labels},
        template={"metadata": {"labels": labels}, "spec": pod},
    )
    return api_object("v1" if is_v1 else "apps/v1", kind, _metadata(key, entry), spec=spec)


def service(key: str, entry: Service, *, has_selector: bool = True) -> Object:
    """Return the Service for an entry of control:service or control:endpoints.

    A Service for given Endpoints must have no selector, or Kubernetes would overwrite them.
    """
    spec = non_empty(
        type=entry.type,
        ports=[
            non_empty(name=port.name, port=port.port, protocol=port.protocol, targetPort=port.target_port)
            for port in entry.ports
        ],
        selector=has_selector and {"app": name_of(key, entry)},
        clusterIP=entry.cluster_ip,
        externalIPs=entry.external_ip and [entry.external_ip],
    )
    return api_object("v1", "Service", _metadata(key, entry), spec=spec)


def job(node: Node, key: str, entry: Job) -> Object:
    """Return the Job for an entry of control:job."""
    pod = _pod_spec(node, entry, entry.host_network, entry.node_selector, config_version=None)
    metadata = {"name": f"{entry.job or key.lower()}-job", "namespace": entry.namespace}
    template = {"spec": {**pod, "restartPolicy": entry.restart_policy}}
    return api_object("batch/v1", "Job", metadata, spec={"template": template})


def _metadata(key: str, entry: Service) -> Object:
    name = name_of(key, entry)
    return {"name": name, "namespace": entry.namespace, "labels": {"name": name, "app": name}}


def _pod_spec(
    node: Node, pod: Pod, host_network: bool, node_labels: list[SelectorLabel], config_version: str | None
) -> Object:
    return non_empty(
        hostname=pod.hostname,
        hostNetwork=host_network,
        hostPID=pod.host_pid,
        hostAliases=[non_empty(ip=alias.ip, hostnames=alias.hostnames) for alias in pod.host_aliases],
        nodeSelector={label.key: label.value for label in node_labels},
        affinity=_affinity(pod.affinity),
        imagePullSecrets=[{"name": name} for name in pod.image_pull_secretes],
        initContainers=[_container(node, each.name, each) for each in pod.init_containers],
        containers=[_container(node, name, each) for name, each in pod.container.items()],
        volumes=[_volume(name, each, config_version) for name, each in pod.volume.items()],
    )


def _container(node: Node, name: str, container: Container) -> Object:
    image = "/".join(filter(None, (container.registry, container.image))) + (
        f":{container.tag}" if container.tag else ""
    )
    return non_empty(
        name=name,
        image=node.image(image),
        imagePullPolicy=container.image_pull_policy,
        command=_command(node, container.command),
        env=[_variable(variable) for variable in container.variables],
        ports=[
            non_empty(name=port.name, containerPort=port.port, protocol=port.protocol)
            for port in container.ports
        ],
        resources=non_empty(requests=container.resources.requests, limits=container.resources.limits),
        securityContext=non_empty(privileged=container.privileged),
        volumeMounts=[
            non_empty(
                name=mount.name, mountPath=mount.mount, readOnly=mount.read_only, subPath=mount.sub_path
            )
            for mount in container.volumes
        ],
        livenessProbe=_probe(node, container.liveness_probe),
        readinessProbe=_probe(node, container.readiness_probe),
    )


def _command(node: Node, words: list[str] | None) -> list[str]:
    """Return a command. Only in an MCP model are the quotes around a whole word removed."""
    return [unquoted(word) if node.conventions.commands_have_inner_quotes else word for word in words or ()]


def _variable(variable: Variable) -> Object:
    if variable.fieldPath:
        return {
            "name": variable.name,
            "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": variable.fieldPath}},
        }
    return non_empty(name=variable.name, value=variable.value or None)


def _probe(node: Node, probe: Probe | None) -> Object:
    if probe is None:
        return None
    return non_empty(
        httpGet=probe.type == "http" and {"path": probe.path, "port": probe.port},
        tcpSocket=probe.type == "tcp" and {"port": probe.port},
        exec=probe.type == "exec" and {"command": _command(node, probe.command)},
        initialDelaySeconds=probe.initial_delay or None,
        timeoutSeconds=probe.timeout or None,
    )


def _volume(name: str, volume: Volume, config_version: str | None) -> Object:
    items = [{"key": each.key, "path": each.path} for each in volume.item.values()]
    sources: dict[str, Object] = {
        "emptyDir": {},
        "hostPath": {"path": volume.path},
        "glusterfs": non_empty(endpoints=volume.endpoints, path=volume.path, readOnly=volume.read_only),
        "configMap": non_empty(
            name="-".join(filter(None, (name, volume.version or config_version))), items=items
        ),
        "secret": non_empty(secretName=name, items=items),
    }
    return {"name": name, volume.type: sources[volume.type]}


def _affinity(rules: dict[str, Affinity]) -> Object:
    affinity: Object = {}
    for rule in rules.values():
        for expression in rule.expression.values():
            on_nodes = rule.name == "nodeAffinity"
            term: Object = {"matchExpressions": [_requirement(each) for each in expression.selectors]}
            if not on_nodes:
                term = {"labelSelector": term, "topologyKey": rule.topology_key}
            kind = affinity.setdefault(rule.name, {})
            when = f"{rule.type}DuringSchedulingIgnoredDuringExecution"
            if rule.type == "preferred":
                weighted = {"weight": 100, "preference" if on_nodes else "podAffinityTerm": term}
                kind.setdefault(when, []).append(weighted)
            elif on_nodes:
                kind.setdefault(when, {"nodeSelectorTerms": []})["nodeSelectorTerms"].append(term)
            else:
                kind.setdefault(when, []).append(term)
    return affinity


def _requirement(selector: AffinitySelector) -> Object:
    values = selector.value_list if selector.value is None else [selector.value, *selector.value_list]
    return non_empty(key=selector.key, operator=selector.operator, values=values)

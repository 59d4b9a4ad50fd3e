"""The workloads, Services and Jobs of kubernetes:control, as API objects."""

from __future__ import annotations

from typing import Any

from _k8s_formula.core.parts import Object
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema import control


def present(**fields: Any) -> Object:
    """The fields that have a value. Zero is one."""
    return {
        name: value for name, value in fields.items() if value is not False and value not in (None, [], {})
    }


def api_object(api_version: str, kind: str, metadata: Object, **fields: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": present(**metadata), **present(**fields)}


def name_of(key: str, item: Any) -> str:
    return "-".join(filter(None, (item.service or key.lower(), item.role)))


def workload(node: Node, key: str, item: Any) -> Object:
    name, kind = name_of(key, item), "StatefulSet" if item.kind == "PetSet" else item.kind
    labels, is_core = {"app": name}, kind == "ReplicationController"
    pod = _pod(node, item, item.hostNetwork, item.nodeSelector, config_version="1")
    spec = present(
        replicas=None if kind == "DaemonSet" else item.replicas,
        serviceName=kind == "StatefulSet" and (item.service_name or name),
        selector=labels if is_core else {"matchLabels": labels},
        template={"metadata": {"labels": labels}, "spec": pod},
    )
    return api_object("v1" if is_core else "apps/v1", kind, _metadata(key, item), spec=spec)


def service(key: str, item: Any, *, selects: bool = True) -> Object:
    """One in front of given Endpoints must select nothing, or Kubernetes would overwrite them."""
    spec = present(
        type=item.type,
        ports=[
            present(name=port.name, port=port.port, protocol=port.protocol, targetPort=port.target_port)
            for port in item.ports
        ],
        selector=selects and {"app": name_of(key, item)},
        clusterIP=item.cluster_ip,
        externalIPs=item.external_ip and [item.external_ip],
    )
    return api_object("v1", "Service", _metadata(key, item), spec=spec)


def job(node: Node, key: str, item: Any) -> Object:
    pod = _pod(node, item, item.host_network, item.node_selector, config_version=None)
    metadata = {"name": f"{item.job or key.lower()}-job", "namespace": item.namespace}
    template = {"spec": {**pod, "restartPolicy": item.restart_policy}}
    return api_object("batch/v1", "Job", metadata, spec={"template": template})


def _metadata(key: str, item: Any) -> Object:
    name = name_of(key, item)
    return {"name": name, "namespace": item.namespace, "labels": {"name": name, "app": name}}


def _pod(node: Node, item: Any, host_network: bool, selector: Any, config_version: str | None) -> Object:
    return present(
        hostname=item.hostname,
        hostNetwork=host_network,
        hostPID=item.host_pid,
        hostAliases=[present(**alias) for alias in item.host_aliases],
        nodeSelector={pair.key: pair.value for pair in selector},
        affinity=_affinity(item.affinity),
        imagePullSecrets=[{"name": name} for name in item.image_pull_secretes],
        initContainers=[_container(node, each.name, each) for each in item.init_containers],
        containers=[_container(node, name, each) for name, each in item.container.items()],
        volumes=[_volume(name, each, config_version) for name, each in item.volume.items()],
    )


def _container(node: Node, name: str, item: Any) -> Object:
    image = "/".join(filter(None, (item.registry, item.image))) + (f":{item.tag}" if item.tag else "")
    return present(
        name=name,
        image=node.image(image),
        imagePullPolicy=item.image_pull_policy,
        command=_command(node, item.command),
        env=[_variable(variable) for variable in item.variables],
        ports=[
            present(name=port.name, containerPort=port.port, protocol=port.protocol) for port in item.ports
        ],
        resources=present(**item.resources),
        securityContext=present(privileged=item.privileged),
        volumeMounts=[
            present(name=mount.name, mountPath=mount.mount, readOnly=mount.read_only, subPath=mount.sub_path)
            for mount in item.volumes
        ],
        livenessProbe=_probe(node, item.liveness_probe),
        readinessProbe=_probe(node, item.readiness_probe),
    )


def _command(node: Node, words: list[str] | None) -> list[str]:
    """MCP models carry inner quotes here too. In anyone else's command they are meant."""
    return [
        control.unquoted(word) if node.conventions.commands_have_inner_quotes else word
        for word in words or ()
    ]


def _variable(item: Any) -> Object:
    if item.fieldPath:
        return {
            "name": item.name,
            "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": item.fieldPath}},
        }
    return present(name=item.name, value=item.value or None)


def _probe(node: Node, item: Any) -> Object:
    return item and present(
        httpGet=item.type == "http" and {"path": item.path, "port": item.port},
        tcpSocket=item.type == "tcp" and {"port": item.port},
        exec=item.type == "exec" and {"command": _command(node, item.command)},
        initialDelaySeconds=item.initial_delay or None,
        timeoutSeconds=item.timeout or None,
    )


def _volume(name: str, item: Any, config_version: str | None) -> Object:
    items = [dict(each) for each in item.item.values()]
    sources = {
        "emptyDir": {},
        "hostPath": {"path": item.path},
        "glusterfs": present(endpoints=item.endpoints, path=item.path, readOnly=item.read_only),
        "configMap": present(
            name="-".join(filter(None, (name, item.version or config_version))), items=items
        ),
        "secret": present(secretName=name, items=items),
    }
    return {"name": name, item.type: sources[item.type]}


def _affinity(rules: Any) -> Object:
    affinity: Object = {}
    for rule in rules.values():
        for expression in rule.expression.values():
            on_nodes = rule.name == "nodeAffinity"
            term: Object = {"matchExpressions": [_requirement(each) for each in expression.selectors]}
            if not on_nodes:
                term = {"labelSelector": term, "topologyKey": rule.topology_key}
            kind, when = (
                affinity.setdefault(rule.name, {}),
                f"{rule.type}DuringSchedulingIgnoredDuringExecution",
            )
            if rule.type == "preferred":
                weighted = {"weight": 100, "preference" if on_nodes else "podAffinityTerm": term}
                kind.setdefault(when, []).append(weighted)
            elif on_nodes:
                kind.setdefault(when, {"nodeSelectorTerms": []})["nodeSelectorTerms"].append(term)
            else:
                kind.setdefault(when, []).append(term)
    return affinity


def _requirement(selector: Any) -> Object:
    values = selector["values"] if selector.value is None else [selector.value, *selector["values"]]
    return present(key=selector.key, operator=selector.operator, values=values)

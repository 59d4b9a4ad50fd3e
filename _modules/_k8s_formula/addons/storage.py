"""Rows of storage: classes, NFS volumes and the endpoints of GlusterFS."""

from __future__ import annotations

import functools
import operator
from typing import Any

from _k8s_formula.addons.framework import images
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.core.parts import Object
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid
from _k8s_formula.pillar.node import Node

_REQUIRED = {
    "rbd": ("monitors", "user_key"),
    "nfs": ("spec:capacity:storage", "spec:nfs:server", "spec:nfs:path"),
}


def _classes(node: Node) -> dict[str, Any]:
    return {key: entry for key, entry in node.addons.storageclass.items() if entry.enabled}


def _name(key: str, entry: Any) -> str:
    return str(entry.name or t.domain(key))


def _kind(entry: Any) -> str:
    return str(entry.provisioner or "").lower()


def _missing(entry: Any) -> list[str]:
    required = ("provisioner", *_REQUIRED.get(_kind(entry), ()))
    return [key for key in required if not functools.reduce(operator.getitem, key.split(":"), entry)]


def _objects(node: Node, files: Files) -> list[Object]:
    makers = {"aws-ebs": _aws_ebs, "rbd": _rbd, "nfs": _nfs}
    return [
        item
        for key, entry in _classes(node).items()
        if not _missing(entry)
        for item in makers.get(_kind(entry), _by_name)(node, _name(key, entry), entry)
    ]


def _class(name: str, entry: Any, provisioner: str, parameters: dict[str, Any]) -> Object:
    default = {"storageclass.kubernetes.io/is-default-class": str(entry.default).lower()}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": default},
        "provisioner": provisioner,
        "parameters": {**{key: str(value) for key, value in parameters.items() if value}, **entry.parameters},
        "reclaimPolicy": entry.reclaim_policy,
        **({"volumeBindingMode": entry.binding_mode} if entry.binding_mode else {}),
    }


def _by_name(node: Node, name: str, entry: Any) -> list[Object]:
    return [_class(name, entry, entry.provisioner, {})]


def _aws_ebs(node: Node, name: str, entry: Any) -> list[Object]:
    parameters = {"type": entry.type, "iopsPerGB": entry.iopspergb}
    if images.value(node, "volume aws-ebs"):
        return [_class(name, entry, "kubernetes.io/aws-ebs", {**parameters, "zones": ",".join(entry.zones)})]
    zones = [{"matchLabelExpressions": [{"key": "topology.kubernetes.io/zone", "values": entry.zones}]}]
    return [
        {
            **_class(name, entry, "ebs.csi.aws.com", parameters),
            **({"allowedTopologies": zones} if entry.zones else {}),
        }
    ]


def _rbd(node: Node, name: str, entry: Any) -> list[Object]:
    if not images.value(node, "volume rbd"):
        return []
    namespace, secret = "kube-system", node.conventions.rbd_secret or f"rbd-{name}"
    parameters = {
        "monitors": ",".join(entry.monitors),
        "pool": entry.pool,
        "fsType": entry.fstype,
        "adminId": entry.user_id,
        "adminSecretName": secret,
        "adminSecretNamespace": namespace,
        "userId": entry.user_id,
        "userSecretName": secret,
        "userSecretNamespace": namespace,
        "imageFormat": "2",
        "imageFeatures": "layering",
    }
    key = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": secret, "namespace": namespace},
        "type": "kubernetes.io/rbd",
        "stringData": {"key": entry.user_key},
    }
    return [key, _class(name, entry, "kubernetes.io/rbd", parameters)]


def _nfs(node: Node, name: str, entry: Any) -> list[Object]:
    """NFS has no provisioner, so this is one volume, which claims ask for by the class's name."""
    spec = entry.spec
    volume = {
        "storageClassName": spec.name or name,
        "capacity": dict(spec.capacity),
        "accessModes": spec.access_modes or ["ReadWriteOnce"],
        "persistentVolumeReclaimPolicy": spec.reclaim_policy,
        "nfs": dict(spec.nfs),
    }
    return [
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": volume,
        }
    ]


def _check_classes(node: Node) -> None:
    error, warn = node.findings.error, node.findings.warn
    names: dict[str, str] = {}
    for key, entry in _classes(node).items() if node.is_master else ():
        path, kind = f"common:addons:storageclass:{key}", _kind(entry)
        try:
            if names.setdefault(_name(key, entry), key) != key:
                error(f"{path}:name", "is the name of another class too")
        except Invalid as cause:
            error(f"{path}:name", f"is unset, and the entry's key {cause}")
        for missing in _missing(entry):
            if node.conventions.tolerates_conflicts:
                warn(f"{path}:{missing}", "is unset, so this entry is not deployed")
            else:
                error(f"{path}:{missing}", "is required")
        if kind == "rbd" and not images.value(node, "volume rbd"):
            warn(path, "is not deployed: Kubernetes has no rbd driver from 1.31 on; ceph-csi succeeds it")
        if kind == "aws-ebs" and not images.value(node, "volume aws-ebs"):
            warn(path, "needs the EBS CSI driver, which you must install: Kubernetes has none from 1.27 on")


def _glusterfs(node: Node) -> dict[str, Any]:
    """One subset for each port, as the API server stores them."""
    storage = node.master.storage
    servers: dict[int, list[str]] = {}
    for member in storage.members:
        servers.setdefault(member.port or storage.port, []).append(member.host)
    return {"servers": {port: sorted(set(hosts)) for port, hosts in servers.items()}, "port": storage.port}


def _check_glusterfs(node: Node) -> None:
    if not node.master.storage.members:
        node.findings.error("master:storage:members", "is empty; list the GlusterFS servers")
    if not images.value(node, "volume glusterfs"):
        cause = (
            "Kubernetes cannot mount GlusterFS from 1.26 on; an NFS CSI driver or a host mount succeeds it"
        )
        node.findings.warn("master:storage:engine", cause)


ROWS = (
    Addon("storageclass", enabled=_classes, settings=lambda node: {}, objects=_objects, check=_check_classes),
    Addon(
        "glusterfs",
        enabled=lambda node: node.master.storage.engine == "glusterfs",
        settings=lambda node: {},
        templates=lambda node: ["glusterfs.yaml"],
        values=_glusterfs,
        check=_check_glusterfs,
    ),
)

"""Defines the addon storageclass, which creates storage classes and NFS volumes."""

from __future__ import annotations

import contextlib
from typing import Mapping

from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.core.parts import Object
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, MapOf, Section
from _k8s_formula.pillar.findings import Invalid
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import (
    StorageClass,
    quantity,
)

_BRANCH = "common:addons:storageclass"
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"


class Capacity(Section):
    storage = Key(quantity, "The volume has this size.")


class NfsExport(Section):
    server = Key(t.host, "The volume is on this NFS server.")
    path = Key(t.path, "The server exports the volume at this path.")


class NfsVolume(Section):
    """With the provisioner nfs, the entry creates this one PersistentVolume instead of a class."""

    name = Key(t.domain, "Claims ask for the volume by this class name. The default is the entry's name.")
    capacity = Group(Capacity)
    access_modes = ListOf(
        Key(
            t.one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"),
            "The volume allows this access mode. The default is ReadWriteOnce.",
        )
    )
    reclaim_policy = Key(
        t.one_of("Recycle", "Retain", "Delete"),
        "This happens to the volume when its claim is deleted. Recycle erases its files.",
        "Retain",
    )
    nfs = Group(NfsExport)


class StorageClassEntry(StorageClass):
    """Each entry creates a StorageClass. The formula does not install the class's provisioner.

    Example::

        kubernetes:
          common:
            addons:
              storageclass:
                fast:
                  provisioner: ebs.csi.aws.com
                  default: true
                  parameters: {type: gp3}
    """

    enabled = Key(t.boolean, "The formula creates this class.", True)
    default = Key(t.boolean, "Claims that name no class get this one.", False)
    provisioner = Key(t.line, "This is aws-ebs, rbd, nfs, or the full name of any other provisioner.")
    parameters = MapOf(Key(t.flag_value, "The provisioner gets this parameter.", ""), names=t.line)
    reclaim_policy = Key(
        t.one_of("Delete", "Retain"), "This happens to a volume when its claim is deleted.", "Delete"
    )
    binding_mode = Key(
        t.one_of("Immediate", "WaitForFirstConsumer"),
        "A claim is bound at once, or when a pod first uses it.",
    )
    type = Key(t.line, "With aws-ebs, volumes have this type.", "gp2")
    iopspergb = Key(t.integer, "With aws-ebs, volumes get this many I/O operations per second for each GiB.")
    zones = Key(t.words, "With aws-ebs, volumes are created in these availability zones.", [])
    monitors = Key(t.words, "With rbd, these are the Ceph monitors, each as host:port.", [])
    pool = Key(t.line, "With rbd, volumes are created in this Ceph pool.", "rbd")
    user_id = Key(t.line, "With rbd, Kubernetes logs in to Ceph as this user.", "admin")
    user_key = Key(t.credential, "With rbd, this is the key of that user.", secret=True)
    fstype = Key(t.line, "With rbd, new volumes get this file system.", "ext4")
    spec = Group(NfsVolume)


def _entries(node: Node) -> dict[str, StorageClassEntry]:
    """Return the entries that are enabled."""
    entries: dict[str, StorageClassEntry] = node.addons["storageclass"]
    return {key: entry for key, entry in entries.items() if entry.enabled}


def names(node: Node) -> set[str]:
    """Return the name of each entry, enabled or not."""
    found = set()
    for key, entry in node.addons["storageclass"].items():
        with contextlib.suppress(Invalid):  # Only the name of an enabled entry is checked.
            found.add(_name(key, entry))
    return found


def _name(key: str, entry: StorageClassEntry) -> str:
    return entry.name or t.domain(key)


def _provisioner(entry: StorageClassEntry) -> str:
    return (entry.provisioner or "").lower()


def _missing_keys(entry: StorageClassEntry) -> list[str]:
    """Return the keys that the entry's provisioner needs and the pillar does not set."""
    required: dict[str, object] = {"provisioner": entry.provisioner}
    if _provisioner(entry) == "rbd":
        required = {"monitors": entry.monitors, "user_key": entry.user_key}
    elif _provisioner(entry) == "nfs":
        required = {
            "spec:capacity:storage": entry.spec.capacity.storage,
            "spec:nfs:server": entry.spec.nfs.server,
            "spec:nfs:path": entry.spec.nfs.path,
        }
    return [key for key, value in required.items() if not value]


def has_default(node: Node) -> bool:
    """Return whether a class that is really deployed is the default."""
    return any(item["metadata"].get("annotations", {}).get(_IS_DEFAULT) == "true" for item in _objects(node))


def _objects(node: Node) -> list[Object]:
    builders = {"aws-ebs": _aws_ebs, "rbd": _rbd, "nfs": _nfs}
    return [
        item
        for key, entry in _entries(node).items()
        if not _missing_keys(entry)
        for item in builders.get(_provisioner(entry), _any_provisioner)(node, _name(key, entry), entry)
    ]


def _class(
    name: str, entry: StorageClassEntry, provisioner: str | None, parameters: Mapping[str, object]
) -> Object:
    default = {_IS_DEFAULT: str(entry.default).lower()}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": default},
        "provisioner": provisioner,
        "parameters": {**{key: str(value) for key, value in parameters.items() if value}, **entry.parameters},
        "reclaimPolicy": entry.reclaim_policy,
        **({"volumeBindingMode": entry.binding_mode} if entry.binding_mode else {}),
    }


def _any_provisioner(node: Node, name: str, entry: StorageClassEntry) -> list[Object]:
    return [_class(name, entry, entry.provisioner, {})]


def _aws_ebs(node: Node, name: str, entry: StorageClassEntry) -> list[Object]:
    parameters = {"type": entry.type, "iopsPerGB": entry.iopspergb}
    if node.release.has("volume aws-ebs"):
        return [_class(name, entry, "kubernetes.io/aws-ebs", {**parameters, "zones": ",".join(entry.zones)})]
    zones = [{"matchLabelExpressions": [{"key": "topology.kubernetes.io/zone", "values": entry.zones}]}]
    return [
        {
            **_class(name, entry, "ebs.csi.aws.com", parameters),
            **({"allowedTopologies": zones} if entry.zones else {}),
        }
    ]


def _rbd(node: Node, name: str, entry: StorageClassEntry) -> list[Object]:
    if not node.release.has("volume rbd"):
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


def _nfs(node: Node, name: str, entry: StorageClassEntry) -> list[Object]:
    """Return one PersistentVolume, because Kubernetes has no provisioner for NFS."""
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


def _check(node: Node) -> None:
    error, warn = node.findings.error, node.findings.warn
    names: dict[str, str] = {}
    for key, entry in _entries(node).items() if node.is_master else ():
        path, kind = f"{_BRANCH}:{key}", _provisioner(entry)
        try:
            if names.setdefault(_name(key, entry), key) != key:
                error(f"{path}:name", "is the name of another class too")
        except Invalid as cause:
            error(f"{path}:name", f"is unset, and the entry's key {cause}")
        for missing in _missing_keys(entry):
            if node.conventions.tolerates_conflicts:
                warn(f"{path}:{missing}", "is unset, so this entry is not deployed")
            else:
                error(f"{path}:{missing}", "is required")
        if kind == "rbd" and not node.release.has("volume rbd"):
            warn(path, "is not deployed: Kubernetes has no rbd driver from 1.31 on; use ceph-csi instead")
        if kind == "aws-ebs" and not node.release.has("volume aws-ebs"):
            warn(path, "needs the EBS CSI driver, which you must install: Kubernetes has none from 1.27 on")


ADDON = Addon(
    "storageclass",
    keys={_BRANCH: MapOf(Group(StorageClassEntry), "These are the cluster's storage classes.", names=t.line)},
    enabled=_entries,
    objects=lambda node, files: _objects(node),
    check=_check,
)

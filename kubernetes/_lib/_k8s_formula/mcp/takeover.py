"""Removes the addon manager and the addon files that Mirantis' formula left on a master.

Its units, flag files and kubeconfig files need nothing here, because this formula writes to the same paths.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from pathlib import Path
from typing import Any, Collection, Iterable, Sequence

from _k8s_formula.api import apply, manifest_files, object_data
from _k8s_formula.api.client import Client
from _k8s_formula.core import formats, waiting
from _k8s_formula.core.parts import File, Object
from _k8s_formula.core.paths import ADDONS, ADMIN_KUBECONFIG, CONFIG
from _k8s_formula.core.results import StateResult, state_result
from _k8s_formula.mcp import conventions
from _k8s_formula.mcp.inherited import SET_ASIDE
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import systemd

# This file exists from when files are set aside until their objects have been deleted.
_DELETION_PENDING = f"{SET_ASIDE}/.objects-remain"
_MODE = "addonmanager.kubernetes.io/mode"
_SCRIPT = "kube-addons.sh"
_UNIT = "/etc/systemd/system/kube-addon-manager.service"
STATIC_POD = f"{CONFIG}/manifests/kube-addon-manager.yml"
_MANAGER_FILES = (STATIC_POD, f"/usr/bin/{_SCRIPT}", "/etc/default/kube-addon-manager")
_STOP_SECONDS = 120
_MAY_HOLD_DATA = (
    "Namespace",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "StorageClass",
    "Secret",
    object_data.CRD,
)

# For each directory that Mirantis' formula wrote in /etc/kubernetes/addons: the addon or network that it
# belongs to, and a pattern for the names of its files.
_OLD_FILES = {
    "alertmanager": ("alertmanager", "alertmanager-(deploy|ns|sa|svc)"),
    "calico": ("calico", "calico-(kube-controllers|rbac)"),
    "calico_policy": ("calico", "calico-policy-controller"),
    "contrail": ("opencontrail", "contrail|kube-manager"),
    "contrail-network-controller": ("opencontrail", "contrail-network-controller-(configmap|deploy)"),
    "coredns": (
        "coredns",
        "coredns-(cm|deploy|rbac|svc|etcd-(cluster(-svc)?|operator-(deployment|rbac)))|etcd-(deploy|svc)",
    ),
    "dashboard": (
        "dashboard",
        "dashboard-(address|controller|deployment|endpoint|role(binding)?|secret|service(account)?)",
    ),
    "dns": ("dns", "kubedns-(autoscaler(-rbac)?|clusterrole|rc|sa|svc)"),
    "externaldns": ("externaldns", "externaldns-(deploy|rbac|(aws|designate|google)-secret)"),
    "flannel": ("flannel", "flannel"),
    "fluentd": ("fluentd", "fluentd-(ns|sa|(aggregator|logger)-(fluent-conf|deploy|ds|svc))"),
    "heapster-influxdb": (
        "heapster_influxdb",
        "(heapster|influxdb)-(account|address|controller|endpoint|role|service)",
    ),
    "helm": ("helm", "helm-(role|serviceaccount|tiller-deploy)"),
    "ingress": ("ingress-nginx", "ingress-nginx"),
    "metallb": ("metallb", "metallb"),
    "metrics-server": (
        "metrics-server",
        "(aggregated-metrics|auth|resource)-reader|auth-delegator"
        "|metrics-(apiservice|server-(deployment|service))",
    ),
    "netchecker": ("netchecker", "netchecker-(agent|roles|server|serviceaccount|svc)"),
    "openstack-cloud-provider": ("cloudprovider", "openstack-cloud-provider"),
    "prometheus": ("prometheus", "prometheus-(ns|sa|server-(deploy|svc))"),
    "storageclass": ("storageclass", ""),  # the pillar names these files
    "telegraf": ("telegraf", "telegraf-(conf|ds|ns|sa)"),
    "virtlet": ("virtlet", "virtlet-ds"),
}


def stop_addon_manager(node: Node, test: bool) -> StateResult:
    """Stop and remove the old addon manager, which would prune every object whose file is replaced."""
    as_unit = _SCRIPT in (node.facts.read(_UNIT) or "")
    found = [path for path in (*_MANAGER_FILES, *([_UNIT] if as_unit else [])) if node.facts.exists(path)]
    if not (as_unit or STATIC_POD in found):
        return state_result({}, test)
    if not test:
        if as_unit and not node.facts.noservices:
            systemd.retire("kube-addon-manager")
        for path in found:
            os.unlink(path)
        # The kubelet needs some time to stop a static pod.
        if not node.facts.noservices and not waiting.until(lambda: not _manager_runs(), _STOP_SECONDS, 0.5):
            error = f"The old addon manager, {_SCRIPT}, still runs. Stop it, then apply the state again."
            return state_result({}, test, [error])
    return state_result(dict.fromkeys(found, "removed"), test)


def hand_over_addons(node: Node, wanted: Sequence[File], test: bool) -> StateResult:
    """Set the old addon files aside, and delete the objects that only they declared.

    If the API server is not ready, a later run deletes them. `wanted` holds this formula's addon files.
    """
    is_mcp = conventions.is_mcp(node.conventions)
    stale = stale_files(node, wanted, ADDONS) if is_mcp else []
    warnings = [
        f"{path} is left from Mirantis' formula, and has API versions that {node.release.version} lacks; "
        "update them, or remove the file, which deletes its objects"
        for path in (outdated_files(node, ADDONS) if is_mcp else ())
        if path not in stale
    ]
    changes: dict[str, Any] = dict.fromkeys(stale, f"moved to {SET_ASIDE}")
    if stale and not test:
        _set_aside(stale)
    errors: Sequence[str] = ()
    if (stale or node.facts.exists(_DELETION_PENDING)) and not node.facts.noservices:
        deleted, errors = _delete_abandoned(node, stale, wanted, test)
        changes.update(deleted)
    return state_result(changes, test, errors, warnings=warnings)


def _delete_abandoned(
    node: Node, stale: Sequence[str], wanted: Sequence[File], test: bool
) -> tuple[dict[str, Any], Sequence[str]]:
    """Delete the objects that only the old files declared, and return the changes and errors."""
    client = Client(ADMIN_KUBECONFIG)
    if not client.ready():
        return {}, ()
    # A test run has not moved the files, so their texts are passed in.
    texts = {path: node.facts.read(path) for path in stale if test}
    old = manifest_files.read(SET_ASIDE, texts)[0]
    declared, problems = manifest_files.read(
        ADDONS, {**dict.fromkeys(stale), **{file.path: file.contents for file in wanted}}
    )
    if problems:  # a file that cannot be read might declare any of the objects
        return {}, ()
    outcome = apply.delete(client, abandoned(old, declared), test)
    if not test and not outcome.errors:
        os.unlink(_DELETION_PENDING)
    return outcome.changes, outcome.errors


def stale_files(node: Node, wanted: Sequence[File], directory: str) -> list[str]:
    """Return the old addon files to set aside. An enabled addon that has no new files keeps its old ones."""
    deployed = {Path(file.path).parent.name for file in wanted}
    classes = {item.name or key for key, item in node.addons.storageclass.items()}
    stale, other_files = [], {}
    for folder, (addon, names) in _OLD_FILES.items():
        for file in sorted(Path(directory, folder).glob("*.y*ml")):
            text = node.facts.read(str(file)) or ""
            if text.startswith(formats.HEADER):
                continue
            replaced = re.fullmatch(names, file.stem) and not _still_needed(node, addon, deployed)
            if replaced or (folder == "storageclass" and file.stem in classes):
                stale.append(str(file))
            elif _MODE in text:
                other_files[str(file)] = {*map(_identity, _objects(text))}
    # A file of any other name is stale too if this formula declares every object in it.
    declared = {_identity(item) for file in wanted if other_files for item in _objects(file.contents)}
    return stale + [path for path, objects in other_files.items() if objects and objects <= declared]


def outdated_files(node: Node, directory: str) -> list[str]:
    """Return the old addon files that use an API version which the Kubernetes release does not serve."""
    removed_versions = [
        version
        for version, feature in (
            ("(extensions|apps)/v1beta", "beta workloads"),
            (r"rbac\S+/v1beta", "beta rbac"),
        )
        if not node.release.has(feature)
    ]
    return [
        str(file)
        for folder, (_, names) in _OLD_FILES.items()
        for file in sorted(Path(directory, folder).glob("*.y*ml"))
        if re.fullmatch(names, file.stem)
        and any(
            re.search(f"(?m)^apiVersion: {version}", node.facts.read(str(file)) or "")
            for version in removed_versions
        )
    ]


def abandoned(old: Iterable[Object], declared: Iterable[Object]) -> list[Object]:
    """Return the objects that the old addon manager would have pruned, except any that may hold data."""
    staying = {*map(_identity, declared)}
    return [
        item
        for item in old
        if object_data.label(item, _MODE) == "Reconcile"
        and item["kind"] not in _MAY_HOLD_DATA
        and _identity(item) not in staying
    ]


def _still_needed(node: Node, addon: str, deployed: Collection[str]) -> bool:
    if addon in ("dns", "coredns"):  # Mirantis' formula ran one of the two, even if both were disabled
        return not {"dns", "coredns"}.intersection(deployed)
    settings = node.network.get(addon) or node.addons.get(addon) or node.common.get(addon)
    return addon not in deployed and (not settings or bool(settings.get("enabled")))


def _identity(item: Object) -> tuple[str, str, str]:
    """Return the group, kind and name. Old manifests give a namespace even to cluster-wide objects."""
    key = object_data.key_of(item, namespaced=False)
    return key.group, key.kind, key.name


def _objects(text: str) -> list[Object]:
    try:
        return manifest_files.parse(text)
    except ValueError:
        return []


def _set_aside(paths: Sequence[str]) -> None:
    Path(SET_ASIDE).mkdir(mode=0o700, parents=True, exist_ok=True)  # some hold Secrets
    Path(_DELETION_PENDING).touch()
    for path in map(Path, paths):
        Path(SET_ASIDE, path.parent.name).mkdir(exist_ok=True)
        shutil.move(str(path), f"{SET_ASIDE}/{path.parent.name}/{path.name}")
        with contextlib.suppress(OSError):  # the folder stays while it holds another file
            path.parent.rmdir()


def _manager_runs() -> bool:
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            program, script, *_ = [*file.read_bytes().split(b"\0"), b""]
            if program.endswith(b"sh") and script.endswith(f"/{_SCRIPT}".encode()):
                return True
    return False

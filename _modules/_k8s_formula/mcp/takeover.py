"""Takes a master over from Mirantis' formula: its addon manager, and the addon files that it wrote.

Units, flags and kubeconfig files need nothing here, since they keep their paths.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from pathlib import Path
from typing import Any, Collection, Iterable, Sequence

from _k8s_formula.api import apply, manifest_files, object_data
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Object
from _k8s_formula.core.paths import ADDONS, ADMIN_KUBECONFIG, CONFIG, STATE
from _k8s_formula.core.results import state_result
from _k8s_formula.host import systemd
from _k8s_formula.mcp import conventions
from _k8s_formula.pillar.node import Node

SET_ASIDE = f"{STATE}/old-addons"
_UNSETTLED = f"{SET_ASIDE}/.objects-remain"
_MODE = "addonmanager.kubernetes.io/mode"
_SCRIPT = "kube-addons.sh"
_UNIT = "/etc/systemd/system/kube-addon-manager.service"
_STATIC_POD = f"{CONFIG}/manifests/kube-addon-manager.yml"
_MANAGER_FILES = (_STATIC_POD, f"/usr/bin/{_SCRIPT}", "/etc/default/kube-addon-manager")
_STOP_SECONDS = 120
_MAY_HOLD_DATA = (
    "Namespace",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "StorageClass",
    "Secret",
    object_data.CRD,
)

# Folder: the addon or network whose switch it followed, and the names of the files written there.
_WRITTEN = {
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
    "storageclass": ("storageclass", ""),  # named by the pillar
    "telegraf": ("telegraf", "telegraf-(conf|ds|ns|sa)"),
    "virtlet": ("virtlet", "virtlet-ds"),
}


def stop_addon_manager(node: Node, test: bool) -> dict[str, Any]:
    """The old addon manager is gone. Left running, it would prune every object whose file is replaced."""
    as_unit = _SCRIPT in (node.facts.read(_UNIT) or "")
    found = [path for path in (*_MANAGER_FILES, *([_UNIT] if as_unit else [])) if node.facts.exists(path)]
    if not (as_unit or _STATIC_POD in found):
        return state_result({}, test)
    if not test:
        if as_unit and not node.facts.noservices:
            systemd.retire("kube-addon-manager")
        for path in found:
            os.unlink(path)
        deadline = time.monotonic() + _STOP_SECONDS
        while not node.facts.noservices and _manager_runs():  # a kubelet takes its time over a static pod
            if time.monotonic() > deadline:
                return state_result({}, test, [f"{_SCRIPT} still runs; end it, then apply again"])
            time.sleep(0.5)
    return state_result(dict.fromkeys(found, "removed"), test)


def hand_over_addons(node: Node, wanted: Sequence[File], test: bool) -> dict[str, Any]:
    """The old addon files are set aside. Once the API answers, what only they declared is deleted."""
    stale = stale_files(node, wanted) if conventions.is_mcp(node.conventions) else []
    warnings = [
        f"{path} is left from the old formula, and has API versions that {node.release.version} lacks; "
        "update them, or remove the file and with it its objects"
        for path in (outdated_files(node) if conventions.is_mcp(node.conventions) else ())
        if path not in stale
    ]
    return {**_hand_over(node, stale, wanted, test), **({"warnings": warnings} if warnings else {})}


def _hand_over(node: Node, stale: Sequence[str], wanted: Sequence[File], test: bool) -> dict[str, Any]:
    changes: dict[str, Any] = dict.fromkeys(stale, f"moved to {SET_ASIDE}")
    if stale and not test:
        _set_aside(stale)
    client = (stale or node.facts.exists(_UNSETTLED)) and not node.facts.noservices and _answering_client()
    if not client:
        return state_result(changes, test)
    texts = {path: node.facts.read(path) for path in stale if test}
    old = manifest_files.read(SET_ASIDE, texts)[0]
    declared, problems = manifest_files.read(
        ADDONS, {**dict.fromkeys(stale), **{file.path: file.contents for file in wanted}}
    )
    if problems:  # what a broken file declares is unknown
        return state_result(changes, test)
    outcome = apply.delete(client, abandoned(old, declared), test)
    if not test and not outcome.errors:
        os.unlink(_UNSETTLED)
    return state_result({**changes, **outcome.changes}, test, outcome.errors)


def stale_files(node: Node, wanted: Sequence[File], home: str = ADDONS) -> list[str]:
    """The old formula's files, but for those of an addon that is switched on and has no new files."""
    deployed = {Path(file.path).parent.name for file in wanted}
    classes = {item.name or key for key, item in node.addons.storageclass.items()}
    stale, doubtful = [], {}
    for folder, (addon, names) in _WRITTEN.items():
        for file in sorted(Path(home, folder).glob("*.y*ml")):
            text = node.facts.read(str(file)) or ""
            if text.startswith(formats.HEADER):
                continue
            replaced = re.fullmatch(names, file.stem) and not _still_needed(node, addon, deployed)
            if replaced or (folder == "storageclass" and file.stem in classes):
                stale.append(str(file))
            elif _MODE in text:
                doubtful[str(file)] = {*map(_identity, _objects(text))}
    # Under any other name, a file is superseded if it holds nothing but objects that the formula declares.
    ours = {_identity(item) for file in wanted if doubtful for item in _objects(file.contents)}
    return stale + [path for path, objects in doubtful.items() if objects and objects <= ours]


def outdated_files(node: Node, home: str = ADDONS) -> list[str]:
    """The old formula's files that the release can no longer apply."""
    gone = [
        version
        for version, row in (("(extensions|apps)/v1beta", "beta workloads"), (r"rbac\S+/v1beta", "beta rbac"))
        if not node.release.has(row)
    ]
    return [
        str(file)
        for folder, (_, names) in _WRITTEN.items()
        for file in sorted(Path(home, folder).glob("*.y*ml"))
        if re.fullmatch(names, file.stem)
        and any(
            re.search(f"(?m)^apiVersion: {version}", node.facts.read(str(file)) or "") for version in gone
        )
    ]


def abandoned(old: Iterable[Object], declared: Iterable[Object]) -> list[Object]:
    """What the old addon manager would itself have pruned, short of anything that may hold data."""
    staying = {*map(_identity, declared)}
    return [
        item
        for item in old
        if object_data.label(item, _MODE) == "Reconcile"
        and item["kind"] not in _MAY_HOLD_DATA
        and _identity(item) not in staying
    ]


def _still_needed(node: Node, addon: str, deployed: Collection[str]) -> bool:
    if addon in ("dns", "coredns"):  # the old formula ran one of them, whatever the switches said
        return not {"dns", "coredns"}.intersection(deployed)
    settings = node.network.get(addon) or node.addons.get(addon) or node.common.get(addon)
    return addon not in deployed and (not settings or bool(settings.get("enabled")))


def _identity(item: Object) -> tuple[str, str, str]:
    """Without the namespace, which old manifests give to cluster-wide objects too."""
    key = object_data.key_of(item, namespaced=False)
    return key.group, key.kind, key.name


def _objects(text: str) -> list[Object]:
    try:
        return manifest_files.parse(text)
    except ValueError:
        return []


def _set_aside(paths: Sequence[str]) -> None:
    Path(SET_ASIDE).mkdir(mode=0o700, parents=True, exist_ok=True)  # some hold Secrets
    Path(_UNSETTLED).touch()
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


def _answering_client() -> Client | None:
    try:
        client = Client(ADMIN_KUBECONFIG)
    except ApiError:
        return None
    return client if client.ready() else None

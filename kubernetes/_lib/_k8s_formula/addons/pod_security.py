"""Decides the defaults of Pod Security admission, and the labels that let the addons start under them."""

from __future__ import annotations

from typing import Any, Iterable, Iterator

from _k8s_formula.addons import catalog
from _k8s_formula.addons.framework import build
from _k8s_formula.api.client import Client
from _k8s_formula.api.existing_namespaces import ENFORCE, NAMESPACES
from _k8s_formula.api.pruning import SYSTEM_NAMESPACES
from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Object
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.pillar.node import Node

_FILE = f"{CONFIG}/admission.yaml"
_FLAG = "admission-control-config-file"
_MODES = ("enforce", "warn", "audit")
_LEVELS = ("privileged", "baseline", "restricted")


def applies(node: Node) -> bool:
    """Return whether this is a master whose API server gets its levels from the formula."""
    has_own_file = node.master.apiserver.daemon_opts.get(_FLAG)
    return node.is_master and node.release.has("api PodSecurityConfiguration") and not has_own_file


def is_default(node: Node) -> bool:
    """Return whether the pillar leaves the level to the formula."""
    return "enforce" not in node.master.pod_security.given


def apiserver_settings(node: Node) -> tuple[dict[str, Any], list[File]]:
    """Return the API server's flag, and the file that it names."""
    given = node.master.pod_security
    if not applies(node):
        return {}, []
    configuration = {
        "apiVersion": node.release["api PodSecurityConfiguration"],
        "kind": "PodSecurityConfiguration",
        "defaults": {
            **{mode: given[mode] or given.enforce for mode in _MODES},
            **{f"{mode}-version": given.version for mode in _MODES},
        },
        "exemptions": {
            "namespaces": _exempt_namespaces(node),
            "usernames": sorted(set(given.exemptions.usernames)),
            "runtimeClasses": sorted({name.lower() for name in given.exemptions.runtime_classes}),
        },
    }
    admission = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "PodSecurity", "configuration": configuration}],
    }
    return {_FLAG: _FILE}, [File(_FILE, formats.as_yaml(admission))]


def namespace_labels(node: Node, name: str) -> dict[str, str]:
    """Return the labels of a namespace that the pillar gives a level, or whose addon needs privileges."""
    listed = node.master.namespace.get(name)
    level = listed.pod_security if listed else None
    if not level and name in _privileged_namespaces(node).values():
        level = "privileged"
    return {f"pod-security.kubernetes.io/{mode}": level for mode in _MODES if level}


def is_privileged(node: Node, namespace: str) -> bool:
    """Return whether the pillar labels a namespace privileged, or exempts it from Pod Security."""
    is_labelled = namespace_labels(node, namespace).get(ENFORCE) == "privileged"
    return is_labelled or namespace in _exempt_namespaces(node)


def check(node: Node) -> None:
    """Report settings with which the API server or an addon would not start, or no level would apply."""
    findings, key = node.findings, "master:pod_security"
    own_file = node.master.apiserver.daemon_opts.get(_FLAG)
    if not node.release.has("api PodSecurityConfiguration"):
        if node.master.pod_security.given:
            findings.error(key, "needs Kubernetes 1.23 or later")
    elif own_file and node.master.pod_security.given:
        findings.error(
            key, f"cannot be used with the flag {_FLAG} in daemon_opts; move the settings into that file"
        )
    elif own_file and "PodSecurity" not in (node.file(own_file) or "PodSecurity"):
        cause = "names a file without the plugin PodSecurity, so any pod may be privileged; add it there"
        findings.warn(f"master:apiserver:daemon_opts:{_FLAG}", cause)
    # In a cluster that ran before the default level came, such a namespace has a label.
    report = findings.warn if is_default(node) else findings.error
    for addon, name in _privileged_namespaces(node).items():
        listed = node.master.namespace.get(name)
        level = listed and listed.pod_security
        if name in SYSTEM_NAMESPACES and not level:  # An addon's manifest does not label those.
            level = node.master.pod_security.enforce
        if name not in _exempt_namespaces(node) and level not in (None, "privileged"):
            advice = "give the addon a namespace of its own, or exempt this one"
            report(key, f"would reject the pods of the addon {addon} in the namespace {name}; {advice}")


def rejections(node: Node, client: Client, objects: list[Object]) -> Iterator[str]:
    """Yield a message for each workload whose pods use host access that their namespace forbids.

    The API server accepts such a workload, and then rejects each of its pods.
    """
    declared = {item["metadata"]["name"]: item for item in objects if item["kind"] == "Namespace"}
    exemptions = node.master.pod_security.exemptions
    for workload in build.workloads(objects) if applies(node) and not exemptions.usernames else ():
        name, pod = workload["metadata"].get("namespace") or "default", build.pod_template(workload)["spec"]
        is_exempt = (
            name in _exempt_namespaces(node) or pod.get("runtimeClassName") in exemptions.runtime_classes
        )
        if is_exempt or not (fields := sorted(set(_host_access(pod, build.containers(workload))))):
            continue
        labels = namespace_labels(node, name)
        for namespace in filter(None, (declared.get(name), client.find(f"{NAMESPACES}/{name}"))):
            labels = {**(namespace["metadata"].get("labels") or {}), **labels}
        if (level := labels.get(ENFORCE, node.master.pod_security.enforce)) != "privileged":
            yield (
                f"{workload['kind']}/{name}/{workload['metadata']['name']}: its pods use "
                f"{', '.join(fields)}, which the Pod Security level {level} rejects. Give it a namespace of "
                "its own, and set kubernetes:master:namespace:<name>:pod_security to privileged for that."
            )


def _host_access(pod: Object, containers: Iterable[Object]) -> Iterator[str]:
    yield from (field for field in ("hostNetwork", "hostPID", "hostIPC") if pod.get(field))
    yield from _set_in(pod.get("volumes"), "hostPath")
    for container in containers:
        yield from _set_in([container.get("securityContext")], "privileged")
        yield from _set_in(container.get("ports"), "hostPort")


def _set_in(items: object, field: str) -> list[str]:
    return [
        field
        for item in (items if isinstance(items, list) else ())
        if isinstance(item, dict) and item.get(field)
    ]


def _exempt_namespaces(node: Node) -> list[str]:
    return sorted({"kube-system", *(name.lower() for name in node.master.pod_security.exemptions.namespaces)})


def _privileged_namespaces(node: Node) -> dict[str, str]:
    """Return the namespace of each of the formula's addons that does not meet the cluster's level."""
    asked = _LEVELS.index(node.master.pod_security.enforce)
    addons = [addon for addon in catalog.ADDONS if applies(node) and _LEVELS.index(addon.level) < asked]
    found = {addon.name: addon.namespace(node) for addon in addons if addon.enabled(node)}
    return {addon: name for addon, name in found.items() if name and name != "kube-system"}

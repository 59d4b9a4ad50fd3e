"""CNI-Genie, which hands each pod to the networks that its annotation `cni` names. It is archived."""

from __future__ import annotations

from _k8s_formula.addons.networks import cni
from _k8s_formula.base import binaries, trust
from _k8s_formula.core.parts import Part, join
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node


def part(node: Node, files: Files) -> Part:
    if _obstacle(node):
        return Part()
    genie = node.network.genie
    conf = {
        "cniVersion": cni.OLD_CNI_VERSION,
        "name": "k8s-pod-network",
        "type": "genie",
        "log_level": "info",
        "hostname": cni.host_name(node),
        "default_plugin": ",".join(genie.default_plugin or cni.carriers(node)[:1]),  # its own is Weave
        "kubernetes": {"kubeconfig": trust.kubeconfig_path("kubelet")},
    }
    path = cni.plugin_path(node, "genie")
    return join(
        Part(files=[cni.conf(node, "genie", "00-genie.conf", conf)]),
        cni.program(node, path, source=genie.source, digest=genie.source_hash, image=genie.image),
    )


def check(node: Node) -> None:
    key, carriers = f"{node.role}:network:genie", cni.carriers(node)
    if obstacle := _obstacle(node):
        cause = f"is not deployed, so pods get one network: {obstacle}; Multus is its successor"
        node.findings.warn(f"{key}:enabled", cause)
    elif node.release.minor >= 16:
        node.findings.warn(f"{key}:enabled", "CNI-Genie is archived; Multus is its successor")
    for name in node.network.genie.default_plugin or ():
        if name not in carriers:
            cause = (
                f"names {name}, which is not enabled; pods that name no network start only if you install it"
            )
            node.findings.warn(f"{key}:default_plugin", cause)


def _obstacle(node: Node) -> str | None:
    if not (node.network.genie.source or node.network.genie.image):
        return "neither source nor image names its program"
    if binaries.cni_bin_dir(node) != "/opt/cni/bin":
        return "it looks for plugins in /opt/cni/bin only"
    return None

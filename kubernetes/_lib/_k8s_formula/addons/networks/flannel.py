"""Deploys flannel. Salt writes its CNI configuration and plugin, so its pods leave no files behind."""

from __future__ import annotations

from typing import Mapping

from _k8s_formula.addons.framework import build
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.addons.framework.images import is_at_least
from _k8s_formula.addons.networks import cni
from _k8s_formula.core import formats, releases
from _k8s_formula.core.parts import Part, join
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node

PLUGIN_IMAGE = "ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3"
# flanneld exits if its port on the node is taken, and much else listens on its publisher's 8081.
_HEALTH = {"healthz-ip": "127.0.0.1", "healthz-port": "8473"}


def part(node: Node, files: Files) -> Part:
    """Return flannel's CNI configuration, and its plugin if the node would otherwise lack it."""
    header = {"cniVersion": cni.OLD_CNI_VERSION, "name": "cbr0"}
    is_default = "flannel" not in cni.secondary_networks(node)
    plugin = {"type": "flannel", "delegate": {"hairpinMode": True, "isDefaultGateway": is_default}}
    portmap = {"type": "portmap", "capabilities": {"portMappings": True}}
    written = [cni.conf(node, "flannel", "12-flannel.conflist", {**header, "plugins": [plugin, portmap]})]
    # CNI-Genie reads no .conflist when a pod is deleted, so the pod's address would never be freed.
    if node.network.genie.enabled:
        written.append(cni.conf(node, "flannel", "12-flannel.conf", {**header, **plugin}))
    image = node.network.flannel.cni_image or (None if _has_plugin(node) else PLUGIN_IMAGE)
    return join(Part(files=written), cni.program(node, cni.plugin_path(node, "flannel"), image=image))


def check(node: Node) -> None:
    """Report settings that flannel's image is too old for."""
    if not node.is_master:
        return
    version = releases.numbers(releases.version_in(_image(node)) or "1")
    advice = "set common:addons:flannel:image to a newer image"
    if version < (0, 15) and any(":" in item for item in node.pod_ranges):
        node.findings.error("master:network:flannel", f"IPv6 needs flannel 0.15 or later; {advice}")
    if version < (0, 17) and node.network.flannel.backend == "wireguard":
        node.findings.error("master:network:flannel:backend", f"needs flannel 0.17 or later; {advice}")


def _has_plugin(node: Node) -> bool:
    """Return whether the reference CNI plugins include flannel's, as they do before their version 1.0."""
    plugins = node.common.cni.plugins
    version = releases.version_in(plugins.source) if plugins.source else plugins.version
    return releases.numbers(version) < (1, 0) if version else node.release.has("mcp era")


def _image(node: Node) -> str:
    return node.addons.flannel.image or node.release["image flannel"]


def _probed(options: Mapping[str, str | None]) -> dict[str, object] | None:
    """Return where the kubelet finds flanneld's health checks, or None if the options turn them off."""
    address, port = options.get("healthz-ip"), options.get("healthz-port") or ""
    if not (port.isdecimal() and int(port)):
        return None
    return {"port": int(port), **({} if address in (None, "0.0.0.0", "::") else {"host": address})}


def _values(node: Node) -> dict[str, object]:
    flannel = node.network.flannel
    network: dict[str, object] = {
        "IPv6Network" if ":" in item else "Network": item for item in node.pod_ranges
    }
    if "IPv6Network" in network:
        network.update(EnableIPv6=True, EnableIPv4="Network" in network)
    options = {"ip-masq": None, "kube-subnet-mgr": None, **flannel.flanneld_options}
    has_readyz = is_at_least(_image(node), 0, 28, 9)
    if has_readyz and "healthz-port" not in options:
        options.update({flag: options.get(flag, value) for flag, value in _HEALTH.items()})
    arguments = build.arguments(options)
    # Without --iface, flannel uses the interface of the default route.
    if node.conventions.flannel_uses_node_address and not any(flag.startswith("iface") for flag in options):
        arguments.append("--iface=$(NODE_ADDRESS)")
    return {
        "image": _image(node),
        "arguments": arguments,
        "probed": _probed(options) if has_readyz else None,
        "network": formats.as_json({**network, "Backend": {"Type": flannel.backend}}),
        "priority": build.priority_class(node, cni.SYSTEM, "system-node-critical"),
    }


ADDON = Addon(
    "flannel",
    enabled=lambda node: node.network.flannel.enabled,
    settings=lambda node: node.addons.flannel,
    templates=lambda node: ["flannel.yml"],
    values=_values,
)

"""flannel. Salt writes its CNI configuration and plugin, so nothing its pods do outlasts a reboot."""

from __future__ import annotations

from typing import Any

from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.addons.networks import cni
from _k8s_formula.core import formats, releases
from _k8s_formula.core.parts import Part, join
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import DEFAULT_POD_ADDRESSES, Node

IMAGE = "ghcr.io/flannel-io/flannel:v0.28.9"
PLUGIN_IMAGE = "ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3"
MCP_IMAGE = "quay.io/coreos/flannel:v0.10.0-amd64"


def ranges(node: Node) -> list[str]:
    return list(
        node.network.flannel.private_ip_range or node.network.pod_addresses or [DEFAULT_POD_ADDRESSES]
    )


def part(node: Node, files: Files) -> Part:
    header = {"cniVersion": cni.OLD_CNI_VERSION, "name": "cbr0"}
    plugin = {"type": "flannel", "delegate": {"hairpinMode": True, "isDefaultGateway": True}}
    portmap = {"type": "portmap", "capabilities": {"portMappings": True}}
    written = [cni.conf(node, "flannel", "12-flannel.conflist", {**header, "plugins": [plugin, portmap]})]
    if node.network.genie.enabled:  # it reads no .conflist when a pod goes, so addresses would never be freed
        written.append(cni.conf(node, "flannel", "12-flannel.conf", {**header, **plugin}))
    image = node.network.flannel.cni_image or (None if _has_plugin(node) else PLUGIN_IMAGE)
    return join(Part(files=written), cni.program(node, cni.plugin_path(node, "flannel"), image=image))


def check(node: Node) -> None:
    if not node.is_master:
        return
    version = releases.numbers(releases.version_in(_image(node)) or "1")
    if version < (0, 15) and any(":" in item for item in ranges(node)):
        node.findings.error("master:network:flannel", f"IPv6 needs flannel 0.15 or later, such as {IMAGE}")
    if version < (0, 17) and node.network.flannel.backend == "wireguard":
        node.findings.error("master:network:flannel:backend", f"needs flannel 0.17 or later, such as {IMAGE}")


def _has_plugin(node: Node) -> bool:
    """The reference plugins held it until 1.0."""
    plugins = node.common.cni.plugins
    version = releases.version_in(plugins.source) if plugins.source else plugins.version
    return releases.numbers(version) < (1, 0) if version else node.release.minor < 16


def _image(node: Node) -> str:
    return str(node.addons.flannel.image or (MCP_IMAGE if node.release.minor < 16 else IMAGE))


def _values(node: Node) -> dict[str, Any]:
    flannel = node.network.flannel
    network: dict[str, Any] = {"IPv6Network" if ":" in item else "Network": item for item in ranges(node)}
    if "IPv6Network" in network:
        network.update(EnableIPv6=True, EnableIPv4="Network" in network)
    options = {"ip-masq": None, "kube-subnet-mgr": None, **flannel.flanneld_options}
    arguments = [
        f"--{flag}" if value is None else f"--{flag}={value.replace('$', '$$')}"
        for flag, value in options.items()
    ]
    # Left alone it takes the default route's interface.
    if node.conventions.flannel_uses_node_address and not any(flag.startswith("iface") for flag in options):
        arguments.append("--iface=$(NODE_ADDRESS)")
    return {
        "image": _image(node),
        "arguments": arguments,
        "network": formats.as_json({**network, "Backend": {"Type": flannel.backend}}),
        "priority": cni.priority(node, "system-node-critical"),
    }


ROW = Addon(
    "flannel",
    enabled=lambda node: node.network.flannel.enabled,
    settings=lambda node: node.addons.flannel,
    templates=lambda node: ["flannel.yml"],
    values=_values,
)

"""The cloud provider: inside Kubernetes' own programs, as a unit on the masters, or as a DaemonSet."""

from __future__ import annotations

import re
from typing import Any

from _k8s_formula.addons.framework import images
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.base import binaries, units
from _k8s_formula.core.parts import Download, File, Part, join
from _k8s_formula.core.paths import ADMIN_KUBECONFIG, CONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node

_PROGRAM = "openstack-cloud-controller-manager"
_IN_TREE_CONFIG = f"{CONFIG}/cloud-config.conf"
_UNIT_CONFIG = f"{CONFIG}/cloud-config"
_VOLUMES_CONFIG = f"{CONFIG}/cloud-config.intree"


def _form(node: Node) -> str:
    """in-tree, unit, pods, or yours where the user brings the controller manager."""
    cloud = node.common.cloudprovider
    if cloud.provider != "openstack":
        return "in-tree" if images.value(node, "in-tree clouds") and cloud.provider != "external" else "yours"
    if cloud.image or not images.value(node, "mcp era"):
        return "pods"
    return "unit" if cloud.params.binary else "in-tree"


def _config(node: Node, *, in_tree: bool) -> str:
    params = node.common.cloudprovider.params
    plain = {name.replace("_", "-"): value for name, value in params.items()}

    # What a running MCP cluster has, with each of the old formula's two providers.
    octavia = _form(node) != "in-tree" if params.use_octavia is None else params.use_octavia
    any_zone = _form(node) == "unit" if params.ignore_volume_az is None else params.ignore_volume_az

    def named(names: str) -> dict[str, Any]:
        return {name: plain[name] for name in names.split()}

    sections = {
        "Global": {
            **named("auth-url username password region tenant-id tenant-name trust-id domain-id"),
            "domain-name": None if params.domain_id else params.domain_name,  # Keystone refuses both
        },
        "LoadBalancer": {
            **named("subnet-id lb-method create-monitor monitor-delay monitor-timeout monitor-max-retries"),
            **named(
                "manage-security-groups"
                if _form(node) == "pods"
                else "manage-security-groups node-security-group"
            ),
            "floating-network-id": params.floating_net_id,
            "use-octavia": octavia if images.value(node, "neutron balancers") else None,
        },
        "BlockStorage": {"ignore-volume-az": True} if any_zone and _form(node) != "pods" else {},
        "Networking": {}
        if in_tree
        else {
            **named("ipv6-support-disabled"),
            "internal-network-name": params.internal_net_name,
            "public-network-name": params.public_net_name,
        },
    }
    text = ""
    for title, options in sections.items():
        lines = [f"{name} = {_quoted(value)}\n" for name, value in options.items() if value is not None]
        text += "".join([f"[{title}]\n", *lines]) if lines else ""
    return text


def _quoted(value: Any) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", "\\n").replace("\t", "\\t") + '"'


def _flags(node: Node, program: str) -> dict[str, Any]:
    provider = node.common.cloudprovider.provider
    if _form(node) == "in-tree":
        return {
            "cloud-provider": provider,
            "cloud-config": _IN_TREE_CONFIG if provider == "openstack" else None,
        }
    if program == "kube-apiserver":
        return {}
    if program == "kube-controller-manager" and _form(node) == "unit":
        volumes = {"external-cloud-volume-plugin": "openstack", "cloud-config": _VOLUMES_CONFIG}
        return {"cloud-provider": "external", **volumes}
    return {"cloud-provider": "external"}


def _node_part(node: Node, files: Files) -> Part:
    if node.common.cloudprovider.provider == "openstack" and _form(node) == "in-tree":
        return Part(files=[File(_IN_TREE_CONFIG, _config(node, in_tree=True), secret=True)])
    return _unit(node, files) if _form(node) == "unit" and node.is_master else Part()


def _unit(node: Node, files: Files) -> Part:
    params = node.common.cloudprovider.params
    download = Download(
        node.url(params.binary),
        f"{binaries.HOME}/openstack-{(params.binary_hash or 'published').rpartition('=')[2][:12]}",
        {f"/usr/bin/{_PROGRAM}": _PROGRAM},
        hash=params.binary_hash,
    )
    flags = {
        "cloud-provider": "openstack",
        "cloud-config": _UNIT_CONFIG,
        "cluster-name": node.common.cluster_name,
        "kubeconfig": ADMIN_KUBECONFIG,
        "address": "127.0.0.1",
    }
    config = [File(_UNIT_CONFIG, _config(node, in_tree=False), secret=True)]
    return join(
        Part(downloads=[download], files=[File(_VOLUMES_CONFIG, _config(node, in_tree=True), secret=True)]),
        units.daemon(
            files, _PROGRAM, "OpenStack cloud provider", f"/usr/bin/{_PROGRAM}", flags=flags, config=config
        ),
    )


def _values(node: Node) -> dict[str, Any]:
    return {
        "image": images.image(node, "openstack"),
        "config": _config(node, in_tree=False),
        "cluster_name": node.common.cluster_name.replace("$", "$$"),
        "priority_class": images.priority_class(node, node.common.cloudprovider.namespace),
    }


def _check(node: Node) -> None:
    cloud, key, form = node.common.cloudprovider, "common:cloudprovider", _form(node)
    if form == "yours":
        cause = (
            "new nodes take no pods until you deploy this cloud's controller manager, as under addons:custom"
        )
        node.findings.warn(f"{key}:provider", cause)
    if cloud.provider == "openstack" and (node.is_master or form == "in-tree") and not cloud.params.auth_url:
        node.findings.error(f"{key}:params:auth_url", "is required")
    if form == "pods" and node.conventions.has_cinder_volumes and node.is_master:
        cause = "no longer attaches Cinder volumes; install the Cinder CSI driver, and move them to it"
        node.findings.warn(f"{key}:enabled", cause)
    if form == "pods" and cloud.params.binary and node.is_master:
        node.findings.warn(f"{key}:params:binary", "is not used: the controller manager runs as a DaemonSet")


ROW = Addon(
    "cloudprovider",
    enabled=lambda node: node.common.cloudprovider.enabled,
    settings=lambda node: node.common.cloudprovider,
    templates=lambda node: ["openstack.yaml"] if _form(node) == "pods" else [],
    values=_values,
    check=_check,
    node_part=_node_part,
    flags=_flags,
)

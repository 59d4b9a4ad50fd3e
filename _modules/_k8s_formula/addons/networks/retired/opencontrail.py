"""OpenContrail 3 and 4: the CNI plugin, and the controller that mirrors Kubernetes into it."""

from __future__ import annotations

import re
from typing import Any, Mapping

from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.addons.networks import cni
from _k8s_formula.core import formats
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import File, Link, Part, join
from _k8s_formula.core.templates import Files
from _k8s_formula.mcp import mcp_trust
from _k8s_formula.pillar import pod_ranges
from _k8s_formula.pillar.node import Node

KUBE_MANAGER_CONF = "/etc/contrail/contrail-kubernetes.conf"
_KEY = "network:opencontrail"


def runs(node: Node, major: int) -> bool:
    return bool(
        node.network.opencontrail.enabled and node.network.opencontrail.version.startswith(str(major))
    )


def serves_pods(node: Node) -> bool:
    """The masters of release 4 run its control plane and no vRouter."""
    return not (node.is_master and runs(node, 4))


def reaches_api(node: Node) -> bool:
    """Both controllers are set up for the API server's port without TLS."""
    return bool(mcp_trust.insecure_port(node))


def account(node: Node, database: str) -> int:
    """The id of the user or group `contrail`, which the opencontrail formula makes; else root's."""
    found = re.search(r"(?m)^contrail:[^:]*:([0-9]+):", node.facts.read(f"/etc/{database}") or "")
    return int(found[1]) if found else 0


def part(node: Node, files: Files) -> Part:
    if serves_pods(node):
        return _plugin(node)
    if not configures_kube_manager(node):
        return Part()
    conf = File(KUBE_MANAGER_CONF, _kube_manager_conf(node), secret=True)
    return Part(files=[conf._replace(mode="0640", group="contrail") if account(node, "group") else conf])


def check(node: Node) -> None:
    contrail, key, warn = node.network.opencontrail, f"{node.role}:{_KEY}", node.findings.warn
    if not node.release.has("insecure port"):
        cause = "its controller needs the API port without TLS, which 1.20 removed, and is not deployed"
        warn(f"{key}:enabled", f"{cause}; OpenSDN is the successor, or choose another network")
    elif node.is_master and not reaches_api(node):
        warn("master:apiserver:insecure_port", "is 0, so OpenContrail's controller is not deployed")
    elif node.is_master:
        for name in _missing(node):
            warn(name, "is unset, so OpenContrail's controller is not deployed")
    if serves_pods(node) and not contrail.config.api.host:
        warn(f"{key}:config:api:host", "is unset, so this node gets no CNI configuration")
    if runs(node, 3) and not contrail.cni_image:
        warn(f"{key}:cni_image", "is unset, so installing the opencontrail plugin is left to you")


def configures_kube_manager(node: Node) -> bool:
    return runs(node, 4) and reaches_api(node) and not _missing(node)


def _missing(node: Node) -> list[str]:
    """The keys that the controller lacks."""
    contrail, key = node.network.opencontrail, f"master:{_KEY}"
    needs = {f"{key}:config:api:host": contrail.config.api.host}
    if runs(node, 3):
        needs[f"{key}:private_ip_range"] = pod_ranges.of_opencontrail(node.network)
        needs["common:addons:contrail_network_controller:image"] = (
            node.addons.contrail_network_controller.image
        )
    else:
        needs[f"{key}:message_queue:host"] = contrail.message_queue.host
        needs[f"{key}:database:members"] = contrail.database.members
    return [name for name, value in needs.items() if not value]


def _plugin(node: Node) -> Part:
    if not node.network.opencontrail.config.api.host:
        return Part()
    contrail, path = node.network.opencontrail, cni.plugin_path(node, "opencontrail")
    api = contrail.config.api
    conf = {
        "cniVersion": cni.OLD_CNI_VERSION if node.network.genie.enabled else "0.2.0",
        "name": "opencontrail",
        "type": "opencontrail",
        "contrail": {
            "apiserver": {"address": api.host, "port": api.port, "default-domain": contrail.default_domain},
            "vrouter": {"ip": "127.0.0.1", "port": 9091},
            "dir": "/var/lib/contrail/ports",
        },
        "log": {"dir": "/var/log/contrail/cni", "level": "10"},
    }
    if runs(node, 3):
        plugin = cni.program(node, path, image=contrail.cni_image)
    else:
        plugin = Part(packages=["contrail-k8s-cni"], links=[Link(path, "/usr/bin/contrail-k8s-cni")])
    return join(Part(files=[cni.conf(node, "opencontrail", "11-opencontrail.conf", conf)]), plugin)


def _ini(sections: Mapping[str, Mapping[str, Any]], quote: Any) -> str:
    """What is unset or false is left out: kube-manager takes the text "False" for true."""
    return "\n".join(
        f"[{section}]\n"
        + "".join(f"{name} = {quote(str(value))}\n" for name, value in values.items() if value)
        for section, values in sections.items()
    )


def _servers(members: Any) -> str:
    return " ".join(endpoint(member.host, member.port) for member in members)


def _kube_manager_conf(node: Node) -> str:
    contrail = node.network.opencontrail
    identity, queue, database = contrail.identity, contrail.message_queue, contrail.database
    tls = ("ssl_version", "ssl_keyfile", "ssl_certfile", "ssl_ca_certs") if queue.use_ssl else ()
    sections = {
        "DEFAULTS": {
            "log_local": 1,
            "log_level": "SYS_INFO",
            "collectors": _servers(contrail.collector.members),
            "nested_mode": int(contrail.nested_mode),
        },
        "KUBERNETES": {
            "kubernetes_api_server": node.master.apiserver.insecure_address,
            "kubernetes_api_port": mcp_trust.insecure_port(node),
            "kubernetes_api_secure_port": node.api_port,
            "service_subnets": " ".join(node.service_ranges),
            "pod_subnets": " ".join(pod_ranges.of_opencontrail(node.network)),
            "cluster_name": contrail.cluster_name or "default",
            "cluster_project": repr(contrail.cluster_project),  # it reads these as Python
            "cluster_network": contrail.cluster_network,
            "kubernetes_cluster_domain": contrail.cluster_domain,
            "kubernetes_cluster_name": contrail.cluster_name or "kubernetes",
            "kubernetes_cluster_owner": contrail.cluster_owner,
            "kubernetes_service_name": contrail.service_name,
        },
        "VNC": {
            "vnc_endpoint_ip": contrail.config.api.host,
            "vnc_endpoint_port": contrail.config.api.port,
            **{f"admin_{name}": identity[f"auth_{name}"] for name in ("user", "password", "tenant")},
            "rabbit_server": ",".join(queue.host),
            **{
                f"rabbit_{name}": queue[name]
                for name in ("port", "user", "password", "vhost", "ha_mode", "use_ssl")
            },
            **{f"kombu_{name}": queue[name] for name in tls},
            "cassandra_server_list": _servers(database.members),
            "cassandra_user": database.user,
            "cassandra_password": database.password,
            "public_fip_pool": repr(contrail.public_pool),
        },
        "AUTH": identity,
    }
    return formats.HEADER + _ini(sections, lambda text: text.replace("%", "%%"))


def _controller_values(node: Node) -> dict[str, Any]:
    contrail = node.network.opencontrail
    named = (
        "default_domain",
        "default_project",
        "public_network",
        "public_ip_range",
        "cluster_service",
        "network_label",
        "service_label",
    )
    services = {"service-cluster-ip-range": node.service_ranges[0]}
    api = endpoint(node.master.apiserver.insecure_address, mcp_trust.insecure_port(node))
    sections = {
        "DEFAULT": {"master": api, **services},
        "opencontrail": {
            "api-server": contrail.config.api.host,
            "api-port": contrail.port or contrail.config.api.port,
            "private-ip-range": pod_ranges.of_opencontrail(node.network)[0],
            **services,
            **{name.replace("_", "-"): contrail[name] for name in named},
        },
    }
    return {
        "namespace": node.addons.contrail_network_controller.namespace or cni.SYSTEM,
        "configuration": _ini(sections, formats.inline),
        "on_masters": cni.on_masters(node),
    }


ROW = Addon(
    "contrail-network-controller",
    enabled=lambda node: runs(node, 3) and reaches_api(node) and not _missing(node),
    settings=lambda node: node.addons.contrail_network_controller,
    templates=lambda node: ["contrail-network-controller.yml"],
    values=_controller_values,
)

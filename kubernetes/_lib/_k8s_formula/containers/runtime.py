"""Decides containerd's package and configuration, and the runtime settings that the kubelet shares."""

from __future__ import annotations

import re
from typing import Any

from _k8s_formula.containers import containerd, registries, runtime_handlers
from _k8s_formula.containers.retired import docker
from _k8s_formula.core import formats, paths
from _k8s_formula.core.parts import Download, File, Part, Unit, join
from _k8s_formula.core.templates import Files
from _k8s_formula.downloads import binaries, proxy
from _k8s_formula.host import system
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.node import Node

SOCKET = "unix:///run/containerd/containerd.sock"
CONFIG = "/etc/containerd/config.toml"
HOSTS = registries.HOSTS
_CRI = "io.containerd.grpc.v1.cri"
KUBELET_CONFIGURATION = f"{paths.CONFIG}/kubelet.yaml"


def part(node: Node, files: Files) -> Part:
    """Return containerd's package, files and unit, unless the node uses another container runtime."""
    if not _is_managed(node):
        return Part()
    settings, release = node.common.containerd, containerd.release(node)
    proxied = proxy.containerd_files(node)
    reads = [CONFIG, *(file.path for file in proxied)]
    written = Part(
        files=[
            File(CONFIG, formats.as_toml(_config(node)), secret=True),  # A diff could show passwords.
            File("/etc/crictl.yaml", formats.as_yaml({"runtime-endpoint": SOCKET}), mode="0644"),
            *(() if predates_1_3(node) else registries.hosts_files(node)),
            *proxied,
        ]
    )
    if release:
        return join(written, containerd.part(node, files, release, reads))
    packages = [settings.package] if settings.package else system.packages_for(node, "containerd")
    return written._replace(packages=packages, units=[Unit("containerd", reads)])


def downloads(node: Node) -> list[Download]:
    """Return the programs of the container runtime that come from their publishers."""
    release = containerd.release(node) if _is_managed(node) else None
    return containerd.downloads(node, release) if release else []


def _config(node: Node) -> dict[str, Any]:
    given = node.common.containerd.configuration
    if predates_1_3(node):
        return formats.merged(_version_1_config(node), given)
    config = formats.merged(_version_2_config(node), given)
    if cgroup_driver(node) == "systemd" and (runtimes := _below(config, "plugins", _CRI, "containerd")):
        inherited = runtime_handlers.inherit_systemd_cgroups(_below(runtimes, "runtimes"))
        config = formats.merged(config, {"plugins": {_CRI: {"containerd": {"runtimes": inherited}}}})
    own = t.listed(given.get("imports"))
    if kept := [item for item in runtime_handlers.imports(node, CONFIG) if item not in own]:
        config["imports"] = [*own, *kept]
    return config


def _is_managed(node: Node) -> bool:
    has_other_socket = endpoint(node.own.container_runtime_endpoint) != SOCKET
    return not node.uses_docker and not (node.common.containerd.enabled is False and has_other_socket)


def endpoint(given: str | None) -> str:
    """Return the URL of the CRI socket that a pillar value names, or else that of containerd.

    criproxy is ignored here, because the Virtlet addon sets that socket on the nodes that run it.
    """
    if not given or "criproxy" in given:
        return SOCKET
    return (f"unix://{given}" if given.startswith("/") else given).replace("///var/run/", "///run/")


def cgroup_driver(node: Node) -> str:
    """Return the cgroup driver of the kubelet and the runtime.

    Unless the pillar names one, a node keeps the driver that it has. A change would restart or lose every
    running pod.
    """
    kubelet = node.own.kubelet
    given = kubelet.daemon_opts.get("cgroup-driver") or kubelet.configuration.get("cgroupDriver")
    if given:
        return str(given)
    if node.uses_docker:
        return docker.cgroup_driver(node)
    if configured := _configured_driver(node):
        return configured
    flags = node.facts.read("/etc/default/kubelet") or ""
    in_use = re.search(
        r"cgroup(?:-driver[= ]|Driver: )(\w+)", flags + (node.facts.read(KUBELET_CONFIGURATION) or "")
    )
    if in_use:
        return in_use[1]
    # Mirantis' formula set no driver, and the kubelet's default is cgroupfs.
    old = "--kubeconfig" in flags or predates_1_3(node)
    return "cgroupfs" if old else node.release["cgroup driver"]


def _configured_driver(node: Node) -> str | None:
    """Return the cgroup driver that common:containerd:configuration sets, if it sets one."""
    runc = _below(node.common.containerd.configuration, "plugins", _CRI, "containerd", "runtimes", "runc")
    systemd = _below(runc, "options").get("SystemdCgroup")
    return None if systemd is None else "systemd" if systemd else "cgroupfs"


def check(node: Node) -> None:
    """Report the settings with which containerd or the kubelet would not work."""
    runs_criproxy = node.addons.virtlet.enabled and node.release.has("criproxy")
    for key, socket in (
        ("container-runtime-endpoint", node.own.container_runtime_endpoint),
        ("image-service-endpoint", node.own.image_service_endpoint),
    ):
        if "criproxy" in (socket or "") and not runs_criproxy:
            cause = "names criproxy, which runs only with Virtlet and before 1.26; containerd is used instead"
            node.findings.warn(f"{node.role}:{key}", cause)
    if _is_managed(node):
        containerd.check(node)
    if not node.uses_docker:
        _check_configuration(node)
    registries.check(node)
    runtime_handlers.check(node)
    if _is_managed(node):
        runtime_handlers.check_imports(node, CONFIG)
    lacking: dict[str, object] = {} if _is_managed(node) else {"http_proxy:url": node.common.http_proxy.url}
    if not _is_managed(node) or predates_1_3(node):
        lacking.update(
            {"registries": node.common.registries, "containerd:runtimes": runtime_handlers.tables(node)}
        )
    for key in filter(lacking.get, lacking):
        cause = "is not applied, because the formula configures only the containerd it manages, from 1.3 on"
        node.findings.warn(f"common:{key}", f"{cause}; configure the runtime yourself")


def _check_configuration(node: Node) -> None:
    settings, error, key = node.common.containerd, node.findings.error, "common:containerd:configuration"
    if _configured_driver(node) not in (None, cgroup_driver(node)):
        error(
            key,
            f"has a SystemdCgroup that contradicts the kubelet's cgroup driver, {cgroup_driver(node)}; "
            "remove it, or set the same driver for both",
        )
    version = 1 if predates_1_3(node) else 2
    if settings.configuration.get("version", version) != version:
        error(f"{key}:version", f"must be {version}, the version that the formula writes for this containerd")
    registry = _below(settings.configuration, "plugins", _CRI, "registry")
    configs = _below(registry, "configs")
    if registry.get("mirrors") or any(_below(configs, host, "tls") for host in configs):
        advice = "use kubernetes:common:containerd:mirrors, and put a CA in kubernetes:common:registries"
        error(
            key,
            "has registry.mirrors or registry.configs.<host>.tls, "
            f"with which containerd's CRI plugin does not start; {advice}",
        )
    elif configs and (containerd.version(node) or ()) >= (2, 0):
        cause = "has registry.configs, which containerd 2.4 is to remove"
        node.findings.warn(key, f"{cause}; use kubernetes:common:registries")


def _below(table: Any, *names: str) -> dict[str, Any]:
    """Return a nested table of containerd's configuration, or an empty one if it is not there."""
    found = formats.below(table, *names)
    return found if isinstance(found, dict) else {}


def pause_image(node: Node) -> str:
    """Return the sandbox image."""
    return node.image(
        node.common.pause_image or node.common.hyperkube.pause_image or node.release["image pause"]
    )


def pool_images(node: Node) -> list[str]:
    """Return the images that the node pulls ahead of time."""
    return list(dict.fromkeys(map(node.image, node.pool.images)))


def _version_2_config(node: Node) -> dict[str, Any]:
    """containerd 1.7 and 2.x both read version 2, so upgrading containerd needs no Salt run."""
    runc = {
        "runtime_type": "io.containerd.runc.v2",
        "options": {"SystemdCgroup": cgroup_driver(node) == "systemd"},
    }
    logins = registries.cri_logins(node)
    cri = {
        "sandbox_image": pause_image(node),
        "restrict_oom_score_adj": not node.facts.may_lower_oom_score,
        "containerd": {
            "default_runtime_name": "runc",
            "runtimes": {"runc": runc, **runtime_handlers.tables(node)},
        },
        "cni": {"bin_dir": binaries.cni_bin_dir(node), "conf_dir": "/etc/cni/net.d"},
        "registry": {"config_path": HOSTS, **({"configs": logins} if logins else {})},
    }
    return {"version": 2, "plugins": {_CRI: cri}}


def _version_1_config(node: Node) -> dict[str, Any]:
    """containerd 1.2, which MCP pins, reads only version 1."""
    cri = {
        "sandbox_image": pause_image(node),
        "systemd_cgroup": cgroup_driver(node) == "systemd",
        "cni": {"bin_dir": binaries.cni_bin_dir(node), "conf_dir": "/etc/cni/net.d"},
    }
    mirrors = {registry: {"endpoint": urls} for registry, urls in registries.mirrors(node).items()}
    return {"plugins": {"cri": {**cri, "registry": {"mirrors": mirrors}} if mirrors else cri}}


def predates_1_3(node: Node) -> bool:
    """Return whether containerd is before 1.3, which added config.toml's version 2 and shim-runc-v2."""
    known, has = containerd.version(node), node.facts.has_command
    return known < (1, 3) if known else has("containerd") and not has("containerd-shim-runc-v2")

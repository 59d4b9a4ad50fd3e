"""Deploys Calico from its publisher's manifest. For the etcd datastore, it calls retired/calico_etcd.py."""

from __future__ import annotations

import ipaddress
import json
from typing import Mapping

from _k8s_formula.addons.framework import build
from _k8s_formula.addons.framework.addon import Addon, Pin, pinned
from _k8s_formula.addons.networks import calico_common, cni
from _k8s_formula.addons.networks.calico_common import ImageKey, pools, uses_etcd
from _k8s_formula.addons.networks.retired import calico_etcd
from _k8s_formula.core.formats import HEADER
from _k8s_formula.core.parts import File, Object, Part, join
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar import pod_ranges
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.networks import CALICO_POD_KEYS

_BLOCK_SIZE = 64
_DEVICES = ("cali*", "tunl*", "vxlan*.calico", "wireguard.cali", "wg-v6.cali")
# The containers of the publisher's manifest that run each image.
_CONTAINERS: Mapping[ImageKey, tuple[str, ...]] = {
    "image": ("calico-node", "mount-bpffs", "ebpf-bootstrap"),
    "cni_image": ("upgrade-ipam", "install-cni"),
    "kube_controllers_image": ("calico-kube-controllers",),
}


def part(node: Node, files: Files) -> Part:
    """Return what Calico puts on the node."""
    own = calico_etcd.part(node, files) if uses_etcd(node) else _beside_the_pods(node)
    if not node.facts.exists("/etc/NetworkManager/NetworkManager.conf"):
        return own
    # NetworkManager would change the addresses and routes of Calico's devices.
    devices = ";".join(f"interface-name:{name}" for name in _DEVICES)
    unmanaged = f"{HEADER}[keyfile]\nunmanaged-devices+={devices}\n"
    return join(
        own, Part(files=[File("/etc/NetworkManager/conf.d/kubernetes-calico.conf", unmanaged, "0644")])
    )


def _beside_the_pods(node: Node) -> Part:
    if not _pin(node):
        return Part()
    # Calico's pods write these. They are listed so that they are removed when Calico is disabled.
    written_by_pods = [
        f"{cni.CONF}/10-calico.conflist",
        f"{cni.CONF}/calico-kubeconfig",
        *(cni.plugin_path(node, name) for name in ("calico", "calico-ipam")),
    ]
    datastore = {"datastoreType": "kubernetes", "kubeconfig": ADMIN_KUBECONFIG}
    calicoctl = calico_common.calicoctl(node, datastore) if node.is_master else Part()
    return join(Part(adopted=written_by_pods), calicoctl)


def check(node: Node) -> None:
    """Add what is wrong with network:calico to the node's findings."""
    key = f"{node.role}:network:calico"
    if uses_etcd(node):
        calico_etcd.check(node, key)
    else:
        _check_manifest(node, key)
    is_stated = pod_ranges.of_calico(node.network, node.foreign)
    if node.is_master and node.foreign(pod_ranges.CALICO_POOL) and not is_stated:
        node.findings.warn(
            key, f"{pod_ranges.CALICO_POOL} holds no valid cidr, so the IP pool is {pools(node)[0]}"
        )
    for pool in pools(node):
        if ipaddress.ip_network(pool).num_addresses < _BLOCK_SIZE:
            cause = f"{pool} is smaller than the block of {_BLOCK_SIZE} addresses that Calico gives a node"
            node.findings.error(f"{node.role}:network:pod_addresses", cause)


def _check_manifest(node: Node, key: str) -> None:
    if not _pin(node):
        node.findings.warn(
            f"{key}:enabled",
            f"is not deployed, because the default manifest does not work on {node.release.version}; "
            "set etcd:members or manifest:source",
        )
        return
    for name in calico_common.REPOSITORIES:
        if (given := node.network.calico[name]) and calico_common.image(node, name) != given:
            node.findings.warn(
                f"{key}:{name}",
                f"is ignored, because the manifest is that of Calico {node.release['version calico']}; "
                "set manifest:source to use another version",
            )
    if node.network.calico.policy.enabled is False:
        node.findings.warn(
            f"{key}:policy:enabled",
            "has no effect, because Calico always enforces NetworkPolicy with the Kubernetes datastore",
        )


def _pin(node: Node) -> Pin | None:
    """Return the URL and hash of the manifest, or None if Calico is not deployed from one."""
    manifest, release = node.network.calico.manifest, node.release
    if uses_etcd(node) or not (release.has("published network manifests") or manifest.source):
        return None
    tag = release["version calico"]
    source = f"https://raw.githubusercontent.com/projectcalico/calico/{tag}/manifests/calico.yaml"
    return pinned(manifest, Pin(source, release.get("manifest hash calico") or None))


def _adapt(node: Node, objects: list[Object]) -> list[Object]:
    """Put the pillar's settings into the objects of the publisher's manifest."""
    calico = node.network.calico
    for item in objects:
        identity = item["kind"], item["metadata"]["name"]
        if identity == ("ConfigMap", "calico-config"):
            data = item["data"]
            data.update(calico_backend=calico.network_backend, veth_mtu=str(calico.mtu or data["veth_mtu"]))
            # The configuration has placeholders that Calico fills in, so it cannot be parsed as JSON.
            ipam = json.dumps(calico_common.ipam(node))[1:-1]
            data["cni_network_config"] = data["cni_network_config"].replace('"type": "calico-ipam"', ipam)
        elif identity == ("DaemonSet", "calico-node"):
            cni.use_plugin_directory(node, item)
            _adapt_calico_node(node, build.containers(item)[0])
            if node.network.flannel.enabled:
                _keep_flannels_plugin(item)
    return objects


def _keep_flannels_plugin(workload: Object) -> None:
    """Stop Calico's installer from putting its own build of the flannel plugin in place of the formula's."""
    for container in build.containers(workload):
        if container["name"] == "install-cni":
            container.setdefault("env", []).extend(cni.env({"SKIP_CNI_BINARIES": "flannel"}))


def _adapt_calico_node(node: Node, container: Object) -> None:
    values = {"IP_AUTODETECTION_METHOD": "kubernetes-internal-ip", **calico_common.environment(node)}
    if calico_common.has_ipv6(node):
        values.update(IP6="autodetect", IP6_AUTODETECTION_METHOD="kubernetes-internal-ip")
    container["env"] = [*(item for item in container["env"] if item["name"] not in values), *cni.env(values)]
    if node.network.calico.network_backend != "bird":  # BIRD does not run, so a probe of it would fail
        for probe in ("livenessProbe", "readinessProbe"):
            command = container[probe]["exec"]["command"]
            command[:] = [word for word in command if not word.startswith("-bird")]


def _images(node: Node) -> dict[str, str | None]:
    """Return the pillar's images by container name. Any other container keeps the manifest's image."""
    return {
        name: calico_common.image(node, key)
        for key, names in _CONTAINERS.items()
        if node.network.calico[key]
        for name in names
    }


def _has_objects(node: Node) -> bool:
    if not node.network.calico.enabled:
        return False
    return calico_etcd.runs_controllers(node) if uses_etcd(node) else bool(_pin(node))


ADDON = Addon(
    "calico",
    enabled=_has_objects,
    settings=lambda node: {key: node.network.calico[key] for key in CALICO_POD_KEYS},
    templates=lambda node: ["calico-kube-controllers.yml"] if uses_etcd(node) else [],
    values=lambda node: calico_etcd.controller_values(node) if uses_etcd(node) else {},
    pin=_pin,
    adapt=_adapt,
    images=_images,
)

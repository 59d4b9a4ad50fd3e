"""Works out what Calico needs with either datastore: its images, IP pools, environment and calicoctl."""

from __future__ import annotations

from typing import Literal, Mapping

from _k8s_formula.addons.networks import cni
from _k8s_formula.core import formats, releases
from _k8s_formula.core.parts import File, Part, join
from _k8s_formula.pillar import pod_ranges
from _k8s_formula.pillar.node import DEFAULT_POD_ADDRESSES, Node

# These are the keys of network:calico that name an image.
ImageKey = Literal["image", "cni_image", "calicoctl_image", "kube_controllers_image"]

REPOSITORIES: Mapping[ImageKey, str] = {
    "image": "node",
    "cni_image": "cni",
    "calicoctl_image": "ctl",
    "kube_controllers_image": "kube-controllers",
}
_CALICOS_DEFAULT_POOL = "192.168.0.0/16"


def uses_etcd(node: Node) -> bool:
    """Return whether Calico uses the etcd datastore, as opposed to the Kubernetes datastore."""
    return bool(node.network.calico.etcd.members)


def enforces_policies(node: Node) -> bool:
    """Return whether Calico enforces NetworkPolicy with the etcd datastore. All nodes must agree on that."""
    enabled = node.network.calico.policy.enabled
    return node.conventions.calico_enforces_policies if enabled is None else enabled


def pools(node: Node) -> list[str]:
    """Return the ranges of Calico's IP pools.

    If the pillar gives none, Calico keeps its own default in an MCP model, and also where another network
    has the formula's default range.
    """
    default_is_taken = bool({"bridge", "flannel"} & set(cni.networks(node)))
    keeps_own = node.conventions.calico_keeps_own_pool or default_is_taken
    default = _CALICOS_DEFAULT_POOL if keeps_own else DEFAULT_POD_ADDRESSES
    return pod_ranges.of_calico(node.network, node.foreign) or [default]


def has_ipv6(node: Node) -> bool:
    """Return whether Calico has an IPv6 pool."""
    return any(":" in pool for pool in pools(node))


def _has_ipv4(node: Node) -> bool:
    return any(":" not in pool for pool in pools(node))


def image(node: Node, key: ImageKey) -> str:
    """Return the image to use for a key. All of Calico's programs must be of one minor version.

    With the etcd datastore or a manifest of your own, the defaults follow calico-node's image. With the
    default manifest, an image of another minor version than the manifest's is ignored.
    """
    calico, given, tag = node.network.calico, node.network.calico[key], node.release["version calico"]
    if uses_etcd(node) or calico.manifest.source:
        tag = "v" + (releases.version_in(calico.image) or tag[1:]).partition("-")[0]
    elif _major_and_minor(given) not in ((), _major_and_minor(tag)):
        given = None
    return given or f"{node.release['registry calico']}/calico/{REPOSITORIES[key]}:{tag}"


def version(node: Node, key: ImageKey) -> tuple[int, ...]:
    """Return the major and minor version of an image. A tag without one counts as the default version."""
    return _major_and_minor(image(node, key)) or _major_and_minor(node.release["version calico"])


def _major_and_minor(reference: str | None) -> tuple[int, ...]:
    return releases.numbers(releases.version_in(reference) or "")[:2]


def ipam(node: Node) -> dict[str, str]:
    """Return the ipam section of Calico's CNI configuration."""
    if not has_ipv6(node):
        return {"type": "calico-ipam"}
    return {"type": "calico-ipam", "assign_ipv4": str(_has_ipv4(node)).lower(), "assign_ipv6": "true"}


def environment(node: Node) -> dict[str, object]:
    """Return the environment variables that calico-node gets with either datastore."""
    calico = node.network.calico
    values: dict[str, object] = {"AS": calico.as_number, "CALICO_STARTUP_LOGLEVEL": calico.log_level}
    # A worker may not know the pool, and must not create a wrong one before the first master is up.
    if calico.no_default_pools or not (node.is_master or node.network.pod_addresses):
        values["NO_DEFAULT_POOLS"] = "true"
    else:
        values.update({f"CALICO_IPV{6 if ':' in pool else 4}POOL_CIDR": pool for pool in pools(node)})
    if calico.network_backend == "vxlan":
        values.update(CALICO_IPV4POOL_IPIP="Never", CALICO_IPV4POOL_VXLAN="Always")
    if has_ipv6(node):
        values.update(FELIX_IPV6SUPPORT="true", CALICO_IPV6POOL_NAT_OUTGOING="true")
        if calico.network_backend == "vxlan":
            values["CALICO_IPV6POOL_VXLAN"] = "Always"
    if not _has_ipv4(node):
        values.update(IP="none", CALICO_ROUTER_ID="hash")
    if calico.prometheus.enabled:
        values.update(
            FELIX_PROMETHEUSMETRICSENABLED="true", FELIX_PROMETHEUSMETRICSPORT=calico.prometheus.port
        )
    return values


def calicoctl(node: Node, datastore: Mapping[str, str]) -> Part:
    """Return calicoctl with a configuration for this datastore, and birdcl where the node has it."""
    calico = node.network.calico
    if version(node, "calicoctl_image") < (3, 0):
        header = {"apiVersion": "v1", "kind": "calicoApiConfig"}
    else:
        header = {"apiVersion": "projectcalico.org/v3", "kind": "CalicoAPIConfig"}
    config = formats.as_yaml({**header, "metadata": {}, "spec": dict(datastore)})
    parts = [
        Part(files=[File("/etc/calico/calicoctl.cfg", config)]),
        cni.program(
            node,
            "/usr/bin/calicoctl",
            source=calico.calicoctl_source,
            digest=calico.calicoctl_source_hash,
            image=image(node, "calicoctl_image"),
        ),
    ]
    if uses_etcd(node) or calico.birdcl_source:
        parts.append(
            cni.program(
                node,
                "/usr/bin/birdcl",
                source=calico.birdcl_source,
                digest=calico.birdcl_source_hash,
                image=image(node, "image"),
            )
        )
    return join(*parts)

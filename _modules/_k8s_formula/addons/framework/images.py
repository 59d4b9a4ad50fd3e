"""What the addons take from the Kubernetes release. The version in an image's tag decides the rest."""

from __future__ import annotations

import re

from _k8s_formula.core.releases import ReleaseRow
from _k8s_formula.pillar.node import Node

_K8S = "registry.k8s.io"
_OPENSTACK = f"{_K8S}/provider-os/openstack-cloud-controller-manager"
_OLD_OPENSTACK = "docker.io/k8scloudprovider/openstack-cloud-controller-manager"
_OLD_INGRESS = "quay.io/kubernetes-ingress-controller/nginx-ingress-controller"

# The version, and the SHA-256 of the manifest at its tag.
_METALLB_13 = "0.13.12 a5e3b65e073ba8236cc36c283fb33260e764977c7e460d6a462347ccaa91683d"
_METALLB_16 = "0.16.1 bf25feebb7582ca7df845efd52ffbc2960d6cbf4cfc972f47fded9f788b67f0b"

TABLE = (
    ReleaseRow("mcp era", until=16),
    ReleaseRow("kube-dns by default", until=11),
    ReleaseRow("critical pods anywhere", since=17),
    ReleaseRow("standalone dockershim", until=19),
    ReleaseRow("beta CRDs", until=22),
    ReleaseRow("mixed protocols", since=24),
    ReleaseRow("in-tree clouds", until=27),
    ReleaseRow("neutron balancers", until=26),
    ReleaseRow("volume glusterfs", until=26),
    ReleaseRow("volume aws-ebs", until=27),
    ReleaseRow("volume rbd", until=31),
    # Default images
    ReleaseRow("image coredns", f"{_K8S}/coredns:1.2.6", until=16),
    ReleaseRow("image coredns", f"{_K8S}/coredns/coredns:v1.8.0", since=16, until=21),
    ReleaseRow("image coredns", f"{_K8S}/coredns/coredns:v1.12.1", since=21, until=35),
    ReleaseRow("image coredns", f"{_K8S}/coredns/coredns:v1.12.4", since=35, until=36),
    ReleaseRow("image coredns", f"{_K8S}/coredns/coredns:v1.14.2", since=36),
    ReleaseRow("image etcd", f"{_K8S}/etcd:3.6.5-0"),
    ReleaseRow("image etcd with v2", f"{_K8S}/etcd:3.5.21-0"),
    ReleaseRow("image etcd-operator", "quay.io/coreos/etcd-operator:v0.9.3"),
    ReleaseRow("image etcd-operator's helper", "docker.io/library/busybox:1.28.0-glibc"),
    ReleaseRow("image kubedns", f"{_K8S}/k8s-dns-kube-dns-amd64:1.14.13", until=21),
    ReleaseRow("image dnsmasq", f"{_K8S}/k8s-dns-dnsmasq-nanny-amd64:1.14.13", until=21),
    ReleaseRow("image sidecar", f"{_K8S}/k8s-dns-sidecar-amd64:1.14.13", until=21),
    ReleaseRow("image kubedns", f"{_K8S}/dns/k8s-dns-kube-dns:1.26.7", since=21),
    ReleaseRow("image dnsmasq", f"{_K8S}/dns/k8s-dns-dnsmasq-nanny:1.26.7", since=21),
    ReleaseRow("image sidecar", f"{_K8S}/dns/k8s-dns-sidecar:1.26.7", since=21),
    ReleaseRow("image dns-autoscaler", f"{_K8S}/cluster-proportional-autoscaler-amd64:1.1.2-r2", until=16),
    ReleaseRow("image dns-autoscaler", f"{_K8S}/cpa/cluster-proportional-autoscaler:v1.8.9", since=16),
    ReleaseRow("image externaldns", "docker.io/mirantis/external-dns:v0.5.9", until=16),
    ReleaseRow("image externaldns", f"{_K8S}/external-dns/external-dns:v0.9.0", since=16, until=21),
    ReleaseRow("image externaldns", f"{_K8S}/external-dns/external-dns:v0.22.0", since=21),
    ReleaseRow("image dashboard", f"{_K8S}/kubernetes-dashboard-amd64:v1.10.1", until=16),
    ReleaseRow("image dashboard", "ghcr.io/headlamp-k8s/headlamp:v0.45.0", since=16),
    ReleaseRow("image netchecker-server", "docker.io/mirantis/k8s-netchecker-server:v1.2.2"),
    ReleaseRow("image netchecker-agent", "docker.io/mirantis/k8s-netchecker-agent:v1.2.2"),
    ReleaseRow("image virtlet", "docker.io/mirantis/virtlet:v1.5.1"),
    ReleaseRow("image metallb-controller", "docker.io/metallb/controller:v0.7.3"),
    ReleaseRow("image metallb-speaker", "docker.io/metallb/speaker:v0.7.3"),
    ReleaseRow("image metrics-server", f"{_K8S}/metrics-server-amd64:v0.3.6", until=16),
    ReleaseRow("image metrics-server", f"{_K8S}/metrics-server/metrics-server:v0.5.2", since=16, until=27),
    ReleaseRow("image metrics-server", f"{_K8S}/metrics-server/metrics-server:v0.7.2", since=27, until=31),
    ReleaseRow("image metrics-server", f"{_K8S}/metrics-server/metrics-server:v0.8.1", since=31, until=34),
    ReleaseRow("image metrics-server", f"{_K8S}/metrics-server/metrics-server:v0.9.0", since=34),
    ReleaseRow("image ingress-nginx", f"{_OLD_INGRESS}:0.24.1", until=16),
    ReleaseRow("image ingress-nginx", f"{_K8S}/ingress-nginx/controller:v0.49.3", since=16, until=22),
    ReleaseRow("image ingress-nginx", f"{_K8S}/ingress-nginx/controller:v1.3.1", since=22, until=25),
    ReleaseRow("image ingress-nginx", f"{_K8S}/ingress-nginx/controller:v1.9.6", since=25, until=30),
    ReleaseRow("image ingress-nginx", f"{_K8S}/ingress-nginx/controller:v1.14.5", since=30, until=31),
    ReleaseRow("image ingress-nginx", f"{_K8S}/ingress-nginx/controller:v1.15.1", since=31),
    ReleaseRow("image openstack", _OLD_OPENSTACK + ":v1.{minor}.0", until=27),
    ReleaseRow("image openstack", _OPENSTACK + ":v1.{minor}.1", since=27, until=35),
    ReleaseRow("image openstack", _OPENSTACK + ":v1.35.0", since=35, until=36),
    ReleaseRow("image openstack", _OPENSTACK + ":v1.36.0", since=36),
    # The oldest version that works on the release
    ReleaseRow("oldest dashboard", "2.0", since=16),
    ReleaseRow("oldest dns-autoscaler", "1.7", since=16),
    ReleaseRow("oldest externaldns", "0.10", since=22, until=33),
    ReleaseRow("oldest externaldns", "0.18", since=33),
    ReleaseRow("oldest ingress-nginx", "0.25", since=16, until=22),
    ReleaseRow("oldest ingress-nginx", "1.0", since=22),
    ReleaseRow("oldest metrics-server", "0.4", since=22),
    # Publishers' manifests
    ReleaseRow("manifest metallb", _METALLB_13, since=22, until=30),
    ReleaseRow("manifest metallb", _METALLB_16, since=30),
    ReleaseRow("version kubevirt", "1.7.0", since=32, until=34),
    ReleaseRow("version kubevirt", "1.9.0", since=34),
)

_NAMES = frozenset(row.name for row in TABLE)


def value(node: Node, name: str) -> str:
    """The row that holds for the node's release; empty if none does."""
    if name not in _NAMES:
        raise KeyError(name)
    minor = node.release.minor
    found = next((row.value for row in TABLE if row.name == name and row.since <= minor < row.until), "")
    return found.format(minor=minor)


def image(node: Node, name: str, given: str | None = None) -> str:
    return given or value(node, f"image {name}")


def version_in(reference: str | None) -> tuple[int, ...] | None:
    """(0, 24) for host:5000/controller:nginx-0.24.1-5; None for a tag such as latest."""
    tag = (reference or "").partition("@")[0].rpartition("/")[2].partition(":")[2]
    found = re.search(r"([0-9]+)\.([0-9]+)", tag)
    return (int(found[1]), int(found[2])) if found else None


def version(node: Node, name: str, given: str | None) -> tuple[int, ...]:
    """Major and minor of the software. A tag that tells nothing stands for the release's default."""
    return version_in(given) or version_in(image(node, name)) or ()


def priority_class(node: Node, namespace: str) -> str | None:
    allowed = namespace == "kube-system" or value(node, "critical pods anywhere")
    return "system-cluster-critical" if allowed and node.release.has("priority classes") else None


def warn_if_outdated(node: Node, name: str, key: str, given: str | None) -> None:
    oldest, found = value(node, f"oldest {name}"), version_in(given)
    if oldest and found and found < tuple(map(int, oldest.split("."))):
        cause = f"cannot work on Kubernetes {node.release.version}, which needs {oldest} or later"
        node.findings.warn(f"common:addons:{key}", f"{cause}; unset it to get {image(node, name)}")

"""Holds the one table of what depends on the Kubernetes release: features, flags, API versions and images.

Code asks `node.release` for a row by name. To support a new release, raise NEWEST and edit the rows.
The default images of an addon are in its own file below addons/.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

# The formula supports Kubernetes 1.<OLDEST> to 1.<NEWEST>.
OLDEST = 10
NEWEST = 38
PROVEN = "1.34.3"  # This is the newest version that the lab runs.
OLDEST_MAINTAINED = 35
# A version such as 1.36 gets the newest patch release that is known here, as does each step of an upgrade.
NEWEST_PATCHES = (
    *("1.10.13", "1.11.10", "1.12.10", "1.13.12", "1.14.10", "1.15.12", "1.16.15", "1.17.17", "1.18.20"),
    *("1.19.16", "1.20.15", "1.21.14", "1.22.17", "1.23.17", "1.24.17", "1.25.16", "1.26.15", "1.27.16"),
    *("1.28.15", "1.29.14", "1.30.14", "1.31.14", "1.32.13", "1.33.13", "1.34.13", "1.35.12", "1.36.8"),
    *("1.37.4", "1.38.0"),
)

# These are the SHA-256 of manifests/calico.yaml in Calico 3.26.5 and 3.32.1.
_CALICO_26 = "2468a8c939658b959860b0e78c3d2f420c53bb08af7511f3d335e051f9db8b22"
_CALICO_32 = "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744"
_POD_SECURITY = "pod-security.admission.config.k8s.io"


class ReleaseRow(NamedTuple):
    """A value that applies from Kubernetes 1.`since` up to, but not including, 1.`until`."""

    name: str
    value: str = "yes"
    since: int = 0
    until: int = 1000


TABLE = (
    # Features of Kubernetes
    ReleaseRow("hyperkube", until=17),  # The release publishes it as a program.
    ReleaseRow("dockershim", until=24),
    ReleaseRow("criproxy", until=26),
    ReleaseRow("cri-v1", since=23),
    ReleaseRow("cri-v1 only", since=26),
    ReleaseRow("basic auth", until=19),
    ReleaseRow("insecure port", until=20),
    ReleaseRow("dual stack", since=21),
    ReleaseRow("strict arp", since=15),
    ReleaseRow("nftables proxy", since=31),
    ReleaseRow("role labels by kubelet", until=16),
    ReleaseRow("priority classes", since=11),
    ReleaseRow("leader leases", since=17),
    ReleaseRow("endpoint slices", since=21),
    ReleaseRow("kube-proxy lists nodes", since=19),
    ReleaseRow("beta workloads", until=16),
    ReleaseRow("beta rbac", until=22),
    ReleaseRow("serving certificate gate", until=12),
    ReleaseRow("a CA for each signer", since=19),
    ReleaseRow("conformance image", since=14),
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
    ReleaseRow("runtime classes", since=20),
    ReleaseRow("unprivileged port sysctl", since=22),  # A pod may set it without a kubelet setting.
    ReleaseRow("gateway api", since=31),
    ReleaseRow("admission policies", since=30),
    ReleaseRow("emulation", since=32),  # The control plane can behave as the release before.
    ReleaseRow("external IPs plugin", since=21, until=30),  # After that, an admission policy does its work.
    ReleaseRow("external IPs deprecated", since=36),  # KEP-5707
    ReleaseRow("ipvs deprecated", since=35),  # KEP-5495
    ReleaseRow("cgroup v1 deprecated", since=35),
    ReleaseRow("cgroup v1 may be gone", since=38),  # KEP-5573 removes it no earlier.
    ReleaseRow("cgroup driver from the runtime", since=38),  # KEP-4033 ends the kubelet's own setting.
    ReleaseRow("readiness path", "healthz", until=16),
    ReleaseRow("readiness path", "readyz", since=16),
    ReleaseRow("mcp era", until=16),  # The addons and networks of MCP's time still work.
    # A new node gets this cgroup driver. kubeadm changed its default in the same release.
    ReleaseRow("cgroup driver", "cgroupfs", until=22),
    ReleaseRow("cgroup driver", "systemd", since=22),
    # containerd's RELEASES.md supports these patch releases, and any minor release after the last.
    ReleaseRow("oldest containerd", "1.2.0", until=26),
    ReleaseRow("oldest containerd", "1.6.15", since=26, until=32),
    ReleaseRow("oldest containerd", "1.6.36 1.7.24 2.0.1", since=32, until=33),
    ReleaseRow("oldest containerd", "1.6.36 1.7.24 2.0.4", since=33, until=34),
    ReleaseRow("oldest containerd", "1.6.39 1.7.28 2.0.6 2.1.3", since=34, until=35),
    ReleaseRow("oldest containerd", "1.7.28 2.1.5", since=35, until=36),
    ReleaseRow("oldest containerd", "2.2.0", since=36),
    ReleaseRow("version containerd", "1.7.36", until=32),
    ReleaseRow("version containerd", "2.3.7", since=32),
    ReleaseRow("containerd before 1.6", until=24),  # It cannot read the results of CNI 1.0.0.
    # The API server's cache needs the progress requests of etcd 3.5.13. The last row is kubeadm's minimum.
    ReleaseRow("oldest etcd", "3.5.10", until=31),
    ReleaseRow("oldest etcd", "3.5.13", since=31, until=35),
    ReleaseRow("oldest etcd", "3.5.24", since=35),
    # dl.k8s.io has a checksum file of this kind next to each program.
    ReleaseRow("checksum file", "sha1", until=12),
    ReleaseRow("checksum file", "sha512", since=12, until=16),
    ReleaseRow("checksum file", "sha256", since=16),
    # Node roles, taints and the version of CNI configurations
    ReleaseRow("master roles", "master", until=20),
    ReleaseRow("master roles", "master control-plane", since=20, until=24),
    ReleaseRow("master roles", "control-plane", since=24),
    ReleaseRow("master taint", "node-role.kubernetes.io/master", until=24),
    ReleaseRow("master taint", "node-role.kubernetes.io/control-plane", since=24),
    ReleaseRow("cni version", "0.3.1", until=24),
    ReleaseRow("cni version", "1.0.0", since=24),
    # API versions, by kind
    ReleaseRow("api audit Policy", "audit.k8s.io/v1beta1", until=12),
    ReleaseRow("api audit Policy", "audit.k8s.io/v1", since=12),
    ReleaseRow("api CustomResourceDefinition", "apiextensions.k8s.io/v1beta1", until=16),
    ReleaseRow("api CustomResourceDefinition", "apiextensions.k8s.io/v1", since=16),
    ReleaseRow("api Ingress", "extensions/v1beta1", until=19),
    ReleaseRow("api Ingress", "networking.k8s.io/v1", since=19),
    ReleaseRow("api PriorityClass", "scheduling.k8s.io/v1alpha1", until=11),
    ReleaseRow("api PriorityClass", "scheduling.k8s.io/v1beta1", since=11, until=14),
    ReleaseRow("api PriorityClass", "scheduling.k8s.io/v1", since=14),
    ReleaseRow("api EncryptionConfiguration", "v1 EncryptionConfig", until=13),
    ReleaseRow("api EncryptionConfiguration", "apiserver.config.k8s.io/v1 EncryptionConfiguration", since=13),
    ReleaseRow("api PodSecurityConfiguration", f"{_POD_SECURITY}/v1beta1", since=23, until=25),
    ReleaseRow("api PodSecurityConfiguration", f"{_POD_SECURITY}/v1", since=25),
    # Default images
    ReleaseRow("image pause", "registry.k8s.io/pause:3.1", until=19),
    ReleaseRow("image pause", "registry.k8s.io/pause:3.10.1", since=19),
    ReleaseRow("image flannel", "quay.io/coreos/flannel:v0.10.0-amd64", until=16),
    ReleaseRow("image flannel", "ghcr.io/flannel-io/flannel:v0.28.9", since=16),
    # Networks that are deployed from their publisher's manifest
    ReleaseRow("published network manifests", since=21),  # Those of Calico and Multus work from here on.
    ReleaseRow("version calico", "v3.3.2", until=16),
    ReleaseRow("version calico", "v3.26.5", since=16, until=31),
    ReleaseRow("version calico", "v3.32.1", since=31),
    ReleaseRow("oldest calico", "3.10", since=16, until=22),
    ReleaseRow("oldest calico", "3.21", since=22),
    ReleaseRow("registry calico", "quay.io", until=16),
    ReleaseRow("registry calico", "docker.io", since=16, until=31),
    ReleaseRow("registry calico", "quay.io", since=31),
    ReleaseRow("manifest hash calico", f"sha256={_CALICO_26}", since=16, until=31),
    ReleaseRow("manifest hash calico", f"sha256={_CALICO_32}", since=31),
    # Flags and configuration fields that only some releases accept. Any other is written for all releases.
    ReleaseRow("kubelet --allow-privileged", until=15),
    ReleaseRow("kubelet --container-runtime", until=27),
    ReleaseRow("kubelet --network-plugin", until=24),
    ReleaseRow("kubelet --cni-bin-dir", until=24),
    ReleaseRow("kubelet --pod-infra-container-image", until=30),
    ReleaseRow("kubelet --cloud-config", until=33),
    ReleaseRow("kubelet --keep-terminated-pod-volumes", until=31),
    ReleaseRow("kubelet --logtostderr", until=26),
    ReleaseRow("kubelet --cadvisor-port", until=12),
    ReleaseRow("kubelet --cni-conf-dir", until=24),
    ReleaseRow("kubelet --docker-endpoint", until=24),
    ReleaseRow("kubelet --image-pull-progress-deadline", until=24),
    ReleaseRow("kubelet --network-plugin-mtu", until=24),
    ReleaseRow("kubelet --containerd", until=37),
    ReleaseRow("kubelet --containerd-namespace", since=19, until=37),
    ReleaseRow("kubelet --machine-id-file", until=37),
    ReleaseRow("kubelet --rotate-certificates", until=11),
    ReleaseRow("kubelet rotateCertificates", since=11),
    ReleaseRow("kubelet serverTLSBootstrap", since=11),
    ReleaseRow("kubelet failCgroupV1", since=35),
    ReleaseRow("kube-apiserver --insecure-port", until=24),
    ReleaseRow("kube-apiserver --insecure-bind-address", until=20),
    ReleaseRow("kube-apiserver --basic-auth-file", until=19),
    ReleaseRow("kube-apiserver --etcd-quorum-read", until=13),
    ReleaseRow("kube-apiserver --cloud-provider", until=33),
    ReleaseRow("kube-apiserver --cloud-config", until=33),
    ReleaseRow("kube-apiserver --logtostderr", until=26),
    ReleaseRow("kube-apiserver --experimental-encryption-provider-config", until=13),
    ReleaseRow("kube-apiserver --encryption-provider-config", since=13),
    ReleaseRow("kube-apiserver --service-account-issuer", since=20),
    ReleaseRow("kube-apiserver --service-account-signing-key-file", since=20),
    ReleaseRow("kube-apiserver --emulation-forward-compatible", since=33),
    ReleaseRow("kube-apiserver --shutdown-delay-duration", since=16),
    ReleaseRow("kube-apiserver --shutdown-watch-termination-grace-period", since=27),
    ReleaseRow("kube-controller-manager --authentication-kubeconfig", since=13),
    ReleaseRow("kube-controller-manager --authorization-kubeconfig", since=13),
    ReleaseRow("kube-controller-manager --authentication-skip-lookup", since=13),
    ReleaseRow("kube-controller-manager --client-ca-file", since=13),
    ReleaseRow("kube-controller-manager --bind-address", since=13),
    ReleaseRow("kube-controller-manager --address", until=22),
    ReleaseRow("kube-controller-manager --logtostderr", until=26),
    ReleaseRow("kube-controller-manager --concurrent-service-syncs", until=37),
    ReleaseRow("kube-controller-manager port", "10252", until=13),
    ReleaseRow("kube-controller-manager port", "10257", since=13),
    ReleaseRow("kube-scheduler --authentication-kubeconfig", since=13),
    ReleaseRow("kube-scheduler --authorization-kubeconfig", since=13),
    ReleaseRow("kube-scheduler --authentication-skip-lookup", since=13),
    ReleaseRow("kube-scheduler --client-ca-file", since=13),
    ReleaseRow("kube-scheduler --bind-address", since=13),
    ReleaseRow("kube-scheduler --address", until=23),
    ReleaseRow("kube-scheduler --logtostderr", until=26),
    ReleaseRow("kube-scheduler port", "10251", until=13),
    ReleaseRow("kube-scheduler port", "10259", since=13),
    ReleaseRow("kube-proxy --logtostderr", until=26),
)

_NAMES = frozenset(row.name for row in TABLE)


class Release:
    """A Kubernetes version, with the rows of the table that apply to it."""

    def __init__(self, version: str) -> None:
        self.version = version
        self.major, self.minor = numbers(version)[:2]
        self._values = {row.name: row.value for row in TABLE if row.since <= self.minor < row.until}

    def __getitem__(self, name: str) -> str:
        """Return the value of a row that every release has."""
        return self._values[name]

    def get(self, name: str) -> str:
        """Return the value of a row, or empty text if only other releases have it."""
        return self._values[name] if self.has(name) else ""

    def has(self, name: str) -> bool:
        """Return whether a row applies to this release. A name that the table lacks raises KeyError."""
        if name not in _NAMES:
            raise KeyError(name)
        return name in self._values

    def knows(self, name: str) -> bool:
        """Return whether this release accepts a flag or field. One that the table lacks is accepted."""
        return name in self._values or name not in _NAMES


@functools.lru_cache(maxsize=256)  # A plan asks this of the same few versions for every node.
def numbers(version: str) -> tuple[int, ...]:
    """Return the numbers of a version, such as (1, 34, 3) for v1.34.3-2, so that 1.9 sorts below 1.30."""
    return tuple(int(part) for part in re.findall("[0-9]+", version)[:3])


def newest_patch(minor: int) -> str:
    """Return the newest known patch release of Kubernetes 1.`minor`."""
    return next((version for version in NEWEST_PATCHES if numbers(version)[1] == minor), f"1.{minor}.0")


def version_in(name: str | None) -> str | None:
    """Return the last version in a URL or image name, such as 1.13.6-4 for hyperkube_v1.13.6-4_1559."""
    found = re.findall(r"(?<![0-9.])v([0-9]+\.[0-9]+\.[0-9]+(?:-[0-9]+)?)", name or "")
    return found[-1] if found else None

"""Runs Calico with the etcd datastore and with calico-node as a systemd unit, as MCP does."""

from __future__ import annotations

import os

from _k8s_formula.addons.framework import build
from _k8s_formula.addons.networks import calico_common, cni
from _k8s_formula.containers import containerd, registries
from _k8s_formula.core import formats
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import File, Part, join
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import trust
from _k8s_formula.downloads import proxy, registry
from _k8s_formula.pillar import pod_ranges
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import unit_files

_UNIT = "calico-node"
_DIRECTORIES = ("/var/log/calico", "/var/lib/calico", "/var/run/calico")


def part(node: Node, files: Files) -> Part:
    """Return calicoctl, the CNI plugins with their configuration, and the calico-node unit."""
    datastore = {
        "datastoreType": "etcdv2" if calico_common.version(node, "calicoctl_image") < (3, 0) else "etcdv3",
        **_etcd_settings(node, "etcdEndpoints", "etcdCACertFile", "etcdCertFile", "etcdKeyFile"),
    }
    unit = _unit(node, files) if node.network.calico.systemd else Part()
    return join(calico_common.calicoctl(node, datastore), _plugins(node), unit)


def check(node: Node, key: str) -> None:
    """Warn about images that are too old. `key` is the pillar key of Calico's settings."""
    if calico_common.version(node, "image") < (3, 10) and not node.release.has("mcp era"):
        node.findings.warn(
            f"{key}:image",
            "uses API versions that Kubernetes 1.16 removed; "
            f"Calico {node.release['version calico']} fits this release",
        )
    is_old = calico_common.version(node, "kube_controllers_image") < (1, 0)
    if node.is_master and calico_common.enforces_policies(node) and is_old:
        node.findings.warn(
            f"{key}:kube_controllers_image",
            "is the old policy controller; use an image of calico/kube-controllers instead",
        )


def runs_controllers(node: Node) -> bool:
    """Return whether Calico's controllers are deployed.

    From their version 1.0 on, they are useful even without policy: they free the addresses of a removed node.
    """
    version = calico_common.version(node, "kube_controllers_image")
    return calico_common.enforces_policies(node) or version >= (1, 0)


def controller_values(node: Node) -> dict[str, object]:
    """Return the values for the template calico-kube-controllers.yml."""
    version = calico_common.version(node, "kube_controllers_image")
    names = "namespace,serviceaccount" if version >= (3, 3) else "profile"
    for_policy = f"policy,{names},workloadendpoint," if calico_common.enforces_policies(node) else ""
    environment = {**_etcd_environment(node), "ENABLED_CONTROLLERS": f"{for_policy}node"}
    return {
        "image": calico_common.image(node, "kube_controllers_image"),
        "environment": cni.env({**environment, "LOG_LEVEL": node.network.calico.log_level.lower()}),
        "directories": _tls_directories(node),
        "policy_groups": ["networking.k8s.io", *(["extensions"] if version < (3, 10) else [])],
        "reads_workloads": version >= (3, 32),
        "priority": build.priority_class(node, cni.SYSTEM),
    }


def _etcd_settings(node: Node, endpoints: str, ca: str, certificate: str, key: str) -> dict[str, str]:
    """Return etcd's URLs and TLS files under the given names, which differ among Calico's programs."""
    etcd, port = node.network.calico.etcd, node.conventions.etcd_client_port
    scheme, ssl = "https" if etcd.ssl.enabled else "http", etcd.ssl
    urls = dict.fromkeys(
        f"{scheme}://{endpoint(member.host, member.port or port)}" for member in etcd.members
    )
    tls = {ca: ssl.ca_file, certificate: ssl.cert_file, key: ssl.key_file} if ssl.enabled else {}
    return {endpoints: ",".join(urls), **tls}


def _etcd_environment(node: Node) -> dict[str, str]:
    return _etcd_settings(node, "ETCD_ENDPOINTS", "ETCD_CA_CERT_FILE", "ETCD_CERT_FILE", "ETCD_KEY_FILE")


def _tls_files(node: Node) -> list[str]:
    ssl = node.network.calico.etcd.ssl
    return [ssl.ca_file, ssl.cert_file, ssl.key_file] if ssl.enabled else []


def _tls_directories(node: Node) -> list[str]:
    return sorted({os.path.dirname(path) for path in _tls_files(node)})


def _address(node: Node) -> str:
    """Return the address at which other nodes peer with this one. It may differ from the kubelet's."""
    return node.pool.address or node.master.apiserver.address or node.address


def _plugins(node: Node) -> Part:
    calico, image = node.network.calico, calico_common.image(node, "cni_image")
    conf = {
        "cniVersion": cni.OLD_CNI_VERSION,
        "name": "calico-k8s-network",
        "type": "calico",
        "nodename": cni.host_name(node),
        **_etcd_settings(node, "etcd_endpoints", "etcd_ca_cert_file", "etcd_cert_file", "etcd_key_file"),
        "log_level": calico.log_level,
        "ipam": calico_common.ipam(node),
        "kubernetes": {"kubeconfig": trust.kubeconfig_path("kubelet")},
        **({"policy": {"type": "k8s"}} if calico_common.enforces_policies(node) else {}),
        **({"mtu": calico.mtu} if calico.mtu else {}),
    }
    environment = {"DEFAULT_IPV4": _address(node), **_etcd_environment(node)}
    lines = "".join(f"{name}={value}\n" for name, value in environment.items())
    written = [
        cni.conf(node, "calico", "10-calico.conf", conf),
        File("/etc/calico/network-environment", formats.HEADER + lines),
    ]
    programs = [
        cni.program(node, cni.plugin_path(node, name), source=source, digest=digest, image=image)
        for name, source, digest in (
            ("calico", calico.cni_source, calico.cni_source_hash),
            ("calico-ipam", calico.cni_ipam_source, calico.cni_ipam_source_hash),
        )
    ]
    return join(Part(files=written), *programs)


def _unit_environment(node: Node) -> dict[str, object]:
    calico, pool = node.network.calico, pod_ranges.calico_pool(node.foreign)
    addresses = [*node.addresses, _address(node), *filter(None, [node.pool.ipv6_address])]
    values = {
        "NODENAME": cni.host_name(node),
        "CALICO_K8S_NODE_REF": node.name,
        **{"IP6" if ":" in address else "IP": address for address in addresses},
        "CLUSTER_TYPE": "k8s,bgp",
        "CALICO_NETWORKING_BACKEND": calico.network_backend,
        "CALICO_LIBNETWORK_ENABLED": str(calico.libnetwork_enabled).lower(),
        "CALICO_MANAGE_CNI": "false",
        "CALICO_IPV4POOL_IPIP": "Always" if pool.get("ipip") else None,
        "CALICO_IPV4POOL_NAT_OUTGOING": "false" if pool.get("masquerade") is False else None,
        "FELIX_PROMETHEUSMETRICSHOST": calico.prometheus.address if calico.prometheus.enabled else None,
        **_etcd_environment(node),
        **calico_common.environment(node),
    }
    return {name: value for name, value in values.items() if value is not None}


def _mounts(node: Node) -> list[tuple[str, ...]]:
    """Return the path on the node, the path in the container and the mode of each mount."""
    for_docker = node.uses_docker and node.network.calico.libnetwork_enabled
    return [
        *((path, path, "rw") for path in (*_DIRECTORIES, "/run/xtables.lock")),
        *((path, path, "ro") for path in ("/lib/modules", *_tls_directories(node))),
        *((*volume.split(":"), "rw")[:3] for volume in node.network.volumes),
        *((path, path, "rw") for path in ("/run/docker/plugins", "/var/run/docker.sock") if for_docker),
    ]


def _unit(node: Node, files: Files) -> Part:
    options = [f"--env {name}={value}" for name, value in _unit_environment(node).items()]
    image = node.image(calico_common.image(node, "image"))
    service = [
        ("ExecStartPre", f"/bin/mkdir -p /lib/modules {' '.join(_DIRECTORIES)}"),
        ("ExecStartPre", "/bin/touch /run/xtables.lock"),
        ("TimeoutStartSec", "600"),
    ]
    if node.uses_docker:
        remove = [f"/usr/bin/docker rm --force {_UNIT}"]
        options += [f"--volume {':'.join(mount)}" for mount in _mounts(node)]
        words = [f"/usr/bin/docker run --net=host --privileged --name={_UNIT}", *options, image]
    else:
        image, ctr = registry.in_full(image), containerd.ctr(node)
        remove = [f"{ctr} tasks delete --force {_UNIT}", f"{ctr} containers delete {_UNIT}"]
        # A failed pull is ignored, so the unit can start from the local image while the registry is down.
        service.append(("ExecStartPre", " ".join([f"-{ctr} images pull", *_pull_options(node), image])))
        options += [
            f"--mount type=bind,src={source},dst={target},options=rbind:{mode}"
            for source, target, mode in _mounts(node)
        ]
        words = [f"{ctr} run --net-host --privileged", *options, f"{image} {_UNIT}"]
    service += [(when, f"-{command}") for when in ("ExecStartPre", "ExecStop") for command in remove]
    daemon = unit_files.daemon(
        files,
        _UNIT,
        "Calico node",
        " \\\n  ".join(words),
        reads=_tls_files(node),
        after=["docker.service" if node.uses_docker else "containerd.service"],
        service=service,
    )
    # ExecStop kills the container, and a state run would take the node agent's restart for a crash. These
    # lines are not among the files that the unit reads, so that they cause no restart themselves.
    lines = f"{formats.HEADER}[Service]\nSuccessExitStatus=137\nEnvironmentFile=-{proxy.ENVIRONMENT_FILE}\n"
    return join(daemon, Part(files=[File(f"/etc/systemd/system/{_UNIT}.service.d/50-formula.conf", lines)]))


def _pull_options(node: Node) -> list[str]:
    if node.common.containerd.mirrors and node.release.has("cri-v1"):  # older containerd lacks the option
        return ["--hosts-dir", registries.HOSTS]
    return ["--plain-http"] if registries.lacks_tls(node) else []

"""Calico. On etcd it runs as a unit, as MCP has it; on the Kubernetes datastore, from its own manifest."""

from __future__ import annotations

import ipaddress
import json
import os
from typing import Any

from _k8s_formula.addons.framework import build
from _k8s_formula.addons.framework.addon import Addon, Pin, pinned
from _k8s_formula.addons.networks import cni
from _k8s_formula.base import runtime, trust, units
from _k8s_formula.core import formats, releases
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import File, Object, Part, join
from _k8s_formula.core.paths import ADMIN_KUBECONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.host import registry
from _k8s_formula.pillar import pod_ranges
from _k8s_formula.pillar.node import DEFAULT_POD_ADDRESSES, Node
from _k8s_formula.pillar.schema.networks import CALICO_POD_KEYS

# From this Kubernetes minor on: Calico's release, its registry, and the hash of its manifests/calico.yaml.
RELEASES = (
    (31, "v3.32.1", "quay.io", "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744"),
    (16, "v3.26.5", "docker.io", "2468a8c939658b959860b0e78c3d2f420c53bb08af7511f3d335e051f9db8b22"),
    (0, "v3.3.2", "quay.io", None),
)
_IMAGES = {
    "image": "node",
    "cni_image": "cni",
    "calicoctl_image": "ctl",
    "kube_controllers_image": "kube-controllers",
}
_BLOCK = 64
_OWN_POOL = "192.168.0.0/16"
_UNIT = "calico-node"
_DIRECTORIES = ("/var/log/calico", "/var/lib/calico", "/var/run/calico")


def on_etcd(node: Node) -> bool:
    return bool(node.network.calico.etcd.members)


def pools(node: Node) -> list[str]:
    """Unless stated, Calico's own default where MCP used it or another network has the formula's."""
    own = node.conventions.calico_keeps_own_pool or bool({"bridge", "flannel"} & set(cni.carriers(node)))
    return pod_ranges.of_calico(node.network, node.foreign) or [_OWN_POOL if own else DEFAULT_POD_ADDRESSES]


def part(node: Node, files: Files) -> Part:
    if on_etcd(node):
        return join(_calicoctl(node), _etcd_plugins(node), _unit(node, files))
    if not _pin(node):
        return Part()
    by_installer = [
        f"{cni.CONF}/10-calico.conflist",
        f"{cni.CONF}/calico-kubeconfig",
        *(cni.plugin_path(node, name) for name in ("calico", "calico-ipam")),
    ]
    return join(Part(adopted=by_installer), _calicoctl(node) if node.is_master else Part())


def check(node: Node) -> None:
    calico, key, warn = node.network.calico, f"{node.role}:network:calico", node.findings.warn
    if on_etcd(node):
        if _version(node, "image") < (3, 10) and node.release.minor >= 16:
            warn(
                f"{key}:image", f"predates the APIs of Kubernetes 1.16; {_release(node)[1]} fits this release"
            )
        if node.is_master and calico.policy.enabled and _version(node, "kube_controllers_image") < (1, 0):
            warn(
                f"{key}:kube_controllers_image", "is the old policy controller; name calico/kube-controllers"
            )
    elif not _pin(node):
        warn(
            f"{key}:enabled",
            f"is not deployed: before 1.{cni.FIRST_FOR_PINNED} it needs etcd:members or a manifest",
        )
    else:
        for name in _IMAGES:
            if calico[name] and _image(node, name) != calico[name]:
                cause = f"is left out: the manifest is {_release(node)[1]}'s; manifest:source names another"
                warn(f"{key}:{name}", cause)
        if calico.policy.enabled is False:
            warn(f"{key}:policy:enabled", "has no effect: on the Kubernetes datastore, policy is always on")
    if (
        node.is_master
        and node.foreign(pod_ranges.CALICO_POOL)
        and not pod_ranges.of_calico(node.network, node.foreign)
    ):
        warn(key, f"{pod_ranges.CALICO_POOL} holds no valid cidr, so the pool is {pools(node)[0]}")
    for pool in pools(node):
        if ipaddress.ip_network(pool).num_addresses < _BLOCK:
            cause = f"{pool} is smaller than the block of {_BLOCK} addresses that Calico gives a node"
            node.findings.error(f"{node.role}:network:pod_addresses", cause)


def _release(node: Node) -> tuple[int, str, str, str | None]:
    return next(row for row in RELEASES if node.release.minor >= row[0])


def _minor(image: str | None) -> tuple[int, ...]:
    return releases.numbers(releases.version_in(image) or "")[:2]


def _image(node: Node, name: str) -> str:
    """Calico's programs must be of one release: that of the node image on etcd, else the manifest's."""
    calico, (_, version, registry, _) = node.network.calico, _release(node)
    if on_etcd(node) or calico.manifest.source:
        version = "v" + (releases.version_in(calico.image) or version[1:]).partition("-")[0]
    elif _minor(calico[name]) not in ((), _minor(version)):
        return f"{registry}/calico/{_IMAGES[name]}:{version}"
    return str(calico[name] or f"{registry}/calico/{_IMAGES[name]}:{version}")


def _version(node: Node, name: str) -> tuple[int, ...]:
    return _minor(_image(node, name)) or _minor(_release(node)[1])


def _etcd(node: Node, endpoints: str, ca: str, certificate: str, key: str) -> dict[str, str]:
    """How to reach etcd, under the names that one of Calico's programs has for it."""
    etcd, port = node.network.calico.etcd, node.conventions.etcd_client_port
    scheme, ssl = "https" if etcd.ssl.enabled else "http", etcd.ssl
    urls = dict.fromkeys(
        f"{scheme}://{endpoint(member.host, member.port or port)}" for member in etcd.members
    )
    tls = {ca: ssl.ca_file, certificate: ssl.cert_file, key: ssl.key_file} if ssl.enabled else {}
    return {endpoints: ",".join(urls), **tls}


def _etcd_environment(node: Node) -> dict[str, str]:
    return _etcd(node, "ETCD_ENDPOINTS", "ETCD_CA_CERT_FILE", "ETCD_CERT_FILE", "ETCD_KEY_FILE")


def _etcd_files(node: Node) -> list[str]:
    ssl = node.network.calico.etcd.ssl
    return [ssl.ca_file, ssl.cert_file, ssl.key_file] if ssl.enabled else []


def _etcd_directories(node: Node) -> list[str]:
    return sorted({os.path.dirname(path) for path in _etcd_files(node)})


def _calicoctl(node: Node) -> Part:
    calico = node.network.calico
    spec = {"datastoreType": "kubernetes", "kubeconfig": ADMIN_KUBECONFIG}
    version, kind, datastore = "projectcalico.org/v3", "CalicoAPIConfig", "etcdv3"
    if _version(node, "calicoctl_image") < (3, 0):
        version, kind, datastore = "v1", "calicoApiConfig", "etcdv2"
    if on_etcd(node):
        spec = {
            "datastoreType": datastore,
            **_etcd(node, "etcdEndpoints", "etcdCACertFile", "etcdCertFile", "etcdKeyFile"),
        }
    config = formats.as_yaml({"apiVersion": version, "kind": kind, "metadata": {}, "spec": spec})
    return join(
        Part(files=[File("/etc/calico/calicoctl.cfg", config)]),
        _program(node, "/usr/bin/calicoctl", "calicoctl", "calicoctl_image"),
        _program(node, "/usr/bin/birdcl", "birdcl", "image")
        if on_etcd(node) or calico.birdcl_source
        else Part(),
    )


def _program(node: Node, path: str, key: str, image: str) -> Part:
    calico = node.network.calico
    return cni.program(
        node,
        path,
        source=calico[f"{key}_source"],
        digest=calico[f"{key}_source_hash"],
        image=_image(node, image),
    )


def _ipam(node: Node) -> dict[str, str]:
    families = {":" in item for item in pools(node)}
    both = {"assign_ipv4": str(False in families).lower(), "assign_ipv6": "true"} if True in families else {}
    return {"type": "calico-ipam", **both}


def _etcd_plugins(node: Node) -> Part:
    calico = node.network.calico
    conf = {
        "cniVersion": cni.OLD_CNI_VERSION,
        "name": "calico-k8s-network",
        "type": "calico",
        "nodename": cni.host_name(node),
        **_etcd(node, "etcd_endpoints", "etcd_ca_cert_file", "etcd_cert_file", "etcd_key_file"),
        "log_level": calico.log_level,
        "ipam": _ipam(node),
        "kubernetes": {"kubeconfig": trust.kubeconfig_path("kubelet")},
        **({"policy": {"type": "k8s"}} if calico.policy.enabled else {}),
        **({"mtu": calico.mtu} if calico.mtu else {}),
    }
    environment = {"DEFAULT_IPV4": node.address, **_etcd_environment(node)}
    lines = "".join(f"{name}={value}\n" for name, value in environment.items())
    return join(
        Part(
            files=[
                cni.conf(node, "calico", "10-calico.conf", conf),
                File("/etc/calico/network-environment", formats.HEADER + lines),
            ]
        ),
        _program(node, cni.plugin_path(node, "calico"), "cni", "cni_image"),
        _program(node, cni.plugin_path(node, "calico-ipam"), "cni_ipam", "cni_image"),
    )


def _environment(node: Node) -> dict[str, Any]:
    """What calico-node is told on either datastore."""
    calico = node.network.calico
    values = {"AS": calico["as"], "CALICO_STARTUP_LOGLEVEL": calico.log_level}
    # A worker may not know the pool, and must not make a wrong one before the first master is up.
    if calico.no_default_pools or not (node.is_master or node.network.pod_addresses):
        values["NO_DEFAULT_POOLS"] = "true"
    else:
        values.update({f"CALICO_IPV{6 if ':' in pool else 4}POOL_CIDR": pool for pool in pools(node)})
    if calico.network_backend == "vxlan":
        values.update(CALICO_IPV4POOL_IPIP="Never", CALICO_IPV4POOL_VXLAN="Always")
    if any(":" in pool for pool in pools(node)):
        values.update(FELIX_IPV6SUPPORT="true", CALICO_IPV6POOL_NAT_OUTGOING="true")
        if calico.network_backend == "vxlan":
            values["CALICO_IPV6POOL_VXLAN"] = "Always"
    if all(":" in pool for pool in pools(node)):
        values.update(IP="none", CALICO_ROUTER_ID="hash")
    if calico.prometheus.enabled:
        values.update(
            FELIX_PROMETHEUSMETRICSENABLED="true", FELIX_PROMETHEUSMETRICSPORT=calico.prometheus.port
        )
    return values


def _unit_environment(node: Node) -> dict[str, Any]:
    calico, pool = node.network.calico, pod_ranges.calico_pool(node.foreign)
    addresses = [*node.addresses, *filter(None, [node.pool.ipv6_address])]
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
        **_environment(node),
    }
    return {name: value for name, value in values.items() if value is not None}


def _unit(node: Node, files: Files) -> Part:
    if not node.network.calico.systemd:
        return Part()
    mounts = [
        *((path, path, "rw") for path in (*_DIRECTORIES, "/run/xtables.lock")),
        *((path, path, "ro") for path in ("/lib/modules", *_etcd_directories(node))),
        *((*volume.split(":"), "rw")[:3] for volume in node.network.volumes),
    ]
    options = [f"--env {name}={value}" for name, value in _unit_environment(node).items()]
    image = node.image(_image(node, "image"))
    service = [
        ("ExecStartPre", f"/bin/mkdir -p /lib/modules {' '.join(_DIRECTORIES)}"),
        ("ExecStartPre", "/bin/touch /run/xtables.lock"),
        ("TimeoutStartSec", "600"),
    ]
    if node.uses_docker:
        runtime, remove = "docker", [f"/usr/bin/docker rm --force {_UNIT}"]
        if node.network.calico.libnetwork_enabled:
            mounts += [(path, path, "rw") for path in ("/run/docker/plugins", "/var/run/docker.sock")]
        options += [f"--volume {':'.join(mount)}" for mount in mounts]
        words = [f"/usr/bin/docker run --net=host --privileged --name={_UNIT}", *options, image]
    else:
        runtime, image = "containerd", registry.in_full(image)
        remove = [f"/usr/bin/ctr tasks delete --force {_UNIT}", f"/usr/bin/ctr containers delete {_UNIT}"]
        # With the registry away, the image that is there will do.
        service.append(("ExecStartPre", " ".join(["-/usr/bin/ctr images pull", *_pull_options(node), image])))
        options += [
            f"--mount type=bind,src={source},dst={target},options=rbind:{mode}"
            for source, target, mode in mounts
        ]
        words = ["/usr/bin/ctr run --net-host --privileged", *options, f"{image} {_UNIT}"]
    service += [(when, f"-{command}") for when in ("ExecStartPre", "ExecStop") for command in remove]
    command = " \\\n  ".join(words)
    return units.daemon(
        files,
        _UNIT,
        "Calico node",
        command,
        reads=_etcd_files(node),
        after=[f"{runtime}.service"],
        service=service,
    )


def _pull_options(node: Node) -> list[str]:
    if node.common.containerd.mirrors and node.release.has("cri-v1"):  # older containerd lacks the option
        return ["--hosts-dir", runtime.HOSTS]
    return ["--plain-http"] if cni.plain_http(node) else []


def _pin(node: Node) -> Pin | None:
    manifest, (_, version, _, digest) = node.network.calico.manifest, _release(node)
    if on_etcd(node) or (node.release.minor < cni.FIRST_FOR_PINNED and not manifest.source):
        return None
    source = f"https://raw.githubusercontent.com/projectcalico/calico/{version}/manifests/calico.yaml"
    return pinned(manifest, Pin(source, digest and f"sha256={digest}"))


def _adapt(node: Node, objects: list[Object]) -> list[Object]:
    calico = node.network.calico
    for item in objects:
        identity = item["kind"], item["metadata"]["name"]
        if identity == ("ConfigMap", "calico-config"):
            data = item["data"]
            data.update(calico_backend=calico.network_backend, veth_mtu=str(calico.mtu or data["veth_mtu"]))
            # Text with the installer's placeholders, so not yet JSON.
            ipam = json.dumps(_ipam(node))[1:-1]
            data["cni_network_config"] = data["cni_network_config"].replace('"type": "calico-ipam"', ipam)
        elif identity == ("DaemonSet", _UNIT):
            cni.use_plugin_directory(node, item)
            _adapt_node(node, build.containers(item)[0])
    return objects


def _adapt_node(node: Node, container: Object) -> None:
    values = {"IP_AUTODETECTION_METHOD": "kubernetes-internal-ip", **_environment(node)}
    if any(":" in pool for pool in pools(node)):
        values.update(IP6="autodetect", IP6_AUTODETECTION_METHOD="kubernetes-internal-ip")
    container["env"] = [*(item for item in container["env"] if item["name"] not in values), *cni.env(values)]
    if node.network.calico.network_backend != "bird":
        for probe in ("livenessProbe", "readinessProbe"):
            command = container[probe]["exec"]["command"]
            command[:] = [word for word in command if not word.startswith("-bird")]


def _images(node: Node) -> dict[str, str | None]:
    """Those that the pillar leaves unset stay as the manifest has them."""
    containers = {
        "image": (_UNIT, "mount-bpffs", "ebpf-bootstrap"),
        "cni_image": ("upgrade-ipam", "install-cni"),
        "kube_controllers_image": ("calico-kube-controllers",),
    }
    return {
        name: _image(node, key)
        for key, names in containers.items()
        if node.network.calico[key]
        for name in names
    }


def _controllers(node: Node) -> dict[str, Any]:
    version = _version(node, "kube_controllers_image")
    names = "namespace,serviceaccount" if version >= (3, 3) else "profile"
    for_policy = f"policy,{names},workloadendpoint," if node.network.calico.policy.enabled else ""
    environment = {**_etcd_environment(node), "ENABLED_CONTROLLERS": f"{for_policy}node"}
    return {
        "image": _image(node, "kube_controllers_image"),
        "environment": cni.env({**environment, "LOG_LEVEL": node.network.calico.log_level.lower()}),
        "directories": _etcd_directories(node),
        "policy_groups": ["networking.k8s.io", *(["extensions"] if version < (3, 10) else [])],
        "reads_workloads": version >= (3, 32),
        "priority": cni.priority(node, "system-cluster-critical"),
    }


def _has_objects(node: Node) -> bool:
    """On etcd the controllers also free a removed node's addresses, which those before 1.0 could not."""
    calico = node.network.calico
    if not calico.enabled or not on_etcd(node):
        return bool(calico.enabled and _pin(node))
    return bool(calico.policy.enabled) or _version(node, "kube_controllers_image") >= (1, 0)


ROW = Addon(
    "calico",
    enabled=_has_objects,
    settings=lambda node: {key: node.network.calico[key] for key in CALICO_POD_KEYS},
    templates=lambda node: ["calico-kube-controllers.yml"] if on_etcd(node) else [],
    values=lambda node: _controllers(node) if on_etcd(node) else {},
    pin=_pin,
    adapt=_adapt,
    images=_images,
)

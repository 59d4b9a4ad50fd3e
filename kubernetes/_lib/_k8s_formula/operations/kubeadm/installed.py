"""Reads what kubeadm has set up: a node's static pods, kubelet and keys, and the cluster's objects."""

from __future__ import annotations

import os
import re
import urllib.parse
from pathlib import Path
from typing import Any, Collection, Dict, List, Mapping, NamedTuple, Sequence

import yaml

from _k8s_formula.api.client import Client
from _k8s_formula.api.draining import is_master
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.core import formats, programs, releases
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.host.facts import reported_version

PKI = f"{CONFIG}/pki"
MANIFESTS = f"{CONFIG}/manifests"
ADMIN_KUBECONFIG = f"{CONFIG}/admin.conf"
KUBELET_KUBECONFIG = f"{CONFIG}/kubelet.conf"
STATIC_PODS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd")
KUBE_PROXY = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"
DNS_AUTOSCALER = "/apis/apps/v1/namespaces/kube-system/deployments/dns-autoscaler"  # kubespray's
_SWITCHES = re.compile("anonymous-auth|allocate-node-cidrs|allow-privileged|leader-elect|profiling")

# Each flag's values, because some flags may be given several times.
Flags = Dict[str, List[str]]


class Program(NamedTuple):
    """How kubeadm runs one program. A path in its flags is that on the node, not that in the container."""

    flags: Flags
    image: str = ""
    configuration: Mapping[str, Any] = {}
    extras: Sequence[str] = ()  # what else its pod has, such as "env"
    pause_image: str = ""  # of the kubelet: the image that containerd gives its pods
    version: str = ""  # of a unit, which has no image
    ca_file: str = ""  # of an etcd that is a unit

    def flag(self, name: str, default: str = "") -> str:
        """Return the value of a flag."""
        return self.flags.get(name, [default])[-1]


class Cluster(NamedTuple):
    """The objects that tell how the cluster as a whole is set up. Those that it lacks are None."""

    endpoint: str  # the URL in admin.conf
    nodes: list[Object]
    kube_proxy: Program | None
    corefile: str | None
    coredns: Object | None
    dns_address: str | None
    dns_autoscaler: Object | None = None

    @property
    def masters(self) -> list[Object]:
        return list(filter(is_master, self.nodes))


def is_present() -> bool:
    """Return whether this node runs with kubeadm's files."""
    return os.path.exists(f"{PKI}/ca.crt") and os.path.exists(KUBELET_KUBECONFIG)


def manifest(name: str) -> str:
    """Return the path of a static pod's manifest."""
    return f"{MANIFESTS}/{name}.yaml"


def node_programs() -> dict[str, Program]:
    """Return this node's kubelet and static pods by name, and a master's etcd if that is a unit."""
    found = {name: _static_pod(manifest(name)) for name in STATIC_PODS if os.path.exists(manifest(name))}
    if "kube-scheduler" in found:
        found["kube-scheduler"] = _with_configuration(found["kube-scheduler"])
    if "kube-apiserver" in found and "etcd" not in found and (etcd := _etcd_unit()):
        found["etcd"] = etcd
    found["kubelet"] = _kubelet()
    return {name: normalized(program, os.path.realpath(PKI)) for name, program in found.items()}


def normalized(program: Program, keys: str) -> Program:
    """Return a program that names its keys as kubeadm does. `keys` is the folder to which PKI leads."""

    def renamed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: renamed(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(renamed, value))
        return PKI + value[len(keys) :] if isinstance(value, str) and value.startswith(f"{keys}/") else value

    return program._replace(flags=renamed(program.flags), configuration=renamed(program.configuration))


def with_etcd_of(masters: Collection[str], found: Mapping[str, Program]) -> dict[str, Program]:
    """Keep an etcd unit only if its members are the masters at these addresses. Any other etcd is outside."""
    if not ("etcd" in found and found["etcd"].ca_file):
        return dict(found)
    api = found["kube-apiserver"]
    urls = ",".join([*api.flags.get("etcd-servers", ()), found["etcd"].flag("initial-cluster")])
    hosts = {urllib.parse.urlsplit(url).hostname for url in re.findall("https?://[^,]+", urls)}
    if not masters or hosts - {"127.0.0.1", "::1", "localhost"} != set(masters):
        return {name: program for name, program in found.items() if name != "etcd"}
    replaced = ("etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile")
    flags = {flag: values for flag, values in api.flags.items() if flag not in replaced}
    return {**found, "kube-apiserver": api._replace(flags=flags)}


def etcd_ca(etcd: Program) -> tuple[str, str]:
    """Return the certificate and the key of etcd's CA, as `key_file` takes their names."""
    if not etcd.ca_file:
        return "etcd/ca.crt", "etcd/ca.key"
    base, extension = os.path.splitext(etcd.ca_file)
    return etcd.ca_file, f"{base}-key.pem" if extension == ".pem" else f"{base}.key"


def cluster(kubelet: Program | None = None) -> Cluster:
    """Ask the API for the cluster's objects. This works only on a master."""
    client, system = Client(ADMIN_KUBECONFIG), "/api/v1/namespaces/kube-system"
    proxy, corefile = (client.find(f"{system}/configmaps/{name}") for name in ("kube-proxy", "coredns"))
    daemon_set, kube_proxy = client.find(KUBE_PROXY), None
    if daemon_set and proxy:
        configuration = formats.documents(proxy["data"]["config.conf"])[0]
        kube_proxy = _of_pod(daemon_set["spec"]["template"]["spec"])._replace(configuration=configuration)
    # kubeadm names the Service kube-dns, and kubespray coredns. A cluster may have both.
    services = filter(None, (client.find(f"{system}/services/{name}") for name in ("kube-dns", "coredns")))
    addresses = [item["spec"]["clusterIP"] for item in services if item["spec"].get("clusterIP") != "None"]
    asked = (kubelet.configuration.get("clusterDNS") if kubelet else None) or ()
    return Cluster(
        _document(ADMIN_KUBECONFIG)["clusters"][0]["cluster"]["server"],
        client.list(NODES),
        kube_proxy,
        corefile["data"].get("Corefile") if corefile else None,
        client.find("/apis/apps/v1/namespaces/kube-system/deployments/coredns"),
        min(addresses, key=lambda address: address not in asked, default=None),
        client.find(DNS_AUTOSCALER),
    )


def key_file(name: str) -> str:
    """Return a certificate or a key from kubeadm's folder."""
    try:
        return Path(PKI, name).read_text().strip() + "\n"
    except FileNotFoundError:
        raise Refused(
            f"{Path(PKI, name)} does not exist. "
            "A cluster can be adopted only if kubeadm's masters hold the keys of its CAs."
        ) from None


def flags_of(words: Sequence[str]) -> Flags:
    """Return the flags of a command line, which may be given as --name=value, --name value or --name."""
    found: Flags = {}
    for word, following in zip(words, [*words[1:], "-"]):
        if word.startswith("-"):
            name, equals, value = word.lstrip("-").partition("=")
            value = value if equals else "true" if following.startswith("-") else following
            name = name.replace("_", "-")
            found.setdefault(name, []).append(_spelt(name, value))
    return found


def _spelt(flag: str, value: str) -> str:
    """Go takes a switch in several spellings, and Ansible writes True."""
    short = {"1": "true", "t": "true", "0": "false", "f": "false"} if _SWITCHES.fullmatch(flag) else {}
    return value.lower() if value.lower() in ("true", "false") else short.get(value.lower(), value)


def etcd_of(arguments: Sequence[str], environment: Sequence[str]) -> Program | None:
    """Return the etcd that a process runs, or None if the formula's unit could not go on from it."""
    variables = (item.partition("=") for item in environment if re.match("ETCD_(?!UNSUPPORTED_ARCH)", item))
    flags = flags_of(
        [*(f"--{name[5:].lower()}={value}" for name, _, value in variables if value), *arguments]
    )
    cas = {flags.pop(f"{kind}trusted-ca-file", [""])[-1] for kind in ("", "peer-")}
    if len(cas) > 1 or "" in cas or "data-dir" not in flags or "config-file" in flags:
        return None
    own = {
        flag: values for flag, values in flags.items() if not re.fullmatch("(peer-)?(cert|key)-file", flag)
    }
    return Program(own, ca_file=cas.pop())


def _etcd_unit() -> Program | None:
    """The formula's etcd runs as root, so that of another user could not read its data on the way back."""
    process = _process("etcd")
    arguments = _words(f"{process}/cmdline") if process and os.stat(process).st_uid == 0 else [""]
    if os.path.basename(arguments[0]) != "etcd":
        return None
    etcd = etcd_of(arguments, _words(f"{process}/environ"))
    version = re.search(r"Version: ([0-9.]+)", programs.run(f"{process}/exe", "--version").stdout)
    return etcd._replace(version=version[1]) if etcd and version else None


def _process(unit: str) -> str:
    """Return the folder in /proc of a unit's process, or "" if it has none."""
    number = programs.run("systemctl", "show", "--property=MainPID", "--value", unit).stdout.strip()
    return "" if number == "0" else f"/proc/{number}"


def _words(path: str) -> list[str]:
    return Path(path).read_text("utf-8", errors="replace").split("\0")[:-1]


def _with_configuration(scheduler: Program) -> Program:
    """The scheduler ignores --kubeconfig beside --config, so the pillar must give that file anew."""
    fields = _document(scheduler.flag("config")) if scheduler.flag("config") else {}
    if not fields or "keyData" in str(fields):  # An extender's private key must not be printed.
        return scheduler
    flags = {flag: values for flag, values in scheduler.flags.items() if flag != "config"}
    return scheduler._replace(flags=flags, configuration=fields)


def _static_pod(path: str) -> Program:
    spec = _document(path)["spec"]
    program = _of_pod(spec)
    on_node = {
        item["name"]: item["hostPath"]["path"] for item in spec.get("volumes", ()) if "hostPath" in item
    }
    mounts = {
        item["mountPath"].rstrip("/"): on_node[item["name"]].rstrip("/")
        for item in spec["containers"][0].get("volumeMounts", ())
        if item["name"] in on_node
    }

    def outside(value: str) -> str:
        inside = max((mount for mount in mounts if f"{value}/".startswith(f"{mount}/")), key=len, default="")
        return mounts[inside] + value[len(inside) :] if inside else value

    extras = {"env": spec["containers"][0].get("env"), "containers": spec["containers"][1:]}
    return program._replace(
        flags={name: list(map(outside, values)) for name, values in program.flags.items()},
        extras=[name for name, given in extras.items() if given],
    )


def _of_pod(spec: Object) -> Program:
    container = spec["containers"][0]
    return Program(flags_of([*container.get("command", ()), *container.get("args", ())]), container["image"])


def _kubelet() -> Program:
    """The flags are those of the process, because several files and drop-ins add to them."""
    if not (process := _process("kubelet")):
        raise Refused("The kubelet of this node does not run; repair it first.")
    program = Program(
        flags_of(_words(f"{process}/cmdline")), version=reported_version(f"{process}/exe") or ""
    )
    fields = _document(program.flag("config")) if program.flag("config") else {}
    endpoint = program.flag("container-runtime-endpoint", fields.get("containerRuntimeEndpoint", ""))
    if not endpoint.endswith("/run/containerd/containerd.sock"):
        raise Refused(f"The kubelet uses {endpoint or 'Docker'}; only a node with containerd can be adopted.")
    dump = programs.run("containerd", "config", "dump").stdout
    # From 1.31 on, a kubelet takes the cgroup driver from containerd 2, whatever its own configuration says.
    if releases.numbers(program.version) >= (1, 31) and not re.search(r"(?m)^version = 2", dump):
        is_systemd = re.search(r"runtimes\.runc\.options\][^\[]*SystemdCgroup = true", dump)
        fields["cgroupDriver"] = "systemd" if is_systemd else "cgroupfs"
    pause = re.search(r"(?m)^\s*sandbox(?:_image)? = ['\"](.+)['\"]", dump)
    return program._replace(configuration=fields, pause_image=pause[1] if pause else "")


def _document(path: str) -> Any:
    try:
        return formats.documents(Path(path).read_text(encoding="utf-8"))[0]
    except (yaml.YAMLError, IndexError):  # The parser's message could quote a key.
        raise Refused(f"{path} is not valid YAML.") from None

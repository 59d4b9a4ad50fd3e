"""Decides the kubelet's files and unit, which are built in the same way on masters and workers.

Its labels, such as extraRuntime=virtlet, and its taints are decided in _modules/k8s_addons.py.

To add a setting, declare its pillar key in the class Kubelet of pillar/schema/kubelet.py. Then add one line:

* to `_configuration`, for a field of the KubeletConfiguration. Prefer this, because Kubernetes has
  deprecated most of the kubelet's flags.
* to `_flags`, for a command-line flag. The template kubernetes/files/kubelet/default.jinja places those.

In both, a value of None is left out. If only some releases know the setting, add a row for it to
core/releases.py, named "kubelet someField" or "kubelet --some-flag". Then run ``make format``.
"""

from __future__ import annotations

import itertools
from typing import Any, Mapping, Sequence

import k8s_addons
from _k8s_formula.addons import catalog
from _k8s_formula.addons.networks.retired import opencontrail
from _k8s_formula.api import node_labels
from _k8s_formula.containers import runtime
from _k8s_formula.containers.retired import docker
from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Part
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import trust
from _k8s_formula.downloads import binaries
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.program_options import client_ca_files
from _k8s_formula.units import running, unit_files

KUBECONFIG = trust.kubeconfig_path("kubelet")
_BOOTSTRAP_KUBECONFIG = trust.kubeconfig_path("bootstrap")
# A kubelet that joins overwrites its kubeconfig, so it gets a copy at each start.
_KUBECONFIG_COPY = "/run/kubelet.kubeconfig"
_STATIC_PODS = f"{CONFIG}/manifests"
_AT_REGISTRATION = ("node-labels", "register-with-taints")
# The template places these flags by name, and then all others.
_PLACED = (
    *("config", "kubeconfig", "bootstrap-kubeconfig", "rotate-certificates", "hostname-override", "node-ip"),
    *_AT_REGISTRATION,
)


def _configuration(node: Node) -> dict[str, Any]:
    """Return the fields of the KubeletConfiguration. The pillar's kubelet:configuration overrides them."""
    kubelet, source = node.own.kubelet, trust.source(node)
    needs_gate = source.kubelet_joins and node.release.has("serving certificate gate")
    own_gates = {"RotateKubeletServerCertificate": True} if needs_gate else {}
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        # Access to the kubelet's API
        "address": kubelet.address,
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"enabled": True},
            "x509": {"clientCAFile": node.ca_file},
        },
        "authorization": {"mode": "Webhook"},
        "readOnlyPort": source.kubelet_read_only_port,
        # The node and its pods
        "cgroupDriver": runtime.cgroup_driver(node),
        "clusterDNS": [node.dns_address],
        "clusterDomain": node.dns_domain,
        "resolvConf": node.facts.resolv_conf,
        "staticPodPath": _STATIC_PODS,
        "fileCheckFrequency": kubelet.frequency,
        "failSwapOn": kubelet.fail_on_swap,
        "failCgroupV1": False if node.facts.cgroup_v1 else None,
        "enableControllerAttachDetach": node.own.enable_controller_attach_detach,
        # TLS
        "tlsMinVersion": source.kubelet_tls_min_version,
        "tlsCipherSuites": source.cipher_suites,
        "rotateCertificates": source.kubelet_joins or None,
        "serverTLSBootstrap": source.kubelet_joins or None,
        "featureGates": {**own_gates, **node.common.feature_gates} or None,
        "tlsCertFile": f"{source.kubelet_server}.crt" if source.kubelet_server else None,
        "tlsPrivateKeyFile": f"{source.kubelet_server}.key" if source.kubelet_server else None,
    }


def _flags(node: Node) -> dict[str, Any]:
    """Return the command-line flags. The pillar's kubelet:daemon_opts overrides them."""
    joins = trust.joins(node)
    return {
        "config": runtime.KUBELET_CONFIGURATION,
        "kubeconfig": _KUBECONFIG_COPY if joins else KUBECONFIG,
        "bootstrap-kubeconfig": _BOOTSTRAP_KUBECONFIG if joins else None,
        "rotate-certificates": joins or None,
        "hostname-override": node.name,
        "node-ip": None if node.address == "127.0.0.1" else node.addresses,
        "node-labels": _labels(node) or None,
        "register-with-taints": _taints(node) or None,
        "allow-privileged": node.own.kubelet.allow_privileged,
        **_runtime_flags(node),
        "pod-infra-container-image": runtime.pause_image(node),  # protects it from garbage collection
        **catalog.program_flags(node, "kubelet"),
    }


def part(node: Node, files: Files) -> Part:
    """Return the kubelet's configuration file, its kubeconfig files and its unit."""
    configuration, flags, joins = _final_configuration(node), _flags(node), trust.joins(node)
    config = [
        File(runtime.KUBELET_CONFIGURATION, formats.as_yaml(configuration)),
        trust.kubeconfig(node, KUBECONFIG, node.api_url, "kubelet"),
        *unit_files.given(node.own.kubelet.files),
    ]
    before_start = [f"/bin/mkdir -p {_STATIC_PODS}"]
    if joins:
        config.append(trust.kubeconfig(node, _BOOTSTRAP_KUBECONFIG, node.api_url, "join"))
        before_start.append(f"/usr/bin/install -m 0600 {KUBECONFIG} {_KUBECONFIG_COPY}")
    serving = [configuration[name] for name in ("tlsCertFile", "tlsPrivateKeyFile") if name in configuration]
    kubelet = unit_files.component(
        node,
        files,
        "kubelet",
        flags,
        _daemon_opts(node, flags),
        config=config,
        reads=[*trust.credential_files(node, "kubelet"), *serving],
        named=client_ca_files(node.own.kubelet.configuration),
        after=["docker.service" if node.uses_docker else "containerd.service"],
        service=[("ExecStartPre", command) for command in before_start],
        ready=_health_url(node, configuration),
        as_file=_flags_file,
    )
    return kubelet._replace(
        units=[unit._replace(unaffected_by=_relabelled(node, files, kubelet)) for unit in kubelet.units]
    )


def _flags_file(files: Files, name: str, words: Sequence[str]) -> File:
    placed = list(itertools.takewhile(lambda word: _flag_of(word) in _PLACED, words))
    flags = running.as_flags(map(unit_files.quoted, placed))
    further = [unit_files.quoted(word) for word in words[len(placed) :]]
    file = unit_files.flags_file(files, name, words, "kubelet/default.jinja", flags=flags, further=further)
    addresses = running.as_flags(words).get("node-ip", "").split(",")
    return file._replace(settings={**file.settings, "addresses": list(filter(None, addresses))})


def _relabelled(node: Node, files: Files, kubelet: Part) -> list[str]:
    """Return the file of flags if only its labels and taints change.

    A kubelet uses those only to register its node. From then on the node agent keeps them up to date.
    """
    (file,) = (file for file in kubelet.files if file.settings)
    old, new = running.arguments(node.facts, "kubelet"), file.settings["arguments"]
    before, after = ([word for word in each if _flag_of(word) not in _AT_REGISTRATION] for each in (old, new))
    if old == new or before != after:
        return []
    # A site may have changed its override of the template too.
    started = running.text(node.facts, "kubelet", file.path)
    return [file.path] if started.split() == _flags_file(files, "kubelet", old).contents.split() else []


def _flag_of(word: str) -> str:
    return word[2:].partition("=")[0]


def _final_configuration(node: Node) -> dict[str, Any]:
    """Return the fields that are set and that the release knows, with the pillar's merged in."""
    known = {
        name: value
        for name, value in _configuration(node).items()
        if value is not None and node.release.knows(f"kubelet {name}")
    }
    return formats.merged(known, node.own.kubelet.configuration)


def _daemon_opts(node: Node, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the pillar's flags. Its labels and taints add to the formula's, instead of replacing them."""
    opts: dict[str, Any] = dict(node.own.kubelet.daemon_opts)
    for flag in _AT_REGISTRATION:
        if opts.get(flag):
            opts[flag] = [*(flags[flag] or ()), opts[flag]]
    return opts


def _labels(node: Node) -> list[str]:
    """Return the labels that a kubelet may set itself. It refuses to start with any other."""
    may_set_roles = node.release.has("role labels by kubelet")
    return [
        f"{key}={value}"
        for key, value in k8s_addons.labels_of(node).items()
        if node_labels.kubelet_may_set(key) or (may_set_roles and key.startswith("node-role."))
    ]


def _taints(node: Node) -> list[str]:
    return [f"{item['key']}={item.get('value', '')}:{item['effect']}" for item in k8s_addons.taints_of(node)]


def _runtime_flags(node: Node) -> dict[str, Any]:
    if node.uses_docker:
        has_pod_network = opencontrail.serves_pods(node)
        return docker.kubelet_flags(binaries.cni_bin_dir(node), has_pod_network=has_pod_network)
    images = node.own.image_service_endpoint
    return {
        "container-runtime": "remote",
        "container-runtime-endpoint": runtime.endpoint(node.own.container_runtime_endpoint),
        "image-service-endpoint": runtime.endpoint(images) if images else None,
    }


def _health_url(node: Node, configuration: Mapping[str, Any]) -> str | None:
    opts = node.own.kubelet.daemon_opts
    port = opts.get("healthz-port") or str(configuration.get("healthzPort", 10248))
    host = opts.get("healthz-bind-address") or str(configuration.get("healthzBindAddress") or "0.0.0.0")
    host = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/healthz" if port != "0" else None

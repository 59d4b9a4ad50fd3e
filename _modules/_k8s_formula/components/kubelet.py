"""The kubelet, the same on masters and workers."""

from __future__ import annotations

from typing import Any

import k8s_addons
from _k8s_formula.addons import catalog
from _k8s_formula.addons.networks.retired import opencontrail
from _k8s_formula.api import node_labels
from _k8s_formula.base import binaries, runtime, trust, units
from _k8s_formula.base.retired import docker
from _k8s_formula.core import formats
from _k8s_formula.core.parts import File, Part
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.mcp import mcp_trust
from _k8s_formula.pillar.node import Node

KUBECONFIG = trust.kubeconfig_path("kubelet")
_CONFIGURATION = runtime.KUBELET_CONFIGURATION
_BOOTSTRAP = trust.kubeconfig_path("bootstrap")
# A kubelet that joins writes over its kubeconfig, so it gets a copy at each start.
_SCRATCH_KUBECONFIG = "/run/kubelet.kubeconfig"


def part(node: Node, files: Files) -> Part:
    configuration = _configuration(node)
    config = [
        File(_CONFIGURATION, formats.as_yaml(configuration)),
        trust.kubeconfig(node, KUBECONFIG, node.api_url, "kubelet"),
    ]
    before_start = [f"/bin/mkdir -p {CONFIG}/manifests"]
    if trust.joins(node):
        config.append(trust.kubeconfig(node, _BOOTSTRAP, node.api_url, "join"))
        before_start.append(f"/usr/bin/install -m 0600 {KUBECONFIG} {_SCRATCH_KUBECONFIG}")
    serving = [
        configuration[field] for field in ("tlsCertFile", "tlsPrivateKeyFile") if field in configuration
    ]
    flags, opts = _flags(node), dict(node.own.kubelet.daemon_opts)
    for flag in ("node-labels", "register-with-taints"):  # the user's are added to the formula's
        if opts.get(flag):
            opts[flag] = [*(flags[flag] or ()), opts[flag]]
    health_port = opts.get("healthz-port") or str(configuration.get("healthzPort", 10248))
    return units.component(
        node,
        files,
        "kubelet",
        flags,
        opts,
        config=config,
        reads=[*trust.credential_files(node, "kubelet"), *serving],
        after=["docker.service" if node.uses_docker else "containerd.service"],
        service=[("ExecStartPre", command) for command in before_start],
        first_waits_for=_BOOTSTRAP if trust.joins(node) else None,
        ready=f"http://127.0.0.1:{health_port}/healthz" if health_port != "0" else None,
    )


def _flags(node: Node) -> dict[str, Any]:
    joins = trust.joins(node)
    may_set_roles = node.release.has("role labels by kubelet")
    labels = [
        f"{key}={value}"
        for key, value in k8s_addons.labels_of(node).items()
        if node_labels.kubelet_may_set(key) or (may_set_roles and key.startswith("node-role."))
    ]
    taints = [
        f"{taint['key']}={taint.get('value', '')}:{taint['effect']}" for taint in k8s_addons.taints_of(node)
    ]
    return {
        "config": _CONFIGURATION,
        "kubeconfig": _SCRATCH_KUBECONFIG if joins else KUBECONFIG,
        "bootstrap-kubeconfig": _BOOTSTRAP if joins else None,
        "rotate-certificates": joins or None,
        "hostname-override": node.name,
        "node-ip": None if node.address == "127.0.0.1" else node.addresses,
        "node-labels": labels or None,
        "register-with-taints": taints or None,
        "allow-privileged": node.own.kubelet.allow_privileged,
        **_runtime_flags(node),
        **catalog.program_flags(node, "kubelet"),
    }


def _runtime_flags(node: Node) -> dict[str, Any]:
    pause = {"pod-infra-container-image": runtime.pause_image(node)}  # keeps it from garbage collection
    if node.uses_docker:
        return {
            **docker.kubelet_flags(
                binaries.cni_bin_dir(node), has_pod_network=opencontrail.serves_pods(node)
            ),
            **pause,
        }
    images = "image-service-endpoint"
    return {
        "container-runtime": "remote",
        "container-runtime-endpoint": runtime.endpoint(node),
        images: runtime.endpoint(node, images) if node.own[images] else None,
        **pause,
    }


def _configuration(node: Node) -> dict[str, Any]:
    kubelet = node.own.kubelet
    fields = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": kubelet.address,
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"enabled": True},
            "x509": {"clientCAFile": node.ca_file},
        },
        "authorization": {"mode": "Webhook"},
        "readOnlyPort": mcp_trust.read_only_port(node) if node.trust == "mcp" else 0,
        "cgroupDriver": runtime.cgroup_driver(node),
        "clusterDNS": [node.dns_address],
        "clusterDomain": node.dns_domain,
        "resolvConf": node.facts.resolv_conf,
        "staticPodPath": f"{CONFIG}/manifests",
        "fileCheckFrequency": kubelet.frequency,
        "failSwapOn": kubelet.fail_on_swap,
        "failCgroupV1": False if node.facts.cgroup_v1 else None,
        "enableControllerAttachDetach": node.own["enable-controller-attach-detach"],
    }
    if node.trust == "own":
        fields.update(tlsMinVersion="VersionTLS12", tlsCipherSuites=trust.CIPHER_SUITES)
    if trust.joins(node):
        fields.update(rotateCertificates=True, serverTLSBootstrap=True)
        if node.release.has("serving certificate gate"):
            fields["featureGates"] = {"RotateKubeletServerCertificate": True}
    elif node.trust == "own":
        fields.update(
            tlsCertFile=f"{trust.KUBELET_SERVER}.crt", tlsPrivateKeyFile=f"{trust.KUBELET_SERVER}.key"
        )
    known = {
        name: value
        for name, value in fields.items()
        if value is not None and node.release.knows(f"kubelet {name}")
    }
    return formats.merged(known, kubelet.configuration)

"""Decides the flags and units of kube-controller-manager and kube-scheduler."""

from __future__ import annotations

from typing import Any

from _k8s_formula.addons import catalog
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import File, Part
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import own_trust, pki_paths, secrets_bundle, trust
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.program_options import with_gates
from _k8s_formula.pillar.schema.control_plane import ControllerManager, Scheduler
from _k8s_formula.units import unit_files

_SIGNERS = ("kubelet-serving", "kubelet-client", "kube-apiserver-client", "legacy-unknown")


def controller_manager_part(node: Node, files: Files) -> Part:
    """Return the controller manager's kubeconfig and unit."""
    source = trust.source(node)
    allocates = pod_networks.allocates_node_ranges(node)
    signer = _signing_certificate(node)
    flags = {
        "cluster-name": node.conventions.controller_cluster_name or node.common.cluster_name,
        "root-ca-file": own_trust.pod_cas(node),
        "service-account-private-key-file": source.service_account_key,
        "use-service-account-credentials": True,
        # Empty values turn the signing controller off.
        "cluster-signing-cert-file": (signer[0].path if signer else node.ca_file)
        if source.signing_key
        else "",
        "cluster-signing-key-file": source.signing_key or "",
        "allocate-node-cidrs": allocates or None,
        "cluster-cidr": node.pod_ranges if allocates else None,
        "service-cluster-ip-range": node.service_ranges,
        "terminated-pod-gc-threshold": 1000,
        # At the default of 20 requests a second it takes five seconds to start, and no node can join then.
        "kube-api-qps": 100,
        "kube-api-burst": 100,
    }
    settings = node.master.controller_manager
    kubelet_ca = {}
    if own_trust.signs_for_kubelets_apart(node):
        kubelet_ca = {"cert": f"{pki_paths.KUBELET_CA}.crt", "key": f"{pki_paths.KUBELET_CA}.key"}
    if kubelet_ca or any(
        settings.daemon_opts.get(f"cluster-signing-{signer}-cert-file") for signer in _SIGNERS
    ):
        # It refuses the pair for all signers beside that of one, so each signer gets the formula's pair.
        for kind in ("cert", "key"):
            ours = flags.pop(f"cluster-signing-{kind}-file") or None
            flags.update({f"cluster-signing-{signer}-{kind}-file": ours for signer in _SIGNERS})
    flags.update({f"cluster-signing-kubelet-serving-{kind}-file": path for kind, path in kubelet_ca.items()})
    reads = [source.service_account_key, own_trust.pod_cas(node), *kubelet_ca.values()]
    return _controller(node, files, "kube-controller-manager", flags, settings, reads, signer)


def _signing_certificate(node: Node) -> list[File]:
    """The controller manager signs only with a file of one certificate. In a rotation ours has two."""
    own = node.secrets.cluster if node.trust == "own" else None
    has_two = own and own.rotation and own.rotation.standby_ca_crt
    return [File(f"{CONFIG}/signing-ca.pem", secrets_bundle.cluster(node).ca_crt)] if has_two else []


def scheduler_part(node: Node, files: Files) -> Part:
    """Return the scheduler's kubeconfig and unit."""
    return _controller(node, files, "kube-scheduler", {}, node.master.scheduler, [], [])


def _controller(
    node: Node,
    files: Files,
    name: str,
    flags: dict[str, Any],
    settings: ControllerManager | Scheduler,
    reads: list[str],
    config: list[File],
) -> Part:
    kubeconfig = trust.kubeconfig_path(name)
    opts = with_gates(node.common.feature_gates, settings.daemon_opts)
    address, has_tls = node.metrics_address, node.release.has(f"{name} --bind-address")
    shared = {
        "kubeconfig": kubeconfig,
        "authentication-kubeconfig": kubeconfig,
        "authorization-kubeconfig": kubeconfig,
        "authentication-skip-lookup": True,  # so that it can start before the API server answers
        "client-ca-file": node.ca_file,
        "bind-address": address,
        "address": "127.0.0.1" if has_tls else address,  # This port asks for no credential.
        "leader-elect": True,
        "profiling": False,
        **unit_files.emulation_flags(node),
    }
    server = node.api_url if node.pool.apiserver.host else node.local_api_url
    port = int(node.release[f"{name} port"])
    listens_elsewhere = opts.keys() & {"bind-address", "secure-port", "address", "port"}
    return unit_files.component(
        node,
        files,
        name,
        {**shared, **flags, **catalog.program_flags(node, name)},
        opts,
        config=[*config, trust.kubeconfig(node, kubeconfig, server, name), *unit_files.given(settings.files)],
        reads=list(dict.fromkeys([*trust.credential_files(node, name), *reads])),
        after=["kube-apiserver.service"],
        ready=None if listens_elsewhere else f"tcp://{endpoint(address, port)}",
    )

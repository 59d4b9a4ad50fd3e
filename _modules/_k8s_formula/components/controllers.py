"""Decides the flags and units of kube-controller-manager and kube-scheduler."""

from __future__ import annotations

from typing import Any

from _k8s_formula.addons import catalog
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.base import trust, units
from _k8s_formula.core.parts import Part
from _k8s_formula.core.templates import Files
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.program_options import with_gates
from _k8s_formula.pillar.schema.control_plane import ControllerManager, Scheduler

_SIGNERS = ("kubelet-serving", "kubelet-client", "kube-apiserver-client", "legacy-unknown")


def controller_manager_part(node: Node, files: Files) -> Part:
    """Return the controller manager's kubeconfig and unit."""
    source = trust.source(node)
    allocates = pod_networks.allocates_node_ranges(node)
    flags = {
        "cluster-name": node.conventions.controller_cluster_name or node.common.cluster_name,
        "root-ca-file": node.ca_file,
        "service-account-private-key-file": source.service_account_key,
        "use-service-account-credentials": True,
        # Empty values turn the signing controller off.
        "cluster-signing-cert-file": node.ca_file if source.signing_key else "",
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
    if any(settings.daemon_opts.get(f"cluster-signing-{signer}-cert-file") for signer in _SIGNERS):
        # It refuses the pair for all signers beside that of one, so each signer gets the formula's pair.
        for kind in ("cert", "key"):
            ours = flags.pop(f"cluster-signing-{kind}-file") or None
            flags.update({f"cluster-signing-{signer}-{kind}-file": ours for signer in _SIGNERS})
    return _controller(node, files, "kube-controller-manager", flags, settings, [source.service_account_key])


def scheduler_part(node: Node, files: Files) -> Part:
    """Return the scheduler's kubeconfig and unit."""
    return _controller(node, files, "kube-scheduler", {}, node.master.scheduler, [])


def _controller(
    node: Node,
    files: Files,
    name: str,
    flags: dict[str, Any],
    settings: ControllerManager | Scheduler,
    reads: list[str],
) -> Part:
    kubeconfig, opts = (
        trust.kubeconfig_path(name),
        with_gates(node.common.feature_gates, settings.daemon_opts),
    )
    shared = {
        "kubeconfig": kubeconfig,
        "authentication-kubeconfig": kubeconfig,
        "authorization-kubeconfig": kubeconfig,
        "authentication-skip-lookup": True,  # so that it can start before the API server answers
        "client-ca-file": node.ca_file,
        "bind-address": "127.0.0.1",
        "address": "127.0.0.1",
        "leader-elect": True,
        "profiling": False,
    }
    server = node.api_url if node.pool.apiserver.host else node.local_api_url
    listens_elsewhere = opts.keys() & {"bind-address", "secure-port", "address", "port"}
    return units.component(
        node,
        files,
        name,
        {**shared, **flags, **catalog.program_flags(node, name)},
        opts,
        config=[trust.kubeconfig(node, kubeconfig, server, name), *units.given(settings.files)],
        reads=[*trust.credential_files(node, name), *reads],
        after=["kube-apiserver.service"],
        ready=None if listens_elsewhere else f"tcp://127.0.0.1:{node.release[f'{name} port']}",
    )

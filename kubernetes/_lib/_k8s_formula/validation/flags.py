"""Checks the flags in `daemon_opts` against the release, and against the pillar keys that they repeat."""

from __future__ import annotations

from typing import Any, Mapping

from _k8s_formula.api import node_labels
from _k8s_formula.credentials import access_files
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.findings import Invalid
from _k8s_formula.pillar.node import Node


def check(node: Node) -> None:
    """Add what is wrong with the extra flags of each component to the node's findings."""
    for program, branch, flags in _of_kubernetes(node):
        for flag, value in flags.items():
            key = f"{branch}:daemon_opts:{flag}"
            if not node.release.knows(f"{program} --{flag}"):
                cause = f"is left out: {program} {node.release.version} has no use for this flag"
                node.findings.warn(key, cause)
            elif value is not None:
                _check_value(node, key, f"{program} --{flag}", value)
    _check_authentication_file(node)
    _check_authorization_file(node)


def of_running_programs(node: Node) -> list[tuple[str, str, Mapping[str, Any]]]:
    """Return the name, the pillar branch and the extra flags of each program that the node runs."""
    rows = [row for row in _of_kubernetes(node) if row[0] != "kube-proxy" or node.pool.kube_proxy.enabled]
    return [*rows, ("etcd", "master:etcd", node.master.etcd.daemon_opts)] if node.runs_etcd else rows


def _of_kubernetes(node: Node) -> list[tuple[str, str, Mapping[str, Any]]]:
    master = node.master
    return [
        ("kubelet", f"{node.role}:kubelet", node.own.kubelet.daemon_opts),
        ("kube-proxy", "pool:proxy", node.pool.proxy.daemon_opts),
        ("kube-apiserver", "master:apiserver", master.apiserver.daemon_opts),
        ("kube-controller-manager", "master:controller_manager", master.controller_manager.daemon_opts),
        ("kube-scheduler", "master:scheduler", master.scheduler.daemon_opts),
    ]


def _flags_with_keys(node: Node) -> Mapping[str, tuple[str, object]]:
    """Return the pillar key and the value of each flag that must not be changed on its own.

    Their values are also in certificates, in kubeconfig files or in the flags of other programs.
    """
    name = (f"{node.role}:host:name", node.name)
    services = ("common:service_addresses", node.service_ranges)
    return {
        "kubelet --hostname-override": name,
        "kube-proxy --hostname-override": name,
        "kube-apiserver --secure-port": ("master:apiserver:secure_port", node.api_port),
        "kube-apiserver --bind-address": (
            "master:apiserver:bind_address",
            node.master.apiserver.bind_address,
        ),
        "kube-apiserver --authorization-mode": ("master:auth:mode", node.authorization_modes),
        "kube-apiserver --service-cluster-ip-range": services,
        "kube-controller-manager --service-cluster-ip-range": services,
    }


def _check_value(node: Node, key: str, flag: str, value: str) -> None:
    proper_key, expected = _flags_with_keys(node).get(flag, (None, None))
    if proper_key and value != t.flag_value(expected):
        node.report_conflict(
            key, f"differs from kubernetes:{proper_key}, on which other settings depend; set that instead"
        )
    if flag == "kube-apiserver --anonymous-auth" and value == "true":
        node.findings.warn(key, "lets requests in without any credential")
    if flag == "kubelet --node-labels" and not node.release.has("role labels by kubelet"):
        for label in (pair.partition("=")[0] for pair in value.split(",") if pair):
            if not node_labels.kubelet_may_set(label):
                advice = f"use kubernetes:{node.role}:labels"
                node.findings.error(key, f"has {label}, with which no kubelet starts; {advice}")
    if flag == "kubelet --register-with-taints":
        try:
            for taint in t.words(value):
                t.taint(taint)
        except Invalid as cause:
            node.findings.error(key, f"has an item that {cause}")


def _check_authentication_file(node: Node) -> None:
    opts, branch = node.master.apiserver.daemon_opts, "master:apiserver:daemon_opts"
    if not opts.get("authentication-config"):
        return
    anonymous = access_files.anonymous(node)
    for flag in opts:
        if flag.startswith("oidc-") or (flag == "anonymous-auth" and opts[flag] and anonymous is not None):
            cause = "cannot be used with authentication-config; move the setting into that file"
            node.findings.error(f"{branch}:{flag}", cause)
    if anonymous and anonymous.get("enabled") and not anonymous.get("conditions"):
        node.findings.warn(f"{branch}:authentication-config", "lets requests in without any credential")


def _check_authorization_file(node: Node) -> None:
    opts, branch = node.master.apiserver.daemon_opts, "master:apiserver:daemon_opts"
    if not opts.get("authorization-config"):
        return
    for flag in opts:
        if opts[flag] and (flag == "authorization-mode" or flag.startswith("authorization-webhook-")):
            cause = "cannot be used with authorization-config; move the setting into that file"
            node.findings.error(f"{branch}:{flag}", cause)
    if node.master.auth.mode:
        node.findings.warn("master:auth:mode", f"is overridden by kubernetes:{branch}:authorization-config")
    authorizers = access_files.named_by(node, "authorization-config").get("authorizers")
    if node.trust == "own" and isinstance(authorizers, list):
        types = [item.get("type") for item in authorizers if isinstance(item, dict)]
        if "AlwaysAllow" not in types and not ("Node" in types and "RBAC" in types):
            cause = "names a file that lacks the authorizer Node or RBAC, which nodes need; add both"
            node.findings.warn(f"{branch}:authorization-config", cause)

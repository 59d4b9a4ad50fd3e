"""Checks the values of a pillar against each other, against the release and against the node's facts."""

from __future__ import annotations

import base64
import itertools
import json
import re

from _k8s_formula.addons import catalog, external_ips, pod_security
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.api import node_labels
from _k8s_formula.api.pruning import SYSTEM_NAMESPACES
from _k8s_formula.containers import runtime
from _k8s_formula.control import branches
from _k8s_formula.credentials import trust
from _k8s_formula.downloads.retired import hyperkube
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.mcp import mcp_trust
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.findings import Invalid
from _k8s_formula.pillar.node import AUTHORIZATION_MODES, DEFAULT_API_PORT, Node
from _k8s_formula.validation import (
    addresses,
    bundle,
    flags,
    founding,
    given_files,
    machine_needs,
    people,
    plain_http,
    program_fields,
    release_range,
    same_cluster,
    workers,
)

_LONGEST_NAME = 64 - len("system:node:")  # A certificate's common name has at most 64 characters.


def check(node: Node) -> None:
    """Run every check that needs only the settings and the facts, and add the results to the findings."""
    branches.check(node)
    if not node.is_node:
        return
    release_range.check(node)
    if not release_range.is_known(node):
        return
    all_values_read = not node.findings.errors
    _check_name(node)
    _check_labels(node)
    _check_resolver(node)
    _check_kube_proxy(node)
    _warn_of_retired_keys(node)
    addresses.check_ranges(node)
    flags.check(node)
    program_fields.check(node)
    if node.is_master:
        _check_authentication(node)
        _check_tokens(node)
        _check_master_objects(node)
    if node.is_master or node.common.metrics.enabled:
        addresses.check_ports(node)
    bundle.check(node)
    release_range.check_upgrade(node)
    etcd_unit.check(node)
    _check_swap(node)
    # A value that was refused has its default, or is None. These checks would blame it again, or fail on it.
    if all_values_read:
        mcp_trust.check(node)
        runtime.check(node)
        machine_needs.check(node)
        hyperkube.check(node)
        plain_http.check(node)
        addresses.check_hosts(node)
        _check_api_endpoint(node)
        _check_etcd_owner(node)
        _warn_of_masters(node)
        pod_networks.check(node)
        catalog.check(node)
        given_files.check(node)
        people.check(node)
        pod_security.check(node)
        external_ips.check(node)
        workers.check(node)
        founding.check(node)
        same_cluster.check(node)


def _check_name(node: Node) -> None:
    """Refuse a node name that Kubernetes would not take, or that contradicts common:masters."""
    key = f"{node.role}:host:name"
    try:
        t.dns_name(node.name)
    except Invalid as cause:
        node.findings.error(key, f"is unset, and {node.name!r} from the minion id {cause}")
    if not node.own.host.name and re.fullmatch(r"[0-9]+(\.[0-9]+){3}", node.facts.minion_id):
        node.findings.error(key, "is unset, and the minion id is an address, which gives no name")
    if node.trust == "own" and len(node.name) > _LONGEST_NAME:
        node.findings.error(
            key, f"is longer than the {_LONGEST_NAME} characters that fit in a node's certificate"
        )
    if node.is_master and node.common.masters and node.name not in node.common.masters:
        node.findings.error("common:masters", f"does not list this master, {node.name}")
    if not node.is_master and node.name in node.common.masters:
        node.findings.error("common:masters", f"lists this node, {node.name}, which has no kubernetes:master")
    for (one, first), (other, second) in itertools.combinations(node.common.masters.items(), 2):
        if first and first == second:
            node.findings.error(f"common:masters:{other}", f"has the same address as {one}")


def _check_api_endpoint(node: Node) -> None:
    """Check that this node can find the API servers, and that the other nodes can find this master."""
    if not node.masters and not node.pool.apiserver.host:
        node.findings.error(
            "common:masters", "is empty and kubernetes:pool:apiserver:host is unset; give one of them"
        )
    if not node.is_master:
        return
    named = (node.master.apiserver.vip_address, node.pool.apiserver.host)
    balancers = [host for host in named if host and host not in (node.api_address, "127.0.0.1")]
    if node.trust == "own" and balancers and not node.common.masters:
        report = node.findings.error if node.runs_etcd else node.findings.warn
        cause = f"is empty, so the masters behind {min(balancers)} do not know each other; list them all"
        report("common:masters", cause)
    port, workers_port = node.api_port, node.pool.apiserver.secure_port or DEFAULT_API_PORT
    if node.common.masters and not node.pool.apiserver.host and port != workers_port:
        advice = f"give every node kubernetes:pool:apiserver:secure_port: {port}"
        node.findings.warn("master:apiserver:secure_port", f"is not in the workers' pillar; {advice}")


def _check_etcd_owner(node: Node) -> None:
    """Refuse a pillar that has the formula run etcd where it should not, or cannot."""
    if node.runs_etcd and node.master.etcd.members:
        node.findings.error(
            "master:etcd:members",
            "names an external etcd, but master:etcd:managed is true; remove one of them",
        )
    if node.runs_etcd and node.trust == "mcp":
        node.findings.error(
            "master:etcd:members", "is empty, and the formula cannot run etcd itself if common:trust is mcp"
        )


def _warn_of_masters(node: Node) -> None:
    """Warn of two etcd members, and of the restart when a node first uses its own load balancer."""
    if node.runs_etcd and len(node.masters) == 2 and not node.findings.has_error("common:masters"):
        cause = "lists two masters, so etcd loses its quorum if either of them fails; add a third"
        node.findings.warn("common:masters", cause)
    kubeconfig = node.facts.read(trust.kubeconfig_path("kubelet")) if node.balanced else None
    if kubeconfig and node.api_url not in kubeconfig:
        cause = (
            "lists several masters, so the kubelet and kube-proxy restart once to use a local load balancer"
        )
        node.findings.warn("common:masters", cause)


def _check_labels(node: Node) -> None:
    for key in node.own.labels:
        is_own_role = key.startswith(node_labels.ROLE) and (
            node.is_master or key not in node_labels.MASTER_ROLES
        )
        if not (is_own_role or node_labels.kubelet_may_set(key)):
            cause = "a node may not give itself this label; use kubernetes:master:label"
            node.findings.error(f"{node.role}:labels:{key}", cause)


def _check_resolver(node: Node) -> None:
    kubelet = node.own.kubelet
    is_named = "resolvConf" in kubelet.configuration or kubelet.daemon_opts.get("resolv-conf")
    if node.facts.resolver_is_local and not is_named:
        cause = "is unset, and pods cannot reach the loopback resolver in /etc/resolv.conf; name another file"
        node.findings.warn(f"{node.role}:kubelet:configuration:resolvConf", cause)


def _check_kube_proxy(node: Node) -> None:
    proxy = node.pool.proxy
    if proxy.mode == "nftables" and not node.release.has("nftables proxy"):
        node.findings.error("pool:proxy:mode", "nftables needs Kubernetes 1.31 or later")
    mode = proxy.daemon_opts.get("proxy-mode") or proxy.configuration.get("mode") or proxy.mode
    if mode == "ipvs" and node.release.has("ipvs deprecated"):
        cause = "ipvs is deprecated, and Kubernetes plans to turn it off in 1.40; use nftables"
        node.findings.warn("pool:proxy:mode", cause)
    if proxy.daemon_opts and proxy.configuration:
        cause = "cannot be used with daemon_opts: kube-proxy ignores flags once it has a configuration file"
        node.findings.error("pool:proxy:configuration", cause)


def _warn_of_retired_keys(node: Node) -> None:
    warn = node.findings.warn
    if node.own.container:
        warn(f"{node.role}:container", "static pods are not offered; the components run as systemd units")
    if node.master.federation.enabled:
        warn("master:federation:enabled", "is not deployed: kubefed is archived; Karmada is a successor")
    if node.common.containerd.enabled is False and not (
        node.uses_docker or node.own.container_runtime_endpoint
    ):
        warn("common:containerd:enabled", "Kubernetes cannot use Docker from 1.24 on; containerd is used")


def _check_swap(node: Node) -> None:
    fails = node.own.kubelet.switch("fail-swap-on", "failSwapOn")
    fails = node.own.kubelet.fail_on_swap if fails is None else fails
    if node.facts.swap and fails and not node.facts.noservices:
        cause = "swap is on; turn it off, in /etc/fstab too, or set this to false"
        node.findings.error(f"{node.role}:kubelet:fail_on_swap", cause)


def _check_authentication(node: Node) -> None:
    master, error, warn = node.master, node.findings.error, node.findings.warn
    modes = node.authorization_modes
    for mode in set(modes) - set(AUTHORIZATION_MODES):
        error("master:auth:mode", f"{mode!r} is not one of {', '.join(AUTHORIZATION_MODES)}")
    webhook_files = {"authorization-webhook-config-file", "authorization-config"}
    if "Webhook" in modes and not webhook_files & master.apiserver.daemon_opts.keys():
        error("master:auth:mode", "Webhook needs the flag authorization-webhook-config-file in daemon_opts")
    policy_files = {"authorization-policy-file", "authorization-config"}
    if "ABAC" in modes and not policy_files & master.apiserver.daemon_opts.keys():
        error("master:auth:mode", "ABAC needs the flag authorization-policy-file in daemon_opts")
    if "AlwaysAllow" in modes:
        warn("master:auth:mode", "lets every authenticated client do anything; Node,RBAC is safer")
    elif node.trust == "own" and not {"Node", "RBAC"} <= set(modes):
        error("master:auth:mode", "must include Node and RBAC, or nodes cannot join")
    if master.auth.anonymous.enabled:
        warn("master:auth:anonymous:enabled", "lets requests in without any credential")
    if not master.auth.ssl.enabled:
        error("master:auth:ssl:enabled", "must be true: nodes and controllers log in with certificates")
    if (master.admin.password or master.auth.basic.user) and not node.release.has("basic auth"):
        warn(
            "master:admin:password",
            "has no effect from 1.19 on; use /etc/kubernetes/admin-kube-config or a token",
        )


def _check_tokens(node: Node) -> None:
    master, error = node.master, node.findings.error
    tokens = {f"master:token:{name}": token for name, token in master.token.items()}
    tokens.update(
        {f"master:auth:token:user:{name}:token": user.token for name, user in master.auth.token.user.items()}
    )
    for key, token in tokens.items():
        if token and not all("!" <= character <= "~" for character in token):
            error(key, "cannot be sent in an HTTP header; use printable ASCII without spaces")
        first = next(other for other in tokens if tokens[other] == token)
        if token and first != key:
            node.report_conflict(key, f"is the same token as kubernetes:{first}")


def _check_master_objects(node: Node) -> None:
    """Check the namespaces and image pull secrets that the master creates."""
    for name, namespace in node.master.namespace.items():
        if name in SYSTEM_NAMESPACES and not namespace.enabled:
            node.findings.error(
                f"master:namespace:{name}:enabled", "false would delete a namespace of the system"
            )
    for name, secret in node.master.registry.secret.items():
        try:
            if secret.enabled:
                json.loads(base64.b64decode("".join((secret.key or "").split()), validate=True))
        except ValueError:
            node.findings.error(
                f"master:registry:secret:{name}:key", "must be a Docker config.json in base64"
            )

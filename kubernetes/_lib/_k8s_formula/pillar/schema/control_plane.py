"""Declares the pillar keys of the control plane components, their certificates and the audit log."""

from __future__ import annotations

from typing import Any

from _k8s_formula.pillar import program_options
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid, Key, ListOf, MapOf, Section, Unread


@t.described("an IP address, a DNS name, or a wildcard such as *.example.org")
def _certificate_name(value: Any) -> str:
    name = t.line(value) if isinstance(value, str) else ""
    return f"*.{t.dns_name(name[2:])}" if name.startswith("*.") else t.host(value)


@t.described("a list of DNS names")
def _names(value: Any) -> list[str]:
    return [t.dns_name(word) for word in t.words(value)]


@t.described("a list of DNS domains")
def _domains(value: Any) -> list[str]:
    return _names([word.lstrip("*.") for word in t.words(value)])


@t.described("a port number, or 0")
def _port_or_zero(value: Any) -> int:
    return t.integer(value) and t.port(value)


_audit_resource = t.fields(group=t.line, resources=t.lines, resourceNames=t.lines)
_audit_fields = t.fields(
    level=t.one_of("None", "Metadata", "Request", "RequestResponse"),
    resources=lambda value: [_audit_resource(item) for item in t.listed(value)],
    omitManagedFields=t.boolean,
    **dict.fromkeys(("users", "userGroups", "verbs", "namespaces", "nonResourceURLs", "omitStages"), t.lines),
)


@t.described("a rule of a Kubernetes audit policy")
def _audit_rule(value: Any) -> dict[str, Any]:
    if "level" not in _audit_fields(value):
        raise Invalid("needs a level: None, Metadata, Request or RequestResponse")
    return _audit_fields(value)


class ApiServer(Section):
    """Every master runs kube-apiserver.

    Example::

        kubernetes:
          master:
            apiserver:
              alt_names: [api.example.org]
              node_port_range: 30000-31000
              daemon_opts:
                event-ttl: 2h
    """

    address = Key(
        t.own_address,
        "The API server advertises this address. By default it is the master's address in common:masters, "
        "or else the node's address.",
    )
    bind_address = Key(t.address, "The API server listens on this address.", "0.0.0.0")
    secure_port = Key(t.port, "The API server listens on this port.", 6443, cluster_wide=True)
    vip_address = Key(
        t.host, "A load balancer in front of the API servers has this address.", cluster_wide=True
    )
    vip_managed = Key(
        t.boolean,
        "The masters hold vip_address themselves, with keepalived. They must be on one layer 2 segment.",
        False,
        cluster_wide=True,
    )
    vip_interface = Key(
        t.pattern(r"\w[-\w.]{0,14}", "must be the name of a network interface"),
        "vip_address is added to this interface. By default it is the one with the master's address.",
    )
    vip_router_id = Key(
        t.between(1, 255),
        "The masters use this VRRP router ID, which must be unique on their segment. The default is the "
        "last byte of vip_address.",
        cluster_wide=True,
    )
    alt_names = ListOf(Key(_certificate_name, "The API server's certificate is also valid for these names."))
    insecure_address = Key(
        t.address, "Before Kubernetes 1.20, the insecure port listens on this address.", "127.0.0.1"
    )
    insecure_port = Key(
        _port_or_zero,
        "Before Kubernetes 1.20, this port gives full access without TLS or credentials. The default is 0, "
        "which closes it. If common:trust is mcp, a master keeps the port that it has. An MCP model with "
        "OpenContrail gets 8080.",
    )
    count = Key(t.integer, "The master-count endpoint reconciler expects this many API servers.")
    endpoint_reconciler = Key(
        t.one_of("lease", "master-count", "none"),
        "This reconciler maintains the endpoints of the Service named kubernetes.",
        "lease",
        key="endpoint-reconciler",
    )
    node_port_range = Key(
        t.port_range,
        "NodePort Services get their ports from this range. The default is 30000-32767.",
        cluster_wide=True,
    )
    daemon_opts = program_options.daemon_opts("kube-apiserver")
    files = program_options.files("kube-apiserver")
    cni_bin_dir = Key(t.path, "The CNI plugins are installed in this directory.", "/opt/cni/bin")
    internal_address = Unread(
        "The Service named kubernetes always has the first address of the Service range."
    )


class ControllerManager(Section):
    """Every master runs kube-controller-manager.

    Example::

        kubernetes:
          master:
            controller_manager:
              daemon_opts:
                node-monitor-grace-period: 60s
    """

    daemon_opts = program_options.daemon_opts("kube-controller-manager")
    files = program_options.files("kube-controller-manager")


class Scheduler(Section):
    """Every master runs kube-scheduler.

    Example::

        kubernetes:
          master:
            scheduler:
              daemon_opts:
                leader-elect-lease-duration: 30s
    """

    daemon_opts = program_options.daemon_opts("kube-scheduler")
    files = program_options.files("kube-scheduler")


class Audit(Section):
    """The API server records requests in /var/log/kubernetes/audit.log.

    Example::

        kubernetes:
          master:
            audit:
              rules:
                - level: Request
                  resources:
                    - group: rbac.authorization.k8s.io
    """

    enabled = Key(t.boolean, "The API server writes the audit log.", True)
    rules = ListOf(Key(_audit_rule, "The audit policy has these rules before the formula's own."))


class Certificates(Section):
    """A master issues its own certificates, and renews each after two thirds of its lifetime.

    Example::

        kubernetes:
          master:
            certificates:
              lifetime: 90d
              node_domains: [compute.amazonaws.com]
    """

    lifetime = Key(t.period, "A certificate is valid for this long.", "8760h")
    node_domains = Key(
        _domains,
        "In these domains, a kubelet's serving certificate may have the name that a cloud derives from one "
        "of the node's addresses, such as ec2-203-0-113-7 or ip-10-0-0-7.",
        [],
        cluster_wide=True,
    )
    node_names = MapOf(
        Key(_names, "This node's serving certificate may also have these names.", [], cluster_wide=True),
        names=t.dns_name,
    )

"""Declares the workloads, Services, Endpoints, Jobs and Ingresses of kubernetes:control."""

from __future__ import annotations

import re
from typing import Any

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key, ListOf, MapOf, Section
from _k8s_formula.pillar.schema.control_objects import Namespaced, enabled_unless_mcp, entry_name, scalar
from _k8s_formula.pillar.schema.control_pods import (
    Pod,
    Port,
    host_network_key,
    node_selector_key,
    port_or_name,
)

_url_path = t.pattern(r"/\S*", "must be a path that starts with a slash")


@t.described("an IP address, or None")
def _cluster_ip(value: Any) -> str:
    return "None" if str(value).strip().lower() == "none" else t.address(value)


@t.described("a DNS name, which may start with a wildcard label")
def _ingress_host(value: Any) -> str:
    host = t.line(value)
    wildcard, name = ("*.", host[2:]) if host.startswith("*.") else ("", host)
    if re.fullmatch("[0-9.]+", name):
        raise Invalid("must be a DNS name, not an address")
    return wildcard + t.dns_name(name)


class ServicePort(Port):
    name = Key(t.dns_label, "The port has this name, which is required if there are several ports.")
    target_port = Key(
        port_or_name, "Traffic goes to this port of the pods. The default is the Service's own port."
    )


class Service(Namespaced):
    """These keys are common to the entries that can have a Service."""

    cluster = Key(
        entry_name,
        "The file of a Service or Endpoints object goes in a directory of this name. The default is the "
        "namespace.",
    )
    service = Key(
        t.dns_name,
        "The Service, and the workload if there is one, have this name. The default is the entry's key.",
    )
    role = Key(t.dns_label, "This is added to the name of the Service and the workload, after a hyphen.")
    type = Key(t.one_of("ClusterIP", "NodePort", "LoadBalancer"), "The Service is of this type.", "ClusterIP")
    ports = ListOf(Group(ServicePort), "The Service has these ports.")
    cluster_ip = Key(_cluster_ip, "The Service has this address in the cluster. None makes it headless.")
    external_ip = Key(t.address, "The Service also accepts traffic for this external address.")


class EndpointPort(Section):
    number = Key(t.port, "The server listens on this port.", required=True)
    name = Key(t.dns_label, "The port has this name, which must match that of the Service's port.")


class EndpointSubset(Section):
    ip = Key(t.address, "The server has this address.", required=True)
    port = Group(EndpointPort)


class Endpoints(Service):
    """Each entry gives an Endpoints object, which lists servers outside the cluster.

    With ``service_enabled``, pods reach those servers through a Service, which must be named like the entry.

    Example::

        kubernetes:
          master:
            enabled: true
          control:
            endpoints:
              database:
                create: true
                service_enabled: true
                ports: [{port: 5432}]
                subsets:
                  - ip: 192.0.2.21
                    port: {number: 5432}
    """

    service_enabled = Key(t.boolean, "If this is true, the entry also gives a Service.", False)
    subsets = ListOf(Group(EndpointSubset), "The Endpoints object lists these servers.")


class Workload(Service, Pod):
    """Each entry gives a Deployment or another kind of workload, and a Service if it has ``ports``.

    Example::

        kubernetes:
          master:
            enabled: true
          control:
            service:
              web:
                create: true
                replicas: 2
                ports: [{port: 80}]
                container:
                  web:
                    image: nginx:1.29
                    variables: [{name: TIMEOUT, value: 300}]
                    volumes: [{name: cache, mount: /var/cache/nginx}]
                    readiness_probe: {type: http, port: 80}
                volume:
                  cache: {type: emptyDir}
    """

    enabled = Key(
        t.boolean,
        "The workload gets a Service if this is true. The default is true if the entry has ports, but false "
        "in an MCP model.",
    )
    kind = Key(
        t.one_of("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "PetSet"),
        "The workload is of this kind. A PetSet becomes a StatefulSet.",
        "Deployment",
    )
    replicas = Key(
        t.integer, "The workload has this many pods. If it is unset, the formula leaves the number alone."
    )
    service_name = Key(
        t.dns_label, "The Service of this name governs a StatefulSet. The default is the workload's name."
    )
    hostNetwork = host_network_key()
    nodeSelector = node_selector_key()


class Job(Pod, Namespaced):
    """Each entry gives a Job, which runs again whenever you change the entry.

    Example::

        kubernetes:
          master:
            enabled: true
          control:
            job:
              greet:
                create: true
                restart_policy: OnFailure
                container:
                  greet:
                    image: busybox:1.37
                    command: [echo, hello]
    """

    job = Key(t.dns_name, "The Job has this name, followed by -job. The default is the entry's key.")
    restart_policy = Key(
        t.one_of("Never", "OnFailure"),
        "With OnFailure, a container that fails restarts in the same pod.",
        "Never",
    )
    host_network = host_network_key()
    node_selector = node_selector_key()


class IngressAnnotation(Section):
    name = Key(t.label_key, "The Ingress gets an annotation with this key.", required=True)
    value = Key(scalar, "The annotation has this value.", "")


class IngressTls(Section):
    hosts = ListOf(Key(_ingress_host, "The certificate is served for these hosts."))
    secret_name = Key(t.dns_name, "The Secret of this name holds the certificate and its key.")


class IngressBackend(Section):
    service = Key(t.dns_label, "The requests go to the Service of this name.", required=True)
    port = Key(port_or_name, "The requests go to this port of the Service.", required=True)


class IngressHost(Section):
    name = Key(_ingress_host, "The rule applies to this host. If it is unset, the rule applies to all hosts.")
    paths = MapOf(
        Group(IngressBackend), "Requests for each of these paths go to its Service.", names=_url_path
    )


class IngressRules(Section):
    hosts = ListOf(Group(IngressHost))


class Ingress(Namespaced):
    """Each entry gives an Ingress, which routes HTTP requests to Services by host and path.

    Requests that match no rule go to ``backend``. An entry needs ``rules``, ``backend`` or both.

    Example::

        kubernetes:
          master:
            enabled: true
          control:
            ingress:
              shop:
                create: true
                class_name: nginx
                tls: {hosts: [shop.example.org], secret_name: shop-tls}
                rules:
                  hosts:
                    - name: shop.example.org
                      paths:
                        /: {service: web, port: 80}
    """

    enabled = enabled_unless_mcp("The entry gives an Ingress")
    cluster = Key(
        entry_name, "The Ingress's file goes in a directory of this name. The default is the namespace."
    )
    class_name = Key(t.dns_name, "The controller of this ingress class serves the Ingress.")
    annotations = ListOf(Group(IngressAnnotation))
    tls = Group(IngressTls, optional=True)
    rules = Group(IngressRules)
    backend = Group(IngressBackend, optional=True)

"""Declares the pillar keys of the OpenContrail pod network."""

from __future__ import annotations

import ast
import re
from typing import Any, Mapping

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key, ListOf, Section, Unread


@t.described("a version of OpenContrail 3 or 4, such as 4.1")
def _version(value: Any) -> str:
    # MCP models give a number. YAML would read 4.10 as 4.1, but OpenContrail has no such version.
    found = re.fullmatch(r"v?([34])(?:\.([0-9]))?(?:\.[0-9]+)*", str(value).strip().lower())
    if not found:
        raise Invalid("must be a version of OpenContrail 3 or 4, such as 4.1")
    return f"{found[1]}.{found[2] or 0}"


@t.described("a map, or the text of a Python dictionary")
def _qualified_name(value: Any) -> dict[str, str]:
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, TypeError):
            value = None
    if not isinstance(value, Mapping):
        raise Invalid("must be a map with keys such as domain, project and name")
    return {t.line(name): t.line(item) for name, item in value.items()}


@t.described("a password with no space at either end or before a semicolon")
def _password(value: Any) -> str:
    if re.search(r"^\s|\s$|\s;", t.credential(value)):
        raise Invalid("would be cut short by OpenContrail; remove any space at its ends or before semicolons")
    return t.line(value)


class ConfigApi(Section):
    host = Key(
        t.host,
        "OpenContrail's configuration API has this address. Without it, the node gets no CNI configuration.",
    )
    port = Key(t.port, "The configuration API listens on this port.", 8082)


class Config(Section):
    api = Group(ConfigApi)


class Identity(Section):
    """The kube-manager of OpenContrail 4 logs in to Keystone with these settings."""

    auth_user = Key(t.line, "The kube-manager logs in as this user.", "admin")
    auth_password = Key(_password, "The Keystone user has this password.", secret=True)
    auth_tenant = Key(t.line, "The Keystone user belongs to this project.", "admin")
    auth_token_url = Key(t.url, "Keystone issues tokens at this URL.")


class MessageQueue(Section):
    """The kube-manager of OpenContrail 4 connects to RabbitMQ with these settings."""

    host = Key(t.words, "The RabbitMQ servers have these addresses.")
    port = Key(t.port, "RabbitMQ listens on this port.", 5672)
    user = Key(t.line, "The kube-manager logs in to RabbitMQ as this user.", "guest")
    password = Key(_password, "The RabbitMQ user has this password.", "guest", secret=True)
    vhost = Key(t.line, "The queues are in this virtual host.", "/")
    ha_mode = Key(t.boolean, "If this is true, the queues are mirrored.", False)
    use_ssl = Key(t.boolean, "If this is true, the connection uses TLS.", False)
    ssl_version = Key(t.line, "The connection uses this version of TLS.")
    ssl_keyfile = Key(t.path, "This file holds the client's private key.")
    ssl_certfile = Key(t.path, "This file holds the client's certificate.")
    ssl_ca_certs = Key(t.path, "This file holds the CA certificate of RabbitMQ.")


class DatabaseMember(Section):
    host = Key(t.host, "The Cassandra server has this address.", required=True)
    port = Key(t.port, "The Cassandra server listens on this port.", 9160)
    name = Unread()


class Database(Section):
    members = ListOf(
        Group(DatabaseMember), "The kube-manager of OpenContrail 4 uses these Cassandra servers."
    )
    user = Key(t.line, "The kube-manager logs in to Cassandra as this user.")
    password = Key(_password, "The Cassandra user has this password.", secret=True)


class CollectorMember(Section):
    host = Key(t.host, "The collector has this address.", required=True)
    port = Key(t.port, "The collector listens on this port.", 8086)
    name = Unread()


class Collector(Section):
    members = ListOf(
        Group(CollectorMember), "The kube-manager of OpenContrail 4 reports to these analytics collectors."
    )


class OpenContrail(Section):
    """OpenContrail 3 or 4 connects the pods, on Kubernetes before 1.20.

    The ``opencontrail`` formula must provide the vRouter. OpenContrail's controller needs the API server's
    insecure port. With OpenContrail 4, the masters have no pod network.

    Example::

        kubernetes:
          common:
            version: 1.13.6
            addons:
              contrail_network_controller:
                image: registry.example.org/contrail-network-controller:1.2.0
          master:
            apiserver:
              insecure_port: 8080
            network:
              opencontrail:
                enabled: true
                version: 3.2
                cni_image: registry.example.org/contrail-cni:1.2.0
                private_ip_range: 10.150.0.0/16
                config:
                  api: {host: 192.0.2.20}
    """

    enabled = Key(t.boolean, "If this is true, OpenContrail is a pod network.", False)
    version = Key(_version, "The cluster runs this version of OpenContrail.", "3.0")
    config = Group(Config)
    cni_image = Key(t.image, "With OpenContrail 3, the CNI plugin is copied out of this image.")
    port = Key(
        t.port,
        "With OpenContrail 3, the controller reaches the configuration API on this port. The default is "
        "config:api:port.",
    )
    private_ip_range = Key(t.cidr, "With OpenContrail 3, pods get addresses in this range.")
    public_ip_range = Key(t.cidr, "With OpenContrail 3, public addresses come from this range.")
    public_network = Key(
        t.line,
        "With OpenContrail 3, public addresses belong to this network.",
        "default-domain:default-project:Public",
    )
    default_domain = Key(
        t.line, "With OpenContrail 3, networks are created in this domain.", "default-domain"
    )
    default_project = Key(
        t.line, "With OpenContrail 3, networks are created in this project.", "default-domain:default-project"
    )
    cluster_service = Key(
        t.line, "With OpenContrail 3, all pods can reach this network.", "kube-system/default"
    )
    network_label = Key(
        t.line, "With OpenContrail 3, this label names the network that a pod is in.", "opencontrail.org/name"
    )
    service_label = Key(
        t.line, "With OpenContrail 3, this label names a network that a pod uses.", "opencontrail.org/uses"
    )
    pod_subnets = Key(t.cidr, "With OpenContrail 4, pods get addresses in this range.", "10.32.0.0/12")
    cluster_name = Key(t.line, "OpenContrail 4 knows the cluster by this name.")
    cluster_project = Key(
        _qualified_name,
        "With OpenContrail 4, all pods go in this project, given by the keys domain and project.",
        {},
    )
    cluster_network = Key(
        _qualified_name,
        "With OpenContrail 4, all pods go in this network, given by the keys domain, project and name.",
        {},
    )
    cluster_domain = Key(
        t.line, "With OpenContrail 4, the cluster belongs to this OpenContrail domain.", "default-domain"
    )
    cluster_owner = Key(t.line, "OpenContrail 4 records this as the owner of the cluster's objects.", "k8s")
    service_name = Key(
        t.line, "OpenContrail 4 expects the API server's Service to have this name.", "kubernetes"
    )
    public_pool = Key(
        _qualified_name,
        "With OpenContrail 4, public addresses come from this pool, given by the keys domain, project, "
        "network and name.",
        {},
    )
    nested_mode = Key(
        t.boolean, "Set this to true if the nodes are virtual machines on the same OpenContrail 4.", False
    )
    identity = Group(Identity)
    message_queue = Group(MessageQueue)
    database = Group(Database)
    collector = Group(Collector)

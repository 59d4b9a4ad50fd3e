"""Pillar keys of the pod networks."""

from __future__ import annotations

import ast
import re
from typing import Any, Mapping

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key, ListOf, MapOf, Section, Unread
from _k8s_formula.pillar.schema.addons import PublishedManifest, Resources, ResourcesGroup, Toleration

_interface = t.pattern("interface", r"[A-Za-z0-9][-A-Za-z0-9_.]{0,14}", "must be a network interface's name")
_plugin = t.pattern("plugin", r"[A-Za-z0-9][-A-Za-z0-9_.]*", "must be the name of a CNI plugin")
# These two stand in a unit's command line, inside options that have no quoting.
_PATH = r"/[-A-Za-z0-9_./]*"
_path = t.pattern("path", _PATH, "must be an absolute path of letters, digits and - _ .")
_volume = t.pattern("volume", rf"{_PATH}:{_PATH}(:r[ow])?", "must be /on/host:/in/container, or with :ro")


def mtu(value: Any) -> int:
    if not 576 <= t.integer(value) <= 65535:
        raise Invalid("must be from 576 to 65535")
    return t.integer(value)


def as_number(value: Any) -> int:
    if not 1 <= t.integer(value) < 2**32:
        raise Invalid("must be an AS number from 1 to 4294967295")
    return t.integer(value)


def contrail_version(value: Any) -> str:
    """Models give it as a number, and no release has a minor that YAML would change."""
    found = re.fullmatch(r"v?([34])(?:\.([0-9]))?(?:\.[0-9]+)*", str(value).strip().lower())
    if not found:
        raise Invalid("must be a release of OpenContrail 3 or 4, such as 4.1")
    return f"{found[1]}.{found[2] or 0}"


def contrail_name(value: Any) -> dict[str, str]:
    """A map of domain, project and so on, or the same as the text of a Python dictionary."""
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, TypeError):
            value = None
    if not isinstance(value, Mapping):
        raise Invalid("must be a map with keys such as domain, project and name")
    return {t.line(name): t.line(item) for name, item in value.items()}


def password(value: Any) -> str:
    if re.search(r"^\s|\s$|\s;", t.credential(value)):
        raise Invalid("would be cut short by OpenContrail: it has space at an end, or before a semicolon")
    return t.line(value)


class Bridge(Section):
    enabled = Key(t.boolean, "Routed bridges on one L2 segment; on unless another network is.")
    mtu = Key(mtu, "MTU of the pods' interfaces.")


class NoNetwork(Section):
    enabled = Key(t.boolean, "True installs no network, so that you can bring your own.", False)


class CalicoEtcdMembers(Section):
    host = Key(t.host, "Its address.", required=True)
    port = Key(t.port, "Its port.")
    name = Unread()


class CalicoEtcdSsl(Section):
    enabled = Key(t.boolean, "Whether the members use TLS.", False)
    ca_file = Key(_path, "Their CA, on every node.", "/var/lib/etcd/ca.pem")
    cert_file = Key(_path, "Client certificate.", "/var/lib/etcd/etcd-client.crt")
    key_file = Key(_path, "Its key.", "/var/lib/etcd/etcd-client.key")


class CalicoEtcd(Section):
    members = ListOf(
        Group(CalicoEtcdMembers), "Calico's etcd. Without any, it uses the Kubernetes datastore."
    )
    ssl = Group(CalicoEtcdSsl)


class CalicoPolicy(Section):
    enabled = Key(t.boolean, "Enforce NetworkPolicy: off on etcd unless set, else always on.")


class CalicoPrometheus(Section):
    enabled = Key(t.boolean, "Whether Felix serves metrics.", False)
    address = Key(t.address, "Address for them; by default all.")
    port = Key(t.port, "Port for them.", 9091)


class Calico(Section):
    enabled = Key(t.boolean, "Whether Calico is a network.", False)
    image = Key(t.image, "Image of calico-node.")
    cni_image = Key(t.image, "Image with the CNI plugins.")
    calicoctl_image = Key(t.image, "Image with calicoctl.")
    kube_controllers_image = Key(t.image, "Image of the controllers.")
    calicoctl_source = Key(t.url, "Address of calicoctl, in place of calicoctl_image.")
    calicoctl_source_hash = Key(t.checksum, "Its digest; by default read from <address>.sha256.")
    birdcl_source = Key(t.url, "Address of birdcl, in place of the one in image.")
    birdcl_source_hash = Key(t.checksum, "Its digest; by default read from <address>.sha256.")
    cni_source = Key(t.url, "Address of the calico plugin, in place of cni_image; etcd datastore only.")
    cni_source_hash = Key(t.checksum, "Its digest; by default read from <address>.sha256.")
    cni_ipam_source = Key(t.url, "Address of the calico-ipam plugin, likewise.")
    cni_ipam_source_hash = Key(t.checksum, "Its digest; by default read from <address>.sha256.")
    manifest = Group(PublishedManifest)
    resources = ResourcesGroup(Resources)
    node_selector = MapOf(Key(t.label_value, "A label that its nodes must have.", ""), names=t.label_key)
    tolerations = ListOf(Group(Toleration))
    etcd = Group(CalicoEtcd)
    policy = Group(CalicoPolicy)
    prometheus = Group(CalicoPrometheus)
    as_number = Key(as_number, "AS number of the nodes.", 64512, key="as")
    mtu = Key(mtu, "MTU of the pods' interfaces.")
    log_level = Key(t.one_of("DEBUG", "INFO", "WARNING", "ERROR", "FATAL"), "Log level.", "INFO")
    network_backend = Key(t.one_of("bird", "gobgp", "vxlan", "none"), "How routes spread.", "bird")
    no_default_pools = Key(t.boolean, "True leaves the address pools to you.", False)
    libnetwork_enabled = Key(t.boolean, "Whether Calico also serves Docker's own networks.", False)
    systemd = Key(t.boolean, "On etcd, false leaves running calico-node to you.", True)


class Flannel(Section):
    enabled = Key(t.boolean, "Whether flannel is a network.", False)
    private_ip_range = Key(t.cidrs, "Range of its pod addresses; by default pod_addresses.")
    backend = Key(t.one_of("vxlan", "host-gw", "wireguard"), "How packets travel.", "vxlan")
    cni_image = Key(t.image, "Image with the flannel plugin, which CNI plugins 1.0 dropped.")
    flanneld_options = MapOf(Key(t.flag_value, "Flag of flanneld."), names=t.flag_name)


class OpenContrailConfigApi(Section):
    host = Key(t.host, "Address of its configuration API.")
    port = Key(t.port, "Its port.", 8082)


class OpenContrailConfig(Section):
    api = Group(OpenContrailConfigApi)


class OpenContrailIdentity(Section):
    auth_user = Key(t.line, "Keystone user.", "admin")
    auth_password = Key(password, "Its password.", secret=True)
    auth_tenant = Key(t.line, "Its project.", "admin")
    auth_token_url = Key(t.url, "Address of Keystone's tokens.")


class OpenContrailMessageQueue(Section):
    host = Key(t.words, "Addresses of RabbitMQ.")
    port = Key(t.port, "Its port.", 5672)
    user = Key(t.line, "User.", "guest")
    password = Key(password, "Its password.", "guest", secret=True)
    vhost = Key(t.line, "Virtual host.", "/")
    ha_mode = Key(t.boolean, "Whether queues are mirrored.", False)
    use_ssl = Key(t.boolean, "Whether it uses TLS.", False)
    ssl_version = Key(t.line, "TLS version.")
    ssl_keyfile = Key(t.path, "Client key.")
    ssl_certfile = Key(t.path, "Client certificate.")
    ssl_ca_certs = Key(t.path, "Its CA.")


class OpenContrailDatabaseMembers(Section):
    host = Key(t.host, "Its address.", required=True)
    port = Key(t.port, "Its port.", 9160)
    name = Unread()


class OpenContrailDatabase(Section):
    members = ListOf(Group(OpenContrailDatabaseMembers), "Cassandra.")
    user = Key(t.line, "User.")
    password = Key(password, "Its password.", secret=True)


class OpenContrailCollectorMembers(Section):
    host = Key(t.host, "Its address.", required=True)
    port = Key(t.port, "Its port.", 8086)
    name = Unread()


class OpenContrailCollector(Section):
    members = ListOf(Group(OpenContrailCollectorMembers), "Analytics collectors.")


class OpenContrail(Section):
    enabled = Key(t.boolean, "Whether OpenContrail is a network.", False)
    version = Key(contrail_version, "Its release.", "3.0")
    config = Group(OpenContrailConfig)
    cni_image = Key(t.image, "Release 3: image with the CNI plugin.")
    port = Key(t.port, "Release 3: the controller's port for the API; by default config:api:port.")
    private_ip_range = Key(t.cidr, "Release 3: range of pod addresses.")
    public_ip_range = Key(t.cidr, "Release 3: range of public addresses.")
    public_network = Key(t.line, "Release 3: their network.", "default-domain:default-project:Public")
    default_domain = Key(t.line, "Release 3: domain of the networks.", "default-domain")
    default_project = Key(t.line, "Release 3: their project.", "default-domain:default-project")
    cluster_service = Key(t.line, "Release 3: network that all pods reach.", "kube-system/default")
    network_label = Key(t.line, "Release 3: label that names a network.", "opencontrail.org/name")
    service_label = Key(t.line, "Release 3: label that names one in use.", "opencontrail.org/uses")
    pod_subnets = Key(t.cidr, "Release 4: range of pod addresses.", "10.32.0.0/12")
    cluster_name = Key(t.line, "Release 4: name of the cluster in OpenContrail.")
    cluster_project = Key(contrail_name, "Release 4: domain and project for all pods.", {})
    cluster_network = Key(contrail_name, "Release 4: domain, project and name of their network.", {})
    cluster_domain = Key(t.line, "Release 4: domain of the cluster.", "default-domain")
    cluster_owner = Key(t.line, "Release 4: owner of its objects.", "k8s")
    service_name = Key(t.line, "Release 4: name of the API's Service.", "kubernetes")
    public_pool = Key(contrail_name, "Release 4: domain, project, network and name of a pool.", {})
    nested_mode = Key(t.boolean, "Release 4: whether the nodes are guests of the same OpenContrail.", False)
    identity = Group(OpenContrailIdentity)
    message_queue = Group(OpenContrailMessageQueue)
    database = Group(OpenContrailDatabase)
    collector = Group(OpenContrailCollector)


class Sriov(Section):
    enabled = Key(t.boolean, "Whether SR-IOV is a network.", False)
    source = Key(t.url, "Address of the sriov plugin.")
    source_hash = Key(t.checksum, "Its digest; by default read from <address>.sha256.")
    interface = Key(_interface, "The physical function.")
    subnet = Key(t.cidr, "Range of this node's pod addresses.")
    gateway = Key(t.address, "Their gateway.")


class Genie(Section):
    enabled = Key(t.boolean, "Whether CNI-Genie lets pods choose networks, by the annotation cni.", False)
    source = Key(t.url, "Address of the genie plugin.")
    source_hash = Key(t.checksum, "Its digest; by default read from <address>.sha256.")
    image = Key(t.image, "Image with that plugin, where source is unset.")
    default_plugin = Key(t.words, "Networks of a pod that names none; by default the first.")


class MultusDelegates(Section):
    name = Key(t.dns_name, "Name that pods ask for.", required=True)
    namespace = Key(t.dns_label, "Its namespace.", "default")
    type = Key(_plugin, "CNI plugin, such as bridge, macvlan or sriov.", required=True)
    phy_interface = Key(_interface, "The node's interface or bridge.")
    resource_name = Key(t.label_key, "Device plugin resource; for sriov, named after the interface.")
    ipam = Key(t.mapping, "Its address management.", {})
    configuration = Key(t.mapping, "Merged into its CNI configuration.", {})


class Multus(Section):
    enabled = Key(t.boolean, "Whether Multus gives pods further networks.", False)
    delegates = ListOf(Group(MultusDelegates), "Further networks, as NetworkAttachmentDefinitions.")


class Network(Section):
    pod_addresses = Key(
        t.cidrs, "Range of pod addresses; by default the network's, or 10.244.0.0/16.", cluster_wide=True
    )
    bridge = Group(Bridge)
    none = Group(NoNetwork)
    calico = Group(Calico)
    flannel = Group(Flannel)
    opencontrail = Group(OpenContrail)
    sriov = Group(Sriov)
    genie = Group(Genie)
    multus = Group(Multus)
    volumes = ListOf(Key(_volume, "A further mount of the calico-node unit."))
    enabled = Unread("Not read: each network has its own switch.")


CALICO_POD_KEYS = ("resources", "node_selector", "tolerations")

"""Declares the pillar keys of the pod networks. Those of OpenContrail are in opencontrail.py."""

from __future__ import annotations

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, MapOf, Section, Unread
from _k8s_formula.pillar.schema.addons import PublishedManifest, Resources, ResourcesGroup, Toleration
from _k8s_formula.pillar.schema.opencontrail import OpenContrail

_interface = t.pattern(r"[A-Za-z0-9][-A-Za-z0-9_.]{0,14}", "must be the name of a network interface")
_plugin = t.pattern(r"[A-Za-z0-9][-A-Za-z0-9_.]*", "must be the name of a CNI plugin")
# Paths and volumes go into the command line of the calico-node unit, inside options that cannot be quoted.
_PATH = r"/[-A-Za-z0-9_./]*"
_path = t.pattern(_PATH, "must be an absolute path of letters, digits and - _ .")
_volume = t.pattern(
    rf"{_PATH}:{_PATH}(:r[ow])?",
    "must be a mount such as /on/host:/in/container, with an optional :ro or :rw",
)
_mtu = t.between(576, 65535)


def _hash_of(source: str) -> Key[str | None]:
    """Declare the checksum of the download that the key `source` names."""
    return Key(
        t.checksum,
        f"The file at {source} must have this checksum. The default is read from that URL plus .sha256.",
    )


class Bridge(Section):
    """Each node puts its pods on a Linux bridge, and has a route to the pods of every other node.

    This is the default network. It needs no image, but all nodes must be on one layer 2 segment.

    Example::

        kubernetes:
          master:
            network:
              bridge:
                mtu: 1450
    """

    enabled = Key(
        t.boolean,
        "If this is true, the bridge is a pod network. The default is true unless another network is "
        "enabled.",
    )
    mtu = Key(_mtu, "The pods' interfaces have this MTU.")


class NoNetwork(Section):
    """The formula can install no pod network at all, so that you can install your own.

    Each node gets a range for its pods, in ``spec.podCIDRs``, only if you also set ``pod_addresses``.

    Example::

        kubernetes:
          master:
            network:
              none:
                enabled: true
    """

    enabled = Key(t.boolean, "If this is true, the formula installs no pod network.", False)


class CalicoEtcdMember(Section):
    host = Key(t.host, "The etcd member has this address.", required=True)
    port = Key(
        t.port, "The etcd member serves clients on this port. The default is 2379, but 4001 in an MCP model."
    )
    name = Unread()


class CalicoEtcdSsl(Section):
    enabled = Key(t.boolean, "If this is true, Calico connects to etcd with TLS.", False)
    ca_file = Key(_path, "This file, on every node, holds etcd's CA certificate.", "/var/lib/etcd/ca.pem")
    cert_file = Key(_path, "This file holds Calico's client certificate.", "/var/lib/etcd/etcd-client.crt")
    key_file = Key(_path, "This file holds Calico's private key.", "/var/lib/etcd/etcd-client.key")


class CalicoEtcd(Section):
    members = ListOf(
        Group(CalicoEtcdMember),
        "Calico keeps its data in the etcd that has these members. If there is none, it uses the Kubernetes "
        "datastore.",
    )
    ssl = Group(CalicoEtcdSsl)


class CalicoPolicy(Section):
    enabled = Key(
        t.boolean,
        "With the etcd datastore, Calico enforces NetworkPolicy if this is true, which is the default "
        "outside MCP models. With the Kubernetes datastore, it always does.",
    )


class CalicoPrometheus(Section):
    enabled = Key(t.boolean, "If this is true, Felix, which is Calico's agent, serves metrics.", False)
    address = Key(
        t.address,
        "With the etcd datastore, the metrics are served on this address. By default, they are served on "
        "all addresses.",
    )
    port = Key(t.port, "The metrics are served on this port.", 9091)


class Calico(Section):
    """Calico routes the traffic of pods, and can enforce NetworkPolicy.

    By default, it uses the Kubernetes datastore and is deployed from its publisher's manifest, which needs
    Kubernetes 1.21 or later. With ``etcd:members``, it uses the etcd datastore and runs as the systemd unit
    calico-node, as it does in MCP. The keys ``resources``, ``node_selector`` and ``tolerations`` apply to
    Calico's pods, and not to that unit.

    Example::

        kubernetes:
          master:
            network:
              pod_addresses: 10.244.0.0/16
              calico:
                enabled: true
                network_backend: vxlan
                mtu: 1450
    """

    enabled = Key(t.boolean, "If this is true, Calico is a pod network.", False)
    image = Key(t.image, "calico-node runs this image.")
    cni_image = Key(t.image, "Calico's CNI plugins come from this image.")
    calicoctl_image = Key(t.image, "calicoctl is copied out of this image.")
    kube_controllers_image = Key(t.image, "Calico's controllers run this image.")
    calicoctl_source = Key(
        t.url, "calicoctl is downloaded from this URL, instead of copied from calicoctl_image."
    )
    calicoctl_source_hash = _hash_of("calicoctl_source")
    birdcl_source = Key(
        t.url, "birdcl is downloaded from this URL, instead of copied from calico-node's image."
    )
    birdcl_source_hash = _hash_of("birdcl_source")
    cni_source = Key(
        t.url,
        "With the etcd datastore, the calico plugin is downloaded from this URL, instead of copied from "
        "cni_image.",
    )
    cni_source_hash = _hash_of("cni_source")
    cni_ipam_source = Key(
        t.url,
        "With the etcd datastore, the calico-ipam plugin is downloaded from this URL, instead of copied "
        "from cni_image.",
    )
    cni_ipam_source_hash = _hash_of("cni_ipam_source")
    manifest = Group(PublishedManifest)
    resources = ResourcesGroup(Resources)
    node_selector = MapOf(
        Key(t.label_value, "Calico's pods run only on nodes that have this label.", ""), names=t.label_key
    )
    tolerations = ListOf(Group(Toleration), "Calico's pods get these tolerations.")
    etcd = Group(CalicoEtcd)
    policy = Group(CalicoPolicy)
    prometheus = Group(CalicoPrometheus)
    as_number = Key(t.as_number, "The nodes have this AS number in BGP.", 64512, key="as")
    mtu = Key(_mtu, "The pods' interfaces have this MTU.")
    log_level = Key(
        t.one_of("DEBUG", "INFO", "WARNING", "ERROR", "FATAL"),
        "Calico logs messages of this level and above.",
        "INFO",
    )
    network_backend = Key(
        t.one_of("bird", "gobgp", "vxlan", "none"),
        "Calico routes between nodes with this backend. Both bird and gobgp use BGP.",
        "bird",
    )
    no_default_pools = Key(
        t.boolean, "If this is true, Calico creates no IP pool, and you create your own.", False
    )
    libnetwork_enabled = Key(t.boolean, "If this is true, Calico also serves Docker's own networks.", False)
    systemd = Key(
        t.boolean, "With the etcd datastore, set this to false if you run calico-node yourself.", True
    )


class Flannel(Section):
    """flannel gives each node a part of the pod range, and carries the pods' traffic between nodes.

    The image of its pods is set under ``common:addons:flannel``.

    Example::

        kubernetes:
          master:
            network:
              flannel:
                enabled: true
                private_ip_range: 10.20.0.0/16
                flanneld_options:
                  iface: eth1
    """

    enabled = Key(t.boolean, "If this is true, flannel is a pod network.", False)
    private_ip_range = Key(t.cidrs, "Pods get addresses in this range. The default is pod_addresses.")
    backend = Key(
        t.one_of("vxlan", "host-gw", "wireguard"), "Packets travel between nodes with this backend.", "vxlan"
    )
    cni_image = Key(
        t.image,
        "The flannel plugin is copied out of this image. The reference CNI plugins include it only before "
        "their version 1.0.",
    )
    flanneld_options = MapOf(Key(t.flag_value, "flanneld gets this command-line flag."), names=t.flag_name)


class Sriov(Section):
    """With SR-IOV, each pod gets a virtual function of one of the node's network interfaces.

    ``interface``, ``subnet`` and ``gateway`` are for the sriov plugin up to its version 1.0. Configure a
    later one under ``multus:delegates``.

    Example::

        kubernetes:
          common:
            version: 1.13.6
          master:
            network:
              sriov:
                enabled: true
                source: https://mirror.example.org/sriov
                interface: eth2
                subnet: 10.55.0.0/24
                gateway: 10.55.0.1
    """

    enabled = Key(t.boolean, "If this is true, SR-IOV is a pod network.", False)
    source = Key(
        t.url,
        "The sriov plugin is downloaded from this URL. If it is unset, you install the plugin yourself.",
    )
    source_hash = _hash_of("source")
    interface = Key(_interface, "Pods get virtual functions of this physical interface.")
    subnet = Key(t.cidr, "The pods of this node get addresses in this range.")
    gateway = Key(t.address, "The pods use this address in the subnet as their gateway.")


class Genie(Section):
    """CNI-Genie lets a pod choose among the enabled networks, with an annotation such as ``cni: flannel``.

    The project is archived, and Multus is its successor.

    Example::

        kubernetes:
          common:
            version: 1.13.6
          master:
            network:
              calico:
                enabled: true
                etcd:
                  members: [{host: 192.0.2.11}]
              flannel: {enabled: true, private_ip_range: 10.20.0.0/16}
              genie:
                enabled: true
                source: https://mirror.example.org/genie
                default_plugin: flannel
    """

    enabled = Key(t.boolean, "If this is true, the node gets CNI-Genie.", False)
    source = Key(t.url, "The genie plugin is downloaded from this URL.")
    source_hash = _hash_of("source")
    image = Key(t.image, "If source is unset, the genie plugin is copied out of this image.")
    default_plugin = Key(
        t.words, "A pod without the annotation gets these networks. The default is the first enabled network."
    )


class MultusDelegate(Section):
    name = Key(t.dns_name, "Pods request the network by this name.", required=True)
    namespace = Key(t.dns_label, "The NetworkAttachmentDefinition goes in this namespace.", "default")
    type = Key(
        _plugin, "This CNI plugin, such as bridge, macvlan or sriov, sets the network up.", required=True
    )
    phy_interface = Key(_interface, "The network uses this interface or bridge of the node.")
    resource_name = Key(
        t.label_key,
        "The network's devices come from this device plugin resource. For sriov, the default is "
        "intel.com/intel_sriov_netdevice_<phy_interface>.",
    )
    ipam = Key(t.mapping, "This is the ipam section of the network's CNI configuration.", {})
    configuration = Key(t.mapping, "These fields are merged into the network's CNI configuration.", {})


class Multus(Section):
    """Multus gives a pod further networks, which it names in the annotation ``k8s.v1.cni.cncf.io/networks``.

    It needs Kubernetes 1.21 or later. Its image and manifest are set under ``common:addons:multus``.

    Example::

        kubernetes:
          master:
            network:
              multus:
                enabled: true
                delegates:
                  - name: storage
                    type: macvlan
                    phy_interface: eth1
                    ipam: {type: host-local, subnet: 10.60.0.0/24}
    """

    enabled = Key(t.boolean, "If this is true, the cluster gets Multus.", False)
    delegates = ListOf(
        Group(MultusDelegate), "Pods can request these networks. Each becomes a NetworkAttachmentDefinition."
    )


class Network(Section):
    """The pod network gives pods their addresses and connects them. Choose the same one on all nodes.

    To run several networks, also enable Multus or CNI-Genie. A pod's default network is then the first that
    is enabled among Calico, bridge, OpenContrail, flannel and SR-IOV.

    Example::

        kubernetes:
          master:
            network:
              pod_addresses: [10.32.0.0/16]
    """

    pod_addresses = Key(
        t.cidrs,
        "Pods get addresses in this range. The default is the enabled network's own range, or else "
        "10.244.0.0/16.",
        cluster_wide=True,
    )
    bridge = Group(Bridge)
    none = Group(NoNetwork)
    calico = Group(Calico)
    flannel = Group(Flannel)
    opencontrail = Group(OpenContrail)
    sriov = Group(Sriov)
    genie = Group(Genie)
    multus = Group(Multus)
    volumes = ListOf(Key(_volume, "The container of the calico-node unit also has these mounts."))
    enabled = Unread("Each network has an enabled key of its own.")


CALICO_POD_KEYS = ("resources", "node_selector", "tolerations")

"""Declares the pillar keys that addons share, and those that code outside an addon's own file reads.

All other keys of an addon are in its file below addons/. Where a class here holds a few keys of an
addon, that file has a subclass with the rest, and addons/catalog.py puts the subclass in its place.
"""

from __future__ import annotations

from typing import Any

from _k8s_formula.api import object_data
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, MapOf, Section, Unread
from _k8s_formula.pillar.findings import Findings

service_type = t.one_of("ClusterIP", "NodePort", "LoadBalancer")


@t.described("an amount such as 500m, 0.5 or 2Gi")
def quantity(value: Any) -> str:
    """Return an amount of CPU, memory or storage, as Kubernetes writes it."""
    cause = "must be an amount such as 500m, 0.5 or 2Gi"
    amount = t.pattern(r"([0-9]+\.?[0-9]*|\.[0-9]+)([mkMGTPE]|[KMGTPE]i)?", cause)
    return amount(t.flag_value(value))


class Resources(Section):
    requests = MapOf(
        Key(quantity, "The main container is guaranteed this much of the resource, such as cpu or memory."),
        names=t.label_key,
    )
    limits = MapOf(
        Key(quantity, "The main container may use at most this much of the resource."), names=t.label_key
    )


class ResourcesGroup(Group[Resources]):
    """Reports a request that is above its limit, because the API server refuses such a container."""

    def read(self, value: Any, key: str, findings: Findings) -> Resources:
        resources = super().read(value, key, findings)
        for name, request in resources.requests.items():
            limit = resources.limits.get(name)
            if request and limit and object_data.quantity(request) > object_data.quantity(limit):
                findings.error(f"{key}:requests:{name}", f"{request} is more than its limit, {limit}")
        return resources


class Toleration(Section):
    """The pods get this toleration in addition to those that the formula gives them."""

    key = Key(t.label_key, "The taint has this key. Leave it unset, with operator Exists, to match any key.")
    operator = Key(t.one_of("Equal", "Exists"), "Equal compares the taint's value, and Exists matches any.")
    value = Key(t.label_value, "The taint has this value.")
    effect = Key(
        t.one_of("NoSchedule", "PreferNoSchedule", "NoExecute"),
        "The taint has this effect. Leave it unset to match any effect.",
    )
    tolerationSeconds = Key(t.integer, "A pod stays this many seconds after its node gets a NoExecute taint.")


class PodSettings(Section):
    """Every addon that has pods takes these keys."""

    image = Key(t.image, "The main container runs this image. The default suits the Kubernetes release.")
    replicas = Key(t.integer, "The main workload has this many pods. A DaemonSet ignores the number.")
    resources = ResourcesGroup(Resources)
    node_selector = MapOf(
        Key(t.label_value, "The pods run only on nodes that have this label.", ""), names=t.label_key
    )
    tolerations = ListOf(Group(Toleration))
    tolerate_masters = Key(t.boolean, "The pods tolerate the masters' taint. Each addon has its own default.")
    cni = Key(t.line, "CNI-Genie attaches the pods to this network.")


class PublishedManifest(Section):
    """The masters download the addon's manifest from its publisher."""

    source = Key(t.url, "The manifest is at this URL. The default suits the Kubernetes release.")
    hash = Key(t.checksum, "The manifest must have this checksum.")


def enabled_key(addon: str) -> Key[bool]:
    """Return the key `enabled` of an addon that is off by default."""
    return Key(t.boolean, f"The formula deploys {addon}.", False)


def namespace_key(default: str = "kube-system") -> Key[str]:
    """Return the key `namespace` of an addon."""
    return Key(t.dns_label, "The addon runs in this namespace, which is created if necessary.", default)


class Dns(PodSettings):
    """Kubelets and the other DNS addons read these keys. addons/retired/kube_dns.py has the rest."""

    enabled = Key(t.boolean, "True asks for kube-dns. docs/addons.rst says when CoreDNS runs instead.")
    namespace = namespace_key()
    server = Key(
        t.address,
        "Pods send their DNS queries to this address. The default is the tenth address of the Service range.",
        cluster_wide=True,
    )
    domain = Key(t.domain, "Pods and Services have names in this domain.", "cluster.local", cluster_wide=True)


class Coredns(PodSettings):
    """The other DNS addons read these keys. addons/coredns.py has the rest."""

    enabled = Key(t.boolean, "CoreDNS is the cluster's DNS server. By default it is, unless kube-dns is.")
    namespace = namespace_key()


class ExternalDns(PodSettings):
    """CoreDNS and its etcd read these keys. addons/externaldns.py has the rest."""

    enabled = enabled_key("ExternalDNS")
    domain = Key(t.domain, "ExternalDNS manages this zone. The default is common:cluster_domain.")
    provider = Key(
        t.one_of("coredns", "aws", "google", "designate"),
        "ExternalDNS writes its records to this DNS service.",
        "coredns",
    )


class Virtlet(PodSettings):
    """The container runtime's setup reads this key. addons/retired/virtlet.py has the rest."""

    enabled = enabled_key("Virtlet on every worker")


class StorageClass(Section):
    """The takeover of an MCP cluster reads this key. addons/storageclass.py has the rest."""

    name = Key(t.domain, "The class has this name. The default is the key of the entry.")


class CloudParameters(Section):
    binary = Key(t.url, "Before 1.16, masters run the controller manager from this URL as a systemd unit.")


class CloudProvider(PodSettings):
    """A node's name depends on these keys. addons/cloudprovider.py has the rest."""

    enabled = Key(t.boolean, "Kubernetes uses a cloud provider.", False)
    provider = Key(
        t.dns_label,
        "The cluster runs in this cloud. Except for openstack, the formula only sets the cloud flags.",
        "openstack",
    )
    params = Group(CloudParameters)


class HelmProgram(Section):
    version = Key(t.exact_version, "The formula installs this version of the helm command.")
    source = Key(t.url, "Helm's archive is at this URL. The default is the official release.")
    hash = Key(t.checksum, "The archive must have this checksum. The default is the published one.")


class HelmAddon(PodSettings):
    """Masters can get the helm command. With Helm 2, the cluster also gets Tiller, which is Helm's server.

    Example::

        kubernetes:
          common:
            addons:
              helm:
                enabled: true
                client:
                  version: 3.22.1
    """

    enabled = Key(t.boolean, "Masters get the helm command, and with Helm 2 the cluster gets Tiller.", False)
    namespace = namespace_key()
    tiller_image = Key(t.image, "Tiller runs this image.")
    client = Group(HelmProgram)


class FlannelAddon(PodSettings):
    """These keys set the image, size and placement of flannel's pods."""

    enabled = Unread("The key network:flannel:enabled decides whether flannel is deployed.")


class MultusAddon(PodSettings):
    """Multus attaches a pod to several networks. The key network:multus:enabled also turns it on."""

    enabled = enabled_key("Multus")
    namespace = namespace_key()
    manifest = Group(PublishedManifest)


class ContrailNetworkController(PodSettings):
    """This controller connects Kubernetes to OpenContrail 3."""

    enabled = enabled_key("the controller")
    namespace = namespace_key()


class OpenContrailService(Section):
    image = Key(t.image, "The service runs this image.")


class OpenContrailImages(Section):
    """The services of OpenContrail 4 run as pods if you give their images."""

    controller = Group(OpenContrailService)
    analytics = Group(OpenContrailService)
    analyticsdb = Group(OpenContrailService)
    kube_manager = Group(OpenContrailService)


class Contrail(Section):
    """The services of OpenContrail 4 have a RabbitMQ of their own."""

    rabbitmq_version = Key(t.flag_value, "OpenContrail uses this version of RabbitMQ.")
    rabbitmq_erlang_cookie = Key(
        t.credential,
        "The RabbitMQ servers share this secret. By default a master keeps the one that it has, "
        "and a new one derives it from the key that signs service account tokens.",
        secret=True,
    )


class Addons(Section):
    """Addons are programs that run in the cluster itself. Only CoreDNS is deployed by default.

    Example::

        kubernetes:
          common:
            addons:
              metrics-server:
                enabled: true
                replicas: 2
                resources:
                  limits: {memory: 256Mi}
                node_selector: {zone: core}
                tolerations:
                  - {key: dedicated, value: infra, effect: NoSchedule}
    """

    dns = Group(Dns)
    coredns = Group(Coredns)
    externaldns = Group(ExternalDns)
    virtlet = Group(Virtlet)
    storageclass = MapOf(Group(StorageClass), names=t.line)
    helm = Group(HelmAddon)
    flannel = Group(FlannelAddon)
    multus = Group(MultusAddon)
    contrail_network_controller = Group(ContrailNetworkController)
    opencontrail = Group(OpenContrailImages)
    contrail = Group(Contrail)
    logging = Unread("To create the token, set master:token:logging.")
    monitoring = Unread("To create the token, set master:token:monitoring.")

"""Pillar keys of the addons."""

from __future__ import annotations

import ipaddress
from typing import Any

from _k8s_formula.api import object_data
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Findings, Group, Invalid, Key, ListOf, MapOf, Section, Unread


def quantity(value: Any) -> str:
    """An amount such as 500m or 2Gi."""
    cause = "must be an amount such as 500m, 0.5 or 2Gi"
    return t.pattern("quantity", r"([0-9]+\.?[0-9]*|\.[0-9]+)([mkMGTPE]|[KMGTPE]i)?", cause)(
        t.flag_value(value)
    )


class ResourcesGroup(Group["Resources"]):
    """The API server refuses a container that requests more than its limit."""

    def read(self, value: Any, key: str, findings: Findings) -> Any:
        resources: Any = super().read(value, key, findings)
        for name, request in resources.requests.items():
            limit = resources.limits.get(name)
            if request and limit and object_data.quantity(request) > object_data.quantity(limit):
                findings.error(f"{key}:requests:{name}", f"{request} is more than its limit, {limit}")
        return resources


def address_pool(value: Any) -> list[str]:
    """Ranges, each a CIDR or first-last."""
    pools = []
    for word in t.words([t.line(item).replace(" - ", "-") for item in t.listed(value)]):
        if "-" not in word:
            pools.append(t.cidr(word) if "/" in word else str(ipaddress.ip_network(t.address(word))))
            continue
        first, last = (ipaddress.ip_address(t.address(end)) for end in word.split("-", 1))
        if first.version != last.version or int(first) > int(last):
            raise Invalid("must run from a lower to a higher address of one family")
        pools.append(f"{first}-{last}")
    return pools


def _as_number(value: Any) -> int:
    if not 1 <= t.integer(value) < 2**32:
        raise Invalid("must be from 1 to 4294967295")
    return t.integer(value)


def _variables(example: str) -> MapOf[str, str | None]:
    value = Key(t.line_or_switch, f"A variable such as {example}.", secret=True)
    return MapOf(value, names=_variable, kinds={"(?i).*(password|secret|token|key).*": t.credential})


_variable = t.pattern("name", "[A-Za-z_][A-Za-z0-9_]*", "must be the name of an environment variable")
_backend = t.pattern(
    "backend", r"[-a-z0-9]+/[-a-z0-9]+:[-a-z0-9]+(:(PROXY)?){0,2}", "must be ns/service:port"
)
_service_type = t.one_of("ClusterIP", "NodePort", "LoadBalancer")


class Resources(Section):
    requests = MapOf(Key(quantity, "What its main container is sure to get."), names=t.label_key)
    limits = MapOf(Key(quantity, "The most that its main container may use."), names=t.label_key)


class Toleration(Section):
    """A further toleration."""

    key = Key(t.label_key, "Key of the taint; unset, with operator Exists, means any.")
    operator = Key(t.one_of("Equal", "Exists"), "Equal, or Exists for any value.")
    value = Key(t.label_value, "Value of the taint.")
    effect = Key(t.one_of("NoSchedule", "PreferNoSchedule", "NoExecute"), "Its effect; unset means any.")
    tolerationSeconds = Key(t.integer, "How long a pod stays once a NoExecute taint is set.")


class PodSettings(Section):
    image = Key(t.image, "Image of its main container; by default one that fits the release.")
    replicas = Key(t.integer, "Number of its pods, unless there is one on every node.")
    resources = ResourcesGroup(Resources)
    node_selector = MapOf(Key(t.label_value, "A label that its nodes must have.", ""), names=t.label_key)
    tolerations = ListOf(Group(Toleration))
    tolerate_masters = Key(t.boolean, "Whether it tolerates the master taint; by default the addon decides.")
    cni = Key(t.line, "Network that CNI-Genie gives its pods.")


class DnsAutoscaler(PodSettings):
    enabled = Key(t.boolean, "Whether the number of DNS pods follows the cluster's size.", False)
    poll_period_seconds = Key(t.integer, "How often it looks.", 10, key="poll-period-seconds")


class Dns(PodSettings):
    enabled = Key(t.boolean, "Asks for kube-dns; the addons page says when CoreDNS runs instead.")
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")
    server = Key(t.address, "Cluster DNS address; by default the tenth service address.", cluster_wide=True)
    domain = Key(t.domain, "DNS domain of pods and Services.", "cluster.local", cluster_wide=True)
    kubedns_image = Key(t.image, "Image of kube-dns.")
    dnsmasq_image = Key(t.image, "Image of its dnsmasq.")
    sidecar_image = Key(t.image, "Image of its health sidecar.")
    dnsmasq = MapOf(
        Key(t.flag_value, "An option of dnsmasq. An empty value writes the option alone."), names=t.flag_name
    )
    autoscaler = Group(DnsAutoscaler)


class CorednsEtcd(Section):
    enabled = Key(t.boolean, "An etcd for DNS records; on when ExternalDNS writes to CoreDNS.")
    client_address = Key(t.address, "Its Service's address; by default the fifteenth.")
    image = Key(t.image, "Image of etcd, which then runs without the operator.")
    resources = ResourcesGroup(Resources)
    storage_class = Key(t.dns_name, "Class of its volume claim; unset, it uses host_path.")
    size = Key(quantity, "Size of that claim.", "1Gi")
    host_path = Key(t.path, "Its data on the node.", "/var/lib/coredns-etcd")
    operator_image = Key(t.image, "Image of etcd-operator, before 1.16.")
    base_image = Key(t.image, "The operator's etcd image, without a tag.", "quay.io/coreos/etcd")
    version = Key(t.version, "The operator's etcd release.", "3.3.12")


class Coredns(PodSettings):
    enabled = Key(t.boolean, "Whether CoreDNS is the cluster's DNS; on unless kube-dns is.")
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")
    server = Key(t.address, "Must agree with dns:server, which the kubelets use.")
    domain = Key(t.domain, "A domain that it serves besides dns:domain.")
    etcd = Group(CorednsEtcd)


class ExternaldnsGoogleOptions(Section):
    project = Key(t.line, "Google Cloud project of the zone.")
    key = Key(t.credential, "A service account's key, as JSON text.", secret=True)


class Externaldns(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")
    domain = Key(t.domain, "The zone that it manages; by default common:cluster_domain.")
    provider = Key(t.one_of("coredns", "aws", "google", "designate"), "Where it writes.", "coredns")
    policy = Key(t.one_of("sync", "upsert-only"), "Whether it also deletes its records.", "sync")
    owner = Key(t.line, "Marks the records of this cluster in a shared zone; MCP's is my-identifier.")
    internal_services = Key(t.boolean, "Whether it publishes ClusterIP Services; on in an MCP model.")
    aws_options = _variables("AWS_ACCESS_KEY_ID")
    designate_os_options = _variables("OS_AUTH_URL")
    google_options = Group(ExternaldnsGoogleOptions)
    webhook_image = Key(t.image, "Image of the Designate webhook, which ExternalDNS needs from 0.17 on.")


class PublishedManifest(Section):
    source = Key(t.url, "Address of the publisher's manifest; by default one that fits the release.")
    hash = Key(t.checksum, "Its digest.")


class MetallbPeers(Section):
    peer_address = Key(t.address, "Address of a BGP router.", required=True, key="peer-address")
    peer_asn = Key(_as_number, "Its AS number.", 64512, key="peer-asn")
    my_asn = Key(_as_number, "The cluster's AS number.", 64512, key="my-asn")


class Metallb(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "metallb-system")
    manifest = Group(PublishedManifest)
    addresses = Key(address_pool, "Addresses to hand out: CIDRs or first-last ranges.", [])
    protocol = Key(t.one_of("layer2", "bgp"), "How they are announced.", "layer2")
    peers = ListOf(Group(MetallbPeers))
    controller_image = Key(t.image, "Image of the controller.")
    speaker_image = Key(t.image, "Image of the speaker.")


class IngressNginx(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "ingress-nginx")
    controller_image = Key(t.image, "Another name for image.")
    controller_replicas = Key(t.integer, "Another name for replicas.", 1)
    defaultbackend_image = Key(t.image, "Image of a server for requests that match no Ingress.")
    service_type = Key(_service_type, "Type of its Service.", "LoadBalancer")
    externalTrafficPolicy = Key(t.one_of("Local", "Cluster"), "Policy of that Service.", "Local")
    tcp_data = MapOf(Key(_backend, "Where this TCP port leads.", required=True), names=t.port)
    udp_data = MapOf(Key(_backend, "Where this UDP port leads.", required=True), names=t.port)
    tcp_ports = ListOf(Key(t.port, "A TCP port to publish; by default those of tcp_data."))
    udp_ports = ListOf(Key(t.port, "A UDP port to publish; by default those of udp_data."))


class Virtlet(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")
    criproxy_version = Key(t.exact_version, "Release of criproxy.", "0.14.0")
    criproxy_source = Key(t.checksum, "Digest of that program, despite the name.")
    criproxy_url = Key(t.url, "Its address; by default the official release.")
    use_apparmor = Key(t.boolean, "Whether AppArmor confines Virtlet's containers.", False)


class Kubevirt(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "kubevirt")
    manifest = Group(PublishedManifest)
    emulation = Key(t.boolean, "Whether machines may run without KVM, slowly.", False)
    operator_only = Key(t.boolean, "True lets the operator remove KubeVirt, before you disable it.", False)


class Dashboard(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")
    target_port = Key(t.port, "Port of its Service: 443, or 80 for Headlamp.")
    service_type = Key(_service_type, "Its type: ClusterIP, or LoadBalancer in MCP with OpenContrail.")
    public_ip = Key(t.address, "An external address of that Service.")


class HelmProgram(Section):
    version = Key(t.exact_version, "Release of the Helm client.")
    source = Key(t.url, "Address of its archive; by default the official release.")
    hash = Key(t.checksum, "Its digest; by default read from the publisher's checksum file.")


class HelmAddon(PodSettings):
    enabled = Key(t.boolean, "Whether masters get Helm, and with Helm 2 the cluster Tiller.", False)
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")
    tiller_image = Key(t.image, "Image of Tiller.")
    client = Group(HelmProgram)


class Netchecker(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "netchecker")
    port = Key(t.port, "Port of its server's Service.", 80)
    service_type = Key(_service_type, "Its type: ClusterIP, or NodePort in an MCP model.")
    interval = Key(t.integer, "Seconds between the agents' reports.", 60)
    agent_image = Key(t.image, "Image of the agents.")
    server_image = Key(t.image, "Image of the server.")
    agent_probeurls = Key(t.line, "Addresses that the agents also try, with ; between them.")


class MetricsServer(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")
    controller_image = Key(t.image, "Another name for image.")
    verify_kubelets = Key(t.boolean, "Whether it checks kubelet certificates; not under MCP's trust.")


class FlannelAddon(PodSettings):
    enabled = Unread("Not read: network:flannel:enabled decides.")


class MultusAddon(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")
    manifest = Group(PublishedManifest)


class ContrailNetworkController(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")


class OpenContrailController(Section):
    image = Key(t.image, "Image of OpenContrail's controller.")


class OpenContrailAnalytics(Section):
    image = Key(t.image, "Image of OpenContrail's analytics.")


class OpenContrailAnalyticsdb(Section):
    image = Key(t.image, "Image of OpenContrail's analyticsdb.")


class OpenContrailKubeManager(Section):
    image = Key(t.image, "Image of OpenContrail's kube_manager.")


class OpenContrailImages(Section):
    controller = Group(OpenContrailController)
    analytics = Group(OpenContrailAnalytics)
    analyticsdb = Group(OpenContrailAnalyticsdb)
    kube_manager = Group(OpenContrailKubeManager)


class Contrail(Section):
    rabbitmq_version = Key(t.flag_value, "Release of OpenContrail's RabbitMQ.")
    rabbitmq_erlang_cookie = Key(t.credential, "Its cluster secret.", secret=True)


class StorageclassSpecCapacity(Section):
    storage = Key(quantity, "nfs: its size.")


class StorageclassSpecNfs(Section):
    server = Key(t.host, "nfs: the server.")
    path = Key(t.path, "nfs: its export.")


class StorageclassSpec(Section):
    name = Key(t.domain, "nfs: the class that claims ask for; by default the name.")
    capacity = Group(StorageclassSpecCapacity)
    access_modes = ListOf(
        Key(t.one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"), "nfs: an access mode.")
    )
    reclaim_policy = Key(
        t.one_of("Recycle", "Retain", "Delete"), "nfs: Recycle wipes a released volume.", "Retain"
    )
    nfs = Group(StorageclassSpecNfs)


class Storageclass(Section):
    enabled = Key(t.boolean, "Whether the class exists.", True)
    name = Key(t.domain, "Its name; by default the entry's key.")
    default = Key(t.boolean, "Whether claims without a class get this one.", False)
    provisioner = Key(t.line, "aws-ebs, rbd, nfs, or the full name of any provisioner.")
    parameters = MapOf(Key(t.flag_value, "A parameter of the provisioner.", ""), names=t.line)
    reclaim_policy = Key(t.one_of("Delete", "Retain"), "Fate of a released volume.", "Delete")
    binding_mode = Key(t.one_of("Immediate", "WaitForFirstConsumer"), "When claims are bound.")
    type = Key(t.line, "aws-ebs: the volume type.", "gp2")
    iopspergb = Key(t.integer, "aws-ebs: operations per second and GiB.")
    zones = Key(t.words, "aws-ebs: availability zones.", [])
    monitors = Key(t.words, "rbd: Ceph monitors, as host:port.", [])
    pool = Key(t.line, "rbd: the pool.", "rbd")
    user_id = Key(t.line, "rbd: the Ceph user.", "admin")
    user_key = Key(t.credential, "rbd: its key.", secret=True)
    fstype = Key(t.line, "rbd: file system of new volumes.", "ext4")
    spec = Group(StorageclassSpec)


class Custom(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", True)
    namespace = Key(t.dns_label, "Its namespace.")
    objects = ListOf(Key(t.mapping, "An API object.", secret=True))
    source = Key(t.url, "Address of a manifest.")
    hash = Key(t.checksum, "Its digest; only a salt:// or file:// source may go without.")


class HeapsterInfluxdb(Section):
    enabled = Key(t.boolean, "True gets a warning: the formula does not deploy this.", False)
    namespace = Unread()
    image = Unread()
    cni = Unread()
    public_ip = Unread()


class Prometheus(Section):
    enabled = Key(t.boolean, "True gets a warning: the formula does not deploy this.", False)
    namespace = Unread()
    image = Unread()
    cni = Unread()
    server = Unread()


class Alertmanager(Section):
    enabled = Key(t.boolean, "True gets a warning: the formula does not deploy this.", False)
    namespace = Unread()
    image = Unread()
    cni = Unread()
    bind = Unread()
    dir = Unread()


class Fluentd(Section):
    enabled = Key(t.boolean, "True gets a warning: the formula does not deploy this.", False)
    namespace = Unread()
    image = Unread()
    cni = Unread()
    aggregator = Unread()
    logger = Unread()


class Telegraf(Section):
    enabled = Key(t.boolean, "True gets a warning: the formula does not deploy this.", False)
    namespace = Unread()
    image = Unread()
    cni = Unread()
    resources = Unread()
    global_tags = Unread()
    agent = Unread()


class RegistryAddon(Section):
    enabled = Key(t.boolean, "True gets a warning: the formula does not deploy this.", False)
    namespace = Unread()
    image = Unread()
    cni = Unread()
    bind = Unread()
    volume = Unread()


class Addons(Section):
    dns = Group(Dns)
    coredns = Group(Coredns)
    externaldns = Group(Externaldns)
    metallb = Group(Metallb)
    ingress_nginx = Group(IngressNginx, key="ingress-nginx")
    virtlet = Group(Virtlet)
    kubevirt = Group(Kubevirt)
    dashboard = Group(Dashboard)
    helm = Group(HelmAddon)
    netchecker = Group(Netchecker)
    metrics_server = Group(MetricsServer, key="metrics-server")
    flannel = Group(FlannelAddon)
    multus = Group(MultusAddon)
    contrail_network_controller = Group(ContrailNetworkController)
    opencontrail = Group(OpenContrailImages)
    contrail = Group(Contrail)
    storageclass = MapOf(Group(Storageclass), "Storage classes.", names=t.line)
    custom = MapOf(Group(Custom), "Manifests of your own.", names=t.domain)
    heapster_influxdb = Group(HeapsterInfluxdb)
    prometheus = Group(Prometheus)
    alertmanager = Group(Alertmanager)
    fluentd = Group(Fluentd)
    telegraf = Group(Telegraf)
    registry = Group(RegistryAddon)
    logging = Unread("Not read: master:token:logging alone gives that token.")
    monitoring = Unread("Not read: master:token:monitoring alone gives that token.")


class MonitoringBackend(Section):
    backend = Key(t.line, "prometheus adds the roles that an outside one needs.")


class OpenStack(Section):
    auth_url = Key(t.url, "Address of Keystone.")
    username = Key(t.line, "Its user.")
    password = Key(t.credential, "That user's password.", secret=True)
    region = Key(t.line, "The region.", "RegionOne")
    tenant_id = Key(t.line, "Id of the project.")
    tenant_name = Key(t.line, "Name of the project.")
    domain_id = Key(t.line, "Id of the user's domain; it wins over the name.")
    domain_name = Key(t.line, "Name of the user's domain.")
    trust_id = Key(t.line, "A Keystone trust.")
    subnet_id = Key(t.line, "Subnet of load balancers.")
    floating_net_id = Key(t.line, "Network of their floating addresses.")
    lb_method = Key(t.line, "Their algorithm, such as ROUND_ROBIN.")
    node_security_group = Key(t.line, "Security group of the nodes.")
    internal_net_name = Key(t.line, "Network of the nodes' internal addresses.")
    public_net_name = Key(t.line, "Network of their external addresses.")
    create_monitor = Key(t.boolean, "Whether load balancers get a health monitor.")
    monitor_delay = Key(t.duration, "Time between its probes.")
    monitor_timeout = Key(t.duration, "Time that a probe may take.")
    monitor_max_retries = Key(t.integer, "Probes that may fail.")
    use_octavia = Key(t.boolean, "Octavia for load balancers; on unless the provider is in-tree.")
    ignore_volume_az = Key(t.boolean, "Whether Cinder volumes go without a zone; on with binary.")
    manage_security_groups = Key(t.boolean, "Whether the provider keeps security groups.")
    ipv6_support_disabled = Key(t.boolean, "Whether the nodes' IPv6 addresses are ignored.")
    binary = Key(t.url, "Address of a controller manager to run as a unit, before 1.16.")
    binary_hash = Key(t.checksum, "Its digest.")
    region_name = Unread()


class CloudProvider(PodSettings):
    enabled = Key(t.boolean, "Whether the addon is deployed.", False)
    namespace = Key(t.dns_label, "Its namespace.", "kube-system")
    provider = Key(t.dns_label, "The cloud. Any but openstack gets only the flags.", "openstack")
    params = Group(OpenStack)


class MasterStorageMembers(Section):
    host = Key(t.address, "Address of a server.", required=True)
    port = Key(t.port, "Its port; by default storage:port.")


class MasterStorage(Section):
    engine = Key(t.one_of("none", "glusterfs"), "glusterfs adds Endpoints for its volumes.", "none")
    port = Key(t.port, "Port of the GlusterFS servers.", 24007)
    members = ListOf(Group(MasterStorageMembers))

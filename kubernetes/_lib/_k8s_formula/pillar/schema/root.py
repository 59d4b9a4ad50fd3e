"""Declares the top of the pillar. The larger branches are declared in the files beside this one.

The validation, the defaults, the masking of secrets and the pillar reference all come from these classes.
"""

from __future__ import annotations

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, MapOf, Section, Unread
from _k8s_formula.pillar.schema.addons import Addons, CloudProvider
from _k8s_formula.pillar.schema.authentication import Admin, Auth, StaticTokens
from _k8s_formula.pillar.schema.containerd import Containerd
from _k8s_formula.pillar.schema.control import ClientSettings, Control
from _k8s_formula.pillar.schema.control_plane import (
    ApiServer,
    Audit,
    Certificates,
    ControllerManager,
    Scheduler,
)
from _k8s_formula.pillar.schema.downloads import Binaries, Cni, Hyperkube
from _k8s_formula.pillar.schema.etcd import Backup, EtcdSettings
from _k8s_formula.pillar.schema.firewall import Firewall
from _k8s_formula.pillar.schema.kube_proxy import KubeProxy, KubeProxySwitch
from _k8s_formula.pillar.schema.kubelet import Host, Kubelet
from _k8s_formula.pillar.schema.master_objects import Namespace, NodeLabel, Pruning, Registry
from _k8s_formula.pillar.schema.metrics import Metrics
from _k8s_formula.pillar.schema.networks import Network
from _k8s_formula.pillar.schema.outside import HttpProxy, RegistryAccess, registry_host
from _k8s_formula.pillar.schema.people import PodSecurity, external_addresses
from _k8s_formula.pillar.schema.secrets import Secrets

BINARIES = tuple(Binaries.declarations)

registry_address = t.pattern(
    r"(https?://)?(\[[0-9a-f:]+\]|[A-Za-z0-9][-A-Za-z0-9.]*)(:[1-6]?[0-9]{1,4})?(/[-a-z0-9._/]*)?",
    "must be a registry such as registry.example.org:5000/prefix",
)
_relative_path = t.pattern(
    r"(?!.*\.\.)\w[-\w.]*(/[-\w.]+)*",
    "must be a relative path such as site/kubernetes, without .. or a slash at either end",
)


class Common(Section):
    """These keys describe the cluster as a whole. Give them to every node.

    Example::

        kubernetes:
          common:
            version: "1.36.8"
            cluster_name: production
            masters:
              ctl01: 192.0.2.11
              ctl02: 192.0.2.12
              ctl03: 192.0.2.13
            service_addresses: 10.96.0.0/16
    """

    version = Key(
        t.version,
        "The node runs this release of Kubernetes. A new node needs the key. Without it, a node keeps the "
        "installed release.",
        cluster_wide=True,
    )
    trust = Key(
        t.one_of("own", "mcp"),
        "With own the formula issues the certificates, and with mcp salt.minion.cert does. The default is "
        "own, but mcp in an MCP model that has no secrets bundle. A pillar that sets mcp and lacks "
        "common:masters counts as an MCP model.",
        cluster_wide=True,
    )
    cluster_name = Key(
        t.line, "The cluster has this name in kubeconfig files.", "kubernetes", cluster_wide=True
    )
    cluster_domain = Key(
        t.domain,
        "The hosts are in this DNS domain. The pods' domain is common:addons:dns:domain.",
        cluster_wide=True,
    )
    masters = MapOf(
        Key(
            t.machine_address,
            "The master with this node name has this address.",
            required=True,
            cluster_wide=True,
        ),
        "List every master here. This map gives etcd its members, and the nodes their API servers.",
        names=t.dns_name,
    )
    service_addresses = Key(
        t.cidrs,
        "Services get their addresses from this range. The default is 10.254.0.0/16.",
        cluster_wide=True,
    )
    mirror = Key(
        t.base_url, "A file at ``https://HOST/PATH`` is downloaded from ``<mirror>/HOST/PATH`` instead."
    )
    insecure_downloads = Key(
        t.boolean,
        "A program may come from an ``http://`` URL without a hash in the pillar. Anyone who can change that "
        "traffic then becomes root on the node.",
        False,
    )
    registry = Key(
        registry_address,
        "This replaces the host of every image from another registry. Start it with ``http://`` if the "
        "registry has no TLS.",
    )
    registries = MapOf(Group(RegistryAccess), names=registry_host)
    http_proxy = Group(HttpProxy)
    feature_gates = MapOf(
        Key(t.boolean, "The gate is on or off in each component that does not set it itself.", required=True),
        names=t.pattern("[A-Z][A-Za-z0-9]*", "must be a feature gate such as ImageVolume, with its capitals"),
    )
    binaries = Group(Binaries)
    pause_image = Key(t.image, "Pod sandboxes run this image. The default depends on the Kubernetes release.")
    verify_image = Key(
        t.image, "The test pods of k8s_cluster.verify run this image.", "docker.io/library/busybox:1.37"
    )
    pkgs = ListOf(Key(t.package, "These packages are also installed on the node."))
    hyperkube = Group(Hyperkube)
    cni = Group(Cni)
    containerd = Group(Containerd)
    firewall = Group(Firewall)
    metrics = Group(Metrics)
    min_ready_time = Key(
        t.duration,
        "After a restart, a unit must stay ready for this long. Otherwise the change is undone.",
        "10s",
    )
    logrotate = Key(
        t.path, "logrotate rotates this file. Set it if rsyslog writes the Kubernetes logs there."
    )
    addonmanager = Unread("The addon manager always runs as a systemd unit.")
    addons = Group(Addons)
    cloudprovider = Group(CloudProvider)
    helm_home = Key(t.path, "Helm 2 uses this home directory.", "/root/.helm")


class Role(Section):
    """These keys can be set below master and below pool. On a node with both roles, the master's value wins.

    Maps such as labels are merged, and the node gets the taints of both.

    Example::

        kubernetes:
          pool:
            enabled: true
            labels:
              rack: "7"
            taints:
              - dedicated=database:NoSchedule
    """

    enabled = Key(t.boolean, "The node has this role, master or pool.", True)
    host = Group(Host)
    container = Key(
        t.boolean, "True only causes a warning, as the components always run as systemd units.", False
    )
    ca = Key(t.file_name, "The CA certificate is the file /etc/kubernetes/ssl/ca-<ca>.crt.", "kubernetes")
    verbosity = Key(t.integer, "The Kubernetes components log at this level.", 2)
    labels = MapOf(Key(t.label_value, "The node gets this label.", ""), names=t.label_key)
    taints = ListOf(Key(t.taint, "The node gets these taints."))
    kubelet = Group(Kubelet)
    container_runtime = Unread("The formula sets this flag to suit the runtime.", key="container-runtime")
    container_runtime_endpoint = Key(
        t.line,
        "The kubelet uses the runtime at this CRI socket instead of the formula's.",
        key="container-runtime-endpoint",
    )
    image_service_endpoint = Key(
        t.line,
        "The kubelet pulls images through this CRI socket. By default it uses the runtime's socket.",
        key="image-service-endpoint",
    )
    enable_controller_attach_detach = Key(
        t.boolean,
        "The controller manager attaches and detaches the node's volumes. With false the kubelet does.",
        True,
        key="enable-controller-attach-detach",
    )
    network = Group(Network)
    services = Unread("The formula decides which systemd units a node has.")
    version = Unread()


class Federation(Section):
    """Cluster federation, which MCP models can ask for."""

    enabled = Key(t.boolean, "True only causes a warning, as the kubefed project is archived.", False)
    name = Unread()
    namespace = Unread()
    source = Unread()
    hash = Unread()
    service_type = Unread()
    dns_provider = Unread()
    childclusters = Unread()


class Master(Role):
    """This branch makes the node a master, which runs the control plane.

    Example::

        kubernetes:
          master:
            enabled: true
            unschedulable: false
    """

    unschedulable = Key(
        t.boolean,
        "A taint keeps ordinary pods off the master. The default is true if there are several masters, or "
        "in an MCP model.",
    )
    service_addresses = Key(
        t.cidrs,
        "On a master, this range replaces common:service_addresses. MCP models set it here.",
        cluster_wide=True,
    )
    apiserver = Group(ApiServer)
    controller_manager = Group(ControllerManager)
    scheduler = Group(Scheduler)
    etcd = Group(EtcdSettings)
    auth = Group(Auth)
    audit = Group(Audit)
    pod_security = Group(PodSecurity)
    external_ips = Key(
        external_addresses,
        "Any Service may have these addresses in externalIPs. A Service that the formula applies may have "
        "any address.",
        [],
    )
    admin = Group(Admin)
    token = Group(StaticTokens)
    cert_source = Key(
        t.line,
        "If common:trust is mcp, the API server's certificate is in this directory of the Salt file server.",
        "_certs/kubernetes",
    )
    namespace = MapOf(Group(Namespace), names=t.dns_label)
    label = MapOf(Group(NodeLabel))
    registry = Group(Registry)
    pruning = Group(Pruning)
    federation = Group(Federation)
    certificates = Group(Certificates)
    backup = Group(Backup)


class ApiEndpoint(Section):
    """A node finds the API servers in common:masters, unless this branch names another address.

    Example::

        kubernetes:
          pool:
            apiserver:
              host: api.example.org
              secure_port: 443
    """

    host = Key(
        t.host, "The node reaches the API at this address, such as a load balancer's.", cluster_wide=True
    )
    secure_port = Key(
        t.port,
        "The node reaches the API on this port. The default is 6443, but 443 in an MCP model that sets host.",
        cluster_wide=True,
    )
    cni_bin_dir = Key(t.path, "The CNI plugins are installed in this directory.", "/opt/cni/bin")
    members = Unread()
    insecure = Unread()
    insecure_port = Unread()


class PublishedWorkload(Section):
    """A workload that a minion describes for the masters."""

    local = Key(t.mapping, "The minion publishes this workload in its kubernetes grain.", secret=True)


class Pool(Role):
    """This branch makes the node a worker. A master runs a kubelet with or without it.

    Example::

        kubernetes:
          pool:
            enabled: true
            address: 192.0.2.101
            images:
              - docker.io/library/nginx:1.27
    """

    address = Key(
        t.own_address,
        "The node has this address. By default a joined node keeps its address, and a new one uses the "
        "source address of its route to the API.",
    )
    ipv6_address = Key(t.ipv6_address, "A dual-stack node has this IPv6 address as well.")
    apiserver = Group(ApiEndpoint)
    kube_proxy = Group(KubeProxySwitch)
    proxy = Group(KubeProxy)
    images = ListOf(Key(t.image, "The node pulls these images before any pod needs them."))
    service = Group(PublishedWorkload)
    cluster_dns = Unread()
    cluster_domain = Unread()
    token = Unread()
    registry = Unread()


class Monitoring(Section):
    """These keys tune the alerts that the formula gives to the Prometheus formula.

    Example::

        kubernetes:
          monitoring:
            instance_minor_threshold_percent: 0.2
            instance_major_threshold_percent: 0.5
    """

    instance_minor_threshold_percent = Key(
        t.number, "A minor alert fires when this fraction of the nodes is down.", 0.3
    )
    instance_major_threshold_percent = Key(
        t.number, "A major alert fires when this fraction of the nodes is down.", 0.6
    )


class Tofs(Section):
    """A site can replace a template of the formula with its own file on the Salt file server.

    The formula looks for ``salt://<path_prefix>/files/<value of a grain>/<template>`` with each grain of
    ``files_switch`` in turn, and then for ``salt://<path_prefix>/files/default/<template>``.

    Example::

        kubernetes:
          tofs:
            path_prefix: site/kubernetes
            files_switch: [id, osfinger]
    """

    path_prefix = Key(
        _relative_path, "Templates are looked up below this directory of the file server.", "kubernetes"
    )
    files_switch = Key(
        t.words, "The values of these grains name the directories to try, in order.", ["id", "os_family"]
    )


class Pillar(Section):
    """The branch kubernetes holds all of the formula's keys."""

    common = Group(Common)
    master = Group(Master, optional=True)
    pool = Group(Pool, optional=True)
    secrets = Group(Secrets)
    control = Group(Control, optional=True)
    client = Group(ClientSettings, optional=True)
    monitoring = Group(Monitoring)
    tofs = Group(Tofs)
    support = Key(
        t.mapping,
        "This map turns the support files for other formulas on or off. A pillar with it is an MCP model.",
        key="_support",
    )


PILLAR = Group(Pillar)

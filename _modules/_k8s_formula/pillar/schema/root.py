"""The pillar, declared once. Checking, defaults, masking and the pillar reference all come from here."""

from __future__ import annotations

from typing import Any

from _k8s_formula.pillar import program_options
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key, ListOf, MapOf, Section, Unread
from _k8s_formula.pillar.schema.addons import Addons, CloudProvider, MasterStorage, MonitoringBackend
from _k8s_formula.pillar.schema.control import ClientSettings, Control
from _k8s_formula.pillar.schema.maintenance import Backup, Certificates
from _k8s_formula.pillar.schema.networks import Network

BINARIES = ("kubelet", "kubectl", "kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler")

_package = t.pattern(
    "package", r"[A-Za-z0-9][-A-Za-z0-9+._]*(=\S+)?", "must be a package name or name=version"
)
_registry = t.pattern(
    "registry",
    r"(https?://)?(\[[0-9a-f:]+\]|[A-Za-z0-9][-A-Za-z0-9.]*)(:[1-6]?[0-9]{1,4})?(/[-a-z0-9._/]*)?",
    "must be a registry such as registry.example.org:5000/prefix",
)
_registry_host = t.pattern("host", r"[A-Za-z0-9_][-A-Za-z0-9.]*(:[0-9]+)?", "must be a registry's host name")
_bootstrap_token = t.pattern("token", r"[a-z0-9]{6}\.[a-z0-9]{16}", "must be 6, a dot and 16 of a-z and 0-9")
_aes_key = t.pattern("key", r"[A-Za-z0-9+/]{43}=", "must be 32 bytes in base64")
_file_name = t.pattern("name", r"[A-Za-z0-9][-A-Za-z0-9_.]*", "must be letters, digits, - _ and .")


def _flags(program: str) -> MapOf[str, str | None]:
    meaning = (
        f"Flag of {program}, added last. No value writes the flag alone, unless the formula gives it one."
    )
    return MapOf(
        Key(t.flag_value, meaning, may_be_empty=True), names=t.flag_name, kinds=program_options.FLAGS
    )


def _groups(value: Any) -> list[str]:
    """A list, or one text with commas. A name may have spaces."""
    if isinstance(value, list) and any("," in name for name in t.lines(value)):
        raise Invalid("has a name with a comma, which the API server would read as two groups")
    return [name.strip() for item in t.lines(value) for name in item.split(",") if name.strip()]


def _insecure_port(value: Any) -> int:
    return t.integer(value) and t.port(value)


_audit_resource = t.fields(group=t.line, resources=t.lines, resourceNames=t.lines)
_audit_fields = t.fields(
    level=t.one_of("None", "Metadata", "Request", "RequestResponse"),
    resources=lambda value: [_audit_resource(item) for item in t.listed(value)],
    omitManagedFields=t.boolean,
    **dict.fromkeys(("users", "userGroups", "verbs", "namespaces", "nonResourceURLs", "omitStages"), t.lines),
)


def _audit_rule(value: Any) -> dict[str, Any]:
    if "level" not in _audit_fields(value):
        raise Invalid("needs a level")
    return _audit_fields(value)


class Download(Section):
    source = Key(t.url, "Address of kubelet; by default the official release.")
    hash = Key(t.checksum, "Its digest; by default read from the publisher's checksum file.")


class Binaries(Section):
    kubelet = Group(Download)
    kubectl = Group(Download)
    kube_proxy = Group(Download, key="kube-proxy")
    kube_apiserver = Group(Download, key="kube-apiserver")
    kube_controller_manager = Group(Download, key="kube-controller-manager")
    kube_scheduler = Group(Download, key="kube-scheduler")


class Hyperkube(Section):
    """The single binary of releases before 1.19."""

    image = Key(t.image, "Image that holds hyperkube; its tag names the release.")
    source = Key(t.url, "Address of the hyperkube binary; its name gives the release.")
    source_hash = Key(t.checksum, "Its digest.")
    pause_image = Key(t.image, "Sandbox image, where common:pause_image is unset.")


class CniPlugins(Section):
    version = Key(t.exact_version, "Release of the reference CNI plugins.", "1.8.0")
    source = Key(t.url, "Address of their archive; by default the official release.")
    hash = Key(t.checksum, "Its digest; by default read from the publisher's checksum file.")


class Cni(Section):
    plugins = Group(CniPlugins)


class ContainerdCrictl(Section):
    source = Key(t.url, "Address of a crictl archive; unset installs none.")
    hash = Key(t.checksum, "Its digest.")


class Containerd(Section):
    enabled = Key(t.boolean, "False means Docker, before 1.24; that is an MCP model's default.")
    package = Key(_package, "Package to install; by default the distribution's, if none is there.")
    mirrors = MapOf(
        ListOf(Key(t.base_url, "A mirror to try before the registry itself.")), names=_registry_host
    )
    configuration = Key(
        program_options.configuration, "Merged into config.toml, in its version 2 layout.", {}, secret=True
    )
    crictl = Group(ContainerdCrictl)


class Common(Section):
    version = Key(t.version, "Kubernetes release, in quotes.", cluster_wide=True)
    trust = Key(t.one_of("own", "mcp"), "Source of certificates; see the security page.", cluster_wide=True)
    cluster_name = Key(t.line, "Name of the cluster in kubeconfig files.", "kubernetes", cluster_wide=True)
    cluster_domain = Key(t.domain, "DNS domain of the hosts, not of the pods.", cluster_wide=True)
    masters = MapOf(
        Key(
            t.machine_address, "Address of the master with this node name.", required=True, cluster_wide=True
        ),
        "All masters. It gives etcd its members and every node its API servers.",
        names=t.dns_name,
    )
    service_addresses = Key(
        t.cidrs, "Range of Service addresses; by default 10.254.0.0/16.", cluster_wide=True
    )
    mirror = Key(t.base_url, "Every download of https://HOST/PATH comes from MIRROR/HOST/PATH instead.")
    registry = Key(_registry, "Replaces the host of every image. Prefix http:// for one without TLS.")
    binaries = Group(Binaries)
    pause_image = Key(t.image, "Sandbox image; by default the release's.")
    verify_image = Key(t.image, "Image for k8s_cluster.verify.", "docker.io/library/busybox:1.37")
    pkgs = ListOf(Key(_package, "A further package to install."))
    hyperkube = Group(Hyperkube)
    cni = Group(Cni)
    containerd = Group(Containerd)
    logrotate = Key(t.path, "A log file to rotate, where rsyslog writes one.")
    addonmanager = Unread("Not read: the reconciler is always a unit.")
    addons = Group(Addons)
    monitoring = Group(MonitoringBackend)
    cloudprovider = Group(CloudProvider)
    helm_home = Key(t.path, "Home directory of Helm 2.", "/root/.helm")


class Host(Section):
    name = Key(t.dns_name, "Node name; by default the first label of the minion id.")
    domain = Key(t.domain, "Added to the host name for Calico and Genie.")


class Kubelet(Section):
    address = Key(t.address, "Address that the kubelet binds and reports.")
    allow_privileged = Key(t.boolean, "Whether privileged pods may run.", True)
    fail_on_swap = Key(t.boolean, "Whether active swap stops the run and the kubelet.", True)
    frequency = Key(t.duration, "How often static pod files are read.", "5s")
    configuration = Key(program_options.configuration, "Merged into the KubeletConfiguration.", {})
    daemon_opts = _flags("the kubelet")
    config = Unread()


class Role(Section):
    enabled = Key(t.boolean, "Whether the node has this role.", True)
    host = Group(Host)
    container = Key(t.boolean, "True gets a warning: components always run as systemd units.", False)
    ca = Key(_file_name, "The CA certificate is /etc/kubernetes/ssl/ca-<ca>.crt.", "kubernetes")
    verbosity = Key(t.integer, "Log level of the components.", 2)
    labels = MapOf(Key(t.label_value, "A label of this node.", ""), names=t.label_key)
    taints = ListOf(Key(t.taint, "A taint of this node, as key=value:Effect."))
    kubelet = Group(Kubelet)
    container_runtime = Unread("Not read: it follows from the runtime.", key="container-runtime")
    container_runtime_endpoint = Key(
        t.line, "CRI socket, to use a runtime other than the formula's.", key="container-runtime-endpoint"
    )
    image_service_endpoint = Key(
        t.line, "CRI socket for images, if it differs.", key="image-service-endpoint"
    )
    enable_controller_attach_detach = Key(
        t.boolean, "Whether the controller attaches volumes.", True, key="enable-controller-attach-detach"
    )
    network = Group(Network)
    services = Unread("Not read: the formula knows its units.")
    version = Unread()


class ApiServer(Section):
    address = Key(t.own_address, "Address that the API server advertises; by default the node's.")
    bind_address = Key(t.address, "Address that it listens on.", "0.0.0.0")
    secure_port = Key(t.port, "Its port.", 6443, cluster_wide=True)
    vip_address = Key(t.host, "Address of a balancer in front of the API servers.", cluster_wide=True)
    alt_names = ListOf(Key(t.host, "A further name or address for its certificate."))
    insecure_address = Key(t.address, "Address of the listener without TLS, before 1.20.", "127.0.0.1")
    insecure_port = Key(_insecure_port, "Its port; 0, or 8080 in an MCP model.")
    count = Key(t.integer, "Number of API servers, for the master-count reconciler.")
    endpoint_reconciler = Key(
        t.one_of("lease", "master-count", "none"), "Endpoint reconciler.", "lease", key="endpoint-reconciler"
    )
    node_port_range = Key(t.port_range, "Ports for NodePort Services.", cluster_wide=True)
    daemon_opts = _flags("kube-apiserver")
    cni_bin_dir = Key(t.path, "Directory of the CNI plugins.", "/opt/cni/bin")
    internal_address = Unread("Not read: it is the first service address.")


class MasterControllerManager(Section):
    daemon_opts = _flags("kube-controller-manager")


class MasterScheduler(Section):
    daemon_opts = _flags("kube-scheduler")


class EtcdMember(Section):
    host = Key(t.host, "Address of a member.", required=True)
    name = Key(t.dns_name, "Its name.")
    port = Key(t.port, "Its client port; by default etcd:port.")


class EtcdTls(Section):
    enabled = Key(t.boolean, "Whether those members use TLS; unset in an MCP model, no.")
    ca_file = Key(t.path, "Their CA.", "/var/lib/etcd/ca.pem")
    cert_file = Key(t.path, "Client certificate for them.", "/var/lib/etcd/etcd-client.crt")
    key_file = Key(t.path, "Its key.", "/var/lib/etcd/etcd-client.key")


class Etcd(Section):
    managed = Key(t.boolean, "Whether the formula runs etcd: yes, unless members or etcd:server are set.")
    version = Key(
        t.version,
        "Release of the formula's etcd. Unset, a member keeps the one that it runs.",
        "3.6.5",
        cluster_wide=True,
    )
    source = Key(t.url, "Address of its archive; by default the official release.")
    hash = Key(t.checksum, "Its digest; by default read from the publisher's checksum file.")
    data_dir = Key(t.path, "Data directory of the formula's etcd.", "/var/lib/etcd/kubernetes")
    daemon_opts = _flags("etcd")
    members = ListOf(Group(EtcdMember), "Members of an etcd that something else runs.")
    port = Key(t.port, "Client port of those members: 2379, or 4001 in an MCP model.")
    ssl = Group(EtcdTls)


class MasterAuthAnonymous(Section):
    enabled = Key(t.boolean, "Whether anonymous requests are let in.", False)


class TokenUser(Section):
    name = Key(t.line, "User name; by default the entry's key.")
    uid = Key(t.line, "User id; by default the name.")
    groups = Key(_groups, "Groups of the user.", [])
    token = Key(t.credential, "The user's token.", required=True, secret=True)


class MasterAuthToken(Section):
    enabled = Key(t.boolean, "Whether static tokens are accepted, where there are any.", True)
    file = Key(t.path, "Token file.", "/srv/kubernetes/known_tokens.csv")
    user = MapOf(Group(TokenUser), names=t.line)


class PasswordUser(Section):
    name = Key(t.line, "User name; by default the entry's key.")
    uid = Key(t.line, "User id; by default the name.")
    groups = Key(_groups, "Groups of the user.", [])
    password = Key(t.credential, "The user's password.", required=True, secret=True)


class MasterAuthBasic(Section):
    enabled = Key(t.boolean, "Whether passwords are accepted, before 1.19.", True)
    file = Key(t.path, "Password file.", "/srv/kubernetes/basic_auth.csv")
    user = MapOf(Group(PasswordUser), names=t.line)


class MasterAuthSsl(Section):
    enabled = Key(t.boolean, "Client certificates; nodes need them, so false is refused.", True)
    ca_file = Key(t.path, "CAs of client certificates; by default the cluster's.")


class FrontProxyHeaders(Section):
    user = Key(t.line, "Header with the user.", "X-Remote-User")
    group = Key(t.line, "Header with the groups.", "X-Remote-Group")
    extra = Key(t.line, "Prefix of further headers.", "X-Remote-Extra-")


class FrontProxy(Section):
    enabled = Key(t.boolean, "Front proxy for aggregated APIs; on where it has a certificate.")
    ca_file = Key(t.path, "CA of the front proxy.")
    client_cert = Key(t.path, "Certificate of the front proxy.")
    client_key = Key(t.path, "Its key.")
    header = Group(FrontProxyHeaders)


class Auth(Section):
    mode = Key(t.words, "Authorization modes: Node,RBAC; unset in an MCP model, AlwaysAllow.")
    anonymous = Group(MasterAuthAnonymous)
    token = Group(MasterAuthToken)
    basic = Group(MasterAuthBasic)
    ssl = Group(MasterAuthSsl)
    proxy = Group(FrontProxy)


class MasterAudit(Section):
    enabled = Key(t.boolean, "Audit log in /var/log/kubernetes/audit.log.", True)
    rules = ListOf(Key(_audit_rule, "A policy rule, tried before the formula's own."))


class MasterAdmin(Section):
    username = Key(t.line, "User for password access, before 1.19.")
    password = Key(t.credential, "Its password.", secret=True)


class StaticTokens(Section):
    admin = Key(t.credential, "A static token.", secret=True, cluster_wide=True)
    kubelet = Key(t.credential, "A static token.", secret=True, cluster_wide=True)
    kube_proxy = Key(t.credential, "A static token.", secret=True, cluster_wide=True)
    scheduler = Key(t.credential, "A static token.", secret=True, cluster_wide=True)
    controller_manager = Key(t.credential, "A static token.", secret=True, cluster_wide=True)
    dns = Key(t.credential, "A static token.", secret=True, cluster_wide=True)
    logging = Key(t.credential, "A static token.", secret=True, cluster_wide=True)
    monitoring = Key(t.credential, "A static token.", secret=True, cluster_wide=True)


class MasterNamespace(Section):
    enabled = Key(t.boolean, "True creates the namespace; false deletes it.", True)


class MasterLabel(Section):
    enabled = Key(t.boolean, "False removes the label.", True)
    node = Key(t.dns_name, "Node to label.", required=True)
    key = Key(t.label_key, "Label key; any is allowed here.", required=True)
    value = Key(t.label_value, "Label value.", "")


class PullSecret(Section):
    enabled = Key(t.boolean, "False removes the pull secret.", True)
    namespace = Key(t.dns_label, "Its namespace.", "default")
    key = Key(t.credential, "A Docker configuration, in base64.", secret=True)


class MasterRegistry(Section):
    secret = MapOf(Group(PullSecret), names=t.dns_name)
    host = Unread()


class MasterFederation(Section):
    enabled = Key(t.boolean, "True gets a warning: kubefed is archived.", False)
    name = Unread()
    namespace = Unread()
    source = Unread()
    hash = Unread()
    service_type = Unread()
    dns_provider = Unread()
    childclusters = Unread()


class Master(Role):
    """Makes the node a master."""

    unschedulable = Key(t.boolean, "Master taint; on for several masters and in an MCP model.")
    service_addresses = Key(t.cidrs, "MCP's place for common:service_addresses.", cluster_wide=True)
    apiserver = Group(ApiServer)
    controller_manager = Group(MasterControllerManager)
    scheduler = Group(MasterScheduler)
    etcd = Group(Etcd)
    auth = Group(Auth)
    audit = Group(MasterAudit)
    admin = Group(MasterAdmin)
    token = Group(StaticTokens)
    cert_source = Key(t.line, "File server directory of MCP's server certificate.", "_certs/kubernetes")
    namespace = MapOf(Group(MasterNamespace), names=t.dns_label)
    label = MapOf(Group(MasterLabel))
    registry = Group(MasterRegistry)
    federation = Group(MasterFederation)
    storage = Group(MasterStorage)
    certificates = Group(Certificates)
    backup = Group(Backup)


class ApiEndpoint(Section):
    host = Key(t.host, "API address to use in place of common:masters.", cluster_wide=True)
    secure_port = Key(t.port, "API port: 6443, or 443 in an MCP model.", cluster_wide=True)
    cni_bin_dir = Key(t.path, "Directory of the CNI plugins.", "/opt/cni/bin")
    members = Unread()
    insecure = Unread()
    insecure_port = Unread()


class KubeProxySwitch(Section):
    enabled = Key(t.boolean, "Whether kube-proxy runs.", True)


class KubeProxy(Section):
    mode = Key(t.one_of("iptables", "nftables", "ipvs"), "How kube-proxy works.", "iptables")
    configuration = Key(program_options.configuration, "Merged into the KubeProxyConfiguration.", {})
    daemon_opts = _flags("kube-proxy")


class PoolService(Section):
    local = Key(t.mapping, "A workload to publish through the kubernetes grain.", secret=True)


class Pool(Role):
    """Makes the node a worker. A master is a node with or without it."""

    address = Key(t.own_address, "Node address; by default the one that leads to the masters.")
    ipv6_address = Key(t.ipv6_address, "Second address of a dual-stack node.")
    apiserver = Group(ApiEndpoint)
    kube_proxy = Group(KubeProxySwitch)
    proxy = Group(KubeProxy)
    images = ListOf(Key(t.image, "An image to pull ahead of time."))
    service = Group(PoolService)
    cluster_dns = Unread()
    cluster_domain = Unread()
    token = Unread()
    registry = Unread()


class ClusterSecrets(Section):
    """For every node."""

    format = Key(t.one_of("1"), "Version of the bundle's layout.", "1")
    ca_crt = Key(t.pem, "Certificate of the cluster's CA.", required=True, cluster_wide=True)
    join_token = Key(_bootstrap_token, "Lets a new kubelet ask in.", required=True, secret=True)
    kube_proxy_token = Key(_bootstrap_token, "kube-proxy's credential.", required=True, secret=True)


class EncryptionKey(Section):
    name = Key(_file_name, "Name of the key.", required=True)
    secret = Key(_aes_key, "The key.", required=True, secret=True)


class MasterSecrets(Section):
    """For masters only."""

    ca_key = Key(t.pem, "Key of the cluster's CA.", required=True, secret=True)
    etcd_ca_crt = Key(t.pem, "Certificate of etcd's CA.", required=True, cluster_wide=True)
    etcd_ca_key = Key(t.pem, "Its key.", required=True, secret=True)
    front_proxy_ca_crt = Key(t.pem, "Certificate of the front proxy's CA.", required=True)
    front_proxy_ca_key = Key(t.pem, "Its key.", required=True, secret=True)
    service_account_key = Key(t.pem, "Signs service-account tokens.", required=True, secret=True)
    encryption_keys = ListOf(Group(EncryptionKey), "Keys for Secrets at rest. The first encrypts.")


class Secrets(Section):
    """The secrets bundle, as k8s_pki.secrets writes it."""

    cluster = Group(ClusterSecrets, optional=True)
    masters = Group(MasterSecrets, optional=True)


class Monitoring(Section):
    instance_minor_threshold_percent = Key(t.number, "Share of nodes down for a minor alert.", 0.3)
    instance_major_threshold_percent = Key(t.number, "Share of nodes down for a major alert.", 0.6)


_relative_path = t.pattern(
    "path",
    r"(?!.*\.\.)\w[-\w.]*(/[-\w.]+)*",
    "must be a relative path such as site/kubernetes, without .. or a slash at either end",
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
    common = Group(Common)
    master = Group(Master, optional=True)
    pool = Group(Pool, optional=True)
    secrets = Group(Secrets)
    control = Group(Control, optional=True)
    client = Group(ClientSettings, optional=True)
    monitoring = Group(Monitoring)
    tofs = Group(Tofs)
    support = Key(
        t.mapping, "Switches of the support files. Its presence marks an MCP model.", key="_support"
    )


PILLAR = Group(Pillar)
SECRETS = Group(Secrets)
MASTER = Group(Master)
POOL = Group(Pool)

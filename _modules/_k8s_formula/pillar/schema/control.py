"""Pillar keys of kubernetes:control and kubernetes:client."""

from __future__ import annotations

import re
from typing import Any, Mapping

import yaml

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key, ListOf, MapOf, Section, Unread
from _k8s_formula.pillar.schema.addons import Resources, ResourcesGroup

# These become parts of paths, so none has a slash or starts with a dot.
_name = t.pattern("name", r"\w[-\w.:@]{0,199}", "must be letters, digits, - _ . : @, 200 at most")
data_key = t.pattern("name", r"(?a)(?!\.\.|\.$)[-\w.]{1,200}", "must be letters, digits, - _ and .")
release_name = t.pattern(
    "name", r"[a-z0-9]([-a-z0-9.]{0,51}[a-z0-9])?", "must be a-z, 0-9, hyphens and dots, 53 at most"
)
_chart = t.pattern("chart", r"[^-\s]\S*", "must be repository/name, an address or an absolute path")
_package = t.pattern("package", r"[A-Za-z0-9][-A-Za-z0-9+._]*(=\S+)?", "must be a package name")


def scalar(value: Any) -> str:
    """Text. An unquoted true or false means that word."""
    return str(value).lower() if isinstance(value, bool) else t.text(value)


def unquoted(value: Any) -> str:
    """Text, without the inner quotes that MCP models put around a whole value: "'300'" is 300."""
    text = scalar(value)
    if not re.fullmatch(r"""'([^'\n]|'')*'|"([^"\\\n]|\\.)*\"""", text):
        return text
    try:
        return t.text(yaml.safe_load(text))
    except (yaml.YAMLError, ValueError):
        return text


def secret_text(value: Any) -> str:
    t.credential(value)  # refuses a number, which YAML may have changed
    return t.text(value)


def arguments(value: Any) -> list[str]:
    return [scalar(item) for item in (value if isinstance(value, list) else [value])]


def port_name(value: Any) -> str:
    word = t.line(value).lower()
    if not re.fullmatch(r"(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*", word):
        raise Invalid("must be up to 15 letters, digits and single hyphens, with a letter among them")
    return word


def port_or_name(value: Any) -> int | str:
    return t.port(value) if t.line(value).isdecimal() else t.dns_label(value)


def address_or_none(value: Any) -> str:
    return "None" if str(value).strip().lower() == "none" else t.address(value)


def ingress_host(value: Any) -> str:
    star, name = ("*.", t.line(value)[2:]) if t.line(value).startswith("*.") else ("", t.line(value))
    if re.fullmatch("[0-9.]+", name):
        raise Invalid("must be a DNS name, not an address")
    return star + t.dns_name(name)


def priority(value: Any) -> int:
    word = t.line(value)
    if not re.fullmatch("-?[0-9]{1,10}", word) or not -(2**31) <= int(word) <= 10**9:
        raise Invalid("must be a whole number, 1000000000 at most")
    return int(word)


def volume_type(value: Any) -> str:
    """Services spelled these in camel case and jobs with underscores. Both are read for both."""
    return t.one_of("emptyDir", "hostPath", "glusterfs", "configMap", "secret")(
        t.line(value).replace("_", "")
    )


def repository(value: Any) -> str | dict[str, str]:
    """An address, or a map of names to addresses."""
    if isinstance(value, Mapping):
        return {_name(name): t.url(address) for name, address in value.items()}
    return t.url(value)


_rule = t.fields(
    **dict.fromkeys(("apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs"), t.lines)
)


class Subject(Section):
    kind = Key(t.one_of("User", "Group", "ServiceAccount"), "Its kind.", required=True)
    name = Key(t.line, "Its name; by default the entry's key.")
    namespace = Key(t.dns_label, "A service account's namespace; by default the binding's.")


class Binding(Section):
    name = Key(_name, "Its name; by default the entry's key.")
    kind = Key(t.one_of("RoleBinding", "ClusterRoleBinding"), "Its kind; a namespace implies it.")
    namespace = Key(t.dns_label, "Its namespace; by default the role's.")
    subject = MapOf(Group(Subject))


class RbacRole(Section):
    enabled = Key(t.boolean, "False deletes the bindings, and the role if it has rules here.", True)
    name = Key(_name, "Its name; by default the entry's key.")
    kind = Key(t.one_of("Role", "ClusterRole"), "Its kind; a namespace makes it a Role.")
    namespace = Key(t.dns_label, "Its namespace.")
    rules = ListOf(Key(_rule, "A rule. With none, a role that exists is only bound."))
    binding = MapOf(Group(Binding), names=_name)


class PriorityClass(Section):
    name = Key(t.dns_name, "Its name; by default the entry's key.")
    priority_value = Key(priority, "Its value.", required=True)
    is_default = Key(t.boolean, "Whether pods that name no class get it.", False)
    description = Key(t.text, "What it is for; by default its name.")


class Namespaced(Section):
    namespace = Key(t.dns_label, "Its namespace.", "default")
    create = Key(t.boolean, "Whether it is applied to the cluster, and not only written.", False)
    apiVersion = Unread("Not read: it follows from the release.")


class ConfigMap(Namespaced):
    enabled = Key(t.boolean, "Whether it is written.", True)
    version = Key(t.dns_name, "The object is <name>-<version>.", "1")
    data = MapOf(Key(scalar, "Text of this key.", "", secret=True), names=data_key)
    pillar = Key(t.mapping, "Pillar for other formulas' meta/config.yml.", {}, secret=True)
    grains = Key(t.mapping, "Grains for the same.", {}, secret=True)


class ControlSecretData(Section):
    type = Key(t.line, "With ssl, the certificate and key below are required.")
    secrets = MapOf(Key(secret_text, "A plain value.", "", secret=True), names=data_key)
    ca_crt_file = Key(t.path, "File on the minion for ca.crt.")
    tls_crt_file = Key(t.path, "File on the minion for tls.crt.")
    tls_key_file = Key(t.path, "File on the minion for tls.key.")


class Secret(Namespaced):
    enabled = Key(t.boolean, "Whether it is written: yes, but unset in an MCP model, no.")
    data = Group(ControlSecretData)


class ServicePort(Section):
    port = Key(t.port, "A port of the Service.", required=True)
    name = Key(t.dns_label, "Its name.")
    protocol = Key(t.one_of("TCP", "UDP", "SCTP"), "Protocol.", "TCP")
    target_port = Key(port_or_name, "The pods' port, if it differs.")


class Service(Namespaced):
    cluster = Key(_name, "Folder of its file; by default the namespace.")
    service = Key(t.dns_name, "Name of the objects; by default the entry's key.")
    role = Key(t.dns_label, "Added to that name, after a hyphen.")
    type = Key(t.one_of("ClusterIP", "NodePort", "LoadBalancer"), "Type of the Service.", "ClusterIP")
    ports = ListOf(Group(ServicePort))
    cluster_ip = Key(address_or_none, "Address of the Service; None makes it headless.")
    external_ip = Key(t.address, "An outside address of the Service.")


class ControlEndpointsSubsetsPort(Section):
    number = Key(t.port, "Its port.", required=True)
    name = Key(t.dns_label, "Name of the port.")


class ControlEndpointsSubsets(Section):
    ip = Key(t.address, "Address of a server.", required=True)
    port = Group(ControlEndpointsSubsetsPort)


class Endpoints(Service):
    service_enabled = Key(t.boolean, "Whether a Service stands in front of them.", False)
    subsets = ListOf(Group(ControlEndpointsSubsets))


class ContainerPort(Section):
    port = Key(t.port, "A port of the container.", required=True)
    name = Key(port_name, "Its name.")
    protocol = Key(t.one_of("TCP", "UDP", "SCTP"), "Protocol.", "TCP")


class Variable(Section):
    name = Key(t.line, "Name of an environment variable.", required=True)
    value = Key(unquoted, "Its value. Quotes around all of it are taken off.", "", secret=True)
    fieldPath = Key(t.line, "A field of the pod to take the value from.")
    field_path = Unread()


class VolumeMount(Section):
    name = Key(t.dns_label, "A volume of the pod.", required=True)
    mount = Key(t.path, "Where it is mounted.", required=True)
    read_only = Key(t.boolean, "Whether it is read-only.", False)
    sub_path = Key(t.line, "The part of the volume to mount.")


class Probe(Section):
    type = Key(t.one_of("http", "exec", "tcp"), "Kind of probe.", required=True)
    path = Key(t.line, "Path of an http probe.", "/")
    port = Key(port_or_name, "Port of an http or tcp probe.")
    command = Key(arguments, "Command of an exec probe.", secret=True)
    initial_delay = Key(t.integer, "Seconds before the first probe.")
    timeout = Key(t.integer, "Seconds that a probe may take.")


class Container(Section):
    registry = Key(t.image, "Put before the image.")
    image = Key(t.image, "Its image.", required=True)
    tag = Key(t.pattern("tag", r"(?a)\w[-\w.@:]*", "must be an image tag"), "Put after the image.")
    image_pull_policy = Key(t.one_of("IfNotPresent", "Always", "Never"), "When to pull.", "IfNotPresent")
    privileged = Key(t.boolean, "Whether it is privileged.", False)
    command = Key(arguments, "Its command, as a list.", secret=True)
    resources = ResourcesGroup(Resources)
    ports = ListOf(Group(ContainerPort))
    variables = ListOf(Group(Variable))
    volumes = ListOf(Group(VolumeMount))
    liveness_probe = Group(Probe, optional=True)
    readiness_probe = Group(Probe, optional=True)


class InitContainer(Container):
    name = Key(t.dns_label, "Its name.", required=True)


class VolumeItem(Section):
    key = Key(data_key, "A key of the config map or secret.", required=True)
    path = Key(t.line, "Its file in the volume.", required=True)


class Volume(Section):
    type = Key(volume_type, "emptyDir, hostPath, glusterfs, config_map or secret.", required=True)
    path = Key(t.line, "Path on the host, or GlusterFS volume.")
    endpoints = Key(t.dns_name, "Endpoints of the GlusterFS servers.")
    read_only = Key(t.boolean, "Whether a GlusterFS volume is read-only.", False)
    version = Key(t.dns_name, "Version of the config map: 1 for a service, none for a job.")
    item = MapOf(Group(VolumeItem))


class AffinityExpressionSelectors(Section):
    key = Key(t.label_key, "Label key.", required=True)
    value = Key(t.label_value, "The value that it must have.")
    operator = Key(t.one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"), "Operator.", "In")
    value_list = ListOf(Key(t.label_value, "A value for the operator."), key="values")


class AffinityExpression(Section):
    name = Unread("Not read: the selectors tell.")
    selectors = ListOf(Group(AffinityExpressionSelectors))


class Affinity(Section):
    name = Key(t.one_of("nodeAffinity", "podAffinity", "podAntiAffinity"), "Its kind.", required=True)
    type = Key(t.one_of("required", "preferred"), "How binding it is.", "required")
    topology_key = Key(t.label_key, "Node label that says what is near.", "kubernetes.io/hostname")
    expression = MapOf(Group(AffinityExpression))


class HostAliases(Section):
    ip = Key(t.address, "An address for the pods' hosts file.", required=True)
    hostnames = ListOf(Key(t.dns_name, "A name for it."))


class Pod(Section):
    container = MapOf(Group(Container), names=t.dns_label)
    init_containers = ListOf(Group(InitContainer))
    volume = MapOf(Group(Volume), names=t.dns_label)
    affinity = MapOf(Group(Affinity))
    hostname = Key(t.dns_label, "Host name of the pods.")
    host_pid = Key(t.boolean, "Whether the pods see the host's processes.", False)
    host_aliases = ListOf(Group(HostAliases))
    image_pull_secretes = Key(t.words, "Names of pull secrets. It is spelled so.", [])


class Nodeselector(Section):
    key = Key(t.label_key, "Label key.", required=True)
    value = Key(t.label_value, "Label value.", "")


class Workload(Service, Pod):
    enabled = Key(t.boolean, "Whether it gets a Service: if it has ports; unset in an MCP model, no.")
    kind = Key(
        t.one_of("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "PetSet"),
        "Kind of workload. A PetSet becomes a StatefulSet.",
        "Deployment",
    )
    replicas = Key(t.integer, "Number of pods; unset leaves it to the cluster.")
    service_name = Key(t.dns_label, "Service that governs a StatefulSet; by default its own.")
    hostNetwork = Key(t.boolean, "Whether the pods use the host's network.", False)
    nodeSelector = ListOf(Group(Nodeselector), "Labels that its nodes must have.")


class Job(Pod, Namespaced):
    job = Key(t.dns_name, "The object is <job>-job; by default the entry's key.")
    restart_policy = Key(t.one_of("Never", "OnFailure"), "When a container restarts.", "Never")
    host_network = Key(t.boolean, "Whether the pods use the host's network.", False)
    node_selector = ListOf(Group(Nodeselector), "Labels that its nodes must have.")


class ControlIngressAnnotations(Section):
    name = Key(t.label_key, "Key of an annotation.", required=True)
    value = Key(scalar, "Its value.", "")


class ControlIngressTls(Section):
    hosts = ListOf(Key(ingress_host, "A host of the certificate."))
    secret_name = Key(t.dns_name, "Secret with the certificate.")


class Backend(Section):
    service = Key(t.dns_label, "Service that gets the requests.", required=True)
    port = Key(port_or_name, "Its port.", required=True)


class ControlIngressRulesHosts(Section):
    name = Key(ingress_host, "Host that the rule is for; unset, any.")
    paths = MapOf(Group(Backend), names=t.pattern("path", r"/\S*", "must start with a slash"))


class ControlIngressRules(Section):
    hosts = ListOf(Group(ControlIngressRulesHosts))


class Ingress(Namespaced):
    enabled = Key(t.boolean, "Whether it is written: yes, but unset in an MCP model, no.")
    cluster = Key(_name, "Folder of its file; by default the namespace.")
    class_name = Key(t.dns_name, "Its ingress class.")
    annotations = ListOf(Group(ControlIngressAnnotations))
    tls = Group(ControlIngressTls, optional=True)
    rules = Group(ControlIngressRules)
    backend = Group(Backend, optional=True)


class Control(Section):
    """API objects, written below /srv/kubernetes."""

    enabled = Key(t.boolean, "False leaves the files and objects as they are.", True)
    config_type = Key(t.line, "With default a config map is a folder, else a manifest.", "default")
    role = MapOf(Group(RbacRole), names=_name)
    priorityclass = MapOf(Group(PriorityClass), names=_name)
    configmap = MapOf(Group(ConfigMap), names=_name)
    secret = MapOf(Group(Secret), names=_name)
    endpoints = MapOf(Group(Endpoints), names=_name)
    service = MapOf(Group(Workload), names=_name)
    job = MapOf(Group(Job), names=_name)
    ingress = MapOf(Group(Ingress), names=_name)


class ClientLabel(Section):
    enabled = Key(t.boolean, "False takes back a label that this entry gave.", True)
    status = Key(t.one_of("present", "absent"), "Whether the nodes have it.", "present")
    key = Key(t.label_key, "Label key.", required=True)
    value = Key(t.label_value, "Label value.", "")
    node = ListOf(Key(t.dns_name, "A node to label."))


class ClientResources(Section):
    enabled = Key(t.boolean, "Whether this branch counts: yes, but unset in an MCP model, no.")
    label = MapOf(Group(ClientLabel))


class HelmRepository(Section):
    enabled = Key(t.boolean, "False removes the repository.", True)
    repository = Key(repository, "Its address, or a map of name to address.", secret=True)


class Chart(Section):
    enabled = Key(t.boolean, "False uninstalls the release.", True)
    release = Key(release_name, "Name of the release; by default the entry's key.")
    chart_name = Key(_chart, "repository/name, an oci:// or https:// address, or a path on the minion.")
    namespace = Key(t.dns_label, "Its namespace, which is made if need be.", "default")
    version = Key(t.line, "Version of the chart; unset, the newest at installation.")
    chart_values = Key(t.mapping, "Its values.", {}, secret=True, key="values")


class ClientHelm(Section):
    enabled = Key(t.boolean, "Whether this branch counts: yes, but unset in an MCP model, no.")
    repos = MapOf(Group(HelmRepository), names=_name)
    charts = MapOf(Group(Chart))


class ClientSettings(Section):
    """Node labels and Helm charts."""

    enabled = Key(t.boolean, "False leaves labels and charts as they are.", True)
    kubeconfig = Key(t.path, "Credentials for the cluster; on a master, the formula's own.")
    pkgs = ListOf(Key(_package, "A package that the charts need."))
    apiserver = Unread("Not read: the kubeconfig names the server.")
    resources = Group(ClientResources)
    helm = Group(ClientHelm)


WORKLOAD = Group(Workload)

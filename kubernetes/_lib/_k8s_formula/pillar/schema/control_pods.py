"""Declares the keys that describe a pod, which control:service and control:job share."""

from __future__ import annotations

import re
from typing import Any

import yaml

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key, ListOf, MapOf, Section, Unread
from _k8s_formula.pillar.schema.addons import Resources, ResourcesGroup
from _k8s_formula.pillar.schema.control_objects import data_key, scalar

_tag = t.pattern(r"(?a)\w[-\w.@:]*", "must be an image tag")
_VOLUME_TYPES = t.one_of("emptyDir", "hostPath", "glusterfs", "configMap", "secret")


@t.described("text")
def unquoted(value: Any) -> str:
    """Return text without the second pair of quotes that MCP models put around it, as in "'300'"."""
    text = scalar(value)
    if not re.fullmatch(r"""'([^'\n]|'')*'|"([^"\\\n]|\\.)*\"""", text):
        return text
    try:
        return t.text(yaml.safe_load(text))
    except (yaml.YAMLError, ValueError):
        return text


@t.described("a port number or a port's name")
def port_or_name(value: Any) -> int | str:
    """Return a port's number or its name."""
    return t.port(value) if t.line(value).isdecimal() else t.dns_label(value)


@t.described("a list of a program and its arguments")
def _command(value: Any) -> list[str]:
    return [scalar(word) for word in (value if isinstance(value, list) else [value])]


@t.described("a name of up to 15 letters, digits and hyphens")
def _port_name(value: Any) -> str:
    word = t.line(value).lower()
    if not re.fullmatch(r"(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*", word):
        raise Invalid("must be up to 15 letters, digits and single hyphens, with a letter among them")
    return word


@t.described("one of emptyDir, hostPath, glusterfs, configMap, secret")
def _volume_type(value: Any) -> str:
    # Mirantis' formula spelled these in camel case for services, and with underscores for jobs.
    return _VOLUME_TYPES(t.line(value).replace("_", ""))


class Port(Section):
    """These keys are common to the ports of containers and Services."""

    port = Key(t.port, "This is the number of the port.", required=True)
    protocol = Key(t.one_of("TCP", "UDP", "SCTP"), "The port uses this protocol.", "TCP")


class ContainerPort(Port):
    name = Key(_port_name, "Probes and Services can refer to the port by this name.")


class Variable(Section):
    name = Key(t.line, "The environment variable has this name.", required=True)
    value = Key(
        unquoted, "The variable has this value. Quotes around the whole value are removed.", "", secret=True
    )
    fieldPath = Key(t.line, "The variable takes its value from this field of the pod, such as status.podIP.")
    field_path = Unread("Use fieldPath instead.")


class VolumeMount(Section):
    name = Key(t.dns_label, "The container mounts the pod's volume of this name.", required=True)
    mount = Key(t.path, "The volume is mounted at this path.", required=True)
    read_only = Key(t.boolean, "If this is true, the container cannot write to the volume.", False)
    sub_path = Key(t.line, "Only this file or directory of the volume is mounted.")


class Probe(Section):
    type = Key(
        t.one_of("http", "exec", "tcp"),
        "The probe sends an HTTP request, runs a command, or opens a TCP connection.",
        required=True,
    )
    path = Key(t.line, "An http probe requests this path.", "/")
    port = Key(port_or_name, "An http or tcp probe connects to this port.")
    command = Key(_command, "An exec probe runs this command.", secret=True)
    initial_delay = Key(t.integer, "The first probe comes this many seconds after the container starts.")
    timeout = Key(t.integer, "The probe fails after this many seconds.")


class Container(Section):
    registry = Key(t.image, "The image is in this registry, which is put before its name.")
    image = Key(t.image, "The container runs this image.", required=True)
    tag = Key(_tag, "The image has this tag.")
    image_pull_policy = Key(
        t.one_of("IfNotPresent", "Always", "Never"),
        "This policy says when the kubelet pulls the image.",
        "IfNotPresent",
    )
    privileged = Key(t.boolean, "If this is true, the container is privileged.", False)
    command = Key(
        _command, "The container runs this command instead of the image's entry point.", secret=True
    )
    resources = ResourcesGroup(Resources)
    ports = ListOf(Group(ContainerPort), "The container listens on these ports.")
    variables = ListOf(Group(Variable), "The container gets these environment variables.")
    volumes = ListOf(Group(VolumeMount), "The container mounts these volumes of the pod.")
    liveness_probe = Group(Probe, optional=True)
    readiness_probe = Group(Probe, optional=True)


class InitContainer(Container):
    name = Key(t.dns_label, "The init container has this name.", required=True)


class VolumeItem(Section):
    key = Key(data_key, "The volume holds this key of the ConfigMap or Secret.", required=True)
    path = Key(t.line, "The key's file has this path in the volume.", required=True)


class Volume(Section):
    type = Key(
        _volume_type,
        "The volume is of this type. Spellings such as config_map work too. A configMap or secret volume "
        "holds the object that has the volume's name.",
        required=True,
    )
    path = Key(t.line, "This is the path on the node for hostPath, or the volume's name for glusterfs.")
    endpoints = Key(t.dns_name, "The Endpoints object of this name lists the GlusterFS servers.")
    read_only = Key(t.boolean, "If this is true, a glusterfs volume is read-only.", False)
    version = Key(
        t.dns_name,
        "This is added to the ConfigMap's name, after a hyphen. The default is 1 under control:service, and "
        "nothing under control:job.",
    )
    item = MapOf(Group(VolumeItem), "If this is set, the volume holds only these keys of its object.")


class AffinitySelector(Section):
    key = Key(t.label_key, "The selector tests the label with this key.", required=True)
    value = Key(t.label_value, "The label is compared with this value, in addition to any under values.")
    operator = Key(
        t.one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
        "The label is tested with this operator.",
        "In",
    )
    value_list = ListOf(Key(t.label_value, "The label is compared with these values."), key="values")


class AffinityExpression(Section):
    name = Unread("The kind of affinity decides what is selected.")
    selectors = ListOf(Group(AffinitySelector), "A node or pod must match all of these selectors.")


class Affinity(Section):
    name = Key(
        t.one_of("nodeAffinity", "podAffinity", "podAntiAffinity"),
        "The rule places the pods on certain nodes, near certain pods, or away from them.",
        required=True,
    )
    type = Key(
        t.one_of("required", "preferred"), "With preferred, the scheduler may break the rule.", "required"
    )
    topology_key = Key(
        t.label_key,
        "Pods are near each other if their nodes have the same value for this label.",
        "kubernetes.io/hostname",
    )
    expression = MapOf(Group(AffinityExpression))


class HostAlias(Section):
    ip = Key(t.address, "The pods' /etc/hosts gets a line for this address.", required=True)
    hostnames = ListOf(Key(t.dns_name, "These names resolve to the address."))


class SelectorLabel(Section):
    key = Key(t.label_key, "The node must have a label with this key.", required=True)
    value = Key(t.label_value, "The node's label must have this value.", "")


def node_selector_key() -> ListOf[SelectorLabel]:
    """Declare the node selector, which control:service and control:job spell differently."""
    return ListOf(Group(SelectorLabel), "The pods run only on nodes that have all of these labels.")


def host_network_key() -> Key[bool]:
    """Declare the host network switch, which control:service and control:job spell differently."""
    return Key(t.boolean, "If this is true, the pods use the node's network.", False)


class Pod(Section):
    """These keys are common to the pods of workloads and Jobs."""

    container = MapOf(
        Group(Container), "Each pod runs these containers. At least one is required.", names=t.dns_label
    )
    init_containers = ListOf(
        Group(InitContainer), "These containers run to completion, in order, before the others start."
    )
    volume = MapOf(Group(Volume), "The containers can mount these volumes.", names=t.dns_label)
    affinity = MapOf(Group(Affinity), "The scheduler places the pods by these rules.")
    hostname = Key(t.dns_label, "The pods have this host name.")
    host_pid = Key(t.boolean, "If this is true, the pods see the node's processes.", False)
    host_aliases = ListOf(Group(HostAlias))
    image_pull_secretes = Key(
        t.words,
        "Images are pulled with the Secrets of these names. The key's spelling is that of Mirantis' formula.",
        [],
    )

"""Declares the pillar keys of the container runtime."""

from __future__ import annotations

from _k8s_formula.pillar import program_options
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, MapOf, Section
from _k8s_formula.pillar.schema.outside import registry_host

RUNC = "io.containerd.runc.v2"


class Crictl(Section):
    """crictl is a command-line client for the container runtime."""

    source = Key(t.url, "crictl is installed from the archive at this URL. By default it is not installed.")
    hash = Key(t.checksum, "The crictl archive must have this checksum.")


class Runc(Section):
    """A node that gets containerd from its publisher gets runc in the same way."""

    version = Key(
        t.exact_version, "This release of runc is installed. If the key is unset, a node keeps its own."
    )
    hash = Key(t.checksum, "runc must have this checksum. The default is the published one.")


class Runtime(Section):
    """Each entry adds a runtime, and a RuntimeClass of the same name. Install its programs yourself.

    Example::

        kubernetes:
          common:
            containerd:
              runtimes:
                gvisor:
                  type: io.containerd.runsc.v1
                nvidia:
                  program: /usr/bin/nvidia-container-runtime
                  node_selector: {gpu: "true"}
    """

    type = Key(
        t.pattern(r"/\S+|[-\w]+(\.[-\w]+)+", "must be a name such as io.containerd.runsc.v1, or a path"),
        "containerd starts this shim.",
        RUNC,
    )
    program = Key(t.path, "The shim of runc runs this program in place of runc.")
    options = Key(program_options.configuration, "The shim gets these options.", {})
    node_selector = MapOf(
        Key(t.label_value, "Pods of the class run only on nodes that have this label.", ""), names=t.label_key
    )


class Containerd(Section):
    """containerd runs the containers of every node.

    Example::

        kubernetes:
          common:
            containerd:
              mirrors:
                docker.io: https://cache.example.org
              configuration:
                debug:
                  level: warn
    """

    enabled = Key(
        t.boolean,
        "Before Kubernetes 1.24, false makes the node use Docker. The default is true, but false in an "
        "MCP model.",
    )
    package = Key(
        t.package,
        "containerd is installed from this package. By default a node that has no containerd gets the "
        "distribution's package if that suits the Kubernetes release, and otherwise the publisher's release.",
    )
    version = Key(
        t.exact_version,
        "This release of containerd is installed from its publisher, and replaces any that the node "
        "has. If the key is unset, a node keeps its containerd.",
    )
    hash = Key(t.checksum, "containerd's archive must have this checksum. The default is the published one.")
    runc = Group(Runc)
    mirrors = MapOf(
        ListOf(Key(t.base_url, "containerd tries these mirrors before the registry with this host name.")),
        names=registry_host,
    )
    configuration = Key(
        program_options.configuration,
        "These settings are merged into containerd's config.toml. Write them in its version 2 layout.",
        {},
        secret=True,
    )
    runtimes = MapOf(Group(Runtime), names=t.dns_label)
    crictl = Group(Crictl)

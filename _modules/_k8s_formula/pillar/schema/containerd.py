"""Declares the pillar keys of the container runtime."""

from __future__ import annotations

from _k8s_formula.pillar import program_options
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, MapOf, Section

_registry_host = t.pattern(r"[A-Za-z0-9_][-A-Za-z0-9.]*(:[0-9]+)?", "must be a registry's host name")


class Crictl(Section):
    """crictl is a command-line client for the container runtime."""

    source = Key(t.url, "crictl is installed from the archive at this URL. By default it is not installed.")
    hash = Key(t.checksum, "The crictl archive must have this checksum.")


class Runc(Section):
    """A node that gets containerd from its publisher gets runc in the same way."""

    version = Key(
        t.exact_version, "This release of runc is installed. If the key is unset, a node keeps its own."
    )
    hash = Key(t.checksum, "runc must have this checksum. By default it is read beside the download.")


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
        "This release of containerd is installed from its publisher, also in place of the one that the node "
        "has. If the key is unset, a node keeps its containerd.",
    )
    hash = Key(
        t.checksum, "The publisher's archive must have this checksum. By default it is read beside it."
    )
    runc = Group(Runc)
    mirrors = MapOf(
        ListOf(Key(t.base_url, "containerd tries these mirrors before the registry with this host name.")),
        names=_registry_host,
    )
    configuration = Key(
        program_options.configuration,
        "These settings are merged into containerd's config.toml. Write them in its version 2 layout.",
        {},
        secret=True,
    )
    crictl = Group(Crictl)

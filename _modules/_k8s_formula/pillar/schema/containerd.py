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
        "distribution's package.",
    )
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

"""Declares the pillar keys that say where the Kubernetes programs and the CNI plugins come from."""

from __future__ import annotations

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, Section


class ProgramSource(Section):
    """A file that the formula downloads."""

    source = Key(t.url, "The file is downloaded from this URL. By default it is the official release.")
    hash = Key(
        t.checksum,
        "The file must have this checksum. For the official release, the default is the published one.",
    )


class Binaries(Section):
    """Each Kubernetes program can come from a URL of your own.

    Example::

        kubernetes:
          common:
            binaries:
              kubelet:
                source: https://files.example.org/v1.36.8/kubelet
                hash: sha256=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
    """

    kubelet = Group(ProgramSource)
    kubectl = Group(ProgramSource)
    kube_proxy = Group(ProgramSource, key="kube-proxy")
    kube_apiserver = Group(ProgramSource, key="kube-apiserver")
    kube_controller_manager = Group(ProgramSource, key="kube-controller-manager")
    kube_scheduler = Group(ProgramSource, key="kube-scheduler")


class Hyperkube(Section):
    """Before Kubernetes 1.17, a node can run the single program hyperkube, as MCP's nodes do.

    Example::

        kubernetes:
          common:
            version: "1.13.6"
            hyperkube:
              image: registry.example.org/hyperkube-amd64:v1.13.6
    """

    image = Key(
        t.image, "hyperkube is copied from this image. Its tag gives the release if common:version is unset."
    )
    source = Key(
        t.url, "hyperkube is downloaded from this URL. Its name gives the release if common:version is unset."
    )
    source_hash = Key(t.checksum, "The downloaded hyperkube must have this checksum.")
    pause_image = Key(t.image, "Pod sandboxes run this image if common:pause_image is unset.")


class CniPlugins(ProgramSource):
    """Every node gets an archive of the reference CNI plugins.

    Example::

        kubernetes:
          common:
            cni:
              plugins:
                version: 1.7.1
    """

    version = Key(
        t.exact_version,
        "This release of the CNI plugins is installed. If the key is unset, a node keeps its release. "
        "With a hash, the default is 1.8.0.",
        "1.9.1",
    )


class Cni(Section):
    """The Container Network Interface (CNI) connects pods to their network."""

    plugins = Group(CniPlugins)

"""Defines the addon glusterfs, which creates the Endpoints that GlusterFS volumes refer to."""

from __future__ import annotations

from _k8s_formula.addons.framework.addon import Addon, AddonSection
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, ListOf, Section
from _k8s_formula.pillar.node import Node


class Server(Section):
    host = Key(t.address, "A GlusterFS server has this address.", required=True)
    port = Key(t.port, "The server listens on this port. The default is storage:port.")


class Settings(AddonSection):
    """Before Kubernetes 1.26, pods can mount the volumes of GlusterFS servers.

    Example::

        kubernetes:
          master:
            storage:
              engine: glusterfs
              members:
                - host: 192.0.2.31
                - host: 192.0.2.32
    """

    branch = "master:storage"

    engine = Key(t.one_of("none", "glusterfs"), "The value glusterfs creates the servers' Endpoints.", "none")
    port = Key(t.port, "The GlusterFS servers listen on this port.", 24007)
    members = ListOf(Group(Server))


def _values(node: Node) -> dict[str, object]:
    """Group the servers by port, which is how the API server stores Endpoints."""
    settings = Settings.of(node)
    servers: dict[int, list[str]] = {}
    for member in settings.members:
        servers.setdefault(member.port or settings.port, []).append(member.host)
    return {"servers": {port: sorted(set(hosts)) for port, hosts in servers.items()}, "port": settings.port}


def _check(node: Node) -> None:
    if not Settings.of(node).members:
        node.findings.error(f"{Settings.branch}:members", "is empty; list the GlusterFS servers")
    if not node.release.has("volume glusterfs"):
        cause = (
            "Kubernetes cannot mount GlusterFS from 1.26 on; use an NFS CSI driver or a host mount instead"
        )
        node.findings.warn(f"{Settings.branch}:engine", cause)


ADDON = Addon(
    "glusterfs",
    keys=Settings.declaration(),
    enabled=lambda node: node.is_master and Settings.of(node).engine == "glusterfs",
    templates=lambda node: ["glusterfs.yaml"],
    values=_values,
    check=_check,
)

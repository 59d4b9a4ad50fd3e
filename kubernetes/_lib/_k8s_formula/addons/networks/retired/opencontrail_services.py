"""Runs OpenContrail 4's services as pods on the masters. The opencontrail formula writes their files."""

from __future__ import annotations

import base64
import re
from typing import Mapping

from _k8s_formula.addons.framework import build
from _k8s_formula.addons.framework.addon import Addon
from _k8s_formula.addons.networks import cni
from _k8s_formula.addons.networks.retired import opencontrail
from _k8s_formula.core.parts import Object
from _k8s_formula.core.templates import Files
from _k8s_formula.mcp import inherited, mcp_trust
from _k8s_formula.pillar.node import Node

_SERVICES = ("controller", "analyticsdb", "analytics")
# An MCP cluster has this Erlang cookie unless its model sets one, and all RabbitMQ nodes need the same.
_MCP_COOKIE = "YTQMGYEHFATZPDKPOCXX"
_SECRET = "opencontrail-rabbitmq"

_ZOOKEEPER = "/etc/zookeeper/conf"
_BOTH_DATABASES = ("/etc/cassandra/logback.xml", f"{_ZOOKEEPER}/log4j.properties", "/var/lib/zookeeper/myid")
_KAFKA = [f"/usr/share/kafka/config/{name}.properties" for name in ("server", "consumer", "zookeeper")]
# For each service, these two tables map a path in the container to a path on the master.
_DIRECTORIES: dict[str, dict[str, str]] = {
    "controller": {
        "/var/lib/cassandra": "/var/lib/configdb",
        "/var/lib/zookeeper": "/var/lib/config_zookeeper_data",
    },
    "analyticsdb": {
        "/var/lib/cassandra": "/var/lib/analyticsdb",
        "/var/lib/zookeeper": "/var/lib/analyticsdb-zookeeper-data",
        "/usr/share/kafka/logs": "/usr/share/kafka/logs",
    },
}
_FILES = {
    "controller": {
        path: path
        for path in (
            *_BOTH_DATABASES,
            "/etc/cassandra/cassandra-env.sh",
            "/etc/cassandra/cassandra.yaml",
            f"{_ZOOKEEPER}/zoo.cfg",
        )
    },
    "analyticsdb": {
        **{path: path for path in (*_BOTH_DATABASES, *_KAFKA)},
        "/etc/cassandra/cassandra-env.sh": "/etc/cassandra/cassandra-env-analytics.sh",
        "/etc/cassandra/cassandra.yaml": "/etc/cassandra/cassandra_analytics.yaml",
        f"{_ZOOKEEPER}/zoo.cfg": f"{_ZOOKEEPER}/zoo_analytics.cfg",
    },
    "analytics": {"/etc/redis/redis.conf": "/etc/redis/redis.conf"},
}
# The controller's image starts a RabbitMQ and a Redis of its own, on ports that other containers need.
_FREE_PORTS = (
    "for name in rabbitmq-server redis-server; do service $name stop; systemctl disable $name; done; true"
)
# This joins the first master's RabbitMQ cluster. If it fails, the container restarts and tries again.
_JOIN = """\
until rabbitmqctl -q node_health_check; do sleep 2; done
if ! rabbitmqctl -q cluster_status | grep -qw "rabbit@$FIRST_MASTER"; then
  rabbitmqctl stop_app && rabbitmqctl join_cluster "rabbit@$FIRST_MASTER" && rabbitmqctl start_app || exit 1
fi
rabbitmqctl set_policy ha-all . '{"ha-mode": "all", "ha-sync-mode": "automatic"}'
"""


def _images(node: Node) -> dict[str, str | None]:
    """Return the pillar's image for each service, by its key under common:addons:opencontrail."""
    names = ("controller", "analytics", "analyticsdb", "kube_manager")
    return {name: node.addons.opencontrail[name].image for name in names}


def _has_services(node: Node) -> bool:
    return all(_images(node)[name] for name in _SERVICES)


def _check(node: Node) -> None:
    if not node.is_master:
        return
    for name, image in _images(node).items():
        if not image:
            lost = "kube-manager is" if name == "kube_manager" else "OpenContrail's services are"
            node.findings.warn(
                f"common:addons:opencontrail:{name}:image", f"is unset, so {lost} not deployed"
            )
    is_public = not node.addons.contrail.rabbitmq_erlang_cookie and _cookie_in_use(node) == _MCP_COOKIE
    if _has_services(node) and is_public:
        cause = "is unset, so RabbitMQ keeps MCP's default cookie, which is public; set your own"
        node.findings.warn("common:addons:contrail:rabbitmq_erlang_cookie", cause)


def _cookie_in_use(node: Node) -> str | None:
    """Return the cookie in this master's addon files. A RabbitMQ with another could not rejoin the rest."""
    ours = inherited.addon_files(node.facts, f"contrail/{build.OBJECTS}")
    if found := re.search(r"\bcookie: ((?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2})\n", ours):
        return base64.b64decode(found[1]).decode(errors="replace")
    return _MCP_COOKIE if _MCP_COOKIE in inherited.addon_files(node.facts, "contrail/contrail.yaml") else None


def _objects(node: Node, files: Files) -> list[Object]:
    found = []
    if _has_services(node):
        given = node.addons.contrail.rabbitmq_erlang_cookie
        # MCP's pipeline may write the addons before there is a key. The pods then wait for a later run.
        if cookie := given or _cookie_in_use(node) or mcp_trust.derived_secret(node, _SECRET, files):
            metadata = {"name": _SECRET, "namespace": cni.SYSTEM}
            data = {"cookie": base64.b64encode(cookie.encode()).decode()}
            found.append({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
        services = _daemon_set(node, "opencontrail", _SERVICES, _rabbitmq(node))
        # A rolling update would not wait for the databases to rejoin, and could cost them their quorum.
        services["spec"]["updateStrategy"] = {"type": "OnDelete"}
        found.append(services)
    if node.addons.opencontrail.kube_manager.image and opencontrail.configures_kube_manager(node):
        found.append(_daemon_set(node, "kube-manager", ("kube-manager",)))
    return found


def _after_start(script: str) -> Object:
    return {"postStart": {"exec": {"command": ["/bin/sh", "-c", script]}}}


def _rabbitmq(node: Node) -> Object:
    names = [member.name for member in node.master.etcd.members if member.name] or list(node.masters)
    cookie = {
        "name": "RABBITMQ_ERLANG_COOKIE",
        "valueFrom": {"secretKeyRef": {"name": _SECRET, "key": "cookie"}},
    }
    version = node.addons.contrail.rabbitmq_version or "3.6.6"
    return {
        "name": "rabbitmq",
        "image": f"docker.io/library/rabbitmq:{version}-management-alpine",
        "env": [cookie, *cni.env({"FIRST_MASTER": min(names, default=node.name).partition(".")[0]})],
        "lifecycle": _after_start(_JOIN),
    }


def _mounts(service: str) -> dict[str, Mapping[str, str]]:
    """Return a service's hostPath volumes, by their path in the container."""
    directories = {
        "/etc/contrail": "/etc/contrail",
        "/var/log/contrail": "/var/log/contrail",
        "/var/log/journal": f"/var/log/journal/contrail-{service}",
        **_DIRECTORIES.get(service, {}),
    }
    return {
        **{inside: {"path": path, "type": "DirectoryOrCreate"} for inside, path in directories.items()},
        **{inside: {"path": path, "type": "File"} for inside, path in _FILES.get(service, {}).items()},
    }


def _volume_name(volume: Mapping[str, str]) -> str:
    return re.sub("[^a-z0-9]+", "-", volume["path"][1:])


def _container(node: Node, service: str) -> Object:
    values: dict[str, object] = {
        "CONTRAIL_UID": opencontrail.account(node, "passwd"),
        "CONTRAIL_GID": opencontrail.account(node, "group"),
    }
    if service == "controller" and node.foreign("opencontrail"):
        values["API_WORKERS"] = node.foreign("opencontrail:config:api:workers_count") or 4
    return {
        "name": f"opencontrail-{service}",
        "image": _images(node)[service.replace("-", "_")],
        "securityContext": {"privileged": True},  # each container runs systemd
        "env": cni.env(values),
        "volumeMounts": [
            {"name": _volume_name(volume), "mountPath": inside} for inside, volume in _mounts(service).items()
        ],
        **({"lifecycle": _after_start(_FREE_PORTS)} if service == "controller" else {}),
    }


def _daemon_set(node: Node, name: str, services: tuple[str, ...], *others: Object) -> Object:
    volumes = {_volume_name(volume): volume for service in services for volume in _mounts(service).values()}
    pod = {
        **cni.on_masters(node),
        "automountServiceAccountToken": False,
        "containers": [*others, *(_container(node, service) for service in services)],
        "volumes": [{"name": volume_name, "hostPath": volume} for volume_name, volume in volumes.items()],
    }
    labels = {"app": name}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": cni.SYSTEM, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


ADDON = Addon(
    "contrail",
    enabled=lambda node: opencontrail.runs(node, 4),
    objects=_objects,
    check=_check,
)

"""Defines the addon traefik, which serves Ingresses and the routes of the Gateway API."""

from __future__ import annotations

import re
from typing import Any, Iterator

from _k8s_formula.addons import metallb, node_ports
from _k8s_formula.addons.framework import build
from _k8s_formula.addons.framework.addon import Addon, AddonSection, Pin, pinned
from _k8s_formula.addons.framework.images import Image
from _k8s_formula.pillar import program_options
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import (
    PodSettings,
    PublishedManifest,
    enabled_key,
    namespace_key,
    service_type,
)

IMAGE = Image("docker.io/library/traefik:v3.7.15")
# Traefik 3.7 works with this release of the Gateway API. 3.8 needs 1.6.
GATEWAY_API = Pin(
    "https://github.com/kubernetes-sigs/gateway-api/releases/download/v1.5.1/standard-install.yaml",
    "sha256=751002b3b91a87f7ae3bd2517c79a47a8d7ed6702901808a1cf9bd97d284f9b8",
)

# The Service and the probes rely on these flags. Each has a pattern for the values that work, and their name.
_RELIED_ON = {
    "entrypoints.web.address": (".*:80(/tcp)?", "the port 80"),
    "entrypoints.websecure.address": (".*:443(/tcp)?", "the port 443"),
    "entrypoints.traefik.address": (".*:8080(/tcp)?", "the port 8080"),
    "ping": ("true", "true"),
    "ping.entrypoint": ("traefik", "traefik"),
    "ping.manualrouting": ("false", "false"),
}


@t.described("a map of flags to their values")
def _flags(value: Any) -> dict[str, str | None]:
    """Return the flags of a map, which may be nested as in Traefik's own configuration file."""
    found = list(_flattened("", t.mapping(value)))
    names = [name.lower() for name, _ in found]
    for name, item in found:
        if not re.fullmatch(r"\w[-\w]*(\[[0-9]+\])?(\.[^\s.=]+)*", name):
            raise Invalid(
                f"has {name.partition('=')[0]!r}, which must be a flag's name alone, as in log.level"
            )
        if names.count(name.lower()) > 1:
            raise Invalid(f"has {name} twice, in two spellings; keep one")
        pattern, needed = _RELIED_ON.get(name.lower(), (".*", ""))
        if item is not None and not re.fullmatch(pattern, item):
            raise Invalid(f"has {name}, for which Traefik's Service and probes need {needed}")
    return dict(found)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, str | None]]:
    if isinstance(value, dict) and (value or not name):
        for below, item in value.items():
            yield from _flattened(f"{name}.{below}" if name else below.lstrip("-"), item)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for index, item in enumerate(value):
            yield from _flattened(f"{name}[{index}]", item)
    elif value != []:
        yield name, None if value in (None, "", {}) else program_options.switch_or_value(value)


class Settings(AddonSection, PodSettings):
    """Traefik passes HTTP and HTTPS requests from outside the cluster on to Services.

    Example::

        kubernetes:
          common:
            addons:
              traefik:
                enabled: true
                tls_secret: wildcard
                daemon_opts:
                  entryPoints.websecure.transport.respondingTimeouts.readTimeout: 10m
    """

    branch = "common:addons:traefik"

    enabled = enabled_key("Traefik")
    namespace = namespace_key("traefik")
    service_type = Key(
        service_type,
        "Its Service has this type. The default is LoadBalancer with MetalLB or a cloud provider, and "
        "NodePort without.",
    )
    http_node_port = Key(t.port, "With the type NodePort, every node serves HTTP on this port.", 30080)
    https_node_port = Key(t.port, "With the type NodePort, every node serves HTTPS on this port.", 30443)
    default = Key(
        t.boolean,
        "Traefik serves the Ingresses that name no class. By default it does, unless ingress-nginx runs.",
    )
    gateway_api = Key(
        t.boolean,
        "The cluster gets the Gateway API and a Gateway. By default it does from Kubernetes 1.31 on.",
    )
    tls_secret = Key(
        t.dns_name, "The Gateway serves HTTPS with the certificate in this Secret of Traefik's namespace."
    )
    daemon_opts = Key(
        _flags,
        "These flags are passed to Traefik, and override the formula's flags of the same name. An empty "
        "value means true, unless the formula sets that flag or one below it.",
        {},
    )
    manifest = Group(PublishedManifest)


def _is_deployed(node: Node) -> bool:
    return Settings.of(node).enabled and node.release.has("unprivileged port sysctl")


def _has_gateway(node: Node) -> bool:
    given = Settings.of(node).gateway_api
    return node.release.has("gateway api") if given is None else given


def _service_type(node: Node) -> str:
    has_balancers = metallb.Settings.of(node).enabled or node.common.cloudprovider.enabled
    return Settings.of(node).service_type or ("LoadBalancer" if has_balancers else "NodePort")


def _values(node: Node) -> dict[str, object]:
    settings, has_gateway = Settings.of(node), _has_gateway(node)
    is_default = not node.addons["ingress-nginx"]["enabled"] if settings.default is None else settings.default
    flags = {
        "global.checkNewVersion": "false",
        "entryPoints.web.address": ":80",
        "entryPoints.websecure.address": ":443",
        "entryPoints.websecure.http.tls": "true",
        "entryPoints.traefik.address": ":8080",
        "ping": "true",
        "providers.kubernetesIngress.ingressEndpoint.publishedService": f"{settings.namespace}/traefik",
        # Without this, Traefik also serves the Ingresses that name no class.
        "providers.kubernetesIngress.ingressClass": None if is_default else "traefik",
        "providers.kubernetesGateway.statusAddress.service.name": has_gateway and "traefik",
        "providers.kubernetesGateway.statusAddress.service.namespace": has_gateway and settings.namespace,
    }
    for entry_point in ("web", "websecure"):  # A pod serves on until kube-proxy has stopped using it.
        flags[f"entryPoints.{entry_point}.transport.lifeCycle.requestAcceptGraceTimeout"] = "5s"
    return {
        "image": IMAGE.default(node),
        "priority_class": build.priority_class(node, settings.namespace),
        "arguments": _arguments({name: str(value) for name, value in flags.items() if value}, settings),
        "service_type": _service_type(node),
        "has_gateway": has_gateway,
        "is_default": is_default,
    }


def _arguments(ours: dict[str, str], settings: Settings) -> list[str]:
    """Return the formula's flags, overridden by the pillar's. Traefik ignores the case of their names."""
    flags = {name.lower(): (name, value) for name, value in ours.items()}
    for name, value in settings.daemon_opts.items():
        if value or not any(f"{other}.".startswith(f"{name.lower()}.") for other in flags):
            flags[name.lower()] = (name, value or "true")
    return build.arguments(dict(flags.values()))


def _check(node: Node) -> None:
    settings, error, key = Settings.of(node), node.findings.error, Settings.branch
    if not settings.enabled:
        return
    if not _is_deployed(node):
        node.findings.warn(f"{key}:enabled", "is not deployed, because it needs Kubernetes 1.22 or later")
    if settings.gateway_api and not (node.release.has("gateway api") or settings.manifest.source):
        error(f"{key}:gateway_api", f"needs Kubernetes 1.31 or later, or kubernetes:{key}:manifest:source")
    if settings.tls_secret and not _has_gateway(node):
        cause = "has no effect without the Gateway API; an Ingress names its own Secret"
        node.findings.warn(f"{key}:tls_secret", cause)
    if _service_type(node) != "NodePort":
        return
    first, last = node_ports.bounds(node)
    for name in ("http_node_port", "https_node_port"):
        if not first <= settings[name] <= last:
            error(f"{key}:{name}", f"{settings[name]} is outside the range of node ports, {first}-{last}")
    if settings.http_node_port == settings.https_node_port:
        error(f"{key}:https_node_port", "must differ from http_node_port")


ADDON = Addon(
    "traefik",
    keys=Settings.declaration(),
    enabled=_is_deployed,
    settings=Settings.of,
    templates=lambda node: ["traefik.yaml", *(["gateway.yaml"] if _has_gateway(node) else [])],
    values=_values,
    pin=lambda node: pinned(Settings.of(node).manifest, GATEWAY_API) if _has_gateway(node) else None,
    level="restricted",
    check_on_masters=_check,
)

"""Defines the addon network-policies, in which kube-router enforces NetworkPolicy and does nothing else."""

from __future__ import annotations

from _k8s_formula.addons import node_ports
from _k8s_formula.addons.framework import build
from _k8s_formula.addons.framework.addon import Addon, AddonSection
from _k8s_formula.addons.framework.images import Image
from _k8s_formula.addons.networks import calico_common, cni
from _k8s_formula.api.completion import AWAITS_POLICY
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import PodSettings, namespace_key

IMAGE = Image("docker.io/cloudnativelabs/kube-router:v2.11.1")
_UNENFORCED = ("bridge", "flannel")


class Settings(AddonSection, PodSettings):
    """kube-router enforces NetworkPolicy on the networks bridge and flannel, which do not do that themselves.

    Example::

        kubernetes:
          common:
            addons:
              network-policies:
                enabled: true
    """

    branch = "common:addons:network-policies"

    enabled = Key(
        t.boolean,
        "With true, kube-router's controller always runs, and with false never. By default it starts with "
        "the cluster's first NetworkPolicy.",
    )
    namespace = namespace_key()
    enforced_elsewhere = Key(
        t.boolean, "You run a controller of your own, so the formula starts none and does not warn.", False
    )


def cure(node: Node) -> str | None:
    """Return what to do so that NetworkPolicy is enforced, or None unless it is known not to be."""
    network = _default_network(node)
    if Settings.of(node).enforced_elsewhere or _is_deployed(node):
        return None
    if network == "calico" and calico_common.uses_etcd(node) and not calico_common.enforces_policies(node):
        return "set kubernetes:pool:network:calico:policy:enabled"
    if network not in _UNENFORCED:
        return None
    return "upgrade to Kubernetes 1.21" if _obstacle(node) else f"set kubernetes:{Settings.branch}:enabled"


def _default_network(node: Node) -> str:
    return next(iter(cni.networks(node)), "none")


def _obstacle(node: Node) -> str | None:
    if _default_network(node) in ("calico", "opencontrail"):
        return f"{_default_network(node)} enforces policies itself"
    return None if node.release.has("endpoint slices") else "it needs Kubernetes 1.21 or later"


def _is_deployed(node: Node) -> bool:
    settings = Settings.of(node)
    is_needed = _default_network(node) in _UNENFORCED and not settings.enforced_elsewhere
    return (is_needed if settings.enabled is None else settings.enabled) and not _obstacle(node)


def _values(node: Node) -> dict[str, object]:
    families = {":" in addresses for addresses in node.service_ranges}
    flags = {
        "run-firewall": "true",
        "run-router": "false",
        "run-service-proxy": "false",
        "enable-cni": "false",
        "enable-ipv4": str(False in families).lower(),
        "enable-ipv6": str(True in families).lower(),
        "service-cluster-ip-range": ",".join(node.service_ranges),
        "service-node-port-range": node_ports.as_text(node),
        "health-addr": "127.0.0.1",
    }
    return {
        "image": IMAGE.default(node),
        "arguments": build.arguments(flags),
        "awaited_label": None if Settings.of(node).enabled else AWAITS_POLICY,
    }


def _check(node: Node) -> None:
    if Settings.of(node).enabled and (obstacle := _obstacle(node)):
        node.findings.warn(f"{Settings.branch}:enabled", f"is not deployed, because {obstacle}")


ADDON = Addon(
    "network-policies",
    keys=Settings.declaration(),
    enabled=_is_deployed,
    settings=Settings.of,
    templates=lambda node: ["network-policies.yaml"],
    values=_values,
    check_on_masters=_check,
)

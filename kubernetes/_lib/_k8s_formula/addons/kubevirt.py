"""Defines the addon kubevirt, which runs virtual machines as pods."""

from __future__ import annotations

import re
from typing import Iterator

from _k8s_formula.addons.framework import build, images
from _k8s_formula.addons.framework.addon import Addon, AddonSection, Pin, pinned
from _k8s_formula.core.parts import Object
from _k8s_formula.downloads import installer
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.addons import (
    PodSettings,
    PublishedManifest,
    enabled_key,
    namespace_key,
)

# KubeVirt builds this file for each release and keeps it in no source tree, so the pillar gives its hash.
_URL = "https://github.com/kubevirt/kubevirt/releases/download/v{}/kubevirt-operator.yaml"
_URLS_SINCE = {32: _URL.format("1.7.0"), 34: _URL.format("1.9.0")}
_NAMESPACE = "kubevirt"
# The operator starts these without a feature gate. They have its repository and its tag.
_PROGRAMS = ("api", "controller", "handler", "launcher", "exportproxy", "exportserver")
# These releases also start virt-template, whose own tag is built into the operator.
_TEMPLATE_TAGS = {"v1.9.0": "v0.2.2"}


class Settings(AddonSection, PodSettings):
    """KubeVirt runs virtual machines as pods. It is deployed only once manifest:hash is set.

    Example::

        kubernetes:
          common:
            addons:
              kubevirt:
                enabled: true
                manifest:
                  source: https://mirror.example.org/kubevirt/v1.9.0/kubevirt-operator.yaml
                  hash: sha256=0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    """

    branch = "common:addons:kubevirt"

    enabled = enabled_key("KubeVirt")
    namespace = namespace_key(_NAMESPACE)
    manifest = Group(PublishedManifest)
    emulation = Key(t.boolean, "Virtual machines may run without KVM, which is slow.", False)
    operator_only = Key(
        t.boolean,
        "The operator removes the rest of KubeVirt. Apply this before you disable the addon.",
        False,
    )


def _pin(node: Node) -> Pin:
    default = Pin(images.for_release(node, _URLS_SINCE) or "", None, _NAMESPACE)
    return pinned(Settings.of(node).manifest, default)


def _missing_key(node: Node) -> str | None:
    """Return the key below `manifest` that the pillar still has to set, if there is one."""
    pin = _pin(node)
    if not pin.source:
        return "source"
    return None if pin.is_trusted else "hash"


def _variables(objects: list[Object]) -> Iterator[Object]:
    for workload in build.workloads(objects):
        for container in build.containers(workload):
            yield from container.get("env", ())


def _with_images(node: Node, objects: list[Object]) -> list[Object]:
    """Set the environment variables from which the operator derives the names of the other images."""
    given = dict.fromkeys(("VIRT_OPERATOR_IMAGE", "OPERATOR_IMAGE"), Settings.of(node).image)
    for variable in _variables(objects):
        if variable["name"].endswith("_IMAGE") and variable.get("value"):
            variable["value"] = node.image(given.get(variable["name"]) or variable["value"])
    return objects


def _started_images(objects: list[Object]) -> list[str]:
    variables = {variable["name"]: variable.get("value") for variable in _variables(objects)}
    operator = variables.get("VIRT_OPERATOR_IMAGE") or variables.get("OPERATOR_IMAGE") or ""
    found = re.fullmatch("(.*)virt-operator(?::([^@]*))?(?:@.*)?", operator)
    if not found:
        return []
    tag = found[2] or variables.get("KUBEVIRT_VERSION") or "latest"
    tags = dict.fromkeys(_PROGRAMS, tag)
    if tag in _TEMPLATE_TAGS:
        tags.update(dict.fromkeys(("template-apiserver", "template-controller"), _TEMPLATE_TAGS[tag]))
    return [
        variables.get(f"VIRT_{name.upper().replace('-', '_')}_IMAGE") or f"{found[1]}virt-{name}:{its}"
        for name, its in tags.items()
    ]


def _check(node: Node) -> None:
    if Settings.of(node).enabled and (missing := _missing_key(node)):
        wanted = _pin(node).source or "the kubevirt-operator.yaml of a KubeVirt that supports this release"
        cause = f"is unset, so KubeVirt is not deployed; give the {missing} of {wanted}"
        node.findings.warn(f"{Settings.branch}:manifest:{missing}", installer.shown(cause))


ADDON = Addon(
    "kubevirt",
    keys=Settings.declaration(),
    enabled=lambda node: Settings.of(node).enabled and not _missing_key(node),
    settings=Settings.of,
    pin=_pin,
    adapt=_with_images,
    started_images=_started_images,
    templates=lambda node: [] if Settings.of(node).operator_only else ["kubevirt.yaml"],
    check_on_masters=_check,
)

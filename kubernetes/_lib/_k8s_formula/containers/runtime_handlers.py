"""Decides containerd's further runtimes, such as gVisor, and keeps what other tools have added to it."""

from __future__ import annotations

import os
import re
from typing import Any

from _k8s_formula.core.parts import Object
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.containerd import RUNC


def tables(node: Node) -> dict[str, Any]:
    """Return the entries of common:containerd:runtimes, as config.toml has them."""
    return {
        name: {
            "runtime_type": item.type,
            "options": {**({"BinaryName": item.program} if item.program else {}), **item.options} or None,
        }
        for name, item in node.common.containerd.runtimes.items()
    }


def inherit_systemd_cgroups(runtimes: dict[str, Any]) -> dict[str, Any]:
    """Return the runc runtimes that name no cgroup driver, with systemd's, which the kubelet uses."""
    return {
        name: {**table, "options": {"SystemdCgroup": True, **(table.get("options") or {})}}
        for name, table in runtimes.items()
        if isinstance(table, dict)
        and table.get("runtime_type") == RUNC
        and "SystemdCgroup" not in (table.get("options") or {})
    }


def runtime_classes(node: Node) -> list[Object]:
    """Return the RuntimeClass by which a pod asks for each runtime."""
    return [
        {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": name},
            "handler": name,
            **({"scheduling": {"nodeSelector": item.node_selector}} if item.node_selector else {}),
        }
        for name, item in node.common.containerd.runtimes.items()
    ]


def imports(node: Node, config: str) -> list[str]:
    """Return the imports that the file `config` has now, as far as they still match a file.

    NVIDIA's toolkit, for one, writes a drop-in and then adds an import of it to config.toml.
    """
    listed = re.search(r"(?ms)^\s*imports\s*=\s*\[(.*?)\]\s*(#.*?)?$", node.facts.read(config) or "")
    patterns = re.findall(r"""["']([^"']+)["']""", listed[1]) if listed else []
    folder = os.path.dirname(config)
    # `containerd config dump` lists the file itself.
    return [item for item in patterns if set(node.facts.glob(os.path.join(folder, item))) - {config}]


def check_imports(node: Node, config: str) -> None:
    """Refuse an imported file with a higher `version` than `config`, because containerd would not start."""
    patterns = (os.path.join(os.path.dirname(config), item) for item in imports(node, config))
    for path in (path for pattern in patterns for path in node.facts.glob(pattern) if path != config):
        if re.search(r"(?m)^\s*version\s*=\s*[3-9]", node.facts.read(path) or ""):
            cause = f"containerd would not start: {config} has `version = 2`, and imports {path}, whose"
            advice = "make the tool that wrote that file write version 2"
            node.findings.error("common:containerd:configuration", f"{cause} version is higher; {advice}")


def check(node: Node) -> None:
    """Report a runtime that cannot be offered."""
    for name, item in node.common.containerd.runtimes.items():
        key = f"common:containerd:runtimes:{name}"
        if name == "runc":
            cause = "is defined by the formula; change it in kubernetes:common:containerd:configuration"
            node.findings.error(key, cause)
        elif not node.release.has("runtime classes"):
            node.findings.error(key, "needs Kubernetes 1.20 or later")
        elif item.program and item.type != RUNC:
            node.findings.error(f"{key}:program", f"applies only to the type {RUNC}")

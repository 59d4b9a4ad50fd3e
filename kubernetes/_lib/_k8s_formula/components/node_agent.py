"""Decides the unit kube-node-agent, which runs on every node.

The agent does what a kubelet does not. It keeps the node's labels and taints up to date, and on the bridge
network it adds the routes to the other nodes' pods.
"""

from __future__ import annotations

import json

import k8s_addons
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.components import open_ports
from _k8s_formula.components.kubelet import KUBECONFIG
from _k8s_formula.core import records
from _k8s_formula.core.formats import HEADER
from _k8s_formula.core.parts import File, Part, join
from _k8s_formula.core.paths import CONFIG, KUBELET_HELD, LIBRARY
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import pki_paths, trust
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running, unit_files

_LAUNCHER = f"{LIBRARY}/agent/k8s_agent.py"
# With this condition, the agent keeps the kubelet away from another cluster.
_HOLD = File(
    "/etc/systemd/system/kubelet.service.d/50-own-cluster.conf",
    f"{HEADER}[Unit]\nConditionPathExists=!{KUBELET_HELD}\n",
    bulk=True,
)


def part(node: Node, files: Files) -> Part:
    """Return the node agent's program, configuration file and unit."""
    config = {
        "node": node.name,
        "kubeconfig": KUBECONFIG,
        "labels": k8s_addons.labels_of(node),
        "taints": k8s_addons.taints_of(node),
        "bridge": pod_networks.bridge_settings(node),
        "firewall": trust.kubeconfig_path("kube-proxy") if open_ports.is_managed(node) else None,
        "own_cluster": True,
    }
    if trust.joins(node):
        config["join"] = {
            "minion": node.facts.minion_id,
            "bootstrap": trust.kubeconfig_path("bootstrap"),
            "kubeconfig": trust.kubeconfig_path("kube-proxy"),
            "certificate": pki_paths.KUBELET_ROTATED,
        }
    file = unit_files.json_file(f"{CONFIG}/node-agent.json", config)
    # A reload is enough for new labels and taints, but not for another network.
    started = records.parse(running.text(node.facts, "kube-node-agent", file.path)) or {}
    wanted = json.loads(file.contents)
    restarts = any(started.get(key) != wanted[key] for key in wanted.keys() - {"labels", "taints"})
    agent = unit_files.daemon(
        files,
        "kube-node-agent",
        "Kubernetes node labels and pod routes",
        unit_files.python_command(node, _LAUNCHER, file),
        config=[*unit_files.program_files("node_agent", _LAUNCHER), file],
        reads=[KUBECONFIG, *([trust.kubeconfig_path("kube-proxy")] if config["bridge"] else [])],
        reloads=() if restarts else [file.path],
        service=[("ExecReload", "/bin/kill -HUP $MAINPID")],
    )
    return join(agent, Part(files=[_HOLD]))

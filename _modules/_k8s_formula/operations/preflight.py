"""What a rollout checks before it touches anything. `nodes` are the answers of k8s_survey.describe."""

from __future__ import annotations

import re
from typing import Any, NamedTuple, Sequence

from _k8s_formula.api import draining, skew
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.core.parts import Object
from _k8s_formula.core.releases import numbers

_DEPRECATED = re.compile(r"^apiserver_requested_deprecated_apis\{(.*)\} 1$", re.MULTILINE)


class Report(NamedTuple):
    refusals: list[str]
    warnings: list[str]


def of_pillars(nodes: Sequence[Object]) -> list[str]:
    """Why these nodes cannot be rolled together."""
    refusals = [f"{node['minion']}: {error}" for node in nodes for error in node["errors"]]
    if refusals:
        return refusals
    if len({node["cluster"] for node in nodes}) > 1:
        return [
            f"These are several clusters; choose one with the pillar `target`: {_groups(nodes, 'cluster')}"
        ]
    names = [node["name"] for node in nodes]
    if twins := [node for node in nodes if names.count(node["name"]) > 1]:
        refusals.append(f"Several minions have one node name: {_groups(twins, 'name')}")
    masters = [node for node in nodes if node["master"]]
    if len({node["release"] for node in masters}) > 1:
        refusals.append(f"The masters' pillars name different releases: {_groups(masters, 'release')}")
    for node in nodes:
        if masters and (fault := skew.kubelet_fault(node["release"], masters[0]["release"])):
            refusals.append(f"{node['name']}: {fault}")
    return refusals


def of_cluster(client: Client, operation: str, nodes: Sequence[Object], options: Any) -> Report:
    report = Report([], [])
    kubelets = skew.kubelets(client)
    masters = [node for node in nodes if node["master"]]
    servers = [Client(client.kubeconfig, node["url"]) for node in masters if node["serving"]] or [client]
    served = skew.served(servers)
    moving = moves(nodes, kubelets)
    if operation == "deploy" and moving:
        report.refusals.append(
            f"{', '.join(moving)} would change release; use kubernetes.orchestrate.upgrade"
        )
    if operation != "deploy":
        strangers = [node["name"] for node in nodes if node["installed"] and node["name"] not in kubelets]
        report.refusals.extend(f"{name} is not registered in this cluster" for name in strangers)
    if not masters:
        faults = {skew.kubelet_fault(node["release"], version) for node in nodes for version in served}
        report.refusals.extend(sorted(filter(None, faults)))
    elif any(numbers(version)[1] != numbers(masters[0]["release"])[1] for version in served):
        wanted = masters[0]["release"]
        report.refusals.extend(skew.control_plane_faults(wanted, served, kubelets))
        left_out = sorted(set(masters[0]["masters"]) - {node["name"] for node in masters})
        report.refusals.extend(f"The master {name} is not among the targeted minions" for name in left_out)
        in_use = sorted({api for server in servers for api in removed_apis(server, wanted)})
        (report.warnings if options.accept_removed_apis else report.refusals).extend(
            f"A client uses {api}; move it, or set accept_removed_apis" for api in in_use
        )
        if client.minor < 19:
            report.warnings.append(
                "API servers before 1.19 do not tell who uses an API that is to be removed"
            )
    obstacles = draining.obstacles(client, to_drain(client, disrupted(nodes), options), options.force)
    report.refusals.extend(obstacles.lasting)
    report.warnings.extend(f"{cause} for now" for cause in obstacles.passing)
    return report


def moves(nodes: Sequence[Object], kubelets: dict[str, str]) -> dict[str, str]:
    """The registered nodes that change release, each with its step."""
    return {
        node["name"]: f"{kubelets[node['name']]} to {node['release']}"
        for node in nodes
        if node["name"] in kubelets and not skew.is_release(kubelets[node["name"]], node["release"])
    }


def snapshot_label(nodes: Sequence[Object]) -> str:
    """Retention counts each label apart, so no second try displaces the snapshot from before the first."""
    untouched = all(node["behind"] or node["etcd_moves"] for node in nodes if node["serving"])
    return "upgrade" if untouched else "rollout"


def disrupted(nodes: Sequence[Object]) -> list[str]:
    return [node["name"] for node in nodes if node["disrupted"]]


def to_drain(client: Client, names: Sequence[str], options: Any) -> list[str]:
    """On a cluster of one node the pods have nowhere to go, and are better left running."""
    registered = [node["metadata"]["name"] for node in client.list(NODES)]
    return [name for name in names if name in registered and options.drain and len(registered) > 1]


def removed_apis(client: Client, release: str) -> list[str]:
    """APIs that were asked of this server since it started, and that the release no longer has."""
    found = []
    for labels in _DEPRECATED.findall(client.request("GET", "/metrics").text):
        api = dict(re.findall(r'(\w+)="([^"]*)"', labels))
        if (
            api.get("removed_release")
            and client.minor < numbers(api["removed_release"])[1] <= numbers(release)[1]
        ):
            name = "/".join(filter(None, (api["group"], api["version"], api["resource"])))
            found.append(f"{name}, which {api['removed_release']} removes")
    return found


def _groups(nodes: Sequence[Object], field: str) -> str:
    values = sorted({node[field] for node in nodes})
    return "; ".join(
        f"{value} ({', '.join(node['minion'] for node in nodes if node[field] == value)})" for value in values
    )

"""The health of a cluster, as one of its masters sees it. What cannot be found out is a problem too."""

from __future__ import annotations

import datetime
import os
from typing import Any, Callable

from _k8s_formula.api import draining, skew
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.api.node_labels import MASTER_ROLES, NODES
from _k8s_formula.api.object_data import SET_LABEL
from _k8s_formula.base import api_servers, etcd_unit
from _k8s_formula.core import durations
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import Object
from _k8s_formula.core.paths import ADMIN_KUBECONFIG, SSL
from _k8s_formula.daemons import renewal
from _k8s_formula.etcd import snapshots
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.pillar.node import Node

_FEW_DAYS = 30


def gather(node: Node) -> Object:
    problems: list[str] = []
    sections: dict[str, Callable[[], Any]] = {
        "nodes": lambda: nodes(api_servers.admin(node), problems),
        "api_servers": lambda: _api_servers(node, problems),
        "etcd": lambda: _etcd(node, problems),
        "certificate_days": lambda: _certificates(node, problems),
        "backup": lambda: _backup(node, problems),
        "addons": lambda: addons(api_servers.admin(node), problems),
    }
    found = {}
    for name, look in sections.items():
        try:
            found[name] = look()
        except (ApiError, EtcdError, OSError) as error:
            found[name] = {}
            problems.append(f"{name}: {error}")
    return {"ok": not problems, "problems": problems, **found}


def at_a_glance(status: Object) -> Object:
    """One line for each thing."""

    def each(section: str, words: Callable[[Object], list[Any]]) -> dict[str, str]:
        return {name: ", ".join(filter(None, words(row))) for name, row in status[section].items()}

    backup, days = status["backup"], status["certificate_days"]
    return {
        **status,
        "nodes": each(
            "nodes",
            lambda row: [_is(row, "ready"), row["role"], row["version"], row["cordoned"] and "cordoned"],
        ),
        "api_servers": each("api_servers", lambda row: [_is(row, "ready"), row["version"]]),
        "etcd": each(
            "etcd",
            lambda row: [
                _is(row, "healthy"),
                row["version"],
                *(key for key in ("leader", "learner") if row[key]),
            ],
        ),
        "certificate_days": {name: days[name] for name in sorted(days, key=days.get)[:3]},
        "backup": f"{backup['taken']}, {backup['path']}" if backup else "none",
        "addons": each("addons", lambda row: [f"{row['ready']} of {row['wanted']} ready"]),
    }


def nodes(client: Client, problems: list[str]) -> Object:
    rows = {}
    for node in client.list(NODES):
        name, labels = node["metadata"]["name"], node["metadata"].get("labels") or {}
        rows[name] = {
            "ready": draining.is_ready(node),
            "role": "master" if any(role in labels for role in MASTER_ROLES) else "worker",
            "version": node["status"]["nodeInfo"]["kubeletVersion"].lstrip("v"),
            "cordoned": bool(node["spec"].get("unschedulable")),
        }
        if not rows[name]["ready"]:
            problems.append(f"the node {name} is not Ready")
        if draining.is_cordoned_by_us(node):
            problems.append(f"the node {name} is cordoned by a rollout that has not finished")
    return rows


def addons(client: Client, problems: list[str]) -> Object:
    """The workloads in the formula's set of addons."""
    rows = {}
    for plural in ("deployments", "statefulsets", "daemonsets"):
        for item in client.list(f"/apis/apps/v1/{plural}", labelSelector=f"{SET_LABEL}=addons"):
            name, status = draining.full_name(item), item.get("status", {})
            ready = status.get("readyReplicas", status.get("numberReady", 0))
            wanted = item["spec"].get("replicas", status.get("desiredNumberScheduled", 0))
            rows[name] = {"ready": ready, "wanted": wanted}
            if ready < wanted:
                problems.append(f"the addon {name} has {ready} of {wanted} pods ready")
    return rows


def _api_servers(node: Node, problems: list[str]) -> Object:
    rows = {}
    for name, address in node.masters.items():
        client = Client(ADMIN_KUBECONFIG, f"https://{endpoint(address, node.api_port)}")
        rows[name] = {"ready": client.ready(), "version": next(iter(skew.served([client])), None)}
        if not rows[name]["ready"]:
            problems.append(f"the API server of {name} is not ready")
    return rows


def _etcd(node: Node, problems: list[str]) -> Object:
    rows = etcd_unit.health(etcd_unit.local_member(node)) if node.runs_etcd else {}
    problems += etcd_unit.faults(rows)
    return rows


def _certificates(node: Node, problems: list[str]) -> dict[str, int]:
    """Renewal is due at a third of the lifetime, so a quarter means that it has failed."""
    few = min(_FEW_DAYS, durations.seconds(node.master.certificates.lifetime) / 86400 / 4)
    left = renewal.days_left(renewal.on_disk())
    problems += [
        f"the certificate {path} has {days:.0f} days left" for path, days in left.items() if days < few
    ]
    return {
        os.path.relpath(path, SSL) if path.startswith(SSL) else path: int(days) for path, days in left.items()
    }


def _backup(node: Node, problems: list[str]) -> Object:
    backup = node.master.backup
    proofs = snapshots.proven(backup.directory) if node.runs_etcd else []
    if node.runs_etcd and backup.enabled:
        now = datetime.datetime.now().timestamp()
        # A new master has until its first snapshot is overdue.
        since = (
            datetime.datetime.fromisoformat(proofs[-1]["taken"]).timestamp()
            if proofs
            else os.path.getmtime(etcd_unit.local_member(node).record)
        )
        if now - since > 2 * durations.seconds(backup.interval):
            problems.append(f"{node.name} has proven no snapshot for {(now - since) / 3600:.0f} hours")
    return proofs[-1] if proofs else {}


def _is(row: Object, quality: str) -> str:
    return quality if row[quality] else f"NOT {quality.upper()}"

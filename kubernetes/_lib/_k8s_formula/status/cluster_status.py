"""Reports the health of a cluster, as one of its masters sees it."""

from __future__ import annotations

import os
import time
from typing import Any, Callable, Iterable, Iterator, Mapping, TypedDict, TypeVar, cast

from _k8s_formula.addons import network_policies
from _k8s_formula.api import draining, held_objects, identity, pod_cidrs, skew
from _k8s_formula.api.client import Client
from _k8s_formula.api.node_labels import NODES
from _k8s_formula.api.object_data import SET_LABEL
from _k8s_formula.components import maintenance
from _k8s_formula.core import durations
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.errors import EXPECTED
from _k8s_formula.core.paths import ADMIN_KUBECONFIG, SSL
from _k8s_formula.core.wording import listed
from _k8s_formula.credentials import api_servers, pki_paths
from _k8s_formula.daemons import renewal
from _k8s_formula.etcd import alarms, copies, etcd_unit, snapshots
from _k8s_formula.pillar.node import Node
from _k8s_formula.status import former_cluster, readiness, serving_certificates, unit_status

_FEW_DAYS = 30

_Found = TypeVar("_Found")


class NodeStatus(TypedDict):
    """The status of one registered node."""

    ready: bool
    role: str
    version: str
    cordoned: bool


class ApiServerStatus(TypedDict):
    """The status of one master's API server. It has no version if it does not answer."""

    ready: bool
    version: str | None


class AddonStatus(TypedDict):
    """The pod counts of one Deployment, StatefulSet or DaemonSet."""

    ready: int
    wanted: int


class ClusterStatus(TypedDict):
    """The result of k8s_cluster.status with `detail`."""

    ok: bool
    problems: list[str]
    cluster: str | None  # the identity
    history: str | None
    nodes: Mapping[str, NodeStatus]
    api_servers: Mapping[str, ApiServerStatus]
    units: Mapping[str, str]
    etcd: Mapping[str, Mapping[str, Any]]  # as etcd_unit.health returns it
    certificate_days: Mapping[str, int]
    backup: Mapping[str, Any]  # as snapshots.proven returns it, with hours_old
    addons: Mapping[str, AddonStatus]


class Checks:
    """The one list of a node's problems. `status` shows them, and the metrics count them by check."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._counts: dict[str, int] = {}

    def read(self, name: str, read: Callable[[], _Found], otherwise: Any) -> _Found:
        """Run a check that adds to `problems`, and return its findings. If it fails, that is a problem."""
        before = len(self.problems)
        try:
            found = read()
        except EXPECTED as error:
            self.problems.append(f"{name}: {error}")
            return cast(_Found, otherwise)
        self._counts[name] = self._counts.get(name, 0) + len(self.problems) - before
        return found

    def add(self, name: str, find: Callable[[], Iterable[str]]) -> None:
        """Run a check that returns its problems."""
        self.read(name, lambda: self.problems.extend(find()), None)

    def counts(self) -> dict[str, int]:
        """Return the number of problems by check. "other" has the rest, such as a check that has failed."""
        return {**self._counts, "other": len(self.problems) - sum(self._counts.values())}


def gather(node: Node, checks: Checks | None = None) -> ClusterStatus:
    """Return the status of the cluster. A section that cannot be read is empty, and counts as a problem."""
    checks = checks or Checks()
    problems = checks.problems
    client = checks.read("nodes", lambda: api_servers.admin(node), None)  # Looking for one can take a while.
    status: ClusterStatus = {
        "ok": False,
        "problems": problems,
        "cluster": identity.recorded(),
        "history": etcd_unit.history(node),
        "nodes": checks.read("nodes", lambda: nodes(client, problems), {}) if client else {},
        "api_servers": checks.read("api_servers", lambda: _api_servers(node, problems), {}),
        "units": checks.read("units", lambda: unit_status.gather(problems), {}),
        "etcd": checks.read("etcd", lambda: _etcd(node, problems), {}),
        "certificate_days": checks.read("certificates", lambda: _certificates(node, problems), {}),
        "backup": checks.read("backup", lambda: _backup(node, problems), {}),
        "addons": checks.read("addons", lambda: addons(client, problems), {}) if client else {},
    }
    checks.add("copies", lambda: _copies(node))
    checks.add("records", unit_status.damaged_records)
    checks.add("identity", former_cluster.held_kubelet)
    if client:
        checks.add("pruning", lambda: held_objects.problems(client))
        checks.add("identity", lambda: former_cluster.problems(node, client))
        checks.add("policies", lambda: _policies(node, client))
    if status["nodes"]:
        checks.add("kubelets", lambda: serving_certificates.problems(client, status["nodes"]))
    status["ok"] = not problems
    return status


def of(node: Node, checks: Checks | None = None) -> Mapping[str, object]:
    """Return what a minion can report. Only a master may read the cluster; others cover their own units."""
    return gather(node, checks) if node.is_master else of_worker(node, checks)


def of_worker(node: Node, checks: Checks | None = None) -> dict[str, object]:
    """Return the status of a node that may not read the cluster: its units, certificates and Node."""
    checks = checks or Checks()
    problems = checks.problems
    checks.add("identity", former_cluster.held_kubelet)
    if node.is_node:
        checks.add("ready", lambda: [] if problems else readiness.problems(node))
        checks.read("certificates", lambda: _certificates(node, problems), {})
    units = checks.read("units", lambda: unit_status.gather(problems), {})
    checks.add("records", unit_status.damaged_records)
    return {"ok": not problems, "problems": problems, "cluster": identity.recorded(), "units": units}


def summary(status: ClusterStatus) -> dict[str, object]:
    """Return the status with one line for each item, and only the three certificates that expire first."""
    backup, days = status["backup"], status["certificate_days"]
    return {
        **status,
        "nodes": {
            name: _line(row, "ready", row["role"], row["version"], "cordoned" if row["cordoned"] else None)
            for name, row in status["nodes"].items()
        },
        "api_servers": {
            name: _line(row, "ready", row["version"]) for name, row in status["api_servers"].items()
        },
        "etcd": {name: _member_line(row) for name, row in status["etcd"].items()},
        "certificate_days": dict(sorted(days.items(), key=lambda item: item[1])[:3]),
        "backup": f"{backup['taken']}, {backup['hours_old']} hours old, {backup['path']}"
        if backup
        else "none",
        "addons": {
            name: f"{row['ready']} of {row['wanted']} ready" for name, row in status["addons"].items()
        },
    }


def nodes(client: Client, problems: list[str]) -> dict[str, NodeStatus]:
    """Return the status of each registered node, and add what is wrong to `problems`."""
    rows: dict[str, NodeStatus] = {}
    registered = client.list(NODES)
    problems += pod_cidrs.problems(registered)
    for node in registered:
        name = node["metadata"]["name"]
        rows[name] = {
            "ready": draining.is_ready(node),
            "role": "master" if draining.is_master(node) else "worker",
            "version": node["status"]["nodeInfo"]["kubeletVersion"].lstrip("v"),
            "cordoned": bool(node["spec"].get("unschedulable")),
        }
        if not rows[name]["ready"]:
            problems.append(f"the node {name} is not Ready")
        if draining.is_cordoned_by_us(node):
            problems.append(f"the node {name} is cordoned by a rollout that has not finished")
    return rows


def addons(client: Client, problems: list[str]) -> dict[str, AddonStatus]:
    """Return the pod counts of each addon's workload, and add what is wrong to `problems`."""
    rows: dict[str, AddonStatus] = {}
    for plural in ("deployments", "statefulsets", "daemonsets"):
        for item in client.list(f"/apis/apps/v1/{plural}", labelSelector=f"{SET_LABEL}=addons"):
            name, status = draining.full_name(item), item.get("status", {})
            ready = status.get("readyReplicas", status.get("numberReady", 0))
            wanted = item["spec"].get("replicas", status.get("desiredNumberScheduled", 0))
            rows[name] = {"ready": ready, "wanted": wanted}
            if ready < wanted:
                problems.append(f"the addon {name} has {ready} of {wanted} pods ready")
            elif any(
                each.get("reason") == "ProgressDeadlineExceeded" for each in status.get("conditions") or ()
            ):
                problems.append(
                    f"the addon {name} still runs its former pods, because the new ones do not start"
                )
    return rows


def _policies(node: Node, client: Client) -> Iterator[str]:
    """Yield a message if there are NetworkPolicies that nothing enforces."""
    if cure := network_policies.cure(node):
        found = client.list("/apis/networking.k8s.io/v1/networkpolicies")
        if names := sorted(map(draining.full_name, found)):
            yield f"nothing enforces the NetworkPolicy {listed(names, 5)}; {cure}"


def _api_servers(node: Node, problems: list[str]) -> dict[str, ApiServerStatus]:
    rows: dict[str, ApiServerStatus] = {}
    for name, address in node.masters.items():
        client = Client(ADMIN_KUBECONFIG, f"https://{endpoint(address, node.api_port)}")
        rows[name] = {"ready": client.ready(), "version": next(iter(skew.served([client])), None)}
        if not rows[name]["ready"]:
            problems.append(f"the API server of {name} is not ready")
    apiserver = node.master.apiserver
    if apiserver.vip_managed and apiserver.vip_address:
        client = Client(ADMIN_KUBECONFIG, f"https://{endpoint(apiserver.vip_address, node.api_port)}")
        if not client.ready():
            problems.append(f"no API server is ready at the virtual address {apiserver.vip_address}")
    return rows


def _etcd(node: Node, problems: list[str]) -> Mapping[str, Mapping[str, Any]]:
    rows = etcd_unit.health(etcd_unit.local_member(node)) if node.runs_etcd else {}
    given = str(node.master.etcd.daemon_opts.get("quota-backend-bytes"))
    for row in rows.values():
        row["quota"] = row.get("quota") or (int(given) if given.isdecimal() else 0) or alarms.DEFAULT_QUOTA
    problems += etcd_unit.faults(rows)
    problems += alarms.explained(alarm for row in rows.values() for alarm in row["alarms"])
    problems += alarms.nearly_full(rows)
    return rows


def _certificates(node: Node, problems: list[str]) -> dict[str, int]:
    """Return the days that each of this node's certificates has left."""
    left = renewal.days_left(renewal.on_disk())
    problems += [
        f"the certificate {path} has {days:.0f} days left"
        for path, days in left.items()
        if is_overdue(node, path, days)
    ]
    return {
        os.path.relpath(path, SSL) if path.startswith(SSL) else path: int(days) for path, days in left.items()
    }


def is_overdue(node: Node, path: str, days_left: float) -> bool:
    """Return whether the renewal of a certificate has failed.

    It is renewed with a third of its lifetime left, so a quarter is too little.
    """
    few = min(_FEW_DAYS, durations.seconds(node.master.certificates.lifetime) / 86400 / 4)
    return days_left < few and not _is_up_to_the_kubelet(path, days_left)


def _is_up_to_the_kubelet(path: str, days_left: float) -> bool:
    """A kubelet's own certificates may be short-lived, and it renews each with at least a tenth left."""
    is_its_own = path in (pki_paths.KUBELET_ROTATED, pki_paths.KUBELET_SERVING)
    return is_its_own and days_left > max(time.time() - os.path.getmtime(path), 0) / 86400 / 10


def _backup(node: Node, problems: list[str]) -> Mapping[str, Any]:
    """Return the record of this master's newest tested snapshot, which is empty if there is none."""
    backup = node.master.backup
    verified = snapshots.proven(backup.directory) if node.runs_etcd else []
    now = time.time()
    taken = durations.since_epoch(verified[-1]["taken"]) if verified else None
    if node.runs_etcd and backup.enabled:
        # Until a master has its first snapshot, the time counts from when it became an etcd member.
        since = taken or os.path.getmtime(etcd_unit.local_member(node).record)
        if now - since > 2 * durations.seconds(backup.interval):
            problems.append(f"{node.name} has taken no valid snapshot for {(now - since) / 3600:.0f} hours")
    problems += [f"kubernetes:{key} {cause}" for key, cause in etcd_unit.vanished_backups(node)]
    return {**verified[-1], "hours_old": int((now - taken) / 3600)} if taken else {}


def _copies(node: Node) -> Iterator[str]:
    place = maintenance.copy_place(node)
    if place and (error := copies.last_outcome(node.master.backup.directory).get("error")):
        yield f"{node.name} could not copy its snapshots to {place.path}: {error}"


def _member_line(row: Mapping[str, Any]) -> str:
    roles = [key for key in ("leader", "learner") if row[key]]
    return _line(row, "healthy", row["version"], *roles, alarms.space(row) if row.get("size") else None)


def _line(row: Mapping[str, object], condition: str, *details: str | None) -> str:
    state = condition if row[condition] else f"NOT {condition.upper()}"
    return ", ".join(filter(None, (state, *details)))

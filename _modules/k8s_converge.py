"""The work behind the k8s_node states.

Each function takes names only and looks the rest up, so no secret passes through an sls. Each returns a
state's result, and with `test` finds the same changes without making them. `pending` lists the paths and
units that earlier states of a dry run would have changed.
"""

from __future__ import annotations

from typing import Any, Sequence

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.api import apply, node_labels
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.base import trust
from _k8s_formula.components import addon_manager, plan
from _k8s_formula.core import disk, formats, kubeconfigs
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import ObjectSet
from _k8s_formula.core.paths import ADDONS, ADMIN_KUBECONFIG
from _k8s_formula.core.results import state_result
from _k8s_formula.host import downloads as host_downloads
from _k8s_formula.host import owned, pki, systemd

__context__: dict[str, Any]

_API_TIMEOUT = 180


@minion.state
def valid() -> dict[str, Any]:
    node = minion.node()
    comment = "The pillar is valid." if node.is_node else "This minion is no Kubernetes node."
    return state_result({}, False, node.findings.errors, comment=comment, warnings=node.findings.warnings)


@minion.state
def downloads(part: str, test: bool) -> dict[str, Any]:
    wanted = plan.in_this_job(part).downloads
    changes = {
        path: change for download in wanted for path, change in host_downloads.changes(download).items()
    }
    if changes and not test:
        host_downloads.install(wanted, minion.locate)
    return state_result(changes, test)


@minion.state
def prune(part: str, test: bool) -> dict[str, Any]:
    if not plan.PARTS[part].pruned:
        return state_result({}, test)
    wanted, services = plan.in_this_job(part), not minion.node().facts.noservices
    changes = owned.leftovers(part, wanted, services=services)
    if not test:
        owned.prune(part, wanted, services=services)
    return state_result(changes, test)


@minion.state
def secret_file(name: str, part: str, test: bool) -> dict[str, Any]:
    wanted = next(file for file in plan.in_this_job(part).files if file.path == name)
    return _write(name, wanted.contents, int(wanted.mode, 8), test)


@minion.state
def bulk_files(part: str, test: bool) -> dict[str, Any]:
    wanted = [file for file in plan.in_this_job(part).files if file.bulk]
    results = [_write(file.path, file.contents, int(file.mode, 8), test) for file in wanted]
    return state_result(
        {path: change for result in results for path, change in result["changes"].items()}, test
    )


@minion.state
def certificate(name: str, part: str, test: bool) -> dict[str, Any]:
    wanted = next(item for item in plan.in_this_job(part).certificates if f"{item.base}.crt" == name)
    fault = pki.fault(wanted)
    if fault and not test:
        pki.issue(wanted)
    return state_result({name: f"issued, because {fault}"} if fault else {}, test)


@minion.state
def exported_kubeconfig(name: str, pending: Sequence[str], test: bool) -> dict[str, Any]:
    node = minion.valid_node()
    vip = node.master.apiserver.vip_address
    outside = f"https://{endpoint(vip, node.api_port)}" if vip else node.local_api_url
    config = kubeconfigs.self_contained(
        node.common.cluster_name,
        node.api_url if node.pool.apiserver.host else outside,
        node.local_api_url,
        node.ca_file,
        trust.credential(node, "admin"),
    )
    result = _write(name, formats.as_yaml(config), 0o600, test)
    if not result["changes"] and set(pending) & set(trust.credential_files(node, "admin")):
        return state_result({name: "contents changed"}, test)
    return result


def _write(path: str, text: str, mode: int, test: bool) -> dict[str, Any]:
    difference = disk.difference(path, text, mode)
    if difference and not test:
        disk.write(path, text, mode)
    return state_result({path: difference} if difference else {}, test)


@minion.state
def unit(name: str, part: str, pending: Sequence[str], test: bool) -> dict[str, Any]:
    wanted = next(item for item in plan.in_this_job(part).units if item.name == name)
    changes = systemd.changes(wanted, pending)
    if not test:
        systemd.run(wanted, changes)
    return state_result(changes, test)


@minion.state
def healthy(names: Sequence[str], enabled_any: bool, timeout: float, test: bool) -> dict[str, Any]:
    if test:
        return state_result({}, test, comment="A real run waits here until the units answer.")
    parts = minion.decided_parts().values()
    units = [item for part in parts for item in part.units if item.name in names]
    if enabled_any:
        systemd.reload()
    systemd.wait_until_ready(units, timeout)
    comment = f"Running: {', '.join(item.name for item in units) or 'no unit in this run'}."
    node = minion.node()
    # No warning: when all nodes start at once, a worker is done before any master answers.
    if "kubelet" in names and trust.joins(node) and not node.facts.exists(trust.KUBELET_ROTATED):
        comment += (
            f" The kubelet has not joined yet; it will once a master answers at {node.api_url}."
            f" If the cluster already has a node {node.name}, run `kubectl delete node {node.name}` first."
        )
    return state_result({}, test, comment=comment)


@minion.state
def objects(
    name: str, part: str | None, given: Sequence[Any], pending: Sequence[str], test: bool
) -> dict[str, Any]:
    wanted = ObjectSet(name, given)
    if part:
        wanted = next(item for item in plan.in_this_job(part).objects if item.name == name)
    client = _client(pending, test)
    if not client:
        return state_result(apply.preview(list(wanted.present)), test)
    applied = apply.sync(
        client,
        name,
        minion.node().name,
        list(wanted.present),
        test,
        namespaces=_namespaces(pending),
    )
    deleted = apply.delete(client, list(wanted.absent), test)
    return state_result({**applied.changes, **deleted.changes}, test, [*applied.errors, *deleted.errors])


@minion.state
def addons(pending: Sequence[str], test: bool) -> dict[str, Any]:
    overrides: dict[str, str | None] = {}
    if test:
        overrides.update(dict.fromkeys(path for path in pending if path.startswith(f"{ADDONS}/")))
        overrides.update((file.path, file.contents) for file in plan.in_this_job("addons").files)
    client = _answering_client()
    if client:
        outcome = apply.sync_directory(
            client, minion.node().name, ADDONS, overrides, test, namespaces=_namespaces(pending)
        )
        return state_result(outcome.changes, test, outcome.errors)
    if "kube-apiserver" in pending:
        return state_result(apply.preview(apply.read_directory(ADDONS, overrides)), test)
    return state_result(
        {}, test, comment="The API does not answer yet; kube-addon-manager will apply the files."
    )


@minion.state
def labels(pending: Sequence[str], test: bool) -> dict[str, Any]:
    client = _client(pending, test)
    if not client:
        return state_result({}, test)
    node = minion.valid_node()
    outcome = node_labels.give(client, addon_manager.given_labels(node), test, holder=node.name)
    return state_result(outcome.changes, test, outcome.errors)


def _namespaces(pending: Sequence[str]) -> list[str]:
    return [name.partition("/")[2] for name in pending if name.startswith("Namespace/")]


def _client(pending: Sequence[str], test: bool) -> Client | None:
    """Waits for the API. None in a dry run that would first start it."""
    client = _answering_client()
    if client or (test and "kube-apiserver" in pending):
        return client
    node = minion.node()
    units = plan.in_this_job("apiserver").units if node.is_master else ()
    systemd.wait_until_ready(units, 0 if test else _API_TIMEOUT)
    return Client(ADMIN_KUBECONFIG)


def _answering_client() -> Client | None:
    """One for the whole job, so that the connection and the discovery are reused."""
    context = __context__
    try:
        client: Client = context.get("k8s.client") or Client(ADMIN_KUBECONFIG)
    except ApiError:
        return None
    context["k8s.client"] = client if client.ready() else None
    return client if context["k8s.client"] else None

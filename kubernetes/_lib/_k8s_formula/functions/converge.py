"""The work behind the k8s_node states.

Each function is given only names and looks the rest up, so that no secret passes through an sls. Each
returns a state's result. With `test` it finds the same changes without making them, and `pending` then
lists the paths and units that earlier states of the dry run would have changed.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any, Callable, Sequence

from _k8s_formula import migrations, minion, this_run
from _k8s_formula.addons import pod_security
from _k8s_formula.api import apply, existing_namespaces, inventory, manifest_files, node_labels, object_data
from _k8s_formula.api.brake import Listed
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.components import addon_manager, open_ports, plan, release_change
from _k8s_formula.containers import pulls, registries
from _k8s_formula.core import disk, formats, kubeconfigs
from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.core.parts import File, ObjectSet
from _k8s_formula.core.paths import ADDONS
from _k8s_formula.core.results import StateResult, state_result
from _k8s_formula.credentials import kubelet_certificate, pki, trust
from _k8s_formula.downloads import installer, proxy
from _k8s_formula.host import system
from _k8s_formula.pillar import ciphertext
from _k8s_formula.status import healthy as last_check
from _k8s_formula.units import owned
from _k8s_formula.validation import flag_check, plain_http, release_range


@minion.state
def valid(test: bool = False) -> StateResult:
    """Fail if the pillar has errors, and show its warnings."""
    node = minion.node()
    this_run.status_cache()
    last_check.had_joined()
    # A pillar with errors may have lost the key.
    if not test and (node.common.metrics.enabled or node.findings.errors):
        from _k8s_formula.status import refusal  # A run without metrics does not load their code.

        refusal.note(bool(node.findings.errors))
    comment = "The pillar is valid." if node.is_node else "This minion is not a Kubernetes node."
    warnings = [
        *filter(None, [node.held]),
        *node.findings.warnings,
        *release_range.end_of_life(node),
        *(minion.library_faults() if test else ()),
    ]
    return state_result({}, False, node.findings.errors, comment=comment, warnings=warnings)


@minion.state
def records(test: bool) -> StateResult:
    """Bring the records that an older formula left on this node to the current format."""
    node = minion.valid_node()
    changes = migrations.migrate(node, test)
    # The namespaces are labelled before the API server restarts, if it answers. Otherwise `objects` does it.
    if pod_security.applies(node) and not node.facts.noservices and (client := this_run.ready_client(test)):
        with contextlib.suppress(ApiError):
            changes.update(_settle_namespaces(client, test))
    return state_result(changes, test)


def packages(state: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Run Salt's pkg.installed with the proxy in its environment. Later states do not inherit that."""
    before = dict(os.environ)
    os.environ.update(proxy.environment(minion.node()))
    try:
        result = state()
    finally:
        os.environ.clear()
        os.environ.update(before)
    comment = installer.without_passwords(result["comment"])
    has_failed = result["result"] is False
    return {**result, "comment": system.with_advice(minion.node(), comment) if has_failed else comment}


@minion.state
def downloads(part: str, pending: Sequence[str], test: bool) -> StateResult:
    """Download the programs of a part, check them, and link them into place."""
    wanted = plan.in_this_job(part).downloads
    plain_http.require_none(minion.node(), wanted, pending)
    changes = {path: change for item in wanted for path, change in installer.changes(item, pending).items()}
    node = minion.node()
    changes.update(release_change.changes(node) if part == "binaries" else {})

    def before_links() -> None:
        if part == "binaries":
            flag_check.check_downloaded(node)
            release_change.begin(node)

    if changes and not test:
        installer.install(wanted, minion.locate, before_links, registries.access(node))
    return state_result(changes, test)


@minion.state
def image(name: str, test: bool) -> StateResult:
    """Pull an image that the node lacks."""
    node = minion.valid_node()
    changes = {} if pulls.is_present(node, name) else {name: "pulled"}
    if changes and not test:
        pulls.pull(node, name)
    return state_result(changes, test)


@minion.state
def firewall(test: bool) -> StateResult:
    """Make firewalld or ufw allow what the node needs."""
    from _k8s_formula.host import firewall as host_firewall

    node = minion.valid_node()
    nodes = open_ports.registered(node) if open_ports.is_managed(node) and host_firewall.lacks_nodes() else []
    if nodes is None:
        cause = "no API server tells which nodes to let in. Apply the formula to the masters first."
        return state_result({}, test, warnings=[f"The firewall is left as it is, because {cause}"])
    return state_result(host_firewall.allow(node.facts.firewalls, open_ports.needs(node), test, nodes), test)


@minion.state
def prune(part: str, test: bool) -> StateResult:
    """Remove the files and stop the units that a part had before, and no longer has.

    This precedes the files of the part, so it is also where a master waits for its turn to change them.
    """
    wanted = plan.in_this_job(part)
    services = not minion.node().facts.noservices
    is_pruned = plan.PARTS[part].pruned
    moved = {path for files in minion.node().given_files.values() for path in files}
    changes = owned.leftovers(part, wanted, services=services, spared=moved) if is_pruned else {}

    def work() -> None:
        this_run.restarts().before_files(part, wanted, changes)
        if is_pruned:
            owned.prune(part, wanted, services=services, spared=moved)

    return state_result(changes, test) if test else this_run.attempt(work, changes)


@minion.state
def secret_file(name: str, part: str, test: bool) -> StateResult:
    """Write one file of a part without showing its contents."""
    return _write([next(file for file in plan.in_this_job(part).files if file.path == name)], test)


@minion.state
def bulk_files(part: str, pending: Sequence[str], test: bool) -> StateResult:
    """Write those files of a part that have no state of their own."""
    return _write([file for file in plan.in_this_job(part).files if file.bulk], test, pending)


@minion.state
def addon_files(addon: str, pending: Sequence[str], test: bool) -> StateResult:
    """Write the manifests of one addon, and record them so that they are removed with the addon."""
    addons = plan.in_this_job("addons")
    wanted = [file for file in addons.files if file.path.startswith(f"{ADDONS}/{addon}/")]
    if not test:
        owned.remember("addons", [file.path for file in wanted])
    result = _write(wanted, test, pending)
    return state_result(result["changes"], test, [line for line in addons.problems if f" {addon} " in line])


@minion.state
def certificate(name: str, part: str, test: bool) -> StateResult:
    """Issue a certificate of a part, if the one on disk is missing, wrong or about to expire."""
    planned = plan.in_this_job(part)
    wanted = next(item for item in planned.certificates if f"{item.base}.crt" == name)
    ca = next(file.contents for file in planned.files if file.path == f"{wanted.ca}.crt")
    fault = pki.fault(wanted, ca)
    if fault and not test:
        pki.issue(wanted)
    return state_result({name: f"issued, because {fault}"} if fault else {}, test)


@minion.state
def exported_kubeconfig(name: str, pending: Sequence[str], test: bool) -> StateResult:
    """Write a kubeconfig for the administrator that holds its credentials, and so works on any machine."""
    node = minion.valid_node()
    unwritten = (file for file in plan.in_this_job("trust").files if file.path in pending)
    ca = next((file.contents for file in unwritten if file.path == node.ca_file), None)
    config = kubeconfigs.self_contained(
        node.common.cluster_name,
        node.outside_api_url,
        node.local_api_url,
        node.ca_file,
        trust.credential(node, "exported-admin"),
        ca,
    )
    result = _write([File(name, formats.as_yaml(config))], test)
    unknown = set(pending) - {node.ca_file} if ca else set(pending)
    if not result["changes"] and unknown & set(trust.credential_files(node, "exported-admin")):
        return state_result({name: "contents changed"}, test)
    return result


@minion.state
def unit(
    name: str, part: str, pending: Sequence[str], test: bool, restart: bool = False, unchanged: bool = False
) -> StateResult:
    """Enable and start a unit. Restart it if a file that it reads has changed, or if `restart` is given.

    `unchanged` says that no state of the run has changed anything yet. One answer of systemd then serves
    for all units, which makes a run with nothing to do quicker.
    """
    wanted = next(item for item in plan.in_this_job(part).units if item.name == name)
    wanted = migrations.without_restart(wanted, plan.decided_so_far())
    status = this_run.status_cache().statuses().get(name) if unchanged else None
    changes = this_run.restarts().changes(wanted, pending, status)
    if restart and changes.get("service") != "started":
        changes.update({"service": "restarted", "because of": "a state that it watches"})
    if has_expired := name == "kubelet" and kubelet_certificate.has_expired(minion.node()):
        changes.update({"service": "restarted", "because of": "the replacement of its expired certificate"})
    if test:
        this_run.restarts().rehearse(wanted, changes)
        return state_result(changes, test)
    if has_expired:
        kubelet_certificate.replace_expired(minion.node())
    elif name == "kubelet":
        kubelet_certificate.prepare_first_start(minion.node())
    return this_run.attempt(lambda: this_run.restarts().run(wanted, changes), changes)


healthy = minion.state(last_check.check)


@minion.state
def objects(
    name: str, part: str | None, given: Sequence[Any], pending: Sequence[str], test: bool
) -> StateResult:
    """Apply a set of API objects and prune what has left it. The set is one of `part`, or else `given`."""
    if part:
        wanted = next(item for item in plan.in_this_job(part).objects if item.name == name)
    else:
        wanted = _users_set(name, given)
    inventory.check_count(wanted.name, len(wanted.present))
    client = this_run.awaited_client(pending, test)
    if not client:
        return state_result(apply.preview(list(wanted.present)), test)
    node = minion.node()
    warnings: list[str] = []
    labelled = _settle_namespaces(client, test) if part == "access" and pod_security.applies(node) else {}
    applied = apply.sync(
        client,
        wanted.name,
        node.name,
        list(wanted.present),
        test,
        namespaces=_namespaces(pending),
        settings=addon_manager.brake(node),
        source=Listed([*wanted.absent, *wanted.switched_off]),
        warnings=warnings,
        absent=wanted.absent,
    )
    errors = applied.errors or _rejections(
        client, [object_data.declared(each) for each in wanted.present], test
    )
    return state_result({**labelled, **applied.changes}, test, errors, warnings=warnings)


@minion.state
def addons(pending: Sequence[str], test: bool) -> StateResult:
    """Apply the manifests in /etc/kubernetes/addons, if the API server answers."""
    overrides: dict[str, str | None] = {}
    if test:
        overrides.update(dict.fromkeys(path for path in pending if path.startswith(f"{ADDONS}/")))
        overrides.update((file.path, file.contents) for file in plan.in_this_job("addons").files)
    if client := this_run.ready_client(test):
        node = minion.node()
        warnings: list[str] = []
        outcome = apply.sync_directory(
            client,
            node.name,
            ADDONS,
            overrides,
            test,
            namespaces=_namespaces(pending),
            settings=addon_manager.brake(node),
            warnings=warnings,
            issue=pki.new_shared_certificate,
        )
        custom = [
            file for file in plan.in_this_job("addons").files if file.path.startswith(f"{ADDONS}/custom-")
        ]
        errors = outcome.errors or _rejections(
            client, [item for file in custom for item in manifest_files.parse(file.contents)], test
        )
        return state_result(outcome.changes, test, errors, warnings=warnings)
    if "kube-apiserver" in pending:
        return state_result(apply.preview(apply.read_directory(ADDONS, overrides)), test)
    comment = "The API does not answer yet; kube-addon-manager will apply the files."
    return state_result({}, test, comment=comment)


@minion.state
def labels(pending: Sequence[str], test: bool) -> StateResult:
    """Give the registered nodes the labels of master:label."""
    client = this_run.awaited_client(pending, test)
    if not client:
        return state_result({}, test)
    node = minion.valid_node()
    outcome = node_labels.give(client, addon_manager.given_labels(node), test, holder=node.name)
    return state_result(outcome.changes, test, outcome.errors)


def _settle_namespaces(client: Client, test: bool) -> dict[str, str]:
    """Only the first state that gets through reports the changes, also in a dry run."""
    results = _settled_namespaces()
    if results:
        return {}
    results.append(existing_namespaces.settle(client, pod_security.is_default(minion.node()), test))
    return results[0]


def _settled_namespaces() -> list[dict[str, str]]:
    return minion.once("settled namespaces", list)


def _rejections(client: Client, declared: list[Any], test: bool) -> list[str]:
    """A dry run cannot judge by labels that it has not set."""
    if test and any(_settled_namespaces()):
        return []
    return list(pod_security.rejections(minion.node(), client, declared))


def _write(files: Sequence[File], test: bool, pending: Sequence[str] = ()) -> StateResult:
    changes, predicted = {}, set(pending)
    for file in files:
        mode = int(file.mode, 8)
        if file.path not in predicted and (difference := disk.difference(file.path, file.contents, mode)):
            changes[file.path] = difference
            if not test:
                disk.write(file.path, file.contents, mode)
    return state_result(changes, test)


def _users_set(name: str, given: Sequence[Any]) -> ObjectSet:
    """Return the set of a user's state, and refuse if an earlier state of the run has the same set."""
    refuse_if_any([f"{key}: {ciphertext.CAUSE}" for key in ciphertext.keys(given, "objects")])
    wanted = ObjectSet(inventory.users_set_name(name), given)
    claimed: dict[str, ObjectSet] = minion.once("users' sets", dict)
    if claimed.setdefault(wanted.name.lower(), wanted) != wanted:
        raise Refused(
            f"Another k8s_node.objects_applied state is also named {name}, so each would delete the objects "
            "of the other. Rename one of them. Names that differ only in case count as the same."
        )
    return wanted


def _namespaces(pending: Sequence[str]) -> list[str]:
    return [name.partition("/")[2] for name in pending if name.startswith("Namespace/")]

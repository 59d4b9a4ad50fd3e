"""The steps of kubernetes.orchestrate.rotate. Each runs as a state on a minion, and returns its changes."""

from __future__ import annotations

import time
from typing import Any, Callable, Sequence

from _k8s_formula.api import draining, skew
from _k8s_formula.api.object_data import SET_LABEL
from _k8s_formula.base import api_servers, encryption, secrets_bundle, trust
from _k8s_formula.components import maintenance
from _k8s_formula.core import durations, formats, waiting
from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.etcd import snapshots
from _k8s_formula.host import pki, running
from _k8s_formula.operations import health, preflight, survey
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.options import read_options
from _k8s_formula.operations.rotation import dependents, on_node, phases
from _k8s_formula.operations.steps import StepContext
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key, ListOf, Section
from _k8s_formula.pillar.node import Node
from _k8s_formula.validation import loader

# client-go reads a pod's token again after a minute.
_TOKEN_SECONDS = 65


class RotateOptions(Section):
    """The options of the orchestration rotate."""

    directory = Key(t.path, "The directory on the salt master that holds the bundle.")
    confirm = Key(t.boolean, "Whether the user has confirmed the rotation.", False)
    only = ListOf(Key(t.one_of(*phases.CREDENTIALS), "The credentials to rotate. The default is all."))
    ca = Key(t.path, "A directory on the salt master with the new CA: ca.crt, ca.key and chain.crt.")
    pause = Key(t.boolean, "Whether to stop before the former credentials are dropped.", False)
    back = Key(t.boolean, "Whether to go back to the former credentials.", False)
    roll = Key(t.boolean, "Whether to replace the user's pods and token Secrets too.", False)
    without = Key(t.words, "The workers that are down, and that the rotation leaves behind.", [])
    timeout = Key(t.duration, "How long to wait for a node, a pod or the cluster.", "5m")


def describe(context: StepContext) -> dict[str, Any] | None:
    """Describe this node with the phase of its pillar, or return None if the minion is no node."""
    node, found = context.node, survey.describe(context.node, context.before)
    rotation = node.secrets.cluster.rotation if node.secrets.cluster else None
    if not found:
        return None
    has_bundle = (node.trust == "own" and not secrets_bundle.is_kept(node)) or bool(node.leaving_mcp)
    errors = found["errors"] or (_errors_with_own_trust(node) if node.leaving_mcp == "trust" else [])
    return {
        **found,
        "errors": errors,
        "phase": rotation.phase if rotation else phases.DONE,
        "has_bundle": has_bundle,
        "from_mcp": bool(node.leaving_mcp),
    }


def _errors_with_own_trust(node: Node) -> list[str]:
    """Return the errors that an MCP node's pillar would have in the next phase, except those of secrets."""
    ahead = {"kubernetes": {"secrets": {"cluster": {"rotation": {"phase": "reissue"}}}}}
    errors = loader.build(formats.merged(node.pillar, ahead), node.facts).findings.errors
    return [error for error in errors if not error.startswith("kubernetes:secrets:")]


def _check(context: StepContext, nodes: Sequence[Any], planned: Sequence[str], options: object) -> Changes:
    """Refuse a rotation that would leave a node behind, or return its plan."""
    chosen, node = read_options(RotateOptions, options), context.node
    refuse_if_any(preflight.of_pillars(nodes))
    if not all(each["has_bundle"] for each in nodes):
        raise Refused(
            "Only a cluster with a secrets bundle in its pillar, and common:trust: own, can be rotated."
        )
    if len({each["phase"] for each in nodes}) > 1:
        raise Refused("The nodes' pillars are in different phases of a rotation; give them all one bundle.")
    phase = nodes[0]["phase"]
    if chosen.back:
        phases.following(phase, back=True)
    if phase == phases.DONE and not chosen.directory:
        raise Refused(
            "No rotation is under way. Give the option directory, or begin one with k8s_pki.rotate."
        )
    if chosen.directory and not (chosen.confirm or context.test):
        raise Refused("Nothing was done. A rotation ends every credential of today; add `confirm: true`.")
    advice = "repair it, or take it out with kubernetes.orchestrate.remove_node"
    refuse_if_any([f"{name} is a master; {advice}" for name in chosen.without if name in node.masters])
    client = api_servers.admin(node)
    absent = {*skew.kubelets(client), *node.masters} - {each["name"] for each in nodes} - set(chosen.without)
    refuse_if_any(
        [
            f"No minion answers for {name}; repair it, or name a worker in the option without"
            for name in sorted(absent)
        ]
    )
    if preflight.release_changes(nodes, skew.kubelets(client)):
        raise Refused("The pillar names another release than the nodes run; finish that upgrade first.")
    rotation = secrets_bundle.cluster(node).rotation
    plan: Changes = {
        "phases": list(planned),
        "of": rotation.of if rotation else chosen.only or phases.CREDENTIALS,
    }
    if phase == phases.DONE:
        health.await_control_plane(node)
        if node.runs_etcd and not context.test:
            plan["snapshot"] = snapshots.take(maintenance.backups(node), "rotation")["path"]
    return plan


def _require_phase(context: StepContext, phase: str) -> None:
    rotation = secrets_bundle.cluster(context.node).rotation
    context.require_success()
    if not rotation or rotation.phase != phase:
        raise Refused(
            f"The pillar is not in the phase {phase}. Is the directory that of this cluster's bundle?"
        )


def _applied(context: StepContext, phase: str, options: object) -> Changes:
    """Wait until a node works in the phase that it was just given, and a master's control plane too."""
    chosen, node = read_options(RotateOptions, options), context.node
    _require_phase(context, phase)

    def faults() -> list[str]:
        masters = health.control_plane_faults(node, ()) if node.is_master else []
        return masters + on_node.faults(node, has_reissued=False)

    health.wait(faults, durations.seconds(chosen.timeout))
    return {}


def _enrol(context: StepContext, options: object) -> Changes:
    """Give a worker of MCP a client certificate of the bundle's CA. The join token is only for new nodes."""
    timeout = durations.seconds(read_options(RotateOptions, options).timeout)
    return {"renewed": "client certificate"} if on_node.renew_client(context.node, timeout) else {}


def _renew(context: StepContext, options: object) -> Changes:
    timeout = durations.seconds(read_options(RotateOptions, options).timeout)
    renewed = on_node.renew_kubelet(context.node, timeout)
    health.wait(lambda: on_node.faults(context.node, has_reissued=True), timeout)
    return {"renewed": renewed} if renewed else {}


def _refresh_cluster(context: StepContext, options: object) -> Changes:
    """Encrypt the Secrets again, replace the pods of the addons, and list or replace those of the user."""
    chosen, node = read_options(RotateOptions, options), context.node
    client, rotation = api_servers.admin(node), secrets_bundle.cluster(node).rotation
    changes: Changes = {}
    if not rotation:
        return changes
    if "encryption_key" in rotation.of:
        changes["Secrets encrypted again"] = encryption.rewrite(client, node.masters)[1]
    has_new_key = "service_account_key" in rotation.of
    secrets = dependents.token_secrets(client, str(rotation.signing_key_id)) if has_new_key else []
    # Before 1.24 Kubernetes itself gave every service account such a Secret, and before 1.21 pods used it.
    reissues = chosen.roll or client.minor < 21
    for secret in secrets if reissues else ():
        dependents.reissue(client, secret)
    what = "reissued" if reissues else "that stop working, unless you add `roll: true`"
    changes[f"token Secrets {what}"] = list(map(draining.full_name, secrets))
    if has_new_key or "ca" in rotation.of:
        began = time.monotonic()
        pods = dependents.pods(client, rotation.since or 0)
        replaced = [*pods.of_addons, *(pods.replaceable if chosen.roll else ())]
        for pod in replaced:
            dependents.replace(client, pod, durations.seconds(chosen.timeout))
        left = [*pods.others, *(() if chosen.roll else pods.replaceable)]
        if left and has_new_key:
            waiting.sleep(max(0, began + _TOKEN_SECONDS - time.monotonic()))
        changes["pods replaced"] = list(map(draining.full_name, replaced))
        changes[
            "pods that may hold the former CA or token; `roll: true` replaces those with a controller"
        ] = list(map(draining.full_name, left))
    return {key: value for key, value in changes.items() if value}


def _purge(context: StepContext) -> Changes:
    """Remove what the cluster itself has kept of the former credentials."""
    node, client = context.node, api_servers.admin(context.node)
    system, deleted = "/api/v1/namespaces/kube-system", []
    # A master that is down still lists its tokens, so pruning would leave them.
    wanted = {f"bootstrap-token-{token[:6]}" for token in trust.source(node).bootstrap_tokens()}
    query = {"labelSelector": f"{SET_LABEL}=cluster", "fieldSelector": "type=bootstrap.kubernetes.io/token"}
    for item in client.list(f"{system}/secrets", **query):
        if item["metadata"]["name"] not in wanted:
            deleted.append(f"{system}/secrets/{item['metadata']['name']}")
    # The API servers only ever add to the CAs that they publish for extension servers, and write it anew.
    path = f"{system}/configmaps/extension-apiserver-authentication"
    published = pki.blocks("".join((client.find(path) or {}).get("data", {}).values()))
    flags = running.flags(node.facts, "kube-apiserver")
    files = [flags.get(flag, "") for flag in ("client-ca-file", "requestheader-client-ca-file")]
    if set(published) - set(pki.blocks("".join(node.facts.read(file) or "" for file in files))):
        deleted.append(path)
    return {"deleted": [each for each in deleted if client.delete(each)]} if deleted else {}


STEPS: dict[str, Callable[..., Changes]] = {
    "rotation_cleared": _check,
    "rotation_applied": _applied,
    "rotation_enrolled": _enrol,
    "rotation_renewed": _renew,
    "rotation_refreshed": _refresh_cluster,
    "rotation_purged": _purge,
}

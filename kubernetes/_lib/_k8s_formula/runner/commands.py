"""The functions behind _runners/k8s.py. Each returns data with a `summary` for people and a `retcode`."""

from __future__ import annotations

import contextlib
import os
import urllib.parse
from typing import Any, Callable, Mapping, NamedTuple

from _k8s_formula.core.errors import EXPECTED, FormulaError, Refused
from _k8s_formula.core.waiting import quiet
from _k8s_formula.core.wording import listed
from _k8s_formula.credentials import pki
from _k8s_formula.operations import survey, user_credentials
from _k8s_formula.operations.admission_plan import Admit
from _k8s_formula.operations.kubeadm.adoption_plan import Adopt
from _k8s_formula.operations.reboot_plan import Reboot
from _k8s_formula.operations.removal_plan import RemoveNode
from _k8s_formula.operations.restore_plan import Restore
from _k8s_formula.operations.rollback_plan import Rollback
from _k8s_formula.operations.rollout_plan import Deploy, Upgrade
from _k8s_formula.operations.rotation.rotation_plan import Rotate
from _k8s_formula.operations.workers_plan import ComputeInstall, ComputeUpgrade
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key, Section
from _k8s_formula.pillar.findings import nearest
from _k8s_formula.pillar.schema.authentication import group_names
from _k8s_formula.runner import clusters, discovery, journal, options, snapshots, status
from _k8s_formula.runner.engine import Run
from _k8s_formula.runner.journal import Journal
from _k8s_formula.runner.minions import Minions
from _k8s_formula.runner.options import ClusterOptions
from _k8s_formula.runner.plan import Operation, request
from _k8s_formula.runner.progress import printable

OPERATIONS: Mapping[str, Operation[Any, Any]] = {
    each.name: each
    for each in (
        Deploy(),
        Upgrade(),
        Rollback(),
        Reboot(),
        RemoveNode(),
        Admit(),
        Restore(),
        Rotate(),
        Adopt(),
        ComputeInstall(),
        ComputeUpgrade(),
    )
}


class Call(NamedTuple):
    """One call of the runner."""

    given: Mapping[str, Any]
    minions: Minions
    journal: Journal


class StopOptions(Section):
    """The options of stop."""

    cluster = Key(t.line, "The common:cluster_name of the cluster.")
    id = Key(t.line, "The ID of the run, for clusters that have the same name.")


class KubeconfigOptions(ClusterOptions):
    """The options of kubeconfig."""

    user = Key(t.line, "The name of the user.", required=True)
    groups = Key(group_names, "The user's groups.", [])
    ttl = Key(t.period, "How long the certificate is valid.", "8h")


def run(name: str, given: Mapping[str, Any], conf_file: str, saltenv: str, user: str) -> dict[str, Any]:
    """Run the function or the operation of this name."""
    try:
        with contextlib.closing(Minions(conf_file, saltenv)) as minions:
            call = Call(given, minions, Journal(f"{minions.opts['cachedir']}/kubernetes/operations"))
            if name in OPERATIONS:
                result = Run(OPERATIONS[name], given, minions, call.journal, user).carry_out()
            else:
                result = _FUNCTIONS[name](call)
    except EXPECTED as error:
        result = {"result": "refused", "cause": str(error), "summary": f"k8s.{name}: {error}", "retcode": 1}
    return {**result, "summary": printable(result["summary"])}


def _status(call: Call) -> dict[str, Any]:
    chosen = options.read(ClusterOptions, call.given)
    found = discovery.find(call.minions, chosen.target or "*", quiet, request(survey.status))
    shown = [status.of(each, call.journal.last(each.keys)) for each in clusters.named(found, chosen.cluster)]
    is_ok = all(each["ok"] for each in shown)
    return {
        "ok": is_ok,
        "clusters": shown,
        "summary": "\n".join(status.lines(shown)),
        "retcode": int(not is_ok),
    }


def _snapshots(call: Call) -> dict[str, Any]:
    chosen = options.read(ClusterOptions, call.given)
    found = discovery.find(call.minions, chosen.target or "*", quiet, request(survey.backups))
    shown = [snapshots.of(each) for each in clusters.named(found, chosen.cluster) if each.masters]
    is_whole = not any(each["problems"] for each in shown)
    return {"clusters": shown, "summary": "\n".join(snapshots.lines(shown)), "retcode": int(not is_whole)}


def _stop(call: Call) -> dict[str, Any]:
    """This asks no minion, so it works at once, and whatever has become of them."""
    chosen = options.read(StopOptions, call.given)
    running = [each for each in call.journal.records() if each["result"] == journal.RUNNING]
    matching = [
        each
        for each in running
        if (chosen.cluster or each["cluster"]).lower() == each["cluster"].lower()
        and chosen.id in (None, each["id"])
    ]
    shown = listed(f"k8s.{each['operation']} on {each['cluster']} (id={each['id']})" for each in running)
    if not running:
        return {"stopping": None, "summary": "No operation is running.", "retcode": 0}
    if len(matching) != 1:
        names = [each["cluster"] for each in running]
        hint = nearest(chosen.cluster, names) if chosen.cluster and not matching else ""
        raise Refused(f"Choose one of the running operations with cluster= or id=: {shown}{hint}")
    call.journal.ask_to_stop(matching[0]["id"])
    summary = (
        f"{journal.describe(matching[0])}\nIt will stop after this step. To go on, run that command again."
    )
    return {"stopping": matching[0], "summary": summary, "retcode": 0}


def _kubeconfig(call: Call) -> dict[str, Any]:
    """The key is made here, and a master only signs a request for it. So no job holds a secret."""
    chosen = options.read(KubeconfigOptions, call.given)
    cluster = clusters.choose(discovery.find(call.minions, chosen.target or "*", quiet), chosen.cluster)
    masters = [node["minion"] for node in cluster.masters if node["minion"] not in cluster.silent]
    if not masters:
        raise Refused(f"No master of the cluster {cluster} answers.")
    user, key = str(chosen.user), pki.new_key()
    signing = request(
        user_credentials.sign, user=user, groups=chosen.groups, ttl=chosen.ttl, public_key=pki.public_key(key)
    )
    answers, failed = discovery.answers_of(
        discovery.ask(call.minions, masters[:1], signing, quiet, concurrent=True)
    )
    if failed:
        raise FormulaError(f"{masters[0]}: {failed[masters[0]]}")
    name = urllib.parse.quote(f"{user}@{cluster.name}", safe="@")
    directory = f"{call.minions.opts['cachedir']}/kubernetes/kubeconfigs"
    os.makedirs(directory, 0o700, exist_ok=True)
    path = f"{directory}/{name}.kubeconfig"
    user_credentials.save(path, answers[masters[0]], key)
    summary = f"{path}\nThis file logs {user} in for {chosen.ttl}. Hand it over, and delete it here."
    return {"path": path, "cluster": cluster.name, "user": user, "summary": summary, "retcode": 0}


_FUNCTIONS: Mapping[str, Callable[[Call], dict[str, Any]]] = {
    "status": _status,
    "snapshots": _snapshots,
    "stop": _stop,
    "kubeconfig": _kubeconfig,
}

"""Plans k8s.rotate, which replaces a cluster's CAs, keys and tokens while it serves."""

from __future__ import annotations

import functools
from typing import Iterator, Sequence

from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.operations import bundle_files, steps
from _k8s_formula.operations.rotation import bundle, phases
from _k8s_formula.operations.rotation import steps as on_node
from _k8s_formula.operations.rotation.steps import RotatingNode
from _k8s_formula.operations.walk import checks
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner import clusters, options, preflight
from _k8s_formula.runner.options import Batch, WaitOptions
from _k8s_formula.runner.plan import (
    Discovered,
    Job,
    LocalJob,
    Operation,
    Plan,
    RefreshJob,
    StateJob,
    Step,
    checking,
    request,
)

_PURPOSES = {
    "trust": "accept the new credentials as well",
    "reissue": "use the new credentials",
    "revert": "use the former credentials again",
    "drop": "stop accepting the credentials that are not in use",
}


class RotateOptions(WaitOptions, bundle.Choices):
    """The options of rotate."""

    directory = Key(t.path, "The directory on the salt master that holds the bundle.")
    ca = Key(t.path, "A directory on the salt master with the new CA: ca.crt, ca.key and chain.crt.")
    pause = Key(t.boolean, "Whether to stop before the former credentials are dropped.", False)
    roll = Key(t.boolean, "Whether to replace the user's pods and token Secrets too.", False)
    without = Key(t.words, "The workers that are down, and that the rotation leaves behind.", [])
    waive = Key(t.words, "The files in use that may keep the former credentials.", [])
    batch = Key(options.batch, "How many workers change at a time, after the first.", Batch(20))


class Rotate(Operation[RotateOptions, RotatingNode]):
    """Takes the bundle and the nodes through the phases in operations/rotation/phases.py."""

    name = "rotate"
    options = RotateOptions
    question = request(on_node.describe)
    minds_other_clusters = True
    tolerates_silence = True

    def prepare(self, options: RotateOptions) -> None:
        """Finish an edit of the bundle that was killed, because its two halves would not match."""
        if options.directory:
            bundle_files.require_writable(options.directory)
            bundle_files.read_both(options.directory)

    def plan(self, nodes: Sequence[RotatingNode], options: RotateOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        known = (clusters.find(discovered.cluster.nodes, name) for name in options.without)
        without = {node["name"] if node else name.lower() for node, name in zip(known, options.without)}
        nodes = [node for node in nodes if node["name"] not in without]
        masters = preflight.masters(nodes)
        _require_fit(nodes, without, options, discovered)
        leader, now = masters[-1], masters[-1]["phase"]
        planned = _phases(now, options)
        credentials = leader["rotating"] or options.only or phases.CREDENTIALS
        waived = [] if options.back else _require_waived(nodes, credentials, options.waive)
        found: list[Job] = []
        if options.directory:
            ca = str(leader["bundle"])
            work = functools.partial(
                bundle.check, options.directory, ca, now, options.only, options.ca, options.back
            )
            found.append(LocalJob("checking the bundle", work))
        taken = []
        if now == phases.DONE:
            found.append(checking(leader["minion"], request(checks.of_control_plane, down=[])))
            if leader["outlook"]["etcd"]:
                taking = request(steps.snapshot, label="rotation")
                job = StateJob("taking a snapshot of etcd", [leader["minion"]], taking, reports=True)
                taken.append(Step([leader["name"]], "take a snapshot of etcd", [job]))
        for phase in planned:
            taken += [
                step._replace(phase=phase) for step in _steps(phase, nodes, options, is_new=phase != now)
            ]
        return Plan(
            found,
            taken,
            {"Credentials": credentials, **({"Waived": waived} if waived else {})},
            confirm=_confirmation(options, planned),
            afterwards=_afterwards(options, planned, credentials),
        )


def _require_waived(
    nodes: Sequence[RotatingNode], credentials: Sequence[str], waived: Sequence[str]
) -> list[str]:
    """Refuse while anything runs with a file that the rotation would leave behind, or else describe those."""
    places: dict[tuple[str, str], set[str]] = {}
    for node in nodes:
        for path, user, credential in node["unrenewed"]:
            if credential in credentials:
                places.setdefault((path, user), set()).add(node["name"])
    cause = "uses it, and it would keep the former credentials"
    lines = {
        (path, user): f"{path} on {', '.join(sorted(names))}: {user} {cause}"
        for (path, user), names in places.items()
    }
    if refusals := [line for (path, _), line in lines.items() if path not in waived]:
        names = ",".join(sorted({*waived, *(path for path, _ in lines)}))
        advice = "Use the formula's files instead (see docs/runbooks/rotate.rst), or replace these yourself"
        refuse_if_any([*refusals, f"{advice} after a run with pause=True waive={names}"])
    return list(lines.values())


def _require_fit(
    nodes: Sequence[RotatingNode], without: set[str], options: RotateOptions, discovered: Discovered
) -> None:
    """Refuse a rotation that would leave a node behind, or would reach another cluster."""
    preflight.require_no_errors(nodes)
    if not all(node["bundle"] for node in nodes):
        raise Refused(
            "Only a cluster with a secrets bundle in its pillar, and common:trust: own, can be rotated."
        )
    if len({(node["phase"], node["bundle"]) for node in nodes}) > 1:
        raise Refused("The nodes' pillars are in different phases of a rotation; give them all one bundle.")
    if not options.directory and (given := [name for name in ("back", "only", "ca") if options[name]]):
        raise Refused(
            f"The option {given[0]} needs the option directory. If you edit the bundle with k8s_pki.rotate "
            f"instead, give {given[0]} to that function."
        )
    if options.pause and nodes[0]["phase"] == "drop":
        raise Refused("The rotation cannot pause, because its last phase has begun; finish it without pause.")
    if nodes[0]["phase"] == phases.DONE and not options.directory:
        raise Refused(
            "No rotation is under way. Give the option directory, or begin one with k8s_pki.rotate."
        )
    if options.directory and (
        sharing := [str(other) for other in discovered.others if other.trust == nodes[0]["bundle"]]
    ):
        raise Refused(
            f"The cluster {sharing[0]} has the same secrets bundle, and a rotation would lock its nodes out. "
            "First give one of the two clusters a copy of the bundle in another directory, and rotate that "
            "copy step by step; see docs/runbooks/rotate.rst."
        )
    leader = preflight.serving(nodes)[-1]
    advice = "repair it, or take it out with k8s.remove_node"
    refuse_if_any([f"{name} is a master; {advice}." for name in sorted(without) if name in leader["masters"]])
    absent = {*leader["kubelets"], *leader["masters"]} - {node["name"] for node in nodes} - without
    advice = "repair it or, if it is a worker, list it in the option without"
    refuse_if_any([f"No minion answers for {name}; {advice}." for name in sorted(absent)])
    if preflight.release_changes(nodes, leader["kubelets"]):
        raise Refused("The pillar names another release than the nodes run; finish that upgrade first.")


def _phases(now: str, options: RotateOptions) -> list[str]:
    """Return the phases to apply. That of the pillar is applied again, because a run may have been killed."""
    following = phases.following(now, options.back)
    if not options.directory:
        planned = [now]
    else:
        is_left = now == phases.DONE or (options.back and now != "revert")
        planned = [following if is_left else now]
        while (following := phases.following(planned[-1], back=False)) != phases.DONE:
            planned.append(following)
    return [phase for phase in planned if not (options.pause and phase == "drop")]


def _steps(
    phase: str, nodes: Sequence[RotatingNode], options: RotateOptions, *, is_new: bool
) -> Iterator[Step]:
    masters, workers = preflight.masters(nodes), [node for node in nodes if not node["master"]]
    leader, timeout = masters[-1:], options.timeout

    def step(group: Sequence[RotatingNode], purpose: str, job: StateJob) -> Step:
        minions = [node["minion"] for node in group]
        return Step([node["name"] for node in group], purpose, [job._replace(minions=minions)])

    if is_new:
        yield Step(["salt master"], "edit the bundle", _editing(phase, nodes, options))
    applying = StateJob(
        "applying the states", [], request(on_node.await_phase, phase=phase, timeout=timeout), ["kubernetes"]
    )
    yield from (step([master], _PURPOSES[phase], applying)._replace(is_master=True) for master in masters)
    if phase == "reissue" and masters[0]["from_mcp"] and workers:
        enrolling = StateJob("requesting a certificate", [], request(on_node.enrol, timeout=timeout))
        yield step(workers, "request a certificate from the new CA", enrolling)
    # One worker goes first, so that a fault reaches no other.
    for batch in filter(None, (workers[:1], *options.batch.split(workers[1:], len(workers)))):
        yield step(batch, _PURPOSES[phase], applying)
    if phase in ("reissue", "revert"):
        renewing = StateJob("renewing the kubelet's credentials", [], request(on_node.renew, timeout=timeout))
        for batch in options.batch.split(nodes, len(workers)):
            yield step(batch, "renew the kubelet's credentials", renewing)
        refresh = request(on_node.refresh_cluster, roll=options.roll, timeout=timeout)
        purpose = f"encrypt the Secrets again, and replace {'all' if options.roll else 'the addon'} pods"
        replacing = StateJob("replacing what holds the former credentials", [], refresh, reports=True)
        yield step(leader, purpose, replacing)
    if phase == "drop":
        purging = StateJob("removing what is left of the former credentials", [], request(on_node.purge))
        last = step(leader, "remove what is left of the former credentials", purging)
        # After this edit, the same command would begin another rotation. So no stop may follow it.
        yield last._replace(
            jobs=[*last.jobs, *(_editing(phases.DONE, nodes, options) if options.directory else ())]
        )


def _editing(phase: str, nodes: Sequence[RotatingNode], options: RotateOptions) -> list[Job]:
    is_back = options.back and phase != phases.DONE

    def edit() -> dict[str, object]:
        done = bundle.advance(str(options.directory), options.only, options.ca, is_back, phase)
        return {"Keep this file, which older snapshots need": done.get("former keys")}

    return [
        LocalJob("editing the bundle", edit),
        RefreshJob("refreshing the pillar", [node["minion"] for node in nodes]),
    ]


def _confirmation(options: RotateOptions, planned: Sequence[str]) -> str:
    if not options.directory:
        return ""
    if "drop" not in planned:
        return "This edits the secrets bundle, and restarts the control plane."
    return f"After the last phase, the {'new' if options.back else 'former'} credentials no longer work."


def _afterwards(options: RotateOptions, planned: Sequence[str], credentials: Sequence[str]) -> list[str]:
    if not options.directory:
        return [
            "Run k8s_pki.rotate and then k8s.rotate again. Stop when k8s_pki.rotate prints the phase done."
        ]
    renewal = (
        "Copy /etc/kubernetes/admin-kube-config from a master again, and issue people's certificates anew."
    )
    lines = [renewal] if "ca" in credentials else []
    if "drop" not in planned:
        lines.append("Both the former and the new credentials work now. To finish, run this without pause.")
    return lines

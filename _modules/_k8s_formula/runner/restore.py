"""Plans k8s.restore, which returns a cluster to a snapshot of etcd.

The snapshot never leaves the master that holds it. That master starts a new etcd cluster of one member. The
other masters then join it, and etcd sends them the data.
"""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.operations import restore
from _k8s_formula.operations.rotation import steps as rotation
from _k8s_formula.operations.survey import SurveyedNode
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner import clusters, preflight
from _k8s_formula.runner.options import OperationOptions
from _k8s_formula.runner.plan import FunctionJob, Job, Operation, Plan, StateJob, Step, Survey, request


class RestoreOptions(OperationOptions):
    """The options of restore."""

    master = Key(t.line, "The node name or minion ID of the master that holds the snapshot.", required=True)
    snapshot = Key(t.line, "A path on that master, or a file name in its backup directory.")
    from_copy = Key(t.boolean, "Whether to fetch the snapshot from master:backup:copy_to.", False, key="copy")


class Restore(Operation[RestoreOptions, SurveyedNode]):
    """Restores a snapshot."""

    name = "restore"
    options = RestoreOptions
    masters_only = True

    def plan(self, nodes: Sequence[SurveyedNode], options: RestoreOptions, survey: Survey) -> Plan:
        """Return the plan, or refuse."""
        (holder,) = clusters.select(nodes, [str(options.master)], "master")
        preflight.require_no_errors(nodes)
        names, minions = [node["name"] for node in nodes], [node["minion"] for node in nodes]
        own = [holder["minion"]]
        snapshot = options.snapshot
        if options.from_copy and snapshot:
            snapshot = snapshot.rpartition("/")[2]
        checked = request(restore.check_snapshot, snapshot=snapshot, masters=names)
        check = StateJob("checking the snapshot", own, checked, reports=True)
        steps = []
        if options.from_copy:
            fetching: list[Job] = [
                StateJob("installing rclone", own, sls=["kubernetes._base"]),
                FunctionJob("fetching the copy", own, "k8s_etcd_admin.restore_fetch", {"snapshot": snapshot}),
                check,
            ]
            steps.append(Step([holder["name"]], f"fetch {snapshot or 'the newest copy'}", fetching))
        confirmed = {"confirm": True}
        # The API is down from the first of these jobs to the last, so they are one step.
        replacing: list[Job] = [
            FunctionJob("stopping the control plane", minions, "k8s_etcd_admin.restore_vacate", confirmed),
            FunctionJob("putting the snapshot in place", own, "k8s_etcd_admin.restore_install", confirmed),
            StateJob(f"starting {holder['name']}", own, sls=["kubernetes.master.controller"]),
            StateJob("joining the other masters", minions, sls=["kubernetes.master"]),
            StateJob("removing the credentials that were rotated since", own, request(rotation.purge)),
        ]
        staging = FunctionJob(
            "unpacking the snapshot", own, "k8s_etcd_admin.restore_stage", {"snapshot": snapshot}
        )
        steps += [
            Step(
                names,
                "install the programs",
                [StateJob("installing the programs", minions, sls=["kubernetes._base"])],
            ),
            Step([holder["name"]], "unpack the snapshot beside the current data", [staging]),
            Step(
                names, "stop the control plane, move etcd's data aside, and start on the snapshot", replacing
            ),
        ]
        return Plan(
            [] if options.from_copy else [check],
            steps,
            confirm="A restore discards every change made since the snapshot.",
            afterwards=["Restart the kubelet of any node that has joined since the snapshot."],
        )

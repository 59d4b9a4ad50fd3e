"""Plans k8s.restore, which returns a cluster to a snapshot of etcd.

The snapshot never leaves the master that holds it. That master starts a new etcd cluster of one member. The
other masters then join it, and etcd sends them the data.
"""

from __future__ import annotations

from typing import Sequence

from _k8s_formula.host.upgrades import Waypoint
from _k8s_formula.operations import restore
from _k8s_formula.operations.rotation import steps as rotation
from _k8s_formula.operations.survey import NodeDescription
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key
from _k8s_formula.runner import clusters, preflight
from _k8s_formula.runner.options import OperationOptions
from _k8s_formula.runner.plan import Discovered, Job, Operation, Plan, StateJob, Step, request

AFTERWARDS = [
    "Restart the kubelet of any worker that has joined since the snapshot.",
    "Run k8s.remove_node again for any node that was removed since then.",
]


class RestoreOptions(OperationOptions):
    """The options of restore."""

    master = Key(t.line, "The node name or minion ID of the master that holds the snapshot.", required=True)
    snapshot = Key(t.line, "A path on that master, or a file name in its backup directory.")
    from_copy = Key(t.boolean, "Whether to fetch the snapshot from master:backup:copy_to.", False, key="copy")


class Restore(Operation[RestoreOptions, NodeDescription]):
    """Restores a snapshot."""

    name = "restore"
    options = RestoreOptions
    masters_only = True

    def plan(self, nodes: Sequence[NodeDescription], options: RestoreOptions, discovered: Discovered) -> Plan:
        """Return the plan, or refuse."""
        (holder,) = clusters.select(nodes, [str(options.master)], "master")
        preflight.require_no_errors(nodes)
        names, minions = [node["name"] for node in nodes], [node["minion"] for node in nodes]
        own = [holder["minion"]]
        snapshot = options.snapshot
        if options.from_copy and snapshot:
            snapshot = snapshot.rpartition("/")[2]
        copy = options.from_copy
        checked = request(restore.check_snapshot, snapshot=snapshot, copy=copy, masters=names)
        # The API is down from the first of these jobs to the last, so they are one step.
        replacing: list[Job] = [
            StateJob("stopping the control plane", minions, request(restore.stop_control_plane)),
            StateJob("putting the snapshot in place", own, request(restore.put_in_place)),
            *starting(holder, nodes),
        ]
        unpacked = request(restore.unpack, snapshot=snapshot, copy=copy)
        unpacking = StateJob("unpacking the snapshot", own, unpacked, reports=True, announces=True)
        steps = [
            Step(
                names,
                "install the programs",
                [StateJob("installing the programs", minions, sls=["kubernetes._base"])],
            ),
            Step(
                [holder["name"]],
                f"{'fetch and ' if copy else ''}unpack the snapshot beside the current data",
                [unpacking],
            ),
            Step(
                names, "stop the control plane, move etcd's data aside, and start on the snapshot", replacing
            ),
        ]
        return Plan(
            [StateJob("checking the snapshot", own, checked, reports=True)],
            steps,
            confirm="A restore discards every change made since the snapshot.",
            afterwards=AFTERWARDS,
        )


def starting(
    holder: NodeDescription, masters: Sequence[NodeDescription], waypoint: Waypoint | None = None
) -> list[StateJob]:
    """Return the jobs that start the master which has the restored data, and make the others join it.

    A state can fail for what it finds in that data, and that must not leave the other masters without any.
    """
    own, minions = [holder["minion"]], [node["minion"] for node in masters]
    jobs = [
        StateJob(
            f"starting {holder['name']}", own, sls=["kubernetes.master.controller"], defers_failure=True
        ),
        StateJob("joining any other masters", minions, sls=["kubernetes.master"], defers_failure=True),
        StateJob("removing any credentials that were rotated since", own, request(rotation.purge)),
    ]
    return [job._replace(waypoint=waypoint) for job in jobs]

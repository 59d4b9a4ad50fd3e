"""The steps that restore plans."""

import pytest

from _k8s_formula.core.errors import Refused
from tests.support.planning import node, plan

MASTERS = [node("ctl01", serving=False), node("ctl02", serving=False)]


def test_nothing_stops_before_the_snapshot_is_unpacked_and_no_stop_can_leave_the_api_down():
    planned = plan("restore", MASTERS, master="ctl02")

    both, holder = ["ctl01.x", "ctl02.x"], ["ctl02.x"]
    assert [check.minions for check in planned.checks] == [holder]
    assert [[(job.title, job.minions) for job in step.jobs] for step in planned.steps] == [
        [("installing the programs", both)],
        [("unpacking the snapshot", holder)],
        [
            ("stopping the control plane", both),
            ("putting the snapshot in place", holder),
            ("starting ctl02", holder),
            ("joining any other masters", both),
            ("removing any credentials that were rotated since", holder),
        ],
    ]
    assert "discards every change" in planned.confirm


@pytest.mark.parametrize(
    ("nodes", "master", "cause"),
    [
        (MASTERS, "ctl*", "not a targeted node"),
        ([*MASTERS, node("ctl21", control_plane=["192.0.2.21"])], "ctl01", "several clusters"),
    ],
)
def test_an_ambiguous_restore_is_refused(nodes, master, cause):
    with pytest.raises(Refused, match=cause):
        plan("restore", nodes, master=master, confirm=True)

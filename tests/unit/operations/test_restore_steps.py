"""What kubernetes.orchestrate.restore declares, given what the masters say of themselves."""

import pytest

from tests.unit.operations.test_orchestrations import node, steps

MASTERS = [node("ctl01", serving=False), node("ctl02", serving=False)]
CONFIRMED = {"master": "ctl02.x", "confirm": "True"}


def test_nothing_stops_before_the_snapshot_is_proven_and_only_the_holder_gets_it():
    found = steps("restore", MASTERS, {"restore": CONFIRMED})
    both, holder = ["ctl01.x", "ctl02.x"], ["ctl02.x"]
    assert [(name, step["tgt"]) for name, step in found.items()] == [
        ("Check the snapshot", holder),
        ("Install the programs", both),
        ("Prove the snapshot", holder),
        ("Stop the control plane", both),
        ("Put the snapshot in place", holder),
        ("Start ctl02.x", holder),
        ("Join the other masters", both),
        ("Remove the credentials that were rotated since", holder),
    ]
    assert all(step["failhard"] for step in found.values())


def test_a_dry_run_needs_no_confirmation_and_only_checks():
    assert list(steps("restore", MASTERS, {"restore": {"master": "ctl02.x"}}, test=True)) == [
        "Check the snapshot"
    ]


@pytest.mark.parametrize(
    ("options", "nodes", "silent", "cause"),
    [
        (None, MASTERS, [], "discards every change"),
        ({**CONFIRMED, "confirm": "false"}, MASTERS, [], "discards every change"),
        ({"master": None, "confirm": True}, MASTERS, [], "discards every change"),
        ({**CONFIRMED, "master": "ctl*"}, MASTERS, [], "not among the masters"),
        (CONFIRMED, MASTERS, ["ctl03.x"], "ctl03.x: its minion does not answer"),
        (CONFIRMED, [*MASTERS, node("ctl09", cluster="B")], [], "several clusters"),
    ],
)
def test_an_unconfirmed_or_ambiguous_restore_is_refused(options, nodes, silent, cause):
    (refusal,) = steps("restore", nodes, {"restore": options}, silent=silent).values()
    assert cause in refusal["comment"]

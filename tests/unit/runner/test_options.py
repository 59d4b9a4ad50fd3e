"""Options as people type them, on the command line or in an orchestration's pillar."""

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.runner import commands, options


def read(name, /, **given):
    return options.read(commands.OPERATIONS[name].options, given)


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        (
            "restore",
            {"master": "ctl01", "snapshots": "good.db"},
            "snapshots is unknown; did you mean snapshot?",
        ),
        ("reboot", {"tgt": "cmp01"}, "tgt is unknown; did you mean target?"),
        ("deploy", {"xyz": 1}, "xyz is unknown; the options are cluster, target, test"),
        ("rotate", {"pause": True, "Pause": False}, "pause is given twice"),
        ("rotate", {"pause": "maybe"}, "must be true or false"),
        ("rotate", {"only": "join_token,tokens"}, "must be one of ca, "),
        ("restore", {}, "The option master is required"),
        ("remove_node", {"name": ["cmp01", "cmp02"]}, "The option name: the value must be text"),
        *(("deploy", {"batch": each}, "or a share such as 20%") for each in (0, "0%", "101%", -1, 0.2, True)),
        *(("reboot", {"nodes": each}, "nodes is empty") for each in ("", None, [], [""], " ,")),
        ("deploy", {"Target": ""}, "Target is empty"),
        ("reboot", {"test": ""}, "test is empty"),
        ("restore", {"master": "ctl01", "snapshot": ""}, "snapshot is empty"),
    ],
)
def test_an_unknown_or_ambiguous_option_is_refused(name, given, cause):
    with pytest.raises(Refused) as refusal:
        read(name, **given)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        ("rotate", {"Pause": "Yes", "Back": 1}, {"pause": True, "back": True}),
        ("rotate", {"Only": "Join_Token, ca"}, {"only": ["join_token", "ca"]}),
        ("reboot", {"only-needed": "true"}, {"only_needed": True}),
        ("reboot", {"nodes": ["cmp01,cmp02"]}, {"nodes": ["cmp01", "cmp02"]}),
        ("reboot", {"force": None, "TEST": "on"}, {"test": True}),
        (
            "upgrade",
            {"ignore_stops": [1.3, 1.22], "timeout": "600"},
            {"ignore_stops": "1.30,1.22", "timeout": "10m"},
        ),
    ],
)
def test_an_option_as_it_is_typed_means_the_same_as_a_clean_one(name, typed, clean):
    assert read(name, **typed) == read(name, **clean) != read(name)


@pytest.mark.parametrize(
    ("typed", "sizes"),
    [(4, [4, 3]), ("4", [4, 3]), ("20%", [2, 2, 2, 1]), ("1 %", [1] * 7), ("100%", [7])],
)
def test_a_batch_is_a_number_or_a_share_of_all_workers(typed, sizes):
    assert list(map(len, options.batch(typed).split(range(7), workers=10))) == sizes

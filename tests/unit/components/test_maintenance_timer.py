"""The schedule and the configuration of kube-maintenance.timer."""

import json

import pytest

from _k8s_formula.components import maintenance
from tests.support.nodes import at, build, written

THREE = {"ctl01": "192.0.2.11", "ctl02": "192.0.2.12", "ctl03": "192.0.2.13"}


def master(masters=THREE, name="ctl01", overrides=None):
    return build("master", {**at("common:masters", masters), **(overrides or {})}, minion_id=name)


@pytest.mark.parametrize(
    ("key", "value"), [("backup:keep", "0"), ("backup:interval", 360), ("certificates:lifetime", "0h")]
)
def test_settings_that_would_keep_nothing_or_never_rest_are_refused(key, value):
    assert f"master:{key}" in master(overrides=at(f"master:{key}", value)).findings.errors[0]


@pytest.mark.parametrize(
    ("lifetime", "turns"),
    [
        ("8760h", ["*:00:00", "*:20:00", "*:40:00"]),
        ("2h", ["*:00/10:00", "*:03/10:20", "*:06/10:40"]),
        ("5m", ["*:00/1:00", "*:00/1:20", "*:00/1:40"]),
    ],
)
def test_masters_take_turns(lifetime, turns):
    nodes = (master(name=name, overrides=at("master:certificates:lifetime", lifetime)) for name in THREE)
    assert [maintenance.calendar(node) for node in nodes] == [f"{turn} UTC" for turn in turns]


def test_renewal_goes_on_without_backups():
    config = written(master(overrides=at("master:backup:enabled", "false")))[
        "/etc/kubernetes/maintenance.json"
    ]
    assert json.loads(config)["backups"] is None
    assert json.loads(config)["certificates"]

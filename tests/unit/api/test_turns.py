"""The lock with which masters take turns."""

import pytest

from _k8s_formula.api.client import ApiError
from _k8s_formula.api.turns import NAME, Attempt, Turn
from _k8s_formula.core.errors import Refused
from tests.unit.api.fake_api import FakeApi
from tests.unit.units.fake_machine import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@pytest.fixture
def first(machine):
    """The turn of ctl01, which has it."""
    turn = Turn([machine.api], "ctl01")
    assert turn.take() == {}
    return turn


def data(machine):
    return machine.api.stored("ConfigMap")[NAME]["data"]


def test_a_turn_that_went_well_leaves_nothing_behind(machine, first):
    first.announce(Attempt(machine.time(), {"etcd": "a"}))
    first.end(withdraw=True)
    assert machine.api.objects == {}


def test_an_abandoned_turn_is_taken_over_and_its_old_holder_cannot_end_it(machine, first):
    began = machine.now
    Turn([machine.api], "ctl02").take()
    assert 30 < machine.now - began < 35
    first.end(withdraw=True)
    assert data(machine)["holder"] == "ctl02"


def test_a_turn_that_is_renewed_is_not_taken_over(machine, first):
    def renew_and_let_time_pass():
        machine.now += 25
        Turn([machine.api], "ctl01").take()

    machine.on_step = renew_and_let_time_pass
    with pytest.raises(Refused, match="ctl01 has not finished in 30 minutes"):
        Turn([machine.api], "ctl02").take()


def test_the_holder_renews_its_turn_until_it_ends_it(machine, first):
    seen, end = set(), machine.now + 30
    machine.on_step = lambda: (
        seen.add(data(machine)["renewed"]) if machine.now < end else first.end(withdraw=True)
    )
    machine.renewals.pop()()
    assert len(seen) > 5
    assert machine.api.objects == {}


def test_an_outage_of_the_api_does_not_count_towards_abandoning_a_turn(machine, first):
    began = machine.now

    def fail_for_a_while(*_):
        if 5 < machine.now - began < 100:
            raise ApiError(500, "etcdserver: no leader")

    machine.api.admit = fail_for_a_while
    Turn([machine.api], "ctl02").take()
    assert machine.now - began >= 130


def test_of_two_masters_that_find_the_turn_free_the_slower_waits(machine):
    def overtake(method, *_):
        if method == "POST":
            machine.api.admit = lambda *_: None
            Turn([machine.api], "ctl01").take()

    machine.api.admit, began = overtake, machine.now
    Turn([machine.api], "ctl02").take()
    assert machine.now - began > 30


@pytest.mark.parametrize(("age", "is_told"), [(3500, True), (3700, False)])
def test_the_next_master_is_told_of_an_attempt_for_an_hour(machine, first, age, is_told):
    first.announce(attempt := Attempt(machine.time() - age, {"etcd": "a"}, failed=True))
    first.end(withdraw=False)
    assert Turn([machine.api], "ctl02").take() == ({"ctl01": attempt} if is_told else {})


def test_another_api_server_is_asked_if_the_first_is_down(machine):
    machine.take_api_down()
    Turn([machine.api, other := FakeApi()], "ctl01").take()
    assert other.stored("ConfigMap")[NAME]["data"]["holder"] == "ctl01"

"""Requests that are sent side by side."""

import threading

import pytest

from _k8s_formula.core import waiting


@pytest.mark.parametrize("count", [0, 1, 2, 500])
def test_each_item_is_asked_once(count):
    assert sorted(waiting.side_by_side(str, range(count))) == [(item, str(item)) for item in range(count)]


@pytest.mark.parametrize("fails_in_caller", [True, False])
def test_two_are_asked_at_a_time_and_an_error_of_either_is_raised(fails_in_caller):
    both, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def ask(item):
        both.wait()
        if (threading.current_thread() is caller) == fails_in_caller:
            raise KeyError(item)

    with pytest.raises(KeyError):
        waiting.side_by_side(ask, "ab")

"""Fails a unit test that reaches beyond loopback, whether in a fixture or in the test itself."""

import os

import pytest

from tests.support.loopback_only import loopback_only


@pytest.hookimpl(wrapper=True)
def _guarded():
    with loopback_only():
        return (yield)


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = _guarded


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    """Hide the machine's proxy settings, because a proxy on loopback would lead to other machines."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)

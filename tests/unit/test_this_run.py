"""The API client that the states of one run share."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from _k8s_formula import minion, this_run


@pytest.fixture
def server(monkeypatch):
    server = SimpleNamespace(is_ready=True, now=100.0, ready=lambda: server.is_ready)
    monkeypatch.setattr(minion, "__context__", {})
    monkeypatch.setattr(this_run, "Client", lambda _: server)
    monkeypatch.setattr(this_run, "time", SimpleNamespace(monotonic=lambda: server.now))
    monkeypatch.setattr(this_run, "restarts", MagicMock)
    return server


def test_a_server_that_was_not_ready_is_asked_again_at_once(server):
    server.is_ready = False
    assert this_run.ready_client() is None
    server.is_ready = True
    assert this_run.ready_client() is server


@pytest.mark.parametrize(
    ("seconds", "changes", "is_trusted"),
    [(0.9, {}, True), (1.1, {}, False), (0, {"service": "restarted"}, False)],
)
def test_a_ready_server_is_trusted_for_a_second_unless_a_unit_changes(server, seconds, changes, is_trusted):
    assert this_run.ready_client() is server
    server.is_ready, server.now = False, server.now + seconds
    this_run.attempt(lambda: None, changes)
    assert (this_run.ready_client() is server) == is_trusted

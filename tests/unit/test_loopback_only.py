"""The guard that keeps unit tests off the network. These tests connect only to a server of their own."""

import contextlib
import socket

import pytest

from tests.support import loopback_only as guard


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.21", "::1", "localhost", b"localhost"])
def test_loopback_is_local(host):
    assert guard.is_local(host)


@pytest.mark.parametrize("host", ["192.0.2.1", "2001:db8::1", "example.org", "localhost.example.org"])
def test_nothing_else_is_local(host):
    assert not guard.is_local(host)


def test_the_guard_is_on_and_lets_a_local_connection_through(server):
    assert guard._watchers == [[]]
    with socket.create_connection(server.getsockname()) as client:
        assert client.getpeername() == server.getsockname()


@pytest.mark.parametrize(
    "reach", [socket.socket.connect, socket.socket.connect_ex, lambda _, to: socket.getaddrinfo(*to)]
)
def test_another_host_is_not_reached_and_fails_the_test_even_if_the_error_is_caught(
    server, monkeypatch, reach
):
    monkeypatch.setattr(guard, "is_local", lambda host: host is None)  # The server now counts as remote.
    with (
        pytest.raises(pytest.fail.Exception, match=r"tried 127\.0\.0\.1"),
        guard.loopback_only(),
        socket.socket() as client,
        contextlib.suppress(OSError),
    ):
        reach(client, server.getsockname())
    with pytest.raises(BlockingIOError):
        server.accept()

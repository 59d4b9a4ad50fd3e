"""Stops the Python code of a test from reaching another machine. It does not see into child processes."""

import contextlib
import ipaddress
import socket
import sys

import pytest

_watchers = []


def is_local(host):
    """Return whether a name or an address stands for this machine's loopback interface."""
    if isinstance(host, bytes):
        host = host.decode()
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host in (None, "localhost")


@contextlib.contextmanager
def loopback_only():
    """Refuse each connection to another machine and each DNS query, and fail the test if there was one.

    The failure comes at the end, because the code under test may well catch the error and go on.
    """
    attempts = []
    _watchers.append(attempts)
    try:
        yield
    finally:
        _watchers.pop()
        if attempts:
            pytest.fail(f"A unit test must stay on loopback, but this one tried {', '.join(attempts)}.")


def _host(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        return arguments[0]
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        connection, address = arguments
        if address and connection.family in (socket.AF_INET, socket.AF_INET6):
            return address[0]
    return None


def _audit(event, arguments):
    if _watchers and event.startswith("socket.") and not is_local(host := _host(event, arguments)):
        _watchers[-1].append(str(host))
        raise PermissionError(f"A unit test may not reach {host}.")


sys.addaudithook(_audit)

"""Tells keepalived whether this master may compete for the API's virtual address.

The holder sends its VRRP adverts only to the masters in its own configuration. A master that it does not
know yet hears none, and would take the address too.
"""

from __future__ import annotations

import contextlib
import ipaddress
import select
import socket
import sys
import time
from pathlib import Path

SECONDS = 6  # longer than the address takes to move between masters that know each other
_VRRP = 112


def main() -> None:
    """Exit with 0 if this master may compete, and leave a mark that spares keepalived further calls."""
    mark, own, address, port, router_id = sys.argv[1:]
    if not may_stand(own, address, int(port), int(router_id)):
        sys.exit(f"{address} is held by a machine that sends no adverts to {own}")
    Path(mark).touch()


def may_stand(own: str, address: str, port: int, router_id: int) -> bool:
    """Return whether this master holds the address or hears its holder, or else nobody holds it."""
    family = socket.AF_INET6 if ":" in own else socket.AF_INET
    deadline, is_held = time.monotonic() + SECONDS, False
    with socket.socket(family, socket.SOCK_RAW, _VRRP) as adverts:
        adverts.bind((own, 0))
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection((address, port), 1) as connection:
                if ipaddress.ip_address(connection.getsockname()[0]) == ipaddress.ip_address(address):
                    return True
                is_held = True
            if _hears(adverts, router_id):
                return True
    return not is_held


def _hears(adverts: socket.socket, router_id: int) -> bool:
    """Listen for a second. Another keepalived of the site may send adverts too."""
    deadline = time.monotonic() + 1
    while (left := deadline - time.monotonic()) > 0 and select.select([adverts], [], [], left)[0]:
        packet = adverts.recv(1500)
        header = (packet[0] & 15) * 4 if adverts.family == socket.AF_INET else 0  # IPv6 omits its own.
        if packet[header + 1 : header + 2] == bytes([router_id]):
            return True
    return False

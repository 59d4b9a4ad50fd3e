#!py
"""Copies the formula's modules to a minion that has none yet. sync.jinja runs this with the py renderer.

saltutil.sync_modules sends the salt master three signed requests for each file, which takes longer than all
else that precedes the first unit. This sends one. sync.jinja then checks the digest, and leaves the work to
Salt if a file is missing or incomplete.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import salt.fileclient
from salt.utils.files import set_umask

__env__: str
__opts__: dict[str, Any]

_OURS = re.compile(r"_(modules|states|grains)/(_k8s_formula(/\w+)+|k8s_\w+|kubernetes)\.py")
_get_file_client = salt.fileclient.get_file_client  # The renderer replaces the name `salt`.


def run() -> list[str]:
    """Copy the files, and return their paths on the file server."""
    with _get_file_client(__opts__) as client, set_umask(0o077):
        paths = list(filter(_OURS.fullmatch, client.file_list(__env__, prefix="_")))
        for path in paths:
            request = {"cmd": "_serve_file", "path": path, "saltenv": __env__, "loc": 0}
            copy = Path(__opts__["extension_modules"], path[1:])
            copy.parent.mkdir(parents=True, exist_ok=True)
            text = client.channel.send(request)["data"]
            copy.write_bytes(text.encode() if isinstance(text, str) else text)
    return paths

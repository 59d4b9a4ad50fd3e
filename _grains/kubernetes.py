"""Provides the ``kubernetes_version`` grain, which is the installed release, such as ``v1.34.3``.

Salt loads this file whenever a minion starts, even a minion on Python 2. So it imports nothing from the
formula, and its type annotations are comments.
"""
# ruff: noqa: RUF005

import os
import re
import subprocess
import threading

_BIN_DIR = "/usr/bin"
_RELEASES_DIR = "/opt/kubernetes"
_COMMANDS = (["kubelet"], ["hyperkube", "kubelet"])
_VERSION = r"(\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?)"
_TIMEOUT_SECONDS = 10


def _from_link(program):
    # type: (str) -> str | None
    """Return the version in the path that a program links to, if the formula installed it."""
    pattern = re.escape(os.path.realpath(_RELEASES_DIR)) + "/v?" + _VERSION + "/"
    match = re.match(pattern, os.path.realpath(program))
    return match.group(1) if match else None


def _from_output(command):
    # type: (list[str]) -> str | None
    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError:
        return None
    watchdog = threading.Timer(_TIMEOUT_SECONDS, process.kill)
    watchdog.start()
    output = process.communicate()[0].decode("ascii", "ignore")
    watchdog.cancel()
    match = re.search("Kubernetes v" + _VERSION, output)
    return str(match.group(1)) if match else None


def kubernetes_version():
    # type: () -> dict[str, str]
    """Return the grain, or no grain if Kubernetes is not installed."""
    for command in _COMMANDS:
        program = os.path.join(_BIN_DIR, command[0])
        if os.path.exists(program):
            version = _from_link(program) or _from_output([program] + command[1:] + ["--version"])
            if version:
                return {"kubernetes_version": "v" + version}
    return {}

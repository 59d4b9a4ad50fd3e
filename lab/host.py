"""The machine that the lab runs on: its commands, tools and privileges."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

CHECKOUT = Path(__file__).resolve().parent.parent
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
DEBIAN_PACKAGE_OF = {"ip": "iproute2"}  # Other commands have their package's name.
# For each kernel module, a path that exists while it is active.
MODULES = {"overlay": "/sys/module/overlay", "br_netfilter": "/proc/sys/net/bridge"}
STARTED = time.monotonic()


class LabError(Exception):
    """A failure whose message is all that the user needs."""


def progress(message: str) -> None:
    sys.stderr.write(f"[{time.monotonic() - STARTED:5.1f}s] {message}\n")


def call(*command: str | Path, stdin: str = "") -> str:
    """Run a command on the host and return its output."""
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode:
        output = (done.stdout + done.stderr)[-4000:]
        raise LabError(f"`{shlex.join(map(str, command))}` ended with status {done.returncode}:\n{output}")
    return done.stdout


def in_parallel(jobs: Iterable[Callable[[], T]]) -> list[T]:
    with ThreadPoolExecutor(max_workers=16) as pool:
        return list(pool.map(lambda job: job(), jobs))


def wait_for(predicate: Callable[[], T | None], timeout: float = 60, what: str = "", every: float = 0.5) -> T:
    """Return the predicate's first true answer. A LabError from it means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if answer := predicate():
                return answer
            last = repr(answer)
        except LabError as error:
            last = str(error)
        if time.monotonic() > deadline:
            raise LabError(f"Waited {timeout:g} s for {what or predicate.__name__}. Last answer: {last}")
        time.sleep(every)


def obstacle() -> str | None:
    """Why the lab cannot run here, if it cannot."""
    if sys.platform != "linux" or os.geteuid() != 0:
        lacking = "root on Linux"
    elif subprocess.run(["unshare", "-mnpuiCf", "true"], capture_output=True).returncode:
        lacking = "the right to create namespaces, which this environment withholds"
    else:
        return None
    return f"The lab needs {lacking}. `make plan PILLAR=file` shows what a pillar produces without that."


def require_tools(*commands: str) -> None:
    """Install the Debian packages of those commands that are missing."""
    packages = [DEBIAN_PACKAGE_OF.get(command, command) for command in commands if not shutil.which(command)]
    if not packages:
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise LabError(f"The lab needs these packages on this machine: {' '.join(packages)}")
    if "mmdebstrap" in packages:
        packages.append("debian-archive-keyring")
    progress(f"Installing on this machine: {' '.join(packages)}")
    apt = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300")
    # One unreachable third-party source fails the update; the install says whether that matters.
    subprocess.run([*apt, "update"], capture_output=True)
    call(*apt, "install", "--no-install-recommends", *packages)


def require_modules() -> None:
    """Load the kernel modules that nodes need and that the kernel does not load for them by itself."""
    for module, path in MODULES.items():
        if not os.path.exists(path):
            progress(f"Loading the kernel module {module} on this machine")
            call("modprobe", module)


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    """Replace a file in one step, and never through a hard link into the cache."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.chmod(mode)
    draft.replace(path)

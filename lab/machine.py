"""Machines are runc containers. Every mount and namespace is theirs, and goes when they end."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lab.cache import CACHE, locked
from lab.host import LabError, call, in_parallel, wait_for, write

RUN = CACHE / "run"
RUNC = ("runc", "--root", str(RUN / "runc"))
CGROUP_PREFIX = f"kubernetes-lab-{hashlib.sha256(bytes(RUN)).hexdigest()[:8]}-"
ENVIRONMENT = (
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/salt/bin",
    *("HOME=/root", "LANG=C.UTF-8", "container=other"),
)
# In the kernel's order.
CAPABILITIES = (
    "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE "
    "NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT "
    "SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE "
    "AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ "
    "PERFMON BPF CHECKPOINT_RESTORE"
)
FILE_SYSTEMS = (
    ("/proc", "proc", "nosuid,nodev,noexec"),
    ("/dev", "tmpfs", "nosuid,mode=755"),
    ("/dev/pts", "devpts", "newinstance,ptmxmode=0666,mode=0620,gid=5"),
    ("/dev/shm", "tmpfs", "nosuid,nodev,mode=1777"),
    ("/run", "tmpfs", "nosuid,nodev,mode=755"),
    ("/sys", "sysfs", "ro,nosuid,nodev,noexec"),
    ("/sys/fs/cgroup", "cgroup", "rw,nosuid,nodev,noexec"),
)
# `volatile` spares the host a sync of its whole disk whenever a machine ends.
MOUNT_AND_RUN = (
    "mount -t overlay overlay -o volatile,lowerdir=system,upperdir=disk/upper,workdir=work root"
    ' && exec "$@" < /dev/null > console.log 2>&1'
)


class Bind(NamedTuple):
    source: Path
    target: str
    access: str = "ro"


class Machine:
    def __init__(self, name: str) -> None:
        self.name = name
        self.home = RUN / "machines" / name
        self.disk = self.home / "disk"
        # What the machine has written over the root file system. From outside, write only while it is off.
        self.upper = self.disk / "upper"

    @property
    def pid(self) -> int | None:
        state = subprocess.run([*RUNC, "state", self.name], capture_output=True)
        return (json.loads(state.stdout)["pid"] or None) if state.returncode == 0 else None

    def create(
        self, system: Path, init: Sequence[str], binds: Sequence[Bind], sysctls: Mapping[str, str]
    ) -> int:
        """Set up the namespaces, and return the id of the process that waits in them for `start`."""
        shutil.rmtree(self.home / "work", ignore_errors=True)
        for folder in (self.upper, self.home / "work", self.home / "root"):
            folder.mkdir(parents=True, exist_ok=True)
        if not (self.home / "system").exists():
            (self.home / "system").symlink_to(system)
        write(self.home / "config.json", json.dumps(self._specification(init, binds, sysctls), indent=1))
        create = (*RUNC, "create", "--pid-file", "pid", self.name)
        try:
            call("unshare", "--mount", f"--wd={self.home}", "sh", "-c", MOUNT_AND_RUN, "sh", *create)
        except LabError as error:
            console = self.home / "console.log"
            reason = console.read_text() if console.exists() else error
            raise LabError(f"{self.name} could not be created: {reason}") from error
        return int((self.home / "pid").read_text())

    def start(self) -> None:
        call(*RUNC, "start", self.name)

    def power_off(self) -> None:
        _end_cgroups(CGROUP_PREFIX + self.name)
        # With nothing left running, this is all that runc knows of the machine.
        shutil.rmtree(RUN / "runc" / self.name, ignore_errors=True)

    def command(self, *arguments: str, terminal: bool = False) -> list[str]:
        """The host command that runs `arguments` in the machine."""
        options = ["--tty", "--env", f"TERM={os.environ.get('TERM', 'xterm')}"] if terminal else []
        return [*RUNC, "exec", *options, self.name, *arguments]

    def _specification(
        self, init: Sequence[str], binds: Sequence[Bind], sysctls: Mapping[str, str]
    ) -> dict[str, object]:
        held = int(Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0], 16)
        capabilities = [f"CAP_{name}" for bit, name in enumerate(CAPABILITIES.split()) if held >> bit & 1]
        mounts = [
            {"destination": target, "type": kind, "source": kind, "options": options.split(",")}
            for target, kind, options in FILE_SYSTEMS
        ] + [
            {"destination": target, "type": "bind", "source": str(source), "options": ["bind", access]}
            for source, target, access in binds
        ]
        return {
            "ociVersion": "1.0.2",
            "hostname": self.name,
            "root": {"path": "root"},
            "mounts": mounts,
            "process": {
                "args": init,
                "cwd": "/",
                "env": ENVIRONMENT,
                "user": {"uid": 0, "gid": 0},
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            },
            "linux": {
                "namespaces": [
                    {"type": kind} for kind in ("pid", "ipc", "uts", "mount", "cgroup", "network")
                ],
                # A relative path lies below the caller's own cgroup.
                "cgroupsPath": CGROUP_PREFIX + self.name,
                # Privileged pods ask for every device, and may have only what their node has.
                "resources": {"devices": [{"allow": True, "access": "rwm"}]},
                "sysctl": sysctls,
            },
        }


@locked("power")
def remove_all() -> None:
    """End every machine and delete its disk. Going by cgroups also finds one that was half created."""
    _end_cgroups(CGROUP_PREFIX)
    if RUN.exists():
        # runc 1.1 mounts its own binary in its state folder for a moment, and can be interrupted there.
        for mount in Path("/proc/self/mounts").read_text().splitlines():
            if (target := mount.split()[1]).startswith(f"{RUN}/"):
                call("umount", "--lazy", target)
        in_parallel(partial(call, "rm", "-rf", home) for home in RUN.glob("machines/*"))
        call("rm", "-rf", RUN)


def _end_cgroups(prefix: str) -> None:
    tops = []
    for folder, children, _ in os.walk("/sys/fs/cgroup"):
        tops += [os.path.join(folder, child) for child in children if child.startswith(prefix)]
        children[:] = [child for child in children if not child.startswith(CGROUP_PREFIX)]

    def all_gone() -> bool:
        for top in tops:
            for folder, _, _ in os.walk(top, topdown=False):
                _end_cgroup(Path(folder))
        return not any(map(os.path.exists, tops))

    wait_for(all_gone, 60, "the lab's processes to end", every=0.05)


def _end_cgroup(cgroup: Path) -> None:
    """One attempt: a cgroup can be removed only after its processes have gone."""
    with suppress(OSError):
        for pid in map(int, (cgroup / "cgroup.procs").read_text().split()):
            # The kernel lists a process that we cannot see as 0, which kill() takes for our own group.
            if pid > 0:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        # On cgroup v1 a frozen process outlives SIGKILL.
        if (cgroup / "freezer.state").exists():
            (cgroup / "freezer.state").write_text("THAWED")
        cgroup.rmdir()

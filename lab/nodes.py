"""The lab's nodes as machines: power, cables, disks and a shell."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from lab import machine, network, provision, system
from lab.cache import locked
from lab.host import CHECKOUT, LabError, in_parallel, progress, wait_for, write
from lab.machine import RUN, Machine
from lab.results import Result

RECORD = RUN / "lab.json"
SWITCH = Machine("switch")
SALT_PUBLISH_PORT = 4505


@dataclass
class Record:
    """What another process needs to know of a running lab."""

    version: str
    salt: str
    # The process that will take the lab down; None when it is a user's to keep.
    owner: int | None
    system: str = ""
    salt_prefix: str = ""
    nodes: list[str] = field(default_factory=list)
    emulated: list[str] = field(default_factory=list)  # the nodes that have a kernel of their own
    extra_pillar: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def load(cls) -> "Record | None":
        return cls(**json.loads(RECORD.read_text())) if RECORD.exists() else None

    def save(self) -> None:
        write(RECORD, json.dumps(asdict(self)))

    def claim(self) -> None:
        """Become the lab of this machine, clearing away one that was abandoned but never one in use."""
        with locked("claim"):
            other = Record.load()
            if other and other.owner is None and SWITCH.pid:
                raise LabError(
                    "A lab from `make cluster` is up, and stays untouched. `make down` removes it."
                )
            if other and other.owner and Path(f"/proc/{other.owner}").exists():
                raise LabError(f"Process {other.owner} is using the lab. Wait for it, or run `make down`.")
            machine.remove_all()
            os.umask(0o022)
            RUN.mkdir(mode=0o700, parents=True)
            self.save()


class Nodes:
    def __init__(self, record: Record) -> None:
        self.record = record

    @property
    def nodes(self) -> list[str]:
        """Masters and workers; not cfg01."""
        return list(self.record.nodes)

    address = staticmethod(network.ipv4)
    address6 = staticmethod(network.ipv6)
    wait_for = staticmethod(wait_for)

    def run(
        self,
        node: str,
        command: str | Sequence[str],
        *,
        check: bool = False,
        stdin: str = "",
        timeout: float = 600,
    ) -> Result:
        """Run a shell command, or a list of arguments, as root. A time-out gives status 124."""
        shell = command if isinstance(command, str) else shlex.join(command)
        arguments = self._machine(node).command(
            "timeout", "--kill-after=5", str(timeout), "bash", "-c", shell
        )
        done = subprocess.run(arguments, input=stdin.encode(), capture_output=True)
        stdout, stderr = (output.decode(errors="replace") for output in (done.stdout, done.stderr))
        result = Result(node, shell, done.returncode, stdout, stderr)
        return result.check() if check else result

    def read(self, node: str, path: str) -> str:
        return self.run(node, ["cat", path], check=True).stdout

    def write(self, node: str, path: str, content: str, mode: int = 0o644) -> None:
        self.run(
            node, f"cat | install -D -m {mode:o} /dev/stdin {shlex.quote(path)}", stdin=content, check=True
        )
        if path.startswith("/srv/salt/"):  # or Salt would not list it for 20 seconds
            self.run(node, "rm -f /var/cache/salt/*/file_lists/roots/base.p", check=True)

    def copy(self, source: Path, node: str, path: str) -> None:
        """Copy a file or a folder from the host, to be `path` on the node."""
        self.run(node, ["mkdir", "-p", os.path.dirname(path)], check=True)
        target = f"/proc/{self._machine(node).pid}/root{path}"
        if source.is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True)
        else:
            shutil.copy(source, target)

    def is_running(self, node: str) -> bool:
        return self._machine(node).pid is not None

    def stop(self, *nodes: str) -> None:
        """Cut the power. What was written stays on the disk."""
        with locked("power"):
            for node in nodes:
                self._power_off(node)

    def start(self, *nodes: str) -> None:
        """Power on, and wait until the nodes' minions answer."""
        in_parallel(partial(self._power_on, node) for node in nodes)
        self.wait_for_minions(nodes)

    def reboot(self, *nodes: str) -> None:
        self.stop(*nodes)
        self.start(*nodes)

    def finish_reboot(self, node: str) -> None:
        """Power a node on again that has halted to reboot, unless it has been stopped since."""
        with locked("power"):
            if _reboot_mark(node).exists():
                self._power_off(node)
                self._power_on(node)

    def rebuild(self, node: str) -> None:
        """Bring a node back with its name and address, and an empty disk."""
        self.stop(node)
        shutil.rmtree(Machine(node).disk)
        self.start(node)

    def cut_off(self, node: str) -> None:
        """Drop all of a node's traffic. `run` still reaches it."""
        network.set_connected(self._switch_pid(), node, False)

    def reconnect(self, node: str) -> None:
        network.set_connected(self._switch_pid(), node, True)

    def save_journals(self, folder: Path, lines: int = 300) -> list[Path]:
        """Write the tail of each service's journal to one file a node, and return the files."""
        script = (
            "systemctl --failed --no-legend; for unit in $(journalctl --field _SYSTEMD_UNIT"
            " | grep -E '^(init|kube|etcd|containerd|docker|criproxy|haproxy|salt|mirror)' | sort); do"
            f' echo; echo "== $unit"; journalctl --no-hostname -o short-precise -n {lines} -u "$unit"; done'
        )
        running = [node for node in ("cfg01", *self.nodes) if self.is_running(node)]
        for node in running:
            write(folder / f"{node}.log", self.run(node, script, timeout=30).stdout)
        return [folder / f"{node}.log" for node in running]

    def _machine(self, node: str) -> Machine:
        if node not in ("cfg01", *self.nodes):
            raise LabError(f"The lab has no node {node}; it has {', '.join(['cfg01', *self.nodes])}.")
        return Machine(node)

    def _switch_pid(self) -> int:
        if pid := SWITCH.pid:
            return pid
        raise LabError("The lab is down.")

    def _start_switch(self) -> None:
        pid = SWITCH.create(Path(self.record.system), ["sleep", "infinity"], [], network.SWITCH_SYSCTLS)
        network.create_bridge(pid)
        SWITCH.start()

    def _power_off(self, node: str) -> None:
        with contextlib.suppress(LabError):  # The cable may have gone with a node that has halted.
            network.unplug(self._switch_pid(), node)
        self._machine(node).power_off()
        _reboot_mark(node).unlink(missing_ok=True)

    def _power_on(self, name: str) -> None:
        node = self._machine(name)
        if not node.disk.exists():
            provision.fill_disk(node)
        binds = provision.binds(node, Path(self.record.salt_prefix))
        root, init = Path(self.record.system), ["/opt/lab/boot.sh"]
        if name in self.record.emulated:
            root = system.with_containerd_2(emulated=True)
            init = ["/opt/lab/emulate.sh", network.ipv4(name), network.ipv6(name), network.GATEWAY]
        pid = node.create(root, init, binds, network.NODE_SYSCTLS)
        network.plug(self._switch_pid(), name, pid)
        watch = (sys.executable, "-IS", CHECKOUT / "lab/watch.py", str(pid), _reboot_mark(name), name)
        with (node.home / "watch.log").open("w") as log:
            subprocess.run(
                ["setsid", "--fork", *watch], cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        node.start()

    def wait_for_minions(self, nodes: Sequence[str], *, bare: bool = False) -> None:
        """Wait until the minions answer. `bare` ones have nothing of the formula, and get a second start."""
        self._wait_until_connected(nodes)
        if bare:
            silent = self._silent(nodes)
            # Rarely, a minion that starts along with its master connects and then never answers.
            for node in silent:
                progress(f"Restarting the minion on {node}, which is silent:\n{self._salt_journals([node])}")
                self.run(node, "systemctl kill -s KILL salt-minion; systemctl restart salt-minion").check()
            self._wait_until_connected(silent)
            nodes = silent
        seconds = 600 if self.record.emulated else 180
        try:
            wait_for(lambda: not self._silent(nodes), seconds, f"the minions on {', '.join(nodes)} to answer")
        except LabError as error:
            raise LabError(f"{error}\n{self._salt_journals(nodes)}") from error

    def _silent(self, nodes: Sequence[str]) -> list[str]:
        """The nodes whose minions do not answer a ping."""
        if not nodes:
            return []
        seconds = 30 if self.record.emulated else 3
        ping = f"salt --timeout={seconds} --out=txt --list {','.join(nodes)} test.ping"
        answers = self.run("cfg01", ping).stdout.splitlines()
        return [node for node in nodes if f"{node}: True" not in answers]

    def _salt_journals(self, nodes: Sequence[str]) -> str:
        reachable = [node for node in dict.fromkeys(("cfg01", *nodes)) if node not in self.record.emulated]
        return "\n".join(self.run(node, "journalctl -n 20 -u 'salt-*'").stdout for node in reachable)

    def _wait_until_connected(self, nodes: Sequence[str]) -> None:
        # Watching for the subscription costs nothing, while each `salt` command takes a core for a second.
        for node in nodes:
            if node in self.record.emulated:
                self._wait_for_emulated_minion(node)
                continue
            sockets = Path(f"/proc/{Machine(node).pid}/net/tcp")
            if not sockets.exists():
                raise LabError(f"{node} did not boot: {(Machine(node).home / 'console.log').read_text()}")
            try:
                wait_for(
                    partial(_subscribed, sockets), 180, f"the minion on {node} to reach cfg01", every=0.1
                )
            except LabError as error:
                raise LabError(f"{error}\n{self._salt_journals([node])}") from error

    def _wait_for_emulated_minion(self, node: str) -> None:
        def is_connected() -> bool:
            if not self.is_running(node):
                raise RuntimeError(f"{node} did not boot: {(Machine(node).home / 'console.log').read_text()}")
            peer = f"sport = :{SALT_PUBLISH_PORT} dst {network.ipv4(node)}"
            return bool(self.run("cfg01", f"ss --no-header --tcp state established {peer}").stdout)

        wait_for(is_connected, 900, f"the minion on {node} to reach cfg01", every=2)


def _reboot_mark(node: str) -> Path:
    return Machine(node).upper / provision.REBOOT_MARK


def _subscribed(sockets: Path) -> bool:
    established = "01"
    rows = (line.split() for line in sockets.read_text().splitlines())
    return any(row[2].endswith(f":{SALT_PUBLISH_PORT:04X}") and row[3] == established for row in rows)

"""A master in a temporary directory, with stand-ins for systemd, the clock, the API and etcd."""

import os
import threading
from pathlib import Path
from types import SimpleNamespace

from _k8s_formula.api import turns
from _k8s_formula.api.client import ApiError
from _k8s_formula.core import programs, releases, waiting
from _k8s_formula.core.parts import Unit
from _k8s_formula.core.programs import Finished
from _k8s_formula.credentials import api_servers
from _k8s_formula.host.facts import Facts
from _k8s_formula.units import owned, probes, running, systemd, taking_turns, trials, undo, working
from tests.support.fake_etcd import ADDRESSES, Cluster
from tests.unit.api.fake_api import FakeApi

# With one of these words in a file, a program exits after so many seconds, and systemd starts it again.
LIFETIMES = {"typo": 0, "leak": 6}
RESTART_SECONDS = 2


class Machine:
    """A unit behaves as the files that it read at its start say: see LIFETIMES. With "hang" it never answers.

    `jobs` lists each restart and stop. `on_step` is called before and after each of them, and at each pause.
    """

    def __init__(self, folder, monkeypatch):
        self.folder, self.now, self.on_step = folder, 1000.0, lambda: None
        self.units, self.processes, self.jobs, self.renewals = {}, {}, [], []
        self.encryption, self.cri = str(folder / "encryption.yaml"), "ok"
        self.api, self.etcd = FakeApi(), Cluster(monkeypatch)
        client = type("Client", (FakeApi,), {"__new__": lambda *_: self.api})
        for name in ADDRESSES:
            self.etcd.add(name)
        for module in (waiting, systemd, probes, taking_turns, turns):
            monkeypatch.setattr(module, "time", self)
        for module in (systemd, working, trials, running, owned):
            monkeypatch.setattr(module, "STATE", f"{folder}/state")
        for module in (taking_turns, probes, api_servers):
            monkeypatch.setattr(module, "Client", client)
        monkeypatch.setattr(working, "RELEASES", f"{folder}/releases")
        monkeypatch.setattr(undo, "ENCRYPTION", self.encryption)
        monkeypatch.setattr(taking_turns, "_ANNOUNCED", f"{folder}/state/turn-announced")
        monkeypatch.setattr(api_servers, "listens", lambda url: True)
        monkeypatch.setattr(api_servers, "login", lambda *_: "")
        monkeypatch.setattr(systemd, "_answers", lambda name: not name or self.answers(name))
        monkeypatch.setattr(systemd, "program_of", self._program_of)
        monkeypatch.setattr(programs, "run", self._run)
        monkeypatch.setattr(os, "fsync", lambda _: None)
        threads = {**vars(threading), "Thread": self._thread, "Event": self._event}
        monkeypatch.setattr(turns, "threading", SimpleNamespace(**threads))

    def monotonic(self):
        return self.now

    def time(self):
        return self.now + 1.7e9

    def sleep(self, seconds):
        self.now += max(1, round(seconds))  # This takes the chance out of the pauses.
        self.on_step()

    def node(self, name="ctl01", masters=3, is_master=True):
        program = SimpleNamespace(daemon_opts={})
        return SimpleNamespace(
            name=name,
            is_master=is_master,
            masters=dict(list(ADDRESSES.items())[:masters]),
            api_address=ADDRESSES.get(name),
            api_port=6443,
            release=releases.Release("1.34.3"),
            local_api_url="https://127.0.0.1:6443",
            facts=Facts(on_disk=True, may_connect=True),
            common=SimpleNamespace(min_ready_time="10s"),
            pool=SimpleNamespace(apiserver=SimpleNamespace(host=None)),
            master=SimpleNamespace(etcd=SimpleNamespace(data_dir=""), scheduler=program),
        )

    def add(self, name, *more, release="v3.6.1", **fields):
        """Install and start a unit, which reads its program, its flags and `more`."""
        self.install(name, release)
        self.flags(name).write_text("good")
        reads = [f"{self.folder}/{name}", *map(str, (self.flags(name), *more))]
        unit = self.units[name] = Unit(name, reads, ready=name, **fields)
        systemd.run(unit, {"service": "started"})
        self.jobs.clear()
        return unit

    def flags(self, name):
        return self.folder / f"{name}.flags"

    def install(self, name, release, contents=None):
        """Download a program, and point its link to it."""
        program = self.folder / f"releases/{name}-{release}/{name}"
        program.parent.mkdir(parents=True, exist_ok=True)
        program.unlink(missing_ok=True)
        program.write_text(contents or release)
        (self.folder / name).unlink(missing_ok=True)
        (self.folder / name).symlink_to(program)
        return program

    def on_disk(self, name):
        return [Path(path).read_text() for path in self.units[name].reads if os.path.exists(path)]

    def runs_what_is_on_disk(self, name):
        return self.answers(name) and self.processes[name].read == self.on_disk(name)

    def answers(self, name):
        return self._status(name)["ActiveState"] == "active" and "hang" not in self.processes[name].read

    def take_api_down(self):
        def refuse(*_):
            raise ApiError(0, "no answer")

        self.api.admit = refuse

    def _run(self, program, verb, *arguments, **_):
        if program == "ctr":
            return Finished(0, f"io.containerd.grpc.v1 cri linux/amd64 {self.cri}\n", "")
        if program == "journalctl":
            return Finished(0, f"Error: {arguments[0]} dislikes its flags\n", "")
        if verb == "show":
            blocks = ("\n".join(map("%s=%s".__mod__, self._status(name).items())) for name in arguments[1:])
            return Finished(0, "\n\n".join(blocks), "")
        name = arguments[-1]
        self.on_step()
        self.jobs.append(f"{verb} {name}")
        self.processes.pop(name, None)
        if verb == "restart":
            file = os.path.realpath(self.units[name].reads[0])
            self.processes[name] = SimpleNamespace(since=self.now, read=self.on_disk(name), program=file)
        self.on_step()
        return Finished(0, "", "")

    def _status(self, name):
        state, crashes, since = "inactive", 0, 0
        if process := self.processes.get(name):
            lifetime = min(LIFETIMES.get(text, 1e9) for text in process.read)
            crashes, age = divmod(self.now - process.since, lifetime + RESTART_SECONDS)
            state, since = "active" if age < lifetime else "activating", self.now - age
        return {
            "LoadState": "loaded",
            "ActiveState": state,
            "SubState": "running",
            "UnitFileState": "enabled",
            "NeedDaemonReload": "no",
            "NRestarts": int(crashes),
            "ActiveEnterTimestampMonotonic": int(since * 1e6),
        }

    def _program_of(self, name):
        return self.processes[name].program if self._status(name)["ActiveState"] == "active" else ""

    def _thread(self, target, args, daemon):
        """Leave it to a test to run the renewal of a turn."""
        return SimpleNamespace(start=lambda: self.renewals.append(lambda: target(*args)))

    def _event(self):
        event = threading.Event()
        event.wait = lambda seconds: self.sleep(seconds) or event.is_set()
        return event

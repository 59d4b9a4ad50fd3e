"""The lab as a Salt installation and a Kubernetes cluster."""

import fnmatch
import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

from lab import downloads, host, machine, network, pillar, provision, system
from lab.artifacts import VERSIONS
from lab.host import LabError, progress
from lab.mirror import Mirror
from lab.nodes import Nodes, Record
from lab.pillar import Pillar
from lab.results import StateRun

# A glob, or a list of nodes.
Target = str | Sequence[str]


class Lab(Nodes):
    mirror = Mirror()

    @classmethod
    def boot(
        cls,
        masters: int = 1,
        workers: int = 2,
        *,
        version: str = "",
        salt: str = "",
        secrets: bool = True,
        formula: Path | None = None,
    ) -> "Lab":
        """Boot bare nodes whose minions answer and have their pillar, but have synced and applied nothing.

        With `formula`, the lab serves a copy of that tree in place of the checkout.
        """
        if reason := host.obstacle():
            raise LabError(reason)
        salt = salt or os.environ.get("SALT") or system.SALT_SERIES[-1]
        if salt not in system.SALT_SERIES:
            raise LabError(f"The lab runs Salt {' or '.join(system.SALT_SERIES)}, not {salt}.")
        record = Record((version or VERSIONS["kubernetes"]).removeprefix("v"), salt, owner=os.getpid())
        record.nodes = [f"ctl{n + 1:02}" for n in range(masters)] + [f"cmp{n + 1:02}" for n in range(workers)]
        for node in record.nodes:
            network.host_number(node)
        host.require_tools("runc", "mmdebstrap", "ip")
        host.require_modules()
        record.claim()
        lab = cls(record)
        try:
            if formula:
                provision.copy_formula(formula)
            lab._prepare()
            lab._boot(secrets)
        except BaseException:
            lab.down()
            raise
        return lab

    @classmethod
    def attach(cls) -> "Lab":
        """The lab that another process booted."""
        if os.geteuid() != 0:
            raise LabError(host.obstacle())
        if record := Record.load():
            return cls(record)
        raise LabError("No lab is up. `make cluster` starts one.")

    def keep(self) -> None:
        """Leave the lab to the user: it outlives this process, and no test will replace it."""
        self.record.owner = None
        self.record.save()

    @staticmethod
    def down() -> None:
        machine.remove_all()

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.down()

    @property
    def masters(self) -> list[str]:
        return [node for node in self.nodes if pillar.is_master(node)]

    @property
    def workers(self) -> list[str]:
        return [node for node in self.nodes if not pillar.is_master(node)]

    def add_node(self, node: str, *, emulated: bool = False, files: Mapping[str, Path] | None = None) -> None:
        """Boot one more bare node: a master if its name is ctlNN, a worker if cmpNN.

        An `emulated` node runs its own kernel under qemu. Only Salt and the network reach it, not `run`.
        `files` maps paths on its disk to files and folders in the cache.
        """
        network.host_number(node)
        if node in ("cfg01", *self.nodes):
            raise LabError(f"The lab already has {node}.")
        self.record.nodes.append(node)
        self.record.emulated += [node] if emulated else []
        self._write_pillar()
        provision.fill_disk(machine.Machine(node))
        provision.carry(machine.Machine(node), files or {})
        self.start(node)

    def remove_node(self, node: str) -> None:
        """Switch a node off for good, and take it out of the pillar and the master's keys."""
        self.stop(node)
        self.record.nodes.remove(node)
        self.record.extra_pillar.pop(node, None)
        (provision.MASTER_PKI / "minions" / node).unlink(missing_ok=True)
        host.call("rm", "-rf", machine.Machine(node).home)
        self._write_pillar()

    def pillar(self, node: str) -> Pillar:
        """A node's pillar without the secrets: the lab's, then the extra for all, then its own extra."""
        standard = pillar.standard(node, self.nodes, self.record.version)
        extra = self.record.extra_pillar
        return pillar.merged(pillar.merged(standard, extra.get("*", {})), extra.get(node, {}))

    def merge_pillar(self, data: Mapping[str, Any], node: str = "*", *, refresh: bool = False) -> None:
        """Add to the extra pillar of one node, or of all."""
        self.set_pillar(pillar.merged(self.record.extra_pillar.get(node, {}), data), node, refresh=refresh)

    def set_pillar(self, data: Mapping[str, Any], node: str = "*", *, refresh: bool = False) -> None:
        """Replace the extra pillar. State runs see it at once; other functions need `refresh`."""
        self.record.extra_pillar[node] = dict(data)
        self._write_pillar()
        if refresh:
            self.salt(self.nodes if node == "*" else node, "saltutil.refresh_pillar", wait=True)

    def set_version(self, version: str) -> None:
        """Serve another Kubernetes release, and name it in the pillar."""
        self.mirror.stage("kubernetes", version)
        self.record.version = version.removeprefix("v")
        self._write_pillar()

    def offer_packages(self, *packages: str) -> None:
        """Let apt on every node, and on cfg01, install these packages of Debian from the mirror."""
        downloads.link_tree(system.apt_repository(*packages), self.mirror.file("debian"))
        for node in ("cfg01", *self.nodes):
            self.write(
                node, "/etc/apt/sources.list.d/lab.list", f"deb [trusted=yes] {self.mirror.url}/debian ./\n"
            )

    def serve(self, formula: Path) -> None:
        """Serve a copy of another tree, as an update of the formula on the salt master does."""
        if not provision.FORMULA_COPY.exists():
            raise LabError("This lab has the checkout mounted. Boot it with `formula` to serve other trees.")
        provision.copy_formula(formula)
        self.salt_run("fileserver.clear_file_list_cache")

    def salt(self, target: Target, function: str, *args: object, check: bool = True, **kwargs: object) -> Any:
        """Node -> return value, from `salt` on cfg01. With `check`, a non-zero exit raises."""
        targeting = [target] if isinstance(target, str) else ["--list", ",".join(target)]
        # One line for each minion. --static is batch mode, which skips a minion that is slow to answer.
        command = ["salt", "--out=json", "--out-indent=-1", *targeting, function, *_arguments(args, kwargs)]
        lines = self.run("cfg01", command, check=check, timeout=1800).stdout.splitlines()
        return {node: value for line in lines if line[:1] == "{" for node, value in json.loads(line).items()}

    def salt_call(self, node: str, function: str, *args: object, check: bool = True, **kwargs: object) -> Any:
        """The return value of `salt-call` on a node."""
        command = ["salt-call", "--out=json", function, *_arguments(args, kwargs)]
        return self.run(node, command, check=check, timeout=1800).json()["local"]

    def salt_run(self, function: str, *args: object, check: bool = True, **kwargs: object) -> Any:
        """The return value of `salt-run` on cfg01."""
        command = ["salt-run", "--out=json", function, *_arguments(args, kwargs)]
        return self.run("cfg01", command, check=check, timeout=1800).json()

    def apply(self, target: Target = "*", sls: str = "kubernetes", **options: Any) -> StateRun:
        """`state.apply` with its options (test=, exclude=). Failed states raise only through `check`."""
        nodes = fnmatch.filter(["cfg01", *self.nodes], target) if isinstance(target, str) else target
        silent = dict.fromkeys(filter(self.is_running, nodes), "The minion did not answer.")
        if not silent:
            raise LabError(f"No running node matches {target}.")
        return StateRun({**silent, **self.salt(list(silent), "state.apply", sls, check=False, **options)})

    def apply_masterless(
        self, node: str, data: Pillar | str, sls: str = "kubernetes", **options: object
    ) -> StateRun:
        """`salt-call --local state.apply` with `data`, a mapping or an sls text, as the whole pillar."""
        self.write(node, "/srv/pillar/top.sls", pillar.as_sls({"base": {"*": ["node"]}}))
        self.write(
            node, "/srv/pillar/node.sls", data if isinstance(data, str) else pillar.as_sls(data), 0o600
        )
        command = ["salt-call", "--local", "--out=json", "state.apply", *_arguments([sls], options)]
        return StateRun({node: self.run(node, command, timeout=1800).json()["local"]})

    def verify(self, node: str = "ctl01") -> Any:
        return self.salt(node, "k8s_cluster.verify")[node]

    def kubectl(self, *args: str, node: str = "ctl01", stdin: str | Mapping[str, Any] = "") -> Any:
        """The parsed output of `kubectl ARGS -o json`. For a verb with no JSON output, use `run`."""
        words = shlex.split(args[0]) if len(args) == 1 else args
        text = stdin if isinstance(stdin, str) else json.dumps(stdin)
        return self.run(node, ["kubectl", *words, "-o", "json"], stdin=text, check=True).json()

    def _prepare(self) -> None:
        def prepare_system() -> None:
            # containerd 2 cannot serve a kubelet before 1.23.
            is_old = self.record.salt == "3006" or int(self.record.version.split(".")[1]) < 23
            self.record.system = str(system.root_file_system() if is_old else system.with_containerd_2())

        def prepare_salt() -> None:
            self.record.salt_prefix = str(system.salt_prefix(self.record.salt))

        host.in_parallel(
            [
                prepare_system,
                prepare_salt,
                lambda: self.mirror.stage("kubernetes", self.record.version),
                lambda: self.mirror.stage("etcd"),
                lambda: self.mirror.stage("cni-plugins"),
                self.mirror.stage_images,
            ]
        )
        self.mirror.stage_extras()
        self.mirror.log.touch()
        self._write_pillar()

    def _boot(self, secrets: bool) -> None:
        progress(f"Booting cfg01, the master, with Salt {self.record.salt}")
        self._start_switch()
        self._power_on("cfg01")
        # While the master starts, and before any minion asks for its pillar.
        if secrets:
            progress("Making the cluster's secrets")
            call = "k8s_pki.secrets directory=/srv/pillar/kubernetes"
            self.run("cfg01", f"salt-call --local --module-dirs=/srv/formula/_modules {call}", check=True)
            self._write_pillar()
        progress(f"Booting {', '.join(self.nodes) or 'no other node'}")
        for node in self.nodes:
            self._power_on(node)
        self.wait_for_minions(["cfg01", *self.nodes], bare=True)
        progress("Every minion answers")

    def _write_pillar(self) -> None:
        self.record.save()
        pillar.write_tree({node: self.pillar(node) for node in self.nodes})


def _arguments(args: Sequence[object], kwargs: Mapping[str, object]) -> list[str]:
    """Text as one would type it after `salt`; other values as JSON, which Salt's command line reads."""

    def typed(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value)

    return [*map(typed, args), *(f"{key}={typed(value)}" for key, value in kwargs.items())]

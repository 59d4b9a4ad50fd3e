"""Bare nodes that already hold every binary and image, the same for both contenders."""

import os
import re
import shutil
from functools import partial
from pathlib import Path

from _k8s_formula.addons import coredns
from _k8s_formula.containers import runtime
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader
from lab import Lab, provision
from lab.artifacts import VERSIONS, binaries
from lab.host import CHECKOUT, call, in_parallel, progress
from lab.images import Image
from lab.machine import RUN, Machine
from tools import local_files

MASTER = "ctl01"
ETCD_TAG = f"{VERSIONS['etcd']}-0"
_STAGED = RUN / "staged"
_KEPT = ("upper/opt/kubernetes", "containerd")
IMAGE_PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
_IPTABLES = [f"{tool}{job}" for tool in ("iptables", "ip6tables") for job in ("", "-save", "-restore")]


class Stage:
    def __init__(self, lab: Lab) -> None:
        """Fill one node's disk, by the formula's own downloads and by pulls, and keep what arrived."""
        self.lab = lab
        facts = Facts(MASTER, containerd=VERSIONS["containerd"], may_lower_oom_score=False)
        self.settings = loader.build(lab.pillar(MASTER), facts)
        self.files = local_files.from_tree(CHECKOUT)
        self.registry = lab.mirror.registry.removeprefix("http://")
        progress("Staging binaries and images")
        lab.apply(MASTER, "kubernetes._base").check()
        images = [
            *(publish_program(lab, program) for program in IMAGE_PROGRAMS),
            f"{self.registry}/etcd:{ETCD_TAG}",
            runtime.pause_image(self.settings),
            self.settings.image(str(coredns.Settings.of(self.settings).image)),
        ]
        self.start_containerd(MASTER)
        for image in images:
            lab.run(MASTER, f"ctr --namespace k8s.io images pull --plain-http {image}", check=True)
        lab.run(MASTER, "systemctl stop containerd", check=True)
        lab.stop(MASTER)
        for folder in _KEPT:
            _clone(Machine(MASTER).disk / folder, _STAGED / folder)

    def reset(self) -> None:
        """New disks: the minions have synced nothing, and nothing of Kubernetes is configured or runs."""
        in_parallel(partial(self._replace_disk, node) for node in self.lab.nodes)
        self.lab.start(*self.lab.nodes)

    def start_containerd(self, node: str) -> None:
        """With the configuration that the formula would write."""
        for file in runtime.part(self.settings, self.files).files:
            self.lab.write(node, file.path, file.contents)
        self.lab.run(node, "systemctl start containerd", check=True)

    def _replace_disk(self, node: str) -> None:
        machine = Machine(node)
        self.lab.stop(node)
        call("rm", "-rf", machine.disk)
        provision.fill_disk(machine)
        for folder in _KEPT:
            _clone(_STAGED / folder, machine.disk / folder)


def publish_program(lab: Lab, program: str) -> str:
    """Publish an image for kubeadm, of the binary that the formula runs as a unit. Return its name."""

    def on_node(command: str) -> str:
        return lab.run(MASTER, command, check=True).stdout

    image = Image().add(f"/usr/local/bin/{program}", binaries("kubernetes", lab.record.version) / program)
    tools = []
    if program == "kube-proxy":
        tools = on_node("ls /usr/lib/*/xtables/*.so").split()
        tools += [f"/usr/sbin/{name}" for name in _IPTABLES]
    linked = on_node(f"ldd /usr/bin/true /usr/bin/kubelet {' '.join(tools)} || true")
    paths = sorted({*tools, *re.findall(r"(/\S+) \(0x", linked)})
    for path, real in zip(paths, on_node(f"readlink -f {' '.join(paths)} || true").split(), strict=True):
        image.add(path, Path(lab.record.system + real))
    reference = f"{lab.mirror.registry.removeprefix('http://')}/{program}:v{lab.record.version}"
    lab.mirror.publish(reference, image)
    return reference


def _clone(source: Path, target: Path) -> None:
    """Hard links, which take no time, but copies of containerd's databases, which it writes in place."""
    os.makedirs(target, exist_ok=True)
    call("cp", "--archive", "--link", "--no-target-directory", source, target)
    for database in source.glob("*/*.db"):
        copy = target / database.relative_to(source)
        copy.unlink()
        shutil.copy2(database, copy)

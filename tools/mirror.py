"""`make mirror`: collects the files and images that a pillar needs, for a site that cannot reach them."""

import argparse
import contextlib
import fcntl
import functools
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(CHECKOUT / "_modules"), str(CHECKOUT / "kubernetes/_lib")]

from _k8s_formula.containers import registries
from _k8s_formula.core.errors import EXPECTED, FormulaError
from _k8s_formula.core.parts import Download
from _k8s_formula.downloads import installer, registry
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.findings import Invalid
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema import root
from _k8s_formula.validation import loader
from tools import local_files, model_choice, pillar_file, pillar_tree
from tools.mirror_files import FileStore
from tools.mirror_images import ImageStore, name_in_registry
from tools.mirror_list import Candidates, Needs
from tools.model_tree import Tree

USAGE = """make mirror PILLAR=file DEST=folder
       make mirror PILLAR=folder NODE='ctl01 cmp01' DEST=folder
       docs/offline.rst has the other variables"""
ARCHITECTURES = {"amd64": "amd64", "x86_64": "amd64", "arm64": "arm64", "aarch64": "arm64"}
_Value = TypeVar("_Value")


class Collector:
    """Fills DEST. It goes on after a failure, so that one run names them all."""

    def __init__(self, files: FileStore, images: ImageStore) -> None:
        self.files, self.images = files, images
        self.errors: list[str] = []
        self.warnings: list[str] = []
        self.manifests: set[Path] = set()
        self._own = FileStore(files.scratch / "own", files.scratch)
        self._unavailable: dict[tuple[str, str | None], str] = {}

    def manifest(self, download: Download, is_mirrored: bool) -> Path:
        store, key = self.files if is_mirrored else self._own, (download.url, download.hash)
        if key not in self._unavailable and not store.has(download):
            _say(f"manifest {installer.shown(download.url)}")
            try:
                store.fetch(download)
            except FormulaError as cause:
                self._unavailable[key] = str(cause)
        if key in self._unavailable:
            raise FormulaError(self._unavailable[key])
        self.manifests |= {store.path(download.url)} if is_mirrored else set()
        return store.path(download.url)

    def file(self, candidates: Candidates, step: str) -> None:
        try:
            found = next(filter(self.files.has, candidates), None)
            _say(f"{step} {installer.shown((found or candidates[0]).url)}{' is there' if found else ''}")
            found = found or self._first_that_fits(candidates)
        except FormulaError as cause:
            self.errors.append(str(cause))
            return
        for other in (item for item in candidates if item is not found):
            cause_of_gap = "the pillar's hash is that of another architecture's file"
            self.warnings.append(f"{installer.shown(other.url)} is left out, because {cause_of_gap}")

    def _first_that_fits(self, candidates: Candidates) -> Download:
        causes = []
        for download in candidates:
            try:
                self.files.fetch(download)
                return download
            except FormulaError as cause:
                causes.append(str(cause))
        raise FormulaError("; ".join(causes))

    def image(self, image: str, architectures: set[str], target: str | None, step: str) -> None:
        try:
            is_there = self.images.has(image)
            _say(f"{step} {image}{' is there' if is_there else ''}")
            if not is_there:
                self.images.fetch(image)
            if lacking := architectures - self.images.architectures(image):
                self.warnings.append(f"{image} has no build for {' or '.join(sorted(lacking))}")
            if target:
                _say(f"{step} pushing {name_in_registry(image)}")
                self.images.push(image, target)
        except FormulaError as cause:
            self.errors.append(f"{image}: {cause}")

    def distinct(self, images: set[str]) -> list[str]:
        """Return one image for each name that the site's registry will have."""
        by_name: dict[str, str] = {}
        for image in sorted(images):
            name = image.partition("/")[2]
            if by_name.setdefault(name, image) != image:
                self.warnings.append(f"{by_name[name]} also stands for {image}; in one registry they are one")
        return list(by_name.values())


def collect(args: argparse.Namespace) -> int:
    named = _each("ARCH", _architecture, args.arch)
    start, via = _read("FROM", t.exact_version, args.start), _each("VIA", t.exact_version, args.via)
    if via and not start:
        raise ValueError("VIA= needs FROM=, the release that the cluster runs now")
    further = set(map(registry.in_full, _each("IMAGES", t.image, args.images)))
    source = _read("SOURCE", _web_address, args.source)
    source_registry = _read("SOURCE_REGISTRY", _registry, args.source_registry)
    if not shutil.which("skopeo"):
        raise ValueError("skopeo is not installed; on Debian and Ubuntu, run `apt-get install skopeo`")
    nodes = _nodes(args)
    target = _target(args.push, nodes)
    logins = {
        host: login
        for node in nodes
        for host, login in registries.access(node).logins.items()
        if pillar_file.UNKNOWN not in str(login)
    }
    dest = args.dest.expanduser().resolve()
    with _scratch(dest) as scratch:
        images = ImageStore(dest / "images", scratch, logins, source_registry)
        collector = Collector(FileStore(dest / "files", scratch, source), images)
        files = local_files.from_tree(*([args.states.expanduser()] if args.states else []), CHECKOUT)
        needs, every = Needs(files, collector.manifest), set()
        for node in nodes:
            architectures = named or ([node.facts.arch] if args.grains else ["amd64", "arm64"])
            _say(f"Listing what {node.facts.minion_id} needs on {' and '.join(architectures)}")
            needs.add(node, architectures, start, via)
            every.update(architectures)
        wanted = collector.distinct(needs.images | further)
        jobs: list[Callable[[str], None]] = [
            *(functools.partial(collector.file, candidates) for candidates in needs.downloads.values()),
            *(functools.partial(collector.image, image, every, target) for image in wanted),
        ]
        for index, job in enumerate(jobs, 1):
            job(f"[{index}/{len(jobs)}]")
    lines = [*(f"not collected: {item}" for item in sorted(needs.left_out))]
    lines += [f"warning: {warning}" for warning in dict.fromkeys(collector.warnings)]
    _say(*lines)
    if errors := list(dict.fromkeys([*needs.problems, *collector.errors])):
        advice = " ARCH=amd64 leaves out arm64." if not named and "arm64" in str(errors) else ""
        _complain(*errors, f"{dest} is incomplete. Another run fetches only what it lacks.{advice}")
        return 1
    count = len(needs.downloads) + len(collector.manifests)
    pushed = f" {target} has the images." if target else ""
    _say(f"{dest} has all {count} files and {len(wanted)} images.{pushed}")
    return 0


def _nodes(args: argparse.Namespace) -> list[Node]:
    if args.pillar:
        nodes = [minion.node for minion in pillar_tree.compiled(args.pillar, args.node, args.grains)]
    else:
        tree = Tree(args.tree or CHECKOUT / "metadata", partial=True)
        chosen = [model_choice.compiled(tree, name, args.model) for name in t.words(args.node)]
        nodes = [loader.build(item.pillar, pillar_tree.facts(item.minion_id, {})) for item in chosen]
    if errors := [f"{node.facts.minion_id}: {error}" for node in nodes for error in node.findings.errors]:
        raise ValueError("\n".join(errors))
    if not any(node.is_node for node in nodes):
        raise ValueError("the pillar enables neither kubernetes:master nor kubernetes:pool")
    if not any(node.is_master for node in nodes):
        _say("warning: no master is among these nodes, so the control plane and the addons are left out")
    return nodes


def _target(typed: str | None, nodes: Sequence[Node]) -> str | None:
    """Return the registry that PUSH= means."""
    try:
        is_wanted = t.boolean(typed or False)
    except Invalid:
        return _read("PUSH", _registry, typed)
    known = {node.common.registry for node in nodes if node.is_node}
    if is_wanted and (len(known) > 1 or None in known):
        raise ValueError("PUSH= must name a registry, unless all nodes have the same common:registry")
    return known.pop() if is_wanted else None


@contextlib.contextmanager
def _scratch(dest: Path) -> Iterator[Path]:
    """Yield a folder for what is not whole yet. One run at a time has it."""
    dest.mkdir(parents=True, exist_ok=True)
    scratch, lock = dest / ".partial", os.open(dest, os.O_RDONLY)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"another run is filling {dest}") from None
        scratch.mkdir(exist_ok=True)
        stack.callback(shutil.rmtree, scratch)
        yield scratch


def _read(variable: str, check: Callable[[str], _Value], typed: str | None) -> _Value | None:
    try:
        return check(typed) if typed else None
    except Invalid as cause:
        raise ValueError(f"{variable}= {cause}") from None


def _each(variable: str, check: Callable[[str], str], typed: str | None) -> list[str]:
    words = (typed or "").replace(",", " ").split()
    return list(dict.fromkeys(filter(None, (_read(variable, check, word) for word in words))))


def _architecture(word: str) -> str:
    if word.lower() not in ARCHITECTURES:
        raise Invalid("must be amd64, arm64 or both of them")
    return ARCHITECTURES[word.lower()]


def _web_address(typed: str) -> str:
    if not re.match("https?://", typed):
        raise Invalid("must be an http:// or https:// address")
    return t.base_url(typed)


def _registry(typed: str) -> str:
    host = typed.rpartition("://")[2].partition("/")[0]
    if not re.search("[.:]|^localhost$", host):  # skopeo would take it for an account on Docker Hub.
        raise Invalid("must start with a registry's host name, such as registry.example.org")
    return root.registry_address(typed)


def _say(*lines: str) -> None:
    print(installer.without_passwords("".join(f"{line}\n" for line in lines)), end="", flush=True)


def _complain(*lines: str) -> None:
    print(installer.without_passwords("\n".join(f"error: {line}" for line in lines)), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="make mirror", usage=USAGE, description=__doc__)
    for name in ("pillar", "dest", "grains", "tree", "states"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("node", "model", "arch", "start", "via", "images", "source", "source-registry", "push"):
        parser.add_argument(f"--{name}")
    args = parser.parse_args(arguments)
    if (args.tree or args.model) if args.pillar else not args.node:
        parser.error("name a pillar with PILLAR=, or nodes of a reclass tree")
    if not args.dest:
        parser.error("name the folder to fill with DEST=")
    try:
        return collect(args)
    except (*EXPECTED, ValueError) as error:
        _complain(*str(error).splitlines())
        return 1
    except KeyboardInterrupt:
        _complain("interrupted; another run fetches only what is still missing")
        return 130


if __name__ == "__main__":
    sys.exit(main())

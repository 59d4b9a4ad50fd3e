"""`make plan`: what a pillar would produce on a bare node. It needs no root and changes nothing."""

import argparse
import signal
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tools import model_check, pillar_file

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "_modules"))

from _k8s_formula.api import object_data
from _k8s_formula.components import plan
from _k8s_formula.core import (
    kubeconfigs,
    paths,
    templates,
)
from _k8s_formula.core.parts import (
    File,
    Object,
    Part,
)
from _k8s_formula.host import downloads
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader

USAGE = "make plan PILLAR=file [NODE=minion-id], or make plan MODEL=name NODE=name"
# Stands in for the node's own address where the pillar names none; reserved for documentation.
ADDRESS = "192.0.2.10"


def describe(part: Part) -> Iterator[str]:
    """One entry for each thing in a part."""
    for package in part.packages:
        yield f"package {package}"
    for module in part.kernel_modules:
        yield f"kernel module {module}"
    for name, value in part.sysctls:
        yield f"sysctl {name} = {value}"
    for download in part.downloads:
        check = download.hash or downloads.shown(download.hash_url or "")
        yield _entry(
            f"download {downloads.shown(download.url)}",
            f"into {download.directory}\nchecked against {check}",
        )
    for file in part.files:
        yield _entry(f"file {file.path} ({file.mode} root:{file.group})", _contents(file))
    for link in part.links:
        yield f"link {link.path} -> {link.target}"
    for certificate in part.certificates:
        names = ", ".join((certificate.name, *certificate.groups, *certificate.hosts))
        yield _entry(f"certificate {certificate.base}.crt", f"for {names}\nsigned by {certificate.ca}.crt")
        yield f"key {certificate.base}.key"
    for unit in part.units:
        yield f"unit {unit.name}"
    for objects in part.objects:
        for item in objects.present:
            yield _entry(f"object {_name(item)}", yaml.safe_dump(object_data.masked(item), sort_keys=False))
        for item in objects.absent:
            yield f"delete {_name(item)}"


def _entry(title: str, body: str) -> str:
    return f"{title}\n{textwrap.indent(body, '    ')}".rstrip()


def _contents(file: File) -> str:
    if file.source:
        return f"(a copy of {file.source})"
    if file.path.startswith(paths.LIBRARY):
        return "(the formula's own code)"
    return "(secret, not shown)" if file.secret else file.contents


def _name(item: Object) -> str:
    metadata = item["metadata"]
    return f"{item['kind']} " + "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))


def show(pillar: dict[str, Any], minion_id: str) -> int:
    """Print the plan, and return the exit status."""
    node = loader.build(pillar, Facts(minion_id=minion_id, addresses=(ADDRESS,)))
    parts = plan.summary(node, templates.from_tree(CHECKOUT))
    if parts and node.is_master:  # master.setup assembles this one on the node, from the files above
        parts["export"] = Part(files=[File(kubeconfigs.EXPORTED, secret=True)])
    lines = [f"warning: {warning}" for warning in node.findings.warnings]
    lines += [f"error: {error}" for error in node.findings.errors]
    if parts:
        address = f"{ADDRESS} (a stand-in for the node's own)" if node.address == ADDRESS else node.address
        role = "master" if node.is_master else "worker"
        lines.insert(0, f"Plan for {role} {node.name} at {address}, Kubernetes {node.release.version}")
    elif not node.findings.errors:
        lines.append("Nothing to do: the pillar enables neither kubernetes:master nor kubernetes:pool.")
    for name, part in parts.items():
        if entries := list(describe(part)):
            lines += [f"\n== {name} ==", *entries]
    print(downloads.without_passwords("\n".join(lines)))
    return 1 if node.findings.errors else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="make plan", usage=USAGE, description=__doc__)
    parser.add_argument("pillar", nargs="?", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--node")
    args = parser.parse_args()
    if bool(args.pillar) == bool(args.model) or (args.model and not args.node):
        parser.error("name a pillar file, or a model and one of its nodes")
    minion_id = args.node or "node"
    try:
        if args.model:
            return show(model_check.compile_node(args.model, args.node), minion_id)
        return show(pillar_file.load(args.pillar, minion_id), minion_id)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # for `make plan | head`
    sys.exit(main())

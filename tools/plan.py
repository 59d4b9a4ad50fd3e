"""`make plan` and `make migrate`: what a pillar would produce on a bare node, and what another release needs.

Neither needs root or a minion, and neither changes anything.
"""

import argparse
import signal
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from tools import model_choice, pillar_tree
from tools.model_tree import Tree

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(CHECKOUT / "_modules"), str(CHECKOUT / "kubernetes/_lib")]

from _k8s_formula.api import object_data
from _k8s_formula.components import plan
from _k8s_formula.core import (
    formats,
    kubeconfigs,
    paths,
)
from _k8s_formula.core.parts import (
    File,
    Object,
    Part,
)
from _k8s_formula.downloads import installer
from _k8s_formula.mcp import migration, spellings
from _k8s_formula.pillar.findings import Invalid
from _k8s_formula.pillar.node import Node
from tools import local_files, model_check, pillar_check

USAGE = """make plan PILLAR=file [NODE=minion-id] [VERSION=release]
       make plan PILLAR=folder NODE='minion-id ...' [GRAINS=file]
       make plan [TREE=folder] [MODEL=cluster] NODE=name [VERSION=release]
       make migrate, with the same variables and VERSION=release"""


def describe(part: Part) -> Iterator[str]:
    """One entry for each thing in a part."""
    for package in part.packages:
        yield f"package {package}"
    for module in part.kernel_modules:
        yield f"kernel module {module}"
    for name, value in part.sysctls:
        yield f"sysctl {name} = {value}"
    for download in part.downloads:
        check = download.hash or installer.shown(download.hash_url or "")
        yield _entry(
            f"download {installer.shown(download.url)}",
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


def migrated(before: Node, version: str) -> tuple[Node, dict[str, Any], list[str]]:
    """The node on another release, the overrides that take it there, and the steps to take by hand."""
    try:
        overrides = migration.overrides(before.pillar, version, before)
    except Invalid as cause:
        raise ValueError(f"VERSION={version} {cause}") from None
    after = pillar_tree.settings(formats.merged(before.pillar, overrides), before.facts)
    cautions = migration.cautions(overrides)
    if before.version_key and after.release.minor - before.release.minor not in (0, 1):
        cautions.append(
            f"kubernetes:{before.version_key}: names {before.release.version}, and a running cluster moves "
            "only to the next minor release; these overrides suit a new cluster, or the last of those steps"
        )
    return after, overrides, cautions


def show_migration(before: Node, version: str, warnings: list[str]) -> int:
    """Print the overrides, with all else on the standard error, and return the exit status."""
    after, overrides, cautions = migrated(before, version)
    print(yaml.safe_dump(overrides), end="")
    news = [line for line in migration.consequences(before, after) if line not in after.findings.errors]
    lines = [f"warning: {warning}" for warning in (*warnings, *cautions, *news)]
    lines += [f"error: {error}" for error in after.findings.errors]
    print(installer.without_passwords("".join(f"{line}\n" for line in lines)), end="", file=sys.stderr)
    return 1 if after.findings.errors else 0


def show(node: Node, version: str | None, warnings: list[str]) -> int:
    """Print the plan, for another release if `version` names one, and return the exit status."""
    overrides = None
    if version:
        node, overrides, cautions = migrated(node, version)
        warnings = [*warnings, *cautions]
    parts = plan.summary(node, local_files.from_tree(CHECKOUT))
    if parts and node.is_master:  # master.setup assembles this one on the node, from the files above
        parts["export"] = Part(files=[File(kubeconfigs.EXPORTED, secret=True)])
    lines = [f"warning: {warning}" for warning in (*warnings, *node.findings.warnings)]
    lines += [f"error: {error}" for error in node.findings.errors]
    if parts:
        address = node.address + (
            " (a stand-in for the node's own)" if node.address in node.facts.addresses else ""
        )
        role = "master" if node.is_master else "worker"
        lines.insert(0, f"Plan for {role} {node.name} at {address}, Kubernetes {node.release.version}")
    elif not node.findings.errors:
        lines.append("Nothing to do: the pillar enables neither kubernetes:master nor kubernetes:pool.")
    if overrides:
        lines += ["\n== overrides that this plan assumes ==", yaml.safe_dump(overrides).rstrip()]
    if not node.findings.errors and (older := spellings.older_keys(node.pillar.get("kubernetes"))):
        lines += ["\n== older spellings ==", *(f"{old} is now {new}" for old, new in older.items())]
    for name, part in parts.items():
        if entries := list(describe(part)):
            lines += [f"\n== {name} ==", *entries]
    print(installer.without_passwords("\n".join(lines)))
    return 1 if node.findings.errors else 0


def check(minions: Sequence[pillar_tree.Minion]) -> int:
    """Print the findings of several minions, and return the exit status."""
    for minion in minions:  # Some faults show only in the making of a file.
        plan.summary(minion.node, local_files.from_tree(CHECKOUT))
    return model_check.show(pillar_check.report(minions), len(minions))


def main() -> int:
    parser = argparse.ArgumentParser(prog="make plan", usage=USAGE, description=__doc__)
    parser.add_argument("pillar", nargs="?", type=Path)
    parser.add_argument("--tree", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--node")
    parser.add_argument("--grains", type=Path)
    parser.add_argument("--version")
    parser.add_argument("--migrate", action="store_true")
    args = parser.parse_args()
    if (args.tree or args.model) if args.pillar else (args.grains or not args.node):
        parser.error("name a pillar file or folder, or a node of a reclass tree")
    if args.migrate and not args.version:
        parser.error("name the release to move to")
    try:
        if args.pillar:
            first, *others = minions = pillar_tree.compiled(args.pillar, args.node, args.grains)
            if others and args.version:
                parser.error("VERSION takes one node at a time")
            if others or (args.pillar.expanduser().is_dir() and not first.node.is_node):
                return check(minions)
            node, warnings = first.node, list[str]()
        else:
            tree = Tree(args.tree or CHECKOUT / "metadata", partial=True)
            chosen = model_choice.compiled(tree, args.node, args.model)
            facts = pillar_tree.facts(chosen.minion_id, {})
            node, warnings = pillar_tree.settings(chosen.pillar, facts), chosen.warnings
        return (show_migration if args.migrate else show)(node, args.version, warnings)
    except pillar_tree.Uncompiled as error:
        for cause, names in error.causes.items():
            print(f"error: {cause}\n    on {model_choice.listed(names)}", file=sys.stderr)
        return 1
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # for `make plan | head`
    sys.exit(main())

"""Works out on a node what its pillar would mean at each minor release on the way to the wanted one."""

from __future__ import annotations

from typing import TypedDict

from _k8s_formula.containers import containerd
from _k8s_formula.core import releases
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.host.upgrades import Waypoint
from _k8s_formula.operations.walk import stops
from _k8s_formula.pillar.node import Node
from _k8s_formula.validation import loader, release_range


class AtMinor(TypedDict):
    """What a node's pillar means at one minor release."""

    minor: int
    errors: list[str]
    warnings: list[str]  # only those about keys that have none at the minor release before
    stops: list[str]  # what a person must do before the node gets there
    containerd: str | None  # the version that the node would have


class Outlook(TypedDict):
    """What a node runs now, and what it would meet on the way."""

    installed: str | None
    served: str | None  # the release of its own API server, if that is ready
    emulating: str | None  # the release of its control plane's programs, while they emulate `installed`
    containerd: str | None
    etcd: str | None  # the release that its etcd member runs
    wanted_etcd: str | None  # None if the formula runs no member here
    names_etcd: bool  # whether the pillar chooses that release
    minors: list[AtMinor]


def is_far(node: Node) -> bool:
    """Return whether the node must pass other releases on the way to those in its pillar."""
    installed = node.facts.installed_version
    if not installed or not node.is_node or not release_range.is_known(node):
        return False
    distance = node.release.minor - releases.numbers(installed)[1]
    etcd = node.etcd_running if node.runs_etcd else None
    return distance > 1 or bool(etcd and len(etcd_unit.way(etcd, node.etcd_version)) > 1)


def of(node: Node, served: str | None) -> Outlook:
    """Return a node's outlook. `served` is the release of its own API server."""
    emulation = node.facts.emulation
    is_emulated = served and emulation and not _has_left_emulation(served, emulation["version"])
    return {
        "installed": node.facts.installed_version,
        "served": node.facts.installed_version if is_emulated else served,
        "emulating": emulation["version"] if emulation else None,
        "containerd": containerd.present(node.facts),
        "etcd": node.etcd_running if node.runs_etcd else None,
        "wanted_etcd": node.etcd_version if node.runs_etcd else None,
        "names_etcd": "version" in node.master.etcd.given,
        "minors": _minors(node),
    }


def _has_left_emulation(served: str, programs: str) -> bool:
    """Return whether an API server that should emulate says that it does not. 1.32 never tells.

    That happens if a run is killed between the change of the links and that of the flags, and the master
    then reboots.
    """
    return releases.numbers(served)[:2] == releases.numbers(programs)[:2] > (1, 32)


def _minors(node: Node) -> list[AtMinor]:
    last = node.release.minor
    first = min(releases.numbers(node.facts.installed_version or node.release.version)[1], last)
    if not node.is_node or not release_range.is_known(node) or (first == last and not node.findings.errors):
        errors = node.findings.errors
        return [{"minor": last, "errors": errors, "warnings": [], "stops": [], "containerd": None}]
    ahead = [_at(node, minor, is_first=minor == first) for minor in range(first, last + 1)]
    return [_describe(before, after) for before, after in zip([ahead[0], *ahead], ahead)]


def _at(node: Node, minor: int, *, is_first: bool) -> Node:
    """Return the settings for a minor release, as if the node had come to it from the one before."""
    waypoint: Waypoint = {
        "version": releases.newest_patch(minor),
        "etcd": node.etcd_running if node.runs_etcd else None,
    }
    facts = node.facts if is_first else node.facts._replace(installed_version=f"1.{minor - 1}.0")
    return loader.build(node.pillar, facts, waypoint)


def _describe(before: Node, after: Node) -> AtMinor:
    known = {warning.partition(": ")[0] for warning in before.findings.warnings}
    runtime = None if after.uses_docker else containerd.version(after)
    return {
        "minor": after.release.minor,
        "errors": after.findings.errors,
        "warnings": [line for line in after.findings.warnings if line.partition(": ")[0] not in known],
        "stops": stops.between(before, after),
        "containerd": ".".join(map(str, runtime)) if runtime else None,
    }

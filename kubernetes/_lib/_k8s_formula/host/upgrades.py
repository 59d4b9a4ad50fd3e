"""Reads and writes the record of a node's last upgrade, from which a pause and a rollback are known."""

from __future__ import annotations

import json
import os
from typing import TypedDict, cast

from _k8s_formula.core import disk, records
from _k8s_formula.core.paths import STATE
from _k8s_formula.core.releases import numbers

RECORD = f"{STATE}/upgrade.json"


class Releases(TypedDict):
    """A release of Kubernetes and, on a master whose etcd the formula runs, one of etcd."""

    version: str
    etcd: str | None


class Waypoint(Releases, total=False):
    """The releases that stand in for the pillar's during one state run. See validation/waypoint.py."""

    emulated: str  # the release that the control plane's programs behave as
    keeps_kubelet: bool  # whether only the control plane moves
    held: bool  # whether the node stays where it is, because no operation has asked it to move
    back: bool  # whether this takes an upgrade back


class Emulation(TypedDict):
    """The first step of an upgrade."""

    version: str  # the release of the control plane's programs
    emulated: str


class Upgrade(TypedDict, total=False):
    """The record. It is written before a link to a program changes."""

    start: Releases
    goal: Releases  # what the pillar named
    emulation: Emulation
    by_states: bool  # whether a plain state run has begun it, so that the next one may finish it
    back: Releases  # where a rollback has sent the node
    snapshot: str  # the one for which that rollback has stopped the node
    restored: bool  # whether that snapshot is in place on this master


def load() -> Upgrade:
    """Return the record. It is empty if the node was never upgraded, or the file is damaged."""
    return cast(Upgrade, records.load(RECORD, start=dict, goal=dict) or {})


def save(record: Upgrade) -> None:
    """Write the record."""
    disk.write(RECORD, json.dumps(record))


def emulation(record: Upgrade) -> Emulation | None:
    """Return the record's emulation if it is under way on this machine. A change that was undone has none."""
    found = record.get("emulation")
    return (
        found if found and f"/v{found['version']}/" in os.path.realpath("/usr/bin/kube-apiserver") else None
    )


def order(releases: Releases) -> tuple[tuple[int, ...], ...]:
    """Return a key that sorts releases from the earliest to the latest."""
    return numbers(releases["version"]), numbers(releases["etcd"] or "")


def way_back(releases: Releases) -> Waypoint:
    """Return the waypoint of a rollback."""
    return {"version": releases["version"], "etcd": releases["etcd"], "back": True}


def shown(releases: Releases) -> str:
    """Return releases as a part of a sentence."""
    return releases["version"] + (f" with etcd {releases['etcd']}" if releases["etcd"] else "")

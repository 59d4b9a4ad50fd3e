"""Pillar keys for running a cluster over time."""

from __future__ import annotations

from typing import Any

from _k8s_formula.core import durations
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid, Key, Section


def period(value: Any) -> str:
    duration = t.duration(value)
    if t.line(value).isdecimal():
        raise Invalid("needs a unit, as in 12h or 90d")
    if durations.seconds(duration) < 60:
        raise Invalid("must be a minute or more")
    return duration


def _count(value: Any) -> int:
    if t.integer(value) < 1:
        raise Invalid("must be 1 or more")
    return t.integer(value)


class Certificates(Section):
    lifetime = Key(period, "Life of a certificate. It is renewed after two thirds of that.", "8760h")


class Backup(Section):
    enabled = Key(t.boolean, "Scheduled snapshots of the formula's etcd, on every master.", True)
    interval = Key(period, "Time between two of them.", "6h")
    keep = Key(_count, "How many snapshots of each label stay.", 8)
    directory = Key(t.path, "Where they are kept.", "/var/backups/kubernetes")

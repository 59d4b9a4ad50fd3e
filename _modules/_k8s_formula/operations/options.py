"""Declares and reads the options that a user gives to an orchestration or to kubernetes.clean."""

from __future__ import annotations

from typing import Any, TypeVar

from _k8s_formula.core.errors import refuse_if_any
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Findings, Group, Invalid, Key, ListOf, Section

_Options = TypeVar("_Options", bound=Section)


def batch_size(value: Any) -> int:
    """Return a number of nodes."""
    if t.integer(value) < 1:
        raise Invalid("must be 1 or more")
    return t.integer(value)


class DrainOptions(Section):
    """The options of every orchestration that drains nodes."""

    timeout = Key(t.duration, "How long to wait for a drain, or for the cluster to become healthy.", "5m")
    drain = Key(t.boolean, "Whether nodes are cordoned and their pods evicted.", True)
    force = Key(t.boolean, "Whether pods that have no controller to replace them are evicted too.", False)


class RolloutOptions(DrainOptions):
    """The options of the orchestrations deploy, upgrade and compute_upgrade."""

    batch = Key(batch_size, "How many workers are updated at a time.", 1)
    accept_removed_apis = Key(
        t.boolean, "Whether to upgrade even if clients use APIs that the release removes.", False
    )
    via = ListOf(Key(t.exact_version, "A walk passes the minor release of this version at this patch."))
    ignore_stops = ListOf(Key(t.version, "A walk goes on to this minor release in spite of its advice."))
    ignore_workloads = ListOf(Key(t.line, "A walk does not wait for this workload of kube-system."))


class RemovalOptions(DrainOptions):
    """The options of the orchestration remove_node."""

    name = Key(str, "The node name or minion ID of the node to remove.")
    confirm = Key(t.boolean, "Whether the user has confirmed the removal.", False)


class CleanOptions(Section):
    """The options of kubernetes.clean."""

    confirm = Key(str, "The name of this node, which confirms that it is the one to erase.")
    destroy_cluster = Key(t.boolean, "Whether to erase a master that is still an etcd member.", False)


def read_options(section: type[_Options], given: object) -> _Options:
    """Return the options that the user gave, with their defaults. Refuse invalid ones.

    An unknown option is refused too, because the run would otherwise go ahead without a misspelt one.
    """
    findings = Findings()
    options = Group(section).read(given, "option", findings)
    messages = [
        line.replace("kubernetes:option: ", "The options ") for line in findings.errors + findings.warnings
    ]
    refuse_if_any([message.replace("kubernetes:option:", "The option ") for message in messages])
    return options

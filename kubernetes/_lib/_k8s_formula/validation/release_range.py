"""Checks that the formula knows the Kubernetes release, and that the node may move to it."""

from __future__ import annotations

from _k8s_formula.core import releases
from _k8s_formula.pillar.node import Node


def key(node: Node) -> str:
    """Return the pillar key to name in a message about the release."""
    return node.version_key or "common:version"


def is_known(node: Node) -> bool:
    """Return whether the formula knows the release. Most other checks make no sense if it does not."""
    return node.release.major == 1 and releases.OLDEST <= node.release.minor <= releases.NEWEST


def check(node: Node) -> None:
    """Refuse a release that is too old or too new, or none on a new node. Warn of one that is not exact."""
    version = node.release.version
    if node.release.major != 1 or node.release.minor > releases.NEWEST:
        node.findings.error(key(node), f"{version} is newer than 1.{releases.NEWEST}, the last known release")
    elif node.release.minor < releases.OLDEST:
        advice = "k8s_config.migrate version=X prints the overrides that move this model to release X"
        node.findings.error(key(node), f"{version} is older than 1.{releases.OLDEST}; {advice}")
    elif node.findings.has_error(key(node)):
        return
    elif not (node.version_key or node.facts.installed_version):
        maintained = map(releases.newest_patch, range(releases.OLDEST_MAINTAINED, releases.NEWEST + 1))
        node.findings.error(
            key(node),
            "is required on a new node; name the release that its cluster runs, or choose one for a new "
            f"cluster: the maintained ones are {', '.join(maintained)}, and the formula's tests run "
            f"{releases.PROVEN}",
        )
    elif not node.version_key or (node.common.version or "").count(".") == 1:
        node.findings.warn(key(node), f'names no exact release, so {version} is used; pin it as "{version}"')


def end_of_life(node: Node) -> list[str]:
    """Return a warning if the node's release gets no more fixes."""
    if not node.is_node or node.release.minor >= releases.OLDEST_MAINTAINED:
        return []
    return [
        f"Kubernetes 1.{node.release.minor} is past its end of life and gets no security fixes. "
        f"The oldest release that is maintained is 1.{releases.OLDEST_MAINTAINED}."
    ]


def check_upgrade(node: Node) -> None:
    """Refuse to skip a minor release, or to take a master back to an earlier one.

    Only `salt-run k8s.upgrade` lets a worker skip, because it drains the worker first.
    """
    installed = node.facts.installed_version
    if not installed:
        return
    running = releases.numbers(installed)[1]
    if node.release.minor > running + 1 and (node.is_master or not node.waypoint):
        advice = f"go to 1.{running + 1} first, or let `salt-run k8s.upgrade` take all the steps"
        cause = f"skips a minor release: the node runs {installed}; {advice}"
        node.findings.error(key(node), cause)
    if node.release.minor < running and node.is_master and not node.goes_back:
        cause = f"would downgrade a master from {installed}, which only `salt-run k8s.rollback` does"
        node.findings.error(key(node), cause)

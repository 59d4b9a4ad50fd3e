"""Replaces the pillar's releases of Kubernetes and etcd, for one state run, with those of a waypoint.

An operation gives a waypoint in the inline pillar, for a hop of an upgrade or for a rollback. In any
other run, validation/held_release.py may give one.
"""

from __future__ import annotations

from typing import Any

from _k8s_formula.containers import containerd
from _k8s_formula.core import releases
from _k8s_formula.core.paths import RELEASES
from _k8s_formula.core.releases import Release, numbers
from _k8s_formula.host.facts import Facts
from _k8s_formula.host.upgrades import Waypoint
from _k8s_formula.mcp import recognition
from _k8s_formula.mcp.spellings import Tree

KEY = "kubernetes_step:waypoint"
MOVES = "kubernetes_step:moves"  # This is true in the jobs of the operations that change releases.
_CONTAINERD = "common:containerd"


def apply(tree: Tree, waypoint: Waypoint, facts: Facts) -> set[str]:
    """Put a waypoint's releases into the ``kubernetes`` pillar, and take out the pins of other ones.

    Return those of "kubernetes" and "etcd" whose release is no longer the pillar's.
    """
    release, final, replaced = Release(waypoint["version"]), recognition.stated_release(tree), set()
    is_early = bool(final and release.minor < final.minor)
    # A hop leaves alone a worker whose own pillar names an earlier release.
    is_binding = waypoint.get("held") or waypoint.get("back")
    if is_early or (is_binding and release.version != _stated_version(tree)):
        replaced.add("kubernetes")
        tree.put("common:version", release.version)
        tree.put("common:binaries", None)
        _unset(tree, "common:hyperkube", "image", "source", "source_hash")
        if is_binding and facts.exists(kept := f"{RELEASES}/v{release.version}/hyperkube"):
            tree.put("common:hyperkube:source", f"file://{kept}")
    etcd = waypoint["etcd"]
    if etcd and tree.has_role("master") and etcd != _plain(tree.get("master:etcd:version")):
        replaced.add("etcd")
        tree.put("master:etcd:version", etcd)
        _unset(tree, "master:etcd", "source", "hash")
    arrived = release if "kubernetes" in replaced or not final else final
    _choose_containerd(tree, arrived, containerd.present(facts), is_early=is_early)
    return replaced


def _stated_version(tree: Tree) -> str | None:
    names = (str(tree.get(f"common:hyperkube:{key}")) for key in ("source", "image"))
    return _plain(tree.get("common:version")) or next(filter(None, map(releases.version_in, names)), None)


def _plain(version: Any) -> str:
    return str(version or "").strip().lstrip("vV")


def _choose_containerd(tree: Tree, release: Release, present: str | None, *, is_early: bool) -> None:
    """Keep the node's containerd for as long as it fits, because the pillar's may be too new until then."""
    if not present:
        return
    is_too_old = numbers(present) < (1, 6) and not release.has("containerd before 1.6")
    if tree.get(f"{_CONTAINERD}:version"):
        if is_early and not is_too_old and containerd.fits(release, present):
            _unset(tree, _CONTAINERD, "version", "hash")
    elif is_too_old and not tree.get(f"{_CONTAINERD}:package"):
        tree.put(f"{_CONTAINERD}:version", release["version containerd"])


def _unset(tree: Tree, branch: str, *names: str) -> None:
    for name in names:
        tree.put(f"{branch}:{name}", None)

"""Groups the nodes of a salt master into clusters, and has the one way to choose a cluster or a node."""

from __future__ import annotations

import collections
from typing import Iterable, Mapping, Sequence, TypeVar

from _k8s_formula.core.errors import Refused, refuse_if_any
from _k8s_formula.core.wording import listed
from _k8s_formula.operations.survey import Membership
from _k8s_formula.pillar.findings import nearest

_Node = TypeVar("_Node", bound=Membership)


class Cluster:
    """The nodes of one cluster, masters first. `silent` says why some of their minions gave no answer."""

    def __init__(self) -> None:
        self.nodes: list[Membership] = []
        self.masters: list[Membership] = []  # those of `nodes` that are masters, whether they answer or not
        self.silent: dict[str, str] = {}
        self.control_plane: set[str] = set()
        self.trust: str | None = None

    def add(self, node: Membership) -> None:
        """Add a node. A worker does not change what identifies a cluster that has a master."""
        self.nodes.append(node)
        self.masters += [node] if node["master"] else []
        if node["master"] or not self.masters:
            self.control_plane.update(node["control_plane"])
            self.trust = self.trust or node["trust"]

    @property
    def name(self) -> str:
        """The common:cluster_name of its first master."""
        return self.nodes[0]["cluster"]

    @property
    def identities(self) -> list[str]:
        """The identities that its masters have recorded. There is one, unless it is new or has split."""
        return sorted({node["identity"] for node in self.masters if node["identity"]})

    @property
    def histories(self) -> list[str]:
        """Each identity with the ID of its etcd cluster, which a restore changes."""
        return sorted(
            {f"{node['identity']}/{node['history'] or ''}" for node in self.masters if node["identity"]}
        )

    @property
    def keys(self) -> list[str]:
        """The masters' addresses and minion IDs. Operations that share one of them share the lock."""
        return sorted({*self.control_plane, *(f"minion {node['minion']}" for node in self.masters)})

    def __str__(self) -> str:
        return f"{self.name} ({listed((node['minion'] for node in self.masters or self.nodes), 3)})"


def group(nodes: Iterable[Membership], silent: Mapping[str, str]) -> list[Cluster]:
    """Return the clusters. Masters belong together if they share a name, a CA and an address.

    None is enough alone: two clusters can have one secrets bundle, or be in networks that overlap. Nor is
    an identity, which a cluster shares with one that was restored from its snapshot elsewhere. But masters
    with different identities are apart, unless the pillar of one names the other.
    """
    found: list[Cluster] = []
    for node in sorted(nodes, key=lambda node: (not node["master"], not node["trust"], node["minion"])):
        trusting = [
            each for each in found if not (each.trust and node["trust"]) or each.trust == node["trust"]
        ]
        if node["master"]:
            homes = [each for each in _sharing_an_address(trusting, node) if not _is_apart(each, node)]
        else:
            homes = _homes_of_worker(trusting, node)[:1]
        if not homes:
            found.append(Cluster())
        home, *joined = homes or found[-1:]
        for other in joined:
            found.remove(other)
        for member in (*(each for other in joined for each in other.nodes), node):
            home.add(member)
    for cluster in found:
        cluster.nodes.sort(key=lambda node: (not node["master"], node["minion"]))
        cluster.masters = cluster.nodes[: len(cluster.masters)]
        cluster.silent = {
            each["minion"]: silent[each["minion"]] for each in cluster.nodes if each["minion"] in silent
        }
    return sorted(found, key=str)


def _sharing_an_address(clusters: Sequence[Cluster], node: Membership) -> list[Cluster]:
    return [each for each in clusters if each.control_plane.intersection(node["control_plane"])]


def _has_other_identity(cluster: Cluster, node: Membership) -> bool:
    return bool(node["identity"] and cluster.identities and node["identity"] not in cluster.identities)


def _is_apart(cluster: Cluster, node: Membership) -> bool:
    if cluster.name != node["cluster"]:
        return True
    return _has_other_identity(cluster, node) and not any(
        other["name"] != node["name"]
        and (other["name"] in node["masters"] or node["name"] in other["masters"])
        for other in cluster.masters
    )


def _homes_of_worker(trusting: Sequence[Cluster], node: Membership) -> list[Cluster]:
    if sharing := _sharing_an_address(trusting, node):
        return sorted(
            sharing, key=lambda each: (node["identity"] not in each.identities, each.name != node["cluster"])
        )
    # A worker that names no master may know only a load balancer that the masters' pillar lacks.
    possible = [each for each in trusting if not node["masters"] or not each.control_plane]
    possible = [each for each in possible if not _has_other_identity(each, node)]
    possible = [each for each in possible if each.name == node["cluster"]] or possible
    return possible if len(possible) == 1 else []


def named(found: Sequence[Cluster], name: str | None) -> list[Cluster]:
    """Return the clusters of this name, or all if there is no name. Refuse if there is none."""
    if not found:
        raise Refused("No targeted minion has kubernetes:master or kubernetes:pool enabled in its pillar.")
    matching = [each for each in found if not name or each.name.lower() == name.lower()]
    if not matching:
        hint = nearest(name, [each.name for each in found]) or f"; there are {listed(map(str, found))}."
        raise Refused(f"No cluster is named {name}{hint}")
    return matching


def choose(found: Sequence[Cluster], name: str | None) -> Cluster:
    """Return the cluster of this name, or the only one. Refuse if that leaves a doubt."""
    matching = named(found, name)
    if len(matching) > 1:
        how = "cluster=NAME"
        if len({each.name.lower() for each in matching}) < len(matching):
            how = "target=, or give each its own kubernetes:common:cluster_name and use cluster="
        raise Refused(f"There are several clusters: {listed(map(str, matching))}. Choose one with {how}.")
    return matching[0]


def find(nodes: Sequence[_Node], name: str) -> _Node | None:
    """Return the node that has this minion ID, or else this name."""
    return _by_name(nodes).get(name.lower())


def select(nodes: Sequence[_Node], names: Sequence[str], option: str) -> list[_Node]:
    """Return the nodes that an option names, or all if it names none. Refuse a name that is none of them."""
    known = _by_name(nodes)
    refuse_if_any(
        [
            f"The option {option} names {name}, which is not a targeted node of the cluster"
            + (nearest(name, known) or ".")
            for name in names
            if name.lower() not in known
        ]
    )
    wanted = {known[name.lower()]["minion"] for name in names}
    return [node for node in nodes if not names or node["minion"] in wanted]


def require_distinct_names(nodes: Sequence[Membership]) -> None:
    """Refuse if several minions would be the same Kubernetes node."""
    minions = collections.defaultdict(list)
    for node in nodes:
        minions[node["name"]].append(node["minion"])
    refuse_if_any(
        [
            f"Several minions have the node name {name}: {listed(ids)}"
            for name, ids in minions.items()
            if ids[1:]
        ]
    )


def _by_name(nodes: Sequence[_Node]) -> dict[str, _Node]:
    return {**{node["name"]: node for node in nodes}, **{node["minion"].lower(): node for node in nodes}}

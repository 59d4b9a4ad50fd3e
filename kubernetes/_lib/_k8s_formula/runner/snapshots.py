"""Shows what can be restored: the snapshots on each cluster's masters, and their copies."""

from __future__ import annotations

import os
from typing import Any, Iterator, Mapping, Sequence

from _k8s_formula.core.wording import listed, table
from _k8s_formula.runner.clusters import Cluster

_COLUMNS = ("TAKEN", "CLUSTER", "RELEASE", "OBJECTS", "WHERE", "SNAPSHOT")


def of(cluster: Cluster) -> dict[str, Any]:
    """Return the snapshots of a cluster whose nodes have answered the question `survey.backups`."""
    answers: Sequence[Mapping[str, Any]] = cluster.masters
    found: dict[str, dict[str, Any]] = {}
    problems = [f"{node['minion']}: {line}" for node in answers for line in node.get("problems", ())]
    masters = {node["minion"] for node in answers}
    problems += [f"{minion}: {cause}" for minion, cause in cluster.silent.items() if minion in masters]
    for section in ("snapshots", "copies"):
        for node, item in ((each, item) for each in answers for item in each.get(section, ())):
            name = os.path.basename(item["path"])
            metadata = {key: value for key, value in item.items() if key != "path"}
            row = found.setdefault(name, {**metadata, "name": name, "masters": [], "copy": False})
            if section == "copies":
                row["copy"] = True
            else:
                row["masters"].append(node["name"])
    return {
        "name": cluster.name,
        "identities": cluster.identities,
        "snapshots": [found[name] for name in sorted(found)],
        "problems": problems,
    }


def lines(found: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Yield a table for each cluster, and how to restore one of its rows."""
    for cluster in found:
        yield f"{cluster['name']} ({listed(cluster['identities']) or 'not created yet'}):"
        rows = (
            table([_COLUMNS, *map(_row, cluster["snapshots"])]) if cluster["snapshots"] else ["No snapshot."]
        )
        yield from (f"  {line}" for line in (*rows, *cluster["problems"]))
    yield "To restore one: salt-run k8s.restore master=MASTER snapshot=SNAPSHOT, with copy=True for a copy."


def _row(item: Mapping[str, Any]) -> list[str]:
    where = ",".join([*item["masters"], *(["copy"] if item["copy"] else [])])
    return [
        *(str(item.get(key) or "-") for key in ("taken", "cluster", "release", "objects")),
        where,
        item["name"],
    ]

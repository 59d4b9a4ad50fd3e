"""How the planning of an operation grows with the number of nodes."""

import timeit
from collections.abc import Iterator
from functools import partial
from typing import Any

from _k8s_formula.runner import clusters, commands, options, outcome
from _k8s_formula.runner.plan import Survey
from tests.support import planning
from tools.bench.table import Row, alternate

_ROUNDS = 20


def rows(runs: int, sizes: tuple[int, int] = (100, 1000)) -> Iterator[Row]:
    for name, fields in (("upgrade", planning.UPGRADING), ("reboot", {})):
        contenders = {f"{name}, {size} nodes": partial(_plan, name, _nodes(size, fields)) for size in sizes}
        few, many = alternate(runs, contenders)
        yield Row(
            f"Plan of k8s.{name}, {sizes[1]:,} nodes",
            many,
            f"{sizes[0]} nodes",
            few,
            "µs",
            sizes[1] / sizes[0],
        )


def _nodes(size: int, fields: dict[str, Any]) -> list[Any]:
    names = ["ctl01", "ctl02", "ctl03", *(f"cmp{number:04}" for number in range(size - 3))]
    return list(planning.registered([planning.node(name, **fields) for name in names]))


def _plan(name: str, nodes: list[Any]) -> int:
    """The mean microseconds of reading the options, finding the cluster, planning, and wording the plan."""
    operation = commands.OPERATIONS[name]

    def plan() -> None:
        chosen = options.read(operation.options, {})
        cluster = operation.choose(clusters.group(nodes, {}), chosen)
        planned = operation.plan(nodes, chosen, Survey(cluster))
        outcome.Outcome(name, True, cluster.name, outcome.PLANNED, planned).data()

    return round(timeit.timeit(plan, number=_ROUNDS) / _ROUNDS * 1e6)

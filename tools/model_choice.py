"""Finds the node of a reclass tree that a command line means, and compiles its pillar."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tools.model_files import ModelError
from tools.model_stack import Stack
from tools.model_tree import Tree

NAMES_SHOWN = 12


class Chosen(NamedTuple):
    minion_id: str
    pillar: dict[str, Any]
    warnings: list[str]


def compiled(tree: Tree, node: str, model: str | None = None) -> Chosen:
    """The node with this short or full name, among those of one cluster if `model` names it."""
    name = _name(tree, node, model)
    stack = tree.stack(name)
    pillar, faults = tree.pillar(name, stack)
    if faults:
        raise ModelError("\n".join([f"{name} has no pillar:", *(message for _, message in faults)]))
    return Chosen(name.rpartition("/")[2], pillar, [message for _, message in stack_warnings(stack)])


def stack_warnings(stack: Stack) -> Iterable[tuple[str, str]]:
    """The kind and message of each thing in a node's classes that was passed over."""
    for layer in stack.layers.values():
        for key in layer.repeated:
            yield "duplicate-key", f"{layer.file} repeats the key {key}; the last value is used"
    if stack.skipped:
        cause = "so what they set is left out, and only the branches that this formula reads must compile"
        yield "partial-tree", f"the tree lacks other formulas' service classes, {cause}"


def _name(tree: Tree, node: str, model: str | None) -> str:
    names = sorted(tree.nodes)
    if model:
        models = {name: _model(tree, name) for name in names}
        names = [name for name in names if models[name] == model]
        if not names and not any(f".{model}." in master for master in tree.problems):
            raise ModelError(
                f"there is no model {model}; choose from {listed(filter(None, models.values()))}"
            )
    if node in names:
        return node
    found = [name for name in names if f"{name.rpartition('/')[2]}.".startswith(f"{node}.")]
    if len(found) > 1:
        raise ModelError(f"several nodes are named {node}; add MODEL=, or choose from {listed(found)}")
    if not found:
        short = (name.rpartition("/")[2].partition(".")[0] for name in names)
        choices = f"; choose from {listed(short)}" if names else ""
        causes = [
            f"{master}: {problems[0]}"
            for master, problems in tree.problems.items()
            if not model or f".{model}." in master
        ]
        raise ModelError(
            "\n".join([f"{model or tree.path} has no node {node}{choices}", *causes[:NAMES_SHOWN]])
        )
    return found[0]


def _model(tree: Tree, node: str) -> str | None:
    """The folder below classes/cluster of the first such class that the node names."""
    try:
        top = tree.top(node)
    except ModelError:
        return None
    if "/" in node:  # The name begins with the role of the salt master that lists the node.
        return node.split(".")[1]
    names = (Stack().expand(name, top) for name in top.classes)
    return next((name.split(".")[1] for name in names if name.startswith("cluster.")), None)


def listed(names: Iterable[str], shown: int = NAMES_SHOWN) -> str:
    """The first names in order, and how many more there are."""
    ordered = sorted(set(names))
    more = len(ordered) - shown
    return ", ".join(ordered[:shown]) + (f" and {more} more" if more > 0 else "")

"""A reclass tree: its classes, its nodes, and the pillar of each node."""

import fnmatch
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from reclass_rs import Config

from tools import model_files, model_storage
from tools.model_files import Layer, ModelError
from tools.model_stack import Stack

__all__ = ["ModelError", "Tree"]

CONFIG_FILE = "reclass-config.yml"
SERVICE_CLASSES = Path(__file__).resolve().parents[1] / "metadata/service"
SALT_MASTER_ROLE = re.compile(r"cluster\.[^.]+(\.[^.]+)?\.config")
# The formula reads these branches of a pillar.
READ_BY_FORMULA = (
    "kubernetes",
    "docker:host:enabled",
    "etcd:server",
    "haproxy:proxy:enabled",
    "opencontrail:config:api:workers_count",
    "salt:minion:cert:k8s_client:cert_file",
)
_COMPILE_OPTIONS = ("compose_node_name", "ignore_overwritten_missing_references", "reclass_rs_compat_flags")


class Tree:
    """A folder with ``classes/``, or with a ``reclass-config.yml`` that names its folders.

    A tree is *partial* if it is not on a salt master, where other formulas' service classes are. It then gets
    this formula's classes unless it has them, and does without the others. A tree with no service class at
    all is always partial.
    """

    def __init__(self, path: Path, partial: bool = False) -> None:
        self.path = path.expanduser().absolute()
        self._config = self._read_config()
        classes, self._nodes = (
            self.path / str(self._config.get(f"{name}_uri", name)) for name in ("classes", "nodes")
        )
        if not classes.is_dir():
            raise ModelError(f"{path} is not a reclass tree: it has no folder {classes.name}")
        self.classes = model_files.classes_in(classes)
        self.is_partial = partial or not any(name.startswith("service.") for name in self.classes)
        if self.is_partial and not any(name.startswith("service.kubernetes.") for name in self.classes):
            self.classes |= model_files.classes_in(SERVICE_CLASSES, ("service", "kubernetes"))
        self._layers: dict[Path, Layer] = {}
        files = model_files.nodes_in(self._nodes, bool(self._config.get("compose_node_name")))
        # A node is a file, or a layer that is made from a salt master's pillar.
        self.nodes: dict[str, Path | Layer] = dict(files)
        # For a salt master's node or role, why nodes could not be made from its pillar.
        self.problems: dict[str, list[str]] = {}
        # Without a salt master's node file, these stand for what a deployment writes to the tree.
        self._deployed: dict[str, Layer] = {}
        if not any(file.parent.name == "_generated" for file in files.values()):
            self._generate_nodes()

    def top(self, node: str) -> Layer:
        """The node's own layer."""
        source = self.nodes[node]
        return source if isinstance(source, Layer) else self._read(source)

    def stack(self, node: str) -> Stack:
        """All layers of a node."""
        return self._stack(self.top(node), self._mapped(node), self._deployed.get(node))

    def compile(self, node: str) -> dict[str, Any]:
        """The node's pillar."""
        return self.compile_stack(node, self.stack(node))

    def compile_stack(self, node: str, stack: Stack) -> dict[str, Any]:
        """The pillar that these layers, or an excerpt of them, give a node."""
        options = {name: self._config[name] for name in _COMPILE_OPTIONS if name in self._config}
        return stack.compile(self._file(node), options)

    def pillar(self, node: str, stack: Stack) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        """The node's pillar, or else the kind and message of each fault that keeps it from compiling.

        In a partial tree, only the branches that the formula reads must compile.
        """
        # Without some of its classes, the rest of the pillar would seldom compile.
        wholes = [False] if stack.skipped else [True, False] if self.is_partial else [True]
        for is_whole in wholes:
            stack = stack if is_whole else stack.excerpt(READ_BY_FORMULA)
            try:
                return self.compile_stack(node, stack), []
            except ModelError as cause:
                fault = str(cause)
        return {}, list(dict.fromkeys(stack.faults())) or [("compile", fault)]

    def _read_config(self) -> dict[str, Any]:
        file = self.path / CONFIG_FILE
        config = model_files.document(file, CONFIG_FILE)[0] if file.exists() else {}
        if not isinstance(config, dict):
            raise ModelError(f"{CONFIG_FILE} must hold a mapping")
        config = {name: value for name, value in config.items() if value is not None}
        try:
            Config.from_dict(str(self.path), config)
        except (TypeError, ValueError) as error:
            raise ModelError(f"{CONFIG_FILE} is not valid: {error}") from None
        return config

    def _file(self, node: str) -> str:
        source = self.nodes.get(node)
        if isinstance(source, Path):
            return str(source.relative_to(self._nodes))
        return f"_generated/{node.rpartition('/')[2]}.yml"

    def _mapped(self, node: str) -> Iterator[str]:
        """The classes that class_mappings give a node. A rule is a glob or /regexp/, and then classes."""
        by_path = self._config.get("class_mappings_match_path")
        subject = self._file(node).rpartition(".")[0] if by_path else node
        for rule in self._config.get("class_mappings", ()):
            pattern, *classes = str(rule).split()
            if not pattern.startswith("/"):
                yield from classes if fnmatch.fnmatchcase(subject, pattern.replace("\\*", "*")) else ()
            elif found := re.search(pattern[1:-1], subject):
                yield from (found.expand(name.replace("\\\\", "\\")) for name in classes)

    def _stack(self, top: Layer, mapped: Iterable[str], first: Layer | None) -> Stack:
        """Follow a node's includes as reclass does: depth first, each class once."""
        stack = Stack({first.file: first} if first else {})

        def visit(name: str, classes: list[str], trail: tuple[str, ...]) -> None:
            for written in classes:
                child = _absolute(stack.expand(written, top), name)
                stack.includes.append((name, child))
                if child in trail:
                    circle = " -> ".join((*trail[trail.index(child) :], child))
                    raise ModelError(f"classes include each other: {circle}")
                if child in self.classes:
                    if child not in stack.layers:
                        layer = self._read(self.classes[child])
                        visit(child, layer.classes, (*trail, child))
                        stack.layers[child] = layer
                elif self.is_partial and re.match(r"service\.(?!kubernetes\.)", child):
                    stack.skipped.append(child)
                elif not self._is_optional(child):
                    stack.missing.append((name, child))

        visit(Stack.NODE, [*mapped, *top.classes], ())
        stack.layers[Stack.NODE] = top
        return stack

    def _is_optional(self, name: str) -> bool:
        patterns = self._config.get("ignore_class_notfound_regexp", ".*")
        patterns = [patterns] if isinstance(patterns, str) else patterns
        return bool(self._config.get("ignore_class_notfound")) and any(re.search(p, name) for p in patterns)

    def _read(self, path: Path) -> Layer:
        if path not in self._layers:
            self._layers[path] = model_files.parse(path, str(path).removeprefix(f"{self.path}/"))
        return self._layers[path]

    def _generate_nodes(self) -> None:
        """Add the nodes that the salt masters list. With no node file, each cluster's role stands for one."""
        files = set(self.nodes)
        for master in sorted(files or filter(SALT_MASTER_ROLE.fullmatch, self.classes)):
            deployed = None if files else _deployment(master)
            try:
                stack = self._stack(_salt_master(master), (), deployed) if deployed else self.stack(master)
                generated = self._listed_by(master, stack, report_missing=not files)
            except ModelError as cause:
                if not files:  # A node's own check reports it.
                    self.problems.setdefault(master, []).append(str(cause))
                continue
            for name, layer in generated.items():
                if name in files:
                    continue
                # Clusters of one tree may share a domain.
                key = f"{master}/{name}" if name in self.nodes else name
                self.nodes[key] = layer
                if deployed:
                    self._deployed[key] = deployed

    def _listed_by(self, master: str, stack: Stack, report_missing: bool) -> dict[str, Layer]:
        problems = [message for _, message in stack.faults()] if stack.missing and report_missing else []
        entries = dict.fromkeys(
            ":".join(path.split(":")[:4])
            for layer in stack.layers.values()
            if "reclass" in layer.parameters
            for path in layer.values
            if path.startswith(f"{model_storage.KEY}:")
        )
        stack.missing = []

        def storage(*keys: str) -> dict[str, Any]:
            excerpt = stack.excerpt([*keys, model_storage.SYMBOL_KEY])
            try:
                return dict(self.compile_stack(master, excerpt)["reclass"]["storage"])
            except ModelError as cause:
                faults = [message for _, message in excerpt.faults()]
                raise ModelError(f"{keys[0]} gives no node: {faults[0] if faults else cause}") from None

        listed: dict[str, Any] = {"node": {}}
        try:
            listed = storage(*entries) if entries else listed
        except ModelError:  # One entry's fault must not hide the other nodes.
            for entry in entries:
                try:
                    found = storage(entry)
                    listed = found | {"node": listed["node"] | found["node"]}
                except ModelError as cause:
                    problems.append(str(cause))
        generated = {}
        try:
            generated = model_storage.nodes(listed, master)
        except ModelError as cause:
            problems.append(str(cause))
        if problems:
            self.problems[master] = problems
        return generated


def _deployment(role: str) -> Layer:
    """Defaults for the parameters that a model may leave to the deployment of its salt master."""
    params = {"cluster_name": role.split(".")[1], "linux_system_codename": "xenial"}
    return Layer("the deployment's parameters", [], {"_param": params})


def _salt_master(role: str) -> Layer:
    """The node that MCP's bootstrap script writes for a salt master."""
    system = {"name": "cfg01", "domain": "${_param:cluster_domain}"}
    return Layer(role, [role], {"linux": {"system": system}})


def _absolute(name: str, includer: str) -> str:
    """One leading dot means the includer's parent, and each further dot one level up."""
    rest = name.lstrip(".")
    dots = len(name) - len(rest)
    return ".".join([*includer.split(".")[:-dots], rest]) if dots else name

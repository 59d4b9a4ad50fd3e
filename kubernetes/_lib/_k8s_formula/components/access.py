"""Decides the API objects that come before any addon: bootstrap tokens, RBAC, namespaces, pull secrets."""

from __future__ import annotations

from typing import Any, Iterator

from _k8s_formula.addons import external_ips, pod_security
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.api import identity, join_tokens, roster
from _k8s_formula.api.identity import PUBLIC_NAMESPACE
from _k8s_formula.components import rbac, single_sign_on
from _k8s_formula.containers import runtime_handlers
from _k8s_formula.core.parts import Object, ObjectSet, Part
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import encryption, secrets_bundle, trust
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.schema.master_objects import PullSecret


def part(node: Node, files: Files) -> Part:
    """Return the objects that the formula needs, and those that the pillar's master branch asks for."""
    namespaces = [(item.enabled, _namespace(node, name)) for name, item in node.master.namespace.items()]
    secrets = [(item.enabled, _pull_secret(name, item)) for name, item in node.master.registry.secret.items()]
    wanted = [item for enabled, item in namespaces + secrets if enabled]
    absent = [item for enabled, item in namespaces + secrets if not enabled]
    ours = [*_credentials(node), *_node_agent_access(node), *encryption.record(node)]
    ours += [*_joining_access(node), *external_ips.objects(node)]
    wanted += [*single_sign_on.bindings(node), *runtime_handlers.runtime_classes(node)]
    return Part(objects=[ObjectSet("cluster", [*ours, *wanted], absent)])


def _namespace(node: Node, name: str) -> Object:
    namespace = _object("Namespace", name)
    if labels := pod_security.namespace_labels(node, name):
        namespace["metadata"]["labels"] = labels
    return namespace


def _credentials(node: Node) -> list[Object]:
    source = trust.source(node)
    return [
        *(join_tokens.secret(token, group) for token, group in source.bootstrap_tokens().items()),
        *(rbac.binding(*binding) for binding in source.role_bindings),
    ]


def _node_agent_access(node: Node) -> Iterator[Object]:
    """Let kube-proxy's credential, which the node agent uses, list the nodes and the bridge's routes."""
    subject = trust.source(node).kube_proxy_subject
    if not node.release.has("kube-proxy lists nodes"):
        yield from rbac.grant("list-nodes", rbac.rule("nodes", "list", "watch"), subject)
    if pod_networks.bridge_settings(node):
        routes = rbac.rule("configmaps", "list", "watch")
        yield from rbac.grant("read-routes", routes, subject, PUBLIC_NAMESPACE)


def _joining_access(node: Node) -> Iterator[Object]:
    """Let nodes read the cluster's identity and the list of removed nodes, and ask for a join token."""
    nodes, proxy = ("Group", "system:nodes"), trust.source(node).kube_proxy_subject
    yield from rbac.grant("read-identity", rbac.rule("namespaces", "get"), nodes, identity.NAMESPACE)
    yield from rbac.grant(
        "read-roster", rbac.rule("configmaps", "get", only=roster.NAME), proxy, "kube-system"
    )
    if secrets_bundle.join_keys(node):
        requests = rbac.rule("certificatesigningrequests", "create", group="certificates.k8s.io")
        yield from rbac.grant("introduce", requests, proxy)


def _pull_secret(name: str, secret: PullSecret) -> Object:
    data = {".dockerconfigjson": "".join((secret.key or "").split())}
    return _object("Secret", name, secret.namespace, type="kubernetes.io/dockerconfigjson", data=data)


def _object(kind: str, name: str, namespace: str | None = None, **fields: Any) -> Object:
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}

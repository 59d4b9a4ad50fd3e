"""Decides on kubelets' certificate requests.

The certificates chain to the cluster's CA, and a node can write any address into its own status. So what
a node says of itself is needed for a grant, but never enough.
"""

from __future__ import annotations

import base64
import ipaddress
import re
from typing import Mapping, NamedTuple

from cryptography import x509
from cryptography.x509.oid import NameOID

from _k8s_formula.core.parts import Object

CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
SERVING_SIGNER = "kubernetes.io/kubelet-serving"
JOIN_GROUP = "system:bootstrappers:nodes"
NODE_GROUP = "system:nodes"
NODE_PREFIX = "system:node:"
MOST_GRANTS = 32  # names and addresses in a node's lifetime, so that it cannot fill the ledger
STATUS_SECONDS = 10  # a kubelet can ask for an address before it has reported it

APPROVE, DENY, WAIT, IGNORE = "Approved", "Denied", "wait", "ignore"

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_HOST_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_ALWAYS_RESERVED = ("localhost", "kubernetes", "kubernetes.default")


class Verdict(NamedTuple):
    action: str
    reason: str
    grants: tuple[str, ...] = ()  # to be in the ledger before the approval is given


class Request(NamedTuple):
    node: str
    serving: bool
    names: tuple[str, ...]
    addresses: tuple[str, ...]


class RegisteredNode(NamedTuple):
    """A registered node's names and addresses: those in its status, and those in the ledger."""

    claimed: frozenset[str]
    granted: frozenset[str]


class Policy:
    """What no worker may be called, from the reconciler's configuration."""

    def __init__(self, config: Object) -> None:
        self.masters = {
            name.lower(): {canonical(each) for each in ([own] if isinstance(own, str) else own or ())}
            for name, own in (config.get("masters") or {}).items()
        }
        self.names = {canonical(name) for name in (*(config.get("reserved_names") or ()), *_ALWAYS_RESERVED)}
        self.networks = [
            ipaddress.ip_network(each, strict=False) for each in config.get("reserved_networks") or ()
        ]
        self.domains = (".svc", ".localhost", "." + canonical(config.get("pod_domain") or "cluster.local"))

    def objection_to_name(self, node: str, name: str) -> str | None:
        if len(name) > 253 or not _HOST_NAME.fullmatch(name):
            return f"{name[:253]!r} is not a host name"
        if node in self.masters and name == node:
            return None
        if name in self.names or f".{name}".endswith(self.domains):
            return f"the name {name} is reserved"
        for master in self.masters:
            if master != node and (f"{name}.".startswith(f"{master}.") or master.startswith(f"{name}.")):
                return f"the name {name} belongs to the master {master}"
        return None

    def objection_to_address(self, node: str, text: str) -> str | None:
        if text in self.masters.get(node, ()):
            return None  # even where it is the API's address too
        for master, addresses in self.masters.items():
            if text in addresses:
                return f"the address {text} belongs to the master {master}"
        address = ipaddress.ip_address(text)
        special = (
            address.is_loopback or address.is_unspecified or address.is_multicast or address.is_link_local
        )
        if special or any(address in network for network in self.networks):
            return f"the address {text} is reserved"
        return None


def canonical(text: str) -> str:
    """One spelling for each name or address. To a TLS client ::ffff:10.0.0.1 is 10.0.0.1."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return text.lower().rstrip(".")
    return str(getattr(address, "ipv4_mapped", None) or address)


def node_of(item: Object, ledger_entry: Object) -> RegisteredNode:
    addresses = item.get("status", {}).get("addresses") or ()
    claimed = frozenset(canonical(each.get("address", "")) for each in addresses)
    return RegisteredNode(claimed, frozenset(ledger_entry.get("addresses", ())))


def read(spec: Object) -> Request | Verdict:
    """What a request asks for, or the verdict if that is clear from the request alone."""
    signer, groups = spec.get("signerName"), spec.get("groups") or ()
    usages = set(spec.get("usages") or ()) - {"key encipherment"}
    if signer is None and (NODE_GROUP in groups or any(g.startswith("system:bootstrappers") for g in groups)):
        signer = SERVING_SIGNER if "server auth" in usages else CLIENT_SIGNER  # named only since 1.18
    if signer not in (CLIENT_SIGNER, SERVING_SIGNER):
        return Verdict(IGNORE, "it is not a kubelet's request")
    serving = signer == SERVING_SIGNER
    if usages != {"digital signature", "server auth" if serving else "client auth"}:
        return Verdict(DENY, "the usages are not a kubelet's")
    try:
        request = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        subject = [(part.oid, str(part.value)) for part in request.subject]
        extensions = [extension.value for extension in request.extensions]
    except Exception:  # the library has several errors for this, with no common base
        return Verdict(DENY, "the request cannot be parsed")

    user = dict(subject).get(NameOID.COMMON_NAME, "")
    expected = {NameOID.ORGANIZATION_NAME: NODE_GROUP, NameOID.COMMON_NAME: user}
    node = user[len(NODE_PREFIX) :]
    if len(subject) != 2 or dict(subject) != expected or not user.startswith(NODE_PREFIX):
        return Verdict(DENY, f"the subject is not O={NODE_GROUP}, CN={NODE_PREFIX}<name>")
    if not _HOST_NAME.fullmatch(node):
        return Verdict(DENY, f"{node!r} is not a node name")
    if not all(serving and isinstance(each, x509.SubjectAlternativeName) for each in extensions):
        return Verdict(DENY, "it has alternative names or extensions that a kubelet does not ask for")
    others = [name for each in extensions if isinstance(each, x509.SubjectAlternativeName) for name in each]
    names = [each.value.lower() for each in others if isinstance(each, x509.DNSName)]
    addresses = [
        canonical(str(each.value))
        for each in others
        if isinstance(each.value, (ipaddress.IPv4Address, ipaddress.IPv6Address))
    ]
    if serving and not 0 < len(others) == len(names) + len(addresses):
        return Verdict(DENY, "a serving certificate is for host names and addresses, and nothing else")
    return Request(node, serving, tuple(names), tuple(addresses))


def decide(
    spec: Object, request: Request, policy: Policy, nodes: Mapping[str, RegisteredNode], age: float
) -> Verdict:
    """The verdict on a request that has been waiting for `age` seconds."""
    groups = spec.get("groups") or ()
    if NODE_GROUP in groups and spec.get("username") == NODE_PREFIX + request.node:
        if request.serving:
            return _serving(request, policy, nodes, age)
        if request.node not in nodes:  # or a name that was never used could be held for ever
            return Verdict(WAIT, f"{request.node} is not registered")
        return Verdict(APPROVE, "the node renews its own certificate")
    if JOIN_GROUP in groups and not request.serving:
        return _joining(request.node, policy, nodes)
    return Verdict(DENY, f"{spec.get('username')} may not ask for this certificate of {request.node}")


def _joining(name: str, policy: Policy, nodes: Mapping[str, RegisteredNode]) -> Verdict:
    if name in policy.masters:
        return Verdict(DENY, f"{name} is a master, and the join credential is for workers")
    if name in nodes:
        return Verdict(DENY, f"{name} is registered; to let it join again: kubectl delete node {name}")
    for other, node in nodes.items():
        if name in node.granted:
            return Verdict(DENY, f"{name} belongs to the node {other}")
    objection = policy.objection_to_name(name, name)
    return Verdict(DENY, objection) if objection else Verdict(APPROVE, "a new node joins")


def _serving(request: Request, policy: Policy, nodes: Mapping[str, RegisteredNode], age: float) -> Verdict:
    me, asked = request.node, {*request.names, *request.addresses}
    objections = [
        *(policy.objection_to_name(me, name) for name in request.names),
        *(policy.objection_to_address(me, address) for address in request.addresses),
        *(f"{name} is not a name of {me}" for name in request.names if not f"{name}.".startswith(f"{me}.")),
    ]
    if objection := next(filter(None, objections), None):
        return Verdict(DENY, objection)
    if me not in nodes:
        return Verdict(WAIT, f"{me} is not registered yet")

    # What is surely the node's cannot be blocked by another that claims it too.
    undisputed = {me, *nodes[me].granted, *policy.masters.get(me, ())}
    for other, node in nodes.items():
        if other != me and (taken := (asked - undisputed) & {other, *node.granted, *node.claimed}):
            return Verdict(DENY, f"{min(taken)} belongs to the node {other}")
    if unreported := asked - undisputed - nodes[me].claimed:
        action = WAIT if age < STATUS_SECONDS or not nodes[me].claimed else DENY
        return Verdict(action, f"{min(unreported)} is not among the addresses of {me}")
    grants = nodes[me].granted | asked
    if len(grants) > MOST_GRANTS:
        return Verdict(
            DENY, f"{me} has had {MOST_GRANTS} names and addresses; to reset: kubectl delete node {me}"
        )
    return Verdict(APPROVE, "the names and addresses are the node's own", tuple(sorted(grants)))

"""Decides whether to approve a kubelet's certificate signing request.

The cluster's CA signs these certificates, and a node can write any address into its own status. So a node
must report an address to get a certificate for it, but that is never enough. The ledger records the names
and addresses that each node has been granted, and no other node gets those.
"""

from __future__ import annotations

import base64
import ipaddress
import re
import time
from pathlib import Path
from typing import Any, Collection, Mapping, NamedTuple, Sequence, TypedDict

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.x509.oid import NameOID

from _k8s_formula.api.join_tokens import JOIN_GROUP
from _k8s_formula.core import durations
from _k8s_formula.core.parts import Object
from _k8s_formula.credentials import pki

CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet"
SERVING_SIGNER = "kubernetes.io/kubelet-serving"
NODE_GROUP = "system:nodes"
NODE_PREFIX = "system:node:"
EXPIRED = "salt-formula-kubernetes/expired-certificate"  # an annotation of a request
MAX_GRANTS = 32  # A node is granted at most this many names and addresses, so it cannot fill the ledger.
STATUS_SECONDS = 10  # how long a request waits for the kubelet to report the address that it asks for

APPROVE, DENY, WAIT, IGNORE = "Approved", "Denied", "wait", "ignore"

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_HOST_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_FROM_ADDRESS = re.compile(r"(?:ec2-|ip-)?([0-9]+(?:-[0-9]+){3})\.(.+)")
_CLOCK_SKEW_SECONDS = 300
_ALWAYS_RESERVED = ("localhost", "kubernetes", "kubernetes.default")


class Verdict(NamedTuple):
    """The decision on a request: APPROVE, DENY, WAIT or IGNORE, with the reason."""

    action: str
    reason: str
    grants: tuple[str, ...] = ()  # the names and addresses to record in the ledger before approving


class Request(NamedTuple):
    """What a well-formed request asks for: a node's client certificate, or its serving certificate."""

    node: str
    serving: bool
    names: tuple[str, ...]
    addresses: tuple[str, ...]


class RegisteredNode(NamedTuple):
    """The names and addresses that a node reports in its status, and those that it has been granted."""

    claimed: frozenset[str]
    granted: frozenset[str]


class PolicyConfig(TypedDict, total=False):
    """The fields of the addon manager's configuration that say which names and addresses are reserved."""

    masters: Mapping[str, str | list[str] | None]  # each master's address or addresses, by name
    reserved_names: list[str]
    reserved_networks: list[str]
    pod_domain: str
    node_domains: list[str]  # where a node may have the names that spell its addresses
    node_names: Mapping[str, list[str]]  # further names, by node
    ca_file: str  # the CAs that have issued the kubelets' client certificates
    join_keys: str  # the file with the keys from which the minions' join tokens come
    vouched: bool  # whether the serving certificates chain to a root that is not the cluster's


class Policy:
    """The names and addresses that are reserved for the masters and for the cluster itself."""

    def __init__(self, config: PolicyConfig) -> None:
        self.masters = {
            name.lower(): {canonical(each) for each in ([own] if isinstance(own, str) else own or ())}
            for name, own in (config.get("masters") or {}).items()
        }
        self.names = {canonical(name) for name in (*(config.get("reserved_names") or ()), *_ALWAYS_RESERVED)}
        self.networks = [
            ipaddress.ip_network(each, strict=False) for each in config.get("reserved_networks") or ()
        ]
        self.ca_file = config.get("ca_file")
        self.join_keys = Path(config["join_keys"]).read_text().split() if "join_keys" in config else []
        self.is_vouched = bool(config.get("vouched"))
        self.domains = (".svc", ".localhost", "." + canonical(config.get("pod_domain") or "cluster.local"))
        self.node_domains = tuple(f".{domain}" for domain in config.get("node_domains") or ())
        self.node_names = config.get("node_names") or {}

    def objection_to_alias(self, request: Request, name: str) -> str | None:
        """Return why a name is not the requesting node's, or None if it is.

        A domain alone is not enough, because the node could then pick any name in it. The name must spell an
        address of the same request, which is granted to one node only.
        """
        node = request.node
        if f"{name}.".startswith(f"{node}.") or name in self.node_names.get(node, ()):
            return None
        cure = f"add it to kubernetes:master:certificates:node_names:{node}"
        if (spelt := _FROM_ADDRESS.fullmatch(name)) and spelt[1].replace("-", ".") in request.addresses:
            if name.endswith(self.node_domains):
                return None
            cure = f"add {spelt[2]} to kubernetes:master:certificates:node_domains"
        return f"{name} is not a name of {node}; if it should be, {cure}"

    def objection_to_name(self, node: str, name: str) -> str | None:
        """Return why a node may not have a host name in its certificate, or None if it may."""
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
        """Return why a node may not have an IP address in its certificate, or None if it may."""
        if text in self.masters.get(node, ()):
            return None  # A master may have its own address, even if that is also the API's address.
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
    """Return the one spelling by which a name or address is compared.

    An IPv4-mapped address becomes an IPv4 address, because a TLS client takes ::ffff:10.0.0.1 for 10.0.0.1.
    """
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return text.lower().rstrip(".")
    return str(getattr(address, "ipv4_mapped", None) or address)


def node_of(item: Object, ledger_entry: Mapping[str, Any]) -> RegisteredNode:
    """Return the names and addresses of a Node object, given its entry in the ledger."""
    addresses = item.get("status", {}).get("addresses") or ()
    claimed = frozenset(canonical(each.get("address", "")) for each in addresses)
    return RegisteredNode(claimed, frozenset(ledger_entry.get("addresses", ())))


def read(spec: Object) -> Request | Verdict:
    """Return what a request asks for, or a verdict if the request is malformed or not a kubelet's."""
    signer, groups = spec.get("signerName"), spec.get("groups") or ()
    usages = set(spec.get("usages") or ()) - {"key encipherment"}
    if signer is None and (NODE_GROUP in groups or any(g.startswith("system:bootstrappers") for g in groups)):
        signer = SERVING_SIGNER if "server auth" in usages else CLIENT_SIGNER  # signerName came with 1.18.
    if signer not in (CLIENT_SIGNER, SERVING_SIGNER):
        return Verdict(IGNORE, "it is not a kubelet's request")
    serving = signer == SERVING_SIGNER
    if usages != {"digital signature", "server auth" if serving else "client auth"}:
        return Verdict(DENY, "the usages are not a kubelet's")
    try:
        request = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        subject = [(part.oid, str(part.value)) for part in request.subject]
        extensions = [extension.value for extension in request.extensions]
    except Exception:  # cryptography raises several errors here, and they have no common base class.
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
    """Return the verdict on a request that has been waiting for `age` seconds."""
    groups = spec.get("groups") or ()
    if NODE_GROUP in groups and spec.get("username") == NODE_PREFIX + request.node:
        if request.serving:
            return _serving(request, policy, nodes, age)
        if request.node not in nodes:  # Otherwise a node could reserve a name that it never uses.
            return Verdict(WAIT, f"{request.node} is not registered")
        return Verdict(APPROVE, "the node renews its own certificate")
    if JOIN_GROUP in groups and not request.serving:
        return _joining(request.node, policy, nodes)
    return Verdict(DENY, f"{spec.get('username')} may not ask for this certificate of {request.node}")


def objection_to_minion(
    minion: str, name: str, own: Sequence[str], registered: Collection[str]
) -> str | None:
    """Return why a minion may not join under a name, or None if it may. It may have one name of `own`."""
    advice = f"if that is its host:name, run salt-run k8s.admit name={name}"
    if name not in own:
        return f"{name} is not the name of the minion {minion}; {advice}"
    if taken := [other for other in own if other != name and other in registered]:
        return f"the minion {minion} may be the node {taken[0]} already, so it is not {name}; {advice}"
    return None


def decide_expired(item: Object, request: Request, policy: Policy, node: Object) -> Verdict | None:
    """Return the verdict on a registered worker's request that shows an expired certificate, or None.

    The join token alone never yields a registered node's name. Here the request must also be signed with the
    key of that node's last certificate, and the new certificate is for the same key.
    """
    spec, shown = item["spec"], (item["metadata"].get("annotations") or {}).get(EXPIRED)
    if (
        not (shown and policy.ca_file and JOIN_GROUP in (spec.get("groups") or ()))
        or request.node in policy.masters
    ):
        return None
    cas = [pki.load(block) for block in pki.blocks(Path(policy.ca_file).read_text())]
    asked = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
    try:
        certificate: Any = pki.load(shown)
        is_own = (
            any(_has_signed(ca, certificate) for ca in cas)
            and certificate.subject == asked.subject
            and certificate.public_key().public_numbers() == asked.public_key().public_numbers()  # type: ignore[union-attr]
            and asked.is_signature_valid
        )
    except (ValueError, TypeError, AttributeError, UnsupportedAlgorithm, x509.InvalidVersion):
        is_own = False
    advice = f"to let it join as a new node, run salt-run k8s.admit name={request.node}"
    if not is_own:
        return Verdict(DENY, f"it shows no certificate of {request.node} from the cluster's CA; {advice}")
    # Whoever has reported as this node since then holds a later certificate, as a rebuilt machine does.
    reports = [each.get("lastHeartbeatTime") for each in node.get("status", {}).get("conditions") or ()]
    last = max(map(durations.since_epoch, [node["metadata"].get("creationTimestamp"), *reports]))
    if last > time.time() + pki.time_left(certificate).total_seconds() + _CLOCK_SKEW_SECONDS:
        return Verdict(DENY, f"{request.node} has reported since this certificate expired; {advice}")
    return Verdict(APPROVE, "the node holds the key of its expired certificate")


def _has_signed(ca: x509.Certificate, certificate: Any) -> bool:
    """verify_directly_issued_by needs cryptography 40, and early packages of Salt 3006 have 38."""
    key: Any = ca.public_key()
    digest = certificate.signature_hash_algorithm
    scheme = (padding.PKCS1v15(), digest) if isinstance(key, rsa.RSAPublicKey) else (ec.ECDSA(digest),)
    try:
        key.verify(certificate.signature, certificate.tbs_certificate_bytes, *scheme)
    except InvalidSignature:
        return False
    return True


def _joining(name: str, policy: Policy, nodes: Mapping[str, RegisteredNode]) -> Verdict:
    if name in policy.masters:
        return Verdict(DENY, f"{name} is a master, and only workers may use the join token")
    if name in nodes:
        return Verdict(
            DENY,
            f"{name} is registered; if its certificate has expired, apply the formula to it, and if it was "
            f"rebuilt, run salt-run k8s.admit name={name}",
        )
    for other, node in nodes.items():
        if name in node.granted:
            return Verdict(DENY, f"{name} belongs to the node {other}")
    objection = policy.objection_to_name(name, name)
    return Verdict(DENY, objection) if objection else Verdict(APPROVE, "a new node joins")


def _serving(request: Request, policy: Policy, nodes: Mapping[str, RegisteredNode], age: float) -> Verdict:
    requester, asked = request.node, {*request.names, *request.addresses}
    objections = [
        *(policy.objection_to_name(requester, name) for name in request.names),
        *(policy.objection_to_address(requester, address) for address in request.addresses),
        *(policy.objection_to_alias(request, name) for name in request.names),
    ]
    if objection := next(filter(None, objections), None):
        return Verdict(DENY, objection)
    if requester not in nodes:
        return Verdict(WAIT, f"{requester} is not registered yet")

    if policy.is_vouched and (
        dotted := [name for name in request.names if "." in name and name not in nodes[requester].granted]
    ):
        return Verdict(
            DENY,
            f"whoever trusts the root above the cluster's CA would accept this node as {dotted[0]}; "
            "rotate the CA, which gives the kubelets one of their own from Kubernetes 1.19 on",
        )
    # Another node cannot block a name or address that is known to be this node's by reporting it too.
    undisputed = {requester, *nodes[requester].granted, *policy.masters.get(requester, ())}
    for other, node in nodes.items():
        if other != requester and (taken := (asked - undisputed) & {other, *node.granted, *node.claimed}):
            return Verdict(DENY, f"{min(taken)} belongs to the node {other}")
    if unreported := asked - undisputed - nodes[requester].claimed:
        action = WAIT if age < STATUS_SECONDS or not nodes[requester].claimed else DENY
        return Verdict(action, f"{min(unreported)} is not among the addresses of {requester}")
    grants = nodes[requester].granted | asked
    if len(grants) > MAX_GRANTS:
        return Verdict(
            DENY,
            f"{requester} has had {MAX_GRANTS} names and addresses; "
            f"to reset that, run kubectl delete node {requester}",
        )
    return Verdict(APPROVE, "the names and addresses are the node's own", tuple(sorted(grants)))

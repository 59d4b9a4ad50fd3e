"""etcd: the member that the formula runs, and how the API server reaches whichever etcd there is."""

from __future__ import annotations

import re
from typing import Any

from _k8s_formula.base import units
from _k8s_formula.base.trust import ETCD_CA, ETCD_CLIENT, ETCD_MEMBER
from _k8s_formula.core import releases
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import File, Part, Unit, join
from _k8s_formula.core.paths import STATE
from _k8s_formula.core.templates import Files
from _k8s_formula.etcd.client import Etcd, Tls
from _k8s_formula.etcd.membership import LocalMember, Ports, url
from _k8s_formula.pillar.node import Node

PROGRAMS = "/usr/local/bin"
CLAIM = Unit("etcd-claim.socket", ["/etc/systemd/system/etcd-claim.socket"])
_METRICS = "http://127.0.0.1:2381"
_NO_MEMBER = "(a listed master, but no member)"
_OLDEST = "3.5.10"  # the first whose restore can raise the revision
# A minor release, and the patch of it that etcd wants before the next.
_STEPPING_STONES = {(3, 5): "3.5.26", (3, 6): "3.6.11"}
_MEMBERSHIP_FLAGS = re.compile(
    "name|data-dir|wal-dir|config-file|force-new-cluster|enable-grpc-gateway"
    "|initial-(cluster.*|advertise-peer-urls)|discovery.*"
)


def part(node: Node, files: Files) -> Part:
    """Nothing here names another master, so no change of members restarts this one."""
    if not node.runs_etcd:
        return Part()
    own, opts = local_member(node), node.master.etcd.daemon_opts
    daemon = units.daemon(
        files,
        "etcd",
        "etcd for Kubernetes",
        f"{PROGRAMS}/etcd",
        flags=units.overridden(flags(own, ETCD_MEMBER), opts),
        reads=[f"{ETCD_CA}.crt"],  # it reads its own certificate anew for each connection
        service=[
            *(("Environment", f"{name}={value}") for name, value in environment(own).items()),
            ("EnvironmentFile", f"-{own.first_start}"),
        ],
        ready=None if "listen-metrics-urls" in opts else f"{_METRICS}/health?exclude=NOSPACE",
    )
    claim = files.render("etcd/claim.socket.jinja", address=endpoint(own.address, own.ports.claim))
    answer = File("/etc/systemd/system/etcd-claim@.service", files.render("etcd/claim.service.jinja"))
    return join(daemon, Part(files=[File(CLAIM.reads[0], claim), answer]))


def flags(own: LocalMember, certificate: str) -> dict[str, Any]:
    tls = {
        "cert-file": f"{certificate}.crt",
        "key-file": f"{certificate}.key",
        "trusted-ca-file": own.tls.ca,
        "client-cert-auth": True,
    }
    return {
        "name": own.name,
        "data-dir": own.data_dir,
        "listen-client-urls": sorted({url("127.0.0.1", own.ports.client), own.client_url}),
        "advertise-client-urls": own.client_url,
        "listen-peer-urls": own.peer_url,
        "initial-advertise-peer-urls": own.peer_url,
        "listen-metrics-urls": _METRICS,
        **tls,
        **{f"peer-{flag}": value for flag, value in tls.items()},
    }


def environment(own: LocalMember) -> dict[str, str]:
    """With data etcd ignores these. Without, it finds nobody to join, and stops."""
    return {"ETCD_INITIAL_CLUSTER_STATE": "existing", "ETCD_INITIAL_CLUSTER": f"{own.name}={own.peer_url}"}


def local_member(node: Node) -> LocalMember:
    return LocalMember(
        node.name,
        node.api_address,
        {name: address for name, address in node.masters.items() if name != node.name},
        node.master.etcd.data_dir,
        record=f"{STATE}/etcd-member.json",
        first_start="/run/etcd-first-start",
        tls=Tls(f"{ETCD_CA}.crt", f"{ETCD_CLIENT}.crt", f"{ETCD_CLIENT}.key"),
        ports=Ports(api=node.api_port),
    )


def cluster(node: Node) -> Etcd:
    """The formula's etcd, as this master reaches it."""
    return local_member(node).etcd()


def health(own: LocalMember) -> dict[str, dict[str, Any]]:
    """By the name of each member, and of each master that should be one and is not."""
    rows = {own.name_at(row["peer_url"]) or row["name"]: row for row in own.etcd().health()}
    absent = {"healthy": False, "leader": False, "learner": False, "version": None, "alarms": [_NO_MEMBER]}
    return {**{name: dict(absent) for name in (own.name, *own.others)}, **rows}


def faults(members: dict[str, dict[str, Any]]) -> list[str]:
    sick = {name: row["alarms"] for name, row in members.items() if not row["healthy"]}
    return [" ".join([f"the etcd member {name} is not healthy", *alarms]) for name, alarms in sick.items()]


def client_flags(node: Node) -> dict[str, Any]:
    """The API server's flags. It uses its own member alone, so a change of members does not restart it."""
    if node.runs_etcd:
        files = (f"{ETCD_CA}.crt", f"{ETCD_CLIENT}.crt", f"{ETCD_CLIENT}.key")
        servers = [url("127.0.0.1", Ports().client)]
    else:
        etcd = node.master.etcd
        tls = node.conventions.etcd_uses_tls if etcd.ssl.enabled is None else etcd.ssl.enabled
        port = etcd.port or node.conventions.etcd_client_port
        members = [(member.host, member.port or port) for member in etcd.members] or [
            (node.api_address, port)
        ]
        servers = sorted(f"{'https' if tls else 'http'}://{endpoint(*member)}" for member in members)
        if not tls:
            return {"etcd-servers": servers}
        files = (etcd.ssl.ca_file, etcd.ssl.cert_file, etcd.ssl.key_file)
    return {"etcd-servers": servers, **dict(zip(("etcd-cafile", "etcd-certfile", "etcd-keyfile"), files))}


def check(node: Node) -> None:
    """Adds to the node's findings what would cost etcd its data."""
    if not node.runs_etcd:
        return
    etcd, error = node.master.etcd, node.findings.error
    for flag in filter(_MEMBERSHIP_FLAGS.fullmatch, etcd.daemon_opts):
        error(f"master:etcd:daemon_opts:{flag}", "would upset the membership that the formula manages")
    has_data = node.facts.exists(f"{etcd.data_dir}/member/wal")
    fault = version_fault(node.etcd_running, node.etcd_version)
    if fault:
        error("master:etcd:version", fault)
    former = re.search('"data_dir": "(.*?)"', node.facts.read(local_member(node).record) or "")
    if former and not has_data and node.facts.exists(f"{former[1]}/member/wal"):
        error("master:etcd:data_dir", f"has no data; stop etcd and move {former[1]}/member there first")


def version_fault(running: str | None, wanted: str) -> str | None:
    """Why a member with the data of one release may not start the other."""
    new = releases.numbers(wanted)
    if len(new) < 3:
        return f"must name a patch release, such as {wanted}.5"
    if new < releases.numbers(_OLDEST):
        return f"must be {_OLDEST} or later, or no snapshot could be restored safely"
    old = releases.numbers(running or wanted)
    if new[:2] == old[:2]:
        return None
    if new < old:
        return f"would downgrade etcd from {running}, whose data {wanted} cannot read"
    stone = _STEPPING_STONES.get((old[0], old[1]))
    if stone and old < releases.numbers(stone):
        return f"cannot follow {running}; bring every master to {stone} or a later {old[0]}.{old[1]} first"
    if new[:2] != (old[0], old[1] + 1):
        return f"skips a minor release: etcd runs {running}; go to {old[0]}.{old[1] + 1} first"
    return None

"""Decides the unit of the etcd member that the formula runs, and the API server's flags for any etcd."""

from __future__ import annotations

import re
from typing import Any

from _k8s_formula.base import units
from _k8s_formula.base.pki_paths import ETCD_CA, ETCD_CLIENT, ETCD_MEMBER
from _k8s_formula.core import releases
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import File, Part, Unit, join
from _k8s_formula.core.paths import STATE
from _k8s_formula.core.templates import Files
from _k8s_formula.etcd.client import Etcd, Tls
from _k8s_formula.etcd.membership import LocalMember, Ports, url
from _k8s_formula.pillar.node import Node
from _k8s_formula.pillar.program_options import files_read

PROGRAMS = "/usr/local/bin"
_CLAIM_SOCKET = "/etc/systemd/system/etcd-claim.socket"
_CLAIM_SERVICE = "/etc/systemd/system/etcd-claim@.service"
# This socket shows the other masters that an etcd cluster exists, even while etcd is stopped.
CLAIM = Unit("etcd-claim.socket", [_CLAIM_SOCKET, _CLAIM_SERVICE])
_METRICS = "http://127.0.0.1:2381"
_NO_MEMBER = "(a listed master, but no member)"
OLDEST = "3.5.10"  # the first release that can raise the revision when it restores a snapshot
# For a minor release, the patch release that etcd must run before it is upgraded to the next minor release.
_REQUIRED_PATCHES = {(3, 5): "3.5.26", (3, 6): "3.6.11"}
NEWEST_PATCHES = ("3.5.33", "3.6.14")  # A walk passes a minor release of etcd at these.
_MEMBERSHIP_FLAGS = re.compile(
    "name|data-dir|wal-dir|config-file|force-new-cluster|enable-grpc-gateway"
    "|initial-(cluster.*|advertise-peer-urls)|discovery.*"
)


def part(node: Node, files: Files) -> Part:
    """Return etcd's files and unit. They name no other master, so a change of members restarts nothing."""
    if not node.runs_etcd:
        return Part()
    member, opts = local_member(node), node.master.etcd.daemon_opts
    daemon = units.daemon(
        files,
        "etcd",
        "etcd for Kubernetes",
        f"{PROGRAMS}/etcd",
        flags=units.overridden(flags(member, ETCD_MEMBER), opts),
        config=units.given(node.master.etcd.files),
        reads=[f"{ETCD_CA}.crt"],  # etcd rereads its own certificate for each connection
        named=files_read(opts),
        service=[
            *(("Environment", f"{name}={value}") for name, value in environment(member).items()),
            ("EnvironmentFile", f"-{member.first_start}"),
        ],
        ready=None if "listen-metrics-urls" in opts else f"{_METRICS}/health?exclude=NOSPACE",
    )
    address = endpoint(member.address, member.ports.claim)
    claim_files = [
        File(_CLAIM_SOCKET, files.render("etcd/claim.socket.jinja", address=address)),
        File(_CLAIM_SERVICE, files.render("etcd/claim.service.jinja")),
    ]
    return join(daemon, units.protected("etcd"), Part(files=claim_files))


def flags(member: LocalMember, certificate: str) -> dict[str, Any]:
    """Return etcd's flags. `certificate` is the path of the member's certificate, without the extension."""
    tls = {
        "cert-file": f"{certificate}.crt",
        "key-file": f"{certificate}.key",
        "trusted-ca-file": member.tls.ca,
        "client-cert-auth": True,
    }
    return {
        "name": member.name,
        "data-dir": member.data_dir,
        "listen-client-urls": sorted({url("127.0.0.1", member.ports.client), member.client_url}),
        "advertise-client-urls": member.client_url,
        "listen-peer-urls": member.peer_url,
        "initial-advertise-peer-urls": member.peer_url,
        "listen-metrics-urls": _METRICS,
        **tls,
        **{f"peer-{flag}": value for flag, value in tls.items()},
    }


def environment(member: LocalMember) -> dict[str, str]:
    """Return the variables that keep a member without data from starting a new, empty cluster.

    etcd ignores them if it has data. Otherwise it looks for a cluster to join, finds none, and exits.
    """
    return {
        "ETCD_INITIAL_CLUSTER_STATE": "existing",
        "ETCD_INITIAL_CLUSTER": f"{member.name}={member.peer_url}",
    }


def local_member(node: Node) -> LocalMember:
    """Return the description of this master's etcd member."""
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
    """Return a client with which this master reaches the etcd that the formula runs."""
    return local_member(node).etcd()


def health(member: LocalMember) -> dict[str, dict[str, Any]]:
    """Return the health of each member by name. A master that is not a member counts as unhealthy."""
    rows = {member.name_at(row["peer_url"]) or row["name"]: row for row in member.etcd().health()}
    absent = {"healthy": False, "leader": False, "learner": False, "version": None, "alarms": [_NO_MEMBER]}
    return {**{name: dict(absent) for name in (member.name, *member.others)}, **rows}


def faults(members: dict[str, dict[str, Any]]) -> list[str]:
    """Return a message for each unhealthy member in a result of `health`."""
    unhealthy = {name: row["alarms"] for name, row in members.items() if not row["healthy"]}
    return [
        " ".join([f"the etcd member {name} is not healthy", *alarms]) for name, alarms in unhealthy.items()
    ]


def client_flags(node: Node) -> dict[str, Any]:
    """Return the API server's flags for etcd.

    If the formula runs etcd, they name only the local member, so a change of members needs no restart.
    """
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
    """Report the settings that could make etcd lose its data."""
    copy_to = node.master.backup.copy_to
    if copy_to and not node.runs_etcd:
        node.findings.warn(
            "master:backup:copy_to", "has no effect, because the formula does not run this etcd"
        )
    elif copy_to and not copy_to.remote.get("type"):
        node.findings.error(
            "master:backup:copy_to:remote:type", "is required; name a backend of rclone, such as s3"
        )
    if not node.runs_etcd:
        return
    etcd, error = node.master.etcd, node.findings.error
    for flag in filter(_MEMBERSHIP_FLAGS.fullmatch, etcd.daemon_opts):
        error(
            f"master:etcd:daemon_opts:{flag}",
            "would interfere with the etcd membership, which the formula manages; remove it",
        )
    has_data = node.facts.exists(f"{etcd.data_dir}/member/wal")
    fault = version_fault(node.etcd_running, node.etcd_version)
    if fault:
        error("master:etcd:version", fault)
    former = re.search('"data_dir": "(.*?)"', node.facts.read(local_member(node).record) or "")
    if former and not has_data and node.facts.exists(f"{former[1]}/member/wal"):
        error("master:etcd:data_dir", f"has no data; stop etcd and move {former[1]}/member there first")


def version_fault(running: str | None, wanted: str) -> str | None:
    """Return why a member that runs one release of etcd may not change to another, or None if it may."""
    new = releases.numbers(wanted)
    if len(new) < 3:
        return f"must name a patch release, such as {wanted}.5"
    if new < releases.numbers(OLDEST):
        return f"must be {OLDEST} or later, or no snapshot could be restored safely"
    old = releases.numbers(running or wanted)
    if new[:2] == old[:2]:
        return None
    if new < old:
        return f"would downgrade etcd from {running}, whose data {wanted} cannot read"
    patch = _required_patch(running or wanted)
    if patch and old < releases.numbers(patch):
        return f"cannot follow {running}; bring every master to {patch} or a later {old[0]}.{old[1]} first"
    if new[:2] != (old[0], old[1] + 1):
        return f"skips a minor release: etcd runs {running}; go to {old[0]}.{old[1] + 1} first"
    return None


def way(running: str, wanted: str) -> list[str]:
    """Return the releases that a member must run in turn to get to `wanted`, which is the last of them."""
    passed = [running]
    for patch in NEWEST_PATCHES:
        is_between = releases.numbers(passed[-1]) < releases.numbers(patch) < releases.numbers(wanted)
        is_needed = version_fault(passed[-1], wanted) and (
            releases.numbers(patch)[:2] != releases.numbers(passed[-1])[:2]
            or releases.numbers(passed[-1]) < releases.numbers(_required_patch(patch))
        )
        if is_between and is_needed:
            passed.append(patch)
    return [] if running == wanted else [*passed[1:], wanted]


def _required_patch(version: str) -> str:
    major, minor = releases.numbers(version)[:2]
    return _REQUIRED_PATCHES.get((major, minor), "")

"""Decides the unit of the etcd member that the formula runs, and the API server's flags for any etcd."""

from __future__ import annotations

import re
from typing import Any, Mapping

from _k8s_formula.core import durations, formats, records, releases
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import File, Part, Unit, join
from _k8s_formula.core.paths import ETCD_MEMBER_RECORD, MAINTENANCE
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials.pki_paths import ETCD_CA, ETCD_CLIENT, ETCD_MEMBER
from _k8s_formula.etcd.client import Etcd, Tls
from _k8s_formula.etcd.membership import LocalMember, Ports, recorded_history, url
from _k8s_formula.pillar.node import ETCD_METRICS_PORT, Node
from _k8s_formula.pillar.program_options import files_read
from _k8s_formula.pillar.schema.etcd import BACKUP
from _k8s_formula.units import unit_files

PROGRAMS = "/usr/local/bin"
_CLAIM_SOCKET = "/etc/systemd/system/etcd-claim.socket"
_CLAIM_SERVICE = "/etc/systemd/system/etcd-claim@.service"
# This socket shows the other masters that an etcd cluster exists, even while etcd is stopped.
CLAIM = Unit("etcd-claim.socket", [_CLAIM_SOCKET, _CLAIM_SERVICE])
CORRUPTION_CHECKS = "/etc/systemd/system/etcd.service.d/50-corruption-checks.conf"
_CLIENT_TLS = Tls(f"{ETCD_CA}.crt", f"{ETCD_CLIENT}.crt", f"{ETCD_CLIENT}.key")
_METRICS = f"http://127.0.0.1:{ETCD_METRICS_PORT}"
_NO_MEMBER = "(the pillar lists this master, but etcd does not; apply the formula to it)"
OLDEST = "3.5.10"  # the first release that can raise the revision when it restores a snapshot
# For a minor release, the patch release that etcd must run before it is upgraded to the next minor release.
_REQUIRED_PATCHES: dict[tuple[int, ...], str] = {(3, 5): "3.5.26", (3, 6): "3.6.11"}
NEWEST_PATCHES = ("3.5.33", "3.6.14")  # An upgrade across several releases stops at these.
_MEMBERSHIP_FLAGS = re.compile(
    "name|data-dir|wal-dir|config-file|force-new-cluster|enable-grpc-gateway"
    "|initial-(cluster.*|advertise-peer-urls)|discovery.*"
)


def part(node: Node, files: Files) -> Part:
    """Return etcd's files and unit. They name no other master, so a change of members restarts nothing."""
    if not node.runs_etcd:
        return Part()
    member, opts = local_member(node), node.master.etcd.daemon_opts
    metrics = sorted({_METRICS, f"http://{endpoint(node.metrics_address, ETCD_METRICS_PORT)}"})
    daemon = unit_files.daemon(
        files,
        "etcd",
        "etcd for Kubernetes",
        f"{PROGRAMS}/etcd",
        flags=unit_files.overridden({**flags(member, ETCD_MEMBER), "listen-metrics-urls": metrics}, opts),
        config=unit_files.given(node.master.etcd.files),
        reads=[f"{ETCD_CA}.crt"],  # etcd rereads its own certificate for each connection
        named=[*files_read(opts), CORRUPTION_CHECKS],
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
    # In a drop-in, these reach the member of an older formula at its next restart, and cause none.
    variables = corruption_checks(node.etcd_version, opts)
    lines = "".join(f"Environment={name}={value}\n" for name, value in variables.items())
    checks = File(CORRUPTION_CHECKS, f"{formats.HEADER}[Service]\n{lines}")
    return join(daemon, unit_files.protected("etcd"), Part(files=[*claim_files, checks]))


def corruption_checks(version: str, opts: Mapping[str, Any]) -> dict[str, str]:
    """Return the variables with which a member compares its data with the others', at its start and hourly.

    etcd refuses a variable beside a flag for the same setting, so the pillar's flags replace them.
    """
    at_start, hourly = "experimental-initial-corrupt-check", "experimental-corrupt-check-time"
    if releases.numbers(version) < (3, 6):
        wanted = {at_start: "true", hourly: "1h"}
    else:
        later = {
            at_start: ("feature-gates", "InitialCorruptCheck=true"),
            hourly: ("corrupt-check-time", "1h"),
        }
        wanted = dict(setting for former, setting in later.items() if former not in opts)
    return {f"ETCD_{flag.upper().replace('-', '_')}": wanted[flag] for flag in wanted if flag not in opts}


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
        record=ETCD_MEMBER_RECORD,
        first_start="/run/etcd-first-start",
        tls=_CLIENT_TLS,
        ports=Ports(api=node.api_port),
    )


def cluster(node: Node) -> Etcd:
    """Return a client with which this master reaches the etcd that the formula runs."""
    return local_member(node).etcd()


def history(node: Node) -> str | None:
    """Return the etcd cluster ID of this master's data, in hexadecimal as etcd's tools print it."""
    recorded = recorded_history(local_member(node)) if node.runs_etcd else None
    return f"{int(recorded):x}" if recorded else None


def lacks_data(node: Node) -> bool:
    """Return whether this is a master whose etcd has no data. It is of no use to wait for its API server."""
    return node.runs_etcd and not node.facts.exists(f"{node.master.etcd.data_dir}/member/wal")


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
        files = _CLIENT_TLS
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
        files = Tls(etcd.ssl.ca_file, etcd.ssl.cert_file, etcd.ssl.key_file)
    return {"etcd-servers": servers, **dict(zip(("etcd-cafile", "etcd-certfile", "etcd-keyfile"), files))}


def check(node: Node) -> None:
    """Report the settings that could make etcd lose its data."""
    _check_copies(node)
    if not node.runs_etcd:
        return
    for key, cause in vanished_backups(node):
        node.findings.error(key, cause)
    etcd, error = node.master.etcd, node.findings.error
    for flag in filter(_MEMBERSHIP_FLAGS.fullmatch, etcd.daemon_opts):
        error(
            f"master:etcd:daemon_opts:{flag}",
            "would interfere with the etcd membership, which the formula manages; remove it",
        )
    fault = version_fault(None if node.goes_back else node.etcd_running, node.etcd_version)
    if fault:
        error("master:etcd:version", fault)
    former = (records.parse(node.facts.read(ETCD_MEMBER_RECORD)) or {}).get("data_dir")
    if former and lacks_data(node) and node.facts.exists(f"{former}/member/wal"):
        error("master:etcd:data_dir", f"has no data; stop etcd and move {former}/member there first")


def _check_copies(node: Node) -> None:
    key, copy_to = "master:backup:copy_to", node.master.backup.copy_to
    if not copy_to or not copy_to.enabled:
        return
    for name in ("path", "password"):
        if not copy_to[name] and not node.findings.has_error(f"{key}:{name}"):
            node.findings.error(f"{key}:{name}", "is required")
    if not node.runs_etcd:
        node.findings.warn(key, "has no effect, because the formula does not run this etcd")
    elif not copy_to.remote.get("type"):
        node.findings.error(f"{key}:remote:type", "is required; name a backend of rclone, such as s3")


def vanished_backups(node: Node) -> list[tuple[str, str]]:
    """Return the key and a message for backup settings that the master runs with and the pillar has lost."""
    applied = None if node.facts.noservices else records.parse(node.facts.read(MAINTENANCE))
    backup, defaults = node.master.backup, BACKUP.read(None, "", node.findings)
    if not applied or not node.master.pruning.brake:
        return []
    lost = "has vanished from the pillar, so nothing is changed; put it back or, to"
    if applied.get("copies") and not backup.copy_to:
        return [("master:backup:copy_to", f"{lost} end the copies, set its key enabled to false")]
    before = applied.get("backups") or {}
    usual = {**defaults, "interval": durations.seconds(defaults.interval)}
    if not backup.given and any(before[key] != usual[key] for key in before.keys() & usual.keys()):
        return [("master:backup", f"{lost} go back to the defaults, set its key enabled to true")]
    return []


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
    patch = _REQUIRED_PATCHES.get(old[:2])
    if patch and old < releases.numbers(patch):
        return f"cannot follow {running}; bring every master to {patch} or a later {old[0]}.{old[1]} first"
    if new[:2] != (old[0], old[1] + 1):
        return f"skips a minor release: etcd runs {running}; go to {old[0]}.{old[1] + 1} first"
    return None


def way(running: str, wanted: str) -> list[str]:
    """Return the releases that a member must run in turn to get to `wanted`, which is the last of them."""
    passed = [running]
    for patch in NEWEST_PATCHES:
        last, stop = releases.numbers(passed[-1]), releases.numbers(patch)
        is_needed = version_fault(passed[-1], wanted) and (
            stop[:2] != last[:2] or last < releases.numbers(_REQUIRED_PATCHES.get(stop[:2], ""))
        )
        if last < stop < releases.numbers(wanted) and is_needed:
            passed.append(patch)
    return [] if running == wanted else [*passed[1:], wanted]

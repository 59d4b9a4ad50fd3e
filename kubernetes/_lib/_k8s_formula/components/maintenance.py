"""Decides the systemd timer that renews a master's certificates and takes its etcd snapshots."""

from __future__ import annotations

from _k8s_formula.core import durations, formats, kubeconfigs, paths
from _k8s_formula.core.parts import File, Link, Part, Unit
from _k8s_formula.core.paths import CONFIG
from _k8s_formula.core.templates import Files
from _k8s_formula.credentials import pki_paths, secrets_bundle, trust
from _k8s_formula.downloads import proxy
from _k8s_formula.etcd import etcd_unit
from _k8s_formula.etcd.copies import Place
from _k8s_formula.etcd.snapshots import Backups
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import unit_files

_UNIT = "kube-maintenance"
_LAUNCHER = f"{paths.LIBRARY}/upkeep/k8s_upkeep.py"
_COPIES = f"{CONFIG}/backup-copies.json"
_BOOT_CHECK = "kube-history-check.service"
_PERIODS = (3600, 600, 60)  # seconds


def part(node: Node, files: Files) -> Part:
    """Return the timer, its service and its program, if this master has certificates or an etcd."""
    certificates = trust.part(node, files).certificates
    backs_up = node.runs_etcd and node.master.backup.enabled
    if not certificates and not node.runs_etcd:
        return Part()
    place = copy_place(node)
    secret = [File(_COPIES, formats.as_json(place._asdict()), secret=True)] if place else []
    config = unit_files.json_file(
        paths.MAINTENANCE,
        {
            "certificates": [certificate._asdict() for certificate in certificates],
            "kubeconfig": kubeconfigs.EXPORTED,
            "admin": f"{pki_paths.EXPORTED_ADMIN}.crt",
            "backups": backups(node)._asdict() if backs_up else None,
            "etcd": backups(node)._asdict() if node.runs_etcd else None,
            "copies": _COPIES if place else None,
            # The other members come from etcd itself, so that a pillar which has lost them changes nothing.
            "member": etcd_unit.local_member(node)._replace(others={})._asdict() if node.runs_etcd else None,
            "patience": 60,  # how many seconds to wait for etcd to have a quorum
        },
    )
    command = unit_files.python_command(node, _LAUNCHER, config)
    program = unit_files.program_files("maintenance", _LAUNCHER)
    timer_files = [
        File(f"/etc/systemd/system/{_UNIT}.{kind}", files.render(f"maintenance/{kind}.jinja", **values))
        for kind, values in (("service", {"command": command}), ("timer", {"calendar": calendar(node)}))
    ]
    boot_check = File(
        f"/etc/systemd/system/{_BOOT_CHECK}",
        files.render("etcd/history.service.jinja", command=f"{command} boot"),
        bulk=True,
    )
    # It is enabled by a link, because a run must not start it.
    at_boot = Link(f"/etc/systemd/system/multi-user.target.wants/{_BOOT_CHECK}", boot_check.path)
    return Part(
        files=[*program, config, *secret, *timer_files, *[boot_check] * node.runs_etcd],
        links=[at_boot] * node.runs_etcd,
        units=[Unit(f"{_UNIT}.timer", [file.path for file in timer_files])],
    )


def backups(node: Node) -> Backups:
    """Return the settings for this master's etcd snapshots."""
    backup, local = node.master.backup, etcd_unit.local_member(node)
    interval = durations.seconds(backup.interval)
    keys = encryption_key_names(node)
    return Backups(
        backup.directory,
        backup.keep,
        interval,
        etcd_unit.PROGRAMS,
        local.client_url,
        local.tls,
        keys,
        backup.keep_daily,
    )


def copy_place(node: Node) -> Place | None:
    """Return where this master copies its snapshots to, if it does."""
    given = node.master.backup.copy_to
    if not (given and given.enabled and given.path and given.password and node.runs_etcd):
        return None
    remote = {name.replace("-", "_"): value for name, value in given.remote.items()}
    return Place(
        remote,
        given.path,
        given.password,
        given.keep,
        node.name,
        proxy.environment(node),
        given.metrics_file,
        node.master.backup.keep_daily,
        secrets_bundle.is_kept(node),
    )


def encryption_key_names(node: Node) -> list[str] | None:
    """Return the names of the keys that the API server decrypts with, or None if the site configures them."""
    if any(flag.endswith("encryption-provider-config") for flag in node.master.apiserver.daemon_opts):
        return None
    return [key.name for key in secrets_bundle.encryption_keys(node)]


def calendar(node: Node) -> str:
    """Return the timer's OnCalendar value.

    The timer fires at least twice in the last third of a certificate's lifetime, when renewal is due. The
    masters' times are spread evenly over the period, so that they do not restart their programs together.
    """
    lifetime = durations.seconds(node.master.certificates.lifetime)
    longest = min(lifetime / 6, durations.seconds(node.master.backup.interval))
    period = next((period for period in _PERIODS if period <= longest), _PERIODS[-1])
    minute, second = divmod(period * list(node.masters).index(node.name) // len(node.masters), 60)
    repeat = "" if period == 3600 else f"/{period // 60}"
    return f"*:{minute:02}{repeat}:{second:02} UTC"

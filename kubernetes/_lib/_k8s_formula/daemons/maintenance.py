"""The program that kube-maintenance.timer starts. It renews certificates, and looks after etcd.

It runs without Salt, and renewal works while the API server is down. With the argument `boot`, it only checks
that the other masters have not been restored without this one.
"""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path
from typing import Any, Iterator, TypedDict

from _k8s_formula.core import waiting
from _k8s_formula.core.errors import FormulaError
from _k8s_formula.core.parts import Certificate
from _k8s_formula.daemons import renewal
from _k8s_formula.etcd import copies, defragmentation, history, membership, restore, snapshots
from _k8s_formula.etcd.client import Etcd, Tls
from _k8s_formula.etcd.snapshots import Backups

_BOOT_SECONDS = 30  # how long a master that boots waits to hear from the other members


class MaintenanceConfig(TypedDict):
    """The contents of /etc/kubernetes/maintenance.json."""

    certificates: list[dict[str, Any]]  # the fields of each Certificate
    kubeconfig: str  # the administrator's self-contained kubeconfig
    admin: str  # the certificate that is embedded in that kubeconfig
    backups: dict[str, Any] | None  # the fields of Backups, or None if backups are disabled
    etcd: dict[str, Any] | None  # the same, even if backups are disabled
    copies: str | None  # the file with the fields of copies.Place
    member: dict[str, Any] | None  # the fields of LocalMember
    patience: float  # how many seconds to wait for etcd to have a quorum


def _renew(config: MaintenanceConfig) -> Iterator[str]:
    certificates = [Certificate(**fields) for fields in config["certificates"]]
    if certificates:
        yield from renewal.renew(certificates)
        yield from renewal.embed(config["kubeconfig"], config["admin"])
        yield from renewal.restart_readers([f"{item.base}.crt" for item in certificates])


def _back_up(config: MaintenanceConfig) -> Iterator[str]:
    backups = Backups(**config["backups"]) if config["backups"] else None
    if backups and snapshots.is_due(backups, time.time()):
        # The timer makes up for a missed run at boot, when etcd may still be starting.
        waiting.until(Etcd([backups.url], Tls(*backups.tls)).has_quorum, config["patience"], pause=2)
        yield "took and verified {path}: {keys} keys at revision {revision}".format(**snapshots.take(backups))


def _copy(config: MaintenanceConfig) -> Iterator[str]:
    path, etcd = config.get("copies"), config.get("etcd")
    if path and etcd:
        place = copies.Place(**json.loads(Path(path).read_text()))
        yield from (f"copied {name} to {place.path}" for name in copies.send(place, etcd["directory"]))


def _defragment(config: MaintenanceConfig) -> Iterator[str]:
    settings = config.get("etcd")
    own = Etcd([settings["url"]], Tls(*settings["tls"])) if settings else None
    if own and own.has_quorum() and (freed := defragmentation.run_if_due(own)):
        yield f"defragmented etcd, which freed {freed >> 20} MiB"


def run(config: MaintenanceConfig) -> int:
    """Run each job, even if an earlier one fails, and return the exit status."""
    status = 0
    for name, job in (
        ("renewal", _renew),
        ("backup", _back_up),
        ("copy", _copy),
        ("defragmentation", _defragment),
    ):
        try:
            for line in job(config):
                print(line)
        except (OSError, ValueError, FormulaError) as cause:
            print(f"{name} failed: {cause}", file=sys.stderr)
            status = 1
    return status


def main() -> None:
    """Run the maintenance for the configuration file that is named on the command line."""
    config = json.loads(Path(sys.argv[1]).read_text())
    if sys.argv[2:] != ["boot"]:
        sys.exit(run(config))
    local = membership.from_json(config["member"])
    done = history.leave_if_superseded(local, restore.stop_control_plane, patience=_BOOT_SECONDS)
    print(done or "No other master was seen to have restored data that replaces this master's.")

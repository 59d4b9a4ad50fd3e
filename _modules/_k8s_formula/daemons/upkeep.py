"""The program behind kube-maintenance.timer. It needs no Salt, and renewal needs no API."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path
from typing import Any, Iterator

from _k8s_formula.core.parts import Certificate
from _k8s_formula.daemons import renewal as daemons_renewal
from _k8s_formula.etcd import snapshots
from _k8s_formula.etcd.client import Etcd, EtcdError, Tls
from _k8s_formula.etcd.snapshots import Backups
from _k8s_formula.host.systemd import UnitError


def renewal(config: Any) -> Iterator[str]:
    certificates = [Certificate(**fields) for fields in config["certificates"]]
    if certificates:
        yield from daemons_renewal.renew(certificates)
        yield from daemons_renewal.embed(config["kubeconfig"], config["admin"])
        yield from daemons_renewal.restart_readers([f"{item.base}.crt" for item in certificates])


def backup(config: Any) -> Iterator[str]:
    backups = config["backups"] and Backups(**config["backups"])
    if backups and snapshots.is_due(backups, time.time()):
        etcd, deadline = Etcd([backups.url], Tls(*backups.tls)), time.monotonic() + config["patience"]
        while time.monotonic() < deadline and not etcd.has_quorum():  # a missed turn comes at boot
            time.sleep(2)
        yield "proved {path}: {keys} keys at revision {revision}".format(**snapshots.take(backups))


def run(config: Any) -> int:
    """The exit status. One job's failure does not keep the other from its turn."""
    status = 0
    for job in (renewal, backup):
        try:
            for line in job(config):
                print(line)
        except (OSError, ValueError, EtcdError, UnitError) as cause:
            print(f"{job.__name__} failed: {cause}", file=sys.stderr)
            status = 1
    return status


def main() -> None:
    sys.exit(run(json.loads(Path(sys.argv[1]).read_text())))

"""Between Salt runs, stops a kubelet that meets another cluster, and a master that has missed a restore."""

from __future__ import annotations

import logging
import os
from pathlib import Path

from _k8s_formula.api import identity
from _k8s_formula.api.backoff import jittered
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import disk, programs, records
from _k8s_formula.core.paths import ETCD_MEMBER_RECORD, KUBELET_HELD, MAINTENANCE
from _k8s_formula.etcd import history, membership, restore
from _k8s_formula.units import systemd

log = logging.getLogger(__name__)

_IDENTITY_SECONDS = 30
_HISTORY_SECONDS = 10


def check_identity(client: Client, node: str) -> None:
    """Record the node's cluster, and keep the kubelet stopped while the API is that of another.

    A kubelet stops every pod that its API server does not list. The pods outlive a stopped kubelet.
    """
    own, served = identity.recorded(), identity.served(client).cluster
    # A master's cluster is whichever its own etcd holds, which a restore may change.
    if own != served and (not own or os.path.exists(ETCD_MEMBER_RECORD)):
        identity.record(own := served)
    if own == served:
        if os.path.exists(KUBELET_HELD):
            Path(KUBELET_HELD).unlink(missing_ok=True)
            programs.run("systemctl", "start", "kubelet")
        return
    if not os.path.exists(KUBELET_HELD):
        reason = f"{node} belongs to the cluster {own}, but its API server now serves the cluster {served}"
        disk.write(KUBELET_HELD, reason)
        systemd.stop("kubelet")
        systemd.reload()  # An update of the formula adds the unit's condition without a reload.
        log.error("%s, so the kubelet is stopped", reason)
    systemd.stop("kubelet")
    identity.report_stranger(client, node, str(own))


def identity_step(client: Client, node: str) -> float:
    """Check the identity, and return the seconds until the next check.

    Another cluster can appear only after an outage, so the checks are frequent while the API is down.
    """
    try:
        check_identity(client, node)
    except ApiError as error:
        return jittered(5 if error.status == 403 and not identity.recorded() else 0.8)
    return 5 if os.path.exists(KUBELET_HELD) else _IDENTITY_SECONDS


def history_step() -> float:
    """Check the history of a master whose etcd listens, and return the seconds until the next check."""
    if config := records.load(MAINTENANCE, member=dict):
        local = membership.from_json(config["member"])
        is_listening = membership.listens(local.address, local.ports.client)
        if is_listening and (done := history.leave_if_superseded(local, restore.stop_control_plane)):
            log.error("%s", done)
    return _HISTORY_SECONDS

"""The work behind the k8s_member states, which stand before and after the start of etcd."""

from __future__ import annotations

import os
import pwd
import stat
import subprocess
from typing import Any, Callable, Sequence

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.base import etcd_unit
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.parts import Unit
from _k8s_formula.etcd import membership
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.etcd.membership import LocalMember
from _k8s_formula.host import systemd
from _k8s_formula.host.systemd import UnitError

_USER = "etcd"


class _Systemd:
    """The k8s_etcd_member.Machine of a real master."""

    def claim(self) -> None:
        systemd.run(etcd_unit.CLAIM, systemd.changes(etcd_unit.CLAIM))

    def release(self) -> None:
        systemd.retire(etcd_unit.CLAIM.name)

    def stop_etcd(self) -> None:
        systemd.stop("etcd")


@minion.state
def admitted(pending: Sequence[str], test: bool) -> dict[str, Any]:
    def work(local: LocalMember, changes: dict[str, str]) -> str:
        changes.update(_private_directory(local.data_dir, test))
        claim = systemd.changes(etcd_unit.CLAIM, pending)
        how = membership.admit(local, _Systemd(), test)
        if claim:
            changes[etcd_unit.CLAIM.name] = "listening"
        if claim and not (test or how):
            _Systemd().claim()
        if how:
            changes["member"] = "admitted"
        return f"{local.name} {how or 'has its data'}."

    return _state(work, test)


@minion.state
def voting(test: bool) -> dict[str, Any]:
    def work(local: LocalMember, changes: dict[str, str]) -> str:
        if not membership.is_settled(local):
            if not test:
                started = Unit("etcd", ready=f"tcp://{endpoint(local.address, local.ports.peer)}")
                systemd.wait_until_ready([started], 60)
                membership.settle(local)
            changes["member"] = f"votes at {local.peer_url}"
        return f"{local.name} is a voting member."

    return _state(work, test)


def _state(work: Callable[[LocalMember, dict[str, str]], str], test: bool) -> dict[str, Any]:
    node = minion.valid_node()
    changes: dict[str, str] = {}
    try:
        comment = (
            work(etcd_unit.local_member(node), changes) if node.runs_etcd else "Something else runs etcd."
        )
    except (OSError, subprocess.CalledProcessError, EtcdError, UnitError) as cause:
        return {"changes": changes, "result": False, "comment": str(cause)}
    return {"changes": changes, "result": None if test and changes else True, "comment": comment}


def _private_directory(path: str, test: bool) -> dict[str, str]:
    user = _user()
    found = os.stat(path) if os.path.exists(path) else None
    if user and found and (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (*user, 0o700):
        return {}
    if not test:
        if not user:
            options = ["--system", "--user-group", "--no-create-home", "--shell", "/usr/sbin/nologin"]
            subprocess.run(["/usr/sbin/useradd", *options, _USER], check=True)
        os.makedirs(path, 0o700, exist_ok=True)
        os.chmod(path, 0o700)
        os.chown(path, *pwd.getpwnam(_USER)[2:4])
    return {path: f"mode 0700, owned by {_USER}"}


def _user() -> tuple[int, int] | None:
    try:
        entry = pwd.getpwnam(_USER)
    except KeyError:
        return None
    return entry.pw_uid, entry.pw_gid

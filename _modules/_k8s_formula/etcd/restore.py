"""Brings a snapshot back as a cluster of one, on the master that holds it. The others then join that."""

from __future__ import annotations

import os
import shutil
import time
from typing import Any, Collection

from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import membership, snapshots
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.etcd.membership import LocalMember

# The revision must pass any that a client has seen, even if the same snapshot was restored before. No etcd
# takes this many writes in a second, so a revision made from the time does.
_REVISIONS_A_SECOND = 100_000
_LEAST_BUMP = 1_000_000_000


def inspect(local: LocalMember, snapshot: str, encryption_keys: Collection[str]) -> None:
    """Refuses a snapshot that cannot serve. It only reads."""
    if not os.path.isfile(snapshot):
        raise Refused(f"{snapshot} is no file on {local.name}")
    proof = snapshots.proof_of(snapshot)
    if proof and snapshots.sha256(snapshot) != proof["sha256"]:
        raise Refused(f"{snapshot} is truncated or damaged: its hash is not the one in {snapshot}.json")
    if not proof and not snapshots.ends_in_its_hash(snapshot):
        raise Refused(
            f"{snapshot} is truncated or damaged: it does not end in its own hash, as a snapshot does"
        )
    missing = [name for name in (proof["encryption_keys"] if proof else ()) if name not in encryption_keys]
    if missing:
        raise Refused(
            f"Secrets in {snapshot} may be encrypted with {', '.join(missing)}; "
            "first put that back at the end of kubernetes:secrets:masters:encryption_keys"
        )


def require_stopped(local: LocalMember, but: Collection[str] = ()) -> None:
    """A member that is left running would go on serving the old cluster."""
    for name, address in {local.name: local.address, **local.others}.items():
        if name not in but and membership.listens(address, local.ports.peer):
            raise Refused(f"The old etcd still runs on {name}; stop it there, or put {name} in the target")


def stage(
    local: LocalMember, programs: str, snapshot: str, encryption_keys: Collection[str]
) -> dict[str, Any]:
    """Build the new data beside the old, which is not touched."""
    inspect(local, snapshot, encryption_keys)
    os.makedirs(local.data_dir, 0o700, exist_ok=True)
    draft = f"{_staged(local)}.partial"
    for folder in (draft, _staged(local)):
        shutil.rmtree(folder, ignore_errors=True)
    try:
        found = snapshots.restore(programs, snapshot, draft)
        shutil.rmtree(draft)
        bump = max(_LEAST_BUMP, int(time.time() * _REVISIONS_A_SECOND) - found["revision"])
        snapshots.restore(
            programs,
            snapshot,
            draft,
            f"--name={local.name}",
            f"--initial-cluster={local.name}={local.peer_url}",
            f"--initial-advertise-peer-urls={local.peer_url}",
            f"--initial-cluster-token={membership.new_token()}",
            f"--bump-revision={bump}",
            "--mark-compacted",  # so that every watcher lists again
        )
        os.rename(draft, _staged(local))
    except EtcdError as cause:
        raise Refused(f"{snapshot} cannot be restored; is it truncated? {cause}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return {"snapshot": snapshot, **found, "new revision": found["revision"] + bump}


def vacate(local: LocalMember) -> str | None:
    """Move a stopped member's data out of the way, and say where to."""
    membership.unsettle(local)
    return membership.set_aside(local.data_dir) if os.path.exists(f"{local.data_dir}/member") else None


def install(local: LocalMember) -> None:
    """Put the staged data in the place that `vacate` cleared."""
    if not membership.has_data(_staged(local)):
        raise Refused(f"No snapshot is staged on {local.name}")
    require_stopped(local)
    vacate(local)
    os.rename(f"{_staged(local)}/member", f"{local.data_dir}/member")
    os.rmdir(_staged(local))


def _staged(local: LocalMember) -> str:
    return f"{local.data_dir}/restored"

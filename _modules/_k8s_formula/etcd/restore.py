"""Restores a snapshot as a one-member cluster on the master that has the file. The others then join it."""

from __future__ import annotations

import os
import shutil
import time
from typing import Any, Collection

from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import membership, snapshots
from _k8s_formula.etcd.client import EtcdError
from _k8s_formula.etcd.membership import LocalMember

# The new revision must be higher than any that a client has seen, even if the same snapshot was restored
# before. So it is computed from the time, at a rate of writes that no etcd reaches.
_REVISIONS_PER_SECOND = 100_000
_MINIMUM_BUMP = 1_000_000_000


def inspect(local: LocalMember, snapshot: str, encryption_keys: Collection[str]) -> None:
    """Refuse a snapshot that is missing or damaged, or needs a missing encryption key. Change nothing."""
    if not os.path.isfile(snapshot):
        raise Refused(f"{snapshot} is not a file on {local.name}")
    metadata = snapshots.metadata_of(snapshot)
    if metadata and snapshots.sha256(snapshot) != metadata["sha256"]:
        raise Refused(f"{snapshot} is truncated or damaged: its hash is not the one in {snapshot}.json")
    if not metadata and not snapshots.ends_in_its_hash(snapshot):
        raise Refused(
            f"{snapshot} is truncated or damaged: it does not end in its own hash, as a snapshot does"
        )
    missing = [
        name for name in (metadata["encryption_keys"] if metadata else ()) if name not in encryption_keys
    ]
    if missing:
        raise Refused(
            f"Secrets in {snapshot} may be encrypted with {', '.join(missing)}; "
            "first put each of those keys back at the end of kubernetes:secrets:masters:encryption_keys"
        )


def require_stopped(local: LocalMember, but: Collection[str] = ()) -> None:
    """Refuse if etcd runs on a master that is not in `but`, because it would keep serving the old data."""
    for name, address in {local.name: local.address, **local.others}.items():
        if name not in but and membership.listens(address, local.ports.peer):
            raise Refused(f"The old etcd still runs on {name}; stop it there, or put {name} in the target")


def stage(
    local: LocalMember, programs: str, snapshot: str, encryption_keys: Collection[str]
) -> dict[str, Any]:
    """Build the new data from a snapshot beside the old data, which is left as it is."""
    inspect(local, snapshot, encryption_keys)
    os.makedirs(local.data_dir, 0o700, exist_ok=True)
    draft = f"{_staged(local)}.partial"
    for folder in (draft, _staged(local)):
        shutil.rmtree(folder, ignore_errors=True)
    try:
        found = snapshots.restore(programs, snapshot, draft)
        shutil.rmtree(draft)
        bump = max(_MINIMUM_BUMP, int(time.time() * _REVISIONS_PER_SECOND) - found["revision"])
        snapshots.restore(
            programs,
            snapshot,
            draft,
            f"--name={local.name}",
            f"--initial-cluster={local.name}={local.peer_url}",
            f"--initial-advertise-peer-urls={local.peer_url}",
            f"--initial-cluster-token={membership.new_token()}",
            f"--bump-revision={bump}",
            "--mark-compacted",  # This makes every client that watches list its objects again.
        )
        os.rename(draft, _staged(local))
    except EtcdError as cause:
        raise Refused(f"{snapshot} cannot be restored, and may be truncated: {cause}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return {"snapshot": snapshot, **found, "new revision": found["revision"] + bump}


def vacate(local: LocalMember) -> str | None:
    """Move a stopped member's data aside, and return where it went, or None if there was no data."""
    membership.forget_member_id(local)
    return membership.set_aside(local.data_dir) if os.path.exists(f"{local.data_dir}/member") else None


def install(local: LocalMember) -> None:
    """Make the staged data this member's data. Any old data is moved aside."""
    if not membership.has_data(_staged(local)):
        raise Refused(f"No snapshot is staged on {local.name}; run k8s_etcd_admin.restore_stage first")
    require_stopped(local)
    vacate(local)
    os.rename(f"{_staged(local)}/member", f"{local.data_dir}/member")
    os.rmdir(_staged(local))


def _staged(local: LocalMember) -> str:
    return f"{local.data_dir}/restored"

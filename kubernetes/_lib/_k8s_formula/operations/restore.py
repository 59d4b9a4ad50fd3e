"""The steps of k8s.restore that run on a master. k8s_etcd_admin has them as functions."""

from __future__ import annotations

import glob
import os
import time
from pathlib import Path
from typing import Any, Mapping, Sequence

from _k8s_formula.api import identity
from _k8s_formula.components import maintenance
from _k8s_formula.core import disk, records, releases
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import ENCRYPTION, KEPT_BUNDLE, RELEASES
from _k8s_formula.credentials import pki_paths, secrets_bundle
from _k8s_formula.etcd import copies, database, etcd_unit, restore, snapshots
from _k8s_formula.operations.changes import Changes
from _k8s_formula.operations.steps import StepContext
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import systemd


def check_snapshot(context: StepContext, snapshot: str | None, copy: bool, masters: Sequence[str]) -> Changes:
    """Say which snapshot or copy a restore would take, and refuse unless it can go to `masters`."""
    node = context.node
    if not node.runs_etcd:
        raise Refused(f"The formula runs no etcd on {node.name}.")
    if not copy:
        found = f"{node.name}:{_summary(inspect(node, chosen(node, snapshot)))}"
    elif copy_place(node) and node.facts.has_command("rclone"):
        found = _summary(chosen_copy(node, snapshot))
    else:
        found = f"{snapshot or 'the newest copy'}, which is looked up once rclone is installed"
    restore.require_stopped(etcd_unit.local_member(node), but=masters)
    return {"Snapshot to restore": found}


def unpack(context: StepContext, snapshot: str | None, copy: bool) -> Changes:
    """Fetch the snapshot if it is a copy, build the new data from it, and say which one that is."""
    node = context.node
    path = fetch(node, snapshot) if copy else chosen(node, snapshot)
    stage(node, path)
    return {"Snapshot": f"{node.name}:{_summary(snapshots.describe(path))}"}


def stop_control_plane(context: StepContext) -> Changes:
    """Stop this master's control plane, and move its data aside."""
    return {"old data": vacate(context.node)}


def put_in_place(context: StepContext) -> Changes:
    """Make the unpacked snapshot this master's data."""
    install(context.node)
    return {}


def _summary(item: Mapping[str, Any]) -> str:
    details = {
        "taken": "taken {}",
        "cluster": "of the cluster {}",
        "release": "Kubernetes {}",
        "objects": "{} objects",
    }
    return ", ".join(
        [item["path"], *(text.format(item[key]) for key, text in details.items() if item.get(key))]
    )


def chosen(node: Node, name: str | None) -> str:
    """Return the path of the snapshot with this path or file name, or of the cluster's newest."""
    directory = node.master.backup.directory
    if name:
        return name if "/" in name else f"{directory}/{name}"
    if not (found := snapshots.described(directory)):
        raise Refused(f"There is no verified snapshot in {directory}; name the snapshot file to restore")
    return str(_default(node, found)["path"])


def chosen_copy(node: Node, name: str | None) -> dict[str, Any]:
    """Return the metadata of the copy with this path or file name, or of the cluster's newest."""
    place = copy_place(node)
    found = copies.described(place)
    matching = [item for item in found if not name or name in (item["path"], os.path.basename(item["path"]))]
    if not matching:
        known = "`salt-run k8s.snapshots` lists the copies." if found else "Check master:backup:copy_to."
        raise Refused(f"{place.path} has no copy{f' named {name}' if name else ''}. {known}")
    if name:
        return matching[-1]
    copy = _default(node, matching)
    here = snapshots.newest_by_cluster(snapshots.described(node.master.backup.directory)).get(copy["cluster"])
    if here and os.path.basename(here["path"]) > os.path.basename(copy["path"]):
        raise Refused(f"{here['path']} is newer than the copy {copy['path']}; name the one to restore.")
    return copy


def _default(node: Node, found: list[dict[str, Any]]) -> dict[str, Any]:
    return dict(snapshots.default(found, identity.recorded(), node.master.backup.ignore_clusters))


def copy_place(node: Node) -> copies.Place:
    """Return where this master copies its snapshots to, or refuse."""
    place = maintenance.copy_place(node)
    if not place:
        raise Refused("kubernetes:master:backup:copy_to is not set.")
    return place


def fetch(node: Node, name: str | None) -> str:
    """Fetch a copy, and the secrets bundle that a single master needs for it. Return the snapshot's path."""
    place, directory = copy_place(node), node.master.backup.directory
    path = copies.fetch(place, chosen_copy(node, name)["path"], directory)
    if _needs_former_bundle(node, path):
        copies.fetch_bundles(place, lambda bundle: _opens(node, bundle, path), directory)
    return path


def inspect(node: Node, path: str) -> dict[str, Any]:
    """Return the metadata of a snapshot, or refuse if it cannot be restored. Change nothing."""
    restore.require_whole(etcd_unit.local_member(node), path)
    missing = snapshots.missing_keys(path, maintenance.encryption_key_names(node))
    if missing and not _saved_bundle(node, path):
        advice = "first put each of those keys back at the end of kubernetes:secrets:masters:encryption_keys"
        if secrets_bundle.is_kept(node):
            advice = f"first put this master's former {KEPT_BUNDLE} into {node.master.backup.directory}"
        raise Refused(f"Secrets in {path} are encrypted with {', '.join(missing)}; {advice}")
    metadata = snapshots.describe(path)
    if (written := metadata.get("release")) and releases.numbers(written)[1] > node.release.minor:
        raise Refused(
            f"{path} was written by Kubernetes {written}, whose data {node.release.version} may not be "
            "able to read; name an earlier snapshot, or upgrade first"
        )
    return metadata


def stage(node: Node, name: str | None) -> dict[str, Any]:
    """Build the new data from a snapshot, beside the old data."""
    path, backup = chosen(node, name), node.master.backup
    metadata = inspect(node, path)
    seen = [item.get("revision", 0) for item in snapshots.proven(backup.directory)]
    # A rollback has not linked the earlier etcd yet, and that one cannot read what a later one unpacks.
    programs = f"{RELEASES}/etcd-v{node.etcd_version}" if node.goes_back else etcd_unit.PROGRAMS
    staged = restore.stage(etcd_unit.local_member(node), programs, path, seen)
    return {**staged, "cluster": metadata["cluster"], "objects": metadata["objects"]}


def vacate(node: Node) -> str | None:
    """Stop etcd, the control plane and the kubelet, and move etcd's data aside. Return where it went."""
    restore.stop_control_plane()
    systemd.stop("kubelet")  # It registers its node only as it starts, and the snapshot may lack the node.
    return restore.vacate(etcd_unit.local_member(node))


def install(node: Node) -> None:
    """Put the staged data in place. A single master also takes up the keys that the data was written with."""
    local = etcd_unit.local_member(node)
    staged = restore.staged_database(local)
    restore.require_stopped(local)
    if bundle := _saved_bundle(node, staged):
        back_up_bundle(node)
        # The next state run writes these from the bundle. It would refuse to replace them.
        cas = [node.ca_file, f"{pki_paths.ETCD_CA}.crt", f"{pki_paths.FRONT_PROXY_CA}.crt"]
        encryption = [] if maintenance.encryption_key_names(node) is None else [ENCRYPTION]
        for path in (*cas, pki_paths.SERVICE_ACCOUNT_KEY, *encryption):
            Path(path).unlink(missing_ok=True)
        disk.write(KEPT_BUNDLE, Path(bundle).read_text())
        os.unlink(bundle)
    restore.install(local)


def back_up_bundle(node: Node) -> None:
    """Copy a single master's own secrets bundle to its snapshots, whose Secrets are encrypted with it."""
    if os.path.exists(KEPT_BUNDLE):
        kept = f"{node.master.backup.directory}/secrets-{time.strftime('%Y%m%dT%H%M%S')}.json"
        disk.write(kept, Path(KEPT_BUNDLE).read_text())


def _needs_former_bundle(node: Node, path: str) -> bool:
    """Return whether this master makes its own keys, and a database was written with others."""
    return secrets_bundle.is_kept(node) and not _opens(node, secrets_bundle.as_generated(node.secrets), path)


def _opens(node: Node, bundle: Mapping[str, Any], path: str) -> bool:
    """Return whether a database belongs to a bundle. If the site encrypts with its own keys, the CA tells."""
    if maintenance.encryption_key_names(node) is None:
        return database.mentions(path, bundle["cluster"]["ca_crt"])
    return not snapshots.missing_keys(path, copies.key_names(bundle))


def _saved_bundle(node: Node, path: str) -> str | None:
    """Return the bundle for a database that was fetched, or that kubernetes.clean or the user has saved."""
    if not _needs_former_bundle(node, path):
        return None
    saved = sorted(glob.glob(f"{glob.escape(node.master.backup.directory)}/secrets*.json"))
    return next((file for file in saved if (found := records.load(file)) and _opens(node, found, path)), None)

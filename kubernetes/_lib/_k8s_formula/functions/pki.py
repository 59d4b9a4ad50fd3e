"""The functions of the execution module k8s_pki, which has their documentation."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping

from _k8s_formula import minion
from _k8s_formula.core import records
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import KEPT_BUNDLE
from _k8s_formula.credentials import secrets_bundle
from _k8s_formula.host.facts import Facts
from _k8s_formula.operations import bundle_files, user_credentials
from _k8s_formula.operations.kubeadm import containerd_config, installed, translation
from _k8s_formula.operations.options import read_options
from _k8s_formula.operations.rotation import bundle as rotated_bundle
from _k8s_formula.operations.rotation import phases


def secrets(directory: str, ca: str | None = None) -> dict[str, str]:
    return bundle_files.create(directory, secrets_bundle.generate(secrets_bundle.read_ca(ca) if ca else {}))


def export(directory: str) -> dict[str, str]:
    if not os.path.exists(KEPT_BUNDLE):
        raise Refused(
            f"{KEPT_BUNDLE} does not exist. Only a single master without a bundle in its pillar has one."
        )
    if not (bundle := records.load(KEPT_BUNDLE, cluster=dict, masters=dict)):
        raise Refused(f"{KEPT_BUNDLE} is damaged; restore it from a backup.")
    if "join_key" not in bundle["masters"]:  # An older formula made it, and no worker has had its token.
        bundle = secrets_bundle.with_new_join_key(bundle)
    return bundle_files.create(directory, bundle)


def import_kubeadm(directory: str) -> dict[str, Any]:
    certificate = installed.key_file("apiserver.crt")
    programs = installed.node_programs()
    if lacking := [name for name in installed.STATIC_PODS if name not in (*programs, "etcd")]:
        raise Refused(f"{installed.manifest(lacking[0])} does not exist; run this on a master of kubeadm.")
    cluster, facts = installed.cluster(programs["kubelet"]), Facts(on_disk=True)
    programs = translation.programs_to_adopt(programs, cluster)
    pillar = translation.pillar(programs, cluster, certificate, facts)
    bundle, paths = translation.bundle(programs), bundle_files.paths(directory)
    written = (
        all(map(os.path.exists, paths.values())) and bundle_files.read(directory, "cluster", "ca_crt")[1]
    )
    if not written or written["ca_crt"] != bundle["cluster"]["ca_crt"]:
        bundle_files.create(directory, bundle)
    of_containerd = containerd_config.files_named(containerd_config.own_settings(facts))
    further = {
        "pillar of single nodes": translation.pillar_of_single_nodes(programs, cluster),
        "files that new nodes need": [*translation.files_named(programs), *of_containerd],
    }
    return {**paths, "pillar": {"kubernetes": pillar}, **{key: item for key, item in further.items() if item}}


def add_key(directory: str) -> dict[str, Any]:
    path, masters = bundle_files.read(directory, "masters", "encryption_keys")
    if len(masters["encryption_keys"]) > 1:
        raise Refused(f"{path} has several keys; finish that rotation, or end it with retire_keys.")
    masters["encryption_keys"].append(secrets_bundle.next_encryption_key(masters["encryption_keys"]))
    return _save_keys(path, masters)


def promote_key(directory: str) -> dict[str, Any]:
    path, masters = bundle_files.read(directory, "masters", "encryption_keys")
    if len(masters["encryption_keys"]) < 2:
        raise Refused(f"{path} has only one encryption key; k8s_pki.add_key comes first.")
    masters["encryption_keys"].sort(key=secrets_bundle.generation, reverse=True)
    return _save_keys(path, masters)


def retire_keys(directory: str) -> dict[str, Any]:
    path, masters = bundle_files.read(directory, "masters", "encryption_keys")
    if len(masters["encryption_keys"]) < 2:
        return _save_keys(path, masters)
    copy = bundle_files.keep_copy(path, masters)
    del masters["encryption_keys"][1:]
    return {**_save_keys(path, masters), "former keys": copy}


def rotate_join_token(directory: str) -> dict[str, str]:
    bundle_files.save_both(directory, secrets_bundle.with_new_join_key(bundle_files.read_both(directory)))
    return bundle_files.paths(directory)


def join_token(minion_id: str, directory: str) -> str:
    return bundle_files.write_join_token(directory, str(minion_id))


def kubeconfig(user: str, groups: str | list[str] | None = None, ttl: str = "8h") -> str:
    return user_credentials.write(minion.valid_node(), user, groups, ttl)


def rotate(
    directory: str,
    only: str | list[str] | None = None,
    ca: str | None = None,
    back: bool = False,
    to: str | None = None,
) -> dict[str, Any]:
    options = read_options(rotated_bundle.Choices, {"only": only, "back": back})
    return rotated_bundle.advance(directory, options.only, ca, options.back, to)


def leave_mcp(directory: str, ca: str, server_key: str) -> dict[str, str]:
    former, key = secrets_bundle.read_ca(ca), Path(server_key).read_text()
    paths = bundle_files.paths(directory)
    if not any(map(os.path.lexists, paths.values())):
        return bundle_files.create(directory, phases.leaving_mcp(secrets_bundle.generate(), former, key))
    bundle_files.save_both(directory, phases.leaving_mcp(bundle_files.read_both(directory), former, key))
    return paths


def _save_keys(path: str, masters: Mapping[str, Any]) -> dict[str, Any]:
    bundle_files.save(path, "masters", masters)
    names = [key["name"] for key in masters["encryption_keys"]]
    return {"masters": path, "writes with": names[0], "reads with": names}

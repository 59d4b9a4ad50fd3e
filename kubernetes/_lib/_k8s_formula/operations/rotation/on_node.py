"""Renews what a kubelet holds, and checks that a node has reached the phase of its pillar."""

from __future__ import annotations

import base64
import contextlib
import json
from pathlib import Path

from _k8s_formula.api.client import Client
from _k8s_formula.credentials import kubelet_certificate, pki, pki_paths, secrets_bundle, trust
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import systemd


def renew_kubelet(node: Node, timeout: float) -> list[str]:
    """Give the kubelet certificates of the CA in use, and its pods tokens of the key in use."""
    renewed = ["client certificate"] if renew_client(node, timeout) else []
    if _is_outdated(node, pki_paths.KUBELET_SERVING):
        # The kubelet requests this one when it starts without it.
        Path(pki_paths.KUBELET_SERVING).unlink(missing_ok=True)
        renewed.append("serving certificate")
    if _pods_with_former_tokens(node):
        renewed.append("tokens of pods")  # A kubelet that starts fetches them all again.
    if renewed:
        (kubelet,) = (unit for unit in systemd.started_units() if unit.name == "kubelet")
        systemd.run(kubelet, {"service": "restarted"})
    return renewed


def renew_client(node: Node, timeout: float) -> bool:
    """Give a worker's kubelet a client certificate of the CA in use, and return whether it lacked one."""
    if is_due := _is_outdated(node, pki_paths.KUBELET_ROTATED):
        # The kubelet does the same when its certificate is about to expire.
        request, key = pki.new_request(f"system:node:{node.name}", "system:nodes")
        client = Client(trust.kubeconfig_path("kubelet"))
        kubelet_certificate.install(kubelet_certificate.issued(node, client, request, timeout, {}), key)
    return is_due


def faults(node: Node, has_reissued: bool) -> list[str]:
    """Return what this node still lacks of its pillar's phase. The states of the phase have succeeded."""
    found = [
        f"{unit.name} has not restarted since its files changed"
        for unit in systemd.started_units()
        if not systemd.runs_its_files(unit)
    ]
    if has_reissued:
        certificates = (pki_paths.KUBELET_ROTATED, pki_paths.KUBELET_SERVING)
        found += [f"{path} is not from the CA in use" for path in certificates if _is_outdated(node, path)]
        found += [f"the pod {uid} has a token of the former key" for uid in _pods_with_former_tokens(node)]
    return found


def key_id_of(token: str) -> str | None:
    """Return the ID of the key that has signed a service account token, or None if it names none."""
    try:
        return str(json.loads(base64.urlsafe_b64decode(token.partition(".")[0] + "=="))["kid"]) or None
    except (ValueError, LookupError, TypeError):
        return None


def _is_outdated(node: Node, path: str) -> bool:
    if not trust.joins(node):
        return False  # A master's states issue its kubelet's certificates.
    text, own = node.facts.read(path), secrets_bundle.cluster(node)
    return not (text and any(pki.is_issued_by(text, ca) for ca in (own.ca_crt, own.kubelet_ca_crt) if ca))


def _pods_with_former_tokens(node: Node) -> list[str]:
    rotation = secrets_bundle.cluster(node).rotation
    if not (rotation and "service_account_key" in rotation.of):
        return []
    root = node.own.kubelet.daemon_opts.get("root-dir") or "/var/lib/kubelet"
    found = set()
    for file in Path(root).glob("pods/*/volumes/kubernetes.io~projected/*/token"):
        with contextlib.suppress(OSError):  # The pod may have just ended.
            if key_id_of(file.read_text(errors="replace")) not in (None, rotation.signing_key_id):
                found.add(file.parents[3].name)
    return sorted(found)

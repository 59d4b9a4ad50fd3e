"""Gets a worker's kubelet a client certificate when the kubelet cannot renew its own."""

from __future__ import annotations

import base64
import contextlib
import functools
import os
import time
from typing import Mapping

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from _k8s_formula.api import join_tokens
from _k8s_formula.api.client import ApiError, Client
from _k8s_formula.core import disk, waiting
from _k8s_formula.core.errors import FormulaError, Refused
from _k8s_formula.credentials import api_servers, pki, pki_paths, secrets_bundle, trust
from _k8s_formula.daemons import introduction, renewal
from _k8s_formula.pillar.node import Node
from _k8s_formula.units import running, systemd

_SECONDS = 60
_FIRST_START_SECONDS = 30


def has_expired(node: Node) -> bool:
    """Return whether this is a worker whose kubelet's client certificate has expired."""
    left = renewal.days_left([pki_paths.KUBELET_ROTATED] if trust.joins(node) else [])
    return any(days < 0 for days in left.values())


def is_lacking(node: Node) -> bool:
    """Return whether this is a worker whose kubelet has no client certificate that the cluster accepts."""
    if not (trust.joins(node) and node.secrets.cluster):
        return False
    text, cas = node.facts.read(pki_paths.KUBELET_ROTATED) or "", pki.blocks(secrets_bundle.trusted_cas(node))
    try:
        return has_expired(node) or not any(pki.is_issued_by(text, ca) for ca in cas)
    except ValueError:
        return True


def prepare_first_start(node: Node) -> None:
    """Wait a while for the join token of a new worker, because a kubelet that starts too early backs off."""
    is_new = not (running.has_started(node.facts, "kubelet") or node.facts.exists(pki_paths.KUBELET_ROTATED))
    if trust.joins(node) and is_new:
        with contextlib.suppress(ApiError):  # The node agent goes on from here.
            _with_join_token(node, _FIRST_START_SECONDS)


def _with_join_token(node: Node, timeout: float) -> Client:
    """Return a client once the join token is valid. kube-proxy's kubeconfig may not be written yet."""
    client = Client(trust.kubeconfig_path("bootstrap"))
    proxy = Client(api_servers.login(node))
    attempt = functools.partial(introduction.require_valid_token, client, proxy, node.facts.minion_id)
    waiting.retry(attempt, ApiError, timeout, pause=0.5)
    return client


def replace_expired(node: Node) -> None:
    """Replace the kubelet's expired certificate by using the join token, and leave the kubelet stopped.

    The request is signed with the key of the expired certificate, which shows that it comes from this node.
    """
    from _k8s_formula.daemons import approval

    text = node.facts.read(pki_paths.KUBELET_ROTATED) or ""
    key = next((block for block in pki.blocks(text) if "PRIVATE KEY" in block), "")
    try:
        expired, signer = pki.load(text), pki.load_key(key)
        signed = x509.CertificateSigningRequestBuilder(expired.subject).sign(signer, hashes.SHA256())
        request, proof = (
            each.public_bytes(serialization.Encoding.PEM).decode() for each in (signed, expired)
        )
        client = _with_join_token(node, _SECONDS)
        certificate = issued(node, client, request, _SECONDS, {approval.EXPIRED: proof})
    except (FormulaError, ValueError) as error:
        raise Refused(
            f"The kubelet's client certificate has expired, and could not be replaced: {error}\n"
            'See "Re-join a worker" in docs/runbooks/renewal.rst.'
        ) from None
    systemd.stop("kubelet")  # If the run is killed, the next one then starts it with the new certificate.
    install(certificate, f"{key}\n")


def issued(node: Node, client: Client, request: str, timeout: float, annotations: Mapping[str, str]) -> str:
    """Send a certificate signing request as a kubelet does, and return the certificate."""
    from _k8s_formula.daemons import approval

    requests = join_tokens.requests_path(client)
    spec = {
        "request": base64.b64encode(request.encode()).decode(),
        "signerName": approval.CLIENT_SIGNER,
        "usages": ["digital signature", "key encipherment", "client auth"],
    }
    metadata = {"generateName": "renewal-", "annotations": annotations}
    name = client.create(requests, {"metadata": metadata, "spec": spec})["metadata"]["name"]

    def answer() -> str:
        status = client.get(f"{requests}/{name}")["status"]
        for condition in status.get("conditions") or ():
            if condition["type"] == approval.DENY:
                raise Refused(f"The request {name} was denied: {condition.get('message')}.")
        return base64.b64decode(status.get("certificate") or "").decode()

    certificate = waiting.until(answer, timeout)
    if not (certificate and pki.is_issued_by(certificate, secrets_bundle.cluster(node).ca_crt)):
        raise Refused(f"The request {name} got no certificate from the CA in use; see `kubectl get csr`.")
    return certificate


def install(certificate: str, key: str) -> None:
    """Store a client certificate as the kubelet does. It reads the file when it starts."""
    folder = os.path.dirname(pki_paths.KUBELET_ROTATED)
    path = f"{folder}/kubelet-client-{time.strftime('%Y-%m-%d-%H-%M-%S')}.pem"
    disk.write(path, certificate + key)
    disk.link(pki_paths.KUBELET_ROTATED, path)

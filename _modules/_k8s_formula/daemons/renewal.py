"""Renews a master's certificates between Salt runs, and tells how long certificates last."""

from __future__ import annotations

import base64
import contextlib
import datetime
import json
import re
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from _k8s_formula.core import disk
from _k8s_formula.core.parts import Certificate, Unit
from _k8s_formula.core.paths import ADMIN_KUBECONFIG, SSL, STATE
from _k8s_formula.host import pki, systemd
from _k8s_formula.host.systemd import UnitError

_KUBELET_PKI = "/var/lib/kubelet/pki"
_APISERVER = Unit("kube-apiserver", ready=ADMIN_KUBECONFIG)


def renew(certificates: Iterable[Certificate]) -> Iterator[str]:
    """Only for age. A Salt run may have just given a certificate other names than those known here."""
    for certificate in certificates:
        if pki.expires_soon(certificate):
            pki.issue(certificate)
            yield f"renewed {certificate.base}.crt"


def embed(kubeconfig: str, certificate: str) -> Iterator[str]:
    """Renewal keeps the key, so the certificate is all that changes in a self-contained kubeconfig."""
    if Path(kubeconfig).exists():
        text, data = Path(kubeconfig).read_text(), base64.b64encode(Path(certificate).read_bytes()).decode()
        renewed = re.sub(r"(?<=client-certificate-data: )\S+", data, text)
        if renewed != text:
            disk.write(kubeconfig, renewed)
            yield f"renewed {kubeconfig}"


def restart_readers(paths: Sequence[str]) -> Iterator[str]:
    """Restart what runs with an older version of these files. The stamps are those of the states."""
    stamps = sorted(Path(STATE, "started").glob("*.json"), key=lambda stamp: stamp.stem != _APISERVER.name)
    for stamp in stamps:
        unit = Unit(stamp.stem, list(json.loads(stamp.read_text())))
        read = [path for path in paths if path in unit.reads]
        if read and systemd.changes(Unit(unit.name, read)).get("service") == "restarted":
            systemd.run(unit, {"service": "restarted"})
            yield f"restarted {unit.name}"
            if unit.name == _APISERVER.name:
                with contextlib.suppress(UnitError):  # the rest need theirs all the same
                    systemd.wait_until_ready([_APISERVER], 60)


def on_disk() -> list[str]:
    """This node's certificates: the formula's, their CAs, and those that a kubelet obtained."""
    found = [*Path(SSL).rglob("*.crt"), *Path(_KUBELET_PKI).glob("kubelet-*-current.pem")]
    return sorted(str(file) for file in found if file.is_file())


def days_left(paths: Iterable[str]) -> dict[str, float]:
    """Negative for one that has expired. A file that holds no certificate is left out."""
    left = {}
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            certificate = pki.load(Path(path).read_text())
            left[path] = pki.time_left(certificate) / datetime.timedelta(days=1)
    return left

"""Makes the sessions for all HTTP requests. Every error of a request is an OSError."""

from __future__ import annotations

import os

import requests

# By itself, requests trusts only the public CAs. These files also hold those that a company has added.
SYSTEM_CAS = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


def cluster_session(
    ca_file: str | None = None, certificate: tuple[str, str] | None = None
) -> requests.Session:
    """Return a session for the cluster's own servers. It uses no proxy and no .netrc file.

    `certificate` holds the paths of a client certificate and of its key.
    """
    session = requests.Session()
    session.trust_env = False
    session.headers["User-Agent"] = "salt-formula-kubernetes"
    session.verify = ca_file or True
    session.cert = certificate
    return session


def download_session() -> requests.Session:
    """Return a session for downloads. It uses the minion's proxy settings and the machine's CAs."""
    session = requests.Session()
    session.verify = next(filter(os.path.exists, SYSTEM_CAS), True)
    return session

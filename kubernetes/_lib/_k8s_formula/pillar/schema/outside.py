"""Declares the pillar keys with which a node reaches the outside: a proxy, and registries' logins."""

from __future__ import annotations

import re
import urllib.parse
from typing import Any

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid, Key, Section

_direct_host = t.pattern(
    r"\*|(\*?\.)?[-\w.]+(:[0-9]+)?|[0-9a-fA-F:.]+(/[0-9]+)?",
    "must be a host, a domain such as .example.org, or an address range",
)


@t.described("a registry's host name, with its port if it has one")
def registry_host(value: Any) -> str:
    """Return the name of a registry as it stands in the name of an image."""
    cause = "must be a registry's host name, such as registry.example.org:5000"
    host = t.pattern(r"[A-Za-z0-9_][-A-Za-z0-9.]*(:[0-9]+)?", cause)(value)
    return "docker.io" if host.lower() in ("index.docker.io", "registry-1.docker.io") else host


@t.described("an http or https URL without a path")
def _proxy_url(value: Any) -> str:
    parts = urllib.parse.urlsplit(t.base_url(value))
    if not parts.scheme.startswith("http") or parts.path.strip("/"):
        raise Invalid("must be a proxy's address, such as http://proxy.example.org:3128")
    login, at, host = parts.netloc.rpartition("@")
    login = re.sub("%(?![0-9A-Fa-f]{2})", "%25", login)
    return f"{parts.scheme}://{urllib.parse.quote(login, safe=':%')}{at}{host}"


@t.described("a list of hosts, domains and address ranges")
def _direct_hosts(value: Any) -> list[str]:
    return [_direct_host(word).lower().replace("*.", ".") for word in t.words(value)]


class HttpProxy(Section):
    """Downloads, the packages that the formula installs, image pulls and Helm go through this proxy.

    Example::

        kubernetes:
          common:
            http_proxy:
              url: http://proxy.example.org:3128
              no_proxy: [.example.org, 192.0.2.0/24]
    """

    url = Key(
        _proxy_url,
        "The proxy has this address, which may hold a user name and a password. By default it is the one in "
        "the minion's environment, if there is one.",
        secret=True,
    )
    no_proxy = Key(
        _direct_hosts, "These bypass the proxy, as the cluster's own addresses and names always do.", []
    )


class RegistryAccess(Section):
    """Each entry says how nodes log in to the registry or mirror with this host name.

    Example::

        kubernetes:
          common:
            registries:
              registry.example.org:
                username: cluster
                password: replace-with-the-password
    """

    username = Key(t.line, "Nodes log in with this name.")
    password = Key(t.credential, "Nodes log in with this password or access token.", secret=True)
    ca = Key(t.pem, "The registry's certificate comes from this CA, which is given in PEM format.")

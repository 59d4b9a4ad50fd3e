"""Decides how a node reaches image registries: their mirrors, logins and CAs."""

from __future__ import annotations

import base64
from typing import Any

from _k8s_formula.core import formats, locations
from _k8s_formula.core.parts import File
from _k8s_formula.credentials import pki
from _k8s_formula.downloads import proxy, registry
from _k8s_formula.downloads.registry import Access, Login, api_root, host_of
from _k8s_formula.pillar.node import Node

HOSTS = "/etc/containerd/certs.d"


def access(node: Node) -> Access:
    """Return what the formula's own downloads need in order to pull as containerd does."""
    logins = {host: Login(item.username, item.password, item.ca) for host, item in _registries(node).items()}
    return Access(proxy.environment(node), mirrors(node), logins)


def lacks_tls(node: Node) -> bool:
    """Return whether common:registry is reached with plain HTTP."""
    return str(node.common.registry).startswith("http://")


def mirrors(node: Node) -> dict[str, list[str]]:
    """Return the URLs that are tried before each registry. A registry without TLS is its own mirror."""
    found = dict(node.common.containerd.mirrors)
    if lacks_tls(node):
        host = str(node.common.registry).split("/")[2]
        found.setdefault(host, [f"http://{host}"])
    return found


def hosts_files(node: Node) -> list[File]:
    """Return the hosts.toml files. containerd reads them at every pull, so a change needs no restart."""
    files = [
        File(_ca_path(host), item.ca, mode="0644") for host, item in _registries(node).items() if item.ca
    ]
    for host in {**mirrors(node), **_registries(node)}:
        text = formats.as_toml(_hosts(node, host))
        files.append(File(f"{HOSTS}/{host}/hosts.toml", text, secret="Authorization" in text))
    return files


def hosts_with_tokens(node: Node, image: str) -> str | None:
    """Return a hosts.toml with the tokens that the logins get for an image, or None if they get none."""
    host, tables = locations.split_image(image)[0], {}
    for url in [*registry.mirrors_of(host, mirrors(node)), _origin(host)]:
        if _login(node, host_of(url)) and (
            token := registry.authorization(api_root(url), image, access(node))
        ):
            tables[url] = {**_table(node, url), "header": {"Authorization": token}}
    return formats.as_toml({"host": tables}) if tables else None


def cri_logins(node: Node) -> dict[str, Any]:
    """Return the logins for config.toml. containerd sends these only when and where a registry asks."""
    return {
        registry.server(host): {"auth": {"username": item.username, "password": item.password}}
        for host, item in _registries(node).items()
        if item.username
    }


def check(node: Node) -> None:
    """Report a login that is incomplete, and a CA that is no certificate."""
    for host, item in _registries(node).items():
        key = f"common:registries:{host}"
        if bool(item.username) != bool(item.password):
            lacking, other = ("password", "username") if item.username else ("username", "password")
            node.findings.error(f"{key}:{lacking}", f"is required, because {other} is set")
        if ":" in (item.username or ""):
            node.findings.error(f"{key}:username", "has a colon, which HTTP cannot send in a user's name")
        if item.ca and not pki.is_certificate(item.ca):
            node.findings.error(f"{key}:ca", "must be a certificate")
    for host, urls in node.common.containerd.mirrors.items():
        if any("@" in url for url in urls):
            cause = "holds a user name or password, which containerd ignores"
            advice = "put it in kubernetes:common:registries, under the mirror's host name"
            node.findings.error(f"common:containerd:mirrors:{host}", f"{cause}; {advice}")


def _registries(node: Node) -> dict[str, Any]:
    return {host.lower(): item for host, item in node.common.registries.items()}


def _hosts(node: Node, host: str) -> dict[str, Any]:
    """Return the servers that containerd tries in turn for a registry. The last is at the top level.

    A server with a login is there twice. The first entry has no header, because a registry that issues
    tokens may refuse a password without saying where to get one. The second is for ctr, which lacks the
    logins of config.toml.
    """
    tables = {}
    for url in registry.mirrors_of(host, mirrors(node)):
        tables[url] = _table(node, url)
        if login := _login(node, host_of(url)):
            tables[_respelt(url)] = {**tables[url], **login}
    if login := _login(node, host.lower()):
        tables.setdefault(_origin(host), _table(node, _origin(host)))
    return {**_ca(node, host.lower()), **login, "host": tables}


def _origin(host: str) -> str:
    return f"https://{registry.server(host)}"


def _respelt(url: str) -> str:
    """Return another URL of the same server, because a table's keys must differ."""
    return f"{url}/" if url == api_root(url) else api_root(url)


def _table(node: Node, url: str) -> dict[str, Any]:
    # containerd appends /v2 to every path that does not end with it, unless it is told not to.
    has_own_path = not api_root(url).endswith("/v2")
    return {
        "capabilities": ["pull", "resolve"],
        "override_path": has_own_path or None,
        **_ca(node, host_of(url)),
    }


def _ca(node: Node, host: str) -> dict[str, str]:
    item = _registries(node).get(host)
    return {"ca": _ca_path(host)} if item and item.ca else {}


def _login(node: Node, host: str) -> dict[str, Any]:
    item = _registries(node).get(host)
    if not item or not item.username:
        return {}
    login = base64.b64encode(f"{item.username}:{item.password}".encode()).decode()
    # Only in this spelling does a token replace the header. nginx refuses a request that has two.
    return {"header": {"Authorization": f"Basic {login}"}}


def _ca_path(host: str) -> str:
    return f"{HOSTS}/{host}/salt-ca.crt"

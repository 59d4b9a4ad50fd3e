"""Generate the secrets bundle, rotate its encryption keys and its join token, and issue people's credentials.

The bundle is two pillar files: ``cluster.sls`` for every node, and ``masters.sls`` for masters only. Its
functions need no pillar themselves. No function returns a secret, because Salt keeps the result of a job.
"""

from __future__ import annotations

import json
import os
import pwd
import re
import time
from pathlib import Path
from typing import Any, Mapping

import salt.config
import yaml

import _k8s_formula

_k8s_formula.forget_if_updated()

from _k8s_formula import minion
from _k8s_formula.base import secrets_bundle
from _k8s_formula.core import disk, formats
from _k8s_formula.core.errors import Refused
from _k8s_formula.core.paths import KEPT_BUNDLE
from _k8s_formula.operations import user_credentials
from _k8s_formula.operations.kubeadm import installed, translation

__load__ = (
    "secrets",
    "export",
    "import_kubeadm",
    "add_key",
    "promote_key",
    "retire_keys",
    "rotate_join_token",
    "kubeconfig",
)

_DIRECTORY = "/srv/pillar/kubernetes"
_MASTER_CONFIG = "/etc/salt/master"
_HEADERS = {
    "cluster": "# For every node of the cluster.\n",
    "masters": "# For masters only: it holds the CA keys.\n",
}


@minion.command
def secrets(directory: str = _DIRECTORY) -> dict[str, str]:
    """Write a new secrets bundle as two pillar files, and return their paths.

    Run this on the salt master. It never replaces an existing bundle.

    directory
        The directory in which to write ``cluster.sls`` and ``masters.sls``.

    CLI Example:

    .. code-block:: bash

        salt-call k8s_pki.secrets directory=/srv/pillar/kubernetes
    """
    return _write(directory, secrets_bundle.generate())


@minion.command
def export(directory: str = "/root/kubernetes-pillar") -> dict[str, str]:
    """Write the bundle that a single master generated for itself as two pillar files.

    Run this on that master before you add nodes, and copy the files to the salt master's pillar. It returns
    their paths, and never replaces an existing bundle.

    directory
        The directory in which to write ``cluster.sls`` and ``masters.sls``.

    CLI Example:

    .. code-block:: bash

        salt-call k8s_pki.export
    """
    if not os.path.exists(KEPT_BUNDLE):
        raise Refused(
            f"{KEPT_BUNDLE} does not exist. Only a single master without a bundle in its pillar has one."
        )
    try:
        bundle = json.loads(Path(KEPT_BUNDLE).read_text())
    except ValueError:
        raise Refused(f"{KEPT_BUNDLE} is damaged; restore it from a backup.") from None
    return _write(directory, bundle)


@minion.command
def import_kubeadm(directory: str = "/root/kubernetes-pillar") -> dict[str, Any]:
    """Write the CAs and the service account key of a kubeadm cluster as a secrets bundle.

    Run this on one of its masters, and copy the files to the salt master's pillar. It returns their paths,
    and the pillar that matches the cluster. A bundle that it has written before is kept.

    directory
        The directory in which to write ``cluster.sls`` and ``masters.sls``.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_pki.import_kubeadm --out=yaml
    """
    certificate = installed.key_file("apiserver.crt")
    programs = installed.node_programs()
    if lacking := [name for name in installed.STATIC_PODS if name not in (*programs, "etcd")]:
        raise Refused(f"{installed.manifest(lacking[0])} does not exist; run this on a master of kubeadm.")
    pillar = translation.pillar(programs, installed.cluster(), certificate)
    bundle, paths = translation.bundle(programs), _paths(directory)
    is_written = all(map(os.path.exists, paths.values()))
    if not is_written or _read(directory, "cluster", "ca_crt")[1]["ca_crt"] != bundle["cluster"]["ca_crt"]:
        _write(directory, bundle)
    named = translation.files_named(programs)
    return {
        **paths,
        "pillar": {"kubernetes": pillar},
        **({"files that new nodes need": named} if named else {}),
    }


@minion.command
def add_key(directory: str = _DIRECTORY) -> dict[str, Any]:
    """Add a new encryption key to the bundle, as the first step of a key rotation.

    Once the pillar is applied, the masters can decrypt Secrets with the key, but do not yet encrypt with it.

    directory
        The directory on the salt master that holds the bundle.

    CLI Example:

    .. code-block:: bash

        salt-call k8s_pki.add_key
    """
    path, masters = _read(directory, "masters", "encryption_keys")
    if len(masters["encryption_keys"]) > 1:
        raise Refused(f"{path} has several keys; finish that rotation, or end it with retire_keys.")
    masters["encryption_keys"].append({**secrets_bundle.new_encryption_key(), "name": _next_name(masters)})
    return _save_keys(path, masters)


@minion.command
def promote_key(directory: str = _DIRECTORY) -> dict[str, Any]:
    """Make the key that ``add_key`` added the one that the masters encrypt Secrets with.

    This is the second step of a key rotation. Calling it again changes nothing.

    directory
        The directory on the salt master that holds the bundle.

    CLI Example:

    .. code-block:: bash

        salt-call k8s_pki.promote_key
    """
    path, masters = _read(directory, "masters", "encryption_keys")
    if len(masters["encryption_keys"]) < 2:
        raise Refused(f"{path} has only one encryption key; k8s_pki.add_key comes first.")
    masters["encryption_keys"].sort(key=_generation, reverse=True)
    return _save_keys(path, masters)


@minion.command
def retire_keys(directory: str = _DIRECTORY) -> dict[str, Any]:
    """Remove every encryption key but the one that the masters encrypt Secrets with.

    This is the last step of a key rotation, after ``k8s_cluster.rewrite_secrets``. A copy of ``masters.sls``
    with the removed keys stays in the directory, because older etcd snapshots need them.

    directory
        The directory on the salt master that holds the bundle.

    CLI Example:

    .. code-block:: bash

        salt-call k8s_pki.retire_keys
    """
    path, masters = _read(directory, "masters", "encryption_keys")
    if len(masters["encryption_keys"]) < 2:
        return _save_keys(path, masters)
    copy = f"{path}.until-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    _save(copy, "masters", masters, like=path)
    del masters["encryption_keys"][1:]
    return {**_save_keys(path, masters), "former keys": copy}


@minion.command
def rotate_join_token(directory: str = _DIRECTORY) -> dict[str, str]:
    """Replace the bootstrap token with which a new worker's kubelet requests its first certificate.

    Nodes that have already joined do not depend on the token.

    directory
        The directory on the salt master that holds the bundle.

    CLI Example:

    .. code-block:: bash

        salt-call k8s_pki.rotate_join_token
    """
    path, cluster = _read(directory, "cluster", "join_token")
    _save(path, "cluster", {**cluster, "join_token": secrets_bundle.new_token()}, like=path)
    return {"cluster": path}


@minion.command
def kubeconfig(user: str, groups: str | list[str] | None = None, ttl: str = "8h") -> str:
    """Write a kubeconfig with a short-lived certificate for a person, and return its path.

    Run this on a master. Only root can read the file. The person may do only what RBAC allows the user or
    the groups. A name that starts with ``system:`` is refused.

    user
        The name of the user.

    groups
        The user's groups, as a list or separated by commas.

    ttl
        How long the certificate is valid, such as ``8h`` or ``7d``. It may be 30 days at most.

    CLI Example:

    .. code-block:: bash

        salt ctl01 k8s_pki.kubeconfig user=ada groups=shop-team ttl=8h
    """
    return user_credentials.write(minion.valid_node(), user, groups, ttl)


def _generation(key: Mapping[str, str]) -> int:
    """Return the number in a name from add_key, such as 2 for key-2-x7k2qa. Any other key counts as 1."""
    numbered = re.fullmatch("key-([0-9]+)-[a-z0-9]{6}", str(key["name"]))
    return int(numbered[1]) if numbered else 1


def _next_name(masters: Mapping[str, Any]) -> str:
    number = max(map(_generation, masters["encryption_keys"])) + 1
    return secrets_bundle.new_encryption_key()["name"].replace("key-", f"key-{number}-")


def _read(directory: str, name: str, field: str) -> tuple[str, Any]:
    """Return the path and the contents of one half of the bundle.

    A file with anything else in it, such as Jinja or other keys, is refused, because saving would lose that.
    """
    path = os.path.realpath(f"{directory}/{name}.sls")
    try:
        text = Path(path).read_text(encoding="utf-8")
        document = yaml.safe_load(text)
        half = document["kubernetes"]["secrets"][name]
        if half[field] and document == _as_pillar(name, half) and not re.search(r"\A#!|\{[{%#]", text):
            return path, half
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        pass  # the parser's message would quote the file
    raise Refused(f"{path} is not as k8s_pki.secrets writes it; change {field} in it yourself.")


def _save_keys(path: str, masters: Mapping[str, Any]) -> dict[str, Any]:
    _save(path, "masters", masters, like=path)
    names = [key["name"] for key in masters["encryption_keys"]]
    return {"masters": path, "writes with": names[0], "reads with": names}


def _save(path: str, name: str, half: Mapping[str, Any], like: str) -> None:
    """Write one half of the bundle with the owner and mode of `like`, so that the salt master can read it."""
    before = os.stat(like)
    disk.write(path, _text(name, half), before.st_mode & 0o777)
    os.chown(path, before.st_uid, before.st_gid)


def _as_pillar(name: str, half: Mapping[str, Any]) -> dict[str, Any]:
    return {"kubernetes": {"secrets": {name: half}}}


def _text(name: str, half: Mapping[str, Any]) -> str:
    return _HEADERS[name] + formats.as_yaml(_as_pillar(name, half))[len(formats.HEADER) :]


def _paths(directory: str) -> dict[str, str]:
    return {name: os.path.abspath(f"{directory}/{name}.sls") for name in _HEADERS}


def _write(directory: str, bundle: Mapping[str, Any]) -> dict[str, str]:
    paths = _paths(directory)
    existing = [path for path in paths.values() if os.path.lexists(path)]
    if existing:
        raise Refused(f"{existing[0]} exists, and a cluster may depend on it. Nothing was written.")
    new_folders = [folder for folder in Path(paths["cluster"]).parents if not folder.exists()]
    for name, path in paths.items():
        disk.write(path, _text(name, bundle[name]))
    if os.geteuid() == 0 and (reader := _reader(Path(paths["cluster"]))):
        for item in (*map(str, new_folders), *paths.values()):
            os.chown(item, *reader)
    return paths


def _reader(path: Path) -> tuple[int, int] | None:
    """Return the user and group that must own a pillar file. Salt's packages run its master as `salt`."""
    config = salt.config.load_config(_MASTER_CONFIG, "SALT_MASTER_CONFIG")
    config.update(salt.config.include_config("master.d/*.conf", _MASTER_CONFIG, verbose=False))
    user = config.get("user", "root")
    if user != "root":
        return pwd.getpwnam(user)[2:4]
    owner = next((folder.stat() for folder in path.parents if folder.stat().st_uid), None)
    return (owner.st_uid, owner.st_gid) if owner else None

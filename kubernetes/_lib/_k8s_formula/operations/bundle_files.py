"""Reads and writes the two pillar files of a secrets bundle, on the salt master."""

from __future__ import annotations

import json
import os
import pwd
import re
import shlex
import time
import urllib.parse
from pathlib import Path
from typing import Any, Mapping

import salt.config
import yaml

from _k8s_formula.api import join_tokens
from _k8s_formula.core import disk, formats
from _k8s_formula.core.errors import Refused

HALVES = {"cluster": "ca_crt", "masters": "ca_key"}  # each with a field that it must have
_MASTER_CONFIG = "/etc/salt/master"
_HEADERS = {
    "cluster": "# For every node of the cluster.\n",
    "masters": "# For masters only: it holds the CA keys.\n",
}
# These lines give each minion the token of api/join_tokens.py. Unlike a grain, opts['id'] is authenticated.
# The key is in a comment, so a reader that knows no Jinja passes it on to no minion.
_DERIVATION = """\
#!jinja|yaml
# This file stays on the salt master, which renders it with another join token for each minion.
# {%% set digest = opts['id'] | hmac_compute('%s') %%}
"""
_OWN_TOKEN = '      join_token: "{{ digest[:6] }}.{{ digest[6:22] }}"\n'
_DERIVING = re.compile(
    re.escape(_DERIVATION % "KEY").replace("KEY", "[a-z0-9]+") + f"(?s:(.*)){re.escape(_OWN_TOKEN)}"
)


def paths(directory: str) -> dict[str, str]:
    """Return the path of each half."""
    return {name: os.path.abspath(f"{directory}/{name}.sls") for name in _HEADERS}


def create(directory: str, bundle: Mapping[str, Any]) -> dict[str, str]:
    """Write a new bundle so that the salt master can read it, and return its paths."""
    files = paths(directory)
    existing = [path for path in files.values() if os.path.lexists(path)]
    if existing:
        raise Refused(f"{existing[0]} exists, and a cluster may depend on it. Nothing was written.")
    new_folders = [folder for folder in Path(files["cluster"]).parents if not folder.exists()]
    for name, path in files.items():
        disk.write(path, _text(name, _stored(bundle, name)))
    if os.geteuid() == 0 and (reader := _reader(Path(files["cluster"]))):
        for item in (*map(str, new_folders), *files.values()):
            os.chown(item, *reader)
    return files


def read(directory: str, name: str, field: str) -> tuple[str, Any]:
    """Return the path and the contents of one half of the bundle, in order to change `field` in it.

    A file with anything else in it, such as its own Jinja or other keys, is refused: saving would lose that.
    """
    path = os.path.realpath(f"{directory}/{name}.sls")
    try:
        text = Path(path).read_text(encoding="utf-8")
        text = deriving[1] if (deriving := _DERIVING.fullmatch(text.rstrip() + "\n")) else text
        document = yaml.safe_load(text)
        half = document["kubernetes"]["secrets"][name]
        if half[field] and document == _as_pillar(name, half) and not re.search(r"\A#!|\{[{%#]", text):
            return path, half
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        pass  # the parser's message would quote the file
    raise Refused(f"{path} is not as k8s_pki.secrets writes it; change {field} in it yourself.")


def save(path: str, name: str, half: Mapping[str, Any]) -> None:
    """Write one half with the owner and mode that its file has, so the salt master can read it."""
    _write(path, _text(name, half), like=path)


def _write(path: str, text: str, like: str) -> None:
    before = os.stat(like)
    disk.write(path, text, before.st_mode & 0o777)
    os.chown(path, before.st_uid, before.st_gid)


def keep_copy(path: str, masters: Mapping[str, Any]) -> str:
    """Save the masters' half beside its file, because older snapshots need its keys. Return the path."""
    copy = f"{path}.until-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    _write(copy, _text("masters", masters), like=path)
    return copy


def read_both(directory: str) -> dict[str, Any]:
    """Return both halves, after finishing a `save_both` that was killed between them."""
    if (journal := _journal(directory)).exists():
        save_both(directory, json.loads(journal.read_text()))
    return {name: read(directory, name, field)[1] for name, field in HALVES.items()}


def require_writable(directory: str) -> None:
    """Refuse unless this process can replace both halves, and keep their owner."""
    files = [os.path.realpath(path) for path in paths(directory).values()]
    folders = {directory, *map(os.path.dirname, files)}
    if os.geteuid() == 0 or not os.path.exists(directory):
        return
    if all(os.access(folder, os.W_OK | os.X_OK) for folder in folders):
        owners = [os.stat(file) for file in files if os.path.exists(file)]
        if all(
            each.st_uid == os.geteuid() and each.st_gid in (os.getegid(), *os.getgroups()) for each in owners
        ):
            return
    user = pwd.getpwuid(os.geteuid()).pw_name
    raise Refused(
        f"The salt master runs as {user}, who may not edit the bundle in {directory}. "
        f"Run `chown -R {user}: {shlex.join(sorted(folders))}` first."
    )


def save_both(directory: str, bundle: Mapping[str, Any]) -> None:
    """Replace both halves, which must match."""
    disk.write(str(_journal(directory)), json.dumps(bundle))
    for name, path in paths(directory).items():
        save(os.path.realpath(path), name, _stored(bundle, name))
    _journal(directory).unlink()


def write_join_token(directory: str, minion: str) -> str:
    """Write a minion's join token as a pillar file of its own, and return the path."""
    masters_path, masters = read(directory, "masters", "ca_key")
    if not masters.get("join_key"):
        raise Refused(f"{masters_path} has no join key; k8s_pki.rotate_join_token adds one.")
    path = os.path.abspath(f"{directory}/join-{urllib.parse.quote(minion, safe='').replace('.', '_')}.sls")
    _write(
        path, _yaml("cluster", {"join_token": join_tokens.derived(masters["join_key"], minion)}), masters_path
    )
    return path


def _journal(directory: str) -> Path:
    return Path(directory, ".unsaved-bundle")


def _as_pillar(name: str, half: Mapping[str, Any]) -> dict[str, Any]:
    return {"kubernetes": {"secrets": {name: half}}}


def _stored(bundle: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """Return what the file of one half is written from. Both need the join key."""
    key = bundle["masters"].get("join_key")
    return {**bundle[name], "join_key": key} if key else bundle[name]


def _text(name: str, half: Mapping[str, Any]) -> str:
    if name == "cluster" and "join_key" in half:
        plain = {key: value for key, value in half.items() if key not in ("join_key", "join_token")}
        return _DERIVATION % str(half["join_key"]) + _text(name, plain) + _OWN_TOKEN
    return _HEADERS[name] + _yaml(name, half)


def _yaml(name: str, half: Mapping[str, Any]) -> str:
    return formats.as_yaml(_as_pillar(name, half))[len(formats.HEADER) :]


def _reader(path: Path) -> tuple[int, int] | None:
    """Return the user and group that must own a pillar file. Salt's packages run its master as `salt`."""
    config = salt.config.load_config(_MASTER_CONFIG, "SALT_MASTER_CONFIG", _MASTER_CONFIG)
    config.update(salt.config.include_config("master.d/*.conf", _MASTER_CONFIG, verbose=False))
    user = config.get("user", "root")
    if user != "root":
        return pwd.getpwnam(user)[2:4]
    owner = next((folder.stat() for folder in path.parents if folder.stat().st_uid), None)
    return (owner.st_uid, owner.st_gid) if owner else None

"""Takes a master out of service if the other masters have been restored without it.

Each restore starts a new history, which is named by etcd's cluster ID. A restore also raises the revision
above any earlier one, so of two histories, the one with the higher revision is the cluster's. The same rule
prefers a cluster to an empty one that was created beside it.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import urllib.parse
from typing import Callable, Iterator, Mapping, NamedTuple

from _k8s_formula.core import waiting
from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import database, membership, restore
from _k8s_formula.etcd.client import Etcd, EtcdError, Position
from _k8s_formula.etcd.membership import LocalMember


class _Own(NamedTuple):
    position: Position
    members: Mapping[str, str]  # the names of the members that its data lists, by client URL


def leave_if_superseded(
    local: LocalMember, stop: Callable[[], None], test: bool = False, patience: float = 0
) -> str | None:
    """If another master has restored data that replaces this one's, call `stop` and set the data aside.

    Return a sentence that says so, or None. The masters in `local.others` are asked, or else the members
    that this master's data lists. Those that are silent get `patience` seconds, and then do not count.
    """
    if not membership.has_data(local.data_dir):
        return None
    with _locked(local.data_dir):
        own = _own(local)
        if not own:
            return None
        urls = local.etcd(own=False).urls or [url for url in own.members if url != local.client_url]
        peers = Etcd(urls, local.tls)
        ahead: list[str] = []

        def is_decided() -> bool:
            answers = peers.positions()
            others = {
                url: found
                for url, found in answers.items()
                if found.history != own.position.history and not _is_stranger(local, own, url)
            }
            # This member is asked last, so that two busy clusters never both find themselves behind.
            now = _own(local) if others else None
            ahead.extend(url for url in others if now and others[url].revision > now.position.revision)
            return bool(ahead) or len(answers) == len(urls)

        waiting.until(is_decided, patience, pause=0.5)
        if not ahead:
            return None
        if not set(ahead) & set(own.members):
            _require_listed(local, Etcd(ahead, local.tls))
        cause = (
            f"{local.name} had outdated data: the etcd at {ahead[0]} has another cluster ID and later data."
        )
        if test:
            return f"{cause} Its data would be set aside."
        stop()
        return f"{cause} Its data is kept in {restore.vacate(local)}, and a state run joins it again."


def _is_stranger(local: LocalMember, own: _Own, url: str) -> bool:
    """Return whether a member's address has gone to a machine of another name, and so of another cluster."""
    by_pillar = {membership.url(address, local.ports.client): name for name, address in local.others.items()}
    expected = by_pillar.get(url) or own.members.get(url)
    try:
        listed = Etcd([url], local.tls).last_seen().members
    except EtcdError:
        return True  # A learner does not tell, and what cannot be checked must not stop a master.
    found = _by_client_url(local, {member.peer_url: member.name for member in listed}).get(url)
    return bool(expected and found and found != expected)


def _require_listed(local: LocalMember, other: Etcd) -> None:
    """Refuse if neither cluster lists the other's member, because then only the pillar connects the two."""
    if local.peer_url not in [member.peer_url for member in other.member_list().members]:
        raise Refused(
            f"{local.name} and the master at {other.urls[0]} run two separate clusters. Correct "
            f"kubernetes:common:masters or, to give up the data of {local.name} and join the other cluster, "
            f"stop etcd here, move {local.data_dir}/member away, and apply the formula again"
        )


def _own(local: LocalMember) -> _Own | None:
    """Ask the member. One that has had no quorum since it started does not answer, so its files are read."""
    etcd = local.etcd(others=False)
    with contextlib.suppress(EtcdError, KeyError):
        position = etcd.positions()[local.client_url]
        names = {member.peer_url: member.name for member in etcd.last_seen().members}
        return _Own(position, _by_client_url(local, names))
    with contextlib.suppress(EtcdError, OSError):
        if history := membership.recorded_history(local):
            stored = database.read(f"{local.data_dir}/member/snap/db")
            return _Own(Position(history, stored.revision), _by_client_url(local, stored.members))
    return None


def _by_client_url(local: LocalMember, by_peer_url: Mapping[str, str]) -> dict[str, str]:
    return {
        membership.url(str(urllib.parse.urlsplit(url).hostname), local.ports.client): name
        for url, name in by_peer_url.items()
    }


@contextlib.contextmanager
def _locked(directory: str) -> Iterator[None]:
    """Keep the node agent from acting on what it saw before a state run joined the master again."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)

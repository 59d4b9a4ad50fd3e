"""Reads and changes the members of an etcd cluster, through the JSON gateway of etcd 3.5 and later."""

from __future__ import annotations

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Sequence

import requests

from _k8s_formula.core import http, waiting
from _k8s_formula.core.errors import FormulaError, Refused

_STATUS_SECONDS = 1.5
_ANSWER_SECONDS = 3
# This is etcdctl's limit. etcd never answers a change of members that it gets while another is under way.
_CHANGE_SECONDS = 5


class EtcdError(FormulaError):
    """etcd did not answer, or reported an error. Trying again may help."""


class Tls(NamedTuple):
    """The paths of etcd's CA certificate, and of a client certificate and its key."""

    ca: str
    certificate: str
    key: str


class Member(NamedTuple):
    """One member of an etcd cluster."""

    id: str
    name: str  # empty until the member has started
    peer_url: str
    client_url: str
    learner: bool

    def __str__(self) -> str:
        return self.name or self.peer_url


class MemberList(NamedTuple):
    """The ID of a cluster, and its members."""

    cluster: str
    members: Sequence[Member]


class Position(NamedTuple):
    """A member's etcd cluster ID, which each restore changes, and its revision."""

    history: str
    revision: int


class Etcd:
    """A client that sends each request to the first of its client URLs that answers."""

    def __init__(self, urls: Sequence[str], tls: Tls) -> None:
        self.urls = list(urls)
        self.tls = tls

    def at(self, *members: Member) -> Etcd:
        """Return a client that asks only these members."""
        return Etcd([member.client_url for member in members if member.client_url], self.tls)

    def member_list(self) -> MemberList:
        """Return the cluster's members. The read is linearizable, so it fails without a quorum."""
        return _member_list(self.call("cluster/member/list", {"linearizable": True}))

    def last_seen(self) -> MemberList:
        """Return the members as one of them last saw them. This needs no quorum."""
        return _member_list(self.call("cluster/member/list", {}))

    def positions(self) -> dict[str, Position]:
        """Ask all of this client's members at once, and return the position of those that answer, by URL."""

        def ask(url: str) -> Position | None:
            try:
                header = Etcd([url], self.tls).call("maintenance/status", {}, _STATUS_SECONDS)["header"]
            except EtcdError:
                return None
            return Position(header["cluster_id"], int(header.get("revision", 0)))

        with ThreadPoolExecutor(len(self.urls) or 1) as pool:
            return {url: found for url, found in zip(self.urls, pool.map(ask, self.urls)) if found}

    def status(self) -> Any:
        """Return the status of the first member that answers. A learner answers no other request."""
        return self.call("maintenance/status", {})

    def has_quorum(self) -> bool:
        """Return whether one of this client's members answers, and has a quorum."""
        try:
            self.member_list()
        except EtcdError:
            return False
        return True

    def health(self) -> list[dict[str, Any]]:
        """Return the health of each member. Without a quorum, the list is one that a member last saw."""
        try:
            member_list = self.member_list()
        except EtcdError:
            member_list = self.last_seen()
        return [self._health(member, member_list.cluster) for member in sorted(member_list.members, key=str)]

    def _health(self, member: Member, cluster: str) -> dict[str, Any]:
        try:
            status = self.at(member).status()
        except EtcdError:
            status = {}
        alarms = [error for error in status.get("errors", ()) if "alarm" in error]
        if status and status["header"]["cluster_id"] != cluster:
            alarms.append("(its cluster ID differs, so its data predates a restore or is another cluster's)")
        return {
            "name": str(member),
            "id": f"{int(member.id):x}",
            "peer_url": member.peer_url,
            "healthy": bool(status) and not member.learner and not alarms and self.at(member).has_quorum(),
            "leader": status.get("leader") == member.id,
            "learner": member.learner,
            "version": status.get("version"),
            "size": int(status.get("dbSize", 0)),
            "quota": int(status.get("dbSizeQuota", 0)),  # etcd reports it from 3.6 on
            "alarms": alarms,
        }

    def add_learner(self, peer_url: str) -> MemberList:
        """Add a member that does not vote yet, and return the new list of members."""
        body = {"peerURLs": [peer_url], "isLearner": True}
        return _member_list(self.call("cluster/member/add", body, _CHANGE_SECONDS))

    def promote(self, member_id: str) -> None:
        """Make a learner a voting member. etcd refuses until the learner has caught up."""
        self.call("cluster/member/promote", {"ID": member_id}, _CHANGE_SECONDS)

    def update_peer_url(self, member_id: str, peer_url: str) -> None:
        """Change the URL at which the other members reach a member."""
        self.call("cluster/member/update", {"ID": member_id, "peerURLs": [peer_url]}, _CHANGE_SECONDS)

    def remove(self, name: str, test: bool = False, timeout: float = 30) -> Member | None:
        """Remove the member that has exactly this name or peer URL, and return it, or None if none has.

        This refuses to remove a member that the quorum depends on.
        """
        found = [member for member in self.member_list().members if name in (member.name, member.peer_url)]
        if not name or not found:
            return None
        if len(found) > 1:
            raise Refused(f"{name} is the name of {len(found)} etcd members; give the peer URL of one")
        leaving = found[0]
        staying = self.remaining_voters(leaving)

        def remove_if_listed() -> None:
            if leaving in self.at(*staying).member_list().members:
                self._transfer_leadership(leaving, staying[0])
                self.at(*staying).call("cluster/member/remove", {"ID": leaving.id}, _CHANGE_SECONDS)

        if not test:
            # etcd refuses any change of members until they have all been connected for five seconds.
            waiting.retry(remove_if_listed, EtcdError, timeout, pause=0.5)
        return leaving

    def remaining_voters(self, leaving: Member) -> list[Member]:
        """Return the healthy voting members other than `leaving`, or refuse if they are not a quorum."""
        voters = [member for member in self.member_list().members if member != leaving and not member.learner]
        if not voters:
            raise Refused(f"{leaving} is etcd's last member, so it cannot be removed")
        working = [member for member in voters if self.at(member).has_quorum()]
        if len(working) <= len(voters) // 2:
            down = ", ".join(str(member) for member in voters if member not in working)
            raise Refused(f"Without {leaving}, etcd would lose its quorum; repair or remove {down} first")
        return working

    def _transfer_leadership(self, leaving: Member, successor: Member) -> None:
        """Move the leadership away from a leaving member, so that clients need not wait for an election."""
        if self.at(successor).status().get("leader") == leaving.id:
            with contextlib.suppress(EtcdError):
                self.at(leaving).call("maintenance/transfer-leadership", {"targetID": successor.id})

    def call(self, path: str, body: Any, timeout: float = _ANSWER_SECONDS) -> Any:
        """Send a request to a path below /v3/, and return the first successful answer."""
        causes = []
        for url in list(self.urls):
            try:
                answer = self._post(url, path, body, timeout)
            except (OSError, ValueError, EtcdError) as cause:
                causes.append(f"{url}: {http.underlying(cause)}")
            else:
                self.urls.sort(key=url.__ne__)  # The next call does not wait for a dead member again.
                return answer
        raise EtcdError("; ".join(causes) or "no etcd member has a client URL")

    def _post(self, url: str, path: str, body: Any, timeout: float) -> Any:
        with contextlib.closing(http.ClusterSession(self.tls.ca, self.tls[1:])) as session:
            response = session.send(requests.Request("POST", f"{url}/v3/{path}", json=body), timeout)
        answer = json.loads(response.content)
        if response.status_code != 200:
            raise EtcdError(answer.get("message") or response.reason)
        return answer


def _member_list(answer: Any) -> MemberList:
    members = [
        Member(
            item["ID"],
            item.get("name", ""),
            item["peerURLs"][0],
            (item.get("clientURLs") or [""])[0],
            item.get("isLearner", False),
        )
        for item in answer["members"]
    ]
    return MemberList(answer["header"]["cluster_id"], members)

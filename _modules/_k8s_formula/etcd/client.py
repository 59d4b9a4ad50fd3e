"""An etcd cluster's members, through the JSON gateway that 3.5 and later serve on the client port."""

from __future__ import annotations

import contextlib
import http.client
import json
import ssl
import time
from typing import Any, NamedTuple, Sequence

from _k8s_formula.core.errors import FormulaError, Refused

_ANSWER_SECONDS = 3
_CHANGE_SECONDS = 15


class EtcdError(FormulaError):
    pass


class Tls(NamedTuple):
    ca: str
    certificate: str
    key: str


class Member(NamedTuple):
    id: str
    name: str  # empty until it has started
    peer_url: str
    client_url: str
    learner: bool

    def __str__(self) -> str:
        return self.name or self.peer_url


class MemberList(NamedTuple):
    cluster: str
    members: Sequence[Member]


class Etcd:
    """The cluster behind these client URLs."""

    def __init__(self, urls: Sequence[str], tls: Tls) -> None:
        self.urls = list(urls)
        self.tls = tls

    def at(self, *members: Member) -> Etcd:
        return Etcd([member.client_url for member in members if member.client_url], self.tls)

    def member_list(self) -> MemberList:
        """The read is linearizable, so it is answered only by a member that has a quorum behind it."""
        return _member_list(self.call("cluster/member/list", {"linearizable": True}))

    def status(self) -> Any:
        """Of the first member that answers. A learner answers nothing else."""
        return self.call("maintenance/status", {})

    def has_quorum(self) -> bool:
        try:
            self.member_list()
        except EtcdError:
            return False
        return True

    def health(self) -> list[dict[str, Any]]:
        """One row for each member. Without a quorum, as far as a running member remembers them."""
        try:
            listed = self.member_list()
        except EtcdError:
            listed = _member_list(self.call("cluster/member/list", {}))
        return [self._health(member) for member in sorted(listed.members, key=str)]

    def _health(self, member: Member) -> dict[str, Any]:
        try:
            status = self.at(member).status()
        except EtcdError:
            status = {}
        alarms = [error for error in status.get("errors", ()) if "alarm" in error]
        return {
            "name": str(member),
            "id": f"{int(member.id):x}",
            "peer_url": member.peer_url,
            "healthy": bool(status) and not member.learner and not alarms and self.at(member).has_quorum(),
            "leader": status.get("leader") == member.id,
            "learner": member.learner,
            "version": status.get("version"),
            "size": int(status.get("dbSize", 0)),
            "alarms": alarms,
        }

    def add_learner(self, peer_url: str) -> MemberList:
        body = {"peerURLs": [peer_url], "isLearner": True}
        return _member_list(self.call("cluster/member/add", body, _CHANGE_SECONDS))

    def promote(self, member_id: str) -> None:
        self.call("cluster/member/promote", {"ID": member_id}, _CHANGE_SECONDS)

    def move(self, member_id: str, peer_url: str) -> None:
        self.call("cluster/member/update", {"ID": member_id, "peerURLs": [peer_url]}, _CHANGE_SECONDS)

    def remove(self, name: str, test: bool = False, timeout: float = 30) -> Member | None:
        """Remove the member of exactly this name or peer URL, if there is one, and return it."""
        deadline = time.monotonic() + timeout
        found = [member for member in self.member_list().members if name in (member.name, member.peer_url)]
        if not name or not found:
            return None
        if len(found) > 1:
            raise Refused(f"{name} is the name of {len(found)} etcd members; give the peer URL of one")
        leaving = found[0]
        staying = self.survivors(leaving)
        while not test:
            try:
                if leaving in self.at(*staying).member_list().members:
                    self._hand_over(leaving, staying[0])
                    self.at(*staying).call("cluster/member/remove", {"ID": leaving.id}, _CHANGE_SECONDS)
                break
            except EtcdError:  # etcd wants its members connected for five seconds before any change
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
        return leaving

    def survivors(self, leaving: Member) -> list[Member]:
        """The working voters that would be left. Raises Refused unless they make a quorum."""
        voters = [member for member in self.member_list().members if member != leaving and not member.learner]
        if not voters:
            raise Refused(f"{leaving} is etcd's last member, and is not removed")
        working = [member for member in voters if self.at(member).has_quorum()]
        if len(working) <= len(voters) // 2:
            down = ", ".join(str(member) for member in voters if member not in working)
            raise Refused(f"Without {leaving}, etcd would lose its quorum; repair or remove {down} first")
        return working

    def _hand_over(self, leaving: Member, successor: Member) -> None:
        """Spares the clients an election."""
        if self.at(successor).status().get("leader") == leaving.id:
            with contextlib.suppress(EtcdError):
                self.at(leaving).call("maintenance/transfer-leadership", {"targetID": successor.id})

    def call(self, path: str, body: Any, timeout: float = _ANSWER_SECONDS) -> Any:
        causes = []
        for url in list(self.urls):
            try:
                answer = self._post(url, path, body, timeout)
            except (OSError, ValueError, http.client.HTTPException, EtcdError) as cause:
                causes.append(f"{url}: {cause}")
            else:
                self.urls.sort(key=url.__ne__)  # so that a dead member is waited for only once
                return answer
        raise EtcdError("; ".join(causes) or "there is no etcd member to ask")

    def _post(self, url: str, path: str, body: Any, timeout: float) -> Any:
        context = ssl.create_default_context(cafile=self.tls.ca)
        context.load_cert_chain(self.tls.certificate, self.tls.key)
        connection = http.client.HTTPSConnection(url.partition("://")[2], timeout=timeout, context=context)
        with contextlib.closing(connection):
            connection.request("POST", f"/v3/{path}", json.dumps(body))
            response = connection.getresponse()
            answer = json.load(response)
        if response.status != 200:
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

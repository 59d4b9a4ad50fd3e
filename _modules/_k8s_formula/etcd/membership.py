"""How a master becomes an etcd member: it joins the cluster that answers, or else founds one.

Founding is safe only if no cluster can exist. So a master that has ever held data keeps a port open, its
claim, even while etcd is stopped; and a founder needs every other master to be up and to refuse that port.
It opens its own claim before it looks for the last time, so of two candidates at most one goes ahead.

The flags that found or join are in a file that lasts for one start. Any other start without data fails.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import socket
import time
from pathlib import Path
from typing import Callable, Mapping, NamedTuple, Protocol, TypeVar

from _k8s_formula.core import disk
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd.client import Etcd, EtcdError, Tls

_Result = TypeVar("_Result")
_RESTORE = "if its data is lost on most masters, kubernetes.orchestrate.restore brings it back"


class Ports(NamedTuple):
    client: int = 2379
    peer: int = 2380
    claim: int = 2382
    api: int = 6443


class LocalMember(NamedTuple):
    """One master's place in the cluster."""

    name: str
    address: str
    others: Mapping[str, str]  # name -> address
    data_dir: str
    record: str  # remembers the cluster, outside the data directory
    first_start: str  # an environment file of the unit
    tls: Tls
    ports: Ports = Ports()

    @property
    def peer_url(self) -> str:
        return url(self.address, self.ports.peer)

    @property
    def client_url(self) -> str:
        return url(self.address, self.ports.client)

    def name_at(self, peer_url: str) -> str | None:
        """The master that has this peer URL. A member that never started has no name of its own."""
        masters = {self.name: self.address, **self.others}
        return next((name for name, at in masters.items() if url(at, self.ports.peer) == peer_url), None)

    def etcd(self, *, own: bool = True, others: bool = True) -> Etcd:
        addresses = [*([self.address] if own else []), *(self.others.values() if others else [])]
        return Etcd([url(address, self.ports.client) for address in addresses], self.tls)


class Machine(Protocol):
    def claim(self) -> None: ...

    def release(self) -> None: ...

    def stop_etcd(self) -> None: ...


def url(address: str, port: int) -> str:
    return f"https://{endpoint(address, port)}"


def has_data(data_dir: str) -> bool:
    """A start that failed leaves a database behind, but no log."""
    return any(Path(data_dir, "member/wal").glob("*.wal"))


def recorded(local: LocalMember) -> dict[str, str]:
    file = Path(local.record)
    return dict(json.loads(file.read_text())) if file.exists() else {}


def admit(local: LocalMember, machine: Machine, test: bool, timeout: float = 90) -> str | None:
    """Prepare the start of a member that has no data, and say how it starts."""
    if has_data(local.data_dir):
        _require_membership(local)
        return None
    return _patiently(lambda: _admit(local, machine, test), 0 if test else timeout)


def is_settled(local: LocalMember) -> bool:
    return (
        has_data(local.data_dir)
        and recorded(local).get("peer_url") == local.peer_url
        and not os.path.exists(local.first_start)
    )


def settle(local: LocalMember, timeout: float = 120) -> None:
    """Wait for the member that has started, give it its vote and its present address, and record it."""
    before = recorded(local)
    if before.get("peer_url", local.peer_url) != local.peer_url:
        _patiently(lambda: local.etcd().move(before["member"], local.peer_url), timeout)
    _patiently(lambda: _settle(local), timeout)


def unsettle(local: LocalMember) -> None:
    """Forget the member, but not that there was a cluster."""
    disk.write(local.record, json.dumps({"data_dir": local.data_dir}))


def listens(address: str, port: int) -> bool | None:
    """None if the machine gives no answer."""
    try:
        socket.create_connection((address, port), timeout=2).close()
    except ConnectionRefusedError:
        return False
    except OSError:
        return None
    return True


def _admit(local: LocalMember, machine: Machine, test: bool) -> str:
    running = {name: at for name, at in local.others.items() if listens(at, local.ports.client)}
    if running:
        if not test or os.path.exists(local.tls.certificate):  # a dry run has issued none
            _join(local, local._replace(others=running).etcd(own=False), machine, test)
        return f"joins the cluster of {', '.join(running)} as a learner"
    if recorded(local):
        kind = EtcdError if local.others else Refused
        raise kind(f"{local.data_dir} has lost its data and no other member of its cluster runs; {_RESTORE}")
    _require_no_claims(local)
    if not test:
        machine.claim()
        try:
            _require_no_claims(local)
        except EtcdError:
            machine.release()
            raise
        machine.stop_etcd()
        _first_start(local, "new", {local.name: local.peer_url})
    return "founds a cluster"


def _require_no_claims(local: LocalMember) -> None:
    for name, address in local.others.items():
        claims = listens(address, local.ports.claim)
        if claims is None:
            raise EtcdError(
                f"No new etcd cluster is started while {name} may hold an old one: "
                f"{endpoint(address, local.ports.claim)} gives no answer. Start {name}, open that port, "
                "or leave it out of kubernetes:common:masters"
            )
        if claims:
            raise EtcdError(
                f"No new etcd cluster is started, because {name} belongs to one. Start etcd there; {_RESTORE}"
            )
        if listens(address, local.ports.api):  # a firewall that rejects looks like a closed port
            raise EtcdError(
                f"No new etcd cluster is started, because {name} runs an API server. Open its ports "
                f"{local.ports.client}, {local.ports.peer} and {local.ports.claim} to this master"
            )


def _join(local: LocalMember, etcd: Etcd, machine: Machine, test: bool) -> None:
    try:
        members = etcd.member_list().members
    except EtcdError as cause:
        raise EtcdError(f"etcd has no quorum to join ({cause}); {_RESTORE}") from None
    former = [member for member in members if local.name == member.name or local.peer_url == member.peer_url]
    for member in former:
        if member.peer_url != local.peer_url and etcd.at(member).has_quorum():
            raise Refused(f"Another machine, at {member.peer_url}, is the etcd member {local.name}")
        etcd.survivors(member)
    if test:
        return
    machine.stop_etcd()
    for member in former:  # it has forgotten its votes, so it must not come back under its id
        etcd.remove(member.peer_url)
    try:
        members = etcd.add_learner(local.peer_url).members
    except EtcdError as cause:
        others = (member for member in members if member not in former)
        behind = [str(member) for member in others if not etcd.at(member).has_quorum()]
        cure = f"; first apply the formula to, or remove, {', '.join(behind)}" if behind else ""
        raise EtcdError(f"etcd takes no new member ({cause}){cure}") from None
    unsettle(local)
    machine.claim()
    names = {
        local.name if item.peer_url == local.peer_url else item.name or item.id: item for item in members
    }
    _first_start(local, "existing", {name: member.peer_url for name, member in names.items()})


def _first_start(local: LocalMember, state: str, members: Mapping[str, str]) -> None:
    # etcd would take the database of a failed start, or of a member that lost only its log, for its own.
    if os.path.exists(f"{local.data_dir}/member"):
        set_aside(local.data_dir)
    variables = {
        "CLUSTER": ",".join(f"{name}={peer_url}" for name, peer_url in members.items()),
        "CLUSTER_STATE": state,
        "CLUSTER_TOKEN": new_token(),
    }
    disk.write(local.first_start, "".join(f"ETCD_INITIAL_{k}={v}\n" for k, v in variables.items()))


def new_token() -> str:
    """Gives each cluster an id of its own, so that members of two never mix."""
    return os.urandom(8).hex()


def set_aside(data_dir: str) -> str:
    """Within the directory, which may be a mount point."""
    kept = f"{data_dir}/replaced-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{new_token()[:4]}"
    os.mkdir(kept, 0o700)
    os.rename(f"{data_dir}/member", f"{kept}/member")
    return kept


def _settle(local: LocalMember) -> None:
    own = local.etcd(others=False)
    if has_data(local.data_dir):
        Path(local.first_start).unlink(missing_ok=True)
    status = own.status()
    member = status["header"]["member_id"]
    if status.get("isLearner"):
        local.etcd(own=False).promote(member)
    cluster = own.member_list().cluster
    Path(local.first_start).unlink(missing_ok=True)
    record = {"cluster": cluster, "member": member, "peer_url": local.peer_url, "data_dir": local.data_dir}
    disk.write(local.record, json.dumps(record))


def _require_membership(local: LocalMember) -> None:
    """Data that the cluster has disowned would only crash etcd, or serve the past."""
    if not local.others or local.etcd(others=False).has_quorum():
        return
    listed, record = None, recorded(local)
    with contextlib.suppress(EtcdError):
        listed = local.etcd(own=False).member_list()
    if listed and not any(
        member.id == record["member"] if "member" in record else member.peer_url == local.peer_url
        for member in listed.members
    ):
        raise Refused(
            f"{local.name} was removed from the cluster that the other masters run, or missed its restore. "
            f"To join again, stop etcd here, move {local.data_dir}/member away and apply again"
        )


def _patiently(step: Callable[[], _Result], timeout: float) -> _Result:
    deadline = time.monotonic() + timeout
    pause = 0.1
    while True:
        try:
            return step()
        except EtcdError as cause:
            if isinstance(cause, Refused) or time.monotonic() >= deadline:
                raise
        time.sleep(random.uniform(pause / 2, pause))  # two candidates must not keep meeting
        pause = min(pause * 1.3, 1)

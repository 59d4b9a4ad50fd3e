"""Makes a master a member of etcd: it joins the cluster that is running, or else creates one.

Creating is safe only if no cluster exists, not even a stopped one. So every master that has ever held data
listens on the claim port, even while its etcd is stopped. A master creates a cluster only if all the other
masters are up and refuse connections to that port. It opens its own claim port before it checks them for
the last time, so of two masters that try at once, at most one goes ahead.

The flags that create or join a cluster are in a file that is deleted after the first start. Without that
file, an etcd that has no data fails to start.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple, Protocol, TypeVar

from _k8s_formula.core import disk, records, waiting
from _k8s_formula.core.addresses import endpoint
from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd.client import Etcd, EtcdError, Tls

_Result = TypeVar("_Result")
_RESTORE_HINT = "if most masters have lost etcd's data, restore a snapshot with `salt-run k8s.restore`"
_LOST_DATA_SECONDS = 10  # how long a master without its data waits for another member to start
_QUICK_RETRY_SECONDS = 2.5


class Ports(NamedTuple):
    """The ports on a master: etcd's two, the claim port, and that of the API server."""

    client: int = 2379
    peer: int = 2380
    claim: int = 2382
    api: int = 6443


class LocalMember(NamedTuple):
    """The settings of the etcd member on this master."""

    name: str
    address: str
    others: Mapping[str, str]  # the other masters' addresses, by name
    data_dir: str
    record: str  # a file outside the data directory, which records that this master was in a cluster
    first_start: str  # an environment file of etcd's unit, which holds the flags of its first start
    tls: Tls
    ports: Ports = Ports()

    @property
    def peer_url(self) -> str:
        """Return the URL at which the other members reach this one."""
        return url(self.address, self.ports.peer)

    @property
    def client_url(self) -> str:
        """Return the URL at which clients reach this member."""
        return url(self.address, self.ports.client)

    def name_at(self, peer_url: str) -> str | None:
        """Return the name of the master at a peer URL. etcd has no name for a member that never started."""
        masters = {self.name: self.address, **self.others}
        return next((name for name, at in masters.items() if url(at, self.ports.peer) == peer_url), None)

    def etcd(self, *, own: bool = True, others: bool = True) -> Etcd:
        """Return a client that asks this master's member, the other masters' members, or both."""
        addresses = [*([self.address] if own else []), *(self.others.values() if others else [])]
        return Etcd([url(address, self.ports.client) for address in addresses], self.tls)


def from_json(fields: Mapping[str, Any]) -> LocalMember:
    """Return the member whose fields were stored as JSON."""
    return LocalMember(**{**fields, "tls": Tls(*fields["tls"]), "ports": Ports(*fields["ports"])})


class Services(Protocol):
    """What `admit` needs from the rest of the master."""

    def open_claim_port(self) -> None:
        """Listen on the claim port, also after a reboot."""

    def close_claim_port(self) -> None:
        """Stop listening on the claim port."""

    def stop_etcd(self) -> None:
        """Stop this master's etcd, if it runs."""

    def require_no_former_cluster(self) -> None:
        """Refuse if anything but another master's ports shows that there has been a cluster."""


def url(address: str, port: int) -> str:
    """Return the https:// URL of an address and a port."""
    return f"https://{endpoint(address, port)}"


def has_data(data_dir: str) -> bool:
    """Return whether a data directory has a write-ahead log. A failed start leaves only a database."""
    return any(Path(data_dir, "member/wal").glob("*.wal"))


def _recorded(local: LocalMember) -> dict[str, str]:
    """Return the member's record. A damaged one still shows that this master was in a cluster."""
    if not os.path.exists(local.record):
        return {}
    return records.load(local.record) or {"data_dir": local.data_dir}


def recorded_history(local: LocalMember) -> str | None:
    """Return the ID of the etcd cluster in which this member last became a voter with its present data."""
    return _recorded(local).get("cluster")


def admit(local: LocalMember, services: Services, test: bool, timeout: float = 90) -> str | None:
    """Prepare the first start of a member without data, and return whether it joins or creates a cluster.

    The result is a phrase for the state's comment. It is None for a member that has data, which is refused
    if the running cluster does not list it.
    """
    if has_data(local.data_dir):
        _require_membership(local)
        return None
    if _recorded(local) and not _others_run(local, 0 if test else min(timeout, _LOST_DATA_SECONDS)):
        raise _lost_data(local)
    return _retry(lambda: _admit(local, services, test), 0 if test else timeout)


def is_voter(local: LocalMember) -> bool:
    """Return whether `make_voter` has finished for this member at its current address."""
    return (
        has_data(local.data_dir)
        and _recorded(local).get("peer_url") == local.peer_url
        and not os.path.exists(local.first_start)
    )


def make_voter(local: LocalMember, timeout: float = 120) -> None:
    """Wait for the member to start, update its peer URL, promote it if it is a learner, and record it."""
    before = _recorded(local)
    if "member" in before and before.get("peer_url", local.peer_url) != local.peer_url:
        _retry(lambda: local.etcd().update_peer_url(before["member"], local.peer_url), timeout)
    _retry(lambda: _promote_and_record(local), timeout)


def forget_member_id(local: LocalMember) -> None:
    """Remove the member's ID from the record. The record stays, so this master never creates a cluster."""
    disk.write(local.record, json.dumps({"data_dir": local.data_dir}))


def listens(address: str, port: int) -> bool | None:
    """Return True if a port is open, False if it refuses connections, and None if there is no answer."""
    try:
        socket.create_connection((address, port), timeout=2).close()
    except ConnectionRefusedError:
        return False
    except OSError:
        return None
    return True


def _running(local: LocalMember) -> dict[str, str]:
    return {name: at for name, at in local.others.items() if listens(at, local.ports.client)}


def _others_run(local: LocalMember, seconds: float) -> bool:
    return bool(local.others and waiting.until(lambda: _running(local), seconds))


def _lost_data(local: LocalMember) -> Refused:
    return Refused(
        f"{local.data_dir} has lost its data and no other member of its cluster runs; {_RESTORE_HINT}"
    )


def _of_newest_history(local: LocalMember, running: dict[str, str]) -> dict[str, str]:
    """Leave out the masters that still run with data which a restore has replaced."""
    found = local._replace(others=running).etcd(own=False).positions() if len(running) > 1 else {}
    newest = max(found.values(), key=lambda position: position.revision, default=None)
    behind = [at for at, position in found.items() if newest and position.history != newest.history]
    return {name: at for name, at in running.items() if url(at, local.ports.client) not in behind}


def _admit(local: LocalMember, services: Services, test: bool) -> str:
    if running := _running(local):
        if not test or os.path.exists(local.tls.certificate):  # A test run has not issued it yet.
            running = _of_newest_history(local, running)
            _join(local, local._replace(others=running).etcd(own=False), services, test)
        return f"joins the cluster of {', '.join(running)} as a learner"
    if _recorded(local):
        raise _lost_data(local)
    _require_no_claims(local)
    services.require_no_former_cluster()
    if not test:
        services.open_claim_port()
        try:
            _require_no_claims(local)
        except EtcdError:
            services.close_claim_port()
            raise
        services.stop_etcd()
        _prepare_first_start(local, "new", {local.name: local.peer_url})
    return "creates a cluster"


def _require_no_claims(local: LocalMember) -> None:
    for name, address in local.others.items():
        claims = listens(address, local.ports.claim)
        if claims is None:
            raise EtcdError(
                f"No new etcd cluster is started while {name} may hold an old one: "
                f"{endpoint(address, local.ports.claim)} does not answer. Start {name}, open that port, "
                "or remove the master from kubernetes:common:masters"
            )
        if claims:
            raise EtcdError(
                f"No new etcd cluster is started, because {name} belongs to one. "
                f"Start etcd there; {_RESTORE_HINT}"
            )
        if listens(address, local.ports.api):  # A firewall that rejects looks like a closed port.
            raise EtcdError(
                f"No new etcd cluster is started, because {name} runs an API server. Open its ports "
                f"{local.ports.client}, {local.ports.peer} and {local.ports.claim} to this master"
            )


def _join(local: LocalMember, etcd: Etcd, services: Services, test: bool) -> None:
    try:
        members = etcd.member_list().members
    except EtcdError as cause:
        raise EtcdError(
            f"{local.name} cannot join etcd, which has no quorum ({cause}); {_RESTORE_HINT}"
        ) from None
    old_members = [
        member for member in members if local.name == member.name or local.peer_url == member.peer_url
    ]
    for member in old_members:
        if member.peer_url != local.peer_url and etcd.at(member).has_quorum():
            raise Refused(
                f"Another machine, at {member.peer_url}, is already the etcd member {local.name}; "
                "give each master a name of its own"
            )
        etcd.remaining_voters(member)
    if test:
        return
    services.stop_etcd()
    # A member without data has forgotten how it voted, so it must not come back under its old ID.
    for member in old_members:
        etcd.remove(member.peer_url)
    try:
        members = etcd.add_learner(local.peer_url).members
    except EtcdError as cause:
        others = (member for member in members if member not in old_members)
        unhealthy = [str(member) for member in others if not etcd.at(member).has_quorum()]
        advice = f"; first apply the formula to {', '.join(unhealthy)}, or remove them" if unhealthy else ""
        raise EtcdError(f"etcd did not accept {local.name} as a new member ({cause}){advice}") from None
    forget_member_id(local)
    services.open_claim_port()
    names = {
        local.name if item.peer_url == local.peer_url else item.name or item.id: item for item in members
    }
    _prepare_first_start(local, "existing", {name: member.peer_url for name, member in names.items()})


def _prepare_first_start(local: LocalMember, state: str, members: Mapping[str, str]) -> None:
    # etcd would otherwise open a database that is left from a failed start, or whose log is lost.
    if os.path.exists(f"{local.data_dir}/member"):
        set_aside(local.data_dir)
    variables = {
        "CLUSTER": ",".join(f"{name}={peer_url}" for name, peer_url in members.items()),
        "CLUSTER_STATE": state,
        "CLUSTER_TOKEN": new_token(),
    }
    disk.write(local.first_start, "".join(f"ETCD_INITIAL_{k}={v}\n" for k, v in variables.items()))


def new_token() -> str:
    """Return a random cluster token. It gives a cluster its own ID, so that two clusters never mix."""
    return os.urandom(8).hex()


def set_aside(data_dir: str) -> str:
    """Move the member's data to a new directory, and return its path.

    The new directory is inside the data directory, because that may be a mount point.
    """
    kept = f"{data_dir}/replaced-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{new_token()[:4]}"
    os.mkdir(kept, 0o700)
    os.rename(f"{data_dir}/member", f"{kept}/member")
    return kept


def _promote_and_record(local: LocalMember) -> None:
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
    """Refuse data of a member that the cluster does not list. etcd would crash or serve stale data."""
    if not local.others or local.etcd(others=False).has_quorum():
        return
    member_list, record = None, _recorded(local)
    with contextlib.suppress(EtcdError):
        member_list = local.etcd(own=False).member_list()
    if member_list and not any(
        member.id == record["member"] if "member" in record else member.peer_url == local.peer_url
        for member in member_list.members
    ):
        raise Refused(
            f"{local.name} was removed from the cluster that the other masters run. "
            f"To join again, stop etcd here, move {local.data_dir}/member away, and apply the formula again"
        )


def _retry(step: Callable[[], _Result], timeout: float) -> _Result:
    """Call `step` until it raises no EtcdError: often at first, and then less often."""
    if timeout > _QUICK_RETRY_SECONDS:
        with contextlib.suppress(EtcdError):
            return waiting.retry(step, EtcdError, _QUICK_RETRY_SECONDS, pause=0.2)
        timeout -= _QUICK_RETRY_SECONDS
    # The pauses are random. They must vary by more than it takes to open the claim port, or two masters
    # that both try to create the cluster would keep seeing each other's claim.
    return waiting.retry(step, EtcdError, timeout, pause=0.7)

"""When a master creates a cluster, joins one, or is refused."""

import json
import time
from pathlib import Path

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import membership
from _k8s_formula.etcd.client import EtcdError
from tests.support.fake_etcd import ADDRESSES, PORTS, Cluster, local_member, write_data


class Services:
    def __init__(self):
        self.claims = False
        self.stopped = False
        self.former = None

    def open_claim_port(self):
        self.claims = True

    def close_claim_port(self):
        self.claims = False

    def require_no_former_cluster(self):
        if self.former:
            raise Refused(self.former)

    def stop_etcd(self):
        self.stopped = True


@pytest.fixture(autouse=True)
def cluster(monkeypatch):
    return Cluster(monkeypatch)


@pytest.fixture
def local(tmp_path):
    return local_member(tmp_path)


@pytest.fixture
def services():
    return Services()


def admit(local, services, test=False):
    return membership.admit(local, services, test, timeout=0)


def first_start(local):
    file = Path(local.first_start)
    return dict(line.split("=", 1) for line in file.read_text().split()) if file.exists() else None


def test_a_master_founds_a_cluster_of_itself_alone_and_claims_it(local, services):
    assert admit(local, services) == "creates a cluster"
    assert first_start(local)["ETCD_INITIAL_CLUSTER"] == "ctl01=https://192.0.2.1:2380"
    assert first_start(local)["ETCD_INITIAL_CLUSTER_STATE"] == "new"
    assert services.claims


@pytest.mark.parametrize(
    ("port", "answer", "cause"),
    [
        (PORTS.claim, True, "ctl03 belongs to one"),
        (PORTS.claim, None, "ctl03 may hold an old one"),
        (PORTS.api, True, "ctl03 runs an API server"),
    ],
)
def test_no_cluster_is_founded_while_another_may_exist(cluster, local, services, port, answer, cause):
    cluster.ports[ADDRESSES["ctl03"], port] = answer
    with pytest.raises(EtcdError, match=cause):
        admit(local, services)
    assert (first_start(local), services.claims) == (None, False)


def test_a_master_backs_off_if_another_claims_at_the_same_moment(cluster, local):
    class Racing(Services):
        def open_claim_port(self):
            self.claims = cluster.ports[ADDRESSES["ctl02"], PORTS.claim] = True

    services = Racing()
    with pytest.raises(EtcdError, match="ctl02 belongs to one"):
        admit(local, services)
    assert (first_start(local), services.claims) == (None, False)


def test_a_master_that_backs_off_tries_again_after_long_and_random_pauses(
    cluster, local, services, monkeypatch
):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(pauses))
    cluster.ports[ADDRESSES["ctl02"], PORTS.claim] = True
    with pytest.raises(EtcdError):
        membership.admit(local, services, test=False, timeout=90)
    assert 90 <= sum(pauses) < 93
    assert pauses[0] < 0.5
    assert max(pauses[-60:]) - min(pauses[-60:]) > 0.4


def test_a_former_cluster_keeps_a_master_from_founding_but_not_from_joining(cluster, local, services):
    services.former = "There is a backup."
    with pytest.raises(Refused, match="There is a backup"):
        admit(local, services)
    assert (first_start(local), services.claims) == (None, False)
    cluster.add("ctl02")
    assert admit(local, services).startswith("joins")


@pytest.mark.parametrize(("is_alone", "seconds"), [(True, 0), (False, 11)])
def test_a_master_that_lost_its_data_is_refused_in_seconds(local, services, monkeypatch, is_alone, seconds):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(pauses))
    membership.forget_member_id(local)
    with pytest.raises(Refused, match=r"has lost its data.*salt-run k8s\.restore"):
        membership.admit(local._replace(others={}) if is_alone else local, services, test=False)
    assert first_start(local) is None
    assert sum(pauses) <= seconds


def test_the_database_of_a_failed_start_is_kept_but_not_used(local, services):
    Path(local.data_dir, "member/snap").mkdir(parents=True)
    admit(local, services)
    (kept,) = Path(local.data_dir).iterdir()
    assert (kept / "member/snap").is_dir()


def test_a_master_joins_a_running_cluster_as_a_learner(cluster, local, services):
    cluster.add("ctl02")
    assert admit(local, services) == "joins the cluster of ctl02 as a learner"
    assert cluster.members["99"]["isLearner"]
    assert first_start(local)["ETCD_INITIAL_CLUSTER_STATE"] == "existing"
    assert (
        first_start(local)["ETCD_INITIAL_CLUSTER"]
        == "ctl02=https://192.0.2.2:2380,ctl01=https://192.0.2.1:2380"
    )
    assert services.claims
    assert Path(local.record).exists()


def test_a_rebuilt_master_replaces_its_old_member(cluster, local, services):
    old, *_ = (cluster.add(name, running=name != "ctl01") for name in ADDRESSES)
    admit(local, services)
    assert cluster.changes == ["remove", "add"]
    assert old not in cluster.members
    assert services.stopped


@pytest.mark.parametrize("running", [[], ["ctl02", "ctl03"]], ids=["founding", "joining"])
def test_a_test_run_says_the_same_and_changes_nothing(cluster, local, services, running):
    for name in ADDRESSES:
        cluster.add(name, running=name in running)
    predicted = admit(local, services, test=True)
    assert (cluster.changes, first_start(local), services.claims, services.stopped) == (
        [],
        None,
        False,
        False,
    )
    assert admit(local, services) == predicted


def test_a_cluster_without_a_quorum_is_neither_joined_nor_replaced(cluster, local, services):
    for name in ADDRESSES:
        cluster.add(name, running=name == "ctl02")
    with pytest.raises(EtcdError, match="no quorum"):
        admit(local, services)
    assert first_start(local) is None


def test_the_name_of_a_healthy_member_elsewhere_is_refused(cluster, local, services):
    cluster.add("ctl01", address="192.0.2.9")
    cluster.add("ctl02")
    with pytest.raises(Refused, match="Another machine"):
        admit(local, services)
    assert cluster.changes == []


def test_data_is_accepted_unless_the_running_cluster_does_not_list_its_member(cluster, local, services):
    write_data(local.data_dir)
    assert admit(local, services) is None
    cluster.add("ctl02")
    cluster.add("ctl03")
    with pytest.raises(Refused, match="ctl01 was removed"):
        admit(local, services)
    cluster.add("ctl01", running=False)
    assert admit(local, services) is None
    Path(local.record).write_text(json.dumps({"member": "an ID from before a restore"}))
    with pytest.raises(Refused, match="ctl01 was removed"):
        admit(local, services)


def test_a_learner_is_promoted_and_recorded_and_loses_its_first_start_flags(cluster, local):
    cluster.add("ctl02")
    member = cluster.add("ctl01", learner=True)
    write_data(local.data_dir)
    Path(local.first_start).touch()
    assert not membership.is_voter(local)
    membership.make_voter(local, timeout=0)
    assert (cluster.changes, first_start(local)) == (["promote"], None)
    record = {"cluster": "77", "member": member, "peer_url": local.peer_url, "data_dir": local.data_dir}
    assert json.loads(Path(local.record).read_text()) == record
    assert membership.is_voter(local)


def test_a_member_at_a_new_address_tells_the_cluster(cluster, local):
    member, old = cluster.add("ctl01"), "https://192.0.2.9:2380"
    cluster.members[member]["peerURLs"] = [old]
    write_data(local.data_dir)
    Path(local.record).write_text(json.dumps({"member": member, "peer_url": old}))
    assert not membership.is_voter(local)
    membership.make_voter(local, timeout=0)
    assert cluster.members[member]["peerURLs"] == [local.peer_url]

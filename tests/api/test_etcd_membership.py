"""Membership, against real etcd processes."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from _k8s_formula.core.errors import Refused
from _k8s_formula.etcd import etcd_unit, membership
from _k8s_formula.etcd.client import EtcdError
from tests.support.etcd_masters import masters


@pytest.fixture
def bare(tmp_path):
    """One name and address is the start of the other two."""
    with masters(tmp_path, 2, 21, 22) as made:
        yield made


@pytest.fixture(scope="module")
def founded(tmp_path_factory):
    with masters(tmp_path_factory.mktemp("etcd"), 2, 21, 22) as made, ThreadPoolExecutor(3) as pool:
        ways = list(pool.map(lambda master: master.converge(), made))
        made[0].etcdctl("put", "greeting", "hello")
        yield made, ways, made[0].etcd.member_list().cluster


@pytest.fixture
def three(founded):
    """The shared cluster. A test leaves it whole, and the same cluster."""
    made, _, cluster = founded
    yield made
    for master in made:
        master.wait()
        assert master.etcd.member_list().cluster == cluster
        assert master.get("greeting") == "hello"
        # etcd notes on disk that a change of members is committed only with the next write.
        master.etcdctl("put", "flush", "")
    assert voters(made[0]) == ["ctl2", "ctl21", "ctl22"]


def voters(master):
    return sorted(member.name for member in master.etcd.member_list().members if not member.learner)


def ids(master):
    return {member.name: member.id for member in master.etcd.member_list().members}


def test_of_three_that_start_at_once_exactly_one_founds(founded, three):
    assert sorted(way.split()[0] for way in founded[1]) == ["creates", "joins", "joins"]
    assert [master.converge() for master in three] == [None] * 3
    assert not any(os.path.exists(master.local.first_start) for master in three)
    health = three[0].etcd.health()
    assert [row["healthy"] for row in health] == [True] * 3
    assert sum(row["leader"] for row in health) == 1


def test_a_rebuilt_master_rejoins_under_a_new_id_and_a_dry_run_only_says_so(three):
    first, second, _ = three
    before = ids(second)
    first.rebuild()
    predicted = first.admit(test=True)
    assert ids(second) == before
    assert first.converge() == predicted == "joins the cluster of ctl21, ctl22 as a learner"
    assert {name for name, member in ids(second).items() if member != before[name]} == {"ctl2"}


def test_a_plain_start_without_data_fails(three):
    third = three[2]
    third.wipe()
    third.start_etcd()
    assert third.process.wait(120) != 0
    assert not membership.has_data(third.local.data_dir)
    assert third.converge().startswith("joins")


def test_a_join_that_was_cut_short_is_finished_by_the_next_run(three):
    second = three[1]
    second.rebuild()
    second.admit()
    assert [name for name, row in etcd_unit.health(three[0].local).items() if row["learner"]] == ["ctl21"]
    second.converge()


def test_no_cluster_is_founded_beside_one_that_is_stopped(three):
    first, *others = three
    for master in three:
        master.stop_etcd()
    first.rebuild()
    with pytest.raises(EtcdError, match="ctl21 belongs to one"):
        first.admit(timeout=0)
    assert not os.path.exists(first.local.first_start)
    for master in others:
        master.start_etcd()
    first.converge()


def test_removal_takes_exactly_one_member_and_never_the_quorum(three):
    first, second, third = three
    third.stop_etcd()
    second.wait()
    with pytest.raises(Refused, match="would lose its quorum; repair or remove ctl22 first"):
        second.etcd.remove("ctl2")
    assert [row["healthy"] for row in second.etcd.health()] == [True, True, False]
    third.start_etcd()
    third.wait()
    assert second.etcd.remove("ctl") is None
    assert second.etcd.remove("ctl2", test=True).name == "ctl2"
    assert len(voters(second)) == 3
    second.etcd.remove("ctl2", timeout=120)
    assert voters(second) == ["ctl21", "ctl22"]

    first.stop_etcd()
    with pytest.raises(Refused, match="was removed"):
        first.admit()
    first.wipe()
    first.converge()


def test_a_second_machine_cannot_take_a_working_members_name(three, tmp_path):
    first = three[0]
    address = first.local.address.rpartition(".")[0] + ".250"
    twin = first.local._replace(address=address, data_dir=str(tmp_path), record=str(tmp_path / "record"))
    with pytest.raises(Refused, match="Another machine"):
        membership.admit(twin, None, test=False)


def test_one_grows_to_two_moves_and_shrinks_to_one(bare):
    _, second, third = bare
    assert third.admit(test=True) == "creates a cluster"
    assert not membership.listens(third.local.address, third.local.ports.claim)
    assert third.converge() == "creates a cluster"
    third.stop_etcd()
    third.local = third.local._replace(address=third.local.address.rpartition(".")[0] + ".250")
    third.converge()
    assert [member.peer_url for member in third.etcd.member_list().members] == [third.local.peer_url]

    second.local = second.local._replace(others={"ctl22": third.local.address})
    second.converge()
    assert voters(second) == ["ctl21", "ctl22"]
    second.etcd.remove("ctl22", timeout=120)  # the leader
    second.wait()
    with pytest.raises(Refused, match="last member"):
        second.etcd.remove("ctl21")


def test_a_master_that_lost_its_data_does_not_found_again(bare):
    lone = bare[0]
    lone.local = lone.local._replace(others={})
    lone.converge()
    lone.wipe()
    with pytest.raises(Refused, match=r"has lost its data.*k8s\.restore"):
        lone.admit()


def test_closed_ports_beside_an_api_server_are_a_firewall(bare):
    first, second, _ = bare
    with (
        socket.create_server((second.local.address, second.local.ports.api)),
        pytest.raises(EtcdError, match="ctl21 runs an API server"),
    ):
        first.admit(timeout=0)


def test_a_master_that_founded_alone_finds_the_others_missing(bare):
    bare[0].converge()
    assert etcd_unit.faults(etcd_unit.health(bare[0].local)) == [
        f"the etcd member {name} is not healthy "
        "(the pillar lists this master, but etcd does not; apply the formula to it)"
        for name in ("ctl21", "ctl22")
    ]


def test_a_silent_master_may_hold_a_cluster(bare, monkeypatch):
    monkeypatch.setattr(membership, "listens", lambda address, port: None)
    with pytest.raises(EtcdError, match="ctl21 may hold an old one"):
        bare[0].admit(timeout=0)

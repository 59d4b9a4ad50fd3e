"""An address that the machine lacks, and an address of the API at which nothing answers."""

import pytest

from _k8s_formula.api.client import Client
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import reachability
from tests.support.nodes import at
from tests.support.running_node import disk_of, keys, on

HOST = at("pool:apiserver:host", "192.0.2.10")
THREE = at("common:masters", {"ctl02": "192.0.2.12", "ctl03": "192.0.2.13"})


def checked(*arguments, **facts):
    node = on(*arguments, **facts)
    reachability.check(node)
    return node


@pytest.mark.parametrize("key", ["pool:address", "pool:kubelet:address", "pool:kubelet:daemon_opts:node-ip"])
def test_a_node_needs_its_address(key):
    moved = at(key, "192.0.2.77")

    assert keys(checked(disk_of("pool"), "pool", moved)) == [key]
    assert keys(checked(disk_of("pool"), "pool", moved, has=["192.0.2.77"])) == []
    new = checked({}, "pool", moved)
    assert (keys(new), "is not an address of this machine" in str(new.findings.warnings)) == ([], True)


def test_the_machine_has_its_loopback_address():
    assert not Facts(on_disk=True).lacks_address("127.0.0.1")


@pytest.mark.parametrize(
    ("role", "before", "after", "old_answers", "listening", "refused"),
    [
        ("pool", None, HOST, True, [], ["pool:apiserver:host"]),
        ("pool", THREE, HOST, True, [], ["pool:apiserver:host"]),
        ("pool", HOST, THREE, True, [], ["common:masters"]),
        ("pool", HOST, THREE, True, ["192.0.2.13"], []),
        ("pool", None, HOST, True, ["192.0.2.10"], []),
        ("pool", None, HOST, False, [], []),
        ("pool", None, at("pool:apiserver:secure_port", 7443), True, [], ["pool:apiserver:secure_port"]),
        ("master", None, HOST, True, [], ["pool:apiserver:host"]),
        ("master", None, at("master:apiserver:secure_port", 7443), True, [], []),
    ],
)
def test_a_new_api_address_must_answer(monkeypatch, role, before, after, old_answers, listening, refused):
    monkeypatch.setattr(Client, "ready", lambda self: old_answers)
    monkeypatch.setattr(reachability.api_servers, "listens", lambda url: reachability._host(url) in listening)
    node = on(disk_of(role, before), role, after)
    node.findings.errors.clear()

    reachability.check(node)

    assert keys(node) == refused


@pytest.mark.parametrize(("before", "after"), [(None, None), (None, THREE), (THREE, THREE), (THREE, None)])
def test_nothing_is_asked_while_a_known_server_stays(monkeypatch, before, after):
    monkeypatch.setattr(Client, "ready", lambda self: pytest.fail("The API was asked."))

    assert keys(checked(disk_of("pool", before), "pool", after)) == []

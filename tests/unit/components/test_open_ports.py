"""What a node's firewall is told to allow."""

import pytest

from _k8s_formula.api import node_addresses
from _k8s_formula.components import open_ports
from _k8s_formula.core import programs
from _k8s_formula.core.programs import Finished
from _k8s_formula.host import facts, firewall, firewalld, ufw
from _k8s_formula.host.openings import OWNER, Needs, Opening
from tests.support.nodes import at, build

PODS = "10.244.0.0/16"
EVERY_NODE = {"tcp 10250 nodes", f"tcp 10250 {PODS}", "tcp 30000-32767", "udp 30000-32767"}
OURS = f" comment '{OWNER}'"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(firewall, "FIREWALL_RECORD", str(tmp_path / "record"))
    for module, name in ((firewalld, "HOME"), (firewalld, "STOCK"), (ufw, "HOME")):
        monkeypatch.setattr(module, name, str(tmp_path))
    for folder in ("zones", "services"):
        (tmp_path / folder).mkdir()


def answer(monkeypatch, stdout="", status=0):
    """Let every program give this answer, and return the list that gets the commands."""
    commands = []
    monkeypatch.setattr(
        programs, "run", lambda *words, **_: commands.append(" ".join(words)) or Finished(status, stdout, "")
    )
    return commands


def opened(role, overrides=None):
    return {" ".join(filter(None, each)) for each in open_ports.needs(build(role, overrides)).openings}


def test_only_the_api_is_open_further_and_etcd_only_to_the_other_masters():
    assert opened("master") == {*EVERY_NODE, "tcp 6443", "tcp 6443 nodes", f"tcp 6443 {PODS}"}
    several = opened("master", at("common:masters:ctl02", "192.0.2.12"))
    assert several - opened("master") == {f"tcp {port} 192.0.2.12" for port in (2379, 2380, 2382)}


@pytest.mark.parametrize(
    ("key", "value", "further"),
    [
        ("pool:enabled", True, set()),
        ("pool:network:calico", {"enabled": True}, {"tcp 179 nodes", "4 nodes"}),
        ("pool:network:calico", {"enabled": True, "network_backend": "vxlan"}, {"udp 4789 nodes"}),
        ("pool:network:flannel", {"enabled": True}, {"udp 8472 nodes"}),
        ("pool:network:flannel", {"enabled": True, "backend": "host-gw"}, set()),
        (
            "common:addons:metallb",
            {"enabled": True, "addresses": "198.51.100.0/28"},
            {"tcp 7946 nodes", "udp 7946 nodes"},
        ),
        ("common:firewall:ports", 9100, {"tcp 9100 nodes", f"tcp 9100 {PODS}"}),
        ("common:firewall:ports", ["70:71/UDP"], {"udp 70-71 nodes", f"udp 70-71 {PODS}"}),
        (
            "common:firewall:peers",
            "192.0.2.1/32, 10.0.0.0/8",
            {"tcp 10250 192.0.2.1", "tcp 10250 10.0.0.0/8"},
        ),
    ],
)
def test_a_worker_opens_what_its_parts_need_and_nothing_more(key, value, further):
    assert opened("pool", at(key, value)) == EVERY_NODE | further


@pytest.mark.parametrize(
    ("key", "value"),
    [("ports", "80/icmp"), ("ports", "0"), ("ports", "9-8"), ("peers", "::/0"), ("peers", "a")],
)
def test_a_bad_port_or_peer_is_refused_by_its_key(key, value):
    (error,) = build("pool", at(f"common:firewall:{key}", value)).findings.errors
    assert f"common:firewall:{key}" in error


def test_a_node_cannot_open_the_firewall_to_more_than_single_addresses():
    reported = ["0.0.0.0/0", "0.0.0.0", "any", 'fe80::1%"/><accept', None, "192.0.2.5"]
    node = {
        "metadata": {"annotations": {"projectcalico.org/IPv4Address": "198.51.100.5/24"}},
        "status": {"addresses": [{"type": "InternalIP", "address": each} for each in reported]},
    }
    assert set(node_addresses.of(node)) <= {"198.51.100.5", "fe80::1", "192.0.2.5"}
    assert "192.0.2.5" in node_addresses.of(node)


def test_a_reload_of_firewalld_that_a_killed_run_missed_is_made_up(monkeypatch):
    needs = open_ports.needs(build("pool"))

    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(programs, "run", killed)
    with pytest.raises(KeyboardInterrupt):
        firewall.allow(["firewalld"], needs, test=False)
    answer(monkeypatch)
    assert not firewall.lacks_nodes()
    for test in (True, False):
        assert firewall.allow(["firewalld"], needs, test) == {"reloaded": ["firewalld"]}
    assert firewall.allow(["firewalld"], needs, test=False) == {}


def test_firewalld_follows_the_nodes_without_a_reload_and_keeps_them_through_an_outage(monkeypatch):
    needs = open_ports.needs(build("pool"))._replace(guards_pods=False)
    monkeypatch.setattr(facts, "active_firewalls", lambda: ("firewalld",))
    answer(monkeypatch)
    firewall.allow(["firewalld"], needs, test=False)
    commands = answer(monkeypatch, "192.0.2.11\n192.0.2.102\n")
    assert (firewall.follow(["192.0.2.101", "2001:db8::1"]), firewall.follow([])) == (True, False)
    actions = ["--get-entries", "--add-entry=192.0.2.101", "--remove-entry=192.0.2.102"]
    assert [command.split()[-1] for command in commands] == actions
    assert firewall.allow(["firewalld"], needs, test=True) == {}


@pytest.mark.parametrize(
    ("zone", "is_public"),
    [
        ('<rule><source address="10.0.0.0/8"/><port port="6443" protocol="tcp"/><accept/></rule>', False),
        ('<source address="10.0.0.0/8"/><service name="control-plane"/>', False),
        ('<rule><source address="10.0.0.0/8"/><port port="6443" protocol="tcp"/><drop/></rule>', True),
        ('<port port="6443" protocol="udp"/>', True),
    ],
)
def test_firewalld_leaves_the_api_to_a_site_that_has_chosen_its_sources(
    tmp_path, monkeypatch, zone, is_public
):
    (tmp_path / "zones/office.xml").write_text(f"<zone>{zone}</zone>")
    (tmp_path / "services/control-plane.xml").write_text('<service><include service="api"/></service>')
    (tmp_path / "services/api.xml").write_text('<service><port port="6443" protocol="tcp"/></service>')
    answer(monkeypatch)
    firewall.allow(["firewalld"], open_ports.needs(build("master")), test=False)
    assert ("6443" in (tmp_path / "policies/k8s-public.xml").read_text()) == is_public
    assert '<source ipset="k8s-nodes"/><port port="6443"' in (tmp_path / "policies/k8s-node.xml").read_text()


def test_a_pod_range_that_the_site_trusts_is_not_put_into_a_second_zone(tmp_path):
    def has_zone():
        written = firewall.allow(["firewalld"], open_ports.needs(build("pool")), test=True)["written"]
        return f"{tmp_path}/zones/k8s-pods.xml" in written

    assert has_zone()
    (tmp_path / "zones/trusted.xml").write_text(f'<zone><source address="{PODS}"/></zone>')
    assert not has_zone()


def test_ufw_narrows_the_released_rules_and_widens_none_of_the_site(tmp_path, monkeypatch):
    (tmp_path / "record").write_text("ufw")
    (tmp_path / "user.rules").write_text(
        "### tuple ### allow tcp 6443 0.0.0.0/0 any 10.0.0.0/8 Kubernetes - in\n"
        "### tuple ### limit_log any 30080,30081 0.0.0.0/0 any 0.0.0.0/0 in_eth1 comment=6d696e65\n"
        f"### tuple ### allow tcp 30000:32767 0.0.0.0/0 any 0.0.0.0/0 in comment={OWNER.encode().hex()}\n"
    )
    released = ["allow 6443/tcp", "allow 10250/tcp", f"allow from {PODS}", f"route allow to {PODS}"]
    answer(monkeypatch, "\n".join(["ufw deny 30082:32767/udp", *(f"ufw {rule}{OURS}" for rule in released)]))
    assert firewall.lacks_nodes()
    needs = open_ports.needs(build("master"))._replace(guards_pods=False)
    changes = firewall.allow(["ufw"], needs, True, ["192.0.2.101"])
    assert changes["closed"] == released
    assert set(changes["opened"]) == {
        *("allow 30000:30079/tcp", "allow 30082:32767/tcp", "allow 30000:30079/udp"),
        *(f"allow from {source} to any port 6443,10250 proto tcp" for source in ("192.0.2.101", PODS)),
        *(f"route allow from {PODS}", f"route allow from 192.0.2.101 to {PODS}"),
    }


@pytest.mark.parametrize(("status", "protocol"), [(0, " proto vrrp"), (1, "")])
def test_a_ufw_without_a_name_for_vrrp_lets_the_other_master_in(monkeypatch, status, protocol):
    answer(monkeypatch, status=status)
    needs = Needs([Opening("vrrp", "", "192.0.2.12")])
    assert firewall.allow(["ufw"], needs, test=True) == {"opened": [f"allow from 192.0.2.12{protocol}"]}

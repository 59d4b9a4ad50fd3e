"""What a node's firewall is told to allow."""

import pytest

from _k8s_formula.components import open_ports
from _k8s_formula.core import programs
from _k8s_formula.core.programs import Finished
from _k8s_formula.host import firewall
from tests.support.nodes import at, build

EVERY_NODE = {"tcp 10250", "tcp 30000-32767", "udp 30000-32767"}


def opened(role, overrides=None):
    return {" ".join(filter(None, each)) for each in open_ports.needs(build(role, overrides)).openings}


def test_etcd_is_open_only_to_the_other_masters():
    assert opened("master") == {*EVERY_NODE, "tcp 6443"}
    several = opened("master", at("common:masters:ctl02", "192.0.2.12"))
    assert several - opened("master") == {f"tcp {port} 192.0.2.12" for port in (2379, 2380, 2382)}


@pytest.mark.parametrize(
    ("key", "value", "further"),
    [
        ("pool:enabled", True, set()),
        ("pool:network:calico", {"enabled": True}, {"tcp 179", "4"}),
        ("pool:network:calico", {"enabled": True, "network_backend": "vxlan"}, {"udp 4789"}),
        ("pool:network:flannel", {"enabled": True}, {"udp 8472"}),
        ("pool:network:flannel", {"enabled": True, "backend": "host-gw"}, set()),
        (
            "common:addons:metallb",
            {"enabled": True, "addresses": "198.51.100.0/28"},
            {"tcp 7946", "udp 7946"},
        ),
    ],
)
def test_a_worker_opens_what_its_parts_need_and_nothing_more(key, value, further):
    assert opened("pool", at(key, value)) == EVERY_NODE | further


def test_a_reload_of_firewalld_that_a_killed_run_missed_is_made_up(tmp_path, monkeypatch):
    monkeypatch.setattr(firewall, "RECORD", str(tmp_path / "record"))
    monkeypatch.setattr(firewall, "_FIREWALLD", str(tmp_path))
    needs = open_ports.needs(build("pool"))

    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(programs, "run", killed)
    with pytest.raises(KeyboardInterrupt):
        firewall.allow(["firewalld"], needs, test=False)
    monkeypatch.setattr(programs, "run", lambda *_: Finished(0, "", ""))
    for test in (True, False):
        assert firewall.allow(["firewalld"], needs, test) == {"reloaded": ["firewalld"]}
    assert firewall.allow(["firewalld"], needs, test=False) == {}


def test_a_pod_range_that_the_site_trusts_is_not_put_into_a_second_zone(tmp_path, monkeypatch):
    monkeypatch.setattr(firewall, "_FIREWALLD", str(tmp_path))
    (tmp_path / "zones").mkdir()
    (tmp_path / "zones/trusted.xml").write_text('<zone><source address="10.244.0.0/16"/></zone>')
    changes = firewall.allow(["firewalld"], open_ports.needs(build("pool")), test=True)
    assert changes["written"] == [f"{tmp_path}/policies/k8s-node.xml"]


def test_a_rule_of_the_site_for_the_same_traffic_is_not_replaced(monkeypatch):
    added = "ufw deny 10250/tcp\nufw limit log 30000:32767/tcp\n"
    added += "ufw allow 179/tcp comment 'salt-formula-kubernetes'"
    monkeypatch.setattr(programs, "run", lambda *_: Finished(0, added, ""))
    needs = open_ports.needs(build("pool"))._replace(pod_ranges=())
    assert firewall.allow(["ufw"], needs, test=True) == {
        "opened": ["allow 30000:32767/udp"],
        "closed": ["allow 179/tcp"],
    }


@pytest.mark.parametrize(("status", "protocol"), [(0, " proto vrrp"), (1, "")])
def test_a_ufw_without_a_name_for_vrrp_lets_the_other_master_in(monkeypatch, status, protocol):
    monkeypatch.setattr(programs, "run", lambda *_, **__: Finished(status, "", ""))
    needs = firewall.Needs([firewall.Opening("vrrp", source="192.0.2.12")])
    assert firewall.allow(["ufw"], needs, test=True) == {"opened": [f"allow from 192.0.2.12{protocol}"]}

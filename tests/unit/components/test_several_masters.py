"""What the list of masters changes in a node's parts, and what it leaves alone."""

import collections

import pytest

from _k8s_formula.components import balancer, plan
from _k8s_formula.host.facts import Facts
from tests.support.nodes import FILES, at, build, bundle

THREE = {"ctl01": "192.0.2.11", "ctl02": "192.0.2.12", "ctl03": "192.0.2.13"}


def master(masters=THREE, name="ctl01", overrides=None):
    return build("master", {**at("common:masters", masters), **(overrides or {})}, minion_id=name)


@pytest.mark.parametrize("part", ["etcd", "apiserver", "trust"])
def test_other_masters_leave_no_trace_in_the_servers(part):
    lists = ({"ctl01": THREE["ctl01"]}, THREE, dict(reversed(THREE.items())))
    lone, three, reordered = (plan.part(master(masters), FILES, part) for masters in lists)
    assert lone == three == reordered


def test_a_new_vip_is_in_the_certificate():
    node = master(overrides=at("master:apiserver:vip_address", "192.0.2.1"))
    certificates = plan.part(node, FILES, "trust").certificates
    assert [each.base.rpartition("/")[2] for each in certificates if "192.0.2.1" in each.hosts] == [
        "kubernetes-server"
    ]


def test_masters_prefer_themselves_and_workers_spread():
    assert [balancer.preference(master(name=name))[0] for name in THREE] == list(THREE)
    workers = (build("pool", at("common:masters", THREE), minion_id=f"cmp{n}") for n in range(60))
    shares = collections.Counter(balancer.preference(worker)[0] for worker in workers)
    assert all(10 <= shares[name] <= 30 for name in THREE)


def test_the_balancers_token_stays_out_of_states():
    files = plan.part(master(), FILES, "balancer").files
    assert [file.secret for file in files if bundle()["cluster"]["kube_proxy_token"] in file.contents] == [
        True
    ]


def test_two_masters_get_a_warning():
    (warning,) = master(dict(list(THREE.items())[:2])).findings.warnings
    assert "loses its quorum if either of them fails" in warning
    assert master().findings.warnings == []


def test_a_master_that_is_not_listed_does_not_count_as_a_second():
    findings = master({"ctl01": THREE["ctl02"]}, name="ctl02").findings
    assert "does not list this master" in findings.errors[0]
    assert findings.warnings == []


def test_only_the_step_from_one_master_restarts_the_kubelet_and_it_is_announced(monkeypatch):
    lists = (dict(list(THREE.items())[:count]) for count in (1, 2, 3))
    one, two, three = (
        plan.part(build("pool", at("common:masters", each)), FILES, "kubelet") for each in lists
    )
    assert one != two == three
    for before, count in ((one, 1), (two, 0)):
        files = {file.path: file.contents for file in before.files}
        monkeypatch.setattr(Facts, "read", lambda self, path, files=files: files.get(path))
        assert len(build("pool", at("common:masters", THREE)).findings.warnings) == count

"""What the smoke test leaves behind. Live tests have its checks."""

import types

from _k8s_formula.api import draining
from _k8s_formula.status import smoke_test


def test_its_pods_block_no_drain_even_before_their_namespace_is_emptied(api, monkeypatch):
    def start_pods(test):
        test.created[test.namespace] = {}
        for name, node in test.node_of.items():
            api.add_pod(name, node, owner=None, namespace=test.namespace)
        assert len(draining.evictable_pods(api, ["ctl01", "cmp01"])) == 2
        raise smoke_test._CheckFailed("the pods do not run")

    monkeypatch.setattr(smoke_test, "Client", lambda _: api)
    monkeypatch.setattr(smoke_test._SmokeTest, "pods", start_pods)

    assert not smoke_test.run("", "busybox", "cluster.local", 0)["ok"]
    assert draining.check(api, ["ctl01", "cmp01"], force=False) == []


def test_a_slow_machine_gets_more_time_for_each_command(monkeypatch):
    def needs_20_seconds(*command, timeout, **options):
        if timeout < 20:
            raise smoke_test.programs.ProgramError(f"kubectl did not finish in {timeout} seconds")
        return types.SimpleNamespace(status=0, stdout="web-0\n")

    monkeypatch.setattr(smoke_test.programs, "run", needs_20_seconds)
    test = smoke_test._SmokeTest("", "busybox", "cluster.local")
    test.node_of = {"web-0": "ctl01"}
    answer = smoke_test.waiting.retry(test.execute, smoke_test.EXPECTED, 5, 0)
    assert answer == "kubectl exec works on 1 node"

"""Which pods a drain evicts, what blocks it, and which cordons are lifted."""

import pytest

from _k8s_formula.api import draining
from _k8s_formula.api.client import ApiError
from tests.unit.api.fake_api import manifest


@pytest.fixture(autouse=True)
def nodes(api):
    api.add_node("a")
    api.add_node("b", unschedulable=True)


def add_budget(api, name, expected=1, allowed=0):
    status = {"disruptionsAllowed": allowed, "desiredHealthy": 1, "expectedPods": expected}
    spec = {"selector": {"matchLabels": {"app": "db"}}}
    api.add(manifest("PodDisruptionBudget", name, spec=spec, status=status))


def test_a_drain_cordons_first_and_evicts_only_pods_that_can_run_elsewhere(api):
    api.add_pod("web", "a")
    api.add_pod("daemon", "a", owner="DaemonSet")
    api.add_pod("static", "a", annotations={"kubernetes.io/config.mirror": "x"})
    api.add_pod("finished", "a", phase="Succeeded")
    api.add_pod("elsewhere", "b")

    assert draining.drain(api, ["a"], 60) == ["default/web"]
    assert api.writes == [
        ("PATCH", "/api/v1/nodes/a"),
        ("POST", "/api/v1/namespaces/default/pods/web/eviction"),
    ]


def test_an_administrators_cordon_is_never_lifted(api):
    draining.drain(api, ["a", "b"], 60)
    assert api.cordoned() == ["a", "b"]
    assert draining.uncordon(api, ["a", "b", "unregistered"]) == ["a"]
    assert api.cordoned() == ["b"]


def test_a_refused_eviction_is_retried_until_the_timeout_and_then_the_node_is_uncordoned(api):
    refusals = [ApiError(429, "the budget allows none")] * 20

    def refuse(method, path, *_):
        if path.endswith("/eviction") and refusals:
            raise refusals.pop()

    api.add_pod("db", "a")
    api.admit = refuse
    with pytest.raises(draining.Blocked, match="pod default/db on a: the budget allows none"):
        draining.drain(api, ["a"], 1)
    assert (list(api.stored("Pod")), api.cordoned()) == (["db"], ["b"])
    assert draining.drain(api, ["a"], 60) == ["default/db"]


def test_a_drain_waits_for_a_terminating_pod_unless_its_node_is_dead(api):
    api.add_node("dead", ready="Unknown")
    for node in ("a", "dead"):
        api.add_pod(f"on-{node}", node, deletionTimestamp="2030-01-01T00:00:00Z")
    assert draining.drain(api, ["dead"], 1) == ["default/on-dead"]
    with pytest.raises(draining.Blocked, match="still terminating"):
        draining.drain(api, ["a"], 1)


def test_a_pod_without_a_controller_needs_force(api):
    api.add_pod("bare", "a", owner=None)
    assert "has no controller" in draining.obstacles(api, ["a"]).permanent[0]
    assert draining.obstacles(api, ["a"], force=True) == ([], [])


@pytest.mark.parametrize(
    ("budgets", "permanent", "temporary"),
    [([{}], 1, 0), ([{"expected": 2}], 0, 1), ([{"allowed": 1}], 0, 0), ([{"allowed": 1}] * 2, 1, 0)],
)
def test_a_budget_blocks_for_good_only_if_waiting_cannot_help(api, budgets, permanent, temporary):
    api.add_pod("db", "a", labels={"app": "db"})
    api.add_pod("web", "a")
    for number, budget in enumerate(budgets):
        add_budget(api, f"budget-{number}", **budget)
    found = draining.obstacles(api, ["a"], force=True)
    assert (len(found.permanent), len(found.temporary)) == (permanent, temporary)

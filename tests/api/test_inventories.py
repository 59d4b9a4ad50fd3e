"""Several masters and several sets share one real API server through their inventories."""

from concurrent.futures import ThreadPoolExecutor

from _k8s_formula.api import apply
from _k8s_formula.api import inventory as api_inventory
from _k8s_formula.api.client import Client
from tests.support.object_sets import Set


def test_the_digest_of_a_secret_differs_between_clusters(control_plane):
    digests = set()
    for version in ("1.34.3", "1.15.4"):
        client = Client(control_plane(version).kubeconfig)
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "salted"},
            "stringData": {"a": "b"},
        }
        assert apply.sync(client, "salted", "m1", [secret]).errors == []
        [inventory] = [each for each in api_inventory.read(client) if each.set_name == "salted"]
        digests |= {entry.digest for entry in inventory.entries.values()}
    assert len(digests) == 2


def test_masters_with_different_files_do_not_undo_each_other(s):
    old, new = (
        [s.namespace, s.config_map(a="old"), s.config_map("extra")],
        [s.namespace, s.config_map(a="new")],
    )
    for holder in ("m1", "m2", "m3"):
        s.sync(old, holder)
    assert list(s.sync(new, "m2")) == [f"ConfigMap/{s.name}/settings"]
    assert s.sync(old, "m1") == s.sync(old, "m3") == s.sync(new, "m1") == {}
    assert s.data() == {"a": "new"}
    assert (
        f"ConfigMap/kube-system/salt-formula-kubernetes.{s.name}.m3" in apply.forget(s.client, "m3").changes
    )
    assert s.sync(new, "m1") == {f"ConfigMap/{s.name}/extra": "deleted"}
    s.sync(old, "m2")
    assert s.data() == {"a": "old"}


def test_three_masters_at_once(s):
    def together(objects):
        with ThreadPoolExecutor(3) as pool:
            outcomes = list(pool.map(lambda holder: s.run(objects, holder)[0], ["a", "b", "c"]))
        assert [outcome.errors for outcome in outcomes] == [[], [], []]
        return {name for outcome in outcomes for name in outcome.changes}

    def objects(word):
        return [s.namespace, s.deployment(app=word), *(s.config_map(f"c{n}", a=word) for n in range(5))]

    assert len(together(objects("one"))) == 7
    assert len(together(objects("two"))) == 6
    assert together(objects("two")) == set()
    assert len(together([s.namespace])) == 6
    assert s.client.list(s.path("configmaps")) == []


def test_two_sets_share_what_they_agree_on(s):
    other = Set(s.api)
    s.sync([s.namespace, s.config_map(a="1")])
    assert other.sync([s.namespace, s.config_map(a="1")]) == {}
    assert "declares it too" in other.run([s.namespace, s.config_map(a="2")])[0].errors[0]
    assert s.sync([]) == {}
    assert len(other.sync([s.namespace, s.config_map(a="2")])) == 2


def test_calls_grow_with_kinds_not_objects(control_plane):
    s = Set(control_plane("1.34.3"))
    calls = []
    for count in (100, 1000):
        objects = [s.namespace, s.deployment(), *(s.config_map(f"c{n}", a="1") for n in range(count))]
        assert s.run(objects, s.name)[0].errors == []
        calls.append(s.run(objects, s.name)[1])
    assert calls == [["GET"] * 6] * 2
    apply.forget(s.client, s.name)  # or every later test reads this inventory

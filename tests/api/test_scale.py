"""What keeps a large cluster quiet, and its limits, against real API servers."""

import contextlib
import json
import subprocess
import sys
import threading
import time

import pytest

from _k8s_formula.api import apply, inventory, pod_cidrs
from _k8s_formula.api.client import Client
from _k8s_formula.api.inventory import Entry, Inventory
from _k8s_formula.api.ledger import Ledger
from _k8s_formula.api.node_labels import NODES, ROLE, WANTED
from _k8s_formula.api.object_data import ObjectKey
from _k8s_formula.components import access
from _k8s_formula.core import limits
from _k8s_formula.daemons import route_records
from _k8s_formula.validation import joining
from tests.api.test_reconciler import Cluster, daemon, eventually, wish
from tests.support import nodes, released
from tests.support.certificate_requests import CONFIG, KUBE_PROXY, serving_spec
from tests.support.control_plane import ControlPlane


@pytest.fixture(scope="module", params=["1.34.3", "1.15.4"])
def server(request, tmp_path_factory):
    tokens = {"proxy-token": (KUBE_PROXY["username"], *KUBE_PROXY["groups"])}
    with ControlPlane(request.param, tmp_path_factory.mktemp("scale"), tokens=tokens) as api:
        yield api


@pytest.fixture
def cluster(server):
    cluster = Cluster(server)
    yield cluster
    for name in cluster.names:
        cluster.client.delete(f"{NODES}/{name}")


@contextlib.contextmanager
def publishing(cluster):
    """Two masters publish the routes."""
    publishers = [
        route_records.Publisher(Client(cluster.api.kubeconfig), threading.Event()) for _ in range(2)
    ]
    stop = threading.Event()

    def run(publisher):
        while not stop.wait(0.05):
            publisher.step()

    threads = [threading.Thread(target=run, args=(each,)) for each in publishers]
    for thread in threads:
        thread.start()
    try:
        yield
        assert all(thread.is_alive() for thread in threads)
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def test_an_agent_follows_the_masters_copies_only_while_they_are_kept(cluster, tmp_path, monkeypatch):
    for name, seconds in {"PULSE_SECONDS": 0.3, "SILENCE_SECONDS": 4, "RETRY_SECONDS": 0.2}.items():
        monkeypatch.setattr(route_records, name, seconds)
    client, expected = cluster.client, {}

    def grant(objects):
        assert apply.sync(client, "cluster", "ctl01", objects).errors == []

    def add(name, number):
        cluster.register(name, f"192.0.2.{number}")
        client.patch(f"{NODES}/{name}", {"spec": {"podCIDR": f"10.244.{number}.0/24"}})
        expected[name] = {"cidrs": [f"10.244.{number}.0/24"], "addresses": [f"192.0.2.{number}"]}

    def settles(watches_nodes):
        eventually(lambda: networks.current() == expected and bool(networks.node_watch) == watches_nodes)

    def versions():
        items = client.list(route_records.CONFIG_MAPS, labelSelector=route_records.LABEL)
        return {item["metadata"]["name"]: item["metadata"]["resourceVersion"] for item in items}

    master = nodes.build("master", {"common": {"version": cluster.api.version}})
    objects = access.part(master, nodes.FILES).objects[0].present
    kubeconfig = tmp_path / "proxy.kubeconfig"
    kubeconfig.write_text(cluster.api.kubeconfig.read_text().replace(cluster.api.token, "proxy-token"))

    # The masters run a release that neither publishes the routes nor lets the agent read them.
    grant([item for item in objects if item["kind"] not in ("Role", "RoleBinding")])
    networks = route_records.Networks(str(kubeconfig), threading.Event())
    add("first", 1)
    settles(watches_nodes=True)
    watch_of_nodes = networks.node_watch

    grant(objects)
    with publishing(cluster):
        settles(watches_nodes=False)
        add("a" * 63 + ".example.com", 2)
        client.delete(f"{NODES}/first")
        del expected["first"]
        settles(watches_nodes=False)
        eventually(lambda: not watch_of_nodes.is_alive())

        # A kubelet's report changes no copy, and a copy that someone has damaged is put right.
        [name] = expected
        before = versions()
        client.patch(f"{NODES}/{name}/status", {"status": {"images": [{"names": ["new"]}]}})
        add("third", 3)
        settles(watches_nodes=False)
        copy = route_records.record_name(name)
        assert versions()[copy] == before[copy]
        client.patch(f"{route_records.CONFIG_MAPS}/{copy}", {"metadata": {"labels": None}, "data": None})
        eventually(lambda: copy in versions())
        settles(watches_nodes=False)

        # A later Node with another's CIDR gets no route, although its name sorts first.
        time.sleep(1)  # A creation time has whole seconds.
        add("a-copy", 3)
        expected["a-copy"]["cidrs"] = []
        settles(watches_nodes=False)
        (problem,) = pod_cidrs.problems(client.list(NODES))
        assert "node a-copy overlaps that of the older node third" in problem

    add("after-the-masters-stopped", 4)
    settles(watches_nodes=True)


def test_a_released_master_and_a_new_one_share_the_ledger(cluster, tmp_path):
    config = {**CONFIG, "kubeconfig": str(cluster.api.kubeconfig), "approve": True}
    (tmp_path / "old.json").write_text(json.dumps({**config, "node": "ctl01"}))
    program = released.extract(tmp_path) / "_modules/k8s_reconciler.py"

    @contextlib.contextmanager
    def old_master():
        argv = ["setpriv", "--pdeathsig=KILL", sys.executable, program, tmp_path / "old.json"]
        with subprocess.Popen(argv) as process:
            try:
                yield
            finally:
                process.kill()

    def join(*numbers):
        asked = []
        for number in numbers:
            name, address = f"cmp{number}", f"198.51.100.{number}"
            cluster.register(name, address, annotations={WANTED: wish([f"{ROLE}node"])})
            asked.append(cluster.ask(serving_spec(name, address)))
        assert {cluster.answer(each).partition(":")[0] for each in asked} == {"Approved"}
        eventually(lambda: all(cluster.labels(f"cmp{number}") for number in numbers))

    def keeps_the_grants_of(number):
        """Only the ledger says whose address and whose label these are."""
        name, address = f"cmp{number}", f"198.51.100.{number}"
        cluster.client.patch(f"{NODES}/{name}/status", {"status": {"addresses": None}})
        cluster.wish(name)
        eventually(lambda: cluster.labels(name) == {})
        cluster.register(f"other{number}", address)
        verdict = cluster.verdict(serving_spec(f"other{number}", address))
        assert verdict == f"Denied: {address} belongs to the node {name}"

    with old_master():
        join(1)
    with daemon("addon_manager", tmp_path / "new", {**config, "node": "ctl02", "routes": True}):
        keeps_the_grants_of(1)
        join(2)
        with old_master():
            join(*range(3, 13))
        eventually(
            lambda: cluster.client.find(f"{route_records.CONFIG_MAPS}/{route_records.record_name('cmp12')}")
        )
    with old_master():
        keeps_the_grants_of(2)
    ledger = Ledger(cluster.client)
    for number in range(1, 13):
        assert ledger.entry(cluster.node(f"cmp{number}"))["addresses"] == [f"198.51.100.{number}"]


def test_a_full_cluster_has_room_only_for_its_own_nodes(cluster, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 3)
    for name in ("one", "two", "three"):
        assert joining.has_room(cluster.client, "new")
        cluster.register(name)
    assert joining.has_room(cluster.client, "two")
    assert joining.has_room(cluster.client, "new") == (cluster.client.minor < 16)


def test_the_server_stores_the_inventory_of_the_largest_set(cluster):
    keys = [ObjectKey("", "ConfigMap", "default", f"{n:050}") for n in range(limits.MAX_SET_OBJECTS)]
    largest = Inventory("largest", "ctl01", dict.fromkeys(keys, Entry(1, "d" * 20)), frozenset())
    inventory.publish(cluster.client, largest)
    assert largest in inventory.read(cluster.client)
    inventory.publish(cluster.client, largest._replace(entries={}))

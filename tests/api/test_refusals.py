"""What a joined worker asks a real API server before it takes other ranges or another address."""

import urllib.parse

from _k8s_formula.api.client import Client
from _k8s_formula.credentials import api_servers
from _k8s_formula.units import running
from _k8s_formula.validation import founding, reachability, same_cluster
from tests.support.nodes import at
from tests.support.running_node import disk_of, keys, on


def test_a_worker_takes_only_the_clusters_service_range(control_plane, monkeypatch):
    api = control_plane()
    monkeypatch.setattr(api_servers, "listening", lambda node: [Client(api.kubeconfig)])
    right = api.get("service", "kubernetes")["spec"]["clusterIP"].rpartition(".")[0] + ".0/24"
    disk = disk_of("pool", at("common:service_addresses", "172.30.0.0/24"))

    for services, refused in ((right, []), ("172.31.0.0/24", ["common:service_addresses"])):
        node = on(disk, "pool", at("common:service_addresses", services))
        founding.check_live(node)
        assert keys(node) == refused


def test_a_worker_takes_only_an_api_address_that_answers(control_plane, monkeypatch):
    api = control_plane()
    monkeypatch.setattr(running, "KUBELET_KUBECONFIG", str(api.kubeconfig))
    monkeypatch.setattr(same_cluster, "api_servers_in_use", lambda node: {"https://former.invalid:6443"})
    port = urllib.parse.urlsplit(api.server).port

    for host, refused in (("127.0.0.1", []), ("127.0.0.2", ["pool:apiserver:host"])):
        node = on(disk_of("pool"), "pool", at("pool:apiserver", {"host": host, "secure_port": port}))
        reachability.check(node)
        assert keys(node) == refused

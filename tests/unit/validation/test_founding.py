"""The settings that a running cluster cannot change, and the nodes that may still change them."""

from types import SimpleNamespace

import pytest

from _k8s_formula.core.formats import merged
from _k8s_formula.credentials import api_servers, pki
from _k8s_formula.units import running
from _k8s_formula.validation import founding
from tests.support.nodes import at
from tests.support.running_node import disk_of, keys, on

PODS = at("pool:network:pod_addresses", "10.99.0.0/16")
SERVICES = at("common:service_addresses", "10.96.0.0/16")
CALICO = at("pool:network:calico:enabled", True)
FIXED = [
    ("master", "master:network:pod_addresses", "10.99.0.0/16"),
    ("master", "pool:network:pod_addresses", "10.244.0.0/15"),
    ("master", "master:controller_manager:daemon_opts:cluster-cidr", "10.99.0.0/16"),
    ("master", "common:service_addresses", "10.96.0.0/16"),
    ("master", "master:service_addresses", "10.96.0.0/16"),
    ("master", "master:apiserver:daemon_opts:etcd-prefix", "/other"),
    ("master", "master:apiserver:daemon_opts:etcd-servers", "https://192.0.2.50:2379"),
    ("master", "master:etcd:members", [{"host": "192.0.2.50"}]),
    ("master", "master:etcd:data_dir", "/srv/etcd"),
    ("master", "pool:kubelet:daemon_opts:root-dir", "/srv/kubelet"),
    ("pool", "pool:host:name", "renamed"),
    ("pool", "pool:kubelet:daemon_opts:root-dir", "/srv/kubelet"),
    ("pool", "pool:kubelet:daemon_opts:cert-dir", "/srv/pki"),
]


@pytest.mark.parametrize(("role", "key", "value"), FIXED)
def test_a_running_node_refuses_what_a_new_one_takes(role, key, value):
    node = on(disk_of(role), role, at(key, value))

    assert keys(node) == [key]
    assert "put the former value back, or " in node.findings.errors[0]
    assert keys(on({}, role, at(key, value))) == []


@pytest.mark.parametrize(
    ("role", "overrides"),
    [
        ("master", None),
        ("pool", None),
        ("master", at("master:network:pod_addresses", "10.244.0.0/16")),
        ("master", at("master:apiserver:daemon_opts:etcd-prefix", "/registry/")),
        ("master", at("master:apiserver:daemon_opts:etcd-servers", "https://192.0.2.11:2379")),
        ("master", at("common:masters", {"ctl02": "192.0.2.12", "ctl03": "192.0.2.13"})),
        ("master", CALICO),
        ("pool", at("pool:kubelet:daemon_opts:root-dir", "/var/lib/kubelet/")),
        ("pool", at("pool:ca", "renamed")),
    ],
)
def test_the_same_value_in_other_words_is_taken(role, overrides):
    assert keys(on(disk_of(role), role, overrides)) == []


def test_a_flag_with_odd_characters_is_read_back_and_may_not_be_dropped():
    odd = at("pool:kubelet:daemon_opts:root-dir", """/srv/a b/"c" 'd' $e \\ é""")

    assert keys(on(disk_of("pool", odd), "pool", odd)) == []
    assert keys(on(disk_of("pool", odd), "pool")) == ["pool:kubelet:daemon_opts:root-dir"]


def test_the_range_of_a_network_that_allocates_its_own_is_fixed_too():
    assert keys(on(disk_of("master", CALICO), "master", merged(CALICO, PODS))) == [
        "pool:network:pod_addresses"
    ]


def test_another_minion_id_is_another_name():
    assert keys(on(disk_of("pool"), "pool", name="renamed")) == ["pool:host:name"]


def test_a_worker_that_has_not_joined_may_change_its_name_and_its_cluster():
    other = merged(at("pool:host:name", "renamed"), at("secrets:cluster:ca_crt", pki.new_ca("other")[0]))

    assert keys(on(disk_of("pool", joined=False), "pool", other)) == []
    assert keys(on(disk_of("pool"), "pool", other)) == ["secrets:cluster:ca_crt", "pool:host:name"]


@pytest.mark.parametrize("damage", ["", "{", "[]"])
@pytest.mark.parametrize(
    "path",
    [
        running.record_path("kube-controller-manager"),
        running.settings_path("kube-controller-manager"),
        "/etc/default/kube-controller-manager",
    ],
)
def test_a_damaged_record_neither_stops_a_run_nor_lets_a_change_through(path, damage):
    disk = {**disk_of("master"), path: damage}

    assert keys(on(disk, "master")) == []
    assert keys(on(disk, "master", PODS)) == ["pool:network:pod_addresses"]


def test_a_file_that_was_edited_by_hand_is_no_record():
    disk = disk_of("pool")
    disk["/etc/default/kubelet"] = disk["/etc/default/kubelet"].replace("=cmp01", "=edited")

    assert keys(on(disk, "pool")) == []


def test_without_the_records_of_its_starts_a_node_takes_any_value():
    disk = {path: text for path, text in disk_of("master").items() if "/started/kube" not in path}

    assert keys(on(disk, "master", merged(PODS, SERVICES))) == []


@pytest.mark.parametrize(
    ("overrides", "listed", "refused"),
    [
        (None, None, []),
        (PODS, None, ["pool:network:pod_addresses"]),
        (PODS, {"podCIDR": "10.244.1.0/24"}, ["pool:network:pod_addresses"]),
        (PODS, {"podCIDR": "10.99.1.0/24"}, []),
        (PODS, {"podCIDR": "fd00::/64"}, ["pool:network:pod_addresses"]),
        (SERVICES, {"clusterIP": "10.254.0.1"}, ["common:service_addresses"]),
        (SERVICES, {"clusterIP": "10.96.0.1"}, []),
    ],
)
def test_a_worker_takes_other_ranges_only_if_they_are_the_clusters(monkeypatch, overrides, listed, refused):
    items = [{"metadata": {"name": "kubernetes"}, "spec": listed}]
    clients = [SimpleNamespace(ready=lambda: True, list=lambda path: items)] if listed else []
    monkeypatch.setattr(api_servers, "listening", lambda node: clients)
    node = on(disk_of("pool"), "pool", overrides)

    founding.check_live(node)

    assert keys(node) == refused


@pytest.mark.parametrize(
    ("masters", "refused"),
    [
        ({"ctl01": None}, True),
        ({"ctl01": None, "cmp02": "192.0.2.102"}, True),
        ({"ctl01": "192.0.2.11", "cmp02": "192.0.2.102"}, False),
    ],
)
def test_a_worker_becomes_a_master_only_of_its_own_cluster(monkeypatch, masters, refused):
    listed = {name: address for name, address in {**masters, "cmp01": "192.0.2.101"}.items() if address}
    disk = disk_of("pool")
    monkeypatch.setattr("tests.support.nodes.MASTERS", listed)
    node = on(disk, "master", name="cmp01", addresses=("192.0.2.101",))

    assert keys(node) == ["master:enabled"] * refused


def test_a_worker_may_not_hold_a_masters_key():
    node = on({**disk_of("pool"), "/etc/kubernetes/ssl/ca-kubernetes.key": "key"}, "pool")

    assert keys(node) == ["master:enabled"]
    assert "ca-kubernetes.key; give it a master's pillar again, or" in node.findings.errors[0]


def test_another_ca_is_refused_under_another_file_name_too():
    other = merged(at("pool:ca", "other"), at("secrets:cluster:ca_crt", pki.new_ca("other")[0]))

    assert keys(on(disk_of("pool"), "pool", other)) == ["pool:ca"]


@pytest.mark.parametrize(("role", "file"), [("master", "manifests/etcd.yaml"), ("pool", "kubelet.conf")])
def test_a_node_of_kubeadm_is_refused(role, file):
    kubeadm = {"/etc/kubernetes/pki/ca.crt": "", f"/etc/kubernetes/{file}": ""}

    (error,) = on(kubeadm, role).findings.errors

    assert error.startswith(f"kubernetes:{role}:enabled: is true on a node that kubeadm has set up")
    assert keys(on({**kubeadm, **disk_of(role)}, role)) == []


def test_the_text_of_a_file_of_flags_neither_turns_a_check_off_nor_trips_it():
    disk = {**disk_of("pool"), "/etc/default/kubelet": 'DAEMON_ARGS="--root-dir /srv/kubelet"\n'}

    assert keys(on(disk, "pool")) == []
    moved = at("pool:kubelet:daemon_opts:root-dir", "/data")
    assert keys(on(disk, "pool", moved)) == ["pool:kubelet:daemon_opts:root-dir"]


def test_a_wider_range_that_only_kube_proxy_had_may_go():
    wider = merged(CALICO, at("pool:proxy:configuration:clusterCIDR", "10.0.0.0/8"))
    assert keys(on(disk_of("master", wider), "master", CALICO)) == []
    assert keys(on(disk_of("master", CALICO), "master", merged(CALICO, PODS))) == [
        "pool:network:pod_addresses"
    ]

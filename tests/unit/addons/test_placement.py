"""Where addons' pods may run, and how nodes are labelled for them."""

import pytest

import k8s_addons
from _k8s_formula.addons import catalog
from tests.support.addons import FILES, node, objects, one, pod

CRITICAL = {"key": "CriticalAddonsOnly", "operator": "Exists"}
DNS = {"externaldns": {"enabled": True}}
VIRTLET = {"virtlet": {"enabled": True, "criproxy_source": "md5=" + "a" * 32}}
RELEASES = [
    ("1.13.6", "master"),
    ("1.23.4", "master"),
    ("1.24.0", "control-plane"),
    ("1.34.3", "control-plane"),
]


def master_taint(role):
    return {"key": f"node-role.kubernetes.io/{role}", "effect": "NoSchedule"}


def contrail(version):
    return {
        "network": {
            "opencontrail": {"enabled": True, "version": version, "config": {"api": {"host": "192.0.2.9"}}}
        }
    }


@pytest.mark.parametrize(("version", "role"), RELEASES)
def test_dns_tolerates_the_taint_that_masters_of_the_release_have(version, role):
    master = node(DNS, version, own={"unschedulable": True})
    assert k8s_addons.taints_of(master) == [master_taint(role)]
    assert pod(master, "coredns")["tolerations"] == [master_taint(role), CRITICAL]
    assert pod(master, "coredns-etcd")["tolerations"] == [master_taint(role)]
    assert pod(master, "externaldns")["tolerations"] == [master_taint(role)]


@pytest.mark.parametrize("contrail_version", [3.0, "4.0"])
@pytest.mark.parametrize("version", ["1.13.6", "1.34.3"])
def test_dns_keeps_off_masters_with_opencontrail(version, contrail_version):
    master = node(DNS, version, own=contrail(contrail_version))
    assert [
        k8s_addons.tolerations_of(master, name) for name in ("coredns", "coredns-etcd", "externaldns")
    ] == [
        [CRITICAL],
        [],
        [],
    ]


def test_the_operators_etcd_pods_are_placed_like_the_operator():
    master = node({**DNS, "coredns": {"node_selector": {"dns": True}}}, "1.13.6")
    wanted = one(objects(master, "coredns-etcd"), "EtcdCluster")["spec"]["pod"]
    assert (wanted["tolerations"], wanted["nodeSelector"]) == ([master_taint("master")], {"dns": "true"})


def test_tolerate_masters_overrides_either_way():
    assert k8s_addons.tolerations_of(node({"coredns": {"tolerate_masters": "False"}}), "coredns") == [
        CRITICAL
    ]
    master = node({"coredns": {"tolerate_masters": "yes"}}, own=contrail(4.0))
    assert k8s_addons.tolerations_of(master, "coredns") == [master_taint("control-plane"), CRITICAL]


def test_only_workers_are_labelled_for_virtlet_and_only_while_it_is_on():
    assert k8s_addons.labels_of(node(VIRTLET, role="pool"))["extraRuntime"] == "virtlet"
    assert "extraRuntime" not in k8s_addons.labels_of(node(VIRTLET))
    assert "extraRuntime" not in k8s_addons.labels_of(node({"virtlet": {"enabled": "false"}}, role="pool"))


def test_virtlet_selects_that_label_beside_the_users():
    master = node({"virtlet": {"enabled": True, "node_selector": {"kvm": "yes"}}})
    assert pod(master, "virtlet", "DaemonSet")["nodeSelector"] == {"extraRuntime": "virtlet", "kvm": "yes"}


@pytest.mark.parametrize(
    ("containerd", "runtime", "units"),
    [
        (True, "/run/containerd/containerd.sock", ["criproxy"]),
        (False, "/var/run/dockershim.sock", ["criproxy", "dockershim"]),
    ],
)
def test_criproxy_stands_between_a_workers_kubelet_and_its_runtime(containerd, runtime, units):
    worker = node(VIRTLET, "1.13.6", role="pool", common={"containerd": {"enabled": containerd}})
    part = catalog.node_part(worker, FILES)
    flags = next(file.contents for file in part.files if file.path == "/etc/default/criproxy")
    assert [unit.name for unit in part.units] == units
    assert f"--connect={runtime},virtlet.cloud:/run/virtlet.sock" in flags
    assert "--listen=/var/run/criproxy.sock" in flags
    assert part.downloads[0].hash == "md5=" + "a" * 32
    assert (
        catalog.program_flags(worker, "kubelet")["container-runtime-endpoint"]
        == "unix:///var/run/criproxy.sock"
    )


@pytest.mark.parametrize(
    ("addons", "version", "role", "warning"),
    [
        (VIRTLET, "1.26.0", "pool", "kubevirt"),
        ({"virtlet": {"enabled": True}}, "1.13.6", "pool", "criproxy_source"),
        (VIRTLET, "1.13.6", "master", "has no worker"),
    ],
)
def test_the_kubelet_keeps_its_runtime_where_no_criproxy_runs(addons, version, role, warning):
    built = node(addons, version, role=role)
    assert catalog.program_flags(built, "kubelet") == {}
    assert catalog.node_part(built, FILES).units == []
    about_virtlet = [line for line in built.findings.warnings if "addons:virtlet" in line]
    assert [warning in line for line in about_virtlet] == ([True] if warning else [])


def test_any_addon_takes_the_shared_keys_as_people_type_them():
    dashboard = {
        "enabled": "True",
        "namespace": "UI",
        "image": "example.test/headlamp:v1",
        "replicas": "3",
        "resources": {"limits": {"cpu": 0.5, "memory": "1Gi"}, "requests": None},
        "node_selector": {"zone": 1},
        "tolerations": {"key": "ui", "value": True, "effect": "noexecute", "tolerationSeconds": "30"},
        "cni": "calico",
    }
    found = objects(node({"dashboard": dashboard}, common={"registry": "mirror.test:5000"}), "dashboard")
    spec = one(found, "Deployment")["spec"]
    placed = spec["template"]["spec"]
    assert one(found, "Namespace")["metadata"] == {"name": "ui"}
    assert (spec["replicas"], spec["template"]["metadata"]["annotations"]) == (3, {"cni": "calico"})
    assert placed["containers"][0]["image"] == "mirror.test:5000/headlamp:v1"
    assert placed["containers"][0]["resources"] == {"limits": {"cpu": "0.5", "memory": "1Gi"}}
    assert placed["nodeSelector"] == {"zone": "1"}
    assert placed["tolerations"] == [
        {"key": "ui", "value": "true", "effect": "NoExecute", "tolerationSeconds": 30}
    ]


def test_a_request_above_its_limit_is_an_error():
    resources = {"requests": {"cpu": 0.5, "memory": "1Gi"}, "limits": {"cpu": "500m", "memory": "1G"}}
    assert node({"coredns": {"resources": resources}}).findings.errors == [
        "kubernetes:common:addons:coredns:resources:requests:memory: 1Gi is more than its limit, 1G"
    ]


@pytest.mark.parametrize("toleration", [{"effect": "NoSchedule"}, {"key": "a", "tolerationSeconds": 0}])
def test_a_toleration_that_the_api_would_refuse_is_an_error(toleration):
    (error,) = node({"coredns": {"tolerations": [toleration]}}).findings.errors
    assert "tolerations of coredns" in error


@pytest.mark.parametrize(
    "odd", [{"tolerations": "all"}, {"tolerations": [1]}, {"nodeSelector": ["a"]}, {"containers": 1}]
)
def test_a_users_workload_of_a_wrong_shape_is_left_for_the_server_to_explain(odd):
    spec = {"template": {"spec": {"containers": [{"name": "a", "image": "a"}], **odd}}}
    mine = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}
    master = node({"custom": {"a": {"objects": mine, "node_selector": {"a": "b"}, "tolerate_masters": True}}})
    assert objects(master, "custom-a") == [mine]

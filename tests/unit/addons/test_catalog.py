"""What each row deploys, release by release, and what the pillar is told."""

import json

import pytest
import yaml

import k8s_addons
from _k8s_formula.addons import catalog, directory
from _k8s_formula.addons.framework import build
from _k8s_formula.core import releases
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader
from tests.support.addons import FILES, SECRET, everything, node, objects, one, pod
from tests.support.paths import SHARED

MINORS = range(releases.OLDEST, releases.NEWEST + 1)
OPENSTACK = {
    "auth_url": "https://keystone.example.test/v3",
    "password": SECRET,
    "domain_id": "d",
    "domain_name": "n",
}


def warned(built, *words):
    return any(all(word in line for word in words) for line in built.findings.warnings)


def corefile(built):
    return one(objects(built, "coredns"), "ConfigMap")["data"]["Corefile"]


def test_the_default_is_coredns_alone():
    assert catalog.enabled_in(node()) == ["coredns"]
    assert [line for line in node().findings.warnings if "addons" in line] == []


def test_no_two_rows_of_the_release_table_hold_at_once():
    for minor in MINORS:
        names = [row.name for row in releases.TABLE if row.since <= minor < row.until]
        assert len(names) == len(set(names))


@pytest.mark.parametrize("minor", MINORS)
def test_every_addon_has_images_from_the_registry_on_every_release(minor, tmp_path):
    master = everything(f"1.{minor}.0", tmp_path)
    master.common["registry"] = "mirror.test"
    workloads = build.workloads(objects(master))
    images = [each["image"] for item in workloads for each in build.containers(item)]
    assert len(workloads) >= 13
    assert [image for image in images if not image.startswith("mirror.test/") or ":" not in image] == []
    assert not warned(master, "cannot work")


@pytest.mark.parametrize(
    ("version", "mcp", "dns", "coredns", "wanted"),
    [
        ("1.10.4", True, True, False, ["dns"]),
        ("1.11.3", True, True, False, ["coredns"]),
        ("1.13.6", True, False, True, ["coredns"]),
        ("1.10.4", True, True, True, ["coredns"]),
        ("1.34.3", True, True, False, ["coredns"]),
        ("1.34.3", False, True, None, ["coredns"]),
        ("1.34.3", False, True, False, ["dns"]),
        ("1.34.3", False, None, False, []),
    ],
)
def test_the_cluster_has_one_dns_unless_both_are_off(version, mcp, dns, coredns, wanted):
    master = node({"dns": {"enabled": dns}, "coredns": {"enabled": coredns}}, version, mcp=mcp)
    assert catalog.enabled_in(master) == wanted
    addresses = [item["spec"]["clusterIP"] for item in objects(master) if item["kind"] == "Service"]
    assert addresses == ["10.254.0.10"] * len(wanted)
    assert warned(master, "pods have no DNS") == (not wanted)


def test_the_corefile_fits_the_images_version():
    old, new = (
        corefile(node({"coredns": {"image": f"host:5000/coredns:{tag}"}})) for tag in ("v1.2.6-4", "1.12.1")
    )
    assert ("upstream" in old, "ready" in old) == (True, False)
    assert ("upstream" in new, "ready" in new) == (False, True)


def test_externaldns_writes_where_coredns_reads():
    master = node({"externaldns": {"enabled": True, "domain": "My_Apps.test."}})
    container = pod(master, "externaldns")["containers"][0]
    assert one(objects(master, "coredns-etcd"), "Service")["spec"]["clusterIP"] == "10.254.0.15"
    assert container["env"] == [{"name": "ETCD_URLS", "value": "http://10.254.0.15:2379"}]
    assert "--domain-filter=my-apps.test" in container["args"]
    assert "etcd my-apps.test {" in corefile(master)
    assert "endpoint http://10.254.0.15:2379" in corefile(master)


def test_the_autoscaler_alone_sets_the_number_of_dns_pods():
    master = node({"dns": {"autoscaler": {"enabled": True}}, "coredns": {"replicas": 5}})
    assert "replicas" not in one(objects(master, "coredns"), "Deployment")["spec"]
    assert "--target=Deployment/coredns" in pod(master, "dns-autoscaler")["containers"][0]["command"]


def test_designate_is_in_tree_for_old_externaldns_and_a_webhook_today():
    given = {"enabled": True, "provider": "designate", "designate_os_options": {"OS_PASSWORD": SECRET}}
    old = node({"externaldns": {**given, "image": "external-dns:v0.5.9"}}, "1.13.6")
    (container,) = pod(old, "externaldns")["containers"]
    assert "--provider=designate" in container["args"] and "envFrom" in container
    assert one(objects(old), "Secret")["stringData"] == {"OS_PASSWORD": SECRET}

    main, webhook = pod(node({"externaldns": {**given, "webhook_image": "hook:1"}}), "externaldns")[
        "containers"
    ]
    assert "--provider=webhook" in main["args"]
    assert ("envFrom" in main, "envFrom" in webhook) == (False, True)

    without = node({"externaldns": given})
    assert "externaldns" not in catalog.enabled_in(without)
    assert warned(without, "externaldns:webhook_image", "not deployed")


@pytest.mark.parametrize(
    ("version", "image", "name"),
    [
        ("1.13.6", None, "kubernetes-dashboard"),
        ("1.34.3", None, "headlamp"),
        ("1.34.3", "example.test/kubernetes-dashboard-amd64:v1.10.1-2", "kubernetes-dashboard"),
    ],
)
def test_the_dashboard_follows_the_image_and_then_the_release(version, image, name):
    master = node({"dashboard": {"enabled": True, "image": image}}, version)
    assert one(objects(master, "dashboard"), "Deployment")["metadata"]["name"] == name
    assert warned(master, "dashboard:image", "Headlamp") == bool(image)


@pytest.mark.parametrize(
    ("helm", "tiller"),
    [
        ({}, False),
        ({"tiller_image": "tiller:v2.12.2"}, True),
        ({"client": {"source": "https://example.test/helm-v2.17.0-linux-amd64.tar.gz"}}, True),
        ({"tiller_image": "tiller:v2.12.2", "client": {"version": "3.19.0"}}, False),
    ],
)
def test_only_helm_2_gets_a_tiller(helm, tiller):
    assert bool(objects(node({"helm": {"enabled": True, **helm}}), "helm")) == tiller


def test_old_metallb_reads_its_pools_from_a_config_map():
    metallb = {
        "enabled": True,
        "controller_image": "controller:v0.7.3-2",
        "addresses": "192.0.2.5 - 192.0.2.9, 192.0.2.77",
    }
    config = one(objects(node({"metallb": metallb}), "metallb"), "ConfigMap")["data"]["config"]
    pool = {"name": "default", "protocol": "layer2", "addresses": ["192.0.2.5-192.0.2.9", "192.0.2.77/32"]}
    assert json.loads(config) == {"peers": [], "address-pools": [pool]}


def test_openstack_is_in_tree_then_a_unit_then_a_daemon_set():
    def master(version, **params):
        return node(
            None, version, common={"cloudprovider": {"enabled": True, "params": {**OPENSTACK, **params}}}
        )

    in_tree = master("1.11.3")
    (config,) = catalog.node_part(in_tree, FILES).files
    flags = {"cloud-provider": "openstack", "cloud-config": config.path}
    assert catalog.program_flags(in_tree, "kube-apiserver") == flags
    assert config.secret and "domain-name" not in config.contents
    assert r'password = "a \"secret\" \\ $(HOME) {{ 7 * 7 }}: #é"' in config.contents

    unit = master("1.13.6", binary="https://example.test/manager", binary_hash="b" * 32)
    assert [each.name for each in catalog.node_part(unit, FILES).units] == [
        "openstack-cloud-controller-manager"
    ]

    today = master("1.34.3")
    assert catalog.program_flags(today, "kubelet") == {"cloud-provider": "external"}
    assert catalog.program_flags(today, "kube-apiserver") == {}
    selector = pod(today, "cloudprovider", "DaemonSet")["nodeSelector"]
    assert selector and selector.items() <= k8s_addons.labels_of(today).items()


@pytest.mark.parametrize(
    ("addons", "words"),
    [
        ({"heapster_influxdb": {"enabled": True}}, ["heapster_influxdb:enabled", "metrics-server"]),
        (
            {"prometheus": {"enabled": True, "server": {"replicas": 2}}},
            ["prometheus:enabled", "not deployed"],
        ),
        ({"ingress-nginx": {"enabled": True}}, ["retired", "Gateway API"]),
        (
            {"ingress-nginx": {"enabled": True, "controller_image": "c:nginx-0.24.1-5"}},
            ["controller_image", "cannot work"],
        ),
        ({"kubevirt": {"enabled": True}}, ["kubevirt:manifest:hash", "not deployed"]),
        ({"netchecker": {"enabled": True}}, ["abandoned", "Goldpinger"]),
        (
            {"storageclass": {"a": {"provisioner": "rbd", "monitors": "m", "user_key": "k"}}},
            ["storageclass:a", "ceph-csi"],
        ),
    ],
)
def test_what_cannot_work_is_a_warning(addons, words):
    master = node(addons)
    assert master.findings.errors == []
    assert warned(master, *words)


@pytest.mark.parametrize(
    ("addons", "key"),
    [
        ({"metallb": {"addresses": ["192.0.2.9-192.0.2.1"]}}, "metallb:addresses"),
        (
            {"coredns": {"etcd": {"enabled": True, "client_address": "10.254.0.10"}}},
            "coredns:etcd:client_address",
        ),
        ({"coredns": {"resources": {"limits": {"memory": "1 GB"}}}}, "coredns:resources:limits:memory"),
        ({"storageclass": {"a": {"name": "a"}}}, "storageclass:a:provisioner"),
        ({"storageclass": {"a b": {"provisioner": "x"}}}, "storageclass:a b:name"),
        ({"custom": {"a": {"source": "https://example.test/a.yaml"}}}, "custom:a:hash"),
        ({"custom": {"a": {"objects": [{"kind": "ConfigMap"}]}}}, "custom:a:objects:0"),
        ({"custom": {"../a": {}}}, "custom:../a"),
    ],
)
def test_a_value_that_cannot_be_used_is_an_error_that_names_its_key(addons, key):
    (error,) = node(addons).findings.errors
    assert error.startswith(f"kubernetes:common:addons:{key}: ")


def test_no_addon_file_passes_through_an_sls(tmp_path):
    files = directory.part(everything("1.34.3", tmp_path), FILES, k8s_addons.placement_of).files
    assert any("secret" in file.contents for file in files)
    assert all(file.bulk and file.mode == "0600" for file in files)


def test_the_addons_of_mcp_pillars_are_known_and_give_one_dns():
    paths = sorted((SHARED / "mcp-pillars").glob("*.ctl.yml"))
    if not paths:
        pytest.skip("the compiled pillars of MCP models are not beside this checkout")
    ours = (":addons:", ":cloudprovider:", ":storage:", "common:monitoring")
    rendered = 0
    for path in paths:
        master = loader.build(yaml.safe_load(path.read_text()), Facts(minion_id="ctl01"))
        unknown = [line for line in master.findings.warnings if "not a known key" in line]
        assert [
            line for line in [*unknown, *master.findings.errors] if any(key in line for key in ours)
        ] == [], path
        if not master.findings.errors:
            rendered += 1
            holders = [
                item
                for item in objects(master)
                if item.get("spec", {}).get("clusterIP") == master.dns_address
            ]
            assert len(holders) == 1, path
    assert rendered


def test_an_mcp_model_keeps_what_its_running_addons_rely_on():
    on = {"enabled": True}
    nfs = {
        "provisioner": "nfs",
        "spec": {"name": "elastic_data", "nfs": {"server": "192.0.2.6", "path": "/srv"}},
    }
    addons = {
        "externaldns": on,
        "netchecker": on,
        "virtlet": on,
        "dns": {"domain": "site.local"},
        "storageclass": {"a": nfs},
    }
    cloud = {"cloudprovider": {**on, "params": {**OPENSTACK, "binary": "https://example.test/manager"}}}
    master = node(addons, "1.13.6", mcp=True, common=cloud)

    arguments = pod(master, "externaldns")["containers"][0]["args"]
    assert {"--txt-owner-id=my-identifier", "--publish-internal-services"} <= set(arguments)
    assert one(objects(master, "netchecker"), "Service")["spec"]["type"] == "NodePort"
    assert one(objects(master, "virtlet"), "ConfigMap")["metadata"]["name"] == "virtlet-image-translations"
    assert "kubernetes site.local cluster.local " in corefile(master)
    assert objects(master, "storageclass") == [] and warned(master, "a:spec:capacity:storage", "not deployed")
    configs = [file.contents for file in catalog.node_part(master, FILES).files if file.secret]
    assert ["use-octavia = true" in text and "ignore-volume-az = true" in text for text in configs] == [
        True,
        True,
    ]
    assert warned(node(None, "1.16.0", mcp=True, common=cloud), "Cinder CSI")

"""CoreDNS and kube-dns, with the autoscaler, the etcd and ExternalDNS."""

import pytest

from _k8s_formula.addons import catalog
from tests.support.addons import SECRET, corefile, node, objects, one, pod, warned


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
    assert [name for name in catalog.enabled_in(master) if name != "network-policies"] == wanted
    addresses = [item["spec"]["clusterIP"] for item in objects(master) if "clusterIP" in item.get("spec", ())]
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
    assert container["env"][0] == {"name": "ETCD_URLS", "value": "https://10.254.0.15:2379"}
    assert "--domain-filter=my-apps.test" in container["args"]
    assert "etcd my-apps.test {" in corefile(master)
    assert "endpoint https://10.254.0.15:2379" in corefile(master)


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


def test_coredns_has_two_replicas_unless_the_pillar_says_otherwise():
    def replicas(given):
        return one(objects(node({"coredns": {"replicas": given}})), "Deployment")["spec"]["replicas"]

    assert [replicas(given) for given in (None, 0, 3)] == [2, 0, 3]


def test_the_autoscaler_follows_kube_dns_into_its_namespace():
    dns = {"enabled": True, "namespace": "names", "autoscaler": {"enabled": True}}
    autoscaler = one(objects(node({"dns": dns}, "1.10.4"), "dns-autoscaler"), "Deployment")
    assert autoscaler["metadata"]["namespace"] == "names"
    assert (
        "--target=Deployment/kube-dns" in autoscaler["spec"]["template"]["spec"]["containers"][0]["command"]
    )


def test_the_autoscaler_that_mcp_leaves_on_below_a_disabled_dns_is_not_deployed():
    addons = {"dns": {"enabled": False, "autoscaler": {"enabled": True}}, "coredns": {"enabled": True}}
    assert catalog.enabled_in(node(addons, "1.13.6", mcp=True)) == ["coredns"]


def test_the_etcd_does_not_take_the_image_or_size_of_coredns():
    coredns = {"image": "dns:1.12.1", "replicas": 3, "resources": {"limits": {"cpu": 1}}}
    etcd = one(
        objects(node({"coredns": {**coredns, "etcd": {"enabled": True}}}), "coredns-etcd"), "Deployment"
    )
    (container,) = etcd["spec"]["template"]["spec"]["containers"]
    assert etcd["spec"].get("replicas", 1) == 1
    assert "/etcd:" in container["image"] and "limits" not in container.get("resources", {})


@pytest.mark.parametrize(("tag", "named"), [("v0.21.0", False), ("v0.22.0", True)])
def test_externaldns_keeps_reading_the_old_annotations(tag, named):
    master = node({"externaldns": {"enabled": True, "image": f"external-dns:{tag}"}})
    arguments = pod(master, "externaldns")["containers"][0]["args"]
    assert ("--annotation-prefix=external-dns.alpha.kubernetes.io/" in arguments) == named


def test_kubernetes_expands_no_variable_in_an_option_of_dnsmasq():
    given = {"enabled": True, "dnsmasq": {"txt-record": "a.test,$(HOME)"}}
    containers = pod(node({"dns": given, "coredns": {"enabled": False}}), "dns")["containers"]
    (dnsmasq,) = (container for container in containers if container["name"] == "dnsmasq")
    assert "--txt-record=a.test,$$(HOME)" in dnsmasq["args"]

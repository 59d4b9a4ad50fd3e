"""What the settings put on a node."""

import tomllib

import pytest

from _k8s_formula.components import plan
from _k8s_formula.core import formats
from tests.support.nodes import FILES, at, build, written


def test_role_labels_stay_off_the_kubelets_command_line():
    labels = {"node-role.kubernetes.io/ingress": "", "rack": "7"}
    for role in ("master", "pool"):
        flags = written(build(role, at(f"{role}:labels", labels)))["/etc/default/kubelet"]
        assert " --node-labels=rack=7 " in flags
        assert "node-role" not in flags


def test_the_runtime_and_the_kubelet_use_one_cgroup_driver():
    files = written(build("pool"))
    config = tomllib.loads(files["/etc/containerd/config.toml"])
    assert config["version"] == 2
    runc = config["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]["runc"]
    assert runc["options"]["SystemdCgroup"] is True
    assert "cgroupDriver: systemd" in files["/etc/kubernetes/kubelet.yaml"]


def test_registry_mirrors_keep_their_order():
    mirrors = {"docker.io": ["https://b.example.org", "https://a.example.org"]}
    hosts = written(build("pool", at("common:containerd:mirrors", mirrors)))
    assert (
        list(tomllib.loads(hosts["/etc/containerd/certs.d/docker.io/hosts.toml"])["host"])
        == mirrors["docker.io"]
    )


def test_one_setting_redirects_every_download_and_one_every_image():
    node = build(
        "master", {"common": {"mirror": "https://mirror.test/k8s/", "registry": "images.test:5000/k8s"}}
    )
    downloads = [item for part in plan.summary(node, FILES).values() for item in part.downloads]
    assert len(downloads) == 10
    assert all(
        url.startswith("https://mirror.test/k8s/") for item in downloads for url in (item.url, item.hash_url)
    )
    assert 'sandbox_image = "images.test:5000/k8s/pause:' in written(node)["/etc/containerd/config.toml"]
    assert [node.image(name) for name in ("busybox:1", "mirantis/virtlet", "quay.io/calico/node:v3")] == [
        "images.test:5000/k8s/library/busybox:1",
        "images.test:5000/k8s/mirantis/virtlet",
        "images.test:5000/k8s/calico/node:v3",
    ]


def test_ipv6_has_brackets_in_addresses_with_a_port_only():
    master = {"service_addresses": "fd00:2::/112", "network": {"pod_addresses": "fd00:1::/56"}}
    files = written(build("master", {"common": {"masters": {"ctl01": "fd00::10"}}, "master": master}))
    assert "=https://[fd00::10]:2379 " in files["/etc/default/etcd"]
    assert " --advertise-address=fd00::10 " in files["/etc/default/kube-apiserver"]
    assert "server: https://[fd00::10]:6443" in files["/etc/kubernetes/kubelet.kubeconfig"]
    assert "fd00:2::a" in files["/etc/kubernetes/kubelet.yaml"]


def test_the_order_of_masters_and_names_changes_no_file():
    def files(order):
        masters = {f"ctl0{n}": f"192.0.2.1{n}" for n in order}
        names = [f"api{n}.example.org" for n in order]
        return written(
            build("master", {"common": {"masters": masters}, **at("master:apiserver:alt_names", names)})
        )

    assert files((1, 2, 3)) == files((1, 3, 2))


def test_forwarding_keeps_a_route_that_router_advertisements_gave():
    node = build(
        "pool",
        at("pool:network:pod_addresses", "fd00:1::/56"),
        uplink_takes_adverts="eth0",
        addresses=("fd00::5",),
    )
    sysctls = plan.part(node, FILES, "system").sysctls
    assert sysctls.index(("net.ipv6.conf.eth0.accept_ra", "2")) < sysctls.index(
        ("net.ipv6.conf.all.forwarding", "1")
    )


@pytest.mark.parametrize(("major", "iptables"), [(8, "iptables"), (9, "iptables-nft")])
def test_the_rhel_family_gets_its_own_package_names(major, iptables):
    packages = plan.part(build("pool", os_family="RedHat", os_major=major), FILES, "system").packages
    assert packages == ["conntrack-tools", "iproute", iptables, "procps-ng"]


def test_a_token_file_quotes_what_csv_would_split():
    user = {"token": 'a,b"c', "name": "Ann Lee", "groups": ["dev", "ops"]}
    files = written(build("master", at("master:auth:token:user:ann", user)))
    assert files["/srv/kubernetes/known_tokens.csv"] == '"a,b""c",Ann Lee,Ann Lee,"dev,ops"\n'


@pytest.mark.parametrize(
    "text", ["1e3", "y", "0o17", "1_000", "on", "null", "😀\x85\u2028", 'a\n  "b" \n', "{{ x }}"]
)
def test_text_stays_text_in_every_format(text):
    assert formats.documents(formats.as_yaml({"a": text})) == [{"a": text}]
    assert formats.documents(f"a: {formats.inline(text)}") == [{"a": text}]
    assert tomllib.loads(formats.as_toml({"a b": {"c": [text]}})) == {"a b": {"c": [text]}}


def test_what_only_go_reads_as_a_number_is_quoted():
    assert formats.as_yaml({"a": "1e3", "b": "y"}).endswith("a: '1e3'\nb: 'y'\n")

"""What a node gets under MCP's trust, and on MCP's releases."""

import csv
import tomllib

import pytest
import yaml

from _k8s_formula import minion
from _k8s_formula.components import plan
from _k8s_formula.containers import runtime
from _k8s_formula.functions import converge
from _k8s_formula.host.facts import Facts
from _k8s_formula.mcp import mcp_trust
from _k8s_formula.validation import loader
from tests.support.nodes import bundle
from tests.support.paths import CHECKOUT
from tools import local_files

KEY = "salt://_certs/kubernetes/kubernetes-server.key"


def machine(disk=None, commands=()):
    """The facts of a running node with these files."""
    disk = disk or {}

    class Machine(Facts):
        def read(self, path):
            return disk.get(path)

        def exists(self, path):
            return path in disk

        def has_command(self, name):
            return name in commands

    return Machine(minion_id="ctl01.example.org", addresses=("192.0.2.10",), on_disk=True, cgroup_v1=True)


def model(common=None, master=None, pool=None, facts=None, secrets=None):
    tree = {
        "_support": {},
        "secrets": secrets,
        "common": {"version": "1.13.6", "containerd": {"enabled": True}, **(common or {})},
        "master": {"etcd": {"members": [{"host": "192.0.2.10"}]}, "auth": {"mode": "Node,RBAC"}},
        "pool": {"apiserver": {"host": "192.0.2.9"}, **(pool or {})},
    }
    tree["master"].update(master or {})
    return loader.build({"kubernetes": tree}, facts or machine())


def part(node, name, served=True):
    """`served` is whether the salt master has the server certificate."""
    files = local_files.from_tree(CHECKOUT)
    files.read = lambda url, read=files.read: "the key" if served and url == KEY else read(url)
    assert node.findings.errors == []
    return plan.part(node, files, name)


def texts(node, name, served=True):
    return {file.path: file.contents for file in part(node, name, served).files}


def flags(node, name, program):
    words = texts(node, name)[f"/etc/default/{program}"].split()
    return dict(word[2:].partition("=")[::2] for word in words if word.startswith("--"))


def test_root_logs_in_with_a_token_that_follows_from_the_server_key_alone():
    node = model(master={"token": {"admin": "from-the-model"}})
    kubeconfig = yaml.safe_load(texts(node, "trust")["/etc/kubernetes/admin.kubeconfig"])
    token = kubeconfig["users"][0]["user"]["token"]
    assert list(csv.reader(texts(node, "apiserver")["/srv/kubernetes/known_tokens.csv"].splitlines())) == [
        ["from-the-model", "admin", "admin"],
        [token, "kubernetes-admin", "kubernetes-admin", "system:masters"],
    ]
    assert mcp_trust.admin_token(model(facts=machine({mcp_trust.SERVER_KEY: "the key\n"}))) == token
    assert mcp_trust.admin_token(model(facts=machine({mcp_trust.SERVER_KEY: "another"}))) != token


def test_tokens_switched_off_leave_only_roots():
    node = model(master={"token": {"admin": "from-the-model"}, "auth": {"token": {"enabled": False}}})
    rows = texts(node, "apiserver")["/srv/kubernetes/known_tokens.csv"].splitlines()
    assert [row.split(",")[1] for row in rows] == ["kubernetes-admin"]


def test_only_the_api_server_needs_the_server_certificate():
    assert list(texts(model(), "trust", served=False)) == [
        f"/etc/kubernetes/{who}.kubeconfig" for who in ("admin", "root")
    ]
    with pytest.raises(Exception, match=r"master:cert_source: salt://_certs/.* is not on the file server"):
        part(model(), "apiserver", served=False)


@pytest.mark.parametrize("issued", [True, False])
def test_the_front_proxy_is_on_where_it_is_needed_and_has_its_certificate(issued):
    node = model(
        {"addons": {"metrics-server": {"enabled": True}}},
        facts=machine({"/etc/kubernetes/ssl/kube-aggregator-proxy-client.crt": ""} if issued else {}),
    )
    names = flags(node, "apiserver", "kube-apiserver").get("requestheader-allowed-names")
    assert names == ("system:kube-controller-manager" if issued else None)


def test_a_serving_certificate_turns_verification_on():
    assert "kubelet-certificate-authority" not in flags(model(), "apiserver", "kube-apiserver")
    node = model(
        master={"kubelet": {"configuration": {"tlsCertFile": "/a.crt", "tlsPrivateKeyFile": "/a.key"}}}
    )
    assert flags(node, "apiserver", "kube-apiserver")["kubelet-certificate-authority"] == node.ca_file


@pytest.mark.parametrize(
    ("opts", "enabled"),
    [
        ({}, "NodeRestriction"),
        ({"enable-admission-plugins": "AlwaysPullImages"}, "AlwaysPullImages,NodeRestriction"),
        (
            {"enable-admission-plugins": "NodeRestriction,AlwaysPullImages"},
            "NodeRestriction,AlwaysPullImages",
        ),
        ({"disable-admission-plugins": "NodeRestriction"}, None),
    ],
)
def test_node_restriction_stays_until_it_is_disabled(opts, enabled):
    node = model(master={"apiserver": {"daemon_opts": opts}})
    assert flags(node, "apiserver", "kube-apiserver").get("enable-admission-plugins") == enabled


def test_root_edits_a_kubeconfig_that_the_formula_does_not_use():
    assert part(model(), "trust").links == [("/root/.kube/config", "/etc/kubernetes/root.kubeconfig")]


def registry(**table):
    return {"configuration": {"plugins": {"io.containerd.grpc.v1.cri": {"registry": table}}}}


@pytest.mark.parametrize(
    ("containerd", "key"),
    [
        ({"mirrors": {"docker.io": ["https://me:secret@example.org"]}}, "mirrors:docker.io"),
        ({"configuration": {"version": 3}}, "configuration:version"),
        (registry(mirrors={"docker.io": {"endpoint": ["https://example.org"]}}), "configuration"),
        (registry(configs={"example.org": {"tls": {"ca_file": "/ca.crt"}}}), "configuration"),
        (registry(configs={"example.org": {"auth": {"password": "secret"}}}), None),
        ({"package": "containerd.io=2.1.0-1"}, "package"),
    ],
)
def test_what_would_stop_containerd_is_refused(containerd, key):
    errors = model({"containerd": {"enabled": True, **containerd}}).findings.errors
    assert [error.partition(": ")[0] for error in errors] == (
        [f"kubernetes:common:containerd:{key}"] if key else []
    )
    assert "secret" not in str(errors)


@pytest.mark.parametrize(
    ("cloud", "name", "certificate"),
    [({}, "ctl01", ""), ({"binary": "https://example.org/ccm"}, "ctl01.site.local", "-fqdn")],
)
def test_late_openstack_models_name_nodes_in_full(cloud, name, certificate):
    params = {"auth_url": "https://example.org/v3", "username": "me", "password": "secret", **cloud}
    node = model({"cluster_domain": "site.local", "cloudprovider": {"enabled": True, "params": params}})
    assert flags(node, "kubelet", "kubelet")["hostname-override"] == name
    assert f"/kubelet-client{certificate}.crt" in texts(node, "kubelet")["/etc/kubernetes/kubelet.kubeconfig"]


def test_the_model_is_told_where_it_is_weaker():
    assert {warning.partition(": ")[0] for warning in model().findings.warnings} >= {
        "kubernetes:master:kubelet:configuration:tlsCertFile",
        "kubernetes:secrets:masters:encryption_keys",
    }


def test_the_masters_half_of_a_bundle_turns_encryption_on():
    node = model({"trust": "mcp"}, secrets={"masters": bundle()["masters"]})
    written = flags(node, "apiserver", "kube-apiserver")
    assert written["encryption-provider-config"] in texts(node, "apiserver")
    assert written["service-account-key-file"] == mcp_trust.SERVER_KEY
    assert "encryption" not in str(node.findings.warnings)


def test_a_list_of_admission_plugins_stands_alone():
    node = model(master={"apiserver": {"daemon_opts": {"admission-control": "LimitRanger"}}})
    assert "enable-admission-plugins" not in flags(node, "apiserver", "kube-apiserver")


@pytest.mark.parametrize(
    ("version", "disk", "driver"),
    [
        ("1.13.6", {}, "cgroupfs"),
        ("1.34.3", {}, "systemd"),
        ("1.34.3", {"/etc/default/kubelet": 'DAEMON_ARGS="--kubeconfig=/k"'}, "cgroupfs"),
        (
            "1.13.6",
            {"/etc/default/kubelet": 'DAEMON_ARGS="--kubeconfig=/k --cgroup-driver=systemd"'},
            "systemd",
        ),
        ("1.34.3", {"/etc/kubernetes/kubelet.yaml": "cgroupDriver: cgroupfs\n"}, "cgroupfs"),
    ],
)
def test_kubelet_and_containerd_keep_the_cgroup_driver_in_use(version, disk, driver):
    node = model({"version": version}, facts=machine(disk))
    assert yaml.safe_load(texts(node, "kubelet")["/etc/kubernetes/kubelet.yaml"])["cgroupDriver"] == driver
    cri = tomllib.loads(texts(node, "runtime")[runtime.CONFIG])["plugins"]["io.containerd.grpc.v1.cri"]
    assert cri["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"] == (driver == "systemd")


@pytest.mark.parametrize(
    ("package", "commands", "plugin"),
    [
        ("containerd.io=1.2.0-1", (), "cri"),
        ("containerd=1.2.5-3~u16.04+mcp", (), "cri"),
        (None, ("containerd",), "cri"),
        ("containerd.io=1.7.28-1", ("containerd",), "io.containerd.grpc.v1.cri"),
        (None, ("containerd", "containerd-shim-runc-v2"), "io.containerd.grpc.v1.cri"),
    ],
)
def test_containerd_gets_the_layout_that_it_reads(package, commands, plugin):
    common = {"containerd": {"enabled": True, "package": package}, "registry": "http://192.0.2.5:5000"}
    config = tomllib.loads(texts(model(common, facts=machine(commands=commands)), "runtime")[runtime.CONFIG])
    assert config["plugins"][plugin]["sandbox_image"] == "192.0.2.5:5000/pause:3.1"
    assert config.get("version") == (None if plugin == "cri" else 2)
    if plugin == "cri":
        mirrors = config["plugins"]["cri"]["registry"]["mirrors"]
        assert mirrors == {"192.0.2.5:5000": {"endpoint": ["http://192.0.2.5:5000"]}}


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("/run/containerd/containerd.sock", runtime.SOCKET),
        ("unix:///var/run/containerd/containerd.sock", runtime.SOCKET),
        ("unix:///var/run/criproxy.sock", runtime.SOCKET),
        ("/run/crio/crio.sock", "unix:///run/crio/crio.sock"),
    ],
)
def test_runtime_endpoints_of_real_models(given, used):
    node = model(pool={"container-runtime-endpoint": given})
    assert flags(node, "kubelet", "kubelet")["container-runtime-endpoint"] == used


def test_docker_gets_the_dockershim_flags_and_no_containerd():
    node = model({"containerd": {"enabled": False}})
    written = flags(node, "kubelet", "kubelet")
    assert (written["network-plugin"], written.get("container-runtime")) == ("cni", None)
    assert texts(node, "runtime") == {}


@pytest.mark.parametrize(
    ("version", "ending"), [("1.11.3", "sha1"), ("1.15.4", "sha512"), ("1.16.4", "sha256")]
)
def test_the_checksum_file_is_one_that_the_release_has(version, ending):
    kubelet = next(
        item for item in part(model({"version": version}), "binaries").downloads if "/kubelet" in item.url
    )
    assert kubelet.hash_url == f"https://dl.k8s.io/release/v{version}/bin/linux/amd64/kubelet.{ending}"


def test_hyperkube_comes_from_the_image_at_the_pillars_registry():
    image = {"image": "registry.example.org/k8s/hyperkube-amd64:v1.11.3-2", "source_hash": "0" * 32}
    node = model({"version": None, "hyperkube": image, "registry": "http://192.0.2.5:5000"})
    hyperkube = part(node, "binaries").downloads[-1]
    assert hyperkube.url == "image+http://192.0.2.5:5000/v2/k8s/hyperkube-amd64/manifests/v1.11.3-2"
    assert (hyperkube.hash, hyperkube.reports) == (None, "1.11")


def test_a_dry_run_predicts_that_a_new_server_key_changes_the_exported_kubeconfig(monkeypatch, tmp_path):
    node, path = model(), str(tmp_path / "admin-kube-config")
    monkeypatch.setattr(minion, "valid_node", lambda: node)
    monkeypatch.setattr(converge.plan, "in_this_job", lambda name: part(node, name))
    converge.exported_kubeconfig(path, [], False)

    assert not converge.exported_kubeconfig(path, [], True)["changes"]
    assert converge.exported_kubeconfig(path, ["/etc/kubernetes/ssl/kubernetes-server.key"], True)["changes"]

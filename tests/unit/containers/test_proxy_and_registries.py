"""What containerd, Helm and the downloads are told about a proxy, logins, mirrors and further runtimes."""

import base64
import fnmatch
import tomllib

import pytest

from _k8s_formula.containers import runtime
from _k8s_formula.downloads import proxy
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader
from tests.support.nodes import FILES, at, build, bundle, tree, written
from tests.support.running_node import keys

URL = "http://proxy.example.org:3128"
INHERITED = {"https_proxy": URL, "no_proxy": "intranet.example.org"}
CA = bundle()["cluster"]["ca_crt"]
LOGIN = {"username": "ada", "password": 'p"ä:ss', "ca": CA.replace("\n", "\r\n")}


def worker(common=None, disk=None, **facts):
    class Machine(Facts):
        def read(self, path):
            return (disk or {}).get(path)

        def glob(self, pattern):
            return fnmatch.filter(disk or {}, pattern)

    machine = Machine(minion_id="cmp01", addresses=("192.0.2.101",), **facts)
    return loader.build({"kubernetes": tree("pool", {"common": common or {}})}, machine)


def config(node):
    return tomllib.loads(written(node)[runtime.CONFIG])


def cri(node):
    return config(node)["plugins"]["io.containerd.grpc.v1.cri"]


def hosts(node, registry):
    return tomllib.loads(written(node)[f"{runtime.HOSTS}/{registry}/hosts.toml"])


def test_the_cluster_is_never_reached_through_the_proxy():
    node = worker({"http_proxy": {"url": f"{URL}/", "no_proxy": "*.Example.org, 198.51.100.0/24"}})
    variables = proxy.environment(node)
    assert variables["HTTPS_PROXY"] == variables["http_proxy"] == URL
    own = {"10.254.0.0/16", "10.244.0.0/16", "192.0.2.11", "192.0.2.101", "127.0.0.1", ".cluster.local"}
    assert own | {".example.org", "198.51.100.0/24"} <= set(variables["NO_PROXY"].split(","))


def test_helm_reaches_the_server_of_its_kubeconfig_directly():
    node = worker(disk={"/root/other": 'server: "https://api.example.org:443"'}, proxy=INHERITED)
    assert "api.example.org" in proxy.environment(node, "/root/other")["no_proxy"].split(",")


def test_containerd_restarts_for_the_proxy_whose_password_stays_one_secret_word():
    node = worker({"http_proxy": {"url": "http://ada:it's$x@proxy.example.org"}}, containerd="2.1.9")
    part = runtime.part(node, FILES)
    (file,) = [file for file in part.files if file.path == proxy.ENVIRONMENT_FILE]
    assert file.secret
    assert "https_proxy='http://ada:it%27s%24x@proxy.example.org'\n" in file.contents
    assert file.path in part.units[0].reads


def test_the_minions_proxy_reaches_containerd_and_salt_call_does_not_take_it_away():
    text = written(worker(proxy=INHERITED))[proxy.ENVIRONMENT_FILE]
    assert "intranet.example.org" in text
    assert "http_proxy" not in text
    disk = {proxy.ENVIRONMENT_FILE: text}
    assert written(worker(disk=disk, is_salt_call=True))[proxy.ENVIRONMENT_FILE] == text
    assert proxy.containerd_files(worker(disk=disk)) == []


def test_the_minions_proxy_does_not_replace_one_that_the_site_gave_containerd():
    disk = {"/etc/systemd/system/containerd.service.d/site.conf": "Environment=HTTPS_PROXY=http://other"}
    assert proxy.containerd_files(worker(disk=disk, proxy=INHERITED)) == []


def test_a_mirror_below_a_path_gets_its_login_and_ca():
    mirrors = {"docker.io": ["https://harbor.example.org/v2/hub", "https://other.example.org/hub"]}
    node = worker({"containerd": {"mirrors": mirrors}, "registries": {"Harbor.example.org": LOGIN}})
    plain, harbor, other = hosts(node, "docker.io")["host"].values()
    assert {**plain, "header": harbor["header"]} == harbor != plain
    assert harbor["override_path"] is True
    assert written(node)[harbor["ca"]] == CA
    assert base64.b64decode(harbor["header"]["Authorization"].split()[1]).decode() == 'ada:p"ä:ss'
    assert other == {"capabilities": ["pull", "resolve"]}
    first = {"https://harbor.example.org": {**other, "ca": harbor["ca"]}}
    assert hosts(node, "harbor.example.org") == {
        "ca": harbor["ca"],
        "header": harbor["header"],
        "host": first,
    }
    assert all(file.secret for file in runtime.part(node, FILES).files if "Basic" in file.contents)


def test_a_registry_with_a_login_keeps_the_default_mirror():
    mirrors = {"_default": ["https://cache.example.org"]}
    node = worker({"containerd": {"mirrors": mirrors}, "registries": {"harbor.example.org": LOGIN}})
    assert list(hosts(node, "harbor.example.org")["host"]) == [
        "https://cache.example.org",
        "https://harbor.example.org",
    ]


@pytest.mark.parametrize(("typed", "sent"), [("50%x", "50%25x"), ("a%40b", "a%40b")])
def test_a_percent_sign_in_the_proxys_password_is_escaped_once(typed, sent):
    node = worker({"http_proxy": {"url": f"http://ada:{typed}@proxy.example.org"}})
    assert proxy.environment(node)["https_proxy"] == f"http://ada:{sent}@proxy.example.org"


@pytest.mark.parametrize("version", ["1.7.28", "2.1.9"])
def test_a_login_is_there_for_when_the_registry_asks_and_is_not_sent_before(version):
    node = worker({"registries": {"docker.io": LOGIN, "ghcr.io": LOGIN}}, containerd=version)
    assert list(cri(node)["registry"]["configs"]) == ["registry-1.docker.io", "ghcr.io"]
    for registry, server in (("docker.io", "registry-1.docker.io"), ("ghcr.io", "ghcr.io")):
        assert set(hosts(node, registry)["host"][f"https://{server}"]) == {"capabilities", "ca"}


def test_every_runtime_of_runcs_type_has_the_kubelets_cgroup_driver():
    by_hand = {"crun": {"runtime_type": "io.containerd.runc.v2"}}
    given = {
        "runtimes": {"nvidia": {"program": "/usr/bin/nvidia"}, "gvisor": {"type": "io.containerd.runsc.v1"}},
        "configuration": at("plugins:io.containerd.grpc.v1.cri:containerd:runtimes", by_hand),
    }
    runtimes = cri(worker({"containerd": given}))["containerd"]["runtimes"]
    assert runtimes["nvidia"]["options"] == {"BinaryName": "/usr/bin/nvidia", "SystemdCgroup": True}
    assert runtimes["crun"]["options"] == {"SystemdCgroup": True}
    assert runtimes["gvisor"] == {"runtime_type": "io.containerd.runsc.v1"}


def test_another_tools_import_stays_for_as_long_as_its_file():
    edited = 'imports = [\n  "/etc/containerd/conf.d/*.toml", \'gone.toml\', "config.toml"\n]\nversion = 2\n'
    disk = {runtime.CONFIG: edited, "/etc/containerd/conf.d/99-nvidia.toml": ""}
    assert config(worker(disk=disk))["imports"] == ["/etc/containerd/conf.d/*.toml"]
    disk[runtime.CONFIG] = written(worker(disk=disk))[runtime.CONFIG]
    assert written(worker(disk=disk))[runtime.CONFIG] == disk[runtime.CONFIG]
    later = {**disk, "/etc/containerd/conf.d/99-nvidia.toml": "version = 3"}
    assert keys(worker(disk=later)) == ["common:containerd:configuration"]
    assert "imports" not in config(worker(disk={runtime.CONFIG: edited}))


@pytest.mark.parametrize(
    ("key", "value", "blamed"),
    [
        ("http_proxy:url", "proxy.example.org:3128", ""),
        ("http_proxy:url", "http://ada:hunter2@proxy.example.org/path", ""),
        ("http_proxy:no_proxy", "https://example.org", ""),
        ("registries:example.org", {"password": "hunter2"}, ":username"),
        ("registries:example.org", {"username": "ada"}, ":password"),
        ("registries:example.org:ca", bundle()["masters"]["ca_key"], ""),
        ("containerd:runtimes:runc", {"program": "/bin/crun"}, ""),
        ("containerd:runtimes:kata", {"program": "/bin/kata", "type": "io.containerd.kata.v2"}, ":program"),
    ],
)
def test_a_value_that_cannot_work_is_refused_by_its_key(key, value, blamed):
    node = build("pool", at(f"common:{key}", value))
    assert keys(node) == [f"common:{key}{blamed}"]
    assert "hunter2" not in node.findings.errors[0]


def test_a_mirror_whose_name_starts_like_docker_hubs_gets_its_login_and_ca():
    host = "registry-1.docker.io.cache.example.org"
    mirrors = {"docker.io": [f"https://{host}"]}
    node = worker({"registries": {host: LOGIN}, "containerd": {"mirrors": mirrors}}, containerd="2.1.9")
    plain, with_login = hosts(node, "docker.io")["host"].values()
    assert plain["ca"] == f"{runtime.HOSTS}/{host}/salt-ca.crt"
    assert with_login["header"]["Authorization"].startswith("Basic ")

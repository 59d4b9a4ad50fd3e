"""The pillar as people type it: what it means, or which key is refused and why."""

import functools
import json

import pytest
import salt.utils.yaml

from _k8s_formula.addons import catalog
from _k8s_formula.core import formats
from _k8s_formula.host.facts import Facts, resolver
from _k8s_formula.validation import loader
from tests.support.nodes import at, build, bundle, tree, written


def typed(text):
    return salt.utils.yaml.safe_load(f"value: {text}")["value"]


@pytest.mark.parametrize(
    ("key", "sloppy", "clean"),
    [
        ("master:unschedulable", '"True"', True),
        ("master:unschedulable", '"false"', False),
        ("master:unschedulable", "yes", True),
        ("master:kubelet:fail_on_swap", '" OFF "', False),
        ("master:apiserver:secure_port", '"7443"', 7443),
        ("master:apiserver:node_port_range", "20000 - 21000", "20000-21000"),
        ("master:apiserver:alt_names", "API.example.org.", ["api.example.org"]),
        ("master:apiserver:vip_address", '"[FD00:0:0:0:0:0:0:10]"', "fd00::10"),
        ("master:auth:mode", "node, rbac", ["Node", "RBAC"]),
        ("master:host:name", "CTL01", "ctl01"),
        (
            "master:taints",
            "dedicated=db:noschedule",
            [{"key": "dedicated", "value": "db", "effect": "NoSchedule"}],
        ),
        ("master:labels", "{ssd: true, rack: 7}", {"ssd": "true", "rack": "7"}),
        ("master:kubelet:frequency", "30", "30s"),
        ("master:kubelet:daemon_opts", "{--max_pods: 50}", {"max-pods": "50"}),
        ("master:service_addresses", '"10.96.0.0/16\\r\\n"', ["10.96.0.0/16"]),
        (
            "master:kubelet:configuration",
            '{maxPods: "200", seccompDefault: "True"}',
            {"maxPods": 200, "seccompDefault": True},
        ),
        ("master:kubelet:configuration:kubeReserved", "{cpu: 1}", {"cpu": "1"}),
        ("master:kubelet:configuration", "{authentication: , clusterDNS: ~}", {}),
        ("master:kubelet:configuration:clusterDNS", "169.254.20.10", ["169.254.20.10"]),
        ("master:kubelet:configuration:shutdownGracePeriod", "30", "30s"),
        ("master:kubelet:configuration:featureGates", '{A: "on"}', {"A": True}),
        ("master:kubelet:configuration:cgroupDriver", "CgroupFS", "cgroupfs"),
        ("master:kubelet:daemon_opts:cgroup-driver", "Systemd", "systemd"),
        ("pool:proxy:configuration", "{mode: IPVS, clientConnection: }", {"mode": "ipvs"}),
        ("common:containerd:configuration", "{plugins: }", {}),
        ("master:apiserver:daemon_opts", "{anonymous-auth: , profiling: }", {}),
        ("master:apiserver:daemon_opts:profiling", '"off"', False),
        ("master:apiserver:daemon_opts:enable-admission-plugins", "A, B", ["A", "B"]),
        ("master:apiserver:address", "0.0.0.0", None),
        ("master:auth:mode", "Node,RBAC,RBAC", ["Node", "RBAC"]),
        ("master:audit:rules", "{level: none, verbs: get}", [{"level": "None", "verbs": ["get"]}]),
        ("common:version", "v1.33.4", "1.33.4"),
        ("common:trust", "OWN", "own"),
        ("common:addons", "", {}),
        ("common:addons:dns", "~", {}),
    ],
)
def test_sloppy_values_mean_what_clean_ones_do(key, sloppy, clean):
    one, other = build("master", at(key, typed(sloppy))), build("master", at(key, clean))
    assert one.findings.errors == []
    assert one.settings == other.settings or written(one) == written(other)


def test_a_bundle_with_windows_line_ends_is_the_same_bundle():
    crlf = json.loads(json.dumps(bundle()).replace("\\n", "\\r\\n"))
    assert written(build("master", {"secrets": crlf})) == written(build("master"))


def test_keys_may_differ_in_case_and_hyphens():
    sloppy = build("master", {"master": {"Kubelet": {"Fail-On-Swap": False}}})
    assert (sloppy.own.kubelet.fail_on_swap, sloppy.findings.warnings) == (False, [])


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("common:version", "1.30", "put it in quotes"),
        ("common:version", '"1.9.8"', "k8s_config.migrate"),
        ("common:version", '"1.99.0"', "newer than"),
        ("common:version", "latest", "must be a version"),
        ("common:addons", "[]", "must be a map"),
        ("common:addons:dns:server", "10.1.0.10", "must be inside 10.254.0.0/16"),
        ("common:addons:dns:server", "10.254.0.1", "first address"),
        ("common:binaries:kubelet:hash", "sha256=abc", "digest"),
        ("common:masters:ctl02", "192.0.2.11", "same address as ctl01"),
        ("common:masters:ctl02", "10.244.0.5", "lies inside"),
        ("common:mirror", "mirror.example.org", "must start with"),
        ("common:mirror", "https://u:12/34@example.org", "percent-encoded"),
        ("common:mirror", "https:///path", "with a host"),
        ("common:cni:plugins:version", '"1.8"', "three parts"),
        ("common:version", '"1.034.3"', "must be a version"),
        ("common:service_addresses", "255.255.255.255/32", "from 16 to"),
        ("common:masters:ctl01", "0.0.0.0", "one machine"),
        ("common:masters:ctl01", '"fd00::10"', "address family"),
        ("common:addons:externaldns:designate_os_options:OS_PASSWORD", "012345", "put it in quotes"),
        ("common:addons:externaldns:aws_options:AWS_SECRET_ACCESS_KEY", "yes", "put it in quotes"),
        ("common:containerd:configuration", "{auth: {password: 012345}}", "put it in quotes"),
        ("pool:ipv6_address", "192.0.2.7", "IPv6"),
        ("master:apiserver:address", "192.0.2.99", "as in kubernetes:common:masters"),
        ("master:apiserver:bind_address", "127.0.0.1", "must be 0.0.0.0"),
        ("master:apiserver:vip_address", "10.254.0.10", "lies inside"),
        ("master:apiserver:secure_port", "10256", "port of kube-proxy"),
        ("master:apiserver:insecure_port", "6443", "port of the API server"),
        ("master:apiserver:daemon_opts:secure-port", "8443", "kubernetes:master:apiserver:secure_port"),
        ("master:apiserver:daemon_opts:authorization-mode", "AlwaysAllow", "kubernetes:master:auth:mode"),
        ("master:apiserver:daemon_opts:emulated-version", "1.30", "put it in quotes"),
        ("master:kubelet:daemon_opts:hostname-override", "CTL01", "kubernetes:master:host:name"),
        ("master:kubelet:daemon_opts:node-labels", "node-role.kubernetes.io/a=b", "no kubelet starts"),
        ("master:controller_manager:daemon_opts:node-cidr-mask-size", "33", "from 1 to 30"),
        ("master:certificates:lifetime", "12M", "months or minutes"),
        ("master:kubelet:frequency", "٣", "must be a duration"),
        ("master:auth:mode", "Node,RBAC,Webhook", "authorization-webhook-config-file"),
        ("master:auth:mode", "Node,RBAC,ABAC", "authorization-policy-file"),
        ("master:auth:token:user:a:groups", '["CN=x,OU=y"]', "two groups"),
        ("secrets:cluster:ca_crt", '"-----BEGIN A-----END B-----"', "cannot be read"),
        ("secrets:masters:service_account_key", '"-----BEGIN A-----END B-----"', "cannot be read"),
        ("master:token:admin", "012345", "put it in quotes"),
        ("master:token:admin", "two words", "HTTP header"),
        ("master:apiserver:address", "2001:1:1:1:1:1:1:1", "put it in quotes"),
        ("master:apiserver:secure_port", "70000", "from 1 to 65535"),
        ("master:apiserver:secure_port", "2379", "port of etcd"),
        ("master:apiserver:daemon_opts:oidc-client-id", '"a\\nb"', "one line"),
        ("master:host:name", "node_01", "DNS name"),
        ("master:labels:release", "1.10", "put it in quotes"),
        ("master:unschedulable", "maybe", "true or false"),
        ("master:auth:mode", "Node,RABC", "is not one of"),
        ("master:auth:mode", "RBAC", "must include Node and RBAC"),
        ("master:auth:ssl:enabled", "false", "must be true"),
        ("secrets:cluster:join_token", bundle()["cluster"]["kube_proxy_token"], "same six characters"),
        ("master:service_addresses", "10.254.0.1/16", "starts at 10.254.0.0/16"),
        ("master:service_addresses", "10.0.0.0/8", "2^20"),
        ("master:network:pod_addresses", "10.0.0.0/25", "each node gets a /24"),
        ("master:network:pod_addresses", "10.254.0.0/16", "overlaps"),
        ("master:network:pod_addresses", "fd00:1::/56", "address family"),
        ("master:namespace:kube-system:enabled", "false", "namespace of the system"),
        ("master:registry:secret:pull:key", "not-base64", "base64"),
        (
            "secrets:masters:ca_key",
            json.dumps(bundle()["masters"]["etcd_ca_key"]),
            "not the key of its certificate",
        ),
    ],
    ids=lambda value: "a secret" if "BEGIN" in value or value in bundle()["cluster"].values() else value[:30],
)
def test_what_cannot_be_used_is_refused_by_key(key, value, cause):
    errors = build("master", at(key, typed(value))).findings.errors
    assert [error for error in errors if error.startswith(f"kubernetes:{key}: ") and cause in error], errors


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        ({"secrets": bundle()}, "secrets:masters"),
        ({"secrets": None}, "secrets:cluster"),
        (at("common:masters", None), "common:masters"),
        (at("pool:labels", {"kubernetes.io/role": "db"}), "pool:labels:kubernetes.io/role"),
        (at("pool:labels", {"node-role.kubernetes.io/control-plane": ""}), "pool:labels:node-role"),
        (at("pool:labels", {"node-restriction.kubernetes.io/tier": "a"}), "pool:labels:node-restriction"),
    ],
)
def test_what_a_worker_must_not_have_or_lack(overrides, key):
    (error,) = build("pool", overrides).findings.errors
    assert error.startswith(f"kubernetes:{key}")


RUNC = "common:containerd:configuration:plugins:io.containerd.grpc.v1.cri:containerd:runtimes:runc:options"
THREE = at("common:masters", {"ctl02": "192.0.2.12", "ctl03": "192.0.2.13"})


@pytest.mark.parametrize(
    ("role", "overrides", "message"),
    [
        ("pool", [at("common:service_addresses", "10.244.0.0/16")], "overlaps"),
        ("pool", [at("pool:address", "192.0.2.11")], "address of the master ctl01"),
        (
            "pool",
            [at("pool:taints", {"key": "a", "vaule": "b", "effect": "NoExecute"})],
            "did you mean value?",
        ),
        ("pool", [at("common:containerd:package", "containerd=1.5.9-0ubuntu1")], "lacks the CRI v1"),
        (
            "pool",
            [at(RUNC, {"SystemdCgroup": False}), at("pool:kubelet:daemon_opts:cgroup-driver", "systemd")],
            "contradicts",
        ),
        ("master", [THREE, at("master:network:pod_addresses", "10.244.0.0/23")], "too small for 3 masters"),
        ("master", [at("master:token", {"admin": "abc", "dns": "abc"})], "same token as"),
        (
            "master",
            [at("common:addons:metallb", {"enabled": True, "addresses": "192.0.2.0/28"})],
            "master ctl01",
        ),
        (
            "master",
            [at("common:addons:metallb", {"enabled": True, "addresses": "10.253.0.1-10.254.0.0"})],
            "Services",
        ),
    ],
)
def test_values_that_clash_are_refused(role, overrides, message):
    (error,) = build(role, functools.reduce(formats.merged, overrides)).findings.errors
    assert message in error


def test_the_kubelet_follows_the_driver_in_containerds_configuration():
    files = written(build("pool", at(RUNC, {"SystemdCgroup": "false"})))
    assert "cgroupDriver: cgroupfs" in files["/etc/kubernetes/kubelet.yaml"]


def test_lists_and_text_reach_flags_and_files_whole():
    master = {
        "apiserver": {"daemon_opts": {"service-account-issuer": ["https://a", "https://b"]}},
        "auth": {"token": {"user": {"ann": {"token": "abc", "groups": ["Domain Admins", "ops"]}}}},
        "labels": {"rack": "a"},
        "kubelet": {
            "daemon_opts": {"node-labels": "zone=b"},
            "configuration": {"registerWithTaints": [{"key": "a", "value": "true"}]},
        },
    }
    files = written(build("master", {"master": master}))
    assert files["/etc/default/kube-apiserver"].count("--service-account-issuer=https://") == 2
    assert files["/srv/kubernetes/known_tokens.csv"] == 'abc,ann,ann,"Domain Admins,ops"\n'
    assert "rack=a,zone=b" in files["/etc/default/kubelet"]
    assert "value: 'true'" in files["/etc/kubernetes/kubelet.yaml"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("common:mirror", "'https://u:p\"MARKER@example.org'"),
        ("common:mirror", "example.org/a?token=MARKER"),
        ("master:token", "{admin:MARKER}"),
        ("master:admin", "{password: abc,MARKER}"),
        ("control:secret:a:data:secrets", "{password=MARKER}"),
    ],
)
def test_a_mistyped_secret_is_reported_and_not_shown(key, value):
    findings = build("master", at(key, typed(value))).findings
    assert f"kubernetes:{key}: " in str(findings.errors + findings.warnings)
    assert "MARKER" not in str(findings.errors + findings.warnings)


def test_a_sources_login_stays_out_of_the_mirrors_path():
    node = build("pool", at("common:mirror", "https://m:1@mirror.example/files"))
    assert node.url("https://u:p@a.example/x") == "https://m:1@mirror.example/files/a.example/x"
    assert node.url("https://u:p@mirror.example/files/x") == "https://u:p@mirror.example/files/x"


def test_an_address_is_no_node_name():
    (error,) = build("pool", minion_id="192.0.2.101").findings.errors
    assert error.startswith("kubernetes:pool:host:name: ")


@pytest.mark.parametrize("name", ["Kubernetes", "kubernets"])
def test_a_mistyped_top_key_is_an_error(name):
    (error,) = loader.build({name: tree("pool"), "kubernetes_step": {}}).findings.errors
    assert name in error


def test_every_node_finds_dns_in_the_service_range_or_the_master_warns():
    assert build("pool", at("common:service_addresses", "10.96.0.0/12")).dns_address == "10.96.0.10"
    (warning,) = build("master", at("master:service_addresses", "10.96.0.0/12")).findings.warnings
    assert warning.startswith("kubernetes:master:service_addresses: is not in the workers' pillar")


def test_masters_behind_a_vip_must_know_each_other():
    overrides = {"common": {"masters": None}, **at("master:apiserver:vip_address", "192.0.2.1")}
    (error,) = build("master", overrides).findings.errors
    assert error.startswith("kubernetes:common:masters: is empty")


def test_a_port_that_workers_cannot_know_is_a_warning():
    (warning,) = build("master", at("master:apiserver:secure_port", 8443)).findings.warnings
    assert warning.endswith("kubernetes:pool:apiserver:secure_port: 8443")
    assert build("pool", at("pool:apiserver:secure_port", 8443)).api_url == "https://192.0.2.11:8443"


def test_a_resolver_that_pods_cannot_reach_is_a_warning():
    (warning,) = build("pool", resolver_is_local=True).findings.warnings
    assert warning.startswith("kubernetes:pool:kubelet:configuration:resolvConf: ")


def test_the_kubelets_flag_may_name_another_resolver():
    pillar = {"pool": {"kubelet": {"daemon_opts": {"resolv-conf": "/etc/pods-resolv.conf"}}}}
    assert build("pool", pillar, resolver_is_local=True).findings.warnings == []


def test_an_empty_role_gets_a_warning():
    (warning,) = loader.build({"kubernetes": {"Pool": None}}).findings.warnings
    assert warning == "kubernetes:pool: is empty, so this node lacks the role; set enabled: true"


def test_an_upper_case_or_numeric_name_is_text_in_lower_case():
    assert (
        " --hostname-override=node-01 " in written(build("pool", minion_id="Node-01"))["/etc/default/kubelet"]
    )
    files = written(build("pool", at("pool:host:name", 1001)))
    assert formats.documents(files["/etc/kubernetes/kube-proxy.yaml"])[0]["hostnameOverride"] == "1001"
    assert json.loads(files["/etc/kubernetes/node-agent.json"])["node"] == "1001"


@pytest.mark.parametrize(
    ("common", "installed", "version", "warned"),
    [
        ({"version": "1.33.4", "hyperkube": {"image": "h:v1.11.3-2"}}, None, "1.33.4", False),
        (
            {"hyperkube": {"source": "https://x/hyperkube_v1.13.6-4_15", "image": "h:v1.12.3"}},
            None,
            "1.13.6-4",
            False,
        ),
        ({"hyperkube": {"image": "10.1.2.3:5000/h:v1.11.3-2"}}, None, "1.11.3-2", False),
        ({}, "1.33.4", "1.33.4", True),
        ({"version": "1.33"}, "1.33.4", "1.33.4", True),
        ({"version": "1.30"}, None, "1.30.14", True),
        ({"version": "1.36"}, None, "1.36.8", True),
        ({"version": "1.29"}, None, "1.29.14", True),
        ({"version": "1.33"}, None, "1.33.13", True),
    ],
)
def test_where_the_release_comes_from(common, installed, version, warned):
    node = build("pool", {"common": {"version": None, **common}}, installed_version=installed)
    assert node.release.version == version
    assert any("pin it" in warning for warning in node.findings.warnings) == warned


@pytest.mark.parametrize(("installed", "cause"), [("1.32.1", "skips a minor"), ("1.35.0", "downgrade")])
def test_a_master_moves_one_minor_up_at_a_time(installed, cause):
    (error,) = build("master", installed_version=installed).findings.errors
    assert cause in error


@pytest.mark.parametrize(("role", "installed"), [("master", "1.33.4"), ("pool", "1.35.0")])
def test_a_master_may_go_one_minor_up_and_a_worker_back(role, installed):
    assert build(role, installed_version=installed).findings.errors == []


@pytest.mark.parametrize(
    ("kubelet", "is_refused"),
    [
        ({"configuration": {"failSwapOn": "false"}}, False),
        ({"daemon_opts": {"fail-swap-on": "No"}}, False),
        ({"fail_on_swap": False, "configuration": {"failSwapOn": True}}, True),
        ({"configuration": {"failSwapOn": False}, "daemon_opts": {"fail-swap-on": None}}, True),
    ],
)
def test_swap_is_judged_by_the_setting_that_the_kubelet_obeys(kubelet, is_refused):
    assert bool(build("pool", at("pool:kubelet", kubelet), swap=True).findings.errors) == is_refused


def test_swap_stops_the_run_unless_the_kubelet_accepts_it():
    (error,) = build("pool", swap=True).findings.errors
    assert error.startswith("kubernetes:pool:kubelet:fail_on_swap: ")
    files = written(build("pool", at("pool:kubelet:fail_on_swap", False), swap=True))
    assert "failSwapOn: false" in files["/etc/kubernetes/kubelet.yaml"]


@pytest.mark.parametrize(
    ("text", "has_resolved", "path"),
    [
        ("nameserver 127.0.0.53\n", True, "/run/systemd/resolve/resolv.conf"),
        ("nameserver ::1\n", True, "/run/systemd/resolve/resolv.conf"),
        ("nameserver 127.0.0.53\n", False, "/etc/resolv.conf"),
        ("# nameserver 127.0.0.53\nnameserver 192.0.2.1\n", True, "/etc/resolv.conf"),
    ],
)
def test_pods_never_inherit_the_stub_resolver(text, has_resolved, path):
    assert resolver(text, has_resolved) == path


def test_endless_and_deep_pillars_are_refused(monkeypatch):
    monkeypatch.setattr(loader, "MAX_VALUES", 10_000)
    deep = wide = {"a": 1}
    for _ in range(100):
        deep = {"a": deep}
    for _ in range(30):
        wide = {"a": wide, "b": wide}
    for value, cause in ((deep, "levels deep"), (wide, "values"), ({"a": "x" * 5_000_000}, "characters")):
        pillar = {"kubernetes": {**tree("pool"), "_support": value}}
        (error,) = loader.build(pillar, Facts()).findings.errors
        assert cause in error


def test_masked_settings_hold_no_secret():
    node = build("master", {"master": {"token": {"admin": "marker"}, "admin": {"password": "marker"}}})
    shown = json.dumps(catalog.PILLAR.masked(node.settings))
    secrets = ("marker", "PRIVATE KEY", bundle()["masters"]["join_key"])
    assert not [secret for secret in secrets if secret in shown]
    assert "BEGIN CERTIFICATE" in shown


def test_a_minion_without_the_pillar_is_no_node():
    for pillar in ({}, {"kubernetes": None}, {"kubernetes": {"pool": {"enabled": "false"}}}):
        node = loader.build(pillar)
        assert (node.is_node, node.findings.errors, node.findings.warnings) == (False, [], [])

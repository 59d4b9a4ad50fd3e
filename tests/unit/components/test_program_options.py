"""The pillar's flags and configuration fields reach each program as that program reads them."""

import pytest

from _k8s_formula.components import plan
from _k8s_formula.host.facts import Facts
from tests.support.nodes import FILES, at, build

API, KUBELET = "master:apiserver:daemon_opts", "master:kubelet:daemon_opts"


def unit_files(part, overrides):
    node = build("master", overrides)
    assert node.findings.errors == []
    return "".join(file.contents for file in plan.part(node, FILES, part).files)


@pytest.mark.parametrize(
    "claims", [["team=ops", "site=a,b"], {"team": "ops", "site": "a,b"}, [{"team": "ops"}, "site=a,b"]]
)
def test_each_required_claim_is_a_flag_of_its_own(claims):
    text = unit_files("apiserver", at(f"{API}:oidc-required-claim", claims))
    assert " --oidc-required-claim=team=ops \\\n --oidc-required-claim=site=a,b \\\n" in text


def test_a_map_of_thresholds_has_the_sign_that_the_kubelet_expects():
    text = unit_files("kubelet", at(f"{KUBELET}:eviction-hard", {"memory.available": "1Gi"}))
    assert "--eviction-hard=memory.available<1Gi " in text


def test_a_wildcard_is_a_name_of_the_api_servers_certificate():
    node = build("master", at("master:apiserver:alt_names", ["*.API.example.org"]))
    assert any("*.api.example.org" in item.hosts for item in plan.part(node, FILES, "trust").certificates)
    for name in ("*", "a.*.example.org", "*a.example.org"):
        assert build("master", at("master:apiserver:alt_names", [name])).findings.errors


def test_the_authorization_mode_gives_way_to_a_file():
    text = unit_files("apiserver", at(f"{API}:authorization-config", "/etc/site/authz.yaml"))
    assert "--authorization-mode" not in text
    assert "NodeRestriction" in text


@pytest.mark.parametrize(
    ("contents", "has_flag"),
    [
        ("anonymous: {enabled: false}", False),
        ("jwt: []", True),
        ("anonymous:", True),
        ("{", True),
        (None, True),
    ],
)
def test_anonymous_access_is_left_to_a_file_only_if_that_decides_it(monkeypatch, contents, has_flag):
    monkeypatch.setattr(Facts, "read", lambda self, path: {"/etc/site/authn.yaml": contents}.get(path))
    opts = {"authentication-config": "/etc/site/authn.yaml", "anonymous-auth": None}
    text = unit_files("apiserver", at(API, opts))
    assert ("--anonymous-auth" in text) == ("--anonymous-auth=false" in text) == has_flag
    assert ("ExecStartPre=/bin/grep" in text) != has_flag


def test_a_flag_that_the_api_server_refuses_beside_a_file_is_an_error():
    node = build("master", at(API, {"authentication-config": "/etc/site/authn.yaml", "oidc-client-id": "a"}))
    assert node.findings.has_error(f"{API}:oidc-client-id")


def test_a_ca_for_one_signer_leaves_the_others_with_the_clusters():
    opts = {f"cluster-signing-kubelet-serving-{kind}-file": f"/etc/site/{kind}" for kind in ("cert", "key")}
    text = unit_files("controller-manager", at("master:controller_manager:daemon_opts", opts))
    assert "--cluster-signing-cert-file" not in text
    assert "--cluster-signing-kubelet-serving-key-file=/etc/site/key" in text
    assert "--cluster-signing-kubelet-client-cert-file=/etc/kubernetes/ssl/ca-kubernetes.crt" in text


@pytest.mark.parametrize(
    ("part", "key", "value", "named"),
    [
        ("apiserver", f"{API}:audit-policy-file", "/a", ["/a"]),
        ("apiserver", f"{API}:tls-sni-cert-key", ["/a,/b:example.org"], ["/a", "/b"]),
        ("apiserver", f"{API}:audit-log-path", "/a", []),
        ("scheduler", "master:scheduler:daemon_opts:config", "/a", ["/a"]),
        ("etcd", "master:etcd:daemon_opts:trusted-ca-file", "/a", ["/a"]),
        ("etcd", "master:etcd:daemon_opts:cert-file", "/a", []),
        ("kubelet", f"{KUBELET}:lock-file", "/a", []),
        ("kubelet", f"{KUBELET}:root-dir", "/a", []),
        ("kubelet", "master:kubelet:configuration:authentication:x509:clientCAFile", "/a", ["/a"]),
    ],
)
def test_a_file_that_the_pillar_has_a_program_read_counts_for_its_restart(part, key, value, named):
    (unit,) = plan.part(build("master", at(key, value)), FILES, part).units
    assert [path for path in unit.named if ".service.d/" not in path] == named
    assert set(named) <= set(unit.reads)


def warnings(key, value, **facts):
    found = build("master", at(key, value), **facts).findings.warnings
    return [warning for warning in found if warning.startswith(f"kubernetes:{key}:")]


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("master:kubelet:configuration:maxPodz", "maxPods"),
        ("master:kubelet:configuration:authentication:x509:clientCaFile", "clientCAFile"),
        ("pool:proxy:configuration:ipvs:strictArp", "strictARP"),
    ],
)
def test_an_unknown_field_gets_a_warning_by_key(key, meant):
    (warning,) = warnings(key, 12)
    assert warning.endswith(f"did you mean {meant}?")
    assert warnings(f"{key.rpartition(':')[0]}:{meant}", 12) == []


@pytest.mark.parametrize(
    "key", ["master:kubelet:configuration:authentication:x509:clientCAFile", f"{API}:oidc-ca-file"]
)
def test_a_missing_file_gets_a_warning_by_key(monkeypatch, key):
    monkeypatch.setattr(Facts, "exists", lambda self, path: path == "/there")
    monkeypatch.setattr(Facts, "read", lambda self, path: None)
    monkeypatch.setattr(Facts, "source_towards", lambda self, address: None)
    assert "does not exist" in warnings(key, "/missing", on_disk=True)[0]
    assert warnings(key, "/there", on_disk=True) == []


def test_thresholds_that_replace_the_defaults_get_a_warning():
    key, memory = "master:kubelet:configuration:evictionHard", {"memory.available": "300Mi"}
    disks = dict.fromkeys(("nodefs.available", "nodefs.inodesFree", "imagefs.available"), "5%")
    assert "nodefs.available (10%)" in warnings(key, memory)[0]
    assert "nodefs.available (10%)" in warnings(f"{KUBELET}:eviction-hard", "memory.available<1Gi")[0]
    assert warnings(key, {**memory, **disks}) == []

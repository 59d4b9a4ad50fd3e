"""The files and objects that kubernetes:control and kubernetes:client give, and the mistakes they report."""

import base64
import functools
import operator
from types import SimpleNamespace

import kubernetes_validate
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from _k8s_formula.addons import catalog
from _k8s_formula.components import plan
from _k8s_formula.control import client_settings
from _k8s_formula.core import templates
from _k8s_formula.credentials import pki
from _k8s_formula.validation import loader
from tests.support.control import FACTS, FILES, control_parts, control_sets, every_kind

_signing_key = functools.cache(pki.new_signing_key)


@pytest.fixture(autouse=True, scope="module")
def _one_signing_key():
    """A single master generates an RSA key each time that its pillar is read here, which is slow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pki, "new_signing_key", _signing_key)
        yield


def changed(key, value, pillar=None):
    pillar = pillar or every_kind()
    *parents, last = [int(name) if name.isdigit() else name for name in key.split(":")]
    branch = pillar["kubernetes"]
    for name in parents:
        branch = branch[name] if isinstance(branch, list) else branch.setdefault(name, {})
    branch[last] = value
    return pillar


def build(pillar):
    return loader.build(pillar, FACTS)


def files(pillar, facts=FACTS):
    parts = control_parts(pillar, facts)
    return {file.path.removeprefix("/srv/kubernetes/"): file for part in parts for file in part.files}


def written(pillar, path):
    return yaml.safe_load(files(pillar)[path].contents)


def web(pillar):
    return written(pillar, "deployment/web-Deployment.yml")["spec"]["template"]["spec"]["containers"][0]


def names(objects):
    return {f"{item['kind']}/{item['metadata']['name']}" for item in objects}


def test_files_have_mcps_paths_and_pass_through_no_sls():
    found = files(every_kind())
    assert set(found) == {
        "roles/view/auditors-rolebinding.yml",
        "roles/reader/reader-role.yml",
        "roles/reader/reader-rolebinding.yml",
        "priorityclasses/urgent.yml",
        "configmap/settings.yml",
        "secrets/shop/login.yml",
        "endpoints/shop/database.yml",
        "services/shop/database-svc.yml",
        "services/retail/web-svc.yml",
        "services/shop/store-svc.yml",
        "deployment/web-Deployment.yml",
        "deployment/draft-Deployment.yml",
        "statefulset/store-StatefulSet.yml",
        "daemonset/agent-DaemonSet.yml",
        "replicaset/batch-ReplicaSet.yml",
        "replicationcontroller/legacy-ReplicationController.yml",
        "jobs/seed-job.yml",
        "ingress/shop/shop-ingress.yml",
    }
    assert all(file.bulk and file.secret and file.mode == "0600" for file in found.values())


def test_only_roles_priority_classes_and_what_says_create_are_applied():
    applied = names(item for each in control_sets(every_kind()) for item in each.present)
    assert {"Role/reader", "RoleBinding/reader", "PriorityClass/urgent", "Deployment/shop-web"} <= applied
    assert "Deployment/draft" not in applied


def test_a_disabled_role_is_deleted_but_not_one_that_was_only_bound():
    pillar = changed("control:role:view:enabled", "no", changed("control:role:reader:enabled", False))
    roles = control_sets(pillar)[0]
    assert not roles.present
    assert names(roles.absent) == {"Role/reader", "RoleBinding/reader", "ClusterRoleBinding/auditors"}
    assert not any(path.startswith("roles/") for path in files(pillar))


@pytest.mark.parametrize("version", ["1.25", "1.37"])
def test_objects_fit_the_strict_schema(version):
    for file in files(every_kind(f"{version}.0")).values():
        kubernetes_validate.validate(yaml.safe_load(file.contents), version, strict=True)


@pytest.mark.parametrize(
    ("version", "ingress", "priority"),
    [
        ("1.10.4", "extensions/v1beta1", "scheduling.k8s.io/v1alpha1"),
        ("1.13.6", "extensions/v1beta1", "scheduling.k8s.io/v1beta1"),
        ("1.19.0", "networking.k8s.io/v1", "scheduling.k8s.io/v1"),
    ],
)
def test_api_versions_follow_the_release_and_not_the_pillar(version, ingress, priority):
    pillar = changed("control:ingress:shop:apiVersion", "extensions/v1beta1", every_kind(version))
    assert written(pillar, "ingress/shop/shop-ingress.yml")["apiVersion"] == ingress
    assert written(pillar, "priorityclasses/urgent.yml")["apiVersion"] == priority


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("'300'", "300"),
        ('"a b"', "a b"),
        ("'it''s'", "it's"),
        (300, "300"),
        (True, "true"),
        *((text, text) for text in ("'a' 'b'", '"\\q"', " #x: $(y) {{ z }}\n", "1e3", "ключ", "'")),
    ],
)
def test_a_variable_is_text_less_mcps_inner_quotes(typed, meant):
    pillar = changed("control:service:web:container:web:variables:0:value", typed)
    assert web(pillar)["env"][0] == {"name": "TIMEOUT", "value": meant}


def test_a_secret_keeps_its_last_newline_and_takes_files_from_the_minion(tmp_path):
    (tmp_path / "pem").write_text("PEM\n")
    data = {"type": "ssl", "secrets": {"a": "b\n"}} | dict.fromkeys(
        ("tls_crt_file", "tls_key_file"), f"{tmp_path}/pem"
    )
    pillar = {"kubernetes": {"control": {"secret": {"tls": {"data": data}}}}}
    on_disk = FACTS._replace(on_disk=True)
    secret = yaml.safe_load(files(pillar, on_disk)["secrets/default/tls.yml"].contents)
    decoded = {key: base64.b64decode(value) for key, value in secret["data"].items()}
    assert decoded == {"a": b"b\n", "tls.crt": b"PEM\n", "tls.key": b"PEM\n"}
    (tmp_path / "pem").unlink()
    assert "is not on this minion" in loader.build(pillar, on_disk).findings.errors[0]


def test_a_role_grants_only_what_its_entry_says():
    binding = written(every_kind(), "roles/reader/reader-rolebinding.yml")
    assert (binding["kind"], binding["metadata"]["namespace"]) == ("RoleBinding", "shop")
    assert (binding["roleRef"]["kind"], binding["roleRef"]["name"]) == ("Role", "reader")
    assert binding["subjects"] == [
        {"kind": "ServiceAccount", "name": "robot", "namespace": "shop"},
        {"kind": "User", "name": "ada@example.org", "apiGroup": "rbac.authorization.k8s.io"},
    ]


def test_a_service_selects_the_pods_of_its_workload():
    found = files(every_kind())
    service = yaml.safe_load(found["services/retail/web-svc.yml"].contents)["spec"]
    workload = yaml.safe_load(found["deployment/web-Deployment.yml"].contents)["spec"]
    assert service["selector"] == workload["template"]["metadata"]["labels"] == {"app": "shop-web"}
    assert service["ports"] == [{"name": "http", "port": 80, "protocol": "TCP", "targetPort": 8080}]


def test_only_the_pods_that_ask_for_it_get_access_to_the_node():
    def access(path):
        pod = written(every_kind(), path)["spec"]["template"]["spec"]
        return pod.get("hostNetwork"), pod.get("hostPID"), pod["containers"][0].get("securityContext")

    assert access("daemonset/agent-DaemonSet.yml") == (True, True, {"privileged": True})
    assert access("deployment/web-Deployment.yml") == (None, None, None)


def test_zero_replicas_are_kept_and_unset_replicas_are_left_alone():
    found = {path: yaml.safe_load(file.contents) for path, file in files(every_kind()).items()}
    assert found["replicationcontroller/legacy-ReplicationController.yml"]["spec"]["replicas"] == 0
    assert "replicas" not in found["replicaset/batch-ReplicaSet.yml"]["spec"]


def test_a_workload_from_the_mine_is_written_and_never_applied():
    workload = {"create": True, "ports": [{"port": 80}], "container": {"web": {"image": "web:1"}}}
    mine = {
        "web01": {"kubernetes": {"service": workload}},
        "../web02": {"kubernetes": {"service": workload}},
        "web03": {"kubernetes": {"service": {"replicas": "many"}}},
    }
    with_mine = templates.Files(FILES.locate)
    with_mine.salt = SimpleNamespace(functions={"mine.get": lambda *_: mine})
    part = plan.part(build(changed("control:service", {})), with_mine, "control-service")
    assert [file.path for file in part.files] == [
        "/srv/kubernetes/services/web01-svc.yml",
        "/srv/kubernetes/deployment/web01-Deployment.yml",
    ]
    assert not part.objects[0].present


def test_the_service_of_given_endpoints_selects_nothing():
    assert "selector" not in written(every_kind(), "services/shop/database-svc.yml")["spec"]


def test_a_config_map_is_a_folder_by_default():
    found = files(changed("control:config_type", None))
    assert found["configmap/settings/shop.conf"].contents == "password = hush-config\ncolour = grün\n"


def test_an_mcp_model_keeps_its_defaults_and_hears_of_a_false_that_meant_true():
    pillar = changed("control:service:agent:hostNetwork", False, changed("_support", {}))
    pillar = changed("common:trust", "own", pillar)
    assert not {"services/retail/web-svc.yml", "secrets/shop/login.yml"} & set(files(pillar))
    assert any("agent:hostNetwork: is false" in line for line in build(pillar).findings.warnings)


def test_a_minion_that_is_no_master_only_writes_and_says_so():
    pillar = changed("master", None)
    assert files(pillar) == files(every_kind())
    assert not control_sets(pillar)
    assert "is written but not applied" in build(pillar).findings.warnings[-1]


def test_settings_show_no_secret():
    pillar = changed("client:helm:charts:web", {"chart_name": "site/web", "values": {"key": "hush-value"}})
    pillar = changed("client:helm:repos:site:repository", "https://u:hush@example.org", pillar)
    settings = build(pillar).settings
    assert str(settings).count("hush") == 5
    assert "hush" not in str(catalog.PILLAR.masked(settings))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("control:service:web:cluster", "../../etc", "cluster: '../../etc' must be"),
        ("control:service:web:container:web:tag", 1.1, "put it in quotes"),
        ("control:service:web:container", None, "web:container: is required"),
        ("control:service:web:volume:login", {"type": "hostPath"}, "login:path: is required"),
        ("control:service:web:container:web:volumes:0:name", "other", "other is not in"),
        ("control:service:web:container:web:liveness_probe:port", None, "port: is required"),
        ("control:service:web:ports", [{"port": 1}, {"port": 2}], "each needs a name"),
        ("control:service:store:service", "database", "declares Service/shop/database"),
        ("control:service:a_b", {"container": {"a": {"image": "a"}}}, "the name 'a_b'"),
        ("control:role:reader:binding:reader:namespace", "other", "must be its role's"),
        ("control:role:reader:rules:0:verbs", None, "needs verbs"),
        ("control:role:reader:rules:0:resourceName", ["one"], "did you mean resourceNames?"),
        ("control:service:web:cluster_ip", "10.1.2.300", "must be an IPv4 or IPv6 address"),
        ("control:service:web:ports", [{"port": 1, "name": name} for name in "ab"], "has a port twice"),
        ("control:service:web:container:web:image", "nginx:1.29", "is a second tag"),
        ("master:registry:secret:login", {"namespace": "shop", "key": "e30="}, "declares Secret/shop/login"),
        ("control:secret:s.", {}, "must not end with a dot"),
        ("control:configmap:big", {"create": True, "data": {"a": "x" * 2**21}}, "more than the 1 MiB"),
        ("control:priorityclass:system-x", {"priority_value": 1}, "is reserved"),
        ("control:ingress:web:rules:hosts", {"name": "10.0.0.1"}, "not an address"),
        ("control:secret:login:data:secrets:password", 12345, "the value was read by YAML"),
        ("control:ingress:empty", {}, "needs rules:hosts or a backend"),
        ("client:helm:charts:web", {}, "chart_name: is required"),
        ("client:helm:charts:web", {"chart_name": "--post-renderer=x"}, "must be repository/name"),
        ("client:helm:charts:web", {"chart_name": "https://u:p@example.org/a.tgz"}, "on a command line"),
        ("client:helm:charts:My_web", {"chart_name": "a/b"}, "release: is unset"),
    ],
)
def test_a_mistake_is_named(key, value, message):
    errors = build(changed(key, value)).findings.errors
    assert len(errors) == 1
    assert message in errors[0]


def paths(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, item in items:
        yield (*path, name)
        yield from paths(item, (*path, name))


@settings(max_examples=50)
@given(
    st.sampled_from(list(paths(every_kind()["kubernetes"]["control"]))),
    st.sampled_from([None, "", "x", "X y", 0, 1.5, True, [], [None], ["x"], {}, {"x": None}]),
)
def test_what_check_accepts_can_be_planned(path, value):
    pillar = {"kubernetes": {"control": every_kind()["kubernetes"]["control"]}}
    functools.reduce(operator.getitem, path[:-1], pillar["kubernetes"]["control"])[path[-1]] = value
    errors = build(pillar).findings.errors
    assert all(error.startswith("kubernetes:control") for error in errors)
    assert errors or files(pillar)


@pytest.mark.parametrize(
    ("version", "helm", "address"),
    [
        ("1.34.3", {}, "https://get.helm.sh/helm-v3.22.1-linux-amd64.tar.gz"),
        ("1.34.3", {"client": {"hash": "a" * 64}}, "https://get.helm.sh/helm-v3.19.0-linux-amd64.tar.gz"),
        ("1.13.6", {"tiller_image": "tiller:v2.12.2"}, "https://get.helm.sh/helm-v2.12.2-linux-amd64.tar.gz"),
        ("1.34.3", {"client": {"source": "https://example.org/helm.tgz"}}, "https://example.org/helm.tgz"),
    ],
)
def test_the_helm_program_fits_the_pillar(version, helm, address):
    node = build(changed("common:addons:helm", {"enabled": True} | helm, every_kind(version)))
    assert plan.applies(node, "helm")
    assert plan.part(node, FILES, "helm").downloads[0].url == address


def test_labels_by_node():
    labels = {
        "a": {"key": "disk", "value": "ssd", "node": ["cmp01", "CMP02"]},
        "b": {"key": "old", "status": "absent", "node": "cmp01"},
        "c": {"key": "off", "enabled": False, "node": "cmp01"},
    }
    node = build(changed("client:resources:label", labels))
    assert client_settings.labels(node) == {"cmp01": {"disk": "ssd", "old": None}, "cmp02": {"disk": "ssd"}}


@pytest.mark.parametrize(
    ("key", "value", "service"),
    [("service", "db", "db"), ("role", "main", "database-main"), ("service", "database", None)],
)
def test_a_service_that_is_not_named_like_its_endpoints_is_reported(key, value, service):
    warnings = build(changed(f"control:endpoints:database:{key}", value)).findings.warnings
    found = [warning for warning in warnings if warning.startswith("kubernetes:control:endpoints:database:")]
    assert len(found) == (1 if service else 0)
    assert all(f"the Service {service} and the Endpoints database" in warning for warning in found)

"""Which of a master's addon files and objects a takeover removes."""

import pytest
import yaml

from _k8s_formula.core import formats
from _k8s_formula.core.parts import File
from _k8s_formula.host.facts import Facts
from _k8s_formula.mcp import takeover
from _k8s_formula.validation import loader
from tests.support.old_cluster import addon

OLD = {
    "coredns/coredns-svc.yml": addon("Service", "coredns"),
    "coredns/renamed.yml": addon("ConfigMap", "coredns"),
    "coredns/stub-zones.yml": addon("ConfigMap", "stub-zones"),
    "dns/kubedns-svc.yaml": addon("Service", "kube-dns"),
    "heapster-influxdb/heapster-service.yaml": addon("Service", "heapster"),
    "site/coredns-svc.yml": addon("Service", "mine"),
}
NEW = formats.as_yaml(addon("Service", "coredns"), addon("ConfigMap", "coredns"))


@pytest.mark.parametrize(
    ("heapster", "new_dns", "stale"),
    [
        (True, True, {"coredns/coredns-svc.yml", "coredns/renamed.yml", "dns/kubedns-svc.yaml"}),
        (False, False, {"heapster-influxdb/heapster-service.yaml"}),
    ],
)
def test_stale_files(tmp_path, heapster, new_dns, stale):
    texts = {**{name: yaml.safe_dump(item) for name, item in OLD.items()}, "coredns/coredns-cm.yml": NEW}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    tree = {"_support": {}, "common": {"addons": {"heapster_influxdb": {"enabled": heapster}}}}
    node = loader.build({"kubernetes": tree}, Facts(on_disk=True))
    wanted = [File(f"{tmp_path}/coredns/coredns.yaml", NEW)] if new_dns else []
    found = takeover.stale_files(node, wanted, str(tmp_path))
    assert {path.removeprefix(f"{tmp_path}/") for path in found} == stale


def test_only_what_the_old_manager_would_prune_and_holds_no_data_is_abandoned():
    gone = addon("Service", "kube-dns")
    unmanaged = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "notes"}}
    old = [
        gone,
        unmanaged,
        addon("Namespace", "netchecker"),
        addon("Secret", "kubernetes-dashboard-certs"),
        addon("Deployment", "coredns", "extensions/v1beta1"),
    ]
    assert takeover.abandoned(old, [addon("Deployment", "coredns", "apps/v1")]) == [gone]


def node_with(common):
    return loader.build({"kubernetes": {"_support": {}, "common": common}}, Facts(on_disk=True))


def test_a_storage_classs_file_is_known_by_its_name_in_the_pillar(tmp_path):
    (tmp_path / "storageclass").mkdir()
    for name in ("shared", "mine"):
        (tmp_path / f"storageclass/{name}.yaml").write_text("kind: PersistentVolume\n")
    node = node_with({"addons": {"storageclass": {"nfs": {"name": "shared", "provisioner": "nfs"}}}})
    assert takeover.stale_files(node, [], str(tmp_path)) == [f"{tmp_path}/storageclass/shared.yaml"]


@pytest.mark.parametrize(("version", "named"), [("1.15.4", 0), ("1.16.4", 1), ("1.22.4", 2)])
def test_files_that_outlive_their_api_versions_are_named(tmp_path, version, named):
    files = [tmp_path / f"heapster-influxdb/heapster-{name}.yaml" for name in ("controller", "role")]
    files[0].parent.mkdir()
    files[0].write_text("apiVersion: extensions/v1beta1\n")
    files[1].write_text("---\napiVersion: rbac.authorization.k8s.io/v1beta1\n")
    assert takeover.outdated_files(node_with({"version": version}), str(tmp_path)) == [
        *map(str, files[:named])
    ]

"""kubernetes:control against real API servers."""

import pytest

from _k8s_formula.api import apply
from _k8s_formula.api.client import Client
from tests.support.control import control_sets, every_kind, mcp_pillar, migrated


def converge(api, pillar, holder, test=False):
    client, changes = Client(api.kubeconfig), {}
    for objects in control_sets(pillar):
        for outcome in (
            apply.sync(client, objects.name, holder, objects.present, test),
            apply.delete(client, objects.absent, test),
        ):
            assert not outcome.errors
            changes |= outcome.changes
    return changes


def predicted_and_made(api, pillar, holder):
    predicted, made = converge(api, pillar, holder, test=True), converge(api, pillar, holder)
    assert set(predicted) == set(made)
    assert not converge(api, pillar, holder)
    assert "hush" not in str((predicted, made))
    return made


@pytest.mark.parametrize("version", ["1.34.3", "1.15.4"])
def test_every_kind_is_created_changed_and_removed(control_plane, version):
    api, pillar = control_plane(version), every_kind(version)
    control = pillar["kubernetes"]["control"]
    api.kubectl("create", "namespace", "shop")
    assert len(predicted_and_made(api, pillar, "shop")) == 17

    container = control["service"]["web"]["container"]["web"]
    container["tag"], container["variables"][1]["value"] = "2", "hush-changed"
    control["job"]["seed"]["container"]["second"] = {"image": "seed:2", "command": ["login", "hush-job"]}
    control["configmap"]["settings"]["data"]["shop.conf"] = "hush-changed"
    control["secret"]["login"]["data"]["secrets"]["password"] = "hush-changed"
    control["role"]["reader"]["enabled"] = False
    del control["service"]["agent"]
    assert set(predicted_and_made(api, pillar, "shop")) == {
        "Deployment/shop/shop-web",
        "Job/shop/seed-job",
        "ConfigMap/shop/settings-1",
        "Secret/shop/login",
        "Role/shop/reader",
        "RoleBinding/shop/reader",
        "DaemonSet/shop/agent",
    }
    live = api.get("deployment", "shop-web", "--namespace=shop")["spec"]["template"]["spec"]["containers"][0]
    assert live["image"] == "registry.example.org/shop/web:2"
    assert not api.get("daemonsets,roles", "--namespace=shop")["items"]


def test_drivetrain_on_today_s_release(control_plane):
    pillar = migrated(mcp_pillar("2019.2-drivetrain.ctl"), "1.34.3")
    api = control_plane()
    api.kubectl("create", "namespace", "drivetrain")
    created = predicted_and_made(api, pillar, "drivetrain")
    assert sum(name.startswith("Deployment/") for name in created) == 8
    assert {
        "Ingress/drivetrain/gerrit",
        "Endpoints/drivetrain/glusterfs",
        "Service/drivetrain/jenkins",
    } <= set(created)

    pillar["kubernetes"]["control"]["service"]["gerrit-db"]["replicas"] = 2
    assert set(predicted_and_made(api, pillar, "drivetrain")) == {"Deployment/drivetrain/gerrit-db"}
    spec = api.get("deployment", "gerrit-db", "--namespace=drivetrain")["spec"]
    assert spec["replicas"] == 2
    assert {"name": "MYSQL_START_TIMEOUT", "value": "300"} in spec["template"]["spec"]["containers"][0]["env"]

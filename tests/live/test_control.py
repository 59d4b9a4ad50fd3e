"""kubernetes.control and kubernetes.client in the first highstate of a lone master."""

import pytest

from lab.artifacts import VERSIONS
from tests.support.control import every_kind

pytestmark = pytest.mark.slow

CHART = {
    "Chart.yaml": "{apiVersion: v2, name: greeter, version: 1.0.0}",
    "templates/map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: hi}\n"
    "data:\n  word: {{ .Values.word }}\n",
}


def predicted_and_made(lab, *sls):
    predicted, made = lab.apply("ctl01", *sls, test=True).check(), lab.apply("ctl01", *sls).check()
    assert predicted.changed == made.changed
    assert "hush" not in str([predicted.states("ctl01"), made.states("ctl01")])
    return made.changed["ctl01"]


def test_objects_charts_and_labels(boot_lab):
    lab = boot_lab(masters=1, workers=0)
    lab.mirror.stage("helm")
    lab.merge_pillar(
        {"kubernetes": {"common": {"addons": {"helm": {"client": {"version": VERSIONS["helm"]}}}}}}
    )
    for name, text in CHART.items():
        lab.write("ctl01", f"/srv/greeter/{name}", text)
    fixture = every_kind()["kubernetes"]
    charts = {"hi": {"chart_name": "/srv/greeter", "namespace": "shop", "values": {"word": "hush-chart"}}}
    branches = {
        "master": fixture["master"],
        "control": fixture["control"],
        "client": {"helm": {"charts": charts}},
    }
    lab.merge_pillar({"kubernetes": branches}, "ctl01")
    lab.merge_pillar(
        {"kubernetes": {"master": {"namespace": {"shop": {"pod_security": "privileged"}}}}}, "ctl01"
    )
    assert "kubernetes.client:charts" in predicted_and_made(lab)
    assert lab.kubectl("get configmap hi --namespace=shop")["data"] == {"word": "hush-chart"}
    assert lab.kubectl("get deployment shop-web --namespace=shop")["spec"]["replicas"] == 2

    lab.wait_for(lambda: lab.kubectl("get nodes")["items"], timeout=180)
    label = {"fast": {"key": "rack", "value": "a1", "node": "ctl01"}}
    client = {"helm": {"charts": {"hi": {"enabled": False}}}, "resources": {"label": label}}
    lab.merge_pillar({"kubernetes": {"client": client}}, "ctl01")
    # The dry run must also see the node and the release while the administrator's kubeconfig is damaged.
    lab.run("ctl01", "truncate --size=0 /etc/kubernetes/admin.kubeconfig", check=True)
    assert set(predicted_and_made(lab, "kubernetes.client")) == {
        "kubernetes.trust:/etc/kubernetes/admin.kubeconfig",
        "kubernetes.client:labels",
        "kubernetes.client:charts",
    }
    assert lab.kubectl("get node ctl01")["metadata"]["labels"]["rack"] == "a1"
    assert not lab.run("ctl01", "kubectl get configmap hi --namespace=shop").ok
    assert lab.apply("ctl01").check().changed == {}

"""The files of a takeover, in the upgrade pipeline's order: the addon files come last."""

import yaml

from tests.support.old_cluster import ADDONS, addon
from tests.support.paths import PILLARS

STATIC_POD = "/etc/kubernetes/manifests/kube-addon-manager.yml"
OLD = f"{ADDONS}/coredns/coredns-svc.yml"
OWN = f"{ADDONS}/coredns/stub-zones.yml"


def test_the_old_manager_goes_before_its_files(minion):
    pillar = yaml.safe_load((PILLARS / "master_cluster.sls").read_text())
    pillar["kubernetes"]["_support"] = {}
    node = minion(pillar, "3008")
    node.write(STATIC_POD, "kind: Pod\n")
    node.write(OLD, yaml.safe_dump(addon("Service", "coredns")))
    node.write(OWN, yaml.safe_dump(addon("ConfigMap", "stub-zones")))

    predicted = node.converge("kubernetes", test=True).changed
    assert [name for name in predicted if "old-" in name] == [
        "kubernetes.addons.old-manager",
        "kubernetes.addons.old-files",
    ]
    assert node.path(STATIC_POD).exists()
    order = [chunk["__id__"] for chunk in node.call("state.show_low_sls", "kubernetes").value]
    assert order.index("kubernetes.addons.old-manager") < order.index("kubernetes.kubelet")

    node.converge("kubernetes.master.setup")
    assert [node.path(path).exists() for path in (STATIC_POD, OLD, OWN)] == [False, True, True]
    node.converge("kubernetes.master.kube-addons")
    assert [node.path(path).exists() for path in (OLD, OWN)] == [False, True]
    assert "kind: Service" in node.read("/var/lib/kubernetes-formula/old-addons/coredns/coredns-svc.yml")

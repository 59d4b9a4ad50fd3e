"""A running cluster of an MCP model moves from its certificates to a secrets bundle."""

import pytest

from _k8s_formula.core.paths import SSL
from tests.support import rotation, runbook
from tests.support.cluster import container_of, pod_on
from tests.support.mcp import Site

pytestmark = [pytest.mark.slow, pytest.mark.soak]

TOP = "base: {cfg01: [model], 'c[tm]*': [model, kubernetes.cluster], 'ctl*': [kubernetes.masters]}"


def test_afterwards_no_certificate_of_mcp_works_and_none_of_its_weaknesses_is_left(boot_lab, tmp_path):
    lab = boot_lab(masters=1, workers=1, secrets=False)
    overrides = {"containerd": {"mirrors": {"docker.io": [lab.mirror.registry]}}}
    site = Site(lab, tmp_path, kubernetes_common_overrides=overrides)
    site.run_other_formulas()
    for node in lab.nodes:
        lab.apply(node).check()
    assert site.verify()["kubelet certificates"] == "not verified"
    lab.run("ctl01", "kubectl create secret generic precious --from-literal=word=kept", check=True)
    pod_on(lab, "cmp01")
    container, api = container_of(lab, "on-cmp01"), f"https://{lab.address('ctl01')}:6443/api"
    login = f"curl -sf --cacert /root/mcp/ca-kubernetes.crt {api}"
    as_scheduler = (
        f"{login} --cert /root/mcp/kube-scheduler-client.crt --key /root/mcp/kube-scheduler-client.key"
    )
    with_token = f"{login} --oauth2-bearer {lab.run('ctl01', 'kubectl create token default').stdout.strip()}"
    lab.run("ctl01", f"cp -r {SSL} /root/mcp && {as_scheduler} && {with_token}", check=True)

    site.export_ca("/etc/pki/ca/salt_master_ca")
    key = "server_key=/srv/salt/_certs/kubernetes/kubernetes-server.key directory="
    runbook.run(lab, "rotate", "Leave MCP's certificates", replace={"directory=": key})
    lab.write("cfg01", "/srv/pillar/top.sls", TOP)
    assert "salt.minion.cert would overwrite" in lab.run("cfg01", rotation.command()).stdout
    site.forget_certificates()
    runbook.run(lab, "rotate", "Rotate everything")

    # curl's status 22 shows that it still trusts the server, which refuses it.
    assert [lab.run("ctl01", command).status for command in (as_scheduler, with_token)] == [22, 22]
    assert container_of(lab, "on-cmp01") == container
    assert lab.kubectl("get secret precious")["data"] == {"word": "a2VwdA=="}
    assert site.verify()["kubelet certificates"] == "verified"
    assert site.verify()["ok"]
    assert lab.apply(lab.nodes).check().changed == {}

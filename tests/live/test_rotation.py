"""One rotation of everything, to a CA that is an intermediate of a company's. The tests run in order."""

from types import SimpleNamespace

import pytest

from _k8s_formula.credentials import pki
from tests.support import rotation, runbook
from tests.support.cluster import container_of, is_ready, pod_on, wait_for_exec
from tests.support.orchestration import full_output
from tests.support.rotation import Credentials

pytestmark = pytest.mark.slow

TOKEN_SECRET = {
    "apiVersion": "v1",
    "kind": "Secret",
    "type": "kubernetes.io/service-account-token",
    "metadata": {"name": "robot", "annotations": {"kubernetes.io/service-account.name": "default"}},
}


@pytest.fixture(scope="module")
def rotated(boot_lab):
    lab = boot_lab(masters=1, workers=1)
    lab.merge_pillar({"kubernetes": {"common": {"min_ready_time": "1s"}}})
    lab.apply(lab.nodes).check()
    lab.wait_for(lambda: is_ready(lab, "cmp01"), 120, "cmp01 to be Ready")
    pod_on(lab, "cmp01")
    wait_for_exec(lab, "on-cmp01")
    lab.kubectl("create -f-", stdin=TOKEN_SECRET)
    lab.kubectl("create secret generic precious --from-literal=word=kept")
    root, root_key = pki.new_ca("company")
    own, key = pki.new_ca("cluster")
    for name, text in {
        "ca.crt": pki.cross_signed(own, root, root_key, for_clients=True),
        "ca.key": key,
        "chain.crt": root,
    }.items():
        lab.write("cfg01", f"/root/ca/{name}", text)
    old, container = Credentials(lab, "/root/old"), container_of(lab, "on-cmp01")
    assert all(old.accepted().values())
    (run,) = runbook.run(lab, "rotate", "Rotate everything", replace={"confirm": "ca=/root/ca confirm"})
    output = run.stdout + run.stderr + full_output(lab, run)
    return SimpleNamespace(lab=lab, old=old, ending=run.stdout, output=output, container=container)


def test_no_former_credential_works_and_each_new_one_does(rotated):
    new = Credentials(rotated.lab, "/root/new")
    assert rotated.old.accepted() == dict.fromkeys(new.accepted(), False)
    assert all(new.accepted().values())
    for credentials in (rotated.old, new):
        credentials.assert_not_in(rotated.output)
    assert rotated.lab.run("ctl01", "cmp /root/old/admin.key /root/new/admin.key").stdout.count("differ")


def test_extension_servers_are_not_told_of_the_former_cas(rotated):
    published = rotated.lab.kubectl("-n kube-system get configmap extension-apiserver-authentication")["data"]
    assert [len(pki.blocks(text)) for name, text in published.items() if name.endswith("ca-file")] == [1, 1]


def test_the_api_is_trusted_with_the_former_ca_and_with_the_whole_chain(rotated):
    for ca in ("/root/old/ca-kubernetes.crt", "/etc/kubernetes/ssl/ca-chain.pem"):
        assert (
            "Unauthorized" in rotated.lab.run("ctl01", f"curl -s --cacert {ca} https://127.0.0.1:6443").stdout
        )


def test_the_users_pod_runs_on_with_a_new_token_and_is_listed(rotated):
    lab = rotated.lab
    assert container_of(lab, "on-cmp01") == rotated.container
    token = lab.run(
        "ctl01", "kubectl exec on-cmp01 -- cat /var/run/secrets/kubernetes.io/serviceaccount/token"
    ).stdout
    assert lab.run("ctl01", f"curl -ksf --oauth2-bearer {token} https://127.0.0.1:6443/api").ok
    assert all(
        name in rotated.ending for name in ("default/on-cmp01", "default/robot", "kube-system/coredns-")
    )


def test_the_cluster_works_and_a_run_changes_nothing(rotated):
    lab = rotated.lab
    assert rotation.phase(lab) == "done"
    assert lab.kubectl("get secret precious")["data"] == {"word": "a2VwdA=="}
    assert lab.verify()["ok"]
    assert lab.apply(lab.nodes).check().changed == {}

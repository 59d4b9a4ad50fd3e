"""For the scenarios that run software which the lab cannot install. docs/lab.rst explains LAB_EXTRAS."""

import contextlib
import json

import pytest

from lab import extras
from tests.support.cluster import pod_on, reaches

PATIENCE = 300
CALICO = (
    *(f"quay.io/calico/{name}:v3.32.1" for name in ("node", "cni", "kube-controllers", "ctl")),
    "https://raw.githubusercontent.com/projectcalico/calico/v3.32.1/manifests/calico.yaml",
)
NETCHECKER = tuple(f"docker.io/mirantis/k8s-netchecker-{name}:v1.2.2" for name in ("server", "agent"))
_DESCRIBE_PODS = """
kubectl get pods -A -o wide; kubectl get events -A --field-selector type=Warning
kubectl get pods -A --no-headers | while read -r namespace name _; do
  echo "== $name"; kubectl -n "$namespace" logs "$name" --all-containers --tail=20 2>&1
  kubectl -n "$namespace" get pod "$name" -o jsonpath='{..lastState}'; echo
done
"""


def require(*wanted):
    """Skip unless the lab can serve these images and https:// addresses."""
    if lacking := extras.missing(*wanted):
        pytest.skip(f"The folder that LAB_EXTRAS names lacks {', '.join(lacking)}.")


def addons(**given):
    return {"kubernetes": {"common": {"addons": given}}}


@contextlib.contextmanager
def explained(lab):
    """Adds the cluster's pods, warnings and pod logs to the report of a failure."""
    try:
        yield
    except Exception:
        print(lab.run("ctl01", _DESCRIBE_PODS, timeout=60).stdout)
        raise


def wait_for_rollout(lab, workload):
    command = f"kubectl -n kube-system rollout status --timeout={PATIENCE}s {workload}"
    lab.run("ctl01", command, check=True)


def addresses_of(lab, pod):
    """Interface -> IPv4 address, as the pod itself sees them."""
    lines = lab.run("ctl01", f"kubectl exec {pod} -- ip -o -4 address", check=True).stdout.splitlines()
    return {words[1]: words[3].partition("/")[0] for words in map(str.split, lines) if words[1] != "lo"}


def assert_netchecker_agents_report(lab):
    """Each node has two agents: one in the pod network, and one in the node's own."""
    address = lab.kubectl("-n netchecker get service netchecker")["spec"]["clusterIP"]

    def answer(path):
        done = lab.run("ctl01", f"curl -sf --max-time 2 {address}/api/v1/{path}")
        return json.loads(done.stdout) if done.ok else {}

    def reporting():
        return sorted(report["nodename"] for report in answer("agents/").values())

    lab.wait_for(lambda: reporting() == sorted(lab.nodes * 2), PATIENCE, "the reports of all agents")
    lab.wait_for(lambda: answer("connectivity_check"), PATIENCE, "netchecker's verdict")


def assert_works(lab):
    assert lab.salt_call("ctl01", "k8s_cluster.verify", nodes=len(lab.nodes), timeout=PATIENCE)["ok"]


def assert_policy_denies_then_allows(lab):
    pod_on(lab, "ctl01")
    address = pod_on(lab, "cmp01")
    lab.wait_for(lambda: reaches(lab, "on-ctl01", address), 60, "an answer without a policy")
    lab.run("ctl01", "kubectl label pod on-cmp01 role=server", check=True)
    policy = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "only-friends"},
        "spec": {
            "podSelector": {"matchLabels": {"role": "server"}},
            "ingress": [{"from": [{"podSelector": {"matchLabels": {"role": "friend"}}}]}],
        },
    }
    lab.kubectl("apply -f-", stdin=policy)
    lab.wait_for(lambda: not reaches(lab, "on-ctl01", address), 60, "the policy to deny")
    assert not reaches(lab, "on-ctl01", address)
    lab.run("ctl01", "kubectl label pod on-ctl01 role=friend", check=True)
    lab.wait_for(lambda: reaches(lab, "on-ctl01", address), 60, "the policy to allow")

"""Calico's default backend, BGP with IP in IP, between two workers that have Debian's kernel.

The master is a container, whose kernel may lack the tunnel. So no pod on it takes part.
"""

import pytest

from tests.support import real_software
from tests.support.cluster import is_ready, pod_on

pytestmark = [pytest.mark.slow, pytest.mark.soak]

WORKERS = ("cmp01", "cmp02")
PATIENCE = 1500


def test_pods_reach_each_other_through_the_tunnel(boot_lab):
    real_software.require(*real_software.CALICO)
    lab = boot_lab(masters=1, workers=0)
    lab.merge_pillar({"kubernetes": {"pool": {"network": {"calico": {"enabled": True}}}}})
    lab.apply("ctl01").check()
    for worker in WORKERS:
        lab.add_node(worker, emulated=True)
    lab.apply(WORKERS).check()

    def answer(address):
        return lab.run(
            "ctl01", f"kubectl exec on-cmp01 -- wget -qO- -T 10 {address}:8080", timeout=120
        ).stdout

    with real_software.explained(lab):
        lab.wait_for(lambda: all(is_ready(lab, each) for each in WORKERS), PATIENCE, "the workers", every=10)
        _, address = (pod_on(lab, worker, timeout=PATIENCE) for worker in WORKERS)
        assert lab.wait_for(lambda: answer(address), PATIENCE, "an answer", every=10) == "on-cmp02\n"

    route = lab.salt("cmp01", "cmd.run", f"ip route get {address}")["cmp01"]
    assert f"via {lab.address('cmp02')} dev tunl0" in route
    assert int(lab.salt("cmp02", "cmd.run", "cat /sys/class/net/tunl0/statistics/rx_packets")["cmp02"]) > 0

"""Every Kitchen suite converges on each Salt, and passes Kitchen's own verifier."""

import pytest
import yaml

from _k8s_formula.credentials import pki
from tests.support.nodes import tree
from tests.support.paths import CACHE, CHECKOUT, PILLARS, SALTS

KITCHEN = yaml.safe_load((CHECKOUT / "kitchen.yml").read_text())
SUITES = {suite["name"]: suite["provisioner"] for suite in KITCHEN["suites"]}


def test_every_pillar_has_a_suite_of_its_name():
    assert {name: CHECKOUT / suite["pillars_from_files"]["node.sls"] for name, suite in SUITES.items()} == {
        pillar.stem: pillar for pillar in PILLARS.glob("*.sls")
    }


def test_kitchen_has_a_platform_for_each_salt():
    assert [platform["name"] for platform in KITCHEN["platforms"]] == [f"salt-{salt}" for salt in SALTS]


@pytest.mark.parametrize("suite", SUITES)
def test_suite_is_predicted_then_converges_once(minion, salt, suite):
    grains = KITCHEN["provisioner"]["grains"] | SUITES[suite].get("grains", {})
    node = minion(PILLARS / f"{suite}.sls", salt, id=SUITES[suite]["salt_minion_id"], grains=grains)
    bare = node.snapshot()

    predicted = node.converge(test=True)
    assert node.snapshot() == bare

    first = node.converge()
    # Only the run that first syncs the formula's modules has to reload them.
    assert [state for state in predicted.ids if state != "kubernetes.modules"] == first.ids
    assert predicted.changed.keys() == first.changed.keys()
    converged = node.snapshot()
    assert converged != bare
    default = node.path("/etc/default/kubelet")
    assert not default.exists() or default.read_text().endswith("\n")

    assert node.converge().changed == {}
    assert node.snapshot() == converged

    for secret in ("test-secret", "PRIVATE KEY-----"):
        assert secret not in predicted.output + first.output + node.read("/var/log/salt/minion")

    verifier = ["env", "-C", CHECKOUT, "sh", "-c", KITCHEN["verifier"]["command"]]
    node.run(*verifier, env={"KITCHEN_SUITE": suite, "SALT_ENVIRONMENTS": str(CACHE)})


def test_a_dry_run_judges_certificates_by_the_ca_that_the_real_run_writes(minion):
    def changed(pillar):
        node.set_pillar({"kubernetes": pillar})
        predicted, real = node.converge(test=True), node.converge()
        assert predicted.changed.keys() == real.changed.keys()
        return {real[state]["name"].removeprefix("/etc/kubernetes/ssl/") for state in real.changed}

    crt, key = pki.new_ca("next")
    trusting = tree("master", {"secrets": {"masters": {"standby": {"etcd_ca_crt": crt}}}})
    node = minion({"kubernetes": trusting})
    node.converge()

    lost = {f"{ca}.{end}" for ca in ("ca-kubernetes", "etcd/ca", "front-proxy-ca") for end in ("crt", "key")}
    node.run("env", "-C", "/etc/kubernetes/ssl", "rm", *lost)
    assert changed(trusting) == lost

    standby = {"etcd_ca_crt": trusting["secrets"]["masters"]["etcd_ca_crt"]}
    masters = {"etcd_ca_crt": crt, "etcd_ca_key": key, "standby": standby}
    switched = tree("master", {"secrets": {"masters": masters}})
    assert changed(switched) == {"etcd/ca.crt", "etcd/ca.key", "etcd/client.crt", "etcd/member.crt"}


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["all_in_one", "master_cluster", "pool_cluster"])
def test_a_file_that_a_killed_run_left_empty_misleads_no_later_run(minion, suite):
    """`file.managed` creates a new file empty, and only then moves its contents in."""
    node = minion(PILLARS / f"{suite}.sls", id=SUITES[suite]["salt_minion_id"])
    states = node.converge().states
    written = {
        state["name"]: node.read(state["name"]) for key, state in states.items() if key.endswith("-managed")
    }
    assert "/etc/kubernetes/kubelet.yaml" in written

    node.run("truncate", "--size=0", *written)
    node.converge()

    assert {path: node.read(path) for path in written} == written


@pytest.mark.slow
def test_a_sync_that_missed_a_module_is_repeated_by_the_next_run(minion, salt):
    node = minion(PILLARS / "all_in_one.sls", salt)
    # No sls needs this one, so the run succeeds.
    node.write("/etc/salt/minion.d/miss.conf", "extmod_blacklist: {modules: [k8s_cluster]}\n")
    node.converge()

    node.run("rm", "/etc/salt/minion.d/miss.conf")
    node.converge()
    assert node.path("/var/cache/salt/minion/extmods/modules/k8s_cluster.py").exists()

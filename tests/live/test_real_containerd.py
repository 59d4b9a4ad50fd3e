"""The default releases of containerd and runc, on a new node and under running pods."""

import pytest

from _k8s_formula.containers import containerd
from _k8s_formula.core.releases import Release
from lab.artifacts import VERSIONS
from lab.host import ARCH
from tests.support import real_software
from tests.support.cluster import container_of, node_object, pod_on, reaches

pytestmark = [pytest.mark.slow, pytest.mark.soak]

DEFAULT = Release(VERSIONS["kubernetes"])["version containerd"]
RUNC = containerd._DEFAULT_RUNC
FILES = (
    f"https://github.com/containerd/containerd/releases/download/v{DEFAULT}"
    f"/containerd-static-{DEFAULT}-linux-{ARCH}.tar.gz",
    f"https://github.com/opencontainers/runc/releases/download/v{RUNC}/runc.{ARCH}",
)


@pytest.fixture(scope="module")
def lab(boot_lab):
    real_software.require(*FILES)
    lab = boot_lab(masters=1, workers=1)
    lab.run("cmp01", "dpkg --purge containerd runc", check=True)
    lab.set_pillar({"kubernetes": {"common": {"min_ready_time": "2s"}}})
    lab.apply(lab.nodes).check()
    return lab


def runtime_of(lab, node):
    return node_object(lab, node)["status"]["nodeInfo"]["containerRuntimeVersion"].removeprefix(
        "containerd://"
    )


def test_a_node_without_a_runtime_gets_them_and_works(lab):
    real_software.assert_works(lab)
    assert runtime_of(lab, "cmp01").lstrip("v") == DEFAULT
    assert f"runc version {RUNC}" in lab.run("cmp01", "runc --version").stdout
    deprecated = lab.run("cmp01", "/usr/local/bin/ctr deprecations list --format=json", check=True).json()
    assert {each["id"] for each in deprecated or ()} <= {"io.containerd.deprecation/cgroup-v1"}  # the host's
    assert lab.apply(lab.nodes).check().changed == {}


def test_a_running_node_changes_to_them_and_keeps_its_pods(lab):
    address = pod_on(lab, "ctl01")
    before = container_of(lab, "on-ctl01")
    lab.set_pillar({"kubernetes": {"common": {"containerd": {"version": DEFAULT}}}}, "ctl01")
    lab.apply("ctl01").check()
    lab.wait_for(lambda: runtime_of(lab, "ctl01").lstrip("v") == DEFAULT, 60, "the kubelet to report it")
    pod_on(lab, "cmp01")
    assert reaches(lab, "on-cmp01", address)
    assert container_of(lab, "on-ctl01") == before
    real_software.assert_works(lab)

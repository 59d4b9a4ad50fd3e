"""What Kubernetes 1.38 needs of a node, and what it has deprecated."""

import pytest

from _k8s_formula.components import plan
from _k8s_formula.core import formats
from _k8s_formula.operations.walk import outlook
from tests.support.nodes import FILES, at, build
from tests.support.running_node import keys

FAIL = "pool:kubelet:configuration:failCgroupV1"
VERSION, PACKAGE = "common:containerd:version", "common:containerd:package"


def node(overrides=None, role="pool", version="1.38.0", **facts):
    pillar = formats.merged(at("common:version", version), overrides or {})
    return build(role, pillar, **{"installed_version": "1.37.4", "containerd": "2.3.7", **facts})


@pytest.mark.parametrize("role", ["master", "pool"])
@pytest.mark.parametrize("facts", [{}, {"installed_version": None, "containerd": None}])
def test_1_38_is_accepted(role, facts):
    accepted = node(role=role, **facts)
    assert (accepted.findings.errors, accepted.findings.warnings) == ([], [])
    assert "/release/v1.38.0/" in str(plan.summary(accepted, FILES))


def test_1_39_is_not():
    assert "is newer than 1.38" in node(version="1.39.0").findings.errors[0]


@pytest.mark.parametrize(
    ("overrides", "facts", "expected"),
    [
        ({}, {"containerd": "1.7.28"}, [VERSION]),
        ({}, {"containerd": "1.7.28", "installed_version": None}, [VERSION]),
        ({}, {"containerd": "1.7.28", "version": "1.37.4", "installed_version": "1.36.8"}, []),
        ({}, {"containerd": "1.7.28", "installed_version": "1.38.0"}, []),
        ({}, {"containerd": "2.0.6"}, []),
        (at(VERSION, "2.3.7"), {"containerd": "1.7.28"}, []),
        (at(VERSION, "1.7.36"), {}, [VERSION]),
        (at(PACKAGE, "containerd.io=1.7.28-1"), {}, [PACKAGE]),
        (at(PACKAGE, "containerd"), {"containerd": None, "offered_containerd": "1.7.24"}, [PACKAGE]),
        (at("pool:container-runtime-endpoint", "/run/crio/crio.sock"), {"containerd": "1.7.28"}, []),
    ],
)
def test_no_node_moves_to_1_38_with_containerd_1(overrides, facts, expected):
    assert keys(node(overrides, **facts)) == expected


@pytest.mark.parametrize(
    ("overrides", "found"),
    [({}, "unknown"), (at("pool:container-runtime-endpoint", "/run/crio/crio.sock"), None)],
)
def test_a_runtime_of_unknown_version_gets_a_warning(overrides, found):
    assert "at least containerd 2.0 or CRI-O 1.28" in str(node(overrides, containerd=found).findings.warnings)


@pytest.mark.parametrize(
    ("installed", "version", "fails", "errors", "warnings"),
    [
        ("1.37.4", "1.38.0", None, 1, 0),
        (None, "1.38.0", None, 1, 0),
        ("1.37.4", "1.38.0", "false", 0, 0),
        ("1.38.0", "1.38.0", None, 0, 1),
        ("1.34.3", "1.35.12", None, 0, 1),
        ("1.35.12", "1.35.12", True, 1, 0),
        ("1.34.3", "1.34.3", None, 0, 0),
    ],
)
def test_cgroup_v1_goes_on_to_1_38_only_by_name(installed, version, fails, errors, warnings):
    found = node(at(FAIL, fails), version=version, installed_version=installed, cgroup_v1=True).findings
    assert (len(found.errors), len(found.warnings)) == (errors, warnings)
    assert all(FAIL in line and "with cgroup v2" in line for line in (*found.errors, *found.warnings))


def test_the_kubelets_flag_also_allows_cgroup_v1():
    assert node(at("pool:kubelet:daemon_opts:fail-cgroupv1", False), cgroup_v1=True).findings.errors == []


def test_a_walk_knows_of_both_before_its_first_step():
    far = node(installed_version="1.34.3", containerd="1.7.28", cgroup_v1=True)
    errors = {each["minor"]: each["errors"] for each in outlook.of(far, None)["minors"] if each["errors"]}
    assert list(errors) == [38]
    assert [line.split(": ")[0] for line in errors[38]] == [f"kubernetes:{FAIL}", f"kubernetes:{VERSION}"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("pool:proxy:mode", "ipvs"),
        ("pool:proxy:configuration:mode", "IPVS"),
        ("pool:proxy:daemon_opts:proxy-mode", "ipvs"),
        ("master:external_ips", ["192.0.2.80"]),
    ],
)
def test_what_is_deprecated_works_with_a_warning(key, value):
    old = node(at(key, value), "master", "1.34.3", installed_version=None).findings
    new = node(at(key, value), "master").findings
    assert "deprecated" not in str(old.warnings)
    assert new.errors == [] and "deprecated" in str(new.warnings)

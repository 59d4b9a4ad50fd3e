"""The kubernetes_version grain."""

import pytest

from tests.support.grains import version_grain


@pytest.fixture
def grain(tmp_path):
    return version_grain(tmp_path)


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_absent_before_installation(grain, tmp_path):
    assert grain.kubernetes_version() == {}
    (tmp_path / "kubelet").symlink_to(tmp_path / "opt/v1.34.3/kubelet")
    assert grain.kubernetes_version() == {}


@pytest.mark.parametrize(("name", "version"), [("kubelet", "v1.34.3"), ("hyperkube", "v1.11.3-2")])
def test_our_link_names_the_release_and_nothing_runs(grain, tmp_path, name, version):
    (tmp_path / name).symlink_to(program(tmp_path / "opt" / version / name, f"touch {tmp_path}/ran"))
    assert grain.kubernetes_version() == {"kubernetes_version": version}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "arguments"), [("kubelet", "--version"), ("hyperkube", "kubelet --version")]
)
def test_a_program_from_elsewhere_is_asked(grain, tmp_path, name, arguments):
    program(tmp_path / name, f'[ "$*" = "{arguments}" ] && echo Kubernetes v1.15.4')
    assert grain.kubernetes_version() == {"kubernetes_version": "v1.15.4"}


def test_a_vendors_build_keeps_its_number_and_loses_its_commit(grain, tmp_path):
    program(tmp_path / "hyperkube", "echo Kubernetes v1.11.3-2+a1b2c3")
    assert grain.kubernetes_version() == {"kubernetes_version": "v1.11.3-2"}


@pytest.mark.parametrize("script", ["exit 1", "printf '\\377'", "exec sleep 600"])
def test_a_broken_binary_gives_no_grain(grain, tmp_path, monkeypatch, script):
    monkeypatch.setattr(grain, "_TIMEOUT_SECONDS", 0.2)
    program(tmp_path / "kubelet", script)
    (tmp_path / "hyperkube").write_text("not executable")
    assert grain.kubernetes_version() == {}

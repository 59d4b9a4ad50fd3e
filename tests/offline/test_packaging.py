"""Each way to install the formula converges a node that cannot see the checkout."""

import pytest
import yaml

from tests.support.paths import CHECKOUT, PILLARS, salt_program

FORMULAS = "/usr/share/salt-formulas"
INSTALLED = {"file_roots": {"base": [f"{FORMULAS}/env"]}}


def assert_converges_without_the_checkout(node):
    node.run("mount", "-n", "-t", "tmpfs", "hidden", CHECKOUT, privileged=True)
    node.converge()
    assert "extraRuntime=virtlet" in node.read("/etc/default/kubelet")


@pytest.fixture
def worker(minion):
    return lambda salt, config: minion(PILLARS / "pool_cluster.sls", salt, id="cmp01", config=config)


def test_make_install_into_a_destdir(worker):
    stage = "/opt/a stage"
    node = worker("3006", {"file_roots": {"base": [f"{stage}{FORMULAS}/env"]}})
    node.run("sh", "-c", 'umask 077; make -C "$0" install DESTDIR="$1"', CHECKOUT, stage)

    formulas = node.path(stage + FORMULAS)
    assert {path.name for path in (formulas / "env").iterdir()} == {
        "kubernetes",
        "_modules",
        "_states",
        "_grains",
        "_runners",
    }
    assert (formulas / "reclass/service/kubernetes/master/cluster.yml").is_file()
    assert node.run("find", stage, "-name", "__pycache__", "-o", "!", "-perm", "-444").stdout == ""
    assert_converges_without_the_checkout(node)


def test_the_debian_package(worker):
    node = worker("3008", INSTALLED)
    version = yaml.safe_load((CHECKOUT / "metadata.yml").read_text())["version"]
    node.run("make", "-C", CHECKOUT, "deb", "BUILD=/opt/build")
    node.run("dpkg", "--install", f"/opt/build/salt-formula-kubernetes_{version}_all.deb")
    node.run("cp", "-a", CHECKOUT / "metadata", "/opt/model")
    python = salt_program("3008", "python")
    report = node.run(
        "env", "-C", CHECKOUT, python, "-m", "tools.model_check", "/opt/model", check=False
    ).stdout
    assert "nodes: " in report

    assert_converges_without_the_checkout(node)
    assert (
        node.run("kubernetes-model-check", "/opt/model", env={"PYTHON": python}, check=False).stdout == report
    )

    node.run("dpkg", "--purge", "salt-formula-kubernetes")
    assert not node.path(f"{FORMULAS}/env/kubernetes").exists()
    assert not node.path("/usr/share/salt-formula-kubernetes").exists()


def test_gitfs_from_a_local_url(worker, salt):
    gitfs = {
        "fileserver_backend": ["gitfs"],
        "gitfs_remotes": ["file:///opt/formula.git"],
        "gitfs_base": "main",
    }
    node = worker(salt, gitfs)
    # The working tree as it is now, which need not be committed.
    node.run("git", "init", "--bare", "--initial-branch=main", "/opt/formula.git")
    git = ["git", "-C", CHECKOUT, "--git-dir=/opt/formula.git", "--work-tree=."]
    node.run(*git, "add", "--all")
    node.run(*git, "-c", "user.name=Test", "-c", "user.email=test@example.test", "commit", "-m", "Formula")
    assert_converges_without_the_checkout(node)

"""The README's commands on a host like a stock Debian 13: its kernel, systemd and runc, and cgroup v2.

The host is a node under qemu. It has no way out, so it gets this machine's cache.
"""

import shlex
import shutil

import pytest

from lab import LabError, cache, system
from lab.artifacts import VERSIONS
from lab.host import CHECKOUT, call
from lab.machine import RUN

pytestmark = [pytest.mark.slow, pytest.mark.soak]

HOST = "cmp01"
PATIENCE = 2400


@pytest.fixture(scope="module")
def lab(boot_lab):
    lab = boot_lab(masters=0, workers=0, secrets=False)
    checkout = RUN / "checkout"
    for name in call("git", "-C", CHECKOUT, "ls-files", "-z").split("\0")[:-1]:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, checkout / name, follow_symlinks=False)
    environments = [path for pattern in ("venv-*", "python-*") for path in cache.CACHE.parent.glob(pattern)]
    files = {str(path): path for path in (*environments, *cache.USED)}
    files.update({"/root/formula": checkout, "/usr/sbin/runc": system.root_file_system() / "usr/sbin/runc"})
    lab.add_node(HOST, emulated=True, files=files)
    return lab


def on_host(lab, command):
    """Run a command in the slice in which a login would, and return its output."""
    login = ["systemd-run", "--scope", "--quiet", "--slice=user-0.slice", "sh", "-c", f"exec 2>&1; {command}"]
    function = ["cmd.run_all", shlex.join(login), "cwd=/root/formula"]
    function.append(f'env={{"HOME": "/root", "XDG_CACHE_HOME": "{cache.CACHE.parents[1]}"}}')
    salt = ["salt", "--out=json", f"--timeout={PATIENCE}", HOST, *function]
    done = lab.run("cfg01", salt, timeout=PATIENCE).json()[HOST]
    if done["retcode"]:
        raise LabError(f"`{command}` failed:\n{done['stdout']}")
    return done["stdout"]


def in_master(lab, command):
    return on_host(lab, f"make -s run NODE=ctl01 CMD={shlex.quote(command)}")


def test_make_cluster_builds_a_cluster_that_works(lab):
    assert on_host(lab, "stat --file-system --format=%T /sys/fs/cgroup") == "cgroup2fs"
    output = on_host(lab, "make cluster WORKERS=0")
    print(output)
    assert "The cluster is up" in output
    assert f"v{VERSIONS['kubernetes']}" in output


def test_a_node_that_reboots_comes_back_with_its_pods(lab):
    in_master(lab, "kubectl run kept --image=busybox:1.37 -- sleep infinity")
    in_master(lab, "kubectl wait --for=condition=Ready --timeout=5m pod/kept")
    on_host(lab, "make -s run NODE=ctl01 CMD='touch /run/first-boot; systemctl reboot' || true")
    second_boot = "test ! -e /run/first-boot && kubectl exec kept -- cat /proc/1/comm"
    assert lab.wait_for(lambda: in_master(lab, second_boot), 600, "the pod", every=20) == "sleep"


def test_make_down_leaves_no_process(lab):
    assert "The lab is removed" in on_host(lab, "make down")
    left = "find /sys/fs/cgroup -name 'kubernetes-lab-*'; pgrep -l 'kube|etcd|salt-master' || true"
    assert on_host(lab, left) == ""

"""What leaves a part is removed from the node, except etcd and the keys, which could not be brought back."""

import pytest

from _k8s_formula import minion, this_run
from _k8s_formula.components import plan
from _k8s_formula.core.parts import File, Part, Unit
from _k8s_formula.functions import converge as k8s_converge
from _k8s_formula.units import owned, systemd, trials, working
from _k8s_formula.units.restarts import Restarts
from tests.support.nodes import build


@pytest.fixture
def empty_a_part(tmp_path, monkeypatch):
    """Return a function that applies a part with a file and a unit, and then with neither.

    That function returns whether the file is still there, and the units that were stopped.
    """
    node, file, stopped = build("master"), tmp_path / "file", []
    monkeypatch.setattr(minion, "node", lambda: node)
    monkeypatch.setattr(minion, "__context__", {})
    monkeypatch.setattr(this_run, "restarts", lambda: Restarts(node, list))
    for module in (owned, trials, working):
        monkeypatch.setattr(module, "STATE", str(tmp_path / "state"))
    monkeypatch.setattr(systemd, "retire", stopped.append)

    def apply(name, part, test):
        monkeypatch.setattr(plan, "in_this_job", {name: part}.__getitem__)
        assert k8s_converge.prune(name, test)["result"] is not False

    def empty(name, test=False):
        file.touch()
        apply(name, Part(files=[File(str(file))], units=[Unit("unit")]), test=False)
        apply(name, Part(), test)
        return file.exists(), stopped

    return empty


@pytest.mark.parametrize("name", ["etcd", "trust"])
def test_etcd_and_the_keys_stay_when_the_pillar_no_longer_has_them(empty_a_part, name):
    assert empty_a_part(name) == (True, [])


@pytest.mark.parametrize("name", ["apiserver", "balancer", "kube-proxy"])
def test_other_files_and_units_are_removed(empty_a_part, name):
    assert empty_a_part(name) == (False, ["unit"])


def test_a_dry_run_removes_nothing(empty_a_part):
    assert empty_a_part("kube-proxy", test=True) == (True, [])

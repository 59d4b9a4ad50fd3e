import pytest

from _k8s_formula.base import api_servers
from _k8s_formula.operations import cluster_status, health, unit_status
from tests.unit.api.fake_api import FakeApi, skip_pauses
from tests.unit.operations.fake_machine import Machine


@pytest.fixture
def api(monkeypatch, tmp_path):
    """A cluster in memory with the nodes ctl01 and cmp01, which every client of an operation reaches."""
    skip_pauses(monkeypatch)
    monkeypatch.setattr(unit_status, "STATE", str(tmp_path))
    api = FakeApi()
    api.add_node("ctl01")
    api.add_node("cmp01")
    monkeypatch.setattr(api_servers, "admin", lambda node: api)
    monkeypatch.setattr(api_servers, "serves", lambda node: True)
    for module in (cluster_status, health):
        monkeypatch.setattr(module, "Client", lambda *_: api)
    return api


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)

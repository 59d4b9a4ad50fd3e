import pytest

from tests.unit.api.fake_api import FakeApi, skip_pauses


@pytest.fixture
def api(monkeypatch):
    skip_pauses(monkeypatch)
    return FakeApi()

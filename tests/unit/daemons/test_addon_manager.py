"""When the addon manager applies the addon directory."""

import os
from types import SimpleNamespace

from _k8s_formula.api.client import Outcome
from _k8s_formula.daemons import addon_manager


def test_the_first_application_leaves_time_to_the_salt_run_after_the_api_is_ready(tmp_path, monkeypatch):
    os.utime(tmp_path, (0, 0))
    now, applied = [1000.0], []
    client = SimpleNamespace(ready=lambda: now[0] >= 1030, rediscover=lambda: None)
    monkeypatch.setattr(addon_manager, "Client", lambda _: client)
    monkeypatch.setattr(addon_manager, "time", SimpleNamespace(time=lambda: now[0], monotonic=lambda: now[0]))
    monkeypatch.setattr(addon_manager.dns_spread.Spreader, "step", lambda *_: None)
    monkeypatch.setattr(
        addon_manager.apply, "sync_directory", lambda *_, **__: applied.append(now[0]) or Outcome({}, [])
    )
    config = {"kubeconfig": "", "node": "ctl01", "addons": str(tmp_path)}
    task = addon_manager._Addons({**config, "pruning": {"directory": str(tmp_path / "pruned")}})
    while now[0] < 1100:
        now[0] += task.step()
    assert applied == [1040, 1070]

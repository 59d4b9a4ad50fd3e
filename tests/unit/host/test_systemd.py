"""Small promises of the core that no converge shows."""

import time

import pytest

from _k8s_formula.core.parts import Unit
from _k8s_formula.host import systemd
from _k8s_formula.host.systemd import UnitError
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Findings, Key
from _k8s_formula.validation import loader


def test_a_unit_that_keeps_restarting_is_not_ready(monkeypatch):
    restarts = iter(range(100))

    def just_restarted(*names):
        since = str(int(time.monotonic() * 1e6) + 10**9)  # however slow this machine is
        status = {"ActiveState": "active", "SubState": "running", "ActiveEnterTimestampMonotonic": since}
        return [{**status, "NRestarts": str(next(restarts))}]

    monkeypatch.setattr(systemd, "_status", just_restarted)
    monkeypatch.setattr(systemd, "_journal", lambda name: "panic")
    with pytest.raises(UnitError, match="does not come up"):
        systemd.wait_until_ready([Unit("kube-proxy")], 600)


def test_a_refused_address_does_not_show_its_password():
    findings = Findings()
    Key(t.url, "").read("htp://user:hunter2@example.org/", "mirror", findings)
    assert findings.errors and "hunter2" not in findings.errors[0]


def test_a_bare_role_gets_a_warning():
    warnings = loader.build({"kubernetes": {"pool": None}}).findings.warnings
    assert "kubernetes:pool: is empty, so this node lacks the role; set enabled: true" in warnings

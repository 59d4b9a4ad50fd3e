"""What errors and warnings about the pillar say, and what they leave out."""

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Findings, Key
from _k8s_formula.validation import loader


def test_a_refused_address_does_not_show_its_password():
    findings = Findings()
    Key(t.url, "").read("htp://user:hunter2@example.org/", "mirror", findings)
    assert findings.errors and "hunter2" not in findings.errors[0]


def test_a_bare_role_gets_a_warning():
    warnings = loader.build({"kubernetes": {"pool": None}}).findings.warnings
    assert "kubernetes:pool: is empty, so this node lacks the role; set enabled: true" in warnings

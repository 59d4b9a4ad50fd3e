"""When a certificate on disk has to be issued again."""

from _k8s_formula.core.parts import Certificate
from _k8s_formula.credentials import pki


def test_a_damaged_ca_file_that_a_run_would_mend_is_no_reason_to_issue_a_certificate(tmp_path):
    for suffix, text in zip(("crt", "key"), pki.new_ca("kubernetes"), strict=True):
        (tmp_path / f"ca.{suffix}").write_text(text)
    wanted = Certificate(f"{tmp_path}/admin", f"{tmp_path}/ca", "admin")
    pki.issue(wanted)

    ca = (tmp_path / "ca.crt").read_text()
    (tmp_path / "ca.crt").write_text("")
    assert pki.fault(wanted, ca) is None
    assert pki.fault(wanted._replace(name="another"), ca) == "its subject changed"
    assert pki.fault(wanted, pki.new_ca("kubernetes")[0]) == "another CA issued it"

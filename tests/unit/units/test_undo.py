"""Which files may go back to a unit's last working copy."""

import pytest

from _k8s_formula.core.parts import Certificate, File, Part
from _k8s_formula.units import undo, working


def kept(unit):
    working.keep(unit)
    return working.files(unit.name)


def test_a_unit_that_has_never_worked_cannot_go_back(machine):
    assert "no record of files" in undo.obstacle(machine.add("kubelet"), {})


def test_etcd_may_go_back_across_a_minor_release_only_while_the_old_program_still_runs(machine):
    copy = kept(unit := machine.add("etcd", release="v3.5.21"))
    machine.install("etcd", "v3.6.1")
    assert undo.obstacle(unit, copy) is None
    machine.processes.clear()
    assert "format of 3.6, which 3.5 cannot read" in undo.obstacle(unit, copy)


def test_the_encryption_keys_and_issued_certificates_stay_unless_they_are_gone(machine, tmp_path):
    keys, issued, lost = (tmp_path / name for name in ("encryption.yaml", "a.crt", "b.crt"))
    for file in (keys, issued, lost):
        file.write_text("old")
    copy = kept(unit := machine.add("kube-apiserver", keys, issued, lost))
    for file in (keys, issued, machine.flags(unit.name)):
        file.write_text("new")
    lost.unlink()
    certificates = [Certificate(f"{tmp_path}/{name}", "ca", name) for name in "ab"]
    part = Part(files=[File(str(machine.flags(unit.name)))], certificates=certificates)
    undo.put_back(unit, copy, [part], is_culprit=True)
    assert machine.on_disk(unit.name)[1:] == ["good", "new", "new", "old"]


@pytest.mark.parametrize("is_culprit", [True, False])
def test_a_users_file_goes_back_only_if_its_unit_failed_and_the_edit_is_kept(machine, tmp_path, is_culprit):
    (policy := tmp_path / "policy").write_text("old")
    copy = kept(unit := machine.add("kube-apiserver", policy, named=[str(policy)]))
    policy.write_text("edited")
    undone = undo.put_back(unit, copy, [], is_culprit=is_culprit)
    if is_culprit:
        aside = tmp_path / f"state/undone{policy}"
        assert undone.notes == [f"The version of {policy} that failed is kept as {aside}."]
        assert (policy.read_text(), aside.read_text()) == ("old", "edited")
    else:
        assert (undone, policy.read_text()) == (([], []), "edited")


@pytest.mark.parametrize(("flags", "certificate"), [("typo", "renewed"), ("good", "old")])
def test_another_formulas_certificate_goes_back_only_if_nothing_else_changed(
    machine, tmp_path, flags, certificate
):
    (file := tmp_path / "server.crt").write_text("old")
    copy = kept(unit := machine.add("kubelet", file))
    file.write_text("renewed")
    machine.flags("kubelet").write_text(flags)
    undo.put_back(unit, copy, [Part(files=[File(str(machine.flags("kubelet")))])], is_culprit=True)
    assert machine.on_disk("kubelet")[1:] == ["good", certificate]


def test_a_copy_with_one_altered_character_counts_as_missing(machine, tmp_path):
    assert kept(machine.add("kubelet"))
    file = tmp_path / "state/working/kubelet.json"
    file.write_text(file.read_text().replace("Z29vZA==", "Z29vZQ=="))
    assert (working.files("kubelet"), working.started_with("kubelet")) == ({}, None)


def test_a_program_that_cannot_be_put_back_is_named(machine, tmp_path):
    copy = kept(unit := machine.add("kubelet"))
    (tmp_path / "kubelet").write_text("damaged in place")
    note = f"The earlier {tmp_path}/kubelet no longer exists, so it was not put back."
    assert undo.put_back(unit, copy, [], is_culprit=True) == ([], [note])

"""The copy of the files with which a unit last worked."""

import os

import pytest

from _k8s_formula.units import systemd, working
from tests.unit.units.fake_machine import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path, monkeypatch)
    unit = machine.add("daemon", release="v1")
    machine.flags("daemon").chmod(0o640)
    working.keep(unit)
    return machine


def put_back():
    copy = working.files("daemon")
    return [os.path.basename(path) for path in working.put_back(copy, working.changed(copy))]


@pytest.mark.parametrize(
    "harm", [lambda file: file.write_text("typo"), lambda file: file.chmod(0o666), os.unlink]
)
def test_a_file_gets_its_contents_and_its_mode_back(machine, harm):
    harm(flags := machine.flags("daemon"))
    assert put_back() == ["daemon.flags"]
    assert (flags.read_text(), flags.stat().st_mode & 0o777) == ("good", 0o640)
    assert put_back() == []


@pytest.mark.parametrize("release", ["v2", "v1"])
def test_a_program_comes_back_after_a_download_to_another_path_or_to_the_same(machine, tmp_path, release):
    machine.install("daemon", release, "another build")
    assert put_back() == ["daemon"]
    assert (tmp_path / "daemon").readlink() == tmp_path / "releases/daemon-v1/daemon"
    assert (tmp_path / "daemon").read_text() == "v1"


def test_a_program_that_was_damaged_in_place_is_not_put_back(machine, tmp_path):
    (tmp_path / "daemon").write_text("damaged")
    machine.install("daemon", "v2")
    assert put_back() == []
    assert (tmp_path / "daemon").read_text() == "v2"


def test_files_that_the_unit_has_not_read_are_not_kept(machine):
    machine.flags("daemon").write_text("typo")
    working.keep(machine.units["daemon"])
    put_back()
    assert machine.flags("daemon").read_text() == "good"


def test_only_its_owner_can_read_a_copy(machine, tmp_path):
    assert (tmp_path / "state/working/daemon.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("damage", [b"", b'{"started": {', b"\xff\0", b'{"started": {}, "files": []}'])
def test_a_damaged_copy_counts_as_none_until_it_is_made_again(machine, tmp_path, damage):
    unit = machine.units["daemon"]
    (tmp_path / "state/working/daemon.json").write_bytes(damage)
    assert (working.files("daemon"), working.started_with("daemon")) == ({}, None)
    working.keep(unit)
    assert list(working.files("daemon")) == unit.reads
    assert working.started_with("daemon") == systemd.recorded(unit)


def test_one_change_has_the_same_digest_on_nodes_whose_other_lines_and_download_times_differ(machine):
    def digest(address, flag, release="v2"):
        (own := machine.folder / "own").write_text(f"--address=192.0.2.{address}\n--v=1")
        working.keep(unit := machine.add("daemon", own, release="v1"))
        own.write_text(f"--address=192.0.2.{address}\n{flag}")
        os.utime(machine.install("daemon", release), (address, address))
        return working.digest_of_change(unit)

    assert digest(1, "--v=2") == digest(2, "--v=2")
    assert len({digest(1, "--v=2"), digest(1, "--v=3"), digest(1, "--v=2", "v3")}) == 3

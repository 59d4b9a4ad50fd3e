"""What the copies of snapshots make of rclone's answers."""

import os

import pytest

from _k8s_formula.etcd import copies


@pytest.fixture
def place_with(tmp_path, monkeypatch):
    """Return an empty place, and install an rclone whose command obscure prints the given text."""

    def install(obscured):
        (tmp_path / "rclone").write_text(f'#!/bin/sh\n[ "$1" != obscure ] || echo {obscured}\n')
        (tmp_path / "rclone").chmod(0o755)
        monkeypatch.setattr(os, "defpath", str(tmp_path))
        return copies.Place({"type": "local"}, "bucket", "ab", 2, "ctl01", {}, str(tmp_path / "metrics"))

    return install


def test_an_rclone_that_takes_the_hyphen_for_the_password_is_refused(place_with, tmp_path):
    with pytest.raises(copies.CopyError, match=r"install rclone 1\.53"):
        copies.send(place_with("x" * 23), str(tmp_path))
    assert "1.53" in copies.last_outcome(str(tmp_path))["error"]

"""A file keeps its last newline, but is not written again only to get one."""

import pytest

from _k8s_formula.base import units
from _k8s_formula.core.parts import File
from _k8s_formula.host.facts import Facts


@pytest.mark.parametrize(
    ("name", "on_disk", "wanted", "newline"),
    [
        ("kubelet", None, "a\n", True),
        ("kubelet", "a\n", "a\n", True),
        ("kubelet", "a", "a\n", False),
        ("kubelet", "a", "b\n", True),
        ("kubelet", None, "a", False),
        ("haproxy.cfg", "a", "a\n", True),
    ],
)
def test_the_last_newline(tmp_path, name, on_disk, wanted, newline):
    if on_disk:
        (tmp_path / name).write_text(on_disk)
    assert units.ends_with_newline(File(str(tmp_path / name), wanted), Facts(on_disk=True)) is newline

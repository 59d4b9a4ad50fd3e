"""The kubernetes_version grain understands what the real programs print."""

import pytest

from lab.artifacts import binaries
from tests.support.grains import version_grain


@pytest.mark.parametrize(("name", "version"), [("kubelet", "1.34.3"), ("hyperkube", "1.15.4")])
def test_a_real_binary_from_elsewhere_is_asked(tmp_path, name, version):
    (tmp_path / name).symlink_to(binaries("kubernetes", version) / name)
    assert version_grain(tmp_path).kubernetes_version() == {"kubernetes_version": f"v{version}"}

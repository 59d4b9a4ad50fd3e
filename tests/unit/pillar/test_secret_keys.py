"""The keys that are declared secret."""

import json

from _k8s_formula.addons import catalog
from tests.support import markers
from tests.support.nodes import build


def test_the_masked_settings_show_no_secret():
    node = build("master", markers.planted("MARKER"))
    assert node.findings.errors == []
    assert "MARKER" in json.dumps(node.settings)
    assert "MARKER" not in json.dumps(catalog.PILLAR.masked(node.settings))

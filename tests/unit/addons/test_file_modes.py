"""The file modes in addons:custom:objects, as Salt reads them from a pillar."""

import pytest
import salt.utils.yaml

from tests.support.addons import node, objects

POD = """
apiVersion: v1
kind: Pod
metadata: {name: a, annotations: {defaultMode: '0400'}}
spec:
  volumes:
    - secret: {defaultMode: MODE}
    - projected: {sources: [{configMap: {items: [{mode: MODE}]}}]}
"""


def master(mode):
    return node({"custom": {"a": {"objects": [salt.utils.yaml.safe_load(POD.replace("MODE", mode))]}}})


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("'0400'", 256),
        ("0o400", 256),
        ("'0620'", 400),
        ("256", 256),
        ("420", 420),
        ("504", 504),
        ("511", 511),
    ],
)
def test_a_mode_is_a_number_or_octal_text(written, number):
    (pod,) = objects(master(written), "custom-a")
    assert pod == salt.utils.yaml.safe_load(POD.replace("MODE", str(number)))
    assert master(written).findings.errors == []


@pytest.mark.parametrize("written", ["0400", "0440", "0444", "0500", "0555", "0600", "0644", "0755"])
def test_a_mode_that_lost_its_zero_is_refused(written):
    first, second = master(written).findings.errors
    assert first.startswith("kubernetes:common:addons:custom:a:objects:0:spec:volumes:0:secret:defaultMode: ")
    assert second.endswith(f"as '{written}', or as {int(written, 8)}")

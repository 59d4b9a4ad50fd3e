"""How objects are compared and masked."""

import json

import pytest

from _k8s_formula.api import object_data


def test_masking_leaves_the_original():
    secret = {"kind": "Secret", "data": {"a": "marker"}, "stringData": {"b": "marker"}}
    secret["metadata"] = {"annotations": {object_data.LAST_APPLIED: "marker"}}
    assert "marker" not in json.dumps(object_data.masked(secret))
    assert secret["data"] == {"a": "marker"}


@pytest.mark.parametrize(
    ("wanted", "live", "holds"),
    [
        ({"limits": {"cpu": 0.5, "memory": "1024Mi"}}, {"limits": {"cpu": "500m", "memory": "1Gi"}}, True),
        ({"limits": {"cpu": 1}}, {"limits": {"cpu": "2"}}, False),
        ({"data": {"a": "1k"}}, {"data": {"a": "1000"}}, False),
        ({"hostNetwork": False, "args": [], "value": ""}, {}, True),
        ({"automountServiceAccountToken": False}, {}, False),
        ({"args": ["a"]}, {"args": ["a", "b"]}, False),
        # An empty value that is data, or an empty map that is a switch, is not the same as none.
        ({"labels": {"a": ""}}, {"labels": {}}, False),
        ({"data": {"a": ""}}, {}, False),
        ({"from": [{"podSelector": {}}]}, {"from": [{}]}, False),
    ],
)
def test_a_declaration_holds_only_if_the_live_object_means_the_same(wanted, live, holds):
    assert object_data.holds(wanted, live) is holds

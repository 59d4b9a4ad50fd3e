"""The pillar's flags and configuration fields reach each program as that program reads them."""

import pytest

from _k8s_formula.components import plan
from tests.support.nodes import FILES, at, build

API, KUBELET = "master:apiserver:daemon_opts", "master:kubelet:daemon_opts"


def unit_files(part, overrides):
    node = build("master", overrides)
    assert node.findings.errors == []
    return "".join(file.contents for file in plan.part(node, FILES, part).files)


@pytest.mark.parametrize(
    "claims", [["team=ops", "site=a,b"], {"team": "ops", "site": "a,b"}, [{"team": "ops"}, "site=a,b"]]
)
def test_each_required_claim_is_a_flag_of_its_own(claims):
    text = unit_files("apiserver", at(f"{API}:oidc-required-claim", claims))
    assert " --oidc-required-claim=team=ops \\\n --oidc-required-claim=site=a,b \\\n" in text


def test_a_map_of_thresholds_has_the_sign_that_the_kubelet_expects():
    text = unit_files("kubelet", at(f"{KUBELET}:eviction-hard", {"memory.available": "1Gi"}))
    assert "--eviction-hard=memory.available<1Gi " in text


def test_a_wildcard_is_a_name_of_the_api_servers_certificate():
    node = build("master", at("master:apiserver:alt_names", ["*.API.example.org"]))
    assert any("*.api.example.org" in item.hosts for item in plan.part(node, FILES, "trust").certificates)
    for name in ("*", "a.*.example.org", "*a.example.org"):
        assert build("master", at("master:apiserver:alt_names", [name])).findings.errors

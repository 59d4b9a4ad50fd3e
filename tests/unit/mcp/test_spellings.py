import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from _k8s_formula.mcp import spellings
from _k8s_formula.pillar.declarations import Findings


def nested(flat):
    tree = {}
    for key, value in flat.items():
        *parents, last = key.split(":")
        branch = tree
        for name in parents:
            branch = branch.setdefault(name, {})
        branch[last] = value
    return tree


def rewritten(flat):
    findings, tree = Findings(), nested(flat)
    before = copy.deepcopy(tree)
    result = spellings.rewrite(tree, findings)
    assert tree == before
    return result, findings


OUTPUT = "common:addons:fluentd:aggregator:config:output"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("common:addons:dns:autoscaler", "common:addons:dns:autoscaler:enabled"),
        (f"{OUTPUT}:es", f"{OUTPUT}:elasticsearch"),
        ("common:cloudprovider:params:floating_network_id", "common:cloudprovider:params:floating_net_id"),
        *(
            (f"{role}:network:{old}", f"{role}:network:{new}")
            for role in ("master", "pool")
            for old, new in {
                "etcd": "calico:etcd",
                "prometheus": "calico:prometheus",
                "image": "calico:image",
                "mtu": "calico:mtu",
                "calicoctl:image": "calico:calicoctl_image",
                "cni:image": "calico:cni_image",
                "config": "opencontrail:config",
                "public_ip_range": "opencontrail:public_ip_range",
                "public_network": "opencontrail:public_network",
                "contrail_cni:image": "opencontrail:cni_image",
                "opencontrail:address": "opencontrail:config:api:host",
            }.items()
        ),
    ],
)
def test_an_older_key_moves_with_a_warning_that_names_the_new_one(old, new):
    tree, findings = rewritten({old: "value"})
    assert tree == nested({new: "value"})
    assert findings.warnings == [f"kubernetes:{old}: is an older spelling of kubernetes:{new}"]


@pytest.mark.parametrize(
    "old",
    [
        "common:addons:virtlet:hosts",
        "common:addons:fluentd:logger",
        "common:addons:calico_policy:namespace",
        "common:network:engine",
        "common:network:mtu",
        "common:cloudprovider:params:region_name",
        "master:network:enabled",
        "pool:allow_privileged",
        "pool:network:hash",
    ],
)
def test_a_key_without_successor_goes_with_a_warning_and_silently_when_unset(old):
    tree, findings = rewritten({old: ["value"]})
    assert tree == {old.partition(":")[0]: {}}
    assert findings.warnings[0].startswith(f"kubernetes:{old}: has no effect")
    assert rewritten({old: None})[0] == tree
    assert not rewritten({old: ""})[1].warnings


def test_common_addons_win_over_the_masters_key_by_key():
    tree, findings = rewritten(
        {
            "master:addons:dns": {"domain": "cluster.local", "replicas": 2, "autoscaler": True},
            "common:addons:dns:domain": "site.local",
        }
    )
    dns = {"domain": "site.local", "replicas": 2, "autoscaler": {"enabled": True}}
    assert tree == {"master": {}, "common": {"addons": {"dns": dns}}}
    assert any(line.startswith("kubernetes:master:addons:dns:domain: has no") for line in findings.warnings)


@pytest.mark.parametrize(
    ("network", "enabled"),
    [
        ({"Engine": " Calico"}, {"calico"}),
        ({"engine": "calico", "calico": {"enabled": False}, "flannel": None}, {"calico"}),
        ({"engine": "none", "opencontrail": {"enabled": True}}, {"opencontrail"}),
        ({"engine": "calico", "calico": {"enabled": False}, "flannel": {"enabled": "yes"}}, {"flannel"}),
    ],
)
def test_the_engine_beats_a_class_default_but_not_a_newer_choice(network, enabled):
    tree, findings = rewritten({"pool:network": network})
    assert {name for name, item in tree["pool"]["network"].items() if item and item["enabled"]} == enabled
    assert len(findings.warnings) == 1


def test_an_unknown_engine_is_an_error():
    assert "network:engine: must be one of" in rewritten({"pool:network:engine": "weave"})[1].errors[0]


@pytest.mark.parametrize(
    ("engine", "key"),
    [
        ("calico", "pod_addresses"),
        ("flannel", "flannel:private_ip_range"),
        ("opencontrail", "opencontrail:private_ip_range"),
    ],
)
def test_the_private_range_is_that_of_the_chosen_engine(engine, key):
    tree, _ = rewritten({"master:network": {"engine": engine, "private_ip_range": "10.1.0.0/16"}})
    assert tree["master"]["network"] == nested({f"{engine}:enabled": True, key: "10.1.0.0/16"})


@pytest.mark.parametrize(("old", "new"), [("True", False), (False, True)])
def test_calico_policy_is_on_if_either_switch_is_and_makes_no_master(old, new):
    tree, _ = rewritten(
        {
            "common:addons:calico_policy": {"enabled": old, "image": "controllers:1"},
            "pool:network:calico:policy:enabled": new,
        }
    )
    calico = {"policy": {"enabled": True}, "kube_controllers_image": "controllers:1"}
    assert tree == {"common": {}, "pool": {"network": {"calico": calico}}}


def test_branches_without_older_keys_are_not_copied():
    tree = {"control": {"role": {}}, "pool": {"network": {"mtu": 1400}, "kubelet": {"address": "::"}}}
    result = spellings.rewrite(tree, Findings())
    assert result["control"] is tree["control"]
    assert result["pool"]["kubelet"] is tree["pool"]["kubelet"]


KEYS = sorted(
    {
        ":".join(key.format(role="master").split(":")[:length])
        for row in spellings.TABLE
        for key in (row.old, row.new)
        for length in range(1, 8)
        if " " not in key
    }
)


@given(
    st.dictionaries(st.sampled_from(KEYS), st.sampled_from([None, "", "calico", 1, True, [1], {}, {1: 2}]))
)
def test_no_shape_crashes_or_changes_the_pillar_or_its_roles(flat):
    leaves = {key: value for key, value in flat.items() if not any(k.startswith(f"{key}:") for k in flat)}
    tree, _ = rewritten(leaves)
    assert (tree.get("master") is None) == (nested(leaves).get("master") is None)


def test_one_warning_counts_the_older_keys():
    network = {"engine": "calico", "image": "a:1", "mtu": 1400, "cni": {"image": "b:1"}}
    flat = {"master:network": network, "pool:network": network}
    (warning,) = rewritten(flat)[1].warnings
    assert warning.startswith("kubernetes: has 8 keys in an older spelling: master:network:engine (now ")
    assert warning.endswith(" and 5 more, which k8s_config.show lists")
    older = spellings.older_keys(nested(flat))
    assert (len(older), older["kubernetes:pool:network:mtu"]) == (8, "kubernetes:pool:network:calico:mtu")

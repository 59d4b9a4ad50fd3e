"""A model without the service classes, on real Salt, which hands over other formulas' pillars its own way."""

from tests.support.mcp_model import flattened, model


def test_a_flattened_model_is_shown_and_migrated(minion, salt):
    pillar = flattened(model(changes={"master:etcd": None, "pool:network:mtu": 1400}))
    pillar["etcd"] = {"server": {"members": [{"host": "203.0.113.1", "port": 4001}]}}
    node = minion(pillar, salt)
    node.sync()

    shown = node.call("k8s_config.show").value
    assert shown["node"]["trust"] == "mcp"
    assert shown["master"]["etcd"]["members"] == [{"host": "203.0.113.1", "name": None, "port": 4001}]
    assert shown["node"]["older_keys"] == {
        "kubernetes:pool:network:mtu": "kubernetes:pool:network:calico:mtu"
    }

    overrides = node.call("k8s_config.migrate", "version=1.12.3").value["kubernetes"]
    assert overrides == {"_support": {}, "common": {"version": "1.12.3", "hyperkube": {"image": ""}}}

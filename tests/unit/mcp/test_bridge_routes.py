"""In an MCP model, the node agent reads the routes with the certificate that MCP issues to kube-proxy."""

import json

import pytest

from tests.support.mcp_model import files_of, model, parts_of


@pytest.mark.parametrize("network", ["bridge", "calico"])
def test_the_routes_are_published_and_readable_only_on_the_bridge_network(network):
    changes = {
        f"{role}:network:{name}:enabled": name == network
        for role in ("master", "pool")
        for name in ("bridge", "calico")
    }
    pillar = model(changes=changes)
    objects = parts_of(pillar)["access"].objects[0].present
    readers = [item["subjects"][0]["name"] for item in objects if "read-routes" in str(item.get("roleRef"))]
    config = json.loads(files_of(pillar)["/etc/kubernetes/addon-manager.json"])
    assert (readers, config.get("routes")) == (
        (["system:kube-proxy"], True) if network == "bridge" else ([], None)
    )

"""The warning about Virtlet in a cluster without a worker."""

from types import SimpleNamespace

import pytest

from _k8s_formula.credentials import api_servers
from _k8s_formula.validation import workers
from tests.support.mcp_model import model, node_of

VIRTLET = {"common:addons:virtlet:enabled": True}
ALONE = {"master:etcd:members": [{"host": "192.0.2.11"}]}


@pytest.mark.parametrize(
    ("role", "changes", "warned"),
    [
        ("master", VIRTLET | ALONE, True),
        ("master", VIRTLET | {"master:unschedulable": False}, True),
        ("master", VIRTLET, False),
        ("master", ALONE, False),
        ("pool", VIRTLET, False),
    ],
)
def test_from_the_pillar(role, changes, warned):
    assert (workers.NO_WORKER in node_of(model(role, changes)).findings.warnings) == warned


@pytest.mark.parametrize("changes", [VIRTLET, VIRTLET | ALONE])
@pytest.mark.parametrize(("unlabelled", "count"), [([], 1), (["node1"], 1), (["node1", "cmp01"], 0)])
def test_the_clusters_answer_decides(monkeypatch, changes, unlabelled, count):
    client = SimpleNamespace(list=lambda path, **query: [{"metadata": {"name": name}} for name in unlabelled])
    monkeypatch.setattr(api_servers, "listening", lambda node: [client])
    node = node_of(model(changes=changes))
    workers.check_live(node)
    assert node.findings.warnings.count(workers.NO_WORKER) == count

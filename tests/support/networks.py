"""Nodes with a pod network, and stand-ins for the publishers' manifests."""

import hashlib

import yaml

import k8s_addons
from _k8s_formula.addons import directory
from _k8s_formula.addons.networks import pod_networks
from _k8s_formula.core import formats
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader
from tests.support.nodes import FILES, build
from tests.support.paths import CHECKOUT, PILLARS

ON = {"enabled": True}
ETCD = {"members": [{"host": "192.0.2.11"}, {"host": "fd00::12", "port": 4001}], "ssl": ON}


def manifest(name):
    path = f"tests/support/manifests/{name}.yaml"
    return {
        "manifest": {
            "source": f"salt://{path}",
            "hash": hashlib.sha256((CHECKOUT / path).read_bytes()).hexdigest(),
        }
    }


def with_network(network, role="master", **common):
    return build(role, {"common": common, role: {"network": network}})


def from_pillar(name, overrides=None):
    pillar = yaml.safe_load((PILLARS / f"{name}.sls").read_text())
    return loader.build(formats.merged(pillar, {"kubernetes": overrides or {}}), Facts())


def files_of(node):
    assert node.findings.errors == []
    return {file.path: file.contents for file in pod_networks.part(node, FILES).files}


def objects_of(node):
    """The networks' API objects. For a pinned manifest, point published.CACHE elsewhere first."""
    assert node.findings.errors == []
    node.facts = node.facts._replace(on_disk=True)
    rows = pod_networks.ADDONS
    return [
        item for row in rows for item in directory.objects_of(node, FILES, k8s_addons.placement_of, row.name)
    ]

"""A small MCP model in which no two addresses or ports are alike, so that a mix-up shows."""

import copy

import yaml

from _k8s_formula.components import plan
from _k8s_formula.core import formats
from _k8s_formula.host.facts import Facts
from _k8s_formula.mcp.recognition import MARKS
from _k8s_formula.validation import loader
from tests.support.nodes import FILES, at

_WORKER = yaml.safe_load("""
kubernetes:
  _support: {}
  common:
    hyperkube: {image: 'example.org/hyperkube:v1.11.2-1', pause_image: 'example.org/pause:3.1'}
    addons:
      dns: {enabled: true, server: 10.99.0.53, domain: pods_site.test}
  pool:
    enabled: true
    ca: site
    host: {name: node1}
    address: 198.51.100.21
    kubelet: {address: 192.0.2.21}
    apiserver: {host: 192.0.2.9, secure_port: 8443}
    network:
      calico:
        enabled: true
        image: example.org/calico/node:v3.1.3
        etcd: {members: [{host: 203.0.113.7, port: 4002}], ssl: {enabled: true}}
""")
_MASTER = yaml.safe_load("""
kubernetes:
  master:
    enabled: true
    ca: site
    host: {name: node1}
    service_addresses: 10.99.0.0/16
    kubelet: {address: 192.0.2.22}
    apiserver: {address: 192.0.2.11, secure_port: 7443, insecure_port: 8081}
    etcd: {members: [{host: 203.0.113.1}, {host: 203.0.113.2, port: 4003}, {host: 203.0.113.3}]}
    network: {calico: {enabled: true}}
""")


def model(role="master", changes=None):
    """Return the pillar of a master or a worker. The keys of `changes` are below kubernetes."""
    pillar = copy.deepcopy(formats.merged(_WORKER, _MASTER) if role == "master" else _WORKER)
    for key, value in (changes or {}).items():
        pillar = formats.merged(pillar, at(f"kubernetes:{key}", value))
    return pillar


def flattened(pillar):
    """Return the pillar without the key that MCP's service classes set."""
    return pillar | {"kubernetes": {k: v for k, v in pillar["kubernetes"].items() if k != "_support"}}


def node_of(pillar, facts=None):
    return loader.build(pillar, facts or Facts(minion_id="node1.example.test"))


def parts_of(pillar):
    node = node_of(pillar)
    assert node.findings.errors == []
    return plan.summary(node, FILES)


def files_of(pillar):
    return {file.path: file.contents for part in parts_of(pillar).values() for file in part.files}


def _pillar(base, changes):
    for key, value in changes.items():
        base = formats.merged(base, at(key, value))
    return base


_BARE = {
    "kubernetes": {
        "common": {"version": "1.13.6"},
        "master": {"apiserver": {"address": "192.0.2.11"}, "etcd": {"members": [{"host": "192.0.2.11"}]}},
    }
}
_MARKED = _pillar(_BARE, {"kubernetes:common:hyperkube:image": "example.org/hyperkube:v1.13.6"})
_LISTED = {"kubernetes:common:masters": {"node1": "192.0.2.11"}}
# Pillars without _support. Those whose names start with mcp are MCP models.
PILLARS_BY_KIND = {
    **{f"mcp-{key}": _pillar(_BARE, {key: {"a": "b"} if key.endswith("addons") else "a"}) for key in MARKS},
    "mcp-etcd-port": _pillar(_BARE, {"etcd:server:members": [{"host": "192.0.2.11", "port": "4001"}]}),
    "mcp-docker": _pillar(_BARE, {"docker:host:enabled": True}),
    "mcp-trust": _pillar(_BARE, {"kubernetes:common:trust": "mcp"}),
    "mcp-trust-masters-and-mark": _pillar(_MARKED, {"kubernetes:common:trust": "mcp", **_LISTED}),
    "mcp-worker": flattened(_WORKER),
    "plain-without-marks": _BARE,
    "plain-etcd-port": _pillar(_BARE, {"etcd:server:members": [{"host": "192.0.2.11", "port": 2379}]}),
    "plain-docker": _pillar(_BARE, {"docker:host:enabled": True, "kubernetes:common:version": "1.34.3"}),
    "plain-trust": _pillar(_MARKED, {"kubernetes:common:trust": "own"}),
    "plain-masters": _pillar(_MARKED, _LISTED),
    "plain-bundle": _pillar(_MARKED, {"kubernetes:secrets:cluster:format": "1"}),
    "plain-own-etcd": _pillar(_MARKED, {"kubernetes:master:etcd:members": None}),
}

"""Nodes and pillars for the tests of addons."""

import functools
import hashlib
import json
from unittest import mock

import k8s_addons
from _k8s_formula.addons import catalog, directory
from _k8s_formula.credentials import pki
from _k8s_formula.host.facts import Facts
from _k8s_formula.validation import loader
from tests.support.paths import CHECKOUT
from tools import local_files

FILES = local_files.from_tree(CHECKOUT)
SECRET = 'a "secret" \\ $(HOME) {{ 7 * 7 }}: #é'
# A single master creates its own secrets, and an RSA key takes longer than all the rest of a test.
_signing_key = functools.cache(pki.new_signing_key)


def build(tree, name="ctl01"):
    with mock.patch.object(pki, "new_signing_key", _signing_key):
        return loader.build({"kubernetes": tree}, Facts(minion_id=name))


def warned(built, *words):
    return any(all(word in line for word in words) for line in built.findings.warnings)


def corefile(built):
    return one(objects(built, "coredns"), "ConfigMap")["data"]["Corefile"]


def node(addons=None, version="1.34.3", *, role="master", mcp=False, common=None, own=None, facts=None):
    name = "ctl01" if role == "master" else "cmp01"
    tree = {
        "common": {
            "version": version,
            "masters": {"ctl01": "192.0.2.10"},
            "addons": addons,
            **(common or {}),
        },
        role: {"enabled": True, **(own or {})},
    }
    if mcp:
        tree["_support"] = {}
        tree["common"].setdefault("trust", "own")
    built = build(tree, name)
    built.facts = built.facts._replace(**(facts or {}))
    return built


def objects(built, addon=None):
    assert built.findings.errors == []
    return directory.objects_of(built, FILES, k8s_addons.placement_of, addon)


def one(found, kind, name=None):
    (item,) = [each for each in found if each["kind"] == kind and name in (None, each["metadata"]["name"])]
    return item


def pod(built, addon, kind="Deployment", name=None):
    return one(objects(built, addon), kind, name)["spec"]["template"]["spec"]


def digest(content):
    return "sha256=" + hashlib.sha256(content.encode()).hexdigest()


def operator_manifest(namespace, name, image, kinds):
    """Shaped like a publisher's manifest: a namespace, an operator, and its (group, version, Kind)s."""
    labels = {"app": name}
    container = {"name": name, "image": image, "env": [{"name": "VIRT_OPERATOR_IMAGE", "value": image}]}
    found = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}},
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": f"{name}-views"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        },
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": namespace},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            },
        },
    ]
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for group, version, kind in kinds:
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        metadata = {"name": f"{kind.lower()}s.{group}"}
        found.append(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": metadata,
                "spec": spec,
            }
        )
    return "\n---\n".join(map(json.dumps, found))


METALLB = operator_manifest(
    "metallb-system",
    "controller",
    "example.test/metallb/controller:v0.16.1",
    [
        ("metallb.io", "v1beta1", "IPAddressPool"),
        ("metallb.io", "v1beta1", "L2Advertisement"),
        ("metallb.io", "v1beta1", "BGPAdvertisement"),
        ("metallb.io", "v1beta2", "BGPPeer"),
    ],
)
KUBEVIRT = operator_manifest(
    "kubevirt",
    "virt-operator",
    "example.test/kubevirt/virt-operator:v1.9.0",
    [("kubevirt.io", "v1", "KubeVirt")],
)


def everything(version, folder, **changes):
    """A master with every addon on. The publishers' manifests are ours, written to `folder`."""
    pins = {}
    for name, content in (("metallb", METALLB), ("kubevirt", KUBEVIRT)):
        (folder / f"{name}.yaml").write_text(content)
        pins[name] = {"source": f"file://{folder}/{name}.yaml", "hash": digest(content)}
    today = int(version.split(".")[1]) >= 22
    on = {"enabled": True}
    default = node()
    optional = [addon for addon in catalog.ADDONS if not addon.enabled(default)]
    addons = {
        # An addon that needs no further setting does not have to be listed below.
        **{addon.name: on for addon in optional if f"common:addons:{addon.name}" in addon.keys},
        "dns": {"autoscaler": on},
        "externaldns": {**on, "domain": "apps.example.test"},
        "dashboard": {**on, "public_ip": "192.0.2.80"},
        "helm": {**on, "tiller_image": "example.test/tiller:v2.12.2"},
        "netchecker": {**on, "agent_probeurls": "http://a.example.test;http://b.example.test"},
        "virtlet": {**on, "use_apparmor": True},
        "metrics-server": on,
        "traefik": {**on, "gateway_api": False},  # That needs the publisher's definitions.
        "metallb": {
            **on,
            "addresses": ["192.0.2.100-192.0.2.120", "198.51.100.0/28"],
            "protocol": "bgp",
            "peers": [{"peer-address": "192.0.2.1"}],
            "manifest": pins["metallb"] if today else None,
        },
        "kubevirt": {"enabled": today, "manifest": pins["kubevirt"], "emulation": True},
        "ingress-nginx": {
            **on,
            "defaultbackend_image": "example.test/backend:1.5",
            "tcp_data": {3306: "db/mysql:3306"},
            "udp_data": {"53": "kube-system/coredns:53"},
        },
        "storageclass": {
            "ebs": {"provisioner": "aws-ebs", "default": True, "zones": "a,b"},
            "ceph": {"provisioner": "rbd", "monitors": "192.0.2.5:6789", "user_key": SECRET},
            "other": {"provisioner": "csi.example.test", "parameters": {"replicas": 3, "thin": True}},
            "share": {
                "provisioner": "nfs",
                "spec": {"capacity": {"storage": "10Gi"}, "nfs": {"server": "192.0.2.6", "path": "/srv"}},
            },
        },
        **changes,
    }
    params = {"auth_url": "https://keystone.example.test/v3", "username": "k8s", "password": SECRET}
    common = {"monitoring": {"backend": "prometheus"}, "cloudprovider": {**on, "params": params}}
    storage = {"engine": "glusterfs", "members": [{"host": "192.0.2.8"}, {"host": "192.0.2.7"}]}
    return node(addons, version, common=common, own={"storage": storage})

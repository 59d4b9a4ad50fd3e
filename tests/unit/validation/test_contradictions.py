"""A value that is still encrypted, or a setting of a program that contradicts the formula's, is refused."""

import pytest
import yaml

from _k8s_formula.components import kubelet
from _k8s_formula.pillar import ciphertext
from tests.support.nodes import FILES, at, build
from tests.support.running_node import keys

PGP = "-----BEGIN PGP MESSAGE-----\n\nhQEMAw2B674HRhwS\n-----END PGP MESSAGE-----\n"


@pytest.mark.parametrize(
    "text",
    [
        PGP,
        PGP.encode(),
        PGP.replace("\n", "\\n"),
        f"user: shop\npassword: {PGP}",
        "-----BEGIN AGE ENCRYPTED FILE-----\nYWdl\n",
        "ENC[AES256_GCM,data:Tr7o=,iv:1=,tag:2=,type:str]",
        "ENC[PKCS7,MIIBiQ==]",
        "NACL[fqzd]",
        "$ANSIBLE_VAULT;1.1;AES256\n6231",
    ],
)
@pytest.mark.parametrize(
    "key",
    ["control:secret:login:data:word", "master:backup:copy_to:password", "master:apiserver:files:/etc/site"],
)
def test_a_value_that_is_still_encrypted_is_refused_by_key(key, text):
    assert f"kubernetes:{key}: is still encrypted" in "\n".join(
        build("master", at(key, text)).findings.errors
    )


def test_a_text_about_encryption_and_an_object_for_an_operator_pass():
    script = "grep -e '-----BEGIN PGP MESSAGE-----' \"$1\""
    signed = "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n"
    header = {"apiVersion": "v1", "metadata": {"name": "site"}}
    objects = [
        {**header, "kind": "ConfigMap", "data": {"script": script, "signed": signed}},
        {
            **header,
            "kind": "SopsSecret",
            "spec": {"word": "ENC[AES256_GCM,data:Tr7o=]"},
            "sops": {"pgp": [PGP]},
        },
    ]
    assert build("master", at("common:addons:custom:site:objects", objects)).findings.errors == []
    assert list(ciphertext.keys({"text": yaml.safe_dump(objects[1], default_style="")})) == []


@pytest.mark.parametrize(
    ("key", "wrong", "right"),
    [
        ("pool:kubelet:configuration:clusterDNS", ["10.96.0.10"], ["10.96.0.10", "10.254.0.10"]),
        ("pool:kubelet:daemon_opts:cluster-dns", "10.96.0.10", "169.254.20.10"),
        ("pool:kubelet:configuration:clusterDomain", "example.org", "cluster.local."),
        ("pool:kubelet:daemon_opts:cluster-domain", "example.org", "cluster.local"),
        ("pool:kubelet:configuration:registerNode", False, True),
        ("pool:kubelet:daemon_opts:register-node", False, True),
        ("pool:kubelet:configuration:serverTLSBootstrap", False, True),
        ("pool:proxy:configuration:hostnameOverride", "other", "cmp01"),
    ],
)
def test_a_setting_that_contradicts_the_formulas_is_refused(key, wrong, right):
    assert keys(build("pool", at(key, wrong))) == [key]
    assert keys(build("pool", at(key, right))) == []


def test_a_site_with_its_own_dns_chooses_the_address():
    own = {
        **at("common:addons:coredns:enabled", False),
        **at("pool:kubelet:configuration:clusterDNS", "10.96.0.9"),
    }
    assert keys(build("pool", own)) == []


@pytest.mark.parametrize(
    ("key", "address", "host"),
    [
        ("configuration:healthzBindAddress", "192.0.2.101", "192.0.2.101"),
        ("configuration:healthzBindAddress", "0.0.0.0", "127.0.0.1"),
        ("daemon_opts:healthz-bind-address", "2001:db8::1", "[2001:db8::1]"),
    ],
)
def test_the_probe_follows_the_kubelets_health_address(key, address, host):
    (unit,) = kubelet.part(build("pool", at(f"pool:kubelet:{key}", address)), FILES).units
    assert unit.ready == f"http://{host}:10248/healthz"

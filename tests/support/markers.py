"""A marker in every secret setting, and a search for it wherever it must not be."""

import base64
import json
import re

from _k8s_formula.addons import catalog
from _k8s_formula.core import formats
from tests.support.nodes import at

# What makes each secret setting take effect.
IN_USE = {
    "common": {
        "http_proxy": {"no_proxy": "192.168.77.0/24"},
        "registries": {"one": {"username": "user"}},
        "addons": {
            "externaldns": {"enabled": True, "provider": "aws", "domain": "example.org"},
            "storageclass": {
                "one": {"provisioner": "rbd", "monitors": "192.0.2.1", "pool": "kube", "user_id": "kube"}
            },
        },
        "cloudprovider": {"params": {"auth_url": "https://keystone.invalid/v3", "username": "kube"}},
    },
    "master": {
        "backup": {"copy_to": {"path": "/root/copies", "remote": {"type": "local"}}},
        "admin": {"username": "admin"},
        "registry": {"secret": {"one": {"namespace": "kube-public"}}},
    },
    "control": {
        "configmap": {"one": {"create": True}},
        "secret": {"one": {"create": True}},
        "service": {"one": {"create": True, "replicas": 0}},
        "job": {"one": {"create": False}},
    },
    "client": {"helm": {"enabled": False, "charts": {"one": {"chart_name": "one/one"}}}},
}


def planted(marker):
    """The kubernetes branch of a master, with the marker in every key that is declared secret."""
    tree = IN_USE
    for key, declaration in catalog.PILLAR.walk(""):
        # The bundle is searched for as it is, pool: repeats master:, and init containers take no probes.
        if getattr(declaration, "secret", False) and not re.match(
            "secrets:|pool:|.*:init_containers:.*_probe", key
        ):
            tree = _merged(tree, _branch(key.split(":"), _value(key, declaration.kind.__name__, marker)))
    return tree


def _value(key, kind, marker):
    if key.endswith("registry:secret:<name>:key"):
        return base64.b64encode(
            json.dumps({"auths": {"registry.invalid": {"password": marker}}}).encode()
        ).decode()
    if key.endswith("objects:<n>"):
        metadata = {"name": "custom", "namespace": "default"}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"word": marker}}
    if key == "common:containerd:configuration":
        configs = {"registry.invalid": {"auth": {"username": "user", "password": marker}}}
        return {"plugins": {"io.containerd.grpc.v1.cri": {"registry": {"configs": configs}}}}
    if key == "common:http_proxy:url":
        return f"http://user:{marker}@127.0.0.1:9"
    if key.endswith(":repository"):
        return f"https://user:{marker}@charts.invalid"
    return {"word": marker} if kind == "mapping" else f"{marker}-{key.split(':')[-1].strip('<>')}-{len(key)}"


def _branch(path, value):
    if not path:
        return value
    if path[1:] == ["files", "<name>"]:
        return {path[0]: {"files": {f"/etc/kubernetes/site/{path[0]}": value}}}
    below = _branch(path[1:], value)
    required = {
        "container": {"image": "busybox"},
        "init_containers": {"name": "init", "image": "busybox"},
        "variables": {"name": "WORD"},
    }.get(path[0])
    if required:
        item = {**required, **(below[0] if isinstance(below, list) else below["one"])}
        below = [item] if isinstance(below, list) else {"one": item}
    if path[0].endswith("_probe"):
        below = {"type": "exec", **below}
    return [below] if path[0] == "<n>" else at(path[0].replace("<name>", "one"), below)


def _merged(base, extra):
    """Also merges the single items of two lists."""
    if isinstance(base, list) and isinstance(extra, list):
        return [_merged(base[0], extra[0])]
    if not (isinstance(base, dict) and isinstance(extra, dict)):
        return extra
    return {**base, **{name: _merged(base.get(name), value) for name, value in extra.items()}}


def spellings(secret):
    """The text itself, and how it shows inside base64 at each of the three alignments."""
    encoded = [base64.b64encode(b"x" * shift + secret.encode()).decode()[4:-4] for shift in range(3)]
    return [secret, *encoded]


def assert_no_leak(lab, node):
    """Runs a master through dry runs, changes and failures, and searches all that anyone could read."""
    markers = ["MARKERfirst0123456789", "MARKERsecond0123456789"]
    printed = []

    def apply(tree, *options):
        lab.set_pillar(formats.merged(before, {"kubernetes": tree}), node)
        result = lab.run(
            node,
            ["salt-call", "-l", "debug", "--log-file-level=debug", "state.apply", "kubernetes", *options],
        )
        printed.append(result.stdout + result.stderr)
        return result

    # The copies of snapshots need this package, and the planted proxy does not answer.
    lab.offer_packages("rclone")
    lab.run(node, "apt-get update; apt-get install -y rclone", check=True)
    before = lab.record.extra_pillar.get(node, {})
    for marker in markers:
        for options in (["test=True"], []):
            result = apply(planted(marker), *options)
            assert result.ok, re.findall(r"ID: .*\n(?:.*\n){1,2} *Result: False\n.*", result.stdout)
    for function in ("k8s_config.show", "k8s_config.check", "k8s_addons.manifests"):
        printed.append(lab.run(node, ["salt-call", function], check=True).stdout)
    stored = lab.kubectl("get secret one", node=node)["data"]["one"]
    assert base64.b64decode(stored).decode().startswith(markers[1])

    source = lab.mirror.url.replace("//", f"//user:{markers[0]}@") + "/missing"
    for fault in (
        at("master:token:admin", f"{markers[0]} with spaces"),
        at("master:admin:password", [markers[0]]),
        at("control:secret:one:namespace", "missing"),
        at("common:binaries:kubelet:source", source),
    ):
        assert not apply(formats.merged(planted(markers[0]), fault)).ok, fault

    keys = lab.run(node, "cat /etc/kubernetes/ssl/*.key /etc/kubernetes/ssl/etcd/*.key", check=True).stdout
    credentials = lab.run(node, "cat /etc/kubernetes/proxy.kubeconfig /etc/kubernetes/encryption.yaml").stdout
    bundle = re.findall(r"(?:token: \w{6}\.|secret: )(\S+)", credentials) + re.findall(
        r"KEY-----\n.*\n(.{64})", keys
    )
    assert len(bundle) > 10
    needles = [spelling for secret in (*markers, *bundle) for spelling in spellings(secret)]
    lines = {line for text in printed for line in text.splitlines()}
    assert [line[:300] for line in lines if any(needle in line for needle in needles)] == []

    search = "grep -Fls -f /dev/shm/needles"
    places = "/etc /srv/kubernetes /root /run /tmp /usr/local/lib /var/{lib/kubernetes-formula,log,cache}"
    for where, files in (
        (node, f"find {places} -xdev -type d ! -perm -001 -prune -o -type f -perm -004 -print0"),
        (
            node,
            "journalctl >/dev/shm/journal; find /dev/shm/journal /var/log/{salt,kubernetes} -type f -print0",
        ),
        ("cfg01", "find /var/cache/salt/master/jobs /var/log/salt -type f -print0"),
    ):
        lab.write(where, "/dev/shm/needles", "\n".join(needles) + "\n")
        assert lab.run(where, f"{files} | xargs -0r {search}").stdout == ""

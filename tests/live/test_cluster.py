"""One master and two workers, from bare nodes to a cluster in use. The tests run in order on one lab."""

import base64
import ipaddress
import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from lab import LabError, network
from tests.support.cluster import fingerprint, invocations, is_ready, node_object, pod_on
from tests.support.nodes import at

NODES = ["ctl01", "cmp01", "cmp02"]
ROLE = "node-role.kubernetes.io/"


@pytest.fixture(scope="module")
def first_runs(boot_lab):
    lab = boot_lab(masters=1, workers=2)
    bare = {node: fingerprint(lab, node) for node in NODES}
    predicted = lab.apply(test=True).check()
    untouched = bare == {node: fingerprint(lab, node) for node in NODES}
    downloads = lab.mirror.requests()
    return lab, predicted, untouched, downloads, lab.apply().check()


@pytest.fixture
def lab(first_runs):
    return first_runs[0]


def restarts(lab, node, sls="kubernetes"):
    """Apply an sls after a dry run that must predict it, and return the units that the run restarted."""
    before = invocations(lab, [node])
    predicted = lab.apply(node, sls, test=True).check()
    assert invocations(lab, [node]) == before
    assert lab.apply(node, sls).check().changed == predicted.changed
    return [unit for (_, unit), now in invocations(lab, [node]).items() if now != before[node, unit]]


def test_a_dry_run_on_bare_nodes_changes_nothing_and_lists_the_real_run(first_runs):
    _, predicted, untouched, downloads, real = first_runs
    assert untouched
    assert not downloads
    assert sorted(real.changed) == sorted(NODES)  # cfg01 has no kubernetes pillar
    assert predicted.changed == real.changed


def test_the_cluster_works(lab):
    report = lab.salt("ctl01", "k8s_cluster.verify", nodes=3)["ctl01"]
    assert report["ok"], report
    assert "3 nodes" in report["checks"]["pod-to-pod"]
    assert report["kubelet certificates"] == "verified"
    # The daemons set the roles, and neither a run nor the smoke test waits for that.
    lab.wait_for(lambda: ROLE + "control-plane" in node_object(lab, "ctl01")["metadata"]["labels"], 60)
    lab.wait_for(lambda: ROLE + "node" in node_object(lab, "cmp01")["metadata"]["labels"], 60)
    assert node_object(lab, "cmp01")["metadata"]["labels"][ROLE + "node"] == "true"


def test_a_second_run_changes_restarts_and_downloads_nothing(lab):
    before = invocations(lab, NODES), lab.mirror.requests()
    assert lab.apply().check().changed == {}
    assert lab.apply(["ctl01", "cmp01"], test=True).check().changed == {}
    fetched = [line for line in lab.mirror.requests()[len(before[1]) :] if "/v2/" not in str(line)]
    assert (invocations(lab, NODES), fetched) == (before[0], [])


def test_a_dry_run_predicts_the_mending_of_the_administrators_kubeconfig(lab):
    lab.run("ctl01", "truncate --size=0 /etc/kubernetes/admin.kubeconfig", check=True)
    predicted = lab.apply("ctl01", test=True).check()
    mended = lab.apply("ctl01").check()
    assert predicted.changed == mended.changed
    assert "kubernetes.trust:/etc/kubernetes/admin.kubeconfig" in mended.changed["ctl01"]


def test_the_defaults_are_secure(lab):
    assert (
        lab.run("ctl01", "curl -sk -o /dev/null -w %{http_code} https://127.0.0.1:6443/version").stdout
        == "401"
    )
    assert (
        lab.run("cmp01", "curl -sk -o /dev/null -w %{http_code} https://127.0.0.1:10250/pods").stdout == "401"
    )
    assert not lab.run("cmp01", "grep -rl 'PRIVATE KEY-----' /etc/kubernetes /var/cache/salt").stdout
    assert not lab.run("ctl01", "find /etc/kubernetes -type f -perm /077 ! -name ca-kubernetes.crt").stdout

    lab.run("ctl01", "kubectl create secret generic plain --from-literal=word=unencrypted", check=True)
    tls = "--cacert /etc/kubernetes/ssl/etcd/ca.crt --cert /etc/kubernetes/ssl/etcd/client.crt"
    read = (
        f"etcdctl {tls} --key /etc/kubernetes/ssl/etcd/client.key get /registry/secrets/default/plain -w json"
    )
    stored = base64.b64decode(lab.run("ctl01", read, check=True).json()["kvs"][0]["value"])
    assert stored.startswith(b"k8s:enc:secretbox:")
    assert b"unencrypted" not in stored


def test_a_kubelet_option_restarts_the_kubelet_alone_and_arrives_as_typed(lab):
    odd = """/var/lib/a b/"c" 'd' $HOME $(id) `id` %n \\ {{ e }} é😀"""
    lab.merge_pillar(
        {"kubernetes": {"pool": {"kubelet": {"daemon_opts": {"volume-plugin-dir": odd}}}}}, "cmp01"
    )
    assert restarts(lab, "cmp01") == ["kubelet.service"]
    command = lab.run("cmp01", "cat /proc/$(systemctl show -P MainPID kubelet)/cmdline").stdout
    assert f"--volume-plugin-dir={odd}" in command.split("\0")


WATCHER = """
include:
  - kubernetes.pool.kube-proxy

/etc/site.conf:
  file.managed:
    - contents: Written by the site.

extend:
  kubernetes.kube-proxy:kube-proxy:
    k8s_node.running:
      - watch:
        - file: /etc/site.conf
"""


def test_a_unit_restarts_when_a_state_that_it_watches_has_changes(lab):
    lab.write("cfg01", "/srv/salt/watcher.sls", WATCHER)
    assert restarts(lab, "cmp02", "watcher") == ["kube-proxy.service"]
    assert restarts(lab, "cmp02", "watcher") == []


def test_a_unit_that_a_listener_restarts_is_checked_too(lab):
    """Listeners run after kubernetes.healthy."""
    lab.write(
        "cfg01", "/srv/salt/listener.sls", WATCHER.replace("watch", "listen").replace("site.conf", "heard")
    )
    run = lab.apply("cmp02", "listener").check()
    (restart,) = (state for state in run.states("cmp02") if state["id"].startswith("listener_"))
    assert restart["changes"]["service"] == "restarted"
    assert restart["comment"] == "Running: kube-proxy."


def test_an_override_of_a_template_restarts_the_unit_that_reads_it(lab):
    override = "/srv/salt/kubernetes/files/cmp02/systemd/kube-proxy.service.jinja"
    stock = "{% include 'salt://kubernetes/files/systemd/service.jinja' %}"
    lab.write("cfg01", override, f"{stock}[Service]\nNice=3\n")
    nice = "ps -o nice= -p $(systemctl show -P MainPID kube-proxy)"

    assert restarts(lab, "cmp02") == ["kube-proxy.service"]
    assert lab.run("cmp02", nice).stdout.strip() == "3"

    lab.run("cfg01", ["rm", override], check=True)
    assert restarts(lab, "cmp02") == ["kube-proxy.service"]
    assert lab.run("cmp02", nice).stdout.strip() == "0"


def test_labels_and_taints_follow_the_pillar_and_others_stay(lab):
    def placement():
        node = node_object(lab, "cmp02")
        labels = {key: value for key, value in node["metadata"]["labels"].items() if key in watched}
        return labels, sorted(taint["key"] for taint in node["spec"].get("taints", []))

    watched = ("rack", "foreign", "extraRuntime", ROLE + "ingress")
    lab.run(
        "ctl01", "kubectl label node cmp02 foreign=yes && kubectl taint node cmp02 foreign:PreferNoSchedule"
    ).check()
    pool = {"labels": {"rack": "1.10", ROLE + "ingress": ""}, "taints": ["edge=yes:PreferNoSchedule"]}
    lab.set_pillar(
        {"kubernetes": {"pool": pool, "common": {"addons": {"virtlet": {"enabled": True}}}}}, "cmp02"
    )
    lab.apply("cmp02", "kubernetes.pool").check()
    wanted = {"rack": "1.10", "foreign": "yes", "extraRuntime": "virtlet", ROLE + "ingress": ""}
    lab.wait_for(lambda: placement() == (wanted, ["edge", "foreign"]), timeout=60)

    lab.set_pillar({}, "cmp02")
    lab.apply("cmp02", "kubernetes.pool").check()
    lab.wait_for(lambda: placement() == ({"foreign": "yes"}, ["foreign"]), timeout=60)


def test_namespaces_pull_secrets_and_given_labels_come_and_go(lab):
    def pillar(enabled):
        key = base64.b64encode(b'{"auths": {"registry.test": {"auth": "bWFya2Vy"}}}').decode()
        label = {
            "node": "cmp01",
            "key": "node-restriction.kubernetes.io/tier",
            "value": "gold",
            "enabled": enabled,
        }
        master = {
            "namespace": {"shop": {"enabled": True}, "fleeting": {"enabled": enabled}},
            "registry": {"secret": {"pull": {"enabled": enabled, "namespace": "shop", "key": key}}},
            "label": {"tier": label},
        }
        return {"kubernetes": {"master": master}}

    def observed():
        tier = node_object(lab, "cmp01")["metadata"]["labels"].get("node-restriction.kubernetes.io/tier")
        phase = lab.run("ctl01", "kubectl get namespace fleeting -o jsonpath={.status.phase}").stdout
        return tier, lab.run("ctl01", "kubectl -n shop get secret pull").ok, phase == "Active"

    lab.set_pillar(pillar(True), "ctl01")
    predicted = lab.apply("ctl01", test=True).check()
    assert observed() == (None, False, False)
    real = lab.apply("ctl01").check()
    assert real.changed == predicted.changed
    assert observed() == ("gold", True, True)
    assert "eyJhdXRocyI6" not in json.dumps([predicted.returns, real.returns])

    lab.set_pillar(pillar(False), "ctl01")
    lab.apply("ctl01").check()
    assert observed() == (None, False, False)


def test_a_bad_pillar_lists_every_error_and_changes_nothing(lab):
    before = fingerprint(lab, "cmp02")
    bad = {
        "common": {"version": 1.3},
        "pool": {"taints": ["nonsense"], "address": "10.0.0.300", "verbosity": 4},
    }
    lab.set_pillar({"kubernetes": bad}, "cmp02")
    (message,) = lab.apply("cmp02").failed["cmp02"].values()
    lab.set_pillar({}, "cmp02")
    keys = sorted(line.split(": ")[0] for line in message.splitlines())
    assert keys == ["kubernetes:common:version", "kubernetes:pool:address", "kubernetes:pool:taints:0"]
    assert fingerprint(lab, "cmp02") == before


@pytest.mark.parametrize(
    ("node", "key", "value"),
    [
        ("ctl01", "pool:network:pod_addresses", "10.99.0.0/16"),
        ("cmp02", "common:service_addresses", "10.96.0.0/16"),
        ("cmp02", "pool:apiserver:host", network.ipv4("cmp01")),
    ],
)
def test_a_change_that_cannot_work_is_refused_by_key(lab, node, key, value):
    lab.set_pillar({"kubernetes": at(key, value)}, node)
    try:
        (message,) = lab.apply(node, test=True).failed[node].values()
    finally:
        lab.set_pillar({}, node)
    assert message.startswith(f"kubernetes:{key}: ")


def test_a_wrong_hash_leaves_the_installed_binary_in_place(lab):
    before = fingerprint(lab, "cmp02"), invocations(lab, ["cmp02"])
    source = lab.mirror.add("example.org/kubelet", "#!/bin/sh\necho Kubernetes v1.34.3\n")
    binaries = {"kubelet": {"source": source, "hash": "sha256=" + "a" * 64}}
    lab.set_pillar({"kubernetes": {"common": {"binaries": binaries}, "pool": {"verbosity": 4}}}, "cmp02")
    failed = lab.apply("cmp02").failed["cmp02"]
    lab.set_pillar({}, "cmp02")
    assert f"not sha256={'a' * 64}" in failed["kubernetes.binaries:downloads"]
    assert failed["kubernetes.binaries:downloads"] in failed["kubernetes.succeeded"]
    assert (fingerprint(lab, "cmp02"), invocations(lab, ["cmp02"])) == before


SERVING = ("kubelet-serving", "server auth")
CLIENT = ("kube-apiserver-client-kubelet", "client auth")


@pytest.fixture(scope="module")
def kubectl_on_worker(first_runs):
    lab = first_runs[0]
    mirror = lab.pillar("cmp01")["kubernetes"]["common"]["mirror"]
    url = f"{mirror}/dl.k8s.io/release/v1.34.3/bin/linux/$(dpkg --print-architecture)/kubectl"
    lab.run("cmp01", f"curl -sfo /usr/local/bin/kubectl {url} && chmod +x /usr/local/bin/kubectl", check=True)


@pytest.mark.usefixtures("kubectl_on_worker")
@pytest.mark.parametrize(
    ("credential", "kind", "name", "address", "verdict"),
    [
        ("kubelet", SERVING, "cmp01", "cmp01", "Approved"),
        ("kubelet", SERVING, "cmp01", "cmp02", "Denied"),
        ("kubelet", SERVING, "cmp01", "ctl01", "Denied"),
        ("kubelet", SERVING, "cmp02", "cmp02", "Forbidden"),
        ("kubelet", CLIENT, "cmp02", None, "Forbidden"),
        ("bootstrap", CLIENT, "cmp02", None, "Denied"),
        ("bootstrap", CLIENT, "ctl01", None, "Denied"),
        ("bootstrap", CLIENT, "cmp09", None, "Denied"),
        ("proxy", CLIENT, "cmp09", None, "Denied"),
    ],
)
def test_a_worker_gets_certificates_for_itself_only(lab, credential, kind, name, address, verdict):
    subject = [(NameOID.ORGANIZATION_NAME, "system:nodes"), (NameOID.COMMON_NAME, f"system:node:{name}")]
    request = x509.CertificateSigningRequestBuilder(
        x509.Name([x509.NameAttribute(*item) for item in subject])
    )
    if address:
        names = [x509.DNSName(name), x509.IPAddress(ipaddress.ip_address(network.ipv4(address)))]
        request = request.add_extension(x509.SubjectAlternativeName(names), critical=False)
    pem = request.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()).public_bytes(
        serialization.Encoding.PEM
    )
    body = {
        "apiVersion": "certificates.k8s.io/v1",
        "kind": "CertificateSigningRequest",
        "metadata": {"generateName": "asked-"},
        "spec": {
            "request": base64.b64encode(pem).decode(),
            "signerName": f"kubernetes.io/{kind[0]}",
            "usages": ["digital signature", kind[1]],
        },
    }
    create = ["--kubeconfig", f"/etc/kubernetes/{credential}.kubeconfig", "create", "--validate=false", "-f-"]
    if verdict == "Forbidden":  # by NodeRestriction, before the reconciler sees it
        with pytest.raises(LabError, match="can only create a node CSR with CN=system:node:cmp01"):
            lab.kubectl(*create, node="cmp01", stdin=body)
        return
    asked = lab.kubectl(*create, node="cmp01", stdin=body)["metadata"]["name"]
    conditions = lab.wait_for(
        lambda: lab.kubectl("get", "csr", asked)["status"].get("conditions"), timeout=60
    )
    assert [condition["type"] for condition in conditions] == [verdict]


def test_a_later_worker_needs_no_run_on_the_others(lab):
    before = invocations(lab, NODES)
    lab.add_node("cmp03")
    run = lab.apply(["cmp03", "cfg01"], "kubernetes.pool").check()
    assert list(run.changed) == ["cmp03"]

    lab.wait_for(lambda: is_ready(lab, "cmp03"), timeout=120)
    addresses = {node: pod_on(lab, node) for node in [*NODES, "cmp03"]}
    for node in NODES:
        for client, server in ((node, "cmp03"), ("cmp03", node)):
            # The API server verifies the kubelet's certificate for every exec.
            fetch = f"kubectl exec on-{client} -- wget -qO- -T 2 http://{addresses[server]}:8080"
            lab.wait_for(lambda: lab.run("ctl01", fetch).stdout.strip() == f"on-{server}", timeout=60)  # noqa: B023
    assert node_object(lab, "cmp03")["metadata"]["labels"][ROLE + "node"] == "true"
    assert invocations(lab, NODES) == before


HASTY = """
include: [kubernetes]
extend:
  kubernetes.healthy:
    k8s_node.healthy:
      - timeout: 3
"""


def test_a_joined_node_that_is_not_ready_fails_its_run_and_its_status(lab):
    lab.write("cfg01", "/srv/salt/hasty.sls", HASTY)
    # containerd takes the first file by name, and the formula removes none that it did not write.
    lab.write("cmp03", "/etc/cni/net.d/00-broken.conflist", "{")
    lab.wait_for(lambda: not is_ready(lab, "cmp03"), timeout=90)
    cause = "the node cmp03 is not Ready: container runtime network not ready"
    assert cause in lab.apply("cmp03", "hasty").failed["cmp03"]["kubernetes.healthy"]
    status = lab.run("cmp03", "salt-call k8s_cluster.status")
    assert (status.ok, cause in status.stdout) == (False, True)

    lab.run("cmp03", "rm /etc/cni/net.d/00-broken.conflist", check=True)
    assert lab.apply("cmp03").check().changed == {}
    assert is_ready(lab, "cmp03")

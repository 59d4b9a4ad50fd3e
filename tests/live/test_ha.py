"""Three masters and two workers through failures, renewal and a restore. Each test leaves them whole."""

import base64
import datetime
import json
import re

import pytest
from cryptography import x509

from _k8s_formula.core.parts import Certificate
from _k8s_formula.core.paths import SSL
from _k8s_formula.credentials import pki
from _k8s_formula.daemons.route_records import record_name
from lab import StateRun
from tests.support import runbook
from tests.support.cluster import invocations, is_ready

pytestmark = pytest.mark.slow

PATIENCE = 240
DATA = "/var/lib/etcd/kubernetes"
WORKER_PEM = "/var/lib/kubelet/pki/kubelet-client-current.pem"
CONTROL_PLANE = ("etcd.service", "kube-apiserver.service")
AS_JSON = {"salt ": "salt --out=json --out-indent=-1 --timeout=60 "}  # a line for each minion


@pytest.fixture(scope="module")
def lab(boot_lab):
    lab = boot_lab(masters=3, workers=2)
    apply(lab, lab.nodes, "high-availability", "Build or grow the cluster")
    wait_until_whole(lab)
    return lab


def follow(lab, page, section, **names):
    """What the minions return to the last command of a runbook's section."""
    last = runbook.run(lab, page, section, replace={**AS_JSON, **names}, check=False)[-1]
    returns = {node: value for line in last.stdout.splitlines() for node, value in json.loads(line).items()}
    assert returns, last
    return returns


def apply(lab, nodes, page, section, **names):
    returns = follow(lab, page, section, **names)
    return StateRun({node: returns[node] for node in nodes}).check()


def restart_minion(lab, node):
    """Quicker than waiting for TCP to try again."""
    lab.run(node, "systemctl restart salt-minion", check=True)
    lab.wait_for(lambda: lab.run("cfg01", f"salt --timeout=3 {node} test.ping", timeout=30).ok, PATIENCE)


def ask(node):
    """A command that reads from etcd through the node's own balancer, as its kubelet."""
    own = f"--cert {SSL}/kubelet-client.crt --key {SSL}/kubelet-client.key"
    login = own if node.startswith("ctl") else f"--cert {WORKER_PEM}"
    return f"curl -sSf --cacert {SSL}/ca-kubernetes.crt {login} https://127.0.0.1:16443/api/v1/nodes/{node}"


def answers(lab, node):
    return lab.run(node, f"{ask(node)} --max-time 10").ok


def wait_until_whole(lab):
    for node in lab.masters:
        lab.wait_for(lambda node=node: lab.run(node, "kubectl get --raw /readyz", timeout=20).ok, PATIENCE)
    for node in lab.nodes:
        lab.wait_for(lambda node=node: answers(lab, node) and is_ready(lab, node), PATIENCE, f"{node} Ready")


def favourite(lab, node):
    return re.search(r"use-server (\S+)", lab.read(node, "/etc/kubernetes/haproxy.cfg"))[1]


def record(lab, master):
    return json.loads(lab.read(master, "/var/lib/kubernetes-formula/etcd-member.json"))


def starts(lab, nodes, units=CONTROL_PLANE):
    return {key: start for key, start in invocations(lab, nodes).items() if key[1] in units}


def served(lab, node, port):
    """The certificate that a running program presents."""
    script = f"import ssl; print(ssl.get_server_certificate(('{lab.address(node)}', {port})))"
    return pki.load(lab.run(node, ["python3", "-c", script], check=True).stdout)


def on_disk(lab, node, name):
    return pki.load(lab.read(node, f"{SSL}/{name}.crt"))


def now():
    return datetime.datetime.now(datetime.UTC)


def wait_until_expired(lab, master):
    last_issued = on_disk(lab, master, "etcd/client")
    lab.wait_for(lambda: now() > last_issued.not_valid_after_utc + datetime.timedelta(seconds=1), PATIENCE)
    assert "expired" in lab.run(master, "kubectl get --raw /readyz").stderr


def survives(lab, master, fail):
    """The API answers on every other node, and the workers' heartbeats go on without a lapse."""
    witness = next(node for node in lab.masters if node != master)

    def readiness():
        conditions = (
            lab.kubectl("get", "node", name, node=witness)["status"]["conditions"] for name in lab.workers
        )
        return [
            (c["status"], c["lastTransitionTime"])
            for each in conditions
            for c in each
            if c["type"] == "Ready"
        ]

    def beats_again(worker):
        lease = lab.kubectl(f"get lease -n kube-node-lease {worker}", node=witness)
        return datetime.datetime.fromisoformat(lease["spec"]["renewTime"]) > failed

    before = readiness()
    fail(master)
    failed = now()
    for node in set(lab.nodes) - {master}:
        lab.wait_for(lambda node=node: answers(lab, node), PATIENCE, f"the API on {node}")
    for worker in lab.workers:
        lab.wait_for(lambda worker=worker: beats_again(worker), PATIENCE, f"a heartbeat of {worker}")
    assert readiness() == before
    assert [status for status, _ in before] == ["True", "True"]
    return witness


def test_three_masters_at_once_make_one_cluster(lab):
    members = follow(lab, "high-availability", "Look at the members")["ctl01"]
    assert [(row["name"], row["healthy"]) for row in members] == [(name, True) for name in lab.masters]
    assert len({record(lab, master)["cluster"] for master in lab.masters}) == 1
    assert lab.run("ctl02", f"stat -c '%a %U:%G' {DATA}").stdout == "700 etcd:etcd\n"


def objects(lab, master):
    kinds = "namespaces,nodes,configmaps,secrets,services,serviceaccounts,deployments,clusterrolebindings"
    items = lab.kubectl(f"get --all-namespaces {kinds}", node=master)["items"]
    return {item["metadata"]["uid"]: (item["kind"], item["metadata"]["name"]) for item in items}


def test_a_restore_needs_confirmation_and_a_whole_snapshot(lab):
    lab.run("ctl01", "systemctl start kube-maintenance", check=True)
    proof = lab.salt_call("ctl01", "k8s_etcd_admin.snapshots")[-1]
    assert proof["path"].rpartition("/")[2] in runbook.run(lab, "backup", "List the snapshots")[0].stdout
    assert proof["label"] == "scheduled"
    lab.run("ctl01", f"head -c {proof['size'] // 2} {proof['path']} >/root/half.db", check=True)
    before = starts(lab, lab.masters)
    command = ["salt-run", "state.orchestrate", "kubernetes.orchestrate.restore"]
    confirmed = {"master": "ctl01", "confirm": True}
    for pillar, cause in (
        ({"restore": {"master": "ctl01"}}, "discards every change"),
        ({"restore": {**confirmed, "snapshot": "/root/half.db"}}, "is truncated"),
        ({"restore": confirmed, "target": "ctl01 or ctl02"}, "still runs on ctl03"),
    ):
        refused = lab.run("cfg01", [*command, f"pillar={json.dumps(pillar)}"])
        assert not refused.ok, refused
        assert cause in refused.stdout, refused
    rehearsal = ["--state-output=full", "test=True", "pillar={restore: {master: ctl01}}"]
    dry = lab.run("cfg01", [*command, *rehearsal], check=True)
    assert f"ctl01:{proof['path']}" in dry.stdout
    assert starts(lab, lab.masters) == before


def test_a_restore_returns_every_object_after_all_data_is_destroyed(lab):
    lab.kubectl("create secret generic precious --from-literal=word=kept")
    lab.run("ctl01", "kubectl delete node cmp02", check=True)  # as if it were to join later
    routes = ("ConfigMap", record_name("cmp02"))
    lab.wait_for(lambda: routes not in objects(lab, "ctl01").values(), PATIENCE, "the routes of cmp02 to go")
    before = objects(lab, "ctl01")
    lab.run("ctl02", "systemctl stop kube-maintenance.timer", check=True)  # or a newer one might follow
    assert follow(lab, "backup", "Take a snapshot")["ctl02"]["label"] == "before-migration"
    seen = int(lab.kubectl("create configmap too-late")["metadata"]["resourceVersion"])
    for master in lab.masters:
        lab.run(master, f"systemctl kill --signal=KILL etcd; systemctl stop etcd; rm -r {DATA}", check=True)

    runbook.run(lab, "backup", "Restore")
    for master in lab.masters:
        after = objects(lab, master)
        assert before.items() <= after.items()
        assert ("ConfigMap", "too-late") not in after.values()
        assert lab.kubectl("get secret precious", node=master)["data"] == {"word": "a2VwdA=="}
    assert int(lab.kubectl("create configmap afterwards")["metadata"]["resourceVersion"]) > seen
    assert [row["healthy"] for row in lab.salt("ctl03", "k8s_etcd_admin.members")["ctl03"]] == [True] * 3
    runbook.run(lab, "backup", "Nodes newer than the snapshot")
    wait_until_whole(lab)


def test_another_master_in_the_list_restarts_no_server_and_cuts_no_connection(lab):
    nodes, units = ["ctl01", "cmp01"], (*CONTROL_PLANE, "kube-apiserver-proxy.service")
    before = starts(lab, nodes, units)
    watch = ask("cmp01").replace("nodes/cmp01", "'nodes?watch=1&fieldSelector=metadata.name=cmp01'")
    lab.run("cmp01", f"systemd-run --unit watcher {watch} --no-buffer", check=True)
    lab.wait_for(lambda: "ADDED" in lab.run("cmp01", "journalctl -u watcher -o cat").stdout, PATIENCE)

    lab.merge_pillar({"kubernetes": {"common": {"masters": {"ctl04": lab.address("ctl04")}}}})
    try:
        run = lab.apply(nodes).check()
    finally:
        lab.set_pillar({})
    proxy = next(state for state in run.states("cmp01") if state["id"].endswith(":kube-apiserver-proxy"))
    assert proxy["changes"]["service"] == "reloaded"
    assert starts(lab, nodes, units) == before
    lab.run("ctl01", "kubectl annotate node cmp01 seen=after-the-reload", check=True)
    lab.wait_for(lambda: "after-the-reload" in lab.run("cmp01", "journalctl -u watcher -o cat").stdout, 60)
    lab.run("cmp01", "systemctl stop watcher")
    lab.apply(nodes).check()


def test_an_api_server_that_restarts_loses_no_request(lab):
    master = favourite(lab, "cmp01")
    once = f"{ask('cmp01')} -o /dev/null && echo ok"
    loop = f"until [ -e /run/enough ]; do {once}; sleep 0.1; done >/run/asked 2>&1"
    lab.run("cmp01", ["systemd-run", "--unit", "asker", "sh", "-c", loop], check=True)
    lab.wait_for(lambda: lab.read("cmp01", "/run/asked"), PATIENCE)
    lab.run(master, "systemctl restart kube-apiserver", check=True)
    wait_until_whole(lab)
    lab.run("cmp01", "touch /run/enough")
    assert set(lab.read("cmp01", "/run/asked").splitlines()) == {"ok"}


def test_an_api_server_without_etcd_is_left_and_an_empty_etcd_does_not_start(lab):
    master = favourite(lab, "cmp01")
    cluster = record(lab, master)["cluster"]
    survives(lab, master, lambda node: lab.run(node, f"systemctl stop etcd; rm -r {DATA}", check=True))
    lab.run(master, "systemctl start etcd")
    lab.wait_for(lambda: int(lab.run(master, "systemctl show -P NRestarts etcd").stdout), PATIENCE)
    assert not lab.run(master, f"test -d {DATA}/member/wal").ok
    run = lab.apply(master, "kubernetes.master.controller").check()
    assert "joins the cluster" in str(run.returns)
    assert record(lab, master)["cluster"] == cluster
    wait_until_whole(lab)


def test_a_stopped_master_is_survived_and_rejoins_with_an_empty_disk(lab):
    master = favourite(lab, "cmp02")
    others = [node for node in lab.masters if node != master]
    before, was = starts(lab, others), record(lab, master)
    survives(lab, master, lab.stop)
    lab.rebuild(master)
    predicted = lab.apply(master, test=True).check()
    run = apply(lab, [master], "high-availability", "Rebuild a master", ctl03=master)
    about_etcd = [[state for state in each.changed[master] if ".etcd" in state] for each in (predicted, run)]
    assert about_etcd[0] == about_etcd[1]
    assert record(lab, master)["cluster"] == was["cluster"]
    assert record(lab, master)["member"] != was["member"]
    assert starts(lab, others) == before
    assert lab.kubectl("get secret precious", node=master)["data"] == {"word": "a2VwdA=="}
    wait_until_whole(lab)


def test_a_master_that_is_cut_off_is_survived_and_can_be_removed_and_brought_back(lab):
    master = favourite(lab, "cmp01")
    try:
        witness = survives(lab, master, lab.cut_off)
        members = lab.salt_call(witness, "k8s_etcd_admin.members")
        assert [row["name"] for row in members if not row["healthy"]] == [master]
        refused = lab.run(witness, f"salt-call k8s_etcd_admin.remove {witness} confirm=True")
        assert not refused.ok
        assert "would lose its quorum" in refused.stderr
        words = {"salt ctl01": f"salt --out=json {witness}", "remove ctl02": f"remove {master}"}
        said = [
            each.json()[witness]
            for each in runbook.run(lab, "high-availability", "Remove a member", replace=words)
        ]
        assert said == [f"Would remove {master}.", f"Removed {master}."]
    finally:
        lab.reconnect(master)
    restart_minion(lab, master)
    apply(lab, [master], "high-availability", "Bring back a removed member", ctl02=master)
    wait_until_whole(lab)


def test_the_cluster_returns_after_a_power_cut_with_no_salt_run(lab):
    lab.reboot(*lab.nodes)
    rebooted = now()
    wait_until_whole(lab)

    def heartbeats():
        leases = lab.kubectl("get lease -n kube-node-lease")["items"]
        return [datetime.datetime.fromisoformat(lease["spec"]["renewTime"]) > rebooted for lease in leases]

    lab.wait_for(lambda: heartbeats() == [True] * 5, PATIENCE, "a heartbeat of every node")
    for unit in ("etcd-claim.socket", "kube-maintenance.timer"):
        assert lab.run("ctl01", f"systemctl is-active {unit}").ok


def test_a_worker_whose_certificate_expired_joins_again(lab, tmp_path):
    for suffix in ("crt", "key"):
        (tmp_path / f"ca.{suffix}").write_text(lab.read("ctl01", f"{SSL}/ca-kubernetes.{suffix}"))
    brief = Certificate(
        f"{tmp_path}/old", f"{tmp_path}/ca", "system:node:cmp02", ["system:nodes"], lifetime="0s"
    )
    pki.issue(brief)
    expired = (tmp_path / "old.crt").read_text() + (tmp_path / "old.key").read_text()
    lab.run("cmp02", f"systemctl stop kubelet; cat >{WORKER_PEM}; systemctl start kubelet", stdin=expired)
    lab.wait_for(lambda: "k8s.admit name=cmp02" in json.dumps(lab.kubectl("get csr")), PATIENCE)
    assert not answers(lab, "cmp02")
    runbook.run(lab, "renewal", "Re-join a worker")
    wait_until_whole(lab)


@pytest.mark.soak
def test_expired_certificates_are_renewed_by_the_timer_and_by_a_run(lab):
    etcd = starts(lab, ["ctl03"], ["etcd.service"])
    lab.set_pillar({"kubernetes": {"master": {"certificates": {"lifetime": "1m"}}}}, "ctl03")
    lab.run("ctl03", "mkdir -p /run/systemd/system/kube-maintenance.service.d", check=True)
    pause = "/run/systemd/system/kube-maintenance.service.d/pause.conf"
    lab.write("ctl03", pause, "[Unit]\nConditionPathExists=!/run/paused\n")
    # An API server may wait a minute for its requests as it stops, by when the new certificates have expired.
    hurry = "/run/systemd/system/kube-apiserver.service.d/hurry.conf"
    lab.write("ctl03", hurry, "[Service]\nTimeoutStopSec=10\n")
    lab.run("ctl03", "touch /run/paused; systemctl daemon-reload", check=True)
    lab.apply("ctl03", "kubernetes.master")  # a busy machine may not finish within the minute
    first = on_disk(lab, "ctl03", "kubernetes-server")
    wait_until_expired(lab, "ctl03")

    lab.run("ctl03", "systemctl stop salt-minion; rm /run/paused", check=True)
    journal = "journalctl --unit kube-maintenance --output cat"
    lab.wait_for(lambda: "restarted kubelet" in lab.run("ctl03", journal).stdout, PATIENCE, "the timer")
    lab.run("ctl03", "touch /run/paused; systemctl start kube-maintenance")  # lets this turn end
    assert on_disk(lab, "ctl03", "kubernetes-server") != first
    for name, port in (("kubernetes-server", 6443), ("kubelet-server", 10250), ("etcd/member", 2380)):
        lab.wait_for(lambda: served(lab, "ctl03", port) == on_disk(lab, "ctl03", name), PATIENCE, name)  # noqa: B023
    admin = base64.b64encode(lab.read("ctl03", f"{SSL}/exported-admin.crt").encode()).decode()
    assert admin in lab.read("ctl03", "/etc/kubernetes/admin-kube-config")

    names = {"alt_names": ["api.example.org", "192.0.2.10"]}
    lab.set_pillar({"kubernetes": {"master": {"apiserver": names}}}, "ctl03")
    restart_minion(lab, "ctl03")
    wait_until_expired(lab, "ctl03")
    apply(lab, ["ctl03"], "renewal", "Add a name")
    listed = served(lab, "ctl03", 6443).extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert "api.example.org" in listed.get_values_for_type(x509.DNSName)
    assert "192.0.2.10" in map(str, listed.get_values_for_type(x509.IPAddress))
    verified = f"curl -s --cacert {SSL}/ca-kubernetes.crt --connect-to ::{lab.address('ctl03')}:6443"
    assert [lab.run("ctl03", f"{verified} https://192.0.2.{end}").status for end in (10, 9)] == [0, 60]
    assert starts(lab, ["ctl03"], ["etcd.service"]) == etcd

    before = starts(lab, ["ctl03"], ["kube-apiserver.service", "kubelet.service"])
    lab.run("ctl03", "rm /run/paused", check=True)
    runbook.run(lab, "renewal", "Renew on a master")
    assert starts(lab, ["ctl03"], ["kube-apiserver.service", "kubelet.service"]) == before
    assert lab.run("ctl03", "kubectl --kubeconfig /etc/kubernetes/admin-kube-config get nodes").ok
    wait_until_whole(lab)


@pytest.mark.soak
def test_after_all_that_the_cluster_works_and_a_run_changes_nothing(lab):
    assert lab.verify()["ok"]
    assert apply(lab, lab.nodes, "high-availability", "Build or grow the cluster").changed == {}

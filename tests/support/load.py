"""Keeps a lab's cluster under the steady requests of traffic.py."""

import base64
import collections
import contextlib
import json

from _k8s_formula.core.paths import SSL
from lab import network
from tests.support.paths import CHECKOUT

FOLDER = "/root/traffic"
CREDENTIALS = [f"{SSL}/{file}" for file in ("ca-kubernetes.crt", "admin.crt", "admin.key")]
UNIT = """
[Unit]
After=kube-apiserver-proxy.service
[Service]
ExecStart=/usr/bin/python3 {folder}/traffic.py {folder} {pause} {service} {masters}
[Install]
WantedBy=multi-user.target
"""


@contextlib.contextmanager
def running(lab, node, *, pause=0.5, service="none", credentials=CREDENTIALS):
    """Yields the outcomes by kind, which are filled in at the end. Every master must then have each write.

    The requests go on after a reboot of the node. The namespace `traffic` must exist.
    """
    lab.run(node, f"systemctl stop traffic; rm -rf {FOLDER}", check=True)
    for name, path in zip(CREDENTIALS, credentials, strict=True):
        lab.write(node, f"{FOLDER}/{name.rpartition('/')[2]}", lab.read("ctl01", path))
    lab.write(node, f"{FOLDER}/traffic.py", (CHECKOUT / "tests/support/traffic.py").read_text())
    masters = " ".join(map(network.ipv4, lab.masters))
    unit = UNIT.format(folder=FOLDER, pause=pause, service=service, masters=masters)
    lab.write(node, "/etc/systemd/system/traffic.service", unit)
    lab.run(node, "systemctl enable --now traffic", check=True)
    lab.wait_for(lambda: lab.run(node, f"grep -q '\"read\"' {FOLDER}/events").ok, 60, "the first requests")
    seen = collections.defaultdict(list)
    try:
        yield seen
    finally:
        lab.write(node, f"{FOLDER}/stop", "")
    lab.wait_for(lambda: not lab.run(node, "systemctl is-active traffic").ok, 120)
    for kind, text in map(json.loads, lab.read(node, f"{FOLDER}/events").splitlines()):
        seen[kind].append(text)
    # etcd drops a write that reaches its leader in the milliseconds of a handover. An outage costs more.
    if len(seen["failed request"]) == 1 and "etcdserver: request timed out" in seen["failed request"][0]:
        seen["dropped at a handover"] = seen.pop("failed request")
    assert seen["written"]
    assert seen["unreadable"] == []
    for master in lab.masters:
        # Before 1.24, the namespace also has a Secret with the token of its service account.
        stored = lab.kubectl("-n traffic get secrets --field-selector type=Opaque", node=master)["items"]
        assert set(seen["written"]) <= {base64.b64decode(item["data"]["v"]).decode() for item in stored}

"""What the scenarios that lose masters share: a place for copies, restores, and what the masters serve."""

from lab import network

FOLDER = "/root/copies"
DATA = "/var/lib/etcd/kubernetes"
PATIENCE = 180


def serve_copies(lab):
    """Start a WebDAV server on the salt master, and return the pillar with which a master copies to it."""
    lab.offer_packages("rclone")
    address = f"{network.ipv4('cfg01')}:8333"
    lab.run("cfg01", f"apt-get update && apt-get install -y rclone && mkdir {FOLDER}", check=True)
    lab.run("cfg01", f"systemd-run -u copies rclone serve webdav --addr {address} {FOLDER}", check=True)
    remote = {"type": "webdav", "url": f"http://{address}"}
    copy_to = {"path": "lab", "password": "password-of-the-copies", "remote": remote}
    return {"kubernetes": {"master": {"backup": {"copy_to": copy_to}}}}


def stored_copies(lab):
    return lab.run("cfg01", f"find {FOLDER} -type f -exec sha256sum {{}} + | sort", check=True).stdout


def back_up(lab, master):
    """Take a snapshot, copy it, and return its metadata."""
    taken = lab.salt_call(master, "k8s_etcd_admin.snapshot")
    lab.run(master, "systemctl start kube-maintenance", check=True)
    return taken


def reinstall(lab, *nodes):
    lab.stop(*nodes)
    for node in nodes:
        lab.rebuild(node)
    lab.offer_packages("rclone")


def restore(lab, check=True, **options):
    words = [f"{name}={value}" for name, value in {"confirm": True, **options}.items()]
    return lab.run("cfg01", ["salt-run", "k8s.restore", *words], check=check, timeout=900)


def identity(lab, master="ctl01"):
    return lab.kubectl("get namespace kube-system", node=master)["metadata"]["uid"]


def revision(lab, master="ctl01"):
    listed = lab.run(master, "kubectl get --raw '/api/v1/namespaces?limit=1'", check=True).json()
    return int(listed["metadata"]["resourceVersion"])


def served_histories(lab):
    """The ID of the etcd cluster behind each API server that is ready."""
    access = "--cacert=etcd/ca.crt --cert=etcd/client.crt --key=etcd/client.key"
    ask = (
        f"kubectl get --raw /readyz >&2 && cd /etc/kubernetes/ssl && etcdctl {access} endpoint status -w json"
    )
    answers = {master: lab.run(master, ask, timeout=60) for master in filter(lab.is_running, lab.masters)}
    return {
        name: each.json()[0]["Status"]["header"]["cluster_id"] for name, each in answers.items() if each.ok
    }


def failures(run, node):
    return "\n".join(run.failed[node].values())

"""Looking at a lab's nodes and cluster."""

IMAGE = "busybox:1.37"
ON_DEMAND = ("kube-maintenance", "kube-history-check", "etcd-claim")


def node_object(lab, name):
    return lab.kubectl("get", "node", name)


def is_ready(lab, name):
    status = "{.status.conditions[?(@.type=='Ready')].status}"
    return lab.run("ctl01", ["kubectl", "get", "node", name, "-o", f"jsonpath={status}"]).stdout == "True"


def fingerprint(lab, node):
    """Changes if any file that the formula could touch does."""
    places = "/etc /opt /root /srv/kubernetes /usr/bin /usr/local /var/lib/kubernetes-formula"
    files = f"find {places} -xdev -path /opt/salt -prune -o ! -type d -printf '%p %s %m %T@ %l\\n'"
    others = "-e ^/etc/salt -e ^/root/traffic -e bridge.json -e /cluster.json"
    return lab.run(node, f"{files} 2>/dev/null | grep -v {others} | sort").stdout.splitlines()


def invocations(lab, nodes):
    """(node, unit) -> an id that changes whenever the unit starts."""
    found = {}
    for node in nodes:
        shown = lab.run(
            node, "systemctl show -p Id,InvocationID 'kube*.service' 'etcd*.service' 'containerd*'"
        )
        for block in shown.check().stdout.strip().split("\n\n"):
            unit = dict(line.split("=", 1) for line in block.splitlines())
            if not unit["Id"].startswith(ON_DEMAND):
                found[node, unit["Id"]] = unit["InvocationID"]
    return found


def pod_on(lab, node, name=None, annotations=None, timeout=120):
    """Starts a pod, by default on-<node>, which serves its name on port 8080, and returns its address."""
    name = name or f"on-{node}"
    container = {
        "name": "web",
        "image": IMAGE,
        "command": ["sh", "-c", f"mkdir /www; echo {name} >/www/index.html; exec httpd -f -p 8080 -h /www"],
    }
    spec = {"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": 0}
    metadata = {"name": name, "annotations": annotations or {}}
    lab.kubectl("apply -f-", stdin={"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    lab.wait_for(lambda: lab.kubectl("get", "pod", name)["status"]["phase"] == "Running", timeout)
    return lab.kubectl("get", "pod", name)["status"]["podIP"]


def reaches(lab, pod, address):
    """Whether a pod of `pod_on` gets an answer from another."""
    return lab.run("ctl01", f"kubectl exec {pod} -- wget -qO- -T 2 http://{address}:8080", timeout=20).ok


def wait_for_exec(lab, pod):
    """A worker's kubelet runs pods before it has its serving certificate, without which no exec works."""
    lab.wait_for(lambda: lab.run("ctl01", f"kubectl exec {pod} -- true", check=True), 120, f"exec in {pod}")


def dns_nodes(lab):
    """The nodes that have a DNS pod. A new pod has no node until the scheduler has seen it."""
    pods = lab.kubectl("-n kube-system get pods -l k8s-app=kube-dns")["items"]
    return {pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]}


def wait_until_dns_has_spread(lab):
    """While the DNS pods share a node, an addon manager may delete one at any moment."""
    lab.wait_for(lambda: len(dns_nodes(lab)) > 1, 120, "the DNS pods to spread")
    lab.run("ctl01", "kubectl -n kube-system rollout status deployment coredns", check=True)


def container_of(lab, pod):
    """The id of a pod's container, which changes if it restarts."""
    return lab.kubectl("get", "pod", pod)["status"]["containerStatuses"][0]["containerID"]

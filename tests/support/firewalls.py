"""Real firewalls on a lab's nodes, with their distribution's default rules."""

from tests.support.cluster import pod_on


def start(lab, *, firewalld, ufw):
    lab.run(firewalld, "systemctl enable --now firewalld && firewall-cmd --state", check=True)
    lab.run(ufw, "ufw --force enable", check=True)
    lab.reboot(firewalld, ufw)  # A new firewall drops the connections that the minions already have.


def assert_only_kubernetes_is_open(lab, address_of):
    """From outside the cluster, each node's NodePort leads to a pod on the other node."""
    for node, other in (("ctl01", "cmp01"), ("cmp01", "ctl01")):
        pod_on(lab, other)
        lab.run("ctl01", f"kubectl label pod on-{other} on={other}", check=True)
        service = lab.kubectl(f"expose pod on-{other} --type=NodePort --port=8080")
        fetch = f"curl -s --max-time 2 {address_of(node)}:{service['spec']['ports'][0]['nodePort']}"
        assert lab.wait_for(lambda fetch=fetch: lab.run("cfg01", fetch).stdout, 60) == f"on-{other}\n"
        lab.run(node, "systemd-run busybox httpd -f -p 8099 -h /tmp", check=True)
        closed = f"curl -s --max-time 1 {address_of(node)}:8099"
        lab.wait_for(lambda node=node, closed=closed: lab.run(node, closed).ok, 30)
        assert not lab.run("cfg01", closed).ok
    etcd = lab.run("cmp01", f"curl -sk --max-time 1 -w %{{num_connects}} https://{address_of('ctl01')}:2379")
    assert etcd.stdout == "0"

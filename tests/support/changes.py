"""Changes of the pillar that restart one unit. The harmful ones pass every check that precedes a restart."""

from lab.pillar import merged

MASTERS_UNITS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
NODES_UNITS = ("kubelet", "kube-proxy")

# Each takes a number from 1 to 99, so that it can be a change again and again.
_GOOD = {
    "etcd": lambda number: {"snapshot-count": 20000 + number},
    "kube-apiserver": lambda number: {"max-requests-inflight": 400 + number},
    "kube-controller-manager": lambda number: {"terminated-pod-gc-threshold": 1000 + number},
    "kube-scheduler": lambda number: {"kube-api-burst": 100 + number},
    "kubelet": lambda number: {"maxPods": 110 + number},
    "kube-proxy": lambda number: {"iptables": {"syncPeriod": f"{30 + number}s"}},
}
# The settings, and a part of the line with which the program exits.
_HARMFUL = {
    "etcd": ({"heartbeat-interval": 5000}, "should be at least as 5 times as --heartbeat-interval"),
    "kube-apiserver": ({"min-request-timeout": -1}, "--min-request-timeout can not be negative"),
    "kube-controller-manager": ({"controllers": "nonesuch"}, "is not in the list of known controllers"),
    "kube-scheduler": ({"leader-elect-renew-deadline": "1h"}, "must be greater than renewDeadline"),
    "kubelet": ({"imageGCLowThresholdPercent": 101}, "imageGCLowThresholdPercent"),
    "kube-proxy": ({"iptables": {"masqueradeBit": 99}}, "must be within the range [0, 31]"),
}
_BRANCHES = {
    "etcd": "etcd",
    "kube-apiserver": "apiserver",
    "kube-controller-manager": "controller_manager",
    "kube-scheduler": "scheduler",
}


def good(unit, number, node="ctl01"):
    return pillar(unit, _GOOD[unit](number), node)


def harmful(unit, node="ctl01"):
    return pillar(unit, _HARMFUL[unit][0], node)


def error_line(unit):
    return _HARMFUL[unit][1]


def pillar(unit, settings, node="ctl01"):
    """The pillar that gives a unit these flags or, for the kubelet and kube-proxy, these fields."""
    if unit in _BRANCHES:
        return {"kubernetes": {"master": {_BRANCHES[unit]: {"daemon_opts": settings}}}}
    role = "master" if unit == "kubelet" and node.startswith("ctl") else "pool"
    return {"kubernetes": {role: {unit.replace("kube-", ""): {"configuration": settings}}}}


def together(*pillars):
    return merged(pillars[0], together(*pillars[1:])) if pillars else {}
